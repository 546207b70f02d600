"""Recorded events as a source."""

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeVar, cast

from bci_stream.dsp.events import Chunk, Cue, Start
from bci_stream.source.interface import Origin, Source, Status
from bci_stream.source.pacing import Pacer

REPLAY_CHUNK_S = 1 / 16

Item = TypeVar("Item")


class Played(Source[Item]):
    """A source that plays recorded events at its pacer's speed. Its clock is the last sample that it played."""

    pacer: Pacer

    def __init__(self, name: str, events: Iterable[Item], duration_s: float) -> None:
        self.pacer = Pacer(duration_s)
        self._status = Status(name)
        self._events = self._paced(events)
        self._next: Item | None = None
        self._stamp_s = 0.0

    @property
    def origin(self) -> Origin:
        return Origin.REPLAY

    @property
    def status(self) -> Status:
        return self._status

    def poll(self, samples_wanted: int | None = None) -> Iterator[Item]:
        event = self._next or next(self._events, None)
        if event is None:
            self.finished = True
        elif not self.pacer.wait():
            self._next = event
        else:
            self._next = None
            if isinstance(event, Chunk):
                self._stamp_s = float(event.stamps_s[-1])
                event = replace(event, arrived_s=time.perf_counter())
            yield event

    def now_s(self) -> float:
        return self._stamp_s

    def cue_at(self, label: str, clock_s: float) -> Cue:
        time_s = self._stamp_s + clock_s - self.local_clock_s()
        return Cue(time_s, time_s, label)

    def close(self) -> None:
        self._events = iter(())

    def _paced(self, events: Iterable[Item]) -> Iterator[Item]:
        """The events, each chunk counted by the pacer. Long ones are played in parts, unless nobody is to wait."""
        rate_hz = 1.0
        for event in events:
            if isinstance(event, Start):
                rate_hz = event.rate_hz
            if not isinstance(event, Chunk):
                yield event
                continue
            length = len(event.stamps_s)
            size = length if math.isinf(self.pacer.speed) else max(1, round(REPLAY_CHUNK_S * rate_hz))
            for first in range(0, length, size):
                part = event.part(first, first + size)
                self.pacer.advance(len(part.stamps_s) / rate_hz)
                yield cast(Item, part)
