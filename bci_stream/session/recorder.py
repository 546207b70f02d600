"""Appending a live session to `recording.xdf` and `journal.jsonl` as it happens. `recorded` reads it back.

The journal is in the XDF file too, so that the file replays on its own. Each entry says how many samples
came before it.
"""

import json
import os
import threading
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np
import pylsl

from bci_stream import storage
from bci_stream.dsp.events import Chunk, Cue, Event, Start
from bci_stream.session.decisions import Decision
from bci_stream.session.recorded import EVENT_NAMES, FORMAT, JOURNAL, RECORDING, SETTINGS
from bci_stream.session.use import Use
from bci_stream.source import xdf
from bci_stream.source.columns import Column
from bci_stream.source.interface import Note

SYNC_EVERY_S = 0.5


class Recorder:
    """The writer of a live session's recording and journal.

    Any thread may call it. Writes are unbuffered, so they survive a kill. After one fails, all do.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._xdf = FileIO(folder / RECORDING, "x")
        self._lines = FileIO(folder / JOURNAL, "x")
        self._lock = threading.RLock()
        self._failure: OSError | None = None
        self._streams: list[xdf.StreamChunks] = []
        self._signal_numbers: dict[tuple[object, ...], int] = {}
        self._signal: xdf.StreamChunks | None = None
        self._start: Start | None = None
        self._n_decoders = 0
        self._append(self._xdf, xdf.file_header())
        self._journal = self._add_stream(xdf.JOURNAL_STREAM, "Journal", [Column()], 0, "string")
        self._cues = self._add_stream("cues", "Markers", [Column()], 0, "string")
        self._markers = self._add_stream("markers", "RawMarkers", [Column()], 0, "string")
        self.note("session", format=FORMAT)
        self._closed = threading.Event()
        self._syncing = threading.Thread(target=self._sync, name="sync", daemon=True)
        self._syncing.start()

    def settings(self, **settings: object) -> None:
        """Write the session's settings to `session.json` and to the journal, with the time and our version."""
        settings["started"] = datetime.now().astimezone().isoformat(timespec="milliseconds")
        settings["version"] = storage.our_version()
        storage.write_json(self.folder / SETTINGS, {"format": FORMAT} | settings)
        self.note("settings", **settings)

    def record(self, event: Event | Use | Note | Decision) -> None:
        """Append an event, a note or a decision."""
        with self._lock:
            match event:
                case Chunk():
                    self._chunk(event)
                case Start():
                    self._start = event  # noted with its first chunk, which shows the type of its samples
                case Use():
                    self._use(event)
                case Decision():
                    self._decision(event)
                case Note("marker", details):
                    self._append(self._xdf, self._markers.text(details["marker"], details["time_s"]))
                case Note("clock", details):
                    self._clock(**details)
                case Note(name, details):
                    self.note(name, **details)
                case _:
                    self.note(EVENT_NAMES[type(event)], **asdict(event))
            if isinstance(event, Cue):
                self._append(self._xdf, self._cues.text(event.label, event.time_s))

    def note(self, event: str, /, **details: Any) -> None:
        """Append an entry to the journal."""
        with self._lock:
            now_s = pylsl.local_clock()
            place = {"event": event, "clock_s": now_s, "sample": self._signal.count if self._signal else 0}
            line = json.dumps(place | details, ensure_ascii=False)
            self._append(self._xdf, self._journal.text(line, now_s))
            self._append(self._lines, f"{line}\n".encode())

    def close(self) -> None:
        """End each stream with its footer, and have it all written to the disk."""
        self._closed.set()
        self._syncing.join()
        with self._lock, self._xdf, self._lines:
            if not self._failure:
                self._append(self._xdf, b"".join(stream.footer() for stream in self._streams))
                os.fsync(self._xdf.fileno())

    def _add_stream(self, name: str, kind: str, columns: list[Column], rate_hz: float, dtype: str) -> xdf.StreamChunks:
        stream = xdf.StreamChunks(len(self._streams) + 1)
        self._streams.append(stream)
        self._append(self._xdf, stream.header(name, kind, columns, rate_hz, dtype))
        return stream

    def _chunk(self, chunk: Chunk) -> None:
        if self._start:
            self._begin_signal(self._start, chunk.samples_uv.dtype.name)
            self._start = None
        assert self._signal
        if chunk.skipped is not None and chunk.skipped.any():
            self.note("skipped", samples=(self._signal.count + np.flatnonzero(chunk.skipped)).tolist())
        self._append(self._xdf, self._signal.samples(chunk.samples_uv, chunk.stamps_s))

    def _begin_signal(self, start: Start, dtype: str) -> None:
        """A headset that returns with the same columns goes on in the same XDF stream."""
        layout = (start.channels, start.rate_hz, dtype)
        if layout not in self._signal_numbers:
            self._add_stream(start.recording, "EEG", [_column(name) for name in start.channels], start.rate_hz, dtype)
            self._signal_numbers[layout] = len(self._streams)
        number = self._signal_numbers[layout]
        signal = self._streams[number - 1]
        self.note(EVENT_NAMES[Start], **asdict(start), stream=number, first_sample=signal.count)
        self._signal = signal

    def _clock(self, stamp_s: float, offset_s: float) -> None:
        if self._signal:
            offsets = [stream.clock_offset(stamp_s, offset_s) for stream in (self._signal, self._cues, self._markers)]
            offsets.append(self._journal.clock_offset(pylsl.local_clock(), 0.0))
            self._append(self._xdf, b"".join(offsets))
        self.note("clock", stamp_s=stamp_s, offset_s=offset_s)

    def _use(self, use: Use) -> None:
        copy = None
        digest = None
        if use.decoder:
            self._n_decoders += 1
            copy = f"decoders/{self._n_decoders}"
            digest = use.decoder.save(self.folder / copy)
        card = use.card.model_dump(mode="json")
        personal = use.personal.model_dump() if use.personal else None
        self.note(
            "use",
            name=use.name,
            copy=copy,
            sha256=digest,
            early=use.early,
            card=card,
            personal=personal,
            ticks=use.continuous.ticks if use.continuous else None,
        )

    def _decision(self, decision: Decision) -> None:
        self.note(
            "decision",
            number=decision.cue.number,
            label=decision.cue.label,
            outcome=decision.outcome,
            reason=decision.reason,
            probabilities=decision.probabilities,
            decoder=decision.decoder,
            attempt=decision.attempt,
            evidence=decision.evidence,
            rewarded=decision.rewarded,
            latency=asdict(decision.latency) if decision.latency else None,
        )

    def _append(self, file: FileIO, data: bytes) -> None:
        """All of the data reaches the file, or none of it."""
        end = file.tell()
        rest = memoryview(data)
        try:
            while rest and not self._failure:
                rest = rest[file.write(rest) :]
        except OSError as error:
            self._failure = error
            with suppress(OSError):
                file.truncate(end)
        if self._failure:
            raise storage.cannot_record(self.folder, self._failure)

    def _sync(self) -> None:
        """Guard against a power cut. That can take long, so it holds no lock."""
        while not self._closed.wait(SYNC_EVERY_S):
            try:
                os.fsync(self._xdf.fileno())
            except OSError as error:
                self._failure = error


def _column(name: str) -> Column:
    return Column(name, "EEG", "microvolts") if Column(name).is_voltage else Column(name)
