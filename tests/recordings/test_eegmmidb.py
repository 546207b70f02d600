import functools
import http.server
import shutil
import threading

import mne
import pytest

from bci_models.base import UserError
from bci_stream.recordings.datasets import open_dataset


@pytest.fixture
def physionet(real_data, tmp_path, monkeypatch):
    """A server on loopback that has subject 1, for MNE's own downloader."""
    shutil.copytree(next((real_data / "eegmmidb").rglob("S001")), tmp_path / "site/files/eegmmidb/1.0.0/S001")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        url = f"http://127.0.0.1:{server.server_port}/files/eegmmidb/1.0.0/"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(
            mne.datasets.eegbci, "load_data", functools.partial(mne.datasets.eegbci.load_data, base_url=url)
        )
        yield tmp_path / "site/files/eegmmidb/1.0.0"
        server.shutdown()


def test_a_real_subject(real_data):
    recordings = open_dataset("eegmmidb", real_data).recordings("S001")
    assert [recording.name for recording in recordings] == ["S001R04", "S001R08", "S001R12"]
    assert recordings[0].raw.ch_names[:4] == ["FC5", "FC3", "FC1", "FCz"]
    assert [(cue.onset_s, cue.label) for cue in recordings[0].cues[1:4:2]] == [(4.2, "right"), (12.5, "left")]


@pytest.mark.usefixtures("physionet")
def test_a_missing_subject_is_downloaded_and_found_again(tmp_path):
    assert open_dataset("eegmmidb", tmp_path / "data").subjects(["s1"]) == ["S001"]
    again = open_dataset("eegmmidb", tmp_path / "data")
    assert (again.subjects(), len(again.recordings("S001"))) == (["S001"], 3)
    with pytest.raises(UserError, match="Could not download EEGMMIDB's S002"):
        again.subjects(["S002"])


@pytest.mark.parametrize("served_runs", [(), ("04",)], ids=["between subjects", "within a subject"])
def test_interrupted_download_resumes_and_is_never_the_cohort(served_runs, physionet, real_data, monkeypatch, tmp_path):
    monkeypatch.setattr("bci_stream.recordings.eegmmidb.N_SUBJECTS", 2)
    second_subject = next((real_data / "eegmmidb").rglob("S002"))
    (physionet / "S002").mkdir()
    for run in served_runs:
        shutil.copyfile(second_subject / f"S002R{run}.edf", physionet / f"S002/S002R{run}.edf")
    with pytest.raises(UserError, match="Could not download EEGMMIDB's S002"):
        open_dataset("eegmmidb", tmp_path / "data").subjects()
    shutil.rmtree(physionet / "S001")  # what was fetched must not be fetched again
    shutil.copytree(second_subject, physionet / "S002", dirs_exist_ok=True, copy_function=shutil.copyfile)
    dataset = open_dataset("eegmmidb", tmp_path / "data")
    assert {name: len(dataset.recordings(name)) for name in dataset.subjects()} == {"S001": 3, "S002": 3}


def test_partial_copy_needs_no_download_after_a_failed_one(physionet, real_data, tmp_path, caplog):
    shutil.copytree(next((real_data / "eegmmidb").rglob("S003")), tmp_path / "data/mine/S003")
    with pytest.raises(UserError, match="Could not download EEGMMIDB's S002"):
        open_dataset("eegmmidb", tmp_path / "data").subjects(["1", "2"])
    shutil.rmtree(physionet)
    assert open_dataset("eegmmidb", tmp_path / "data").subjects() == ["S003"]
    assert "is incomplete, so the cohort is the 1 of 103 subjects" in caplog.text
    assert open_dataset("eegmmidb", tmp_path / "data").subjects(["1"]) == ["S001"]


def test_a_truncated_file_is_refused(real_data, tmp_path):
    (tmp_path / "S001R04.edf").write_bytes(next((real_data / "eegmmidb").rglob("S001R04.edf")).read_bytes()[:1_000_000])
    with pytest.raises(UserError, match=r"S001R04\.edf is cut short"):
        open_dataset("eegmmidb", tmp_path).recordings("S001")
