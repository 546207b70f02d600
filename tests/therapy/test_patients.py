"""Patients' records: what Home does with them, and whose a session is."""

import json
import shutil
from datetime import date
from pathlib import Path

import pytest

from bci_models.base import UserError
from bci_stream.therapy.patients import Patient, known_ids, root
from bci_stream.therapy.record import Score
from tests.conftest import ROOT


def added(id):
    patient = Patient(id)
    patient.create("left")
    return patient


def hold_session(patient, folder, id):
    folder.mkdir(parents=True)
    (folder / "session.json").write_text(json.dumps({"id": id, "patient": patient.record.id}))
    patient.add_session(folder, id)
    return folder.absolute()


@pytest.fixture
def stored():
    shutil.copytree(ROOT / "tests/stored/format-1/patients", "patients")
    return Patient("rehearsal", simulated=True)


def test_a_folder_that_is_used_again_belongs_to_its_last_patient_only():
    first = added("P01")
    second = added("P02")
    folder = hold_session(first, Path("today"), "a")
    shutil.rmtree(folder)
    hold_session(second, folder, "b")
    assert (first.sessions, first.lost_sessions, second.sessions) == ([], [folder], [folder])
    second = second.rename("P03")
    shutil.rmtree(folder)
    hold_session(added("P02"), folder, "c")
    assert second.sessions == []


def test_a_format_1_record_opens_whole_and_its_sessions_are_checked_too(stored):
    (folder,) = stored.sessions
    stored.remember(language="vi")
    assert json.loads((stored.folder / "patient.json").read_text())["format"] == 3
    assert (stored.record.affected_side, stored.sessions) == ("right", [folder])
    (folder / "session.json").write_text('{"id": "b", "patient": "P02"}')
    assert stored.sessions == []


def test_a_newer_or_damaged_record_is_named_and_locks_nobody_else_out():
    added("P01")
    for text, cause in ('{"format": 4}', "newer format"), ("", "damaged"):
        patient = added(cause)
        (patient.folder / "patient.json").write_text(text)
        with pytest.raises(UserError, match=cause):
            patient.remember(language="vi")
    assert known_ids() == ["P01"]


def test_a_changed_side_is_recorded_and_waits_for_the_session_to_end():
    patient = added("P01")
    patient.change_side("left")
    with patient.lock(), pytest.raises(UserError, match="in a session"):
        patient.change_side("right")
    patient.change_side("right")
    (change,) = patient.record.side_changes
    assert (patient.record.affected_side, change.old, change.new) == ("right", "left", "right")


def test_choices_and_scores_are_remembered():
    patient = added("P01")
    patient.remember(stimulator="serial:COM3")
    patient.remember(both_hands=False)
    scores = [Score(date=date(2026, month, 1), scale="Fugl-Meyer", value=20 + month) for month in (5, 3, 4)]
    for score in scores:
        patient.add_score(score)
    patient.remove_score(scores[2])
    record = Patient("p01").record
    assert (record.choices.stimulator, record.choices.both_hands) == ("serial:COM3", False)
    assert [score.value for score in record.scores] == [23, 25]


@pytest.mark.parametrize(
    ("scale", "maximum"),
    [("Fugl-Meyer (arm)", 66), ("fugl meyer", 66), ("arat", 57), ("Box and Block", 150), ("Modified Ashworth", 4)],
)
def test_add_score_accepts_only_the_range_of_a_known_scale(scale, maximum):
    patient = added("P01")
    for value in 0, maximum:
        patient.add_score(Score(date=date(2026, 3, 1), scale=scale, value=value))
    for value in -1, maximum + 1:
        with pytest.raises(UserError, match=f"from 0 to {maximum}, not {value}"):
            patient.add_score(Score(date=date(2026, 3, 1), scale=scale, value=value))
    patient.add_score(Score(date=date(2026, 3, 1), scale="Grip (N)", value=240))
    assert [score.value for score in patient.record.scores] == [0, maximum, 240]


def test_a_renamed_patient_keeps_sessions_and_decoders(stored):
    Patient("taken", simulated=True).create("left")
    with pytest.raises(UserError, match="already"):
        stored.rename("TAKEN")
    renamed = stored.rename("Nguyễn").rename("NGUYỄN")
    assert known_ids(simulated=True) == ["NGUYỄN", "taken"]
    assert (len(renamed.sessions), renamed.histories[0].index.current) == (1, 1)


def test_an_export_brings_a_deleted_patient_back_with_the_sessions_from_elsewhere():
    patient = added("P01")
    hold_session(patient, patient.folder / "sessions/first", "a")
    elsewhere = hold_session(patient, Path("today"), "b")
    patient.export(Path("P01.zip"))
    with pytest.raises(UserError, match="exists already"):
        patient.export(Path("P01.zip"))
    assert patient.delete() == [elsewhere]
    assert not list(root().glob("*p01*"))
    shutil.rmtree(elsewhere)
    shutil.unpack_archive("P01.zip", root())
    assert [folder.name for folder in patient.sessions] == ["first", "2-session"]
