"""What goes wrong with live streams, most of it from other programs' bug reports."""

import dataclasses
import signal
import threading
import time

import numpy as np
import pytest

from bci_stream.dsp.events import Reason
from bci_stream.lsl import receiver
from bci_stream.lsl.headset import STALL_S
from bci_stream.report.session import write_session_report
from bci_stream.session.recorded import RecordedSession
from tests.lsl.sender import Outlet, chunks, marks


def reasons(decisions):
    return [decision.reason for decision in sorted(decisions, key=lambda decision: decision.cue.onset_s)]


@pytest.mark.parametrize("delay_s", [-2.0, 1.5], ids=["before its samples", "after its samples"])
def test_a_cue_may_come(delay_s, scene, receive):
    eeg = scene(onsets_s=(0.0, 2.0, 2.5))
    eeg.check(receive(eeg.script(delay_s=delay_s)))


def test_the_first_marker_and_a_burst_are_all_received(scene, receive):
    eeg = scene(onsets_s=[0.25 * n for n in range(9)])
    script = eeg.script(delay_s=-10)
    script.steps += marks([(0.0, f"note {n}") for n in range(5000)] + [(0.02, "Left_Hand")])
    eeg.check(receive(script, 9))
    summary = receive.live.summary
    assert (sum(summary["unknown_markers"].values()), summary["repeated_markers"]) == (5000, 1)
    assert len(summary["unknown_markers"]) < 100


def test_no_cue_is_decoded_twice_when_stamps_step_back(scene, receive):
    eeg = scene(onsets_s=(0.0, 1.5, 3.0, 4.0))
    decisions = receive(eeg.script(stamps_s=eeg.times_s - 2.0 * (eeg.times_s >= 2)), 4)
    assert [d.reason for d in decisions] == [None, Reason.CLOCK_JUMP, None, None]
    assert [d.cue.onset_s for d in decisions] == pytest.approx([0, 1.5, 3, 4], abs=0.1)


def test_eeg_in_unix_time_with_markers_in_lsl_time(scene, receive):
    eeg = scene(onsets_s=(1.5, 2.5, 3.5))
    script = eeg.script(size=1)
    script.epochs = {"eeg": time.time()}
    decisions = receive(script)
    assert reasons(decisions) == [None] * 3
    assert [d.cue.onset_s for d in decisions] == pytest.approx([1.5, 2.5, 3.5], abs=0.02)


def test_bursts_stamped_on_arrival_are_not_data_loss(scene, receive):
    eeg = scene(200, onsets_s=(0.5, 1.0, 2.0))
    eeg.check(receive(eeg.script(stamps_s=(np.arange(len(eeg.times_s)) // 7 * 7 + 6) / 200, size=7)))


def test_half_the_samples_missing(scene, receive):
    eeg = scene(250)
    script = eeg.script()
    script.steps = chunks(eeg.samples_uv[::2], 125, 4) + marks(eeg.cues)
    assert reasons(receive(script)) == [Reason.LOST_SAMPLES] * 3


def test_a_true_rate_that_differs_from_the_nominal(scene, receive):
    eeg = scene(1000)
    eeg.check(receive(eeg.script(stamps_s=eeg.times_s / 1.000012, size=20)))


def test_any_order_case_prefix_and_old_spelling(scene, receive):
    eeg = scene(100)
    script = eeg.script(np.column_stack([eeg.samples_uv[:, ::-1], eeg.noise(1), np.nan * eeg.times_s]) / 1000)
    script.outlets["eeg"] = Outlet("x", "eeg", 5, 100, labels=["EEG C4-REF", "CZ", "c3.", "T3", "T6"], unit="mV")
    eeg.check(receive(script))
    assert receive.live.source.headset.unpacker.start.channels[3:] == ("T7", "P8")


def test_each_fault_spoils_only_its_own_trial(scene, receive):
    eeg = scene(onsets_s=range(8))
    samples = eeg.samples_uv.copy()
    samples[128 + 64, 0] = np.nan
    samples[2 * 128 + 40 : 2 * 128 + 110, 1] = 0
    samples[3 * 128 + 60 : 3 * 128 + 70, 2] = 187_500
    samples[4 * 128 + 60 : 4 * 128 + 70, 0] += 1900
    script = eeg.script(samples)
    script.steps = [step for step in script.steps if not 5.4 < step[0] < 5.6]
    faults = [Reason.NAN, Reason.FLAT, Reason.RAILED, Reason.ARTEFACT, Reason.LOST_SAMPLES]
    assert reasons(receive(script, 8)) == [None, *faults, None, None]


def test_a_dead_outlet_is_seen_and_its_successor_is_found(scene, receive):
    eeg = scene(onsets_s=(0.0, 2.0, 2.6, 9.0))
    script = eeg.script()
    script.steps = [step for step in script.steps if step[1] != "eeg" or not 2.2 < step[0] < 3.0]
    script.steps += [
        (2.3, "eeg", None, None),
        (2.9, "eeg", dataclasses.replace(script.outlets["eeg"], source_id="new"), None),
    ]
    decisions = receive(script, 4)
    assert [d.reason for d in decisions[::3]] == [None, None]
    assert decisions[1].reason == Reason.DISCONNECTED
    assert decisions[2].reason in (Reason.DISCONNECTED, Reason.NO_SIGNAL)
    assert decisions[3].cue.onset_s == pytest.approx(9, abs=0.01)
    before, after = RecordedSession(receive.live.results.folder).starts
    assert before.session != after.session  # which starts the day's references afresh


@pytest.mark.parametrize("is_long", [False, True])
def test_a_stalled_stream_abstains_and_goes_on(scene, receive, monkeypatch, is_long):
    if is_long:
        monkeypatch.setattr(receiver, "SAME_WEARER_S", STALL_S)
    eeg = scene(onsets_s=(0.0, 2.0, 7.0))
    script = eeg.script()
    script.steps = [step for step in script.steps if step[1] != "eeg" or not 2.2 < step[0] < 6.2]
    assert reasons(receive(script)) == [None, Reason.STALLED, None]
    folder = receive.live.results.folder
    before, after = RecordedSession(folder).starts
    assert (before.session != after.session) == is_long
    assert ("on the same person" in write_session_report(folder).read_text(encoding="utf-8")) == is_long


@pytest.mark.skipif(not hasattr(signal, "SIGSTOP"), reason="needs POSIX signals")
def test_stale_samples_from_a_frozen_sender_give_no_class(scene, receive, send):
    eeg = scene(onsets_s=(2.5, 7.0))
    process = send(eeg.script())

    def freeze(live):
        process.send_signal(signal.SIGSTOP)
        threading.Timer(4.5, process.send_signal, [signal.SIGCONT]).start()

    stale, fresh = receive(None, 2, deadline_s=1.0, prepare=freeze)
    assert stale.reason in (Reason.LATE, Reason.STALLED)
    assert fresh.reason is None


def test_a_slow_decoder_abstains_and_skips_what_is_overdue(scene, receive):
    eeg = scene(onsets_s=[1 + 0.125 * n for n in range(12)])
    calls = []

    def slow_down(live):
        fast = live.use.engine.extract
        slow = dataclasses.replace(live.use.engine, extract=lambda x: calls.append(time.sleep(1.2)) or fast(x))
        live._session.use = dataclasses.replace(live.use, engine=slow)

    assert reasons(receive(eeg.script(), 12, deadline_s=1.0, prepare=slow_down)) == [Reason.LATE] * 12
    assert len(calls) < 6


def test_markers_that_restart_while_the_headset_is_away_still_get_outcomes(scene, receive):
    eeg = scene(onsets_s=(0.0, 7.0))
    script = eeg.script()
    script.steps = [step for step in script.steps if step[1] != "eeg" or step[0] < 2]
    script.steps += [
        (2.1, "eeg", None, None),
        (2.2, "markers", None, None),
        (2.5, "markers", script.outlets["markers"], None),
    ]
    assert reasons(receive(script, 2)) == [None, Reason.DISCONNECTED]
