"""The two sources of an attempt's score: the starter's rhythms, or the features and head of the decoder's model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from bci_models.base import Array, Tensors, UserError
from bci_models.families import STARTER
from bci_stream.decoder.card import Card
from bci_stream.decoder.pseudo_online import IDLE
from bci_stream.dsp.events import REST, Cue
from bci_stream.dsp.frames import FRAME_S, STEP_S, TICK_S
from bci_stream.personal.attempts import ACTIVE_S, AttemptDetector, Contrast, Detector, Settings
from bci_stream.personal.confounds import has_emg_rise, suppress_emg_weights
from bci_stream.personal.direction import Direction
from bci_stream.personal.head import LearningHead
from bci_stream.personal.history import HISTORY_S, WindowHistory
from bci_stream.personal.pooling import HALF_LIFE_TRIALS
from bci_stream.personal.rhythms import BANDS_HZ, FRAME_BANDS_HZ


def find_rest_class(classes: Sequence[str]) -> str | None:
    """Find the class of `classes` that stands for no movement."""
    return next((name for name in (REST, IDLE) if name in classes), None)


def choose_detector(model: str, classes: Sequence[str], requested: Detector | None = None) -> Detector:
    """Return what detects attempts. Unless the starter is `requested`, a model with a rest or idle class does."""
    if model == STARTER.name or requested == "starter":
        return "starter"
    if find_rest_class(classes):
        return "model"
    if requested:
        raise UserError(
            f"The detector 'model' needs a decoder with the class rest or idle, and this {model} has "
            f"{','.join(classes)}. Train one with that class, or choose the detector 'starter'."
        )
    return "starter"


class Scorer(ABC):
    """A linear score of sliding windows' feature vectors, with its own instance of the threshold rule."""

    def __init__(self, history: WindowHistory, stored: Tensors) -> None:
        self.history = history
        self.detector = AttemptDetector(history, stored)

    @abstractmethod
    def get_weights(self, contrast: Contrast, label: str, start_s: float) -> Array:
        """Get the weights for the movement `label`, or for any if it is rest, in an interval from `start_s`."""

    def restart(self) -> None:
        """Forget the recent signal, after its clock has stepped back."""
        self.history.reset()

    def compute_evidence(self, contrast: Contrast, label: str, start_s: float) -> float:
        """Compute the evidence for `label` in the interval of `contrast`, which begins at `start_s`."""
        return self.detector.compute_evidence(contrast, self.get_weights(contrast, label, start_s))

    def conclude_trial(self, cue: Cue, until_s: float, settings: Settings, is_resting: bool) -> None:
        """End a trial. If `is_resting`, its first `until_s` show how this patient's rest responds to a cue."""
        contrast = self.detector.contrast_cue(cue, until_s, settings, None) if is_resting else None
        if contrast:
            self.detector.learn_rest(cue, contrast, self.get_weights(contrast, cue.label, cue.time_s))
        self.detector.mark_trial(cue, settings)


class StarterScorer(Scorer):
    """The frames' tangent vectors, under weights that start as the cohort's `patterns` and learn the patient."""

    def __init__(self, patterns: Array, hands: tuple[str, ...], settings: Settings, stored: Tensors) -> None:
        self._band_size = patterns.shape[1] // len(BANDS_HZ)
        feature_count = self._band_size * len(FRAME_BANDS_HZ)
        migrated = _migrate_margins(stored, feature_count) if "margins" in stored else {}
        super().__init__(WindowHistory(feature_count, FRAME_S, STEP_S, settings.imagery_s), migrated | stored)
        self.direction = Direction(patterns, hands, stored)

    def get_tensors(self) -> Tensors:
        """Get what carries over to the patient's next session."""
        return self.direction.trials.tensors() | self.detector.get_tensors()

    def restart(self) -> None:
        super().restart()
        self.direction.restart()

    def get_weights(self, contrast: Contrast, label: str, start_s: float) -> Array:
        """No trial within the history is fitted on, since that would bias the scores of its rest."""
        weights = np.append(self.direction.of(label, start_s - HISTORY_S), np.zeros(self._band_size, np.float32))
        return suppress_emg_weights(weights) if has_emg_rise(contrast.change) else weights


class ModelScorer(Scorer):
    """A model's features, under its head's log odds of a movement against the rest or idle class."""

    def __init__(self, card: Card, head: LearningHead, settings: Settings, stored: Tensors) -> None:
        start_s, end_s = card.preprocessing.window_s
        step_s = settings.window_ticks * TICK_S
        super().__init__(WindowHistory(head.prior.weight.shape[1], end_s - start_s, step_s, settings.imagery_s), stored)
        self._head = head
        self._rest_index = card.classes.index(find_rest_class(card.classes))
        self._movement_indices = {name: index for index, name in enumerate(card.classes) if name not in (REST, IDLE)}

    def follows_stimulation(self, time_s: float) -> bool:
        """Whether the interval up to `time_s` may hold a lasting artefact, which could move the score either way."""
        history = self.history
        return bool(history.post_stimulation_mask[history.select_ending(time_s - ACTIVE_S / 2, time_s)].any())

    def get_weights(self, contrast: Contrast, label: str, start_s: float) -> Array:
        """The prior head is used until a rest trial is learnt, as movements alone shrink the weights for rest."""
        head = self._head.head if self._head.has_learnt(self._rest_index) else self._head.prior
        movements = self._movement_indices
        indices = [movements[label]] if label in movements else list(movements.values())
        weights: Array = head.weight[indices].mean(axis=0) - head.weight[self._rest_index]
        return weights


def _migrate_margins(stored: Tensors, feature_count: int) -> Tensors:
    """Convert an earlier release's `anticipation`, and its `margins`, the log of a factor on the threshold."""
    anticipation = stored.get("anticipation", np.zeros(0))
    anticipation = np.pad(anticipation, (0, feature_count - len(anticipation)))
    cued_rest = np.array([0, np.exp(2 * max(stored["margins"][0], 0))])
    means = {"anticipation_sums": anticipation, "cued_rest_sums": cued_rest}
    return {name: np.append(mean * (HALF_LIFE_TRIALS + 1), HALF_LIFE_TRIALS) for name, mean in means.items()}
