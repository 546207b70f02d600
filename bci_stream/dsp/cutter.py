"""The one path from samples and cues to trials. Training, replay and live sessions all run it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from bci_stream.dsp.buffer import Buffer, Search
from bci_stream.dsp.day import Day, blocks_of
from bci_stream.dsp.events import (
    BadSpan,
    Chunk,
    Cue,
    Dropped,
    End,
    Event,
    Interrupt,
    Reason,
    Start,
    Stimulation,
    Trial,
)
from bci_stream.dsp.frames import Frame, Framing
from bci_stream.dsp.preprocessing import Preprocessing
from bci_stream.dsp.resampling import resampler_for

MAX_WAITING = 1000

Cut = Trial | Frame
Checks = Literal["all", "whole", "none"]
"""Which trials are checked for artefacts: all, the whole ones but not the looks, or none."""


@dataclass(frozen=True)
class _Waiting:
    """A cue that waits for its whole window, or for a look at its first samples."""

    cue: Cue
    look: int | None
    search: Search


class Cutter:
    """Turns one person's events into trials, exactly one whole trial for each cue.

    Each of `looks`, a number of samples at 200 Hz, also gives the first part of the trial as soon as it is there.
    A caller that uses windows whatever their artefacts can save the time of finding those, with `checks`. The windows
    are the same.
    """

    def __init__(self, preprocessing: Preprocessing, looks: Sequence[int] = (), checks: Checks = "all") -> None:
        self.looks = looks
        self._checks = checks
        self.day = Day(preprocessing, checked=checks != "none")
        self.samples_wanted: int | None = None
        """How many more samples the next trial or frame needs, where that is known."""
        self._buffer: Buffer | None = None
        self._waiting: list[_Waiting] = []
        self._recording = ""
        self._why_no_signal = Reason.NO_SIGNAL

    @property
    def preprocessing(self) -> Preprocessing:
        """How the trials' windows are made."""
        return self.day.preprocessing

    def change(self, preprocessing: Preprocessing, framing: Framing | None = None) -> list[Cut]:
        """Cut other windows, or frames, from now on. What is known of the day is kept.

        Cues that were waiting for another kind of window abstain.
        """
        abandoned = self._abandon(Reason.PAUSED) if preprocessing != self.preprocessing else []
        self.day.change(preprocessing, framing)
        return abandoned

    def feed(self, event: Event) -> list[Trial]:
        """Take an event, and return the trials that it completes."""
        return [each for each in self.cut(event) if isinstance(each, Trial)]

    def cut(self, event: Event) -> list[Cut]:
        """Take an event, and return the trials and frames that it completes, in the order of their last samples."""
        match event:
            case Start():
                return self._begin(event)
            case Chunk():
                return self._append(event)
            case Cue():
                return self._await(event)
            case Interrupt(reason):
                return self._abandon(reason)
            case End(reason):
                return self._end(reason)
            case Stimulation(start_s, end_s):
                self.day.exclusions.add(start_s, end_s, Reason.STIMULATION)
            case BadSpan(start_s, end_s):
                self.day.exclusions.add(start_s, end_s, Reason.MARKED_BAD)
            case Dropped(channels):
                self.day.exclusions.dropped = channels
        return []

    def _begin(self, start: Start) -> list[Cut]:
        trials = self._end(Reason.INCOMPLETE)
        self._recording = start.recording
        self._buffer = self.day.begin(start)
        return trials

    def _end(self, reason: Reason) -> list[Cut]:
        trials = []
        if self._buffer and reason == Reason.INCOMPLETE:
            # A window that ends with its recording lacks only the resampler's look-ahead.
            margin = resampler_for(self._buffer.rate_hz, self.preprocessing.n_read).margin
            trials = self._ready(self._buffer, slack=margin)
        self._buffer = None
        self._why_no_signal = reason
        return trials + self._abandon(reason)

    def _append(self, chunk: Chunk) -> list[Cut]:
        buffer = self._buffer
        if buffer is None:
            return []
        trials = []
        for block, clock_jumped in blocks_of(chunk, buffer):
            if clock_jumped:
                buffer.forget()
                trials += self._abandon(Reason.CLOCK_JUMP)
            self.day.append(block)
            trials += self._ready(buffer)
        return trials

    def _await(self, cue: Cue) -> list[Cut]:
        buffer = self._buffer
        if buffer is None:
            return [Trial(self._recording, cue, reason=self._why_no_signal)]
        if len(self._waiting) >= MAX_WAITING:
            return [Trial(self._recording, cue, reason=Reason.LATE)]
        start_s, end_s = self.preprocessing.window_s
        if cue.veto not in (None, Reason.LATE):  # being late says nothing about the signal
            self.day.exclusions.add(cue.time_s + start_s, cue.time_s + end_s)
        for look in *self.looks, None:
            resampler = resampler_for(buffer.rate_hz, look or self.preprocessing.n_read)
            self._waiting.append(_Waiting(cue, look, buffer.search_for(cue.time_s + start_s, resampler)))
        return self._ready(buffer)

    def _ready(self, buffer: Buffer, slack: int = 0) -> list[Cut]:
        ready: list[tuple[int, Cut]] = []
        wanted = []
        if self.day.frames:
            ready += self.day.frames.ready()
            wanted.append(self.day.frames.needs - buffer.count)
        still_waiting = []
        for waiting in self._waiting:
            needs = buffer.needs(waiting.search)
            if needs is not None and waiting.search.start is not None and needs <= buffer.count + slack:
                needs = min(needs, buffer.count)
                ready.append((needs, self._trial(buffer, waiting, needs)))
                continue
            still_waiting.append(waiting)
            if needs is not None:
                wanted.append(needs - buffer.count)
        self._waiting = still_waiting
        self.samples_wanted = min(wanted, default=None)
        return [each for _, each in sorted(ready, key=lambda pair: pair[0])]

    def _trial(self, buffer: Buffer, waiting: _Waiting, needs: int) -> Trial:
        search = waiting.search
        assert search.start is not None
        read_s = (needs - search.start) / buffer.rate_hz
        reason = buffer.fault(search) or self.day.exclusions.reason(search.time_s, search.time_s + read_s)
        if reason:
            return Trial(self._recording, waiting.cue, reason=reason, look=waiting.look)
        checked = self._checks == "all" or (self._checks == "whole" and waiting.look is None)
        window = self.day.windows.cut(search.start, search.resampler, checked)
        stamp_s, arrived_s = buffer.times_of(needs - 1)
        return Trial(
            recording=self._recording,
            cue=waiting.cue,
            window=window.samples,
            reason=window.reason,
            bad_channels=window.bad_channels,
            decided_after_s=self.preprocessing.window_s[0] + read_s,
            arrived_s=arrived_s,
            last_stamp_s=stamp_s,
            look=waiting.look,
            worked_around=window.worked_around,
        )

    def _abandon(self, reason: Reason) -> list[Cut]:
        cues = [each.cue for each in self._waiting if each.look is None]
        self._waiting = []
        self.samples_wanted = None
        return [Trial(self._recording, cue, reason=reason) for cue in cues]
