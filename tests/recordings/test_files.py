"""Users' own files."""

import io
import json
import shutil
import warnings
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bci_models.base import UserError
from bci_offline.inspection import inspect
from bci_offline.training import train
from bci_stream.decoder.design import Design
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.datasets import open_dataset, open_subject
from bci_stream.session.replay import open_replay
from bci_stream.source import xdf
from bci_stream.source.columns import Column
from tests.conftest import ROOT
from tests.offline.cohorts import write_cohort

NAMES = ["C3", "Cz", "C4", "FC3", "FCz", "FC4", "Fz", "Pz"]
SAMPLES = ROOT.parent / "shared/data/formats"


def read(path, **setup):
    dataset, subject = open_subject(str(path), setup=Setup(**setup))
    return dataset.recordings(subject)[0]


def save_standard(raw, name):
    with warnings.catch_warnings(action="ignore"):
        if name == "bids":
            import mne_bids

            path = mne_bids.BIDSPath("01", task="imagery", root="bids", datatype="eeg")
            mne_bids.write_raw_bids(raw, path, format="BrainVision", allow_preload=True, verbose="error")
            return "bids/sub-01", {}
        (raw.save if "fif" in name else raw.export)(name, verbose="error")
    return name, {}


def triggers(raw):
    column = np.zeros(raw.n_times, int)
    column[raw.time_as_index(raw.annotations.onset, use_rounding=True)] = 1 + (raw.annotations.description == "right")
    return column


def save_xdf(raw, name):
    eeg = xdf.StreamChunks(1)
    cues = xdf.StreamChunks(2)
    stamps_s = 500 + raw.times
    parts = [xdf.file_header(), eeg.header("cap", "EEG", [Column(n, "EEG", "V") for n in NAMES], 160, "float64")]
    parts += [cues.header("cues", "Markers", [Column()], 0, "string"), eeg.samples(raw.get_data().T, stamps_s)]
    parts += [cues.text(mark["description"], 100 + mark["onset"]) for mark in raw.annotations]  # from another computer
    parts += [stream.clock_offset(t, offset_s) for t in (0, 300, 900) for stream, offset_s in ((eeg, 0), (cues, 400))]
    Path(name).write_bytes(b"".join(parts))
    return name, {}


def save_table(raw, name):
    table = pd.DataFrame(raw.get_data().T * 1e6, columns=NAMES)
    table.insert(0, "Time (s)", raw.times.round(3))
    table.to_csv(name, index=False, float_format="%.3f")
    pd.DataFrame({"onset": raw.annotations.onset, "label": raw.annotations.description}).to_csv(
        "r_events.csv", index=False
    )
    return name, {}


def save_openbci(raw, name):
    table = pd.DataFrame(raw.get_data().T * 1e6, columns=[f" EXG Channel {n}" for n in range(8)])
    table.insert(0, "Sample Index", np.arange(raw.n_times) % 256)
    table[" Marker Channel"], table[" Timestamp (Formatted)"] = triggers(raw), " 2027-01-04 12:00:53.329"
    Path(name).write_text(
        "%OpenBCI Raw EXG Data\n%Number of channels = 8\n%Sample Rate = 160 Hz\n" + table.to_csv(index=False)
    )
    return name, {"channel_names": ",".join(NAMES), "events": "left=1,right=2"}


def save_emotiv(raw, name):
    table = pd.DataFrame(raw.get_data().T * 1e6 + 4200, columns=[f"EEG.{name}" for name in NAMES])
    table = table.assign(
        **{"EEG.Counter": np.arange(raw.n_times) % 160, "EEG.Battery": 4, "EEG.Interpolated": 0, "CQ.C3": 4}
    )
    table["MarkerValueInt"], table["Timestamp"] = pd.Series(triggers(raw)).replace(0, np.nan), 1.8e9 + raw.times
    Path(name).write_text(
        "title:mine, start timestamp:1800000000.0, sampling rate:eeg_160;mot_32\n" + table.to_csv(index=False)
    )
    return name, {"events": "left=1,right=2"}


@pytest.fixture(scope="module")
def original(real_data, tmp_path_factory):
    """A real recording, a decoder that has not seen its subject, and its decisions."""
    folder = tmp_path_factory.mktemp("original")
    design = Design(model="riemann", channels="fc+c")
    run = train(design, "eegmmidb", cv="2", subjects=["1", "2", "3"], data=real_data, out=folder / "run")
    recording = open_dataset("eegmmidb", real_data).recordings("S007")[0]
    cues = [cue for cue in recording.cues if cue.label != "rest"]
    raw = mne.io.RawArray(recording.raw.get_data(NAMES), mne.create_info(NAMES, 160, "eeg"), verbose="error")
    raw.set_annotations(mne.Annotations([cue.onset_s for cue in cues], 0, [cue.label for cue in cues]))
    replay = open_replay("eegmmidb/S007", run, data=real_data, out=folder / "replay")
    replay.run()
    return raw, run, replay.results.decisions[: len(cues)]


@pytest.mark.parametrize(
    ("name", "save"),
    [
        *((name, save_standard) for name in ("r.edf", "r.bdf", "r_raw.fif", "r.vhdr", "r.set", "bids")),
        *(("r.xdf", save_xdf), ("r.csv", save_table), ("r.txt", save_openbci), ("e.csv", save_emotiv)),
    ],
)
def test_one_real_recording_gives_the_same_decisions_in_every_format(name, save, original):
    raw, run, expected = original
    path, setup = save(raw.copy(), name)
    replay = open_replay(path, run, setup=Setup(**setup))
    replay.run()
    for decision, other in zip(replay.results.decisions, expected, strict=True):
        assert (decision.cue.label, decision.outcome) == (other.cue.label, other.outcome)
        assert decision.probabilities == pytest.approx(other.probabilities, abs=2e-3)


@pytest.mark.parametrize(("name", "data"), [("r.edf",) * 2, ("r_raw.fif",) * 2, ("r.vhdr", "r.eeg"), ("r.set",) * 2])
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_a_truncated_recording_is_refused(name, data, share, original):
    save_standard(original[0].copy(), name)
    Path(data).write_bytes(Path(data).read_bytes()[: int(share * Path(data).stat().st_size)])
    with pytest.raises(UserError, match=r"Copy it again"):
        read(name)


def small_table():
    rows = np.column_stack([np.arange(400) / 200, np.random.default_rng(0).normal(0, 20, (400, 2))])
    return "time,C3,C4\n" + "".join(
        "{:.3f},{:.2f},{:.2f}\n".format(*row) for row in rows
    ), "onset,label\n0.5,left\n1.25,right\n"


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "Patient 12, visit of 4 January\n\n" + text,
        lambda text: "My export,,\n,,\n" + text + ",,\n",
        str.upper,
    ],
)
def test_tables_as_people_save_them_read_the_same(resave):
    Path("clean").mkdir()
    Path("données d'été").mkdir()
    for name, text in zip(("run 1.csv", "run 1_events.csv"), small_table(), strict=True):
        Path("clean", name).write_text(text)
        Path("données d'été", name).write_bytes(resave(text).encode())
        Path("données d'été", f"._{name}").write_bytes(b"\0\5")
    clean = read("clean")
    other = read("données d'été")
    assert [(cue.onset_s, cue.label) for cue in other.cues] == [(0.5, "left"), (1.25, "right")]
    assert other.start == clean.start
    np.testing.assert_array_equal(other.raw.get_data(), clean.raw.get_data())


@pytest.mark.parametrize("save", [save_table, save_openbci, save_emotiv, save_xdf])
@given(
    st.integers(0, 1500),
    st.integers(0, 400),
    st.binary(max_size=12) | st.text(',;\t"\n.-e 019', max_size=12).map(str.encode),
    st.booleans(),
)
def test_a_damaged_file_gives_a_recording_or_a_clear_error(save, start, length, junk, in_events):
    raw = mne.io.RawArray(
        np.random.default_rng(0).normal(0, 2e-5, (8, 400)), mne.create_info(NAMES, 160, "eeg"), verbose="error"
    )
    name, setup = save(raw.set_annotations(mne.Annotations([1], 0, ["left"])), "r.xdf" if save is save_xdf else "r.csv")
    file = Path("r_events.csv" if in_events and save is save_table else name)
    content = file.read_bytes()
    file.write_bytes(content[: start % len(content)] + junk + content[start % len(content) + length :])
    try:
        found = read(name, **setup)
    except UserError as error:
        assert "r." in str(error) or "r_events" in str(error)  # noqa: PT017
    else:
        assert 160 <= found.raw.n_times <= 410


def test_inspect_says_what_to_pass_and_a_file_finds_the_fold_that_held_it_out(cli, real_data, original):
    shutil.copy(real_data / "eegmmidb/S002/S002R04.edf", "renamed.edf")
    found = json.loads(cli("bci-offline", "inspect", "renamed.edf", "--json")[1])
    assert (len(found["channels"]), found["rate_hz"], found["duration_s"], found["cues"]) == (64, 160, 123, {})
    assert found["unmapped"] == {"T0": 15, "T1": 7, "T2": 8}
    assert "--events" in found["advice"][0]
    assert "--events" in cli("bci-replay", "renamed.edf", "--decoder", original[1])[2]
    replay = open_replay("renamed.edf", original[1], setup=Setup(events="left=T1,right=T2"))
    assert replay.use.card.seen
    assert "eegmmidb/S002" not in replay.use.card.seen


def test_one_persons_runs_train_in_stretches_of_time_and_in_natural_order(cli, tmp_path):
    cohort = write_cohort(tmp_path / "cohort", "erd", 0, n_subjects=2, n_trials=20)
    Path("me").mkdir()
    for subject, name in ("P0", "Run10"), ("P1", "Run9"):
        shutil.copy(cohort / subject / "run_raw.fif", f"me/{name}.fif")
    assert cli("bci-offline", "train", "--model", "riemann", "--dataset", "me", "--out", "r")[0] == 0
    table = pd.read_csv("r/predictions.csv")
    assert table["recording"].tolist() == ["Run9.fif"] * 20 + ["Run10.fif"] * 20
    assert "--allow-seen" in cli("bci-replay", "me/Run9.fif", "--decoder", "r")[2]


def test_limits_are_refused():
    Path("slow.csv").write_text(small_table()[0].replace("time", "Cz"))
    with pytest.raises(UserError, match="limits are 1024 channels and 100 to 20,000 Hz"):
        read("slow.csv", rate_hz=50)


@pytest.mark.filterwarnings("ignore")
def test_moabbs_fake_dataset_trains_and_replays(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("_MNE_FAKE_HOME_DIR", str(tmp_path))
    assert cli("bci-offline", "train", "--model", "riemann", "--dataset", "moabb:FakeDataset", "--cv", 2)[0] == 0
    status, out, _ = cli("bci-replay", "moabb:FakeDataset/1")
    assert status == 0
    assert "SIMULATED DATA: All trials" in out
    assert "folds" in out


@pytest.mark.skipif(not SAMPLES.exists(), reason="needs other programs' sample files")
@pytest.mark.parametrize(
    ("name", "setup", "n_channels", "rate_hz"),
    [
        ("bdf/test_bdf_stim_channel.bdf", {}, 3, 500),
        ("brainvision/test.vhdr", {}, 28, 1000),
        ("openbci/OpenBCI_GUI-v6-blinks-jawClench-alpha.txt", {"headset": "openbci"}, 8, 250),
        ("xdf/switch_example.xdf", {}, 16, 256),
    ],
)
def test_other_programs_files(name, setup, n_channels, rate_hz):
    found = inspect(str(SAMPLES / name), setup=Setup(**setup))
    assert (len(found["channels"]), found["rate_hz"]) == (n_channels, rate_hz)


def test_ds003810_is_read_as_it_is_published(real_data):
    if not (real_data / "ds003810").exists():
        pytest.skip("needs replay_data/ds003810")
    setup = Setup(events="right=OVTK_GDF_Right,rest=OVTK_GDF_Tongue", runs="1,2,3,4")
    dataset = open_dataset(str(real_data / "ds003810"), setup=setup)
    recordings = [recording for subject in dataset.subjects() for recording in dataset.recordings(subject)]
    assert len(recordings) == 4 * len(dataset.subjects())
    for recording in recordings:
        file = next(file for file in recording.files if file.suffix == ".edf")
        notes = mne.io.read_raw_edf(file, verbose="error").annotations
        assert [cue.onset_s for cue in recording.cues if cue.label == "rest"] == pytest.approx(
            notes.onset[notes.description == "OVTK_GDF_Tongue"]
        )
        assert recording.mains_hz == 50
        assert 2e-6 < recording.raw.get_data(["C3"], stop=5000).std() < 1e-4


def test_a_copy_in_another_format_never_reaches_both_sides_of_a_fold(tmp_path):
    cohort = write_cohort(tmp_path / "cohort", "erd", 0, n_subjects=3, n_trials=12)
    save_standard(mne.io.read_raw(cohort / "P0/run_raw.fif", preload=True, verbose="error"), "cohort/P1/z.edf")
    summary = json.loads((train(Design(model="riemann"), "cohort", cv="3") / "summary.json").read_text())
    assert (summary["n_trials"], summary["left_out"]) == (36, {"in a copy of another recording": 12})


@pytest.mark.parametrize(
    ("files", "subjects"),
    [
        (["2026-03-01/a", "2026-03-02/a"], ["d"]),
        (["S01_day1/a", "S01_day2/a", "S02_day1/a", "S02_day2/a"], ["S01", "S02"]),
        (["sub-01", "sub-02_run1", "sub-02_run2"], ["sub-01", "sub-02"]),
        (["P01/session1/a", "P01/session2/a"], ["P01"]),
    ],
)
def test_files_are_grouped_into_people(files, subjects):
    for name in files:
        Path("d", name).parent.mkdir(parents=True, exist_ok=True)
        Path("d", f"{name}.csv").touch()
    assert open_dataset("d").subjects() == subjects


@pytest.mark.parametrize("events", ["index,sample,label\n0,100,left", "timestamp,onset,label\n1.7,0.5,left"])
def test_the_documented_column_gives_an_events_time(events):
    Path("r.csv").write_text(small_table()[0])
    Path("r_Event.csv").write_text(events)
    assert [cue.onset_s for cue in read("r.csv").cues] == [0.5]


def test_events_that_could_be_on_either_clock_are_refused():
    table = pd.read_csv(io.StringIO(small_table()[0]))
    Path("r_events.csv").write_text("onset,label\n0.5,left")
    table.assign(time=table["time"] + 0.25).to_csv("r.csv", index=False)
    with pytest.raises(UserError, match="may count from"):
        read("r.csv")
    table.assign(time=table["time"] + 1000).to_csv("r.csv", index=False)
    assert read("r.csv").cues[0].onset_s == 0.5
