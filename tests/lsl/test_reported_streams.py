"""Marker streams, timestamps and column layouts from other programs' bug reports, on real LSL streams."""

import json
import re
from dataclasses import replace

import numpy as np
import pylsl
import pytest

from bci_stream.dsp.events import Cue, Reason
from bci_stream.dsp.setup import Setup
from bci_stream.lsl.receiver import Receiver
from tests.lsl.conftest import MOTOR
from tests.lsl.sender import Outlet, Script, chunks, marks
from tests.therapy.devices import wait_until

CODES = {"left": 1, "right": 2}


def replace_markers(script, outlet, markers):
    script.outlets["markers"] = outlet
    script.steps = [step for step in script.steps if step[1] != "markers"] + marks(markers)
    return script


def open_marker_outlet(name):
    return Outlet(name, "Markers", dtype="string").open()


@pytest.mark.parametrize(
    ("first_name", "expected_name"), [("headset-DeviceTrigger", "paradigm"), ("other task", "other task")]
)
def test_late_marker_stream_replaces_only_the_amplifiers_own(scene, send, caplog, first_name, expected_name):
    script = scene(onsets_s=[60]).script()
    send(replace_markers(script, Outlet(first_name, "Markers", dtype="string"), []))
    receiver = Receiver(Setup())
    receiver.wait(30)
    paradigm = open_marker_outlet("paradigm")
    try:
        wait_until(lambda: list(receiver.poll()) and re.search(r"'paradigm'.*--markers", caplog.text))
        list(receiver.poll())
        assert receiver.markers.stream.name == expected_name
        if expected_name == "paradigm":
            paradigm.push_sample(["left"])
            wait_until(lambda: any(getattr(event, "label", None) == "left" for event in receiver.poll()))
        else:
            wait_until(lambda: "'paradigm'" in receiver.status.lack_of_cues)
    finally:
        receiver.close()


def test_late_marker_stream_is_only_named_once_a_trigger_channel_has_given_a_cue(scene, send, caplog):
    eeg = scene(onsets_s=(0.5, 60))
    outlets = {
        "eeg": Outlet("headset", "EEG", 4, 128, labels=["TRG", *MOTOR]),
        "markers": Outlet("headset-DeviceTrigger", "Markers", dtype="string"),
    }
    send(Script(outlets, chunks(np.column_stack([eeg.triggers(1, 2, held=12), eeg.samples_uv]), 128, 8)))
    receiver = Receiver(Setup(events="left=1,right=2"))
    try:
        receiver.wait(30)
        wait_until(lambda: any(isinstance(event, Cue) for event in list(receiver.poll())))
        other_outlet = open_marker_outlet("other room")
        wait_until(lambda: list(receiver.poll()) and other_outlet.get_info().name() in caplog.text)
        assert receiver.connector.markers.stream.name == "headset-DeviceTrigger"
    finally:
        receiver.close()


def test_zero_is_a_cue_on_an_event_stream_that_states_a_rate(scene, receive):
    eeg = scene()
    markers = [(time_s, CODES[label] - 1) for time_s, label in eeg.cues]
    script = replace_markers(eeg.script(), Outlet("task", "Markers", 1, 10, "int32"), markers)
    eeg.check(receive(script, events="left=0,right=1"))


@pytest.mark.parametrize(("resting_code", "pulse_length"), [(0, 5), (7, 3)])
def test_resting_level_of_a_marker_stream_is_no_cue(scene, receive, caplog, resting_code, pulse_length):
    eeg = scene(onsets_s=(0.5, 2.0))
    levels = [(index / 5, 1 if 10 <= index < 10 + pulse_length else resting_code) for index in range(25)]
    script = replace_markers(eeg.script(), Outlet("task", "Markers", 1, 5, "int32"), levels)
    receive(script, 1, events=f"left={resting_code},right=1")
    assert [(each.cue.label, round(each.cue.onset_s, 1)) for each in receive.live.results.decisions] == [("right", 2)]
    assert f"'task' rests at {resting_code}, the code for left" in caplog.text


def test_trigger_channel_with_a_stuck_bit_gives_no_false_cue(scene, receive, caplog):
    eeg = scene(onsets_s=(0.5, 1.0, 1.5, 2.5))
    triggers = eeg.triggers(1, 2, held=12).astype(np.int64) | -8_191_999
    outlet = Outlet("amplifier", "EEG", 4, 128, labels=["Trig1", *MOTOR])
    script = Script({"eeg": outlet}, chunks(np.column_stack([triggers, eeg.samples_uv]), 128, 8))
    assert [each.cue.label for each in receive(script, 2, events="left=1,right=3")] == ["right", "right"]
    assert "Trig1 rests at 1, the code for left" in caplog.text


def test_json_markers_are_selected_by_a_field(scene, receive):
    eeg = scene()
    markers = [(time_s, json.dumps({"trial": index, "cue": label})) for index, (time_s, label) in enumerate(eeg.cues)]
    script = eeg.script()
    eeg.check(
        receive(replace_markers(script, script.outlets["markers"], markers), events="left=cue:left,right=cue:right")
    )


@pytest.mark.parametrize("offset_s", [-300, 4000])
def test_markers_on_an_application_clock_are_placed_by_arrival(scene, receive, offset_s):
    eeg = scene(onsets_s=(3.0, 3.5, 4.0))
    script = eeg.script()
    script.epochs = {"markers": pylsl.local_clock() + offset_s}
    decisions = receive(script)
    assert [each.reason for each in decisions] == [None] * 3
    assert [each.cue.onset_s for each in decisions] == pytest.approx([3, 3.5, 4], abs=0.2)


@pytest.mark.parametrize(("offset_s", "expected_word"), [(3.0, "after"), (-3.0, "before")])
def test_marker_clock_that_is_seconds_off_is_trusted_with_a_warning(scene, receive, caplog, offset_s, expected_word):
    script = scene(onsets_s=(7.0,)).script()
    replace_markers(script, script.outlets["markers"], [])
    script.steps.append((3.5, "markers", [["left"]], [3.5 + offset_s]))
    (decision,) = receive(script, 1)
    assert decision.cue.onset_s == pytest.approx(3.5 + offset_s, abs=0.05)
    assert f"s {expected_word} its arrival" in caplog.text


def test_pending_marker_on_an_application_clock_is_placed_by_its_arrival(scene, receive):
    script = replace_markers(scene(onsets_s=(3.0,)).script(), Outlet("task", "Markers", 1, 1, "int32"), [(3.0, 0)])
    script.epochs = {"markers": pylsl.local_clock() + 4000}
    (decision,) = receive(script, 1, events="left=0,right=1")
    assert decision.cue.onset_s == pytest.approx(3, abs=0.7)  # it is pending for 1.5 s


def build_burst_script(eeg, is_backdated):
    """Bursts of 120 samples, which arrive up to 12 ms late."""
    indices = np.arange(len(eeg.times_s))
    delays_s = np.random.default_rng(0).uniform(0, 0.012, len(indices))[indices // 120]
    arrivals_s = (indices // 120 * 120 + 119) / eeg.rate_hz + 1e-5 * (indices % 120)
    return eeg.script(stamps_s=delays_s + (eeg.times_s if is_backdated else arrivals_s), size=120)


@pytest.mark.parametrize("is_backdated", [False, True])
def test_starter_decodes_long_bursts(scene, receive, is_backdated):
    eeg = scene(250, onsets_s=(6.0, 10.0))
    eeg.cues = eeg.cues[:1]
    (decision,) = receive(build_burst_script(eeg, is_backdated), 1, decoder="starter")
    assert (decision.reason, decision.evidence is None) == (None, False)
    assert decision.cue.onset_s == pytest.approx(6, abs=0.03)


def test_check_accepts_the_starter_and_long_bursts(scene, send, cli):
    send(build_burst_script(scene(250, onsets_s=[30]), is_backdated=False))
    status, out, _ = cli("bci-live", "--check", "--decoder", "starter")
    assert (status, "No gaps." in out) == (0, True)
    assert re.search(r"Usable trials: ([1-9]) of \1 ", out)


def build_unicorn_rows(eeg):
    """Unicorn Recorder's columns: EEG, motion, counter, battery, validity, interval and trigger."""
    rows = eeg.noise(19)
    rows[:, 1:4] = eeg.samples_uv
    rows[:, 14] = np.arange(len(rows))
    rows[:, 15:18] = 93.3, 1, 4
    rows[:, 18] = eeg.triggers(1, 2, held=25)
    return rows


def test_unicorn_counter_is_found_before_the_battery(scene, receive):
    eeg = scene(250, onsets_s=(0.5, 1.5, 2.5))
    rows = build_unicorn_rows(eeg)[:, :17]
    rows[500:, 14] += 15
    script = eeg.script(rows)
    script.outlets["eeg"] = Outlet("UN-2021.05.36", "Data", 17, 250)
    assert [each.reason for each in receive(script, headset="unicorn")] == [None, Reason.LOST_SAMPLES, None]


@pytest.mark.parametrize("is_labelled", [False, True])
def test_unicorn_with_all_columns_gives_cues_from_its_last(scene, receive, is_labelled):
    offset_s = 0.001  # without it, each window starts halfway between two samples, and may be rounded to either
    eeg = scene(250, onsets_s=offset_s + np.array([0.5, 1.5, 2.5]))
    labels = [f"EEG {number}" for number in range(1, 9)]
    labels += [f"{sensor} {axis}" for sensor in ("ACC", "GYR") for axis in "XYZ"]
    outlet = Outlet("UN-2021.05.36", "EEG", 19, 250, labels=[*labels, "CNT", "BAT", "VALID", "DT", "STATUS"])
    outlets = {"eeg": outlet if is_labelled else replace(outlet, labels=[])}
    script = Script(outlets, chunks(build_unicorn_rows(eeg), 250, 10))
    eeg.check(receive(script, headset="unicorn", events="left=1,right=2", cue_offset_s=offset_s))


def test_check_lists_labels_that_do_not_match_the_columns(scene, send, cli):
    eeg = scene(onsets_s=[30])
    script = eeg.script(np.column_stack([eeg.samples_uv, 0 * eeg.times_s, np.arange(len(eeg.times_s))]))
    script.outlets["eeg"] = Outlet("cap", "EEG", 5, 128, labels=MOTOR)
    send(script)
    status, _, error = cli("bci-live", "--check")
    assert status == 2
    assert re.search(r"3 labels for 5 columns.*C3,Cz,C4.*--channel-names", error)
    status, out, _ = cli("bci-live", "--check", "--channel-names", "C3,Cz,C4")
    assert status == 0
    assert re.search(r"5 +- +counter", out)
