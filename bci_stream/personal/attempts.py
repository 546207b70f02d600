"""Telling an attempt from rest at a stated false rate, for any model's score, with or without a cue.

There is one rule. The mean score of an interval is compared with the resting level before it, in units of the
standard error that the last `HISTORY_S` of the same score give. The threshold is Student's quantile for the stated
rate. A cue only selects the interval and the rate.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import Field
from scipy import special

from bci_models.base import Array, Tensors
from bci_models.catalog import MOTOR_WINDOW_S, Stored
from bci_stream.dsp.events import REST, Cue
from bci_stream.dsp.frames import SLACK_S, TICKS_A_STEP
from bci_stream.personal.history import HISTORY_S, WindowHistory
from bci_stream.personal.pooling import HALF_LIFE_TRIALS, RunningMean

BASELINE_S = 3.0  # before a cue: earlier rest is less alert than the rest that follows a cue. Half of it must be clean.
ACTIVE_S = 2.75  # the interval without a cue: an attempt of 4 s, less the time in which the rhythms respond
MIN_IDLE_S = 8.0  # of rest before an activation, which a session without cues can't wait long for
# The independent tests that a minute's overlapping intervals amount to. It counts twice if activations are excluded
# from rest, since that rest lacks its own highest scores.
TESTS_PER_MINUTE = 60
MAX_CREDIT = 0.15  # the share by which low cued rest may lower the threshold, as the level errs on the high side

Detector = Literal["starter", "model"]
"""Whose score tells an attempt from rest."""


class Settings(Stored):
    """How a session judges attempts, and whether it learns from them.

    `false_rate` is the share of resting trials that may pass as attempts, and `false_per_minute` its twin without
    cues. `cue_lead_s` is how long before imagery the cue is shown. `detector` says whose score is the evidence: None
    is the model's if it has a rest or idle class. With cues, such a model reads a window every `window_ticks`.
    `other_hand_still` is the therapist's confirmation that the unaffected hand does not move.
    """

    false_rate: float = Field(default=0.15, gt=0, lt=0.5)
    false_per_minute: float = Field(default=2.0, gt=0, le=10)
    imagery_s: float = Field(default=4.0, gt=0)
    cue_lead_s: float = Field(default=0.0, ge=0)
    learning: bool = False
    detector: Detector | None = None
    window_ticks: int = Field(default=TICKS_A_STEP, ge=TICKS_A_STEP, multiple_of=TICKS_A_STEP)
    other_hand_still: bool = False


@dataclass(frozen=True)
class Contrast:
    """An interval and the rest that it is compared with. The arrays that are not vectors are masks of a history.

    `mean` is the interval's mean vector, and `completeness` the share of its `duration_s` that has clean windows so
    far. `centre_s` is the mean end time of its windows. `baseline` is the rest just before it, `reference` the rest
    that sets the level, `rest` all recent rest, and `recent` all recent windows. `change` is `mean` less the mean of
    `reference`.
    """

    mean: Array
    change: Array
    completeness: float
    duration_s: float
    centre_s: float
    baseline: Array
    reference: Array
    rest: Array
    recent: Array
    false_probability: float
    is_cued: bool


class AttemptDetector:
    """The threshold rule, on the `history` of one model's feature vectors. `stored` is what `get_tensors` gave."""

    def __init__(self, history: WindowHistory, stored: Tensors) -> None:
        self.history = history
        self._anticipation = _restore_mean(stored, "anticipation", HALF_LIFE_TRIALS)
        self._cued_rest = _restore_mean(stored, "cued_rest", 0)

    def get_tensors(self) -> Tensors:
        """Get what carries over to the patient's next session."""
        means = {"anticipation": self._anticipation, "cued_rest": self._cued_rest}
        return {f"{name}_sums": np.append(mean.total, mean.weight) for name, mean in means.items()}

    def has_baseline(self, cue: Cue, settings: Settings) -> bool:
        """Whether enough of the signal before `cue` was clean."""
        return self._is_long_enough(self._select_baseline(cue.time_s, settings))

    def contrast_cue(self, cue: Cue, until_s: float, settings: Settings, latest: Array | None) -> Contrast | None:
        """Contrast the first `until_s` of a cue's imagery. It is None if that or its baseline lacks clean windows.

        `latest` is the vector of a window that ends at `until_s`, and is newer than the history.
        """
        history = self.history
        baseline = self._select_baseline(cue.time_s, settings)
        if not self._is_long_enough(baseline):
            return None
        recent = history.select_ending(cue.time_s - HISTORY_S, cue.time_s)
        rest = baseline | (recent & ~history.active_mask)
        before_cues_s = np.array([time_s for time_s in history.cue_times_s if time_s > cue.time_s - HISTORY_S])
        leads_s = before_cues_s[:, None] - history.end_times_s
        precedes_cue = ((leads_s >= -SLACK_S) & (leads_s <= self._get_baseline_span_s(settings) + SLACK_S)).any(axis=0)
        reference = baseline | (rest & precedes_cue)
        last_s = cue.time_s + settings.imagery_s
        first_s = min(cue.time_s + MOTOR_WINDOW_S[0] + history.window_s, last_s - history.step_s)
        now_s = min(cue.time_s + until_s, last_s)
        return self._contrast(first_s, now_s, last_s, latest, baseline, reference, rest, recent, settings.false_rate)

    def contrast_recent(self, time_s: float, settings: Settings, latest: Array | None) -> Contrast | None:
        """Contrast the last `ACTIVE_S` before `time_s`. It is None if that or the rest before it lacks clean windows.

        What follows a stimulation is never rest here: the end of a lasting artefact would cause the next pulse.
        """
        history = self.history
        first_s = time_s - max(ACTIVE_S - history.window_s, history.step_s)
        rest_until_s = first_s - history.window_s
        recent = history.select_ending(rest_until_s - HISTORY_S, rest_until_s) & ~history.post_stimulation_mask
        rest = recent & ~history.active_mask
        if history.measure_duration_s(rest) < MIN_IDLE_S:  # trials follow each other without a pause
            rest = recent
        if history.measure_duration_s(rest) < MIN_IDLE_S:
            return None
        baseline_from_s = np.sort(history.end_times_s[rest])[-math.ceil(MIN_IDLE_S / history.step_s) :][0]
        baseline = rest & (history.end_times_s >= baseline_from_s)
        probability = settings.false_per_minute / (TESTS_PER_MINUTE * (1 if history.cue_times_s else 2))
        contrast = self._contrast(first_s, time_s, None, latest, baseline, rest, rest, recent, probability)
        return contrast if contrast and contrast.completeness > 1 - SLACK_S / history.step_s else None

    def compute_evidence(self, contrast: Contrast, weights: Array) -> float:
        """Compute the evidence of the score `vector @ weights`. It is 0 at rest, and reaches 1 at the stated rate."""
        degrees_of_freedom = max(self.history.measure_duration_s(contrast.recent) / self.history.window_s - 1, 1)
        threshold = special.stdtrit(degrees_of_freedom, 1 - contrast.false_probability)
        if contrast.is_cued:  # cued rest shows where, and how widely, the statistic really lies without an attempt
            mean, mean_square = self._cued_rest.value + np.zeros(2)
            threshold = max(mean, -MAX_CREDIT * threshold) + threshold * math.sqrt(max(mean_square - mean**2, 1))
        return float(contrast.completeness * self._compute_statistic(contrast, weights) / threshold)

    def learn_rest(self, cue: Cue, contrast: Contrast, weights: Array) -> None:
        """Learn from a clean trial that was cued rest, or showed no attempt. Cued rest shows the response to a cue."""
        if cue.label == REST:
            statistic = self._compute_statistic(contrast, weights)
            self._cued_rest = self._cued_rest.add_trial(np.array([statistic, statistic**2]))
        self._learn_anticipation(cue, contrast)

    def mark_trial(self, cue: Cue, settings: Settings) -> None:
        """Record a trial that is over. If it asked for a movement, its windows are not rest."""
        history = self.history
        history.cue_times_s.append(cue.time_s)
        if cue.label != REST:
            history.mark_active(cue.time_s, cue.time_s + settings.imagery_s)

    def mark_activation(self, time_s: float) -> None:
        """Exclude an activation from rest, unless cues say when the patient tries."""
        if not self.history.cue_times_s:
            self.history.mark_active(time_s - ACTIVE_S, time_s + ACTIVE_S / 2)

    def _compute_statistic(self, contrast: Contrast, weights: Array) -> float:
        """Compute the interval's score above the resting level, in standard errors.

        The level follows a baseline or a drift towards an attempt, and never one away from it.
        """
        history = self.history
        scores = history.vectors @ weights.astype(np.float32)
        level = scores[contrast.reference].mean()
        drifted = history.extrapolate(scores, contrast.reference, contrast.centre_s)
        credibility = history.measure_drift_credibility(scores, contrast.reference, contrast.centre_s)
        level = max(level, (level + scores[contrast.baseline].mean()) / 2, level + credibility * (drifted - level))
        if contrast.is_cued:
            level += max(np.sum(self._anticipation.value * weights), 0)
        elif not history.cue_times_s:  # activations are excluded, so a level that lags a drift gives one after another
            level = max(level, drifted)
        fast, slow = history.estimate_variances(scores, contrast.rest, contrast.recent)
        durations_s = np.array([contrast.duration_s, history.measure_duration_s(contrast.reference)])
        error = math.sqrt(fast * (history.window_s / durations_s).sum() + slow)
        if error <= np.finfo(np.float32).resolution * max(abs(level), 1):  # the score is constant
            return 0.0
        return float((contrast.mean @ weights - level) / error)

    def _contrast(
        self,
        first_s: float,
        now_s: float,
        last_s: float | None,
        latest: Array | None,
        baseline: Array,
        reference: Array,
        rest: Array,
        recent: Array,
        false_probability: float,
    ) -> Contrast | None:
        """Average the windows that end from `first_s` to `now_s`. A cued interval is complete at `last_s`.

        The window just before `first_s` has a fractional weight, so the result is continuous in the cue's time.
        """
        history = self.history
        is_past = history.end_times_s <= now_s + SLACK_S
        shares = np.clip((history.end_times_s - first_s) / history.step_s + 1, 0, 1) * is_past
        rows = np.flatnonzero(shares)
        if not len(rows):
            return None
        total, count = shares[rows] @ history.vectors[rows], shares.sum()
        newest_s = history.end_times_s[rows].max()
        if latest is not None:
            share = np.clip((now_s - newest_s) / history.step_s, 0, 1)
            total, count = total + share * latest, count + share
        steps_to_come = math.floor(((now_s if last_s is None else last_s) + SLACK_S - newest_s) / history.step_s)
        expected_count = (newest_s - first_s) / history.step_s + 1 + steps_to_come
        undisturbed = rest & ~history.post_stimulation_mask
        if (reference & history.post_stimulation_mask).any() and self._is_long_enough(undisturbed):
            reference = undisturbed
        return Contrast(
            mean=total / count,
            change=total / count - history.compute_mean(reference),
            completeness=min(count / expected_count, 1),
            duration_s=(expected_count - 1) * history.step_s + history.window_s,
            centre_s=(first_s + (last_s or now_s)) / 2,
            baseline=baseline,
            reference=reference,
            rest=rest,
            recent=recent,
            false_probability=false_probability,
            is_cued=last_s is not None,
        )

    def _get_baseline_span_s(self, settings: Settings) -> float:
        """Get how long before a cue the first window of its baseline ends."""
        return max(BASELINE_S + settings.cue_lead_s - self.history.window_s, 2 * self.history.step_s)

    def _select_baseline(self, cue_s: float, settings: Settings) -> Array:
        """Select the windows before a cue. If trials follow without a pause, the end of the last one is included."""
        windows = self.history.select_ending(cue_s - self._get_baseline_span_s(settings), cue_s)
        rest: Array = windows & ~self.history.active_mask
        return rest if self._is_long_enough(rest) else windows

    def _is_long_enough(self, mask: Array) -> bool:
        return self.history.measure_duration_s(mask) >= BASELINE_S / 2

    def _learn_anticipation(self, cue: Cue, contrast: Contrast) -> None:
        """Pool how far a linear trend through the baseline has moved by the time of the cue.

        A person who only watches grows alert as a cue comes, which moves the rhythms as a weak attempt does.
        """
        history = self.history
        approach = contrast.baseline & history.select_ending(cue.time_s + history.window_s - BASELINE_S, cue.time_s)
        is_clean = not (approach & (history.post_stimulation_mask | history.active_mask)).any()
        if not is_clean or approach.sum() < 2 or history.measure_duration_s(approach) < BASELINE_S - 2 * history.step_s:
            return
        at_cue = history.extrapolate(history.vectors, approach, cue.time_s)
        self._anticipation = self._anticipation.add_trial(at_cue - history.compute_mean(contrast.baseline))


def _restore_mean(stored: Tensors, name: str, zero_count: int) -> RunningMean:
    """Restore the mean `name` or, if it is not stored, begin it with `zero_count` trials at zero."""
    sums = stored.get(f"{name}_sums", np.array([0.0, zero_count]))
    return RunningMean(sums[:-1], float(sums[-1]))
