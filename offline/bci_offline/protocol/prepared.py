"""The benchmark's prepared layout: an array of trials at 200 Hz, and a pickled table that describes them."""

import importlib
import json
import pickle
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bci_models.base import Array, UserError, sha256
from bci_stream.dsp.channels import canonical
from bci_stream.storage import read_text

RAW_FILES = "raw_files"


@dataclass(frozen=True)
class Layout:
    """Where one dataset's prepared files are, and which of its trials count."""

    folder: str
    array: str
    stem: str
    splits: str
    label: str = "task"
    types: tuple[str, ...] = ()
    """The values of `type` that count. Empty means all."""

    def files(self, root: Path) -> tuple[Path, Path]:
        """The paths of the array and of the table."""
        return root / self.folder / self.array, root / self.folder / f"{self.stem}_trial_features.pd"


LAYOUTS = {
    "highgamma": Layout("HighGamma", "highgamma_data.npy", "highgamma", "hgd.txt"),
    "erp": Layout("KU_ERP", "kuerp_data.npy", "kuerp", "kuerp.txt"),
    "pavlov": Layout("Pavlov22", "pavlov2022_data.npy", "pavlov2022", "pavlov.txt", types=("13_digits",)),
    "sleep": Layout("SleepEDF", "SleepEDF_eeg_trials.npy", "SleepEDF", "sleepedf.txt"),
    "eyes": Layout("PhysionetMI", "mmidb_data.npy", "mmidb", "eyes.txt", "type", ("eye_open", "eye_closed")),
}
# What a DataFrame of numbers and text is made of, in pandas 1 to 3. None of these runs code or touches a file.
_ALLOWED = {
    "pandas": (
        "DataFrame BlockManager _unpickle_block new_block Index RangeIndex Int64Index _new_Index NA Categorical "
        "CategoricalDtype __pyx_unpickle_NDArrayBacked StringArray ArrowStringArray StringDtype"
    ),
    "numpy": "ndarray dtype _reconstruct _frombuffer scalar",
    "pyarrow": "_restore_array chunked_array py_buffer type_for_alias",
    "builtins": "slice list set frozenset range bytearray",
}


class _TableUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name not in _ALLOWED.get(module.partition(".")[0], "").split():
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which a plain table doesn't need")
        if module == "pandas.core.indexes.numeric":
            return pd.Index
        return getattr(importlib.import_module(re.sub(r"^numpy\.core", "numpy._core", module)), name)


@dataclass(frozen=True)
class Windows:
    """Rows of a memory-mapped array, re-referenced to their common average and scaled as they are read."""

    array: Array
    rows: Array
    columns: list[int]
    scale: float
    n_samples: int

    def __getitem__(self, rows: Array) -> Array:
        trials = np.asarray(self.array[self.rows[rows]], np.float32)
        trials = (trials - trials.mean(axis=1, keepdims=True))[:, self.columns, : self.n_samples] * self.scale
        return np.pad(trials, [(0, 0), (0, 0), (0, self.n_samples - trials.shape[2])])


@dataclass(frozen=True)
class Prepared:
    """One prepared dataset. `table` has the `subject` and `label` of each of the `rows` of `array` that count."""

    array: Array
    rows: Array
    table: pd.DataFrame
    channels: list[str]
    files: tuple[Path, Path]
    raw_files: list[tuple[str, int]] | None
    """The name and size of each file that it was prepared from, if the table records them."""

    @cached_property
    def hashes(self) -> dict[str, str]:
        """The hash of each of its files."""
        return {file.name: sha256(file) for file in self.files}

    def windows(self, channels: Sequence[str], scale_uv: float, n_samples: int) -> Windows:
        """Its trials as a model's inputs, whether the array is in volts or in µV."""
        some_rows = self.rows[:: len(self.rows) // 20 + 1]
        in_volts = np.abs(self.array[some_rows]).mean() < 1e-2
        scale = (1e6 if in_volts else 1) / scale_uv
        return Windows(self.array, self.rows, [self.channels.index(name) for name in channels], scale, n_samples)


def read_prepared(layout: Layout, root: Path) -> Prepared:
    """Open a prepared dataset, with its array memory-mapped."""
    array_file, table_file = layout.files(root)
    try:
        with table_file.open("rb") as file:
            table = _TableUnpickler(file).load()
        channels = [canonical(re.sub(r"-(Cz|Oz)$", "", str(name))) for name in table.attrs["channel_names"]]
        kept = table["type"].isin(layout.types).to_numpy() if layout.types else np.ones(len(table), bool)
        subjects = table["subject_id"].astype(str).to_numpy()[kept]
        labels = table[layout.label].astype(str).to_numpy()[kept]
        array = np.load(array_file, mmap_mode="r", allow_pickle=False)
    except OSError:
        raise
    except Exception as error:
        raise UserError(f"{table_file} or its array is refused ({error!r:.200}). Prepare the dataset again.") from error
    if array.ndim != 3 or array.shape[:2] != (len(table), len(channels)) or not kept.any():
        raise UserError(
            f"{array_file} is {array.shape}, but its table has {len(table)} trials of {len(channels)} channels,"
            f" {kept.sum()} of them wanted."
        )
    wanted = pd.DataFrame({"subject": subjects, "label": labels})
    return Prepared(array, np.flatnonzero(kept), wanted, channels, (array_file, table_file), table.attrs.get(RAW_FILES))


def read_splits(path: Path, subjects: list[str]) -> list[list[str]]:
    """The subjects that each fold of a file of splits tests. `physionet_S007` also stands for `S007`."""
    try:
        splits = json.loads(read_text(path))
        folds = [[str(name) for name in splits[key]] for key in sorted(splits, key=int)]
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise UserError(f'{path} is not JSON like {{"0": ["physionet_S007"], ...}} ({error}). Correct it.') from error
    folds = [[s for s in subjects if any(name == s or name.endswith(f"_{s}") for name in fold)] for fold in folds]
    tested = [subject for fold in folds for subject in fold]
    if len(set(tested)) < len(tested) or sum(map(bool, folds)) < 2:
        raise UserError(
            f"{path} must put the subjects on disk, such as {subjects[0]}, into two or more folds, each once."
        )
    return [fold for fold in folds if fold]
