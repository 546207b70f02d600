"""The running mean covariance of a day's clean signal, for Euclidean alignment (He and Wu, 2020) that is causal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bci_models.base import Array
from bci_models.riemann import whitener

MEMORY_S = 300
CHECK_EVERY_S = 8
OUTDATED_BELOW = 0.25  # of the variance that an aligned electrode should have


@dataclass(frozen=True)
class MeanCovariance:
    """The mean over some `seconds`, as (electrodes, electrodes) or (bands, electrodes, electrodes).

    Its shape and its logarithmic power are averaged apart, so that a few loud seconds don't outweigh the rest.
    """

    channels: tuple[str, ...] = ()
    shape: Array | None = None
    log_power: Array | float = 0.0
    seconds: int = 0

    @classmethod
    def of_one(cls, channels: tuple[str, ...], covariance: Array, power: Array | float) -> "MeanCovariance":
        """The mean of one second, which has that power."""
        return cls(channels, covariance / power, np.log(power), 1)

    def of(self, channels: Sequence[str]) -> Array | None:
        """The covariance of those electrodes. None unless it is known for all of them."""
        shape = self._shape_of(channels)
        return None if shape is None else shape * np.exp(self.log_power)

    def after(self, second: "MeanCovariance") -> "MeanCovariance":
        """The mean with one more second. An electrode that is new to it starts it afresh."""
        shape = self._shape_of(second.channels)
        if shape is None:
            return second
        seconds = min(self.seconds + 1, MEMORY_S)
        return MeanCovariance(
            second.channels,
            shape + (second.shape - shape) / seconds,
            self.log_power + (second.log_power - self.log_power) / seconds,
            seconds,
        )

    def fits(self, other: "MeanCovariance") -> bool:
        """Whether it leaves each electrode of the other signal enough variance. It doesn't if it holds old noise."""
        own = self.of(other.channels)
        theirs = other.of(other.channels)
        if own is None or theirs is None:
            return False
        whitening = whitener(_across_bands(own))
        return bool(np.diag(whitening @ _across_bands(theirs) @ whitening).min() > OUTDATED_BELOW)

    def _shape_of(self, channels: Sequence[str]) -> Array | None:
        if channels == self.channels:
            return self.shape
        if self.shape is None or not set(channels) <= set(self.channels):
            return None
        rows = [self.channels.index(name) for name in channels]
        return self.shape[..., rows, :][..., rows]


@dataclass(frozen=True)
class RunningCovariance:
    """The `mean` to align by, and that of its last few seconds."""

    mean: MeanCovariance = MeanCovariance()
    lately: MeanCovariance = MeanCovariance()

    def after(self, second: MeanCovariance) -> "RunningCovariance":
        """The same with one more second. If an electrode has become far quieter, older signal is given up."""
        mean = self.mean.after(second)
        lately = self.lately.after(second)
        if lately.seconds < CHECK_EVERY_S:
            return RunningCovariance(mean, lately)
        return RunningCovariance(mean if mean.fits(lately) else lately)


def _across_bands(covariance: Array) -> Array:
    return covariance if covariance.ndim == 2 else covariance.sum(axis=0)
