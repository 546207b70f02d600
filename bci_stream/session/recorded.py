"""A recorded session, as the events that its core received."""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import TypeAdapter

from bci_models.base import UserError
from bci_stream.decoder.card import CARD, Card, Decoder
from bci_stream.dsp.events import (
    BadSpan,
    Chunk,
    Cue,
    Difficulty,
    Dropped,
    End,
    Event,
    Interrupt,
    OtherHandStill,
    Reason,
    Start,
    Stimulation,
    Unconfirmed,
)
from bci_stream.recordings.samples import blocks
from bci_stream.recordings.xdf import parse_journal_entry
from bci_stream.session.use import Use
from bci_stream.source import xdf
from bci_stream.source.played import REPLAY_CHUNK_S
from bci_stream.source.xdf_reading import open_xdf
from bci_stream.source.xdf_streams import StoredStream

FORMAT = 2
RECORDING = "recording.xdf"
JOURNAL = "journal.jsonl"
SETTINGS = "session.json"
Entry = dict[str, Any]
T = TypeVar("T")
EVENT_NAMES: dict[type, str] = {
    Start: "start",
    Cue: "cue",
    Interrupt: "interrupt",
    End: "end",
    Stimulation: "stimulation",
    BadSpan: "bad_span",
    Dropped: "dropped",
    Difficulty: "difficulty",
    OtherHandStill: "other_hand_still",
    Unconfirmed: "unconfirmed",
}
"""Each event's name in the journal. Stored sessions rely on these, whatever the classes are called."""
_EVENTS: dict[str, TypeAdapter[Any]] = {name: TypeAdapter(kind) for kind, name in EVENT_NAMES.items()}


def is_session(path: Path) -> bool:
    """Whether a path is the folder of a recorded session, or its XDF file."""
    file = _file_of(path)
    if not file.is_file() or file.suffix.lower() != ".xdf":
        return False
    with file.open("rb") as opened:
        return xdf.JOURNAL_STREAM.encode() in opened.read(256)


def confirmed(events: Iterable[T]) -> Iterator[T]:
    """A recorded session's events, for as long as its EEG is known to be the patient's."""
    return itertools.takewhile(lambda event: not isinstance(event, Unconfirmed), events)


class RecordedSession:
    """A live session as it was stored. `path` is its folder or its XDF file."""

    def __init__(self, path: Path) -> None:
        self.file = _file_of(path)
        if not self.file.exists():
            raise UserError(f"{path} holds no {RECORDING}. Give the folder of a session that bci-live recorded.")
        self._streams = open_xdf(self.file).streams
        self.journal = self._read_journal()
        self.format = self.journal[0].get("format")
        if self.format not in range(1, FORMAT + 1):
            raise UserError(f"{self.file} is in a newer format. Upgrade bci-stream-decoder.")
        if not self.entries("start"):
            raise UserError(f"{self.file} holds no EEG.")
        self.settings = self.entries("settings")[0]

    def entries(self, event: str) -> list[Entry]:
        """The journal's entries of that name."""
        return [entry for entry in self.journal if entry["event"] == event]

    @property
    def person(self) -> str:
        """How a decoder that has learnt from this session names it among those it has seen."""
        return f"session/{self.settings['id']}"

    @property
    def started(self) -> str:
        """When the session began, in UTC."""
        return datetime.fromisoformat(self.settings["started"]).astimezone(UTC).isoformat()

    @property
    def starts(self) -> list[Start]:
        """Each connection to the headset."""
        return [_EVENTS["start"].validate_python(entry) for entry in self.entries("start")]

    @property
    def duration_s(self) -> float:
        """The length of the EEG that was recorded."""
        rates_hz = {entry["stream"]: entry["rate_hz"] for entry in self.entries("start")}
        return float(sum(len(self._streams[number]) / rate_hz for number, rate_hz in rates_hz.items()))

    def use_of(self, entry: Entry, start_engine: Callable[[Decoder, str, bool], Use]) -> Use:
        """The decoder of a `use` entry: the session's own copy or, beside a file that was moved, the original."""
        card = Card.model_validate(entry["card"])
        if entry["copy"] is None:
            return Use(entry["name"], card)
        for folder in self.file.parent / entry["copy"], Path(entry["name"]):
            if not (folder / CARD).exists():
                continue
            decoder = Decoder.load(folder)
            if decoder.card.weights_sha256 == entry["sha256"]:
                return start_engine(replace(decoder, card=card), entry["name"], entry["early"])
        raise UserError(f"The decoder of {self.file} is not beside it. Replay its whole folder, or give --decoder.")

    def signal_events(self) -> Iterator[Event]:
        """The signal and its cues in long chunks, without the decoders."""
        return (event for event in self.events(chunk_s=5) if not isinstance(event, Use))

    def events(self, uses: Sequence[Use] = (), chunk_s: float = REPLAY_CHUNK_S) -> Iterator[Event | Use]:
        """The events that the core received.

        With `uses`, one for each `use` entry, it is the session as it was: what came too late then is late again.
        """
        late = {entry["number"] for entry in self.entries("decision") if uses and entry["reason"] == Reason.LATE}
        remaining = iter(uses)
        signal: _StreamReader | None = None
        for entry in self.journal:
            if signal:
                yield from signal.up_to(entry["sample"])
            if entry["event"] == "use":
                yield from itertools.islice(remaining, 1)
            elif entry["event"] == "skipped" and signal:
                signal.mark_skipped(entry["samples"])
            elif entry["event"] in _EVENTS:
                event = _EVENTS[entry["event"]].validate_python(entry)
                if isinstance(event, Start):
                    chunk_samples = max(1, round(chunk_s * event.rate_hz))
                    signal = _StreamReader(self._streams[entry["stream"]], entry["first_sample"], chunk_samples)
                if isinstance(event, Cue) and event.number in late:
                    event = replace(event, veto=Reason.LATE)
                yield event
        if signal:  # a session that was killed has samples after its last entry
            yield from signal.up_to(sys.maxsize)
        yield End()

    def _read_journal(self) -> list[Entry]:
        journals = [stream for stream in self._streams.values() if stream.header.name == xdf.JOURNAL_STREAM]
        if not journals or not len(journals[0]):
            raise UserError(f"{self.file} was not recorded by bci-live, so it can't be replayed.")
        journal = journals[0]
        parsed = (parse_journal_entry(self.file, line) for (line,) in journal.read(0, len(journal))[0])
        located = [(entry, offset) for entry, offset in zip(parsed, journal.text_offsets, strict=True) if entry]
        entries = [entry for entry, _ in located]
        events = {entry["event"] for entry in entries}
        lacks_signal = any(entry["event"] == "start" and entry["stream"] not in self._streams for entry in entries)
        if "session" not in events or lacks_signal or ("start" in events and "settings" not in events):
            raise UserError(f"{self.file} has a damaged journal. Restore it from a copy.")
        if any(stream.resumptions for stream in self._streams.values()):
            self._renumber_samples(located)
        return entries

    def _renumber_samples(self, located: Sequence[tuple[Entry, int]]) -> None:
        """Make each entry count only the samples that survived damage, which are those before its file offset."""
        signal = None
        for entry, offset in located:
            lost_count = entry["sample"] - signal.count_samples_before(offset) if signal else 0
            entry["sample"] -= lost_count
            if entry["event"] == "skipped":
                entry["samples"] = [sample - lost_count for sample in entry["samples"]]
            elif entry["event"] == "start":
                signal = self._streams[entry["stream"]]
                entry["first_sample"] = signal.count_samples_before(offset)


class _StreamReader:
    """One XDF stream of EEG, read from the disk in chunks from `position` on."""

    def __init__(self, stream: StoredStream, position: int, chunk_samples: int) -> None:
        self._stream = stream
        self._skipped = np.zeros(len(stream), bool)
        self._skipped[list(stream.resumptions)] = True
        self._position = position
        self._chunk_samples = chunk_samples

    def mark_skipped(self, samples: Sequence[int]) -> None:
        self._skipped[[sample for sample in samples if sample < len(self._skipped)]] = True

    def up_to(self, stop: int) -> Iterator[Chunk]:
        stop = min(stop, len(self._stream))
        for block in blocks(self._position, stop, len(self._stream.columns), self._chunk_samples):
            samples_uv, stamps_s = self._stream.read(block.start, block.stop)
            for first in range(0, len(stamps_s), self._chunk_samples):
                part = slice(first, first + self._chunk_samples)
                yield Chunk(samples_uv[part], stamps_s[part], skipped=self._skipped[block][part])
        self._position = max(self._position, stop)


def _file_of(path: Path) -> Path:
    return path / RECORDING if path.is_dir() else path
