"""From each dataset's raw download to the prepared layout: 0.5-45 Hz, 200 Hz, cut into trials, in µV."""

import glob
import pickle
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import mne
import numpy as np
import pandas as pd
from scipy import io
from tqdm import tqdm

from bci_models.base import UserError, log
from bci_models.catalog import RATE_HZ
from bci_offline.protocol.prepared import LAYOUTS, RAW_FILES, read_prepared
from bci_stream import storage
from bci_stream.dsp.channels import canonical, is_electrode
from bci_stream.recordings.damage import reading
from bci_stream.recordings.layout import natural_order

WAKE_KEPT_S = 1800
EPOCH_S = 30
Run = tuple[Any, list[tuple[float, str, str]]]
"""A raw of EEG, and each trial's start in seconds, `task` and `type`."""


@dataclass(frozen=True)
class Source:
    """One raw download: the pattern of its files' paths, the length of a trial, and a file's reader and subject."""

    pattern: str
    length_s: float
    read: Callable[[Path], Iterator[Run]]
    get_subject: Callable[[Path], str]


def _high_gamma(file: Path) -> Iterator[Run]:
    tasks = {"rest": "no_action", "left_hand": "left_fist", "right_hand": "right_fist", "feet": "both_feet"}
    raw = mne.io.read_raw_edf(file, infer_types=True).pick("eeg")
    yield (
        raw,
        [(mark["onset"], tasks[mark["description"]], "") for mark in raw.annotations if mark["description"] in tasks],
    )


def _erp(file: Path) -> Iterator[Run]:
    content = io.loadmat(file, simplify_cells=True)
    for part in content["EEG_ERP_train"], content["EEG_ERP_test"]:
        raw = mne.io.RawArray(part["x"].T * 1e-6, mne.create_info(list(part["chan"]), part["fs"], "eeg"))
        cues = zip((part["t"] - 1) / part["fs"] - 0.2, part["y_dec"], strict=True)  # MATLAB counts from 1
        yield (
            raw,
            [(start_s, "target" if code == 1 else "nontarget", "") for start_s, code in cues],
        )


def _pavlov(file: Path) -> Iterator[Run]:
    """The files mark each digit, so the first of 13 is the trial's cue."""
    events = pd.read_csv(file.with_name(file.name.replace("_eeg.set", "_events.tsv")), sep="\t")
    firsts = events[events["trial_type"].str.match(r"(control|memor\w+) 01/13", na=False)]
    cues = zip(firsts["onset"], firsts["trial_type"], strict=True)
    trials = [
        (onset_s + 14, "control" if text.startswith("control") else "memory", "13_digits") for onset_s, text in cues
    ]
    yield mne.io.read_raw_eeglab(file).pick("eeg"), trials


def _sleep(file: Path) -> Iterator[Run]:
    (hypnogram,) = file.parent.glob(f"{file.name[:7]}?-Hypnogram.edf")
    epochs = [
        (start_s, mark["description"], "")
        for mark in mne.read_annotations(hypnogram)
        if re.fullmatch(r"Sleep stage [W1-4R]", mark["description"])
        for start_s in np.arange(mark["onset"], mark["onset"] + mark["duration"], EPOCH_S)
    ]
    asleep_s = [start_s for start_s, stage, _ in epochs if not stage.endswith("W")]
    kept = [
        epoch for epoch in epochs if asleep_s and asleep_s[0] - WAKE_KEPT_S <= epoch[0] <= asleep_s[-1] + WAKE_KEPT_S
    ]
    yield mne.io.read_raw_edf(file, include=["EEG Fpz-Cz", "EEG Pz-Oz"]), kept


def _eyes(file: Path) -> Iterator[Run]:
    raw = mne.io.read_raw_edf(file)
    kind = "eye_open" if file.stem.endswith("1") else "eye_closed"
    yield raw, [(start_s, kind, kind) for start_s in range(0, int(raw.duration) - 3, 4)]


SOURCES = {
    "highgamma": Source(r"(.*/)?(train|test)/\d+\.edf", 4, _high_gamma, lambda file: f"hgd_{file.stem}"),
    "erp": Source(r"(.*/)?sess\d+_subj\d+_EEG_ERP\.mat", 1, _erp, lambda file: f"ku_{file.name.split('_')[1]}"),
    "pavlov": Source(
        r"(.*/)?sub-\d+_task-memory_eeg\.set", 4, _pavlov, lambda file: f"pavlov_{file.name.split('_')[0]}"
    ),
    # The two nights of a subject share the fourth and fifth characters of their names.
    "sleep": Source(r"(.*/)?S[CT]\d{4}[A-Z]0-PSG\.edf", EPOCH_S, _sleep, lambda file: f"sleepedf_{file.name[:5]}"),
    "eyes": Source(r"(.*/)?S\d{3}R0[12]\.edf", 4, _eyes, lambda file: f"physionet_{file.stem[:4]}"),
}


def raw_files(name: str, root: Path) -> list[Path]:
    """A dataset's raw files, anywhere under a folder. Of two copies of a file, one is taken."""
    names = glob.glob("**/*.*", root_dir=root, recursive=True)
    found = {
        Path(each).parts[-2:]: root / each
        for each in names
        if re.fullmatch(SOURCES[name].pattern, Path(each).as_posix())
    }
    return sorted(found.values(), key=lambda path: natural_order(path.as_posix()))


def needs_preparing(name: str, files: list[Path], root: Path) -> bool:
    """Whether any of the raw `files` is not in the prepared dataset under `root`.

    Prepared files that the raw ones can't replace are never overwritten, so a `UserError` asks the user to choose.
    """
    _, table_file = LAYOUTS[name].files(root)
    if not (files and table_file.exists()):
        return bool(files)
    prepared = read_prepared(LAYOUTS[name], root)
    if prepared.raw_files is None:  # another tool's, whose subjects may be spelt differently
        if len(set(map(SOURCES[name].get_subject, files))) <= prepared.table["subject"].nunique():
            return False
    elif Counter(_list_names_and_sizes(files)) <= Counter(prepared.raw_files):
        return False
    elif Counter(file_name for file_name, _ in prepared.raw_files) <= Counter(file.name for file in files):
        return True
    raise UserError(
        f"{root} has raw files of {name} that {table_file.parent} lacks, but preparing it again may lose trials. To "
        f"use the raw files, remove {table_file.name}. To use the prepared ones, move the raw files out of {root}."
    )


def _list_names_and_sizes(files: list[Path]) -> list[tuple[str, int]]:
    return [(file.name, file.stat().st_size) for file in files]


def prepare(name: str, files: list[Path], root: Path) -> None:
    """Write a dataset's prepared layout from its raw files, with one recording in memory at a time.

    The table is written last, and marks the dataset as prepared.
    """
    source = SOURCES[name]
    array_file, table_file = LAYOUTS[name].files(root)
    array_file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=array_file.parent) as samples:
        writer = _TrialWriter(samples, round(source.length_s * RATE_HZ))
        for file in tqdm(files, desc=f"Preparing {name}", unit="file", leave=False, disable=None):
            with reading(file):
                for run in source.read(file):
                    writer.add(source.get_subject(file), *run)
        if not writer.rows:
            raise UserError(f"{files[0]} and the files beside it hold none of {name}'s trials. Download them again.")
        table_file.unlink(missing_ok=True)  # so that an interruption leaves no earlier table beside the new array
        writer.save_array(array_file)
    log.info("Prepared %d trials of %s; %d lay outside their recordings.", len(writer.rows), name, writer.n_outside)
    table = pd.DataFrame(writer.rows, columns=pd.Index(["subject_id", "task", "type"], dtype=object), dtype=object)
    table.attrs["channel_names"] = writer.channels
    table.attrs[RAW_FILES] = _list_names_and_sizes(files)
    storage.write_whole(table_file, pickle.dumps(table))


class _TrialWriter:
    """Keeps trials in a temporary file, since an array's header needs their number."""

    def __init__(self, samples: IO[bytes], length: int) -> None:
        self._samples = samples
        self._length = length
        self.channels: list[str] = []
        self.rows: list[tuple[str, str, str]] = []
        self.n_outside = 0

    def add(self, subject: str, raw: Any, trials: list[tuple[float, str, str]]) -> None:
        raw.rename_channels(canonical)
        if not self.channels:
            self.channels = [each for each in raw.ch_names if is_electrode(each)] or raw.ch_names
        raw.pick(self.channels).load_data().filter(0.5, 45).resample(RATE_HZ)
        signal_uv = raw.get_data(self.channels) * 1e6
        for start_s, task, kind in trials:
            first = round(start_s * RATE_HZ)
            if 0 <= first <= signal_uv.shape[1] - self._length:
                self._samples.write(signal_uv[:, first : first + self._length].astype("<f4").tobytes())
                self.rows.append((subject, task, kind))
            else:
                self.n_outside += 1

    def save_array(self, path: Path) -> None:
        shape = len(self.rows), len(self.channels), self._length
        with path.open("wb") as array:
            np.lib.format.write_array_header_1_0(array, {"descr": "<f4", "fortran_order": False, "shape": shape})
            self._samples.seek(0)
            shutil.copyfileobj(self._samples, array)
