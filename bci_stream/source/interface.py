"""The one interface to every source of EEG: a file, an LSL stream or the simulated patient."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Generic, TypeVar

from bci_stream.dsp.events import Cue, Reason
from bci_stream.dsp.setup import Setup
from bci_stream.source.pacing import Pacer

Item_co = TypeVar("Item_co", covariant=True)


class Origin(StrEnum):
    """Where a source's EEG comes from. Only a headset's belongs to a person who is there now."""

    HEADSET = "headset"
    SIMULATION = "simulation"
    REPLAY = "replay"


@dataclass(frozen=True)
class Note:
    """An entry for the session's journal that the core has no use for."""

    event: str
    details: dict[str, Any]


@dataclass(frozen=True)
class Status:
    """How a source is doing now, for people to read.

    `fault` says why a stream that was there has no signal, and `problem` what stands in the way of its return.
    `lack_of_cues` is a sentence when cues are expected, but nothing is there to give them.
    """

    name: str = ""
    rate_hz: float | None = None
    fault: Reason | None = None
    problem: str = ""
    markers_lost: bool = False
    lack_of_cues: str = ""
    unknown_markers: Mapping[str, int] = field(default_factory=dict)
    repeated_markers: int = 0


class Source(ABC, Generic[Item_co]):
    """A source of events, with its own clock. Any thread may read `status`, and one thread calls the rest."""

    pacer: Pacer | None = None
    """The speed control of a source that can be made to wait. A live source has none."""
    setup = Setup()
    """What the user has said of the source."""
    finished = False
    """Whether the source has come to its end, which a headset never does."""

    @property
    @abstractmethod
    def origin(self) -> Origin:
        """Whether this is a person, a simulation or a recording."""

    @property
    @abstractmethod
    def status(self) -> Status:
        """How the source is doing now."""

    @abstractmethod
    def poll(self, samples_wanted: int | None = None) -> Iterable[Item_co]:
        """The next events. It waits for them only briefly, and no longer once `samples_wanted` samples have come."""

    @abstractmethod
    def now_s(self) -> float:
        """The time now on the signal's clock, which stamps the samples and the cues."""

    def local_clock_s(self) -> float:
        """The time now on this computer's clock, which for a live source is LSL's."""
        return time.perf_counter()

    @abstractmethod
    def cue_at(self, label: str, clock_s: float) -> Cue:
        """A cue for imagery that starts at that time on `local_clock_s`."""

    @abstractmethod
    def close(self) -> None:
        """Let go of any streams and files."""
