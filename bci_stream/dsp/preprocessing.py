"""The settings of the path from samples to a model's input."""

from bci_models.catalog import RATE_HZ, Stored
from bci_stream.dsp.events import AVERAGE

MAX_WINDOW_S = 30.0

Band = tuple[float, float | None]


class Preprocessing(Stored):
    """How a model's input is made from a signal.

    `rate_hz` and `mains_hz` describe the training data. `n_samples` is the length of the model's input.
    `reference` is the one that the training data was given, as in a `Start`.
    """

    channels: tuple[str, ...]
    band_hz: Band
    window_s: tuple[float, float]
    n_samples: int
    rate_hz: float
    mains_hz: float | None = None
    scale_uv: float = 100.0
    aligned: bool = False
    asr: bool = False
    reference: tuple[str, ...] = ()

    @property
    def broadband(self) -> bool:
        """Whether it passes the slow potentials of gaze, or the high frequencies of muscle."""
        low, high = self.band_hz
        return low < 7 or high is None or high > 35

    @property
    def n_read(self) -> int:
        """How many of the model's samples are signal. The rest is padding, which is never waited for."""
        return min(self.n_samples, window_samples(self.window_s))

    def inputs(self, signal_reference: tuple[str, ...] = ()) -> tuple[str, ...]:
        """The columns that are read: the electrodes, and then any that serve only as the reference."""
        reference = self.reference or signal_reference
        return tuple(dict.fromkeys(self.channels + tuple(name for name in reference if name != AVERAGE)))

    def reference_notice(self, signal_reference: tuple[str, ...]) -> str | None:
        """What to tell a user whose `--reference` is not the decoder's own."""
        if not signal_reference or signal_reference == self.reference:
            return None
        if self.reference:
            return f"The decoder's own reference, {','.join(self.reference)}, is used in place of --reference."
        return (
            "This decoder stores no reference. Give --reference only if that makes the signal like the EEG that the "
            "decoder was trained on."
        )

    def is_capped_at(self, rate_hz: float) -> bool:
        """Whether a signal at that rate lacks the top of the band that the training data had."""
        return rate_hz < self.rate_hz and self.band_at(rate_hz) != self.band_at(self.rate_hz)

    def band_at(self, rate_hz: float) -> Band:
        """The band for a signal at that rate: below its Nyquist frequency and that of the training data."""
        low, high = self.band_hz
        ceiling = 0.95 * min(rate_hz, self.rate_hz) / 2
        if high is None:
            return low, ceiling if rate_hz > self.rate_hz else None
        return low, min(high, ceiling)


def window_samples(window_s: tuple[float, float]) -> int:
    """The length of a window at the models' rate."""
    return round((window_s[1] - window_s[0]) * RATE_HZ)
