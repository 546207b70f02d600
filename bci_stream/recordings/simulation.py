"""A simulated stroke patient, whose EEG is made chunk by chunk so that it can follow cues as they come."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import signal, spatial

from bci_models.base import Array
from bci_stream.dsp.channels import positions_m
from bci_stream.recordings.uet175 import RATE_HZ
from bci_stream.recordings.uet175_columns import RECORDER_ORDER

CHANNELS = RECORDER_ORDER
OFFSET_UV = 4200.0
UNDECODABLE = (2, 7, 11)
_MOTOR = ("C3", "C4", "Cz")
_CORTEX_OF = {"right": 0, "left": 1, "right_foot": 2, "left_foot": 2}


class _Noise:
    """Filtered noise of unit variance that carries on from one chunk to the next."""

    def __init__(self, random: np.random.Generator, sections: Array, n_sources: int) -> None:
        self._random = random
        self._sections = sections
        self._state = np.zeros((len(sections), 2, n_sources))
        self._gain = 1 / np.linalg.norm(signal.sosfilt(sections, signal.unit_impulse(20 * RATE_HZ)))
        self(5 * RATE_HZ)

    def __call__(self, n: int) -> Array:
        white = self._random.standard_normal((n, self._state.shape[2]))
        coloured, self._state = signal.sosfilt(self._sections, white, axis=0, zi=self._state)
        return np.asarray(coloured * self._gain)


class SimulatedPatient:
    """A patient's EEG: a 1/f background, blinks, an offset, and rhythms that imagery suppresses on the opposite side.

    The number fixes the patient. Those in `UNDECODABLE` suppress both sides alike. `suppression` overrules that for
    the movements that it names, with the shares of the rhythms' amplitude that they take at C3, C4 and Cz.
    """

    def __init__(self, number: int, seed: int = 0, suppression: Mapping[str, Sequence[float]] | None = None) -> None:
        self._suppression = suppression or {}
        traits = np.random.default_rng([175, number])
        random = np.random.default_rng([175, number, seed])
        self._random = random
        self._erd = traits.uniform(0.3, 0.6, size=3)
        self._erd[traits.integers(2)] *= 0.6  # the lesioned hemisphere
        self._crosstalk = 1.0 if number in UNDECODABLE else traits.uniform(0.1, 0.5)
        self._offset_uv = OFFSET_UV + traits.normal(0, 40, len(CHANNELS))
        electrodes = np.array(positions_m(CHANNELS))

        def spread(sources: Array, width_m: float) -> Array:
            """Volume conduction: (sources, channels) gains that fall with distance."""
            moved = sources + traits.normal(0, 0.006, sources.shape)
            return np.asarray(np.exp(-((spatial.distance.cdist(moved, electrodes) / width_m) ** 2) / 2))

        def rhythm(centre_hz: float, half_width_hz: float) -> _Noise:
            band = (centre_hz - half_width_hz, centre_hz + half_width_hz)
            return _Noise(random, signal.butter(2, band, "bandpass", fs=RATE_HZ, output="sos"), len(_MOTOR))

        # Alternating poles and zeros give a power spectrum near 1/f.
        zeros = np.exp(-2 * np.pi * np.array([1, 6, 36]) / RATE_HZ)
        poles = np.exp(-2 * np.pi * np.array([0.4, 2.4, 15]) / RATE_HZ)
        self._background = _Noise(random, signal.zpk2sos(zeros, poles, 1), len(CHANNELS))
        self._background_uv = traits.uniform(6, 9) * spread(electrodes, 0.035)
        self._mu = rhythm(traits.uniform(9, 12), 1.5)
        self._beta = rhythm(traits.uniform(18, 23), 4)
        self._motor_uv = traits.uniform(6, 10) * spread(np.array(positions_m(_MOTOR)), 0.028)
        self._blink_uv = 250 * spread(np.array(positions_m(["Fpz"])), 0.06)[0]
        self._blinks = np.zeros(0)
        self._gain = np.ones(len(_MOTOR))
        self._target = np.ones(len(_MOTOR))

    def imagine(self, label: str | None) -> None:
        """Start imagining a movement, with an effort that varies from trial to trial. Anything else is rest."""
        self._target = np.ones(len(_MOTOR))
        if label and label in self._suppression:
            self._target -= self._random.uniform(0.3, 1.4) * np.array(self._suppression[label], float)
        elif label in _CORTEX_OF:
            share = np.where(np.arange(len(_MOTOR)) == _CORTEX_OF[label], 1.0, self._crosstalk)
            self._target -= self._random.uniform(0.3, 1.4) * self._erd * share

    def samples_uv(self, n: int) -> Array:
        """The next (n, channels) samples."""
        gains = self._target + (self._gain - self._target) * np.exp(-np.arange(1, n + 1) / 0.25 / RATE_HZ)[:, None]
        self._gain = gains[-1]
        blinks = np.convolve(self._random.random(n) < 0.2 / RATE_HZ, np.hanning(round(0.35 * RATE_HZ)))
        blinks[: len(self._blinks)] += self._blinks
        self._blinks = blinks[n:]
        eeg = self._background(n) @ self._background_uv + np.outer(blinks[:n], self._blink_uv)
        eeg += gains * (self._mu(n) + 0.5 * self._beta(n)) @ self._motor_uv
        return np.asarray(eeg + self._random.normal(self._offset_uv, 1.5, eeg.shape))
