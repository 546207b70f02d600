"""The five-dataset benchmark. Only the eyes are real: the other four are small files in their raw layouts."""

import json
import pickle
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from scipy import io

from bci_models.base import UserError
from bci_offline.protocol import preparing
from bci_offline.protocol.prepared import LAYOUTS, read_prepared

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def made_raw(names, rate_hz, seconds, pulses_s=(), marks=None):
    """Faint noise, with a pulse on the first channel at known times."""
    samples = np.random.default_rng(0).normal(0, 1e-6, (len(names), rate_hz * seconds))
    for time_s in pulses_s:
        samples[0] += 1e-4 * np.exp(-(((np.arange(rate_hz * seconds) / rate_hz - time_s) / 0.02) ** 2))
    raw = mne.io.RawArray(samples, mne.create_info(names, rate_hz, "eeg"), verbose="error")
    return raw.set_annotations(marks and mne.Annotations(list(marks), 4, list(marks.values())))


def export(raw, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    raw.export(path, verbose="error")


def high_gamma():
    marks = {5: "rest", 12: "left_hand", 19: "right_hand", 26: "feet"}
    for part in "train", "test":
        export(
            made_raw(["EEG C3", "EEG FCC3h", "EOG EOGh", "EMG EMG_RH"], 500, 35, [t + 0.5 for t in marks], marks),
            f"d/hgd/data/{part}/1.edf",
        )
    return ["no_action", "left_fist", "right_fist", "both_feet"] * 2, ["C3", "FCC3h"], 800


def erp():
    samples = made_raw(["Pz", "Cz"], 1000, 20, [5.3, 9.3]).get_data().T * 1e6
    part = {"x": samples, "t": [5001, 9001], "fs": 1000, "y_dec": [1, 2], "chan": np.array(["Pz", "Cz"], object)}
    Path("d/session1/s1").mkdir(parents=True)
    io.savemat("d/session1/s1/sess01_subj01_EEG_ERP.mat", {"EEG_ERP_train": part, "EEG_ERP_test": part})
    return ["target", "nontarget"] * 2, ["Pz", "Cz"], 200


def pavlov():
    export(made_raw(["Fz", "Pz"], 1000, 80, [16.5, 54.5]), "d/ds003838/sub-032/eeg/sub-032_task-memory_eeg.set")
    events = {
        2: "control 01/13: listen to digit 1 (first) in 13 digit sequence",
        4: "control 02/13: listen to digit 2 in 13 digit sequence",
        30: "memory 01/05 correct: memorize digit 1 (first) in 5 digit sequence; correctly recalled",
        40: "memory 01/13 correct: memorize digit 1 (first) in 13 digit sequence; correctly recalled",
    }
    pd.DataFrame(events.items(), columns=["onset", "trial_type"]).to_csv(
        "d/ds003838/sub-032/eeg/sub-032_task-memory_events.tsv", sep="\t"
    )
    return ["control", "memory"], ["Fz", "Pz"], 800


def sleep(nights=("4001",)):
    import edfio

    stages = {0: (1860, "W"), 1860: (60, "1"), 1920: (30, "?"), 1950: (30, "R"), 1980: (30, "W")}
    for night in nights:
        raw = made_raw(["EEG Fpz-Cz", "EEG Pz-Oz", "EOG horizontal"], 100, 2010, np.arange(0.5, 2010, 30))
        export(raw, f"d/sleep-cassette/SC{night}E0-PSG.edf")
        marks = [edfio.EdfAnnotation(t, length, f"Sleep stage {stage}") for t, (length, stage) in stages.items()]
        edfio.Edf([], annotations=marks).write(f"d/sleep-cassette/SC{night}EC-Hypnogram.edf")
    return [f"Sleep stage {stage}" for stage in "W" * 60 + "11RW"], ["Fpz", "Pz"], 6000


@pytest.mark.parametrize(
    ("name", "write"), [("highgamma", high_gamma), ("erp", erp), ("pavlov", pavlov), ("sleep", sleep)]
)
def test_raw_downloads_are_cut_as_the_protocol_says(name, write):
    labels, channels, n_samples = write()
    preparing.prepare(name, preparing.raw_files(name, Path("d")), Path("d"))
    prepared = read_prepared(LAYOUTS[name], Path("d"))
    array = prepared.array
    assert prepared.table["label"].tolist() == labels
    assert (prepared.channels, array.shape[2], prepared.table["subject"].nunique()) == (channels, n_samples, 1)
    assert set(array[:, 0].argmax(axis=1)) == {100}  # the pulse, half a second into each trial
    assert array[:, 0].max(axis=1) == pytest.approx(95, abs=8)


def test_eyes_open_against_closed_from_edf_to_the_report(cli, real_data):
    Path("d/splits").mkdir(parents=True)
    for subject in "S001", "S002", "S003", "S004", "S005":
        Path("d", subject).symlink_to(real_data / "eegmmidb" / subject)
    Path("d/splits/eyes.txt").write_text(
        json.dumps({"0": ["physionet_S001", "physionet_S099"], "1": ["physionet_S002", "physionet_S003"]})
    )
    status, _, _ = cli(
        "bci-offline",
        "benchmark",
        "--data-root=d",
        "--n-epochs=8",
        "--batch-size=16",
        "--model-name=riemann",
        "--output-dir=b",
    )
    assert status == 0
    table = pd.read_csv("b/benchmark.csv")
    assert table["model"].tolist() == ["eegnetv1", "riemann"]
    assert table["accuracy"].max() > 0.7
    assert 0 < table["p"][1] <= 1
    summary = json.loads(Path("b/eyes/riemann/summary.json").read_text())
    assert [fold["test_subjects"] for fold in summary["folds"]] == [
        ["physionet_S001"],
        ["physionet_S002", "physionet_S003"],
    ]
    assert summary["left_out"] == {"in no split": 60}
    assert Path("b/report.html").exists()
    assert cli("bci-offline", "benchmark", "--data-root=d", "--n-epochs=1", "--output-dir=b")[0] == 2
    pd.testing.assert_frame_equal(pd.read_csv("b/benchmark.csv"), table)


def export_eyes(*names):
    for name in names:
        export(made_raw(["C3", "C4", "O1", "O2"], 160, 9), f"d/raw/{name}.edf")


def test_benchmark_includes_files_that_were_added_later(cli):
    export_eyes("S001R01", "S001R02", "S002R01", "S002R02", "S003R01")
    for directory, added, trial_count in ("a", [], 10), ("b", ["S003R02"], 12), ("c", ["S004R01", "S004R02"], 16):
        export_eyes(*added)
        assert cli("bci-offline", "benchmark", "--data=d", "--epochs=1", "--model=eegnetv1", "--out", directory)[0] == 0
        assert pd.read_csv(f"{directory}/benchmark.csv")["n_trials"].tolist() == [trial_count]


@pytest.mark.parametrize("origin", ["deleted raw files", "another tool"])
def test_prepared_files_that_cannot_be_rebuilt_are_not_overwritten(origin):
    def needs_preparing():
        return preparing.needs_preparing("eyes", preparing.raw_files("eyes", Path("d")), Path("d"))

    export_eyes("S001R01", "S002R01")
    preparing.prepare("eyes", preparing.raw_files("eyes", Path("d")), Path("d"))
    if origin == "another tool":
        _, table_file = LAYOUTS["eyes"].files(Path("d"))
        table = pd.read_pickle(table_file)
        del table.attrs["raw_files"]
        table.to_pickle(table_file)
    else:
        Path("d/raw/S001R01.edf").unlink()
    assert not needs_preparing()
    export_eyes("S003R01")
    with pytest.raises(UserError, match="preparing it again may lose trials"):
        needs_preparing()


def test_a_model_that_cannot_take_a_dataset_is_reported(cli):
    sleep(nights=("4001", "4002", "4011"))
    status, out, _ = cli(
        "bci-offline",
        "benchmark",
        "--data",
        "d",
        "--epochs",
        1,
        "--model",
        "labram-base",
        "--weights",
        "random",
        "--out",
        "b",
    )
    assert status == 0
    assert "LaBraM reads at most 16 s" in out
    assert (
        len(json.loads(Path("b/sleep/eegnetv1/summary.json").read_text())["folds"]) == 2
    )  # a person's nights stay together


def test_unwanted_rows_leave_the_array_with_the_table_and_a_pickle_cannot_run_code():
    array_file, table_file = LAYOUTS["pavlov"].files(Path())
    array_file.parent.mkdir()
    np.save(array_file, np.arange(3.0)[:, None, None] * [[[1], [-1]]] + np.full((3, 2, 4), 50.0))
    table = pd.DataFrame(
        {
            "subject_id": [1, 1, 2],
            "task": pd.Categorical(["a", "b", "c"]),
            "type": ["5_digits", "13_digits", "13_digits"],
        }
    )
    table.attrs["channel_names"] = np.array(["FZ", "PZ"])
    table.to_pickle(table_file)
    prepared = read_prepared(LAYOUTS["pavlov"], Path())
    assert isinstance(prepared.array, np.memmap)
    assert prepared.table["label"].tolist() == ["b", "c"]
    assert prepared.windows(["Fz"], 1, 4)[np.arange(2)][:, 0, 0].tolist() == [1, 2]

    class Trap:
        def __reduce__(self):
            return open, ("trapped", "w")

    table_file.write_bytes(pickle.dumps(Trap()))
    with pytest.raises(UserError, match="plain table doesn't need"):
        read_prepared(LAYOUTS["pavlov"], Path())
    assert not Path("trapped").exists()
