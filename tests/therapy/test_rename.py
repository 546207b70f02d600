"""Rename, Export and Delete pass on no earlier ID, and survive a full disk, a kill and a second writer."""

import errno
import json
import os
import shutil
import subprocess
import sys
from datetime import date
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import pyxdf

from bci_models.base import UserError
from bci_offline.bids import export_bids
from bci_stream.report.outcomes import Outcomes
from bci_stream.report.progress import write_progress_report
from bci_stream.report.session import write_session_report
from bci_stream.session.recorded import RecordedSession
from bci_stream.therapy.patients import Patient, known_ids, known_patients, root
from bci_stream.therapy.pseudonymization import Pseudonymizer
from bci_stream.therapy.record import Score
from tests.conftest import ROOT
from tests.report.sessions import read
from tests.therapy.course import events_of, simulated_day

OLD_ID = "rehearsal"


class Killed(BaseException):
    """Stands for a kill: no file operation succeeds after it."""


@pytest.fixture(params=[1, 2], ids="format-{}".format)
def old_patient(request):
    """A stored patient, with reports that have the titles of that release."""
    shutil.copytree(ROOT / f"tests/stored/format-{request.param}/patients", "patients")
    patient = Patient(OLD_ID, simulated=True)
    titles = {1: (f"Session: {OLD_ID} 2027-01-04 12:48", f"Progress: {OLD_ID}")}.get(
        request.param, (f"Session of {OLD_ID}", f"Progress of {OLD_ID}")
    )
    for path, title in zip(
        (patient.sessions[0] / "report.html", patient.folder / "progress.html"), titles, strict=True
    ):
        path.write_text(f"<title>{title}</title><body><h1>{title}</h1><p>3 of 4</p>")
    return patient


def read_files(directory):
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() for path in directory.rglob("*") if path.is_file()
    }


def find_text(text, directory):
    """Return the files under `directory` whose path or content holds `text`."""
    files = read_files(Path(directory))
    assert files
    return sorted(name for name, content in files.items() if text.lower().encode() in (name.encode() + content).lower())


def read_results(patient):
    """Return everything that the patient's one session and their decoders store, apart from whose they are."""
    (directory,) = patient.sessions
    files = {name: data for name, data in read_files(directory).items() if not name.endswith((".html", ".partial"))}
    documents = [json.loads(files.pop(name)) for name in ("session.json", "summary.json")]
    documents += map(json.loads, files.pop("journal.jsonl").splitlines())
    documents += RecordedSession(directory).journal
    del files["recording.xdf"]
    streams, _ = pyxdf.load_xdf(directory / "recording.xdf", select_streams=[{"type": "EEG"}])
    samples = [np.asarray(streams[0][name]).tobytes() for name in ("time_series", "time_stamps")]
    return files, [each | {"patient": None} for each in documents], samples, read_files(patient.folder / "decoders")


def inject_failure(monkeypatch, operation_index, error):
    """Raise `error` from that file operation on. After an `OSError`, as on a full disk, deleting still works."""
    operation_indices = count()

    def wrap(operation):
        def run(*args, **kwargs):
            if next(operation_indices) >= operation_index:
                raise error
            return operation(*args, **kwargs)

        return run

    for name in "fsync", "replace", *(("unlink", "rmdir") if isinstance(error, Killed) else ()):
        monkeypatch.setattr(os, name, wrap(getattr(os, name)))


def test_new_sessions_store_only_the_key_and_rename_retitles_their_reports(treat, tmp_path):
    patient = Patient("Zoë `Quill` <b>")
    patient.create("right")
    for out in None, tmp_path / "elsewhere":
        treat(patient, events_of(*simulated_day(["right"])), out=out)
    assert find_text("Zoë", tmp_path) == [(patient.folder / "patient.json").relative_to(tmp_path).as_posix()]
    assert {Outcomes(directory).settings.patient for directory in patient.sessions} == {patient.record.key}
    for directory in patient.sessions:
        assert read(write_session_report(directory)).startswith("Session of Zoë Quill <b>")
    write_progress_report(patient)

    renamed = patient.rename(r"<P\1>")
    assert find_text("Quill", tmp_path) == []
    assert [read(directory / "report.html")[:16] for directory in renamed.sessions] == [r"Session of <P\1>"] * 2


def test_rename_removes_the_id_from_an_older_record_and_keeps_its_results(old_patient):
    expected_results = read_results(old_patient)
    (old_patient.folder / ".patient.json.partial").write_text(OLD_ID)
    renamed = old_patient.rename("P07")
    assert find_text(OLD_ID, "patients") == find_text(old_patient.folder.name[-10:], "patients") == []
    assert read_results(renamed) == expected_results
    (directory,) = renamed.sessions
    assert RecordedSession(directory).settings["patient"] == renamed.record.key
    assert read(directory / "report.html") in ("Session of P07 3 of 4", "Session: P07 2027-01-04 12:48 3 of 4")


def test_exports_omit_the_id_that_an_earlier_release_left_after_its_rename(old_patient):
    expected_results = read_results(old_patient)
    stored = json.loads((old_patient.folder / "patient.json").read_text())
    (directory,) = old_patient.sessions
    external_directory = Path(shutil.move(directory, f"{OLD_ID}-day1")).absolute()
    session_id = None if stored["format"] == 1 else stored["sessions"][0]["id"]
    sessions = [{"folder": str(external_directory), "patient": OLD_ID, "id": session_id}]
    sessions.append({"folder": str(Path(f"{OLD_ID}-lost").absolute()), "patient": OLD_ID, "id": None})
    patient = Patient("P07", simulated=True)
    old_patient.folder.rename(patient.folder)
    (patient.folder / "patient.json").write_text(json.dumps(stored | {"format": 2, "id": "P07", "sessions": sessions}))

    before = read_files(patient.folder), read_files(external_directory)
    patient.export(Path("P07.zip"))
    export_bids(patient, Path("bids"))
    assert (read_files(patient.folder), read_files(external_directory)) == before
    assert read(write_session_report(external_directory)).startswith("Session of P07")
    patient.delete()
    shutil.rmtree(external_directory)
    shutil.unpack_archive("P07.zip", root(simulated=True))
    assert find_text(OLD_ID, "patients") == find_text(OLD_ID, "bids") == []
    assert (read_results(patient), len(patient.lost_sessions)) == (expected_results, 1)


@pytest.mark.parametrize("file_name", ["recording.xdf", "journal.jsonl", "summary.json"])
def test_a_file_that_is_truncated_after_the_id_loses_it_too(old_patient, file_name):
    path = old_patient.sessions[0] / file_name
    path.write_bytes(b"".join(path.read_bytes().partition(OLD_ID.encode())[:2]))
    Pseudonymizer(old_patient.record.key, "P07").rewrite_directory(path.parent)
    assert find_text(OLD_ID, path.parent) == []


@pytest.mark.parametrize(
    ("old_patient", "error"),
    [(2, OSError(errno.ENOSPC, "No space left on device")), (1, Killed())],
    indirect=["old_patient"],
)
def test_rename_that_fails_at_any_step_leaves_the_patient_whole(old_patient, monkeypatch, error):
    expected_results = read_results(old_patient)
    shutil.copytree("patients", "original")
    surviving_ids = set()
    for operation_index in count():
        try:
            with monkeypatch.context() as patch:
                inject_failure(patch, operation_index, error)
                old_patient.rename("P07")
            break
        except type(error):
            (survivor,) = known_patients(simulated=True)
        surviving_ids.add(survivor.id)
        assert read_results(survivor) == expected_results
        assert len(survivor.rename("P08").sessions) == 1
        assert find_text(OLD_ID, "patients") == []
        shutil.rmtree("patients")
        shutil.copytree("original", "patients")
    assert surviving_ids == {OLD_ID, "P07"}


def test_delete_that_is_killed_at_any_step_lists_the_patient_while_data_is_left(old_patient, monkeypatch):
    kill_count = 0
    while known_ids(simulated=True):
        with monkeypatch.context() as patch:
            inject_failure(patch, 1, Killed())
            with pytest.raises(Killed):
                old_patient.delete()
        kill_count += 1
    assert (kill_count > 10, read_files(old_patient.folder)) == (True, {})


def test_a_new_patient_does_not_inherit_the_data_of_one_without_a_record(old_patient):
    (old_patient.folder / "patient.json").unlink()
    with pytest.raises(UserError, match="earlier patient's data"):
        old_patient.create("left")


def test_failed_export_leaves_no_file(old_patient, monkeypatch):
    Path("usb").mkdir()
    inject_failure(monkeypatch, 0, OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(OSError, match=r"No space.*P07\.zip'"):
        old_patient.export(Path("usb/P07.zip"))
    assert list(Path("usb").iterdir()) == []


def test_two_processes_lose_no_update_of_a_record(patient):
    program = """
import sys
from pathlib import Path
from bci_stream.therapy.patients import Patient
print(flush=True)
for number in range(30):
    Patient("P01").add_session(Path(f"session-{number}"), str(number))
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        for value in range(30):
            patient.add_score(Score(date=date(2026, 1, 1), scale="ARAT", value=value))
    assert (writer.returncode, len(patient.record.sessions), len(patient.record.scores)) == (0, 30, 30)
