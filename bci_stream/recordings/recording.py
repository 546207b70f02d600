"""The one form that every dataset and file is read into."""

import hashlib
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from bci_models.base import Array, sha256
from bci_stream.dsp.events import BadSpan, Chunk, Cue, End, Event, Start
from bci_stream.dsp.preprocessing import Band
from bci_stream.recordings.samples import blocks, times_s
from bci_stream.source.played import REPLAY_CHUNK_S


@dataclass(frozen=True)
class Recording:
    """One run of EEG: an `mne.io.Raw` with 10-05 channel names, and its cues in time order.

    `stamps_s` and `skipped` are as in a `Chunk`, for formats that keep them. `unmapped` counts the other markers.
    `session` names the day or visit, where that is known. `bad_channels` and `bad_spans` are what the file marks so.
    `imagery_s` is how long imagery lasts, where its markers show that to be shorter than usual.
    """

    name: str
    raw: Any
    cues: tuple[Cue, ...]
    files: tuple[Path, ...]
    mains_hz: float | None = None
    simulated: bool = False
    reference: tuple[str, ...] = ()
    stamps_s: Array | None = None
    skipped: Array | None = None
    unmapped: Mapping[str, int] = field(default_factory=dict)
    session: str = ""
    bad_channels: tuple[str, ...] = ()
    bad_spans: tuple[BadSpan, ...] = ()
    imagery_s: float | None = None

    @property
    def start(self) -> Start:
        """The event that opens its stream."""
        return Start(
            self.name,
            tuple(self.raw.ch_names),
            float(self.raw.info["sfreq"]),
            self.mains_hz,
            self.reference,
            bad_channels=self.bad_channels,
            session=self.session,
        )

    @cached_property
    def hashes(self) -> dict[str, str]:
        """The SHA-256 of its cues, and of each file or, where a library fetched the recording, of its samples."""
        hashes = {file.name: sha256(file) for file in self.files}
        hashes = hashes or {"samples": hashlib.sha256(self.raw.get_data().tobytes()).hexdigest()}
        cues = [(round(float(cue.time_s), 6), str(cue.label), cue.accepted) for cue in self.cues]
        return hashes | {"cues": hashlib.sha256(repr(cues).encode()).hexdigest()}

    @property
    def fingerprint(self) -> str:
        """The hash of the file with the samples, since others' labels or settings may be the same."""
        largest = max(self.files, key=lambda file: file.stat().st_size, default=None)
        return self.hashes[largest.name if largest else "samples"]

    def events(
        self, classes: Collection[str], chunk_samples: int | None = None, channels: Collection[str] | None = None
    ) -> Iterator[Event]:
        """The recording as a stream, with each cue of those classes and each bad span sent at its time.

        It is read from the disk as it goes. With `channels`, only those and the reference are read.
        """
        start = self.start
        if channels is not None and set(channels) <= set(start.channels):
            wanted = {*channels, *start.reference}
            start = replace(start, channels=tuple(name for name in start.channels if name in wanted))
        yield start
        timed: list[tuple[float, Event]] = [(span.start_s, span) for span in self.bad_spans]
        timed += [(cue.time_s, cue) for cue in self.cues if cue.label in classes]
        waiting = deque(sorted(timed, key=lambda pair: pair[0]))
        size = chunk_samples or max(1, round(REPLAY_CHUNK_S * start.rate_hz))
        for chunk in self._chunks(start, min(size, round(60 * start.rate_hz))):  # so that few cues wait at once
            while waiting and waiting[0][0] < chunk.stamps_s[-1] + 1 / start.rate_hz:
                yield waiting.popleft()[1]
            yield chunk
        yield from (event for _, event in waiting)
        yield End()

    def _chunks(self, start: Start, size: int) -> Iterator[Chunk]:
        picks = [self.raw.ch_names.index(name) for name in start.channels]
        for block in blocks(0, self.raw.n_times, len(picks), size):
            samples_uv = self.raw.get_data(picks, block.start, block.stop).T * 1e6
            stamps_s = times_s(block, start.rate_hz, self.stamps_s)
            for first in range(0, len(stamps_s), size):
                part = slice(first, first + size)
                skipped = None if self.skipped is None else self.skipped[block][part]
                yield Chunk(samples_uv[part], stamps_s[part], skipped=skipped)


def events_hint(unmapped: Mapping[str, int]) -> str:
    """Advice for a recording that lacks cues, from the markers that it has instead."""
    if not unmapped:
        return "It has no other markers either. docs/data.md says where cues come from."
    common = ", ".join(f"{marker!r} ({count})" for marker, count in Counter(unmapped).most_common(8))
    return f"Its markers are {common}. Map them with --events left=MARKER,right=MARKER."


class Dataset(ABC):
    """People and their recordings.

    `band_hz` is the dataset's usual filter, and `cue_lead_s` how long before imagery its cue is shown.
    `imagery_s` is how long imagery lasts, where the dataset says that.
    `paper_trials` and `paper_subjects` are the paper's counts for left against right.
    """

    name: str
    classes: tuple[str, ...] | None = None
    band_hz: Band = (0.1, 75.0)
    cue_lead_s = 0.0
    imagery_s: float | None = None
    paper_trials: int | None = None
    paper_subjects: int | None = None

    @abstractmethod
    def subjects(self, named: Sequence[str] = ()) -> list[str]:
        """The named subjects in the dataset's own spelling or, with none named, the whole cohort."""

    @abstractmethod
    def recordings(self, subject: str) -> list[Recording]:
        """One subject's recordings, in time order."""

    def clinical(self, subject: str) -> dict[str, str]:
        """Whatever the dataset's files say of the person."""
        return {}
