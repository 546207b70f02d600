"""The printed reports state stopped pulses, a lost stimulator and an early end."""

import shutil

import numpy as np
import pytest

from bci_stream.dsp.events import Chunk, Cue, Interrupt, Reason, Stimulation
from bci_stream.report.incidents import find_incidents
from bci_stream.report.outcomes import Outcomes
from bci_stream.report.progress import write_progress_report
from bci_stream.report.session import write_session_report
from bci_stream.session.decisions import Decision
from bci_stream.source.interface import Note
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.protocol import Protocol
from tests.conftest import ROOT
from tests.report.sessions import CHANNELS, RATE_HZ, read, trial, write_session
from tests.therapy.course import events_of, simulated_day

PULSE = Stimulation(100, 103.5)
RUN_ENDED = Note("run_ended", {})


def make_chunk(duration_s):
    sample_count = round(duration_s * RATE_HZ)
    return Chunk(np.zeros((sample_count, len(CHANNELS)), "float32"), 100 + np.arange(sample_count) / RATE_HZ)


def make_decisions(count, reason=None):
    return [Decision("headset", Cue(0, 0, "right"), "right", reason, {}, "version 1")] * count


def list_sentences(patient, events, markers="cues", **protocol):
    protocol = Protocol.named().model_dump() | protocol
    directory = write_session(
        patient, [trial("right", True)], events=events, protocol=protocol, setup={"markers": markers}
    )
    return [incident.sentence for incident in find_incidents(Outcomes(directory))]


@pytest.mark.parametrize(
    ("events", "expected_reason"),
    [
        ([make_chunk(2), Interrupt(Reason.PAUSED)], None),
        ([make_chunk(1), Interrupt(Reason.PAUSED)], "paused"),
        ([make_chunk(1.9), Note("pulse_stopped", {"reason": "next_cue"})], "another cue began"),
        ([Note("pulse_stopped", {"reason": "paused"}), Interrupt(Reason.PAUSED)], "paused"),
        (
            [Note("test_pulse", {"id": "a"}), Note("pulse_stopped", {"id": "a", "reason": "paused"})],
            "a test pulse, paused",
        ),
    ],
)
def test_a_pulse_counts_once_and_only_if_it_was_cut_short(patient, events, expected_reason):
    expected = [f"1 pulse stopped early, in minute 1 ({expected_reason})."] if expected_reason else []
    assert list_sentences(patient, [PULSE, *events]) == expected


@pytest.mark.parametrize(
    ("events", "expected_progress"),
    [
        ([*make_decisions(8), RUN_ENDED, RUN_ENDED], None),
        (make_decisions(8), None),
        ([*make_decisions(7), *make_decisions(1, Reason.STOPPED)], "7 trials of 8 planned"),
        ([*make_decisions(4), RUN_ENDED], "4 trials of 8 planned"),
    ],
)
def test_a_session_with_fewer_runs_or_trials_than_planned_ended_early(patient, events, expected_progress):
    expected = [f"The session ended early, after {expected_progress}."] if expected_progress else []
    assert list_sentences(patient, events, "none", runs=2, trials=4, practice_trials=0) == expected


def test_a_killed_session_is_stated_and_a_complete_stored_one_is_not():
    shutil.copytree(ROOT / "tests/stored/format-2/patients", "patients")
    (directory,) = Patient("rehearsal", simulated=True).sessions
    assert find_incidents(Outcomes(directory)) == []
    (directory / "summary.json").unlink()
    assert "did not end normally" in read(write_session_report(directory), folded=False)


def test_both_printed_pages_state_a_stimulator_that_was_lost_during_a_pulse(patient, treat):
    def unplug_during_pulse(therapy):
        if therapy.gate.stimulating:
            therapy.device.connected = therapy.device.listening = False

    events = [each for event in events_of(*simulated_day(["right"] * 4)) for each in (event, unplug_during_pulse)]
    directory = treat(patient, events, arm=True).driver.results.folder
    page = read(write_session_report(directory), folded=False)
    assert "The stimulator was lost in minute 1. 1 pulse had begun, and could not be stopped from here." in page
    assert "stopped early" not in page
    assert "Stimulator lost." in read(write_progress_report(patient), folded=False)


def test_session_report_gives_the_reason_of_an_automatic_pause(patient):
    list_sentences(patient, [Note("auto_paused", {"reason": "focus_lost"})])
    assert "paused automatically (focus_lost)" in read(write_session_report(patient.sessions[0]))


def test_progress_report_counts_stopped_pulses(patient):
    list_sentences(patient, [PULSE, Note("pulse_stopped", {"reason": "paused"})])
    assert "1 pulse stopped early." in read(write_progress_report(patient), folded=False)


@pytest.mark.parametrize(("run_count", "is_early"), [(0, True), (1, True), (2, False)])
def test_a_self_paced_session_is_counted_in_runs(patient, run_count, is_early):
    protocol = Protocol.named().model_dump() | {"runs": 2}
    events = [Note("run", {"kind": "run"}), *[RUN_ENDED] * run_count]
    directory = write_session(
        patient, [trial("right", True)], events=events, protocol=protocol, setup={"markers": "none"}
    )
    (directory / "activations.csv").write_text("recording,time_s,label,caveat")
    expected = [f"The session ended early, after {run_count} of 2 planned runs."] if is_early else []
    assert [incident.sentence for incident in find_incidents(Outcomes(directory))] == expected
