"""The starter: a decoder that needs no calibration. It is fitted on a cohort, for the cap that a session has."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from bci_models.base import Array, Tensors, UserError
from bci_models.catalog import MOTOR_BAND_HZ, MOTOR_WINDOW_S, Architecture
from bci_models.families import STARTER
from bci_stream.decoder.card import NOBODY, Card, Decoder, Person
from bci_stream.dsp.events import HANDS, REST, Start
from bci_stream.dsp.preprocessing import Preprocessing, window_samples
from bci_stream.personal import rhythms
from bci_stream.personal.cohort import Cohort, load_shipped_cohort
from bci_stream.personal.discriminants import Examples

STATES = (*HANDS, REST)
# The log odds of the cohort's mean trial, against the other hand and against rest. The cohort's examples are means
# of trials, so they can't show how uncertain one trial is.
MEAN_LOG_ODDS = 0.5


def select_electrodes(channels: Collection[str], cohort: Cohort) -> tuple[str, ...]:
    """Select the starter's electrodes among `channels`. The result is empty if too few are near the motor cortex."""
    electrodes = rhythms.electrodes_among(set(channels) & set(cohort.about.electrodes))
    return electrodes if len(electrodes) >= rhythms.MIN_ELECTRODES else ()


def complete_prior(learnt: Tensors, channels: Collection[str], person: Person) -> Tensors:
    """Add to a decoder's `learnt` tensors what they lack of the detector's prior, from the shipped cohort.

    The prior is `electrodes`, as indices into `rhythms.ELECTRODES`, the attempt weights `patterns`, `side_check` and
    `eye_check`. Nothing is added if `channels` has too few electrodes. `person` is left out of the cohort.
    """
    if "side_check" in learnt:
        return learnt
    cohort = load_shipped_cohort()
    stored_electrodes = tuple(rhythms.ELECTRODES[index] for index in learnt.get("electrodes", ()))
    electrodes = stored_electrodes or select_electrodes(channels, cohort)
    if not electrodes:
        return learnt
    selection = cohort, electrodes, cohort.find_other_members(person)
    return _fit_checks(*selection) | ({} if stored_electrodes else _fit_attempt_prior(*selection)) | learnt


def starter_for(
    signal: Start, classes: Sequence[str] = HANDS, person: Person = NOBODY, file: Path | None = None
) -> Decoder:
    """The starter for a signal's electrodes, from the shipped cohort or from a `file` that `bci-offline starter` wrote.

    If `person` is in the cohort, they are left out of it.
    """
    if len(set(classes)) < max(2, len(classes)) or not set(classes) <= set(STATES):
        raise UserError(
            f"The starter knows left, right and rest, and can't tell {' from '.join(classes)}. Choose two or three "
            "of those with --classes, or train a decoder with `bci-offline train`."
        )
    cohort = Cohort.load(file) if file else load_shipped_cohort()
    member_indices = cohort.find_other_members(person)
    members = [cohort.about.members[index] for index in member_indices]
    channels = select_electrodes(signal.channels, cohort)
    if not channels:
        raise UserError(
            "The starter needs two or more electrodes near the motor cortex, such as C3 and C4, and "
            f"{signal.recording} has {', '.join(signal.channels)}. Correct any wrong labels with --channel-names."
        )
    n_samples = window_samples(MOTOR_WINDOW_S)
    card = Card(
        classes=tuple(classes),
        preprocessing=Preprocessing(
            channels=channels,
            band_hz=MOTOR_BAND_HZ,
            window_s=MOTOR_WINDOW_S,
            n_samples=n_samples,
            rate_hz=signal.rate_hz,
            mains_hz=signal.mains_hz,
        ),
        architecture=Architecture(model=STARTER.name, channels=channels, n_samples=n_samples, n_classes=len(classes)),
        seen=tuple(member.name for member in members),
        seen_eeg="".join(member.eeg for member in members),
        simulated=cohort.about.simulated,
    )
    prior = _fit_attempt_prior(cohort, channels, member_indices)
    hand_weights = _fit_hand_weights(cohort, channels, member_indices)
    return Decoder(card, _build_head(prior["patterns"], hand_weights, classes), dict(prior))


@lru_cache(maxsize=8)
def _fit_attempt_prior(cohort: Cohort, electrodes: tuple[str, ...], member_indices: tuple[int, ...]) -> Tensors:
    patterns = Examples.select(cohort, electrodes, member_indices).fit_attempt_weights()
    return {"electrodes": np.array([rhythms.ELECTRODES.index(name) for name in electrodes]), "patterns": patterns}


@lru_cache(maxsize=8)
def _fit_hand_weights(cohort: Cohort, electrodes: tuple[str, ...], member_indices: tuple[int, ...]) -> Array:
    return Examples.select(cohort, electrodes, member_indices).fit_hand_weights()


@lru_cache(maxsize=8)
def _fit_checks(cohort: Cohort, electrodes: tuple[str, ...], member_indices: tuple[int, ...]) -> Tensors:
    examples = Examples.select(cohort, electrodes, member_indices)
    return {"side_check": examples.fit_side_check(), "eye_check": examples.fit_eye_check()}


def _build_head(attempt_weights: Array, hand_weights: Array, classes: Sequence[str]) -> Tensors:
    """Build the linear layer for `classes`. Its features are centred, so it has no bias."""
    hands = [name for name in classes if name in HANDS]
    side = hand_weights / 2 if len(hands) == len(HANDS) else 0 * hand_weights
    weights = {"left": -side, "right": side, REST: -attempt_weights[[HANDS.index(hand) for hand in hands]].mean(axis=0)}
    return {"weight": MEAN_LOG_ODDS * np.array([weights[name] for name in classes]), "bias": np.zeros(len(classes))}
