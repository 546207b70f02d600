"""Fitting the starter for one cap: shrinkage linear discriminants in the tangent space of a cohort's covariances."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import linalg

from bci_models.base import Array
from bci_models.riemann import whitener
from bci_stream.dsp.events import HANDS
from bci_stream.personal import rhythms
from bci_stream.personal.cohort import EYE_OPENING, LABELS, Cohort, mirror_electrode

# A multiple of the noise's mean eigenvalue. An example is the mean of several trials, so it understates the noise of
# one trial, and much shrinkage is needed.
SHRINKAGE = 8.0
ATTEMPT_SHRINKAGE = 30.0  # the attempt weights transfer better to other labs with still more
# Each band's weight in the side check. A baseline holds the rebound from the previous trial, most at 13-20 Hz. There a
# fit would learn the cohort's order of cues, and take a real loss of power for the opposite hand.
SIDE_BAND_WEIGHTS = (0.5, 0.0, 1.0)


@dataclass(frozen=True)
class Examples:
    """Tangent vectors as (2, examples, features). The second half of each array is the mirror image of the first.

    `states` are the vectors after the change, `changes` those less the vectors before it, and `sides` is -1 for the
    left hand, 1 for the right, and 0 for eye opening.
    """

    states: Array
    changes: Array
    sides: Array
    member_indices: Array

    @classmethod
    def select(cls, cohort: Cohort, electrodes: tuple[str, ...], member_indices: tuple[int, ...]) -> "Examples":
        """Select the examples of `member_indices`, on `electrodes`."""
        rows = np.isin(cohort.member_indices, member_indices)
        vectors = _compute_tangent_vectors(cohort, electrodes)[:, rows]
        sides = np.where(cohort.labels == LABELS.index(EYE_OPENING), 0, 2 * cohort.labels - 1)[rows]
        changes = vectors[:, :, 1] - vectors[:, :, 0]
        return cls(vectors[:, :, 1], changes, np.array([sides, -sides], np.float32), cohort.member_indices[rows])

    def fit_attempt_weights(self) -> Array:
        """Fit (hands, features) weights under which the mean attempt scores 1. Eye opening counts as noise."""
        mean, side, residuals = self._fit_changes()
        noise = np.concatenate([residuals, self.changes[self.sides == 0]])
        weights = _solve_shrunk(noise, np.array([mean - side, mean + side]), ATTEMPT_SHRINKAGE)
        scaled: Array = weights / (weights.mean(axis=0) @ mean)
        return scaled

    def fit_hand_weights(self) -> Array:
        """Fit weights for states that are centred on the person's trials. The mean right hand scores 1, the left -1."""
        is_hand = self.sides[0] != 0
        members = self.member_indices[is_hand]
        averaging = (members[:, None] == members).astype(np.float32)
        centring = np.eye(len(members), dtype=np.float32) - averaging / averaging.sum(axis=1, keepdims=True)
        sides = (self.sides[:, is_hand] @ centring).ravel()
        if np.abs(sides).max() < 0.5 / len(members):  # no member moved both hands
            _, side, residuals = self._fit_changes()
        else:
            states = np.concatenate(centring @ self.states[:, is_hand])
            side = sides @ states / (sides @ sides)
            residuals = states - np.outer(sides, side)
        weights = _solve_shrunk(residuals, side)
        scaled: Array = weights / (weights @ side)
        return scaled

    def fit_side_check(self) -> Array:
        """Fit weights, and a bias as their last entry, that score a change as positive for the right hand.

        The unit is the standard deviation between examples. The bias is fitted without the mirror images, since
        either hand suppresses the left hemisphere more.
        """
        _, side, residuals = self._fit_changes()
        band_weights = np.repeat(np.array(SIDE_BAND_WEIGHTS, np.float32), len(side) // len(SIDE_BAND_WEIGHTS))
        weights = _solve_shrunk(residuals * (band_weights > 0), side * band_weights)
        weights /= (residuals @ weights).std()
        hand_means = [self.changes[0, self.sides[0] == each].mean(axis=0) for each in (-1, 1)]
        return np.append(weights, -np.mean(hand_means, axis=0) @ weights)

    def fit_eye_check(self) -> Array:
        """Fit weights, and a bias as their last entry, that score the mean eye opening 1 and the mean attempt -1."""
        mean, _, residuals = self._fit_changes()
        openings = self.changes[self.sides == 0]
        opening = openings.mean(axis=0)
        weights = _solve_shrunk(np.concatenate([residuals, openings - opening]), opening - mean)
        weights *= 2 / (weights @ (opening - mean))
        return np.append(weights, -(opening + mean) @ weights / 2)

    def _fit_changes(self) -> tuple[Array, Array, Array]:
        """Fit each hand's change as `mean + sides * side`, and return `mean`, `side` and the residuals."""
        is_hand = self.sides != 0
        changes, sides = self.changes[is_hand], self.sides[is_hand]
        mean = changes.mean(axis=0)
        side = sides @ changes / len(sides)
        return mean, side, changes - mean - np.outer(sides, side)


def _solve_shrunk(noise: Array, patterns: Array, shrinkage: float = SHRINKAGE) -> Array:
    """Multiply (..., features) `patterns` by the inverse of the shrunk covariance of (examples, features) `noise`."""
    scatter = noise.T @ noise
    scatter /= max(shrinkage * np.trace(scatter) / len(scatter), 1e-6)
    factor = linalg.cho_factor(scatter + np.eye(len(scatter), dtype=scatter.dtype), check_finite=False)
    return np.array(linalg.cho_solve(factor, patterns.T, check_finite=False).T, np.float64, order="C")


@lru_cache(maxsize=4)
def _compute_tangent_vectors(cohort: Cohort, electrodes: tuple[str, ...]) -> Array:
    """Compute (2, examples, 2, features) vectors: as recorded and mirrored, each before and after the change."""
    mirrored = tuple(map(mirror_electrode, electrodes))
    logarithms = _compute_logarithms(cohort, electrodes)
    if set(mirrored) == set(electrodes):
        order = np.array([electrodes.index(name) for name in mirrored])
        mirror_images = logarithms[..., order[:, None], order]
    else:
        mirror_images = _compute_logarithms(cohort, mirrored)
    return np.array([rhythms.flattened(logarithms), rhythms.flattened(mirror_images)], np.float32)


def _compute_logarithms(cohort: Cohort, electrodes: tuple[str, ...]) -> Array:
    """Map each covariance to the tangent space at the mean of its member's hand examples."""
    rows = np.array([cohort.about.electrodes.index(name) for name in electrodes])
    covariances = rhythms.referenced(cohort.covariances[..., rows[:, None], rows])
    logarithms = np.empty(covariances.shape, np.float32)
    for member_index in np.unique(cohort.member_indices):
        is_own = cohort.member_indices == member_index
        mean = rhythms.average_covariances(np.concatenate(covariances[is_own & (cohort.labels < len(HANDS))]))
        logarithms[is_own] = rhythms.logarithms(covariances[is_own], whitener(mean))
    return logarithms
