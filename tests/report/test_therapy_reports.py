"""The therapist's reports of a session and of progress, and the BIDS export."""

import datetime
import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import mne
import mne_bids
import numpy as np
import pandas as pd
import pytest

from bci_models.base import UserError
from bci_offline.bids import export_bids
from bci_stream.dsp.events import Chunk, Cue, Reason, Start
from bci_stream.report.outcomes import Outcomes, Share
from bci_stream.report.progress import write_progress_report
from bci_stream.report.session import write_session_report
from bci_stream.session.replay import open_replay
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.record import Score
from tests.report.sessions import CHANNELS, RATE_HZ, eeg, read, trial, write_session

TRIALS = [
    *[trial("right", True)] * 9,
    *[trial("right", True, withheld="not armed")] * 2,
    *[trial("right", False, "left")] * 4,
    *[trial("right", None, reason="artefact")] * 2,
    trial("right", None, reason="no_decoder"),
    *[trial("left", True)] * 3,
    *[trial("rest", False)] * 5,
    trial("rest", True),
]


@pytest.fixture
def patient():
    patient = Patient("P01")
    patient.create("right")
    return patient


def test_the_therapists_page_has_counts_that_add_up_and_no_internal_name(patient):
    folder = write_session(patient, TRIALS)
    (folder / "notes.txt").write_text("Tired <script>today</script>")
    page = read(write_session_report(folder), folded=False)
    assert "Attempts found 11 of 15" in page
    assert "Stimulations 9 " in page
    assert "False rate 1 of 6" in page
    assert "Given Not judged Judged Attempt found Stimulated Right hand 18 3 15 11 9" in page
    assert "2 attempts of the affected hand got no stimulation" in page
    assert "A clear fall. Mu power at C3" in page
    assert "Tired <script>today</script>" in page
    assert "Latency" not in page
    source = (folder / "report.html").read_text(encoding="utf-8")
    assert not any(word in source for word in ("no_decoder", str(patient.folder), "<script", "MNE", "http"))


def test_a_reconnection_a_dead_electrode_and_a_constant_decoder_are_said(patient):
    trials = [trial(label, False, "right", bad_channels="Cz") for label in ["left", "right", "right"] * 4]
    again = [Start("headset", CHANNELS, RATE_HZ, 50), Chunk(np.ones((5, 3), "float32"), 900 + np.arange(5) / RATE_HZ)]
    page = read(write_session_report(write_session(patient, trials, events=again)))
    assert "The headset was lost and connected again, in minute 1" in page
    assert "no usable signal at Cz" in page
    assert "answered 'right' on all 12 trials" in page
    assert "decoded trials were right" not in page


DAMAGE = {
    "empty": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2 + 1],
    "noise": lambda content: np.random.default_rng(0).bytes(300),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_no_empty_or_damaged_file_blocks_a_report(patient, damage):
    write_session(patient, TRIALS[:4])
    folder = write_session(patient, TRIALS[:4])
    for name in "decisions.csv", "triggers.csv", "journal.jsonl", "recording.xdf", "display.csv", "summary.json":
        path = folder / name
        path.write_bytes(DAMAGE[damage](path.read_bytes() if path.exists() else b"{,"))
    assert "empty or damaged (decisions.csv" in read(write_session_report(folder), folded=False)
    progress = read(write_progress_report(patient))
    assert "empty or damaged" in progress
    assert "4 of 4 4" in progress


def test_a_row_that_was_cut_short_costs_only_itself(patient):
    folder = write_session(patient, TRIALS)
    lines = (folder / "decisions.csv").read_text().splitlines()
    (folder / "decisions.csv").write_text("\r\n".join([lines[0], 'right,"ri', *lines[2:]]).replace("True", "TRUE"))
    assert Outcomes(folder).attempts == Share(10, 14)


def test_a_folder_that_is_no_session_is_refused(tmp_path):
    with pytest.raises(UserError, match="holds no session"):
        write_session_report(tmp_path)


def test_progress_follows_the_days_and_only_the_patients_own_sessions(patient, tmp_path):
    (write_session(patient, TRIALS) / "notes.txt").write_text("First day")
    write_session(patient, TRIALS[:9], started="2026-03-04T10:00:00+07:00", erd=0)
    shutil.rmtree(write_session(patient, TRIALS[:5], out=tmp_path / "out"))
    other = Patient("P02")
    other.create("right")
    write_session(other, TRIALS[:7], out=tmp_path / "out")
    patient.add_score(Score(date=datetime.date(2026, 3, 1), scale="Fugl-Meyer $UE$", value=23))
    page = read(write_progress_report(patient))
    assert "Sessions 2 2026-03-02 to 2026-03-04 Attempts found 20 of 24" in page
    assert "Left out: 1 session" in page
    assert "2026-03-02 10:00 11 of 15 9 1 of 6" in page
    assert "First day" in page
    assert page.count(", not clear") == 1
    assert "2026-03-01 Fugl-Meyer $UE$ 23" in page
    assert export_bids(patient, tmp_path / "bids") == 2


def test_the_export_has_the_samples_and_the_marks_of_each_unbroken_stretch(patient, tmp_path):
    stamps_s = np.concatenate([500 + np.arange(300) / RATE_HZ, 900 + np.arange(200) / RATE_HZ])
    later = Chunk(np.arange(1500, dtype="float32").reshape(500, 3), stamps_s)
    events = [Start("headset", CHANNELS, RATE_HZ, 50), later, Cue(900.5, 0, "left")]
    write_session(patient, TRIALS[:2], events=events)
    assert export_bids(patient, tmp_path / "bids") == 3
    assert not list((tmp_path / "bids").glob(".*/"))
    with mne.use_log_level("error"):
        first, _, last = map(
            mne_bids.read_raw_bids, mne_bids.find_matching_paths(tmp_path / "bids", extensions=".vhdr")
        )
    np.testing.assert_allclose(first.get_data().T * 1e6, eeg(["right"] * 2, 0.5)[-2].samples_uv, atol=1e-4)
    np.testing.assert_allclose(last.get_data().T * 1e6, later.samples_uv[300:])
    marks = [(each["onset"], each["description"]) for raw in (first, last) for each in raw.annotations]
    assert marks == [(2, "right"), (5, "BAD_stimulation"), (7, "right"), (0.5, "left")]
    assert (first.annotations.duration[1], first.info["line_freq"]) == (0.5, 50)


def test_bids_export_has_constant_event_codes_and_claims_no_amplifier(patient, tmp_path):
    paused_cues = [Cue(3, 3, label, veto=Reason.PAUSED) for label in ("right", "left")]
    write_session(patient, [trial("right", True), trial("rest", False)], events=paused_cues[:1])
    write_session(patient, [trial("left", True), trial("right", True)], events=paused_cues)
    export_bids(patient, tmp_path / "bids")
    events = pd.concat(pd.read_csv(path, sep="\t") for path in tmp_path.glob("bids/**/*_events.tsv"))
    assert set(zip(events["value"], events["trial_type"], strict=True)) == {
        *enumerate(["left", "right", "rest", "BAD_stimulation"], 1),
        *enumerate(["paused right", "paused left"], 101),
    }
    assert [json.loads(path.read_bytes())["Manufacturer"] for path in tmp_path.glob("bids/**/*_eeg.json")] == [
        "n/a"
    ] * 2
    assert not [path for path in tmp_path.glob("bids/**/*.*") if b"Brain Products" in path.read_bytes()]


def test_failed_bids_export_leaves_no_partial_dataset(patient, tmp_path, monkeypatch):
    write_session(patient, TRIALS[:2])
    monkeypatch.setattr(mne_bids, "make_dataset_description", Mock(side_effect=OSError(28, "No space left on device")))
    with pytest.raises(OSError, match="No space"):
        export_bids(patient, tmp_path / "bids")
    assert not (tmp_path / "bids").exists()


def test_a_patient_of_format_1_gets_both_reports(tmp_path):
    shutil.copytree(Path(__file__).parent.parent / "stored/format-1/patients", tmp_path / "patients")
    patient = Patient("rehearsal", simulated=True)
    page = read(write_session_report(patient.sessions[0]), folded=False)
    assert "3 of 4 decoded trials were right" in page
    assert "8 cues not decoded: The trial was for calibration, or for the other hand" in page
    assert "SIMULATED DATA" in page
    assert "Sessions 1" in read(write_progress_report(patient))


def test_a_replays_report_names_its_source_and_decoder(sim_run, sim_data, tmp_path):
    open_replay("sim/ID05", sim_run, data=sim_data, out=tmp_path / "replay").run()
    page = read(write_session_report(tmp_path / "replay"))
    assert page.startswith("Replay of sim/ID05 Decoded with fold")
    assert f"of the run {sim_run.name} (riemann)" in page
    assert str(sim_run.parent) not in page
