"""The files beside a BIDS recording, which give its events, its channels and its mains frequency."""

import json
import re
from dataclasses import replace
from pathlib import Path

from bci_models.base import UserError
from bci_stream.dsp.channels import canonical, is_electrode
from bci_stream.recordings.event_files import read_events, with_events
from bci_stream.recordings.signals import Signal
from bci_stream.recordings.text import read_list
from bci_stream.source.probe import microvolts_per
from bci_stream.storage import read_text

BIDS_DESCRIPTION = "dataset_description.json"


def has_bids_name(path: Path) -> bool:
    """Whether a file is named as BIDS names an EEG recording."""
    return path.name.startswith("sub-") and path.stem.endswith("_eeg")


def is_bids(path: Path) -> bool:
    """Whether a file is an EEG recording within a BIDS dataset, or was copied out of one with its sidecars."""
    if not has_bids_name(path):
        return False
    in_dataset = any((folder / BIDS_DESCRIPTION).exists() for folder in path.absolute().parents)
    return in_dataset or _beside(path, "channels", ".tsv").exists()


def with_sidecars(path: Path, signal: Signal) -> Signal:
    """The signal as its sidecars describe it."""
    events = _sidecar(path, "events", ".tsv")
    channels = _sidecar(path, "channels", ".tsv")
    settings = _sidecar(path, "eeg", ".json")
    table = read_events(events).without_empty("onset") if events else None
    if table:
        # The table replaces the file's own markers, but seldom repeats its breaks.
        signal = replace(signal, markers=[mark for mark in signal.marks if mark.is_break or mark.is_bad])
        signal = with_events(table, signal)
    if channels:
        signal = _with_channels(channels, signal)
    return replace(signal, mains_hz=_mains_hz(settings) or signal.mains_hz) if settings else signal


def _beside(path: Path, kind: str, extension: str) -> Path:
    return path.with_name(f"{path.stem.removesuffix('eeg')}{kind}{extension}")


def _sidecar(path: Path, kind: str, extension: str) -> Path | None:
    """The recording's own sidecar or, without one, the one that mne-bids finds for it in a folder above."""
    own = _beside(path, kind, extension)
    if own.exists():
        return own
    if not re.search(r"/(sub|ses)-[^/]+/eeg$", path.absolute().parent.as_posix()):  # it has nothing to inherit from
        return None
    import mne_bids

    place = mne_bids.get_bids_path_from_fname(path.absolute(), check=False)
    inherited = place.find_matching_sidecar(kind, extension, on_error="ignore")
    return Path(inherited) if inherited else None


def _with_channels(path: Path, signal: Signal) -> Signal:
    """A row belongs to the channel of its name. Where the recording names no electrode, the rows do, in order."""
    table = read_list(path, "name", "`name`")
    keys = [key.lower() for key in table.header]
    rows = [dict(zip(keys, row, strict=True)) for row in zip(*map(table.texts, range(table.n_columns)), strict=True)]
    columns = list(signal.columns)
    if len(rows) == len(columns) and not any(is_electrode(canonical(column.label)) for column in columns):
        columns = [replace(each, label=row["name"]) for each, row in zip(columns, rows, strict=True)]
    by_name = {canonical(row["name"]): row for row in rows}
    bad_columns = list(signal.bad_columns)
    for index, column in enumerate(columns):
        row = by_name.get(canonical(column.label), {})
        unit = column.unit if microvolts_per(column.unit) else row.get("units", "")
        columns[index] = replace(column, kind=row.get("type") or column.kind, unit=unit)
        if row.get("status", "").lower() == "bad":
            bad_columns.append(index)
    return replace(signal, columns=columns, bad_columns=bad_columns, files=(*signal.files, path))


def _mains_hz(path: Path) -> float | None:
    try:
        stated = json.loads(read_text(path)).get("PowerLineFrequency")
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not JSON ({error.msg}). Correct it.") from error
    return float(stated) if stated in (50, 60, "50", "60") else None
