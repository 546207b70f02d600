"""The sensorimotor rhythms of one second of EEG, as a vector that is comparable between people and days."""

from collections import deque
from collections.abc import Collection

import numpy as np

from bci_models.base import Array
from bci_models.riemann import SHRINKAGE, map_eigenvalues, upper_triangles, whitener
from bci_stream.dsp.covariance import MeanCovariance, RunningCovariance
from bci_stream.dsp.frames import FRAME_S, SLACK_S, STEP_S, Frame

BANDS_HZ = ((8.0, 13.0), (13.0, 20.0), (20.0, 30.0))
EMG_BAND_HZ = (30.0, 45.0)
FRAME_BANDS_HZ = (*BANDS_HZ, EMG_BAND_HZ)
# Of the power at 20-30 Hz. Unfiltered EEG has 0.5 or more in `EMG_BAND_HZ`, and EEG low-passed at 30 Hz under 0.1.
MIN_EMG_BAND_SHARE = 0.25
STRIP = tuple(f"{row}{place}" for row in ("FC", "C", "CP") for place in "531z246")
FRONTAL = tuple(f"F{place}" for place in "31z24")
PARIETAL = tuple(f"P{place}" for place in "31z24")
ELECTRODES = STRIP + FRONTAL + PARIETAL
DENSE_STRIP = 15
MIN_ELECTRODES = 2
YOUNG_S = 20.0
POOLED_S = 90.0  # the longest imagery, and the time for which a late cue may wait


def electrodes_among(channels: Collection[str]) -> tuple[str, ...]:
    """A cap's electrodes over the motor strip and behind it, and those before it if the strip has few."""
    is_dense = sum(name in channels for name in STRIP) >= DENSE_STRIP
    return tuple(name for name in (STRIP + PARIETAL if is_dense else ELECTRODES) if name in channels)


def covariances_of(signal: Array) -> Array:
    """A frame's (bands, electrodes, samples) signal as (bands, electrodes, electrodes)."""
    signal = signal.astype(np.float64)
    covariances: Array = signal @ signal.swapaxes(1, 2) / signal.shape[2]
    return covariances


def power_of(covariances: Array) -> Array:
    """The mean variance of (..., n, n) covariances, as (..., 1, 1)."""
    power: Array = np.einsum("...ii", covariances)[..., None, None] / covariances.shape[-1]
    return power


def referenced(covariances: Array) -> Array:
    """(..., n, n) covariances as if against the electrodes' own average, so that the headset's reference is immaterial.

    The direction that this empties is given a share of the power, which keeps the result invertible. Two electrodes
    keep their reference, since their difference alone could not tell the sides apart.
    """
    n = covariances.shape[-1]
    if n > 2:
        centring = np.eye(n) - 1 / n
        covariances = centring @ covariances @ centring
    filled: Array = covariances + power_of(covariances) * (0.1 / n + 1e-4 * np.eye(n))
    return filled


def logarithms(covariances: Array, whitening: Array) -> Array:
    """Where covariances lie in the tangent space of the mean that `whitening` whitens, as symmetric matrices."""
    white = whitening @ covariances @ whitening
    shrunk = (1 - SHRINKAGE) * white + SHRINKAGE * power_of(white) * np.eye(white.shape[-1])
    return map_eigenvalues(shrunk, np.log)


def flattened(matrices: Array) -> Array:
    """Symmetric (..., bands, n, n) matrices as (..., features), with their distances kept."""
    upper = upper_triangles(matrices)
    return upper.reshape(*upper.shape[:-2], -1)


def average_covariances(covariances: Array) -> Array:
    """Average covariances over the first axis. Shape and log power are averaged apart, as the alignment does."""
    power = power_of(covariances)
    mean: Array = (covariances / power).mean(axis=0) * np.exp(np.log(power).mean(axis=0))
    return mean


def drop_emg_band(vector: Array) -> Array:
    """Return the entries of a frame's `vector` that belong to `BANDS_HZ`. Only those may count as evidence."""
    return vector[: len(vector) * len(BANDS_HZ) // len(FRAME_BANDS_HZ)]


class Rhythms:
    """Turns one day's frames into vectors, aligned by the running mean covariance of the frames so far.

    A missing electrode's entries are zero, so the vector keeps its layout and nothing that reads it needs a refit.
    """

    n_frames: int
    """How many frames have been seen since the electrodes last changed, or one of them became far quieter."""
    _young: list[Array]

    def __init__(self, electrodes: tuple[str, ...]) -> None:
        self._electrodes = electrodes
        self._steps: deque[tuple[float, Array]] = deque(maxlen=round(POOLED_S / STEP_S))
        self._restart(np.arange(len(electrodes)))

    def see(self, frame: Frame) -> Array | None:
        """The vectors of the latest frames, this one last, once it has joined the running mean. None if it is spoilt.

        That is usually this frame's alone. For the first `YOUNG_S` the mean still moves so much that it would look
        like a change in the rhythms, so all frames are aligned afresh whenever it is renewed.
        """
        covariances = self._covariances(frame)
        if covariances is None:
            return None
        if not self._matches(frame):
            self._restart(self._present_in(frame))
        is_renewed = self.n_frames % round(FRAME_S / STEP_S) == 0
        if is_renewed:
            self._realign(covariances)
        self.n_frames += 1
        if self._steps and frame.time_s <= self._steps[-1][0]:
            self._steps.clear()
        self._steps.append((frame.time_s, self._last_step(frame)))
        self._young = [*self._young, covariances] if self.n_frames * STEP_S <= YOUNG_S else []
        return self._vectors(np.array(self._young) if is_renewed and self._young else covariances[None])

    @property
    def has_emg_band(self) -> bool:
        """Whether the signal reaches into `EMG_BAND_HZ`. If not, that band holds only leakage of the beta rhythm."""
        mean = self._running.mean.of(self._running.mean.channels)
        return mean is None or bool(power_of(mean[-1]) >= MIN_EMG_BAND_SHARE * power_of(mean[-2]))

    def peek(self, frame: Frame) -> Array | None:
        """The vector of a frame that leaves no trace. None if it is spoilt, or has other electrodes than the last."""
        covariances = self._covariances(frame) if self._matches(frame) else None
        return None if covariances is None else self._vectors(covariances[None])[0]

    def pooled(self, start_s: float, end_s: float, latest: Frame | None = None) -> Array | None:
        """The vector of all clean signal between those times as one. None if there is less than a frame of it.

        This tells the hands apart better than the mean of the frames' vectors. `latest` is a frame that was not seen.
        """
        steps = [step for time_s, step in self._steps if start_s + STEP_S - SLACK_S <= time_s <= end_s + SLACK_S]
        if len(steps) * STEP_S < FRAME_S:
            return None
        if latest and self._matches(latest):
            steps.append(self._last_step(latest))
        vector: Array = self._vectors(referenced(np.mean(steps, axis=0))[None])[0]
        return vector

    def _restart(self, present: Array) -> None:
        self._present = present
        self._running = RunningCovariance()
        self._whitening: Array | None = None
        self._young = []
        self._steps.clear()
        self.n_frames = 0

    def _realign(self, covariances: Array) -> None:
        """Add one second to the running mean."""
        names = tuple(self._electrodes[place] for place in self._present)
        running = self._running.after(MeanCovariance.of_one(names, covariances, power_of(covariances)))
        if running.mean.seconds < self._running.mean.seconds:
            self._restart(self._present)
        self._running = running
        mean = running.mean.of(names)
        assert mean is not None
        self._whitening = whitener(mean)

    def _matches(self, frame: Frame) -> bool:
        """Whether a frame is clean, and has the electrodes of those that were seen."""
        has_signal = self.n_frames > 0 and frame.signal is not None
        return has_signal and np.array_equal(self._present_in(frame), self._present)

    def _last_step(self, frame: Frame) -> Array:
        """The covariances of the end of a frame, which the frame before it lacks."""
        assert frame.signal is not None
        n_samples = round(frame.signal.shape[2] * STEP_S / FRAME_S)
        return covariances_of(frame.signal[:, self._present, -n_samples:])

    def _present_in(self, frame: Frame) -> Array:
        return np.flatnonzero([name not in frame.missing for name in self._electrodes])

    def _covariances(self, frame: Frame) -> Array | None:
        present = self._present_in(frame)
        if frame.signal is None or len(present) < MIN_ELECTRODES:
            return None
        covariances = referenced(covariances_of(frame.signal[:, present]))
        return covariances if (power_of(covariances) > 1e-9).all() else None

    def _vectors(self, covariances: Array) -> Array:
        assert self._whitening is not None
        whole = np.zeros((*covariances.shape[:2], len(self._electrodes), len(self._electrodes)))
        whole[..., self._present[:, None], self._present] = logarithms(covariances, self._whitening)
        return flattened(whole)
