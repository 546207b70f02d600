"""Whether a patient is in control of their decoder: one test, pooled over all their trials."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from bci_models.base import Array
from bci_stream.decoder.scores import ALPHA, in_control


class RewardCounts(NamedTuple):
    """Of the trials that were judged: the cued movements and those rewarded, and the cued rests and those passed."""

    movement_count: int = 0
    rewarded_count: int = 0
    rest_count: int = 0
    passed_rest_count: int = 0

    def exceeds_rest(self) -> bool:
        """Whether movements are rewarded more often than rest passes, by a test that may be repeated after each trial.

        It is the likelihood of two rates, each under a uniform prior, against that of the best single rate. By Ville's
        inequality, one rate ever takes that ratio to `1 / ALPHA` with a probability of at most `ALPHA`.
        """
        if self.rewarded_count * self.rest_count <= self.passed_rest_count * self.movement_count:
            return False
        passed = np.array([self.rewarded_count, self.passed_rest_count])
        failed = np.array([self.movement_count, self.rest_count]) - passed
        totals = np.array([passed.sum(), failed.sum()])
        log_ratio = special.betaln(passed + 1, failed + 1).sum() - special.xlogy(totals, totals / totals.sum()).sum()
        return bool(log_ratio >= -math.log(ALPHA))


NO_REWARDS = RewardCounts()


@dataclass(frozen=True)
class Control:
    """The outcomes of all clean trials so far, each decided before it was learnt from.

    If both movements and rest were cued, the test is of the `rewards`. Otherwise it is of the `hits` of the classes.
    `swapped` is whether the decoder, as it was before it learnt this patient, clearly takes each hand for the other.
    """

    hits: int
    n_trials: int
    chance: float
    swapped: bool
    rewards: RewardCounts = NO_REWARDS

    @classmethod
    def of(cls, confusion: Array, sides: Array, rewards: RewardCounts = NO_REWARDS) -> "Control":
        """From counts of (cue, outcome), and of the trials on which the prior got the side right and wrong."""
        n_trials = int(confusion.sum())
        # Outcomes that ignore the EEG hit this often, however unequal the numbers of cues are.
        chance = confusion.sum(axis=0) @ confusion.sum(axis=1) / max(n_trials, 1) ** 2
        swapped = in_control(int(sides[1]), int(sides.sum()), 0.5)
        return cls(int(np.trace(confusion)), n_trials, max(float(chance), 1 / len(confusion)), swapped, rewards)

    @property
    def tests_rewards(self) -> bool:
        """Whether there are cued movements and cued rest to compare."""
        return self.rewards.movement_count > 0 and self.rewards.rest_count > 0

    @property
    def shown(self) -> bool:
        """Whether control is shown, by a test that may be looked at after every trial."""
        if self.tests_rewards:
            return self.rewards.exceeds_rest()
        return in_control(self.hits, self.n_trials, self.chance)

    @property
    def sentence(self) -> str:
        """The result, for the therapist."""
        if not (self.n_trials or self.tests_rewards):
            return "There is no clean trial yet to show control."
        verdict = "The patient is in control" if self.shown else "Control is not shown yet"
        sentence = f"{verdict}: {self.hits} of {self.n_trials} trials were right, where chance is {self.chance:.0%}."
        if self.tests_rewards:
            cued, rewarded, rest, passed = self.rewards
            sentence = f"{verdict}: {rewarded} of {cued} attempts earned a reward, and {passed} of {rest} rests passed."
        if self.swapped:
            sentence += " Left and right look swapped. Check the cap's sides and the markers."
        return sentence
