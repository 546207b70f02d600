"""The progress report states what makes sessions incomparable."""

import json

import pandas as pd
import pytest

from bci_stream.dsp.erd import SPAN_COLUMNS
from bci_stream.dsp.events import Cue, Difficulty
from bci_stream.report.outcomes import Outcomes
from bci_stream.report.progress import write_progress_report
from bci_stream.report.session import write_session_report
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.protocol import Protocol
from tests.report.sessions import read, trial, write_session

TRIALS = [trial("right", True)] * 6


@pytest.fixture
def patient():
    patient = Patient("P01")
    patient.create("right")
    return patient


def write_day(patient, day, pulse_limit=60, **options):
    protocol = Protocol.named().model_dump()
    protocol["trigger"]["cap"] = pulse_limit
    return write_session(patient, TRIALS, started=f"2026-03-0{day}T10:00:00+07:00", protocol=protocol, **options)


def test_progress_states_each_change_of_difficulty_cap_and_pulse_limit(patient):
    write_day(patient, 1)
    write_day(patient, 2, events=[Difficulty(0.4)])  # after the last cue, so no result depends on it
    assert "dotted line" not in read(write_progress_report(patient))
    write_day(patient, 3, false_rate=0.3, events=[Difficulty(0.05), Cue(30, 30, "right")])
    write_day(patient, 4, false_rate=0.05, channels=("C3", "Pz", "C4"), pulse_limit=20)
    page = read(write_progress_report(patient), folded=False)
    assert (
        "can't be compared."
        " On 2026-03-03, the difficulty was changed from 15% to 30% of rest passing."
        " On 2026-03-03, the difficulty was changed from 30% to 5% of rest passing."
        " On 2026-03-04, the cap was changed to one with 3 electrodes at 100 Hz."
        " On 2026-03-04, the limit of stimulations was changed from 60 to 20."
    ) in page
    assert "2026-03-03 10:00 6 of 6 6 30% to 5%" in page


def test_progress_marks_the_first_session_of_another_affected_hand(patient):
    write_day(patient, 1)
    patient.change_side("left")
    write_day(patient, 2)
    page = read(write_progress_report(patient), folded=False)
    assert "can't be compared. On 2026-03-02, training began for the left hand." in page


def test_an_older_erd_table_is_kept_and_its_baseline_is_stated(patient):
    old_directory = write_day(patient, 1, setup={"markers": "none"})
    Outcomes(old_directory).erd.drop(columns=SPAN_COLUMNS).assign(percent=-12).to_csv(old_directory / "erd.csv")
    (old_directory / "recording.xdf").touch()  # as unpacking an export does
    new_directory = write_day(patient, 2, setup={"markers": "none"})
    assert "On 2026-03-02, the baseline of ERD became -3 to -1 s." in read(write_progress_report(patient))
    assert "baseline 1 to 0 s before imagery" in read(write_session_report(old_directory))
    assert "baseline 3 to 1 s before imagery" in read(write_session_report(new_directory))
    assert set(pd.read_csv(old_directory / "erd.csv")["percent"]) == {-12}
    assert Outcomes(old_directory).hand_erd.percent == -12


def test_an_impossible_stored_score_opens_and_is_named(patient):
    path = patient.folder / "patient.json"
    scores = [{"date": "2026-03-01", "scale": "Fugl-Meyer (arm)", "value": 99}]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"scores": scores}))
    page = read(write_progress_report(patient), folded=False)
    assert "Left out: the impossible Fugl-Meyer (arm) score 99 of 2026-03-01." in page
    assert "Trends" not in page
