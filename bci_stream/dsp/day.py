"""What is known of one person's signal today. It outlives a recording, a reconnection and a change of decoder."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np

from bci_stream.dsp import timing
from bci_stream.dsp.buffer import Buffer
from bci_stream.dsp.events import Chunk, Start
from bci_stream.dsp.exclusions import Exclusions
from bci_stream.dsp.frames import Frames, Framing
from bci_stream.dsp.preprocessing import Preprocessing
from bci_stream.dsp.windows import Windows


class Day:
    """The signal's buffer, what is excluded from it, a decoder's windows of it and, where they are wanted, frames.

    `checked` is as in `Windows`.
    """

    def __init__(self, preprocessing: Preprocessing, checked: bool = True) -> None:
        self._checked = checked
        self.preprocessing = preprocessing
        self.framing: Framing | None = None
        self.exclusions = Exclusions()
        self.buffer: Buffer | None = None
        self.frames: Frames | None = None
        self._windows: dict[Preprocessing, Windows] = {}

    @property
    def windows(self) -> Windows:
        """The decoder's windows of the signal, once that has begun."""
        return self._windows[self.preprocessing]

    def change(self, preprocessing: Preprocessing, framing: Framing | None) -> None:
        """Prepare other windows and frames from now on. They take over what the old ones knew."""
        if (preprocessing, framing) == (self.preprocessing, self.framing):
            return
        self.preprocessing = preprocessing
        self.framing = framing
        if self.buffer:
            self._prepare(self.buffer, reusable=self._windows)

    def begin(self, start: Start) -> Buffer:
        """Begin a recording or a connection. One of another session starts the baselines afresh."""
        if self.buffer and self.buffer.start.session != start.session:
            self._windows = {}
        self.exclusions.new_recording()
        earlier = self.buffer
        self.buffer = Buffer(start)
        if earlier and earlier.start.recording == start.recording:  # a headset that returns
            self.buffer.origin_s = earlier.origin_s
        self._prepare(self.buffer, reusable={})
        return self.buffer

    def append(self, chunk: Chunk) -> None:
        """Take the next samples, which are at most a buffer's block."""
        assert self.buffer
        self.buffer.append(chunk)
        for windows in self._windows.values():
            windows.keep_up()
        self.exclusions.forget_old(self.buffer.last_stamp_s)

    def _prepare(self, buffer: Buffer, reusable: Mapping[Preprocessing, Windows]) -> None:
        earlier = self._windows

        def windows_for(preprocessing: Preprocessing) -> Windows:
            if preprocessing in reusable:
                return reusable[preprocessing]
            inherited = earlier.get(preprocessing) or next(iter(earlier.values()), None)
            return Windows(preprocessing, buffer, self.exclusions, inherited, self._checked)

        self._windows = {self.preprocessing: windows_for(self.preprocessing)}
        self.frames = None
        if self.framing and set(self.framing.channels) & set(buffer.start.channels):
            judged = self.framing.judged_by(self.preprocessing, buffer.start)
            if judged not in self._windows:
                self._windows[judged] = windows_for(judged)
            self.frames = Frames(self.framing, buffer, self.exclusions, self._windows[judged], self.windows)


def blocks_of(chunk: Chunk, buffer: Buffer) -> Iterator[tuple[Chunk, bool]]:
    """A chunk in parts that fit the buffer, each with whether the clock steps back at its start."""
    steps_s = np.diff(chunk.stamps_s, prepend=buffer.last_stamp_s)
    jumps = np.flatnonzero(steps_s < -timing.CLOCK_JUMP_S).tolist()
    for start, stop in pairwise(sorted({*range(0, len(steps_s), buffer.block), *jumps, len(steps_s)})):
        yield chunk.part(start, stop), start in jumps
