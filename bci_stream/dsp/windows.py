"""Windows of one signal, as one decoder reads them. A window needs no cue, and asking for one changes nothing."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, groupby, pairwise

import numpy as np

from bci_models.base import Array
from bci_models.catalog import RATE_HZ
from bci_models.riemann import covariance
from bci_stream.dsp import filters, quality
from bci_stream.dsp.alignment import Aligner
from bci_stream.dsp.baseline import Baseline, Second, UsualAmplitudes
from bci_stream.dsp.buffer import Buffer
from bci_stream.dsp.contact import Contact, ContactCheck
from bci_stream.dsp.covariance import MeanCovariance, RunningCovariance
from bci_stream.dsp.detachment import ContactHistory, measure_contact
from bci_stream.dsp.events import Reason
from bci_stream.dsp.exclusions import Exclusions
from bci_stream.dsp.montage import Montage, interpolated
from bci_stream.dsp.preprocessing import Preprocessing
from bci_stream.dsp.resampling import Resampler
from bci_stream.dsp.ring import Ring

FILTER_EVERY_S = 0.25  # seldom enough to save CPU time, and often enough to leave little for a decision to wait for


@dataclass(frozen=True)
class Window:
    """A model's (channels, samples) input, a reason not to trust it, or both.

    `bad_channels` names the electrodes that gave the reason, and `worked_around` those that were done without.
    """

    samples: Array | None
    reason: Reason | None = None
    bad_channels: tuple[str, ...] = ()
    worked_around: tuple[str, ...] = ()


class Windows:
    """The filtered signal of a buffer, and its baseline. Results depend on the samples alone, never on the chunks.

    `earlier` is what the same day's last recording, or last decoder, knew. If no window will be `checked` for
    artefacts, the baseline keeps only what the windows' samples depend on.
    """

    def __init__(
        self,
        preprocessing: Preprocessing,
        buffer: Buffer,
        exclusions: Exclusions,
        earlier: "Windows | None" = None,
        checked: bool = True,
    ) -> None:
        self.preprocessing = preprocessing
        self._buffer = buffer
        self._exclusions = exclusions
        self._montage = Montage(preprocessing, buffer.start)
        self._contact = ContactCheck(self._montage, buffer.start, exclusions)
        self._follows_amplitudes = checked or preprocessing.aligned
        self._swing_limits_uv = quality.swing_limits_uv(preprocessing.channels)
        self._second = round(buffer.rate_hz)
        n_inputs = len(self._montage.inputs)
        sections = filters.design(preprocessing.band_at(buffer.rate_hz), buffer.start.mains_hz, buffer.rate_hz)
        self._filter = filters.CausalFilter(sections, n_inputs)
        first = max(0, buffer.count - buffer.capacity + 1)
        self._filtered = Ring(buffer.capacity, n_inputs, count=first)
        self._baselines = deque([self._inherited(earlier, first)], maxlen=buffer.capacity // self._second + 2)
        self._align = Aligner(self._montage)
        self.keep_up()

    def keep_up(self) -> None:
        """Take in the buffer's new samples. Call it after each chunk."""
        count = self._buffer.count
        if count - self._filtered.count > FILTER_EVERY_S * self._second:
            self._filter_all()
        start = self._baselines[-1].until
        n_seconds = (count - start) // self._second
        if n_seconds:
            raw, filtered = self._read(start, start + n_seconds * self._second)
            shape = (n_seconds, self._second, -1)
            self._learn(raw.reshape(shape), filtered.reshape(shape))

    def cut(self, start: int, resampler: Resampler, checked: bool = True) -> Window:
        """The window that begins at that sample, and is as long as the resampler's output.

        Unless it is `checked` for artefacts, only an electrode without contact gives it a reason.
        """
        stop = start + resampler.length
        baseline = self._baseline_at(stop)
        first = start - resampler.margin
        raw, filtered = self._read(first, stop + resampler.margin)
        # Beyond either end of the signal its edge sample repeats, which would look clipped.
        unpadded = raw[max(0, -first) : self._buffer.count - first]
        contact = self._contact(unpadded, baseline.alive)
        filtered = resampler(filtered)
        spoilt: list[str] = []
        detached: list[str] = []
        if checked:
            (spoilt,) = self._spoilt(contact.present, resampler(raw)[None], filtered[None], RATE_HZ, [baseline])
            (detached,) = self._find_detached(contact.present, unpadded[None], [baseline])
        window = self._verdict(contact, spoilt, detached)
        if window.reason == Reason.NAN or not contact.present[: len(self.preprocessing.channels)].any():
            return window
        return replace(window, samples=self._model_input(filtered, contact.present, baseline))

    def slide(self, start: int, resampler: Resampler, without: Collection[str]) -> Array | None:
        """A window's samples alone, for a caller that has judged the signal. None if they are not all finite."""
        self._filter_all()
        stop = start + resampler.length
        filtered = resampler(self._filtered.read(start - resampler.margin, stop + resampler.margin))
        present = np.array([name not in without for name in self._montage.inputs])
        samples = self._model_input(filtered, present, self._baseline_at(stop))
        return samples if np.isfinite(samples.sum()) else None

    def judge(self, stops: Sequence[int], length: int) -> Iterator[Window]:
        """What `cut` would say of the `length` samples before each stop, without making a model's input of them."""
        rate_hz = self._buffer.rate_hz
        rows = np.add.outer(np.subtract(stops, stops[0]), np.arange(length))
        raw, filtered = (signal.take(rows, axis=0) for signal in self._read(stops[0] - length, stops[-1]))
        flags = self._contact_flags(raw)
        baselines = list(map(self._baseline_at, stops))

        def kind_of_contact(index: int) -> object:
            alive = baselines[index].alive
            return (flags[index].tobytes(), alive) if self._contact.is_settled(flags[index], alive) else index

        for _, indices in groupby(range(len(stops)), kind_of_contact):
            first, *others = indices
            alike = slice(first, first + 1 + len(others))
            contact = self._contact(raw[first], baselines[first].alive)
            spoilt = self._spoilt(contact.present, raw[alike], filtered[alike], rate_hz, baselines[alike])
            detached = self._find_detached(contact.present, raw[alike], baselines[alike])
            for names in zip(spoilt, detached, strict=True):
                yield self._verdict(contact, *names)

    def _baseline_at(self, sample: int) -> Baseline:
        return next((each for each in reversed(self._baselines) if each.until <= sample), self._baselines[0])

    def _contact_flags(self, raw: Array) -> Array:
        """The flags of each of (stretches, samples, inputs)."""
        return quality.contact_flags(_samples_first(raw), self._buffer.rate_hz).swapaxes(0, 1)

    def _referenced(self, stretches: Array, present: Array) -> Array:
        """(stretches, samples, inputs) as `quality` takes the channels."""
        return _samples_first(self._montage.referenced(stretches, present))

    def _spoilt(
        self, present: Array, raw: Array, filtered: Array, rate_hz: float, baselines: Sequence[Baseline]
    ) -> list[list[str]]:
        """The electrodes that have an artefact, in each of (stretches, samples, inputs)."""
        channels = self.preprocessing.channels
        amplitudes = quality.Amplitudes.of(self._referenced(raw, present), rate_hz)
        swings = amplitudes.swings(self._referenced(filtered, present), self._swing_limits_uv)
        usual_uv = np.array([baseline.amplitudes.rms_uv for baseline in baselines]).swapaxes(0, 1)
        spoilt = (swings | amplitudes.bursts(usual_uv)) & present[: len(channels)]
        return [list(compress(channels, row)) for row in spoilt.tolist()]

    def _find_detached(self, present: Array, raw: Array, baselines: Sequence[Baseline]) -> list[list[str]]:
        """Find the inputs that have come off the scalp, in each of (stretches, samples, inputs)."""
        inputs = self._montage.inputs
        metrics = measure_contact(raw, self._buffer.rate_hz, inputs, present)
        return [
            list(compress(inputs, baseline.contact_history.find_detached_channels(*stretch_metrics)))
            for baseline, stretch_metrics in zip(baselines, metrics, strict=True)
        ]

    def _verdict(self, contact: Contact, spoilt: Collection[str], detached: Collection[str]) -> Window:
        channels = self.preprocessing.channels
        faults = dict.fromkeys(spoilt, Reason.ARTEFACT) | dict.fromkeys(detached, Reason.DETACHED) | contact.faults
        bad_channels = tuple(name for name in self._montage.inputs if name in faults)
        worked_around = tuple(name for name in compress(channels, (~contact.present).tolist()) if name not in faults)
        reason = Reason.FLAT if worked_around == channels else quality.worst(faults.values())
        return Window(None, reason, bad_channels, worked_around)

    def _inherited(self, earlier: "Windows | None", first: int) -> Baseline:
        channels = self.preprocessing.channels
        history = ContactHistory.create_empty(self._montage.inputs)
        if earlier is None:
            return Baseline(first, {}, UsualAmplitudes.unknown(channels), history)
        last = earlier._baselines[-1]
        same_band = earlier.preprocessing.band_hz == self.preprocessing.band_hz
        return Baseline(
            until=first,
            signal_s=last.signal_s if earlier._buffer is self._buffer else {},
            amplitudes=last.amplitudes.on(channels),
            contact_history=last.contact_history if last.contact_history.channels == history.channels else history,
            covariance=last.covariance if same_band else RunningCovariance(),
        )

    def _filter_all(self) -> None:
        start = self._filtered.count
        stop = self._buffer.count
        if start < stop:
            raw = self._buffer.raw.read(start, stop)[:, self._montage.columns]
            self._filtered.append(self._filter(raw, self._buffer.breaks(start, stop)))

    def _read(self, start: int, stop: int) -> tuple[Array, Array]:
        """The inputs over those samples: as they came, and filtered."""
        self._filter_all()
        return self._buffer.raw.read(start, stop).take(self._montage.columns, axis=1), self._filtered.read(start, stop)

    def _learn(self, raw: Array, filtered: Array) -> None:
        """Add the baselines after those (seconds, samples, inputs). Seconds with one contact are measured at once."""
        flags = self._contact_flags(raw)
        changes = 1 + np.flatnonzero((flags[1:] != flags[:-1]).any(axis=(1, 2)))
        for first, last in pairwise([0, *changes.tolist(), len(raw)]):
            while first < last:
                baseline = self._baselines[-1]
                is_settled = baseline.until > 0 and self._contact.is_settled(flags[first], baseline.alive)
                stop = last if is_settled else first + 1
                self._baselines += self._baselines_after(baseline, raw[first:stop], filtered[first:stop])
                first = stop

    def _baselines_after(self, baseline: Baseline, raw: Array, filtered: Array) -> Iterator[Baseline]:
        """The baseline after each of some seconds that have one contact."""
        start = baseline.until
        contact = self._contact(raw[0], baseline.alive)
        names = tuple(compress(self._montage.inputs, contact.present))
        baseline = baseline.with_contact(names, self._exclusions.dropped)
        counts = self._follows_amplitudes and names and not contact.faults
        seconds = self._measured(raw, filtered, contact.present, baseline) if counts else None
        stamps_s = self._buffer.stamps_s(start, start + len(raw) * self._second).reshape(len(raw), -1)
        for index, (first_s, last_s) in enumerate(stamps_s[:, [0, -1]].tolist()):
            second = seconds[index] if seconds and not self._exclusions.touches(first_s, last_s) else None
            baseline = baseline.after(second, until=baseline.until + self._second)
            yield baseline

    def _measured(self, raw: Array, filtered: Array, present: Array, baseline: Baseline) -> list[Second]:
        """What each of those seconds shows, whatever came before it."""
        amplitudes = quality.Amplitudes.of(self._referenced(raw, present), self._buffer.rate_hz)
        counted = present[: len(self.preprocessing.channels)]
        metrics = measure_contact(raw, self._buffer.rate_hz, self._montage.inputs, present)
        seconds = [Second(amplitudes[index], counted, metrics[index]) for index in range(len(raw))]
        if not self.preprocessing.aligned:
            return seconds
        referenced = self._referenced(filtered, present)
        swings = amplitudes.swings(referenced, self._swing_limits_uv).any(axis=1)
        # An electrode joins once it is as proven as any, or one that comes and goes would keep restarting the mean.
        signal_s = np.array([baseline.signal_s.get(name, 0) for name in self._montage.inputs])
        proven = present & (signal_s == signal_s.max())
        names = tuple(compress(self._montage.inputs, proven))
        variances = (referenced.var(axis=0) * proven[: len(counted)]).sum(axis=1, dtype=float)
        covariances = covariance(filtered.swapaxes(1, 2).compress(proven, axis=1), 0.0)
        for index in np.flatnonzero((variances > 0) & ~swings):
            own = MeanCovariance.of_one(names, covariances[index], variances[index] / len(names))
            seconds[index] = replace(seconds[index], covariance=own)
        return seconds

    def _model_input(self, filtered: Array, present: Array, baseline: Baseline) -> Array:
        """A (samples, inputs) window as (channels, samples): referenced, aligned or scaled, and padded."""
        channels = self.preprocessing.channels
        if self.preprocessing.aligned:
            signal = self._align(filtered, present, baseline.covariance.mean)
        else:
            signal = self._montage.referenced(filtered, present).T / self.preprocessing.scale_uv
            signal = interpolated(signal, channels, tuple(compress(channels, ~present)))
        samples = np.zeros((len(channels), self.preprocessing.n_samples), np.float32)
        samples[:, : len(filtered)] = signal
        return samples


def _samples_first(stretches: Array) -> Array:
    return np.ascontiguousarray(stretches.swapaxes(0, 1))
