"""Changes in the EEG that resemble an attempt: scalp EMG, eye opening, and a movement of the other hand.

One trial is too noisy to show them, so they are tested on the mean change of the latest attempts at the same cue.
"""

from collections import defaultdict
from enum import StrEnum

import numpy as np

from bci_models.base import Array
from bci_models.riemann import map_eigenvalues, symmetric_matrices
from bci_stream.dsp.events import HANDS
from bci_stream.personal.pooling import RunningMean
from bci_stream.personal.rhythms import BANDS_HZ, FRAME_BANDS_HZ, drop_emg_band, flattened, power_of

MAX_EMG_LOG_RISE = 0.1  # of the 20-30 Hz power in one trial, which imagery lowers
MAX_EMG_LOG_FALL = 0.85  # of the pooled 30-45 Hz power in any spatial direction; real movement seldom reaches it
MAX_OTHER_HAND_SCORE = 0.2  # in standard deviations; a higher limit passes over 40% of the other hand's movements


class Confound(StrEnum):
    """What may explain a trial's evidence better than an attempt with the cued hand."""

    SCALP_EMG = "scalp_emg"
    EYE_OPENING = "eye_opening"
    OTHER_HAND = "other_hand"
    OTHER_ARM_EMG = "other_arm_emg"


ARTEFACTS = (Confound.SCALP_EMG, Confound.EYE_OPENING)
"""The confounds that are no attempt with any hand."""


class ConfoundCheck:
    """Tests changes, which are differences of frames' vectors. Each check is weights, with a bias as the last entry."""

    def __init__(self, side_check: Array, eye_check: Array) -> None:
        self._side_check = side_check
        self._eye_check = eye_check
        self._pooled_changes: dict[str, RunningMean] = defaultdict(RunningMean)

    def find_confound(self, label: str, change: Array, has_emg_band: bool) -> Confound | None:
        """Find the confound that `change` shows, together with the earlier attempts at `label`."""
        pooled = np.asarray(self._pooled_changes[label].add_trial(change).value)
        if has_emg_band and np.linalg.eigvalsh(_split_bands(pooled)[-1])[0] < -MAX_EMG_LOG_FALL:
            return Confound.SCALP_EMG
        features = np.append(drop_emg_band(pooled), 1)
        if features @ self._eye_check > 0:
            return Confound.EYE_OPENING
        if label in HANDS and (1 if label == "left" else -1) * features @ self._side_check > MAX_OTHER_HAND_SCORE:
            return Confound.OTHER_HAND
        return None

    def add_attempt(self, label: str, change: Array) -> None:
        """Pool the `change` of a trial whose score reached the threshold."""
        self._pooled_changes[label] = self._pooled_changes[label].add_trial(change)


def has_emg_rise(change: Array) -> bool:
    """Whether the 20-30 Hz log power rose by more than `MAX_EMG_LOG_RISE`."""
    return bool(power_of(_split_bands(change)[len(BANDS_HZ) - 1]) > MAX_EMG_LOG_RISE)


def suppress_emg_weights(weights: Array) -> Array:
    """Keep only the negative eigenvalues of `weights`, so that signal which is added to the EEG can't raise a score."""
    return flattened(map_eigenvalues(_split_bands(weights), lambda values: np.minimum(values, 0)))


def _split_bands(vector: Array) -> Array:
    return symmetric_matrices(vector.reshape(len(FRAME_BANDS_HZ), -1))
