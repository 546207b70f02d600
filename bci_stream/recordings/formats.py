"""Which reader opens which file."""

import re
from collections.abc import Callable
from pathlib import Path

from bci_models.base import UserError
from bci_stream.dsp.setup import Setup
from bci_stream.recordings import mne_files
from bci_stream.recordings.bci2000 import is_bci2000, read_bci2000
from bci_stream.recordings.competition import with_classes
from bci_stream.recordings.damage import check_present, reading
from bci_stream.recordings.edf import read_edf
from bci_stream.recordings.event_files import with_events_file
from bci_stream.recordings.exports import read_export
from bci_stream.recordings.sidecars import is_bids, with_sidecars
from bci_stream.recordings.signals import Signal, at_rate
from bci_stream.recordings.text import TABLE_SUFFIXES

READERS: dict[str, Callable[[Path], Signal]] = {
    ".edf": read_edf,
    ".bdf": read_edf,
    ".gdf": lambda path: with_classes(path, mne_files.read_gdf(path)),
    ".fif": mne_files.read_fif,
    ".fif.gz": mne_files.read_fif,
    ".vhdr": mne_files.read_brainvision,
    ".set": mne_files.read_eeglab,
    **dict.fromkeys((".cnt", ".mff", ".cdt", ".nxe", ".nedf"), mne_files.read_other),
}
"""By the end of a file's name."""
_HEADERS = {".eeg": ".vhdr", ".dat": ".vhdr", ".vmrk": ".vhdr", ".fdt": ".set"}
# MNE's results, and the later parts of a file that it split under the names of BIDS.
_NOT_SIGNALS = r"(?i).*([-_](ave|ica|cov|eve|annot|proj|trans|fwd|inv|src|bem)|_split-(?!01_)\d+_\w+)\.fif(\.gz)?"


def is_signal_file(path: Path) -> bool:
    """Whether a file is in a format made for signals. A text table may hold anything, so it doesn't count."""
    if re.fullmatch(_NOT_SIGNALS, path.name) or mne_files.is_later_part(path):
        return False
    return path.suffix.lower() == ".xdf" or bool(_reader_of(path))


def read_signals(path: Path, setup: Setup) -> list[Signal]:
    """A file's contents, with those of the files that belong to it. Only XDF may hold more than one signal."""
    if path.suffix.lower() in TABLE_SUFFIXES:
        return [read_export(path, setup)]
    if path.suffix.lower() == ".xdf":
        from bci_stream.recordings.xdf import read_xdf

        return read_xdf(path, setup)
    header = mne_files.in_any_case(path.with_suffix(_HEADERS.get(path.suffix.lower(), path.suffix)))
    if header != path and header.exists():
        raise UserError(f"{path} is only one part of a recording. Give {header}.")
    with reading(path):
        check_present(path)
        signal = (_reader_of(path) or mne_files.read_other)(path)
        if setup.rate_hz:
            signal = at_rate(signal, setup.rate_hz)
        return [with_sidecars(path, signal) if is_bids(path) else with_events_file(path, signal)]


def _reader_of(path: Path) -> Callable[[Path], Signal] | None:
    if path.suffix.lower() == ".dat" and path.is_file() and is_bci2000(path):
        return read_bci2000
    return next((reader for ending, reader in READERS.items() if path.name.lower().endswith(ending)), None)
