"""What a release has stored must open in every later one. Never regenerate these: add a folder for a new format."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from bci_models import riemann
from bci_models.engines import softmax
from bci_offline.runs import Run
from bci_stream.decoder.card import Person
from bci_stream.decoder.lookup import open_decoder
from bci_stream.dsp.cutter import Cutter
from bci_stream.recordings.datasets import open_dataset
from bci_stream.session.core import Use
from bci_stream.session.recorded import RecordedSession
from bci_stream.therapy.patients import Patient
from tests.lsl.conftest import rows


@pytest.fixture(params=sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name, autouse=True)
def stored(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)


def contents(folder):
    return {file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def as_version_0_1_aligned(windows):
    """Each window whitened by the mean covariance of the windows so far."""
    means = np.cumsum(riemann.covariance(windows, 1e-6), axis=0) / np.arange(1, len(windows) + 1)[:, None, None]
    return riemann.map_eigenvalues(means, lambda values: values**-0.5) @ windows


def test_a_run_opens_and_its_decoders_give_their_predictions(cli, sim_data):
    run, before = Run.finished(Path("run")), contents("run")
    status, _, notices = cli("bci-replay", "sim/ID03", "--data", sim_data, "--decoder", "run", "--out", "s")
    decoder, _ = open_decoder(Path("run"), Person(["sim/ID03"]))
    assert (status, "stored by version 0.1" in notices) == (0, decoder.card.format == 1)
    (fold,) = (fold for fold in run.plan.folds if fold.test_subjects == ("ID03",))
    stored = run.predictions(fold)["p_left"].tolist()
    accepted = np.array([row["accepted"] == "True" for row in rows(Path("s"))])
    p_left = np.array([float(row["p_left"]) for row in rows(Path("s"))])
    if decoder.card.format == 1:  # its alignment has been mended since, but its weights must mean what they did
        assert np.corrcoef(p_left[accepted], stored)[0, 1] > 0.8
        cutter = Cutter(decoder.card.preprocessing.model_copy(update={"aligned": False}))
        recordings = open_dataset("sim", sim_data).recordings("ID03")
        events = [event for recording in recordings for event in recording.events(decoder.card.classes, 1000)]
        windows = np.array([trial.window for event in events for trial in cutter.feed(event)])
        engine = Use.of(decoder).engine
        p_left = np.array([softmax(engine.logits(window))[0] for window in as_version_0_1_aligned(windows)])
    assert p_left[accepted] == pytest.approx(stored, abs=1e-3)
    assert contents("run") == before


def test_a_patient_opens_and_their_session_replays(cli):
    status, out, _ = cli("bci-offline", "patient", "rehearsal", "--simulated")
    assert (status, "Version 1" in out) == (0, True)
    (session,) = Patient("rehearsal", simulated=True).sessions
    version = RecordedSession(session).settings["version"]
    before = contents(session)
    status, _, notices = cli("bci-replay", session, "--out", "again")
    assert (status, f"stored by version {version}" in notices) == (0, True)
    stored, again = rows(session), rows(Path("again"))
    same = ("recording", "onset_s", "label", "reason", "decided_after_s", "decoder")
    assert [[row[name] for name in same] for row in again] == [[row[name] for name in same] for row in stored]
    assert len(again) >= 4
    assert contents(session) == before
    if RecordedSession(session).format > 1:  # the detector may be mended, but stored weights must mean what they did
        assert [row["outcome"] for row in again] == [row["outcome"] for row in stored]
        evidence = [float(row["evidence"]) for row in stored]
        assert np.corrcoef([float(row["evidence"]) for row in again], evidence)[0, 1] > 0.95
        assert [row["attempt"] for row in again] == [row["attempt"] for row in stored]
