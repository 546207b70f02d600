"""The formats that MNE reads for us."""

import os
import re
import shutil
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mne

from bci_models.base import UserError, log
from bci_stream.recordings.damage import check_present, cut_short, reading
from bci_stream.recordings.marks import Mark, check_count
from bci_stream.recordings.signals import Signal
from bci_stream.recordings.standard import marks_of, signal_of, signal_of_epochs

_MICRO = 1e-6


def read_fif(path: Path) -> Signal:
    """MNE's own files, continuous or epoched."""
    try:
        # A compressed file can't be read from the middle.
        raw = mne.io.read_raw_fif(path, allow_maxshield="yes", preload=path.suffix.lower() == ".gz")
    except ValueError as error:
        if "No raw data" not in str(error):
            raise
        return signal_of_epochs(mne.read_epochs(path, proj=False), str(path), (path,))
    return _whole(path, raw, 1.0)


def is_later_part(path: Path) -> bool:
    """Whether it continues a FIF file that MNE split, as `x_raw-1.fif` may. It is then read with the first part."""
    from mne._fiff.open import _get_next_fname, fiff_open

    match = re.fullmatch(r"(.+)-([1-9]\d*)", path.stem)
    if not match or path.suffix.lower() != ".fif":
        return False
    number = int(match[2])
    before = path.with_stem(match[1] if number == 1 else f"{match[1]}-{number - 1}")
    try:
        with reading(before):
            file, tree, _ = fiff_open(before)
            with file:
                return bool(_get_next_fname(file, before, tree) == path)
    except UserError:
        return False


def read_eeglab(path: Path) -> Signal:
    """An EEGLAB set, continuous or epoched. Its numbers are meant as microvolts."""
    _check_matlab_file(path)
    try:
        raw = mne.io.read_raw_eeglab(path)
    except TypeError as error:
        if "number of trials" not in str(error):
            raise
        files = tuple(filter(Path.exists, (path, path.with_suffix(".fdt"))))
        epochs = mne.read_epochs_eeglab(path)
        with _ending_in(".set", path) as readable:
            marks = marks_of(mne.read_annotations(readable))  # MNE's epochs keep only one event each
        return signal_of_epochs(epochs, str(path), files, _MICRO, _locked_to_zero(marks, epochs))
    return _whole(path, raw, _MICRO)


def _check_matlab_file(path: Path) -> None:
    """Each variable states its size. SciPy reads those that are whole, and says nothing of the rest."""
    size = path.stat().st_size
    with path.open("rb") as file:
        if file.read(128)[124:] != b"\0\1IM":  # another version, whose reader does notice
            return
        while file.tell() + 8 <= size:
            _, n_bytes = struct.unpack("<II", file.read(8))
            if file.seek(n_bytes, os.SEEK_CUR) > size:
                raise cut_short(path, "it ends within one of its variables")


def _locked_to_zero(marks: list[Mark], epochs: Any) -> list[Mark]:
    """Epochs may overlap. An event of the kind that they are locked to counts only in its own, at time 0.

    If an epoch doesn't hold time 0, MNE's exporter has moved that event to the nearest sample. It is moved back.
    """
    nearest = int(abs(epochs.times).argmin())
    moved_s = float(epochs.times[nearest])
    is_locking = [round(mark.time_s * epochs.info["sfreq"]) % len(epochs.times) == nearest for mark in marks]
    locking = list(compress(marks, is_locking))
    texts = {mark.text for mark in locking}
    others = [mark for mark in marks if mark.text not in texts]
    return [*(mark._replace(time_s=mark.time_s - moved_s) for mark in locking), *others]


def read_gdf(path: Path) -> Signal:
    """A GDF file, with its event codes as markers."""
    raw = mne.io.read_raw_gdf(path)
    return _whole(path, raw, raw._raw_extras[0]["units"])  # MNE keeps a GDF file's units nowhere else


def read_brainvision(path: Path) -> Signal:
    """A BrainVision header, with its files of samples and markers, also if all three were renamed."""
    header = path.read_text(encoding="utf-8", errors="replace")
    data = _companion(path, header, "DataFile", ".eeg")
    if not data.exists():
        raise UserError(f"{path} needs {data.name}, which holds its samples. Put that file beside it.")
    check_present(data)
    with _ending_in(".vhdr", path) as readable:
        raw = mne.io.read_raw_brainvision(readable, overrides={"data_fname": data.absolute(), "marker_fname": False})
    rate_hz = raw.info["sfreq"]
    markers = _companion(path, header, "MarkerFile", ".vmrk")
    annotations = mne.Annotations([], [], [])
    if markers.exists():
        check_count(markers, markers.read_bytes().count(b"\nMk"))
        with _ending_in(".vmrk", markers) as readable:
            annotations = mne.read_annotations(readable, rate_hz)
    elif "MarkerFile" in header:
        log.warning("%s has no markers, as %s is not beside it.", path, markers.name)
    marks = list(map(_with_its_code, marks_of(annotations)))
    raw.set_meas_date(annotations.orig_time)
    # The header seldom gives the length. A last note may come after the last sample, but not the rest of a run.
    length_s = raw.n_times / rate_hz
    promised = re.search(r"(?m)^DataPoints=(\d+)", header)
    if promised and raw.n_times < int(promised[1]):
        raise cut_short(data, f"it holds {length_s:.0f} s, and its header says {int(promised[1]) / rate_hz:.0f} s")
    if sum(mark.time_s > length_s + 2 for mark in marks) > 1:
        raise cut_short(data, f"it holds {length_s:.0f} s, and its markers go on to {marks[-1].time_s:.0f} s")
    signal = _whole(path, raw, [channel["range"] for channel in raw.info["chs"]])
    # MNE scales any unit that it doesn't know as it does volts, and keeps the header's units only here.
    columns = [replace(column, unit=raw._orig_units.get(column.label, column.unit)) for column in signal.columns]
    return replace(signal, columns=columns, markers=marks)


def read_other(path: Path) -> Signal:
    """Whatever else `mne.io.read_raw` knows. Their programs show microvolts."""
    unknown = UserError(f"{path} is in no format that is read here. docs/data.md lists those that are.")
    if path.suffix.lower() == ".mat":
        raise UserError(f"{unknown} From MATLAB, save it with EEGLAB as a .set file, or as a table.")
    if path.suffix.lower() == ".cnt" and _is_ant_file(path) and not find_spec("antio"):
        raise UserError(f"Reading ANT Neuro's {path} needs the package antio. Install it with `pip install antio`.")
    try:
        raw = mne.io.read_raw(path)
    except ValueError as error:
        if "Unsupported file type" in str(error):
            raise unknown from error
        raise
    return _whole(path, raw, [_MICRO if kind == "eeg" else 1.0 for kind in raw.get_channel_types()])


def _is_ant_file(path: Path) -> bool:
    """Whether a `.cnt` file is ANT Neuro's, which is a RIFF container, and not Neuroscan's."""
    with path.open("rb") as file:
        return file.read(4) in (b"RIFF", b"RF64")


def in_any_case(path: Path) -> Path:
    """The file of that name, also if its capitals differ. To a Windows program, that is the same name."""
    if path.exists():
        return path
    return next((file for file in path.parent.glob("*") if file.name.casefold() == path.name.casefold()), path)


@contextmanager
def _ending_in(suffix: str, path: Path) -> Iterator[Path]:
    """The file or, if it has another ending, a temporary copy. MNE knows some endings only in small letters."""
    if path.suffix == suffix:
        yield path
        return
    with TemporaryDirectory() as folder:
        yield shutil.copyfile(path, Path(folder, path.stem + suffix))


def _companion(path: Path, header: str, key: str, suffix: str) -> Path:
    """The file with the header's own name or, without one, the file that the header names."""
    match = re.search(rf"(?m)^{key}=(.*\S)", header)
    named = path.parent / match[1] if match else path.with_suffix(suffix)
    renamed = in_any_case(path.with_suffix(named.suffix))
    return renamed if renamed.exists() else in_any_case(named)


def _with_its_code(mark: Mark) -> Mark:
    """`--events` may call BrainVision's `Stimulus/S  1` by its number, as MNE's events do."""
    code = re.fullmatch(r"Stimulus/S *(\d+)", mark.text)
    return mark._replace(aliases=(code[1],)) if code else mark


def _whole(path: Path, raw: Any, factors: Any) -> Signal:
    """The signal, once its last sample has proved to be there."""
    files = {file.absolute() for file in (path, *(Path(name) for name in raw.filenames if name)) if file.is_file()}
    try:
        raw.get_data([0], max(0, raw.n_times - 1))
    except (ValueError, RuntimeError, OSError) as error:
        raise cut_short(raw.filenames[-1] or path, "its last samples are missing") from error
    return signal_of(raw, str(path), tuple(sorted(files)), factors)
