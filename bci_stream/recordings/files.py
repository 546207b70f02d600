"""A user's own recordings: a file, or a folder of one or more people's files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from bci_models.base import UserError, log
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.event_files import is_events_file
from bci_stream.recordings.formats import is_signal_file, read_signals
from bci_stream.recordings.layout import Place, natural_order, select
from bci_stream.recordings.people import place_files
from bci_stream.recordings.recording import Dataset, Recording
from bci_stream.recordings.sidecars import BIDS_DESCRIPTION, has_bids_name
from bci_stream.recordings.signals import understand
from bci_stream.recordings.text import TABLE_SUFFIXES
from bci_stream.storage import read_text

_NOT_DATA = ("derivatives", "sourcedata", "code", "__MACOSX")
_NOT_SIGNALS = r"(?i)readme.*|licen[cs]e.*|notes.*|participants|.*_(channels|scans|sessions|electrodes|intervalMarker)"
_SNIFFED_BYTES = 1 << 16


class Unreadable(UserError):
    """None of one person's files can be read. The rest of their cohort can go on."""


class Files(Dataset):
    """The recordings in a file or under a folder, grouped into people by their paths.

    `one_person` says that the user has given the path as one person's. `unreadable` has the problem with each file
    that has been left out so far.
    """

    def __init__(self, path: Path, setup: Setup, one_person: bool = False) -> None:
        self._path = path.absolute()
        self._setup = setup
        self._one_person = one_person
        self._is_one_file = path.is_file() or path.suffix.lower() == ".mff"
        self._folder = self._path.parent if self._is_one_file else self._path.resolve()
        self.name = self._folder.name
        self.unreadable: dict[str, str] = {}

    def subjects(self, named: Sequence[str] = ()) -> list[str]:
        everyone = sorted({place.subject for place in self._places.values()}, key=natural_order)
        known = {subject.casefold(): subject for subject in everyone}
        unknown = [name for name in named if name.casefold() not in known]
        if unknown:
            raise UserError(f"{self._path} has no {unknown[0]}. Choose from {', '.join(everyone)}.")
        return [known[name.casefold()] for name in named] or everyone

    def recordings(self, subject: str) -> list[Recording]:
        """One person's recordings. A file that can't be read is named and left out."""
        recordings = []
        problems = {}
        for name, place in self._places.items():
            if place.subject == subject:
                try:
                    recordings += self._read(name, place)
                except UserError as error:
                    problems[name] = str(error)
        new = {name: problem for name, problem in problems.items() if name not in self.unreadable}
        self.unreadable |= new
        if not recordings:
            raise Unreadable(next(iter(problems.values())))
        for name, problem in new.items():
            log.warning("%s is left out. %s", name, problem)
        return recordings

    def clinical(self, subject: str) -> dict[str, str]:
        file = self._path / "participants.tsv"
        if not file.exists():
            return {}
        lines = [line.split("\t") for line in read_text(file).splitlines()]
        return next((dict(zip(lines[0][1:], line[1:], strict=False)) for line in lines[1:] if line[0] == subject), {})

    def _read(self, name: str, place: Place) -> list[Recording]:
        """A file's recording. The few that hold several get them numbered."""
        signals = read_signals(self._folder / name, self._setup)
        names = [name] if len(signals) == 1 else [f"{name}#{number + 1}" for number in range(len(signals))]
        return [
            understand(name, replace(signal, session=place.session or signal.session), self._setup)
            for name, signal in zip(names, signals, strict=True)
        ]

    @cached_property
    def _places(self) -> dict[str, Place]:
        if self._is_one_file:
            return {self._path.name: Place(self._path.stem)}
        paths = [file.relative_to(self._folder).as_posix() for file in _recording_files(self._folder)]
        if not paths:
            raise UserError(f"{self._path} holds no recording. docs/data.md lists the formats.")
        paths.sort(key=natural_order)
        setup = self._setup
        places = place_files(str(self._folder), paths, setup.layout, self._one_person, setup.stored_subjects)
        chosen = select(str(self._path), places, setup)
        lacking = {place.subject for place in places.values()} - {place.subject for place in chosen.values()}
        if lacking:
            log.warning("Left out, as they lack the chosen task, sessions or runs: %s.", ", ".join(sorted(lacking)))
        return chosen


def readable(dataset: Dataset, subjects: Sequence[str]) -> Iterator[tuple[str, list[Recording]]]:
    """Each subject with their recordings. One whose files can't be read is named and left out, unless all are so."""
    problems = {}
    for subject in subjects:
        try:
            recordings = dataset.recordings(subject)
        except Unreadable as error:
            problems[subject] = error
            continue
        yield subject, recordings
    if problems and len(problems) == len(subjects):
        raise next(iter(problems.values()))
    for subject, problem in problems.items():
        log.warning("%s is left out, as none of their files can be read. %s", subject, problem)


def _recording_files(folder: Path) -> list[Path]:
    """The files under a folder that hold EEG, without the notes, lists and results that lie among them."""
    files = [file for file in folder.rglob("*") if not _is_set_aside(file.relative_to(folder))]
    signals = [file for file in files if is_signal_file(file)]
    if (folder / BIDS_DESCRIPTION).exists() or folder.name.startswith("sub-"):
        bids = [file for file in signals if has_bids_name(file)]
        if bids:
            return bids
    tables = [file for file in files if file.suffix.lower() in TABLE_SUFFIXES and not is_events_file(file)]
    # Beside another format, or in a folder above one, a table is its notes or its results.
    folders_with_signals = {parent for file in signals for parent in file.parents}
    found = signals + [file for file in tables if file.parent not in folders_with_signals and _may_hold_samples(file)]
    if not found:
        return tables  # reading them will say what is wrong with them
    sessions = {file.parent for file in files if file.name == "session.json"}
    stray = [file.name for file in set(tables) - set(found) if file.parent not in sessions]
    if stray:
        log.warning("Passed over, as not recordings: %s (%d in all).", ", ".join(sorted(stray)[:5]), len(stray))
    return found


def _is_set_aside(path: Path) -> bool:
    is_hidden = any(part.startswith((".", "~$")) or part in _NOT_DATA for part in path.parts)
    return is_hidden or bool(re.fullmatch(_NOT_SIGNALS, path.stem))


def _may_hold_samples(table: Path) -> bool:
    """Whether a table is long, and full of numbers. An empty one may be a recording that failed, so it is kept."""
    if not table.is_file():
        return False
    with table.open("rb") as file:
        start = file.read(_SNIFFED_BYTES)
    text = start.replace(b"\0", b"")
    cells = re.findall(rb"[^\s,;\"]+", text)
    numbers = sum(bool(re.fullmatch(rb"(?i)[-+\d.:e]+|nan", cell)) for cell in cells)
    n_lines = len(text.splitlines())
    is_long = len(start) == _SNIFFED_BYTES or n_lines >= 100  # a second, at the lowest rate
    return not start or (is_long and numbers > min(len(cells) / 2, 3 * n_lines))
