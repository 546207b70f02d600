"""Frames: the last second of a signal in several bands, on a regular grid that knows nothing of cues."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count, takewhile

import numpy as np

from bci_models.base import Array
from bci_models.catalog import MOTOR_BAND_HZ
from bci_stream.dsp import emg, filters
from bci_stream.dsp.buffer import Buffer
from bci_stream.dsp.events import Reason, Start
from bci_stream.dsp.exclusions import Exclusions
from bci_stream.dsp.preprocessing import Preprocessing
from bci_stream.dsp.resampling import resampler_for
from bci_stream.dsp.ring import Ring
from bci_stream.dsp.windows import Window, Windows

FRAME_S = 1.0
STEP_S = 0.25
SLACK_S = 0.01  # by which a frame's time may miss the grid, as it is that of a sample
TICKS_A_STEP = 4
TICK_S = STEP_S / TICKS_A_STEP


@dataclass(frozen=True)
class Frame:
    """The second of signal that ends at `time_s`, as (bands, electrodes, samples). It is None if it is spoilt.

    The rows of `missing` electrodes are not to be read. A frame is `kept` every `STEP_S`, and only those are checked
    for bad signal. Those between them show the latest signal, and nothing later may depend on them.

    `window` is the decoder's sliding window that ends with the frame, if one is due and clean. The frame is `late` if
    the model was too busy to read that. `onset_s` counts from the start of the recording. A frame that is
    `stimulated` lies in a pulse or its washout. `bad_channels` names the electrodes that spoilt it. `emg_rms`
    has the RMS of each of the arms' EMG channels, in a frame that is kept.
    """

    time_s: float
    signal: Array | None
    missing: Collection[str] = ()
    kept: bool = True
    arrived_s: float = 0.0
    onset_s: float = 0.0
    window: Array | None = None
    late: bool = False
    stimulated: bool = False
    bad_channels: tuple[str, ...] = ()
    emg_rms: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Framing:
    """Which frames are wanted. With `between`, bands come every tick. A sliding window comes every `window_ticks`."""

    channels: tuple[str, ...]
    bands_hz: tuple[tuple[float, float], ...]
    between: bool = False
    window_ticks: int | None = None

    @property
    def ticks_apart(self) -> int:
        """How often frames come."""
        return 1 if self.between else math.gcd(TICKS_A_STEP, self.window_ticks or TICKS_A_STEP)

    def judged_by(self, decoder: Preprocessing, start: Start) -> Preprocessing:
        """The windows that judge the frames' quality: the decoder's own, if those have all their electrodes."""
        channels = tuple(name for name in self.channels if name in start.channels)
        if set(channels) <= set(decoder.channels) and not decoder.broadband:
            return decoder
        if self.window_ticks:
            channels = tuple(dict.fromkeys(channels + decoder.channels))
        return decoder.model_copy(update={"channels": channels, "band_hz": MOTOR_BAND_HZ, "aligned": False})


class Frames:
    """The frames of one buffer. Each sample is filtered once, however many frames hold it.

    `judge` finds bad signal, and `windows` are the decoder's.
    """

    def __init__(
        self, framing: Framing, buffer: Buffer, exclusions: Exclusions, judge: Windows, windows: Windows
    ) -> None:
        self._framing = framing
        self._buffer = buffer
        self._exclusions = exclusions
        self._judge = judge
        self._windows = windows
        names = buffer.start.channels
        self._absent = tuple(name for name in framing.channels if name not in names)
        self._columns = [names.index(name) if name in names else 0 for name in framing.channels]
        self._length = round(FRAME_S * buffer.rate_hz)
        self._filters = [
            filters.CausalFilter(filters.band_pass(band_hz, buffer.rate_hz), len(self._columns))
            for band_hz in framing.bands_hz
        ]
        width = len(self._filters) * len(self._columns)
        self._filtered = Ring(self._length + 2 * buffer.block, width, count=buffer.count)
        self._emg_channels = emg.select_arm_channels(names)
        self._emg_columns = [names.index(name) for name in self._emg_channels]
        # A contraction has steps that would be jumps in EEG, and a restart at each would erase it.
        self._emg_filter = filters.CausalFilter(emg.design_emg_filter(buffer.start), len(self._emg_columns), math.inf)
        self._filtered_emg = Ring(self._length + 2 * buffer.block, len(self._emg_columns), count=buffer.count)
        self._resampler = resampler_for(buffer.rate_hz, windows.preprocessing.n_read)
        self._tick = TICKS_A_STEP * math.ceil((buffer.count + self._length) / (STEP_S * buffer.rate_hz))
        self._is_clean = False
        self._clean_since = buffer.count
        self._worked_around: tuple[str, ...] = ()
        self._bad_channels: tuple[str, ...] = ()

    @property
    def needs(self) -> int:
        """The sample count at which the next frame is complete."""
        return self._stop_of(self._tick)

    def ready(self) -> Iterator[tuple[int, Frame]]:
        """The frames that are complete, each with the sample count that completed it."""
        ticks = count(math.ceil(self._tick / TICKS_A_STEP) * TICKS_A_STEP, TICKS_A_STEP)
        kept_stops = list(takewhile(lambda stop: stop <= self._buffer.count, map(self._stop_of, ticks)))
        verdicts = self._judge.judge(kept_stops, self._length)
        while self.needs <= self._buffer.count:
            verdict = next(verdicts) if self._tick % TICKS_A_STEP == 0 else None
            yield self.needs, self._frame(self.needs, verdict)
            self._tick += self._framing.ticks_apart

    def _stop_of(self, tick: int) -> int:
        return round(tick * TICK_S * self._buffer.rate_hz)

    def _frame(self, stop: int, verdict: Window | None) -> Frame:
        """Only a frame that is kept has a verdict."""
        kept = verdict is not None
        time_s, arrived_s = self._buffer.times_of(stop - 1)
        if verdict:
            self._check(stop, time_s, verdict)
        window_ticks = self._framing.window_ticks
        has_bands = self._is_clean and (kept or self._framing.between)
        has_window = self._is_clean and window_ticks and self._tick % window_ticks == 0
        return Frame(
            time_s=time_s,
            signal=self._bands(stop) if has_bands else None,
            missing=self._absent + self._worked_around,
            kept=kept,
            arrived_s=arrived_s,
            onset_s=time_s - self._buffer.origin_s,
            window=self._window(stop) if has_window else None,
            stimulated=kept and self._exclusions.reason(time_s - FRAME_S, time_s) == Reason.STIMULATION,
            bad_channels=self._bad_channels,
            emg_rms=self._measure_emg(stop) if kept and self._emg_channels else {},
        )

    def _check(self, stop: int, time_s: float, verdict: Window) -> None:
        start = stop - self._length
        reason = verdict.reason or self._exclusions.reason(time_s - FRAME_S, time_s)
        was_clean = self._is_clean
        self._is_clean = not (reason or self._buffer.has_gap(start, stop))
        if not was_clean or verdict.worked_around != self._worked_around:
            self._clean_since = start
        self._worked_around = verdict.worked_around
        self._bad_channels = verdict.bad_channels
        self._filter_all()

    def _filter_all(self) -> None:
        start = self._filtered.count
        stop = self._buffer.count
        if start < stop:
            all_channels = self._buffer.raw.read(start, stop)
            raw = all_channels[:, self._columns]
            breaks = self._buffer.breaks(start, stop)
            self._filtered.append(np.hstack([band(raw, breaks) for band in self._filters]))
            if self._emg_channels:
                self._filtered_emg.append(self._emg_filter(all_channels[:, self._emg_columns], breaks))

    def _measure_emg(self, stop: int) -> dict[str, float]:
        """A NaN sample counts as 0, so that it does not hide the rest of its frame."""
        rms = np.nan_to_num(self._filtered_emg.read(stop - self._length, stop)).std(axis=0, dtype=float)
        return dict(zip(self._emg_channels, rms.tolist(), strict=True))

    def _bands(self, stop: int) -> Array:
        self._filter_all()
        samples = self._filtered.read(stop - self._length, stop)
        return samples.T.reshape(len(self._filters), len(self._columns), -1)

    def _window(self, stop: int) -> Array | None:
        """Overlapping windows share their frames' checks: one is clean if every frame within it was."""
        start = stop - self._resampler.margin - self._resampler.length
        if start - self._resampler.margin < self._clean_since:
            return None
        return self._windows.slide(start, self._resampler, self._worked_around)
