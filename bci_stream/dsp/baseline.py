"""What a day's signal has been like so far. New windows are judged against it, and aligned by it.

It is updated once a second, whether or not there is a cue, so it includes the time before the first trial.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bci_models.base import Array
from bci_stream.dsp.covariance import MeanCovariance, RunningCovariance
from bci_stream.dsp.detachment import ContactHistory, ContactMetrics
from bci_stream.dsp.quality import Amplitudes

AMPLITUDE_MEMORY_S = 60
MIN_AMPLITUDE_S = 3
ALIVE_S = 3


def count_signal_seconds(signal_s: Mapping[str, int], present: Sequence[str], is_first: bool) -> dict[str, int]:
    """Return `Baseline.signal_s` after one more second, in which the `present` electrodes have a signal."""
    counts = {name: ALIVE_S if is_first else min(signal_s.get(name, 0) + 1, ALIVE_S) for name in present}
    return counts | {name: seconds for name, seconds in signal_s.items() if seconds == ALIVE_S}


@dataclass(frozen=True)
class UsualAmplitudes:
    """Each electrode's running geometric mean of `Amplitudes.rms_uv`, over `seconds` of its signal."""

    channels: tuple[str, ...]
    log_rms: Array
    seconds: Array

    @classmethod
    def unknown(cls, channels: Sequence[str]) -> "UsualAmplitudes":
        """The state before any signal."""
        return cls(tuple(channels), np.zeros((2, len(channels))), np.zeros(len(channels)))

    @cached_property
    def rms_uv(self) -> Array:
        """The usual amplitudes, which are infinite until enough signal has come to tell."""
        return np.where(self.seconds >= MIN_AMPLITUDE_S, np.exp(self.log_rms), np.inf)

    def after(self, rms_uv: Array, counted: Array) -> "UsualAmplitudes":
        """The mean with one more second of those channels that are `counted`."""
        seconds = np.minimum(self.seconds + counted, AMPLITUDE_MEMORY_S)
        change = np.log(np.maximum(rms_uv, 1e-3)) - self.log_rms
        return UsualAmplitudes(self.channels, self.log_rms + change * (counted / np.maximum(seconds, 1)), seconds)

    def on(self, channels: Sequence[str], without: Sequence[str] = ()) -> "UsualAmplitudes":
        """What is known of other electrodes, or of the same ones `without` what was known of some."""
        usual = self.unknown(channels)
        for new, name in enumerate(channels):
            if name in self.channels and name not in without:
                old = self.channels.index(name)
                usual.log_rms[:, new] = self.log_rms[:, old]
                usual.seconds[new] = self.seconds[old]
        return usual


@dataclass(frozen=True)
class Second:
    """What one second shows of the channels that are `present`. It has a `covariance` if it may serve alignment.

    `contact` holds the metrics of the whole second, and those of its segments.
    """

    amplitudes: Amplitudes
    present: Array
    contact: tuple[ContactMetrics, ContactMetrics]
    covariance: MeanCovariance | None = None


@dataclass(frozen=True)
class Baseline:
    """What is known of the day's signal up to the sample `until`.

    `signal_s` is how long each electrode has had a signal in this recording. It stops counting at `ALIVE_S`, and
    until then a fault takes it back to zero. One that works in the first second needs no more proof.
    """

    until: int
    signal_s: Mapping[str, int]
    amplitudes: UsualAmplitudes
    contact_history: ContactHistory
    covariance: RunningCovariance = field(default_factory=RunningCovariance)

    @cached_property
    def alive(self) -> frozenset[str]:
        """The electrodes that have worked in this recording."""
        return frozenset(name for name, seconds in self.signal_s.items() if seconds == ALIVE_S)

    def with_contact(self, present: Sequence[str], dropped: Sequence[str]) -> "Baseline":
        """The baseline that knows which electrodes have a signal in the next second, and which are dropped."""
        signal_s = count_signal_seconds(self.signal_s, present, is_first=self.until == 0)
        usual = self.amplitudes
        if dropped:  # it will have been mended when it comes back
            usual = usual.on(usual.channels, without=dropped)
        return replace(self, signal_s=signal_s, amplitudes=usual)

    def after(self, second: Second | None, until: int) -> "Baseline":
        """The baseline after one more second, which is None if it is not to be learnt from."""
        if second is None or self.contact_history.find_detached_channels(*second.contact).any():
            return replace(self, until=until)
        usual_uv = self.amplitudes.rms_uv
        counted = second.present
        bursts = second.amplitudes.bursts(usual_uv) & counted
        has_bursts = bursts.any()
        # A noisy electrode must not become the usual. Where most rise together, the gain may have changed.
        if has_bursts and (second.amplitudes.amplified(usual_uv) & counted).sum() <= counted.sum() / 2:
            counted = counted & ~bursts
        amplitudes = self.amplitudes.after(second.amplitudes.rms_uv, counted)
        history = self.contact_history if has_bursts else self.contact_history.add_second(second.contact[0])
        if has_bursts or second.covariance is None:
            return Baseline(until, self.signal_s, amplitudes, history, self.covariance)
        return Baseline(until, self.signal_s, amplitudes, history, self.covariance.after(second.covariance))
