"""The head that learns from each trial, and what is carried over."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg

from bci_models.families.interface import Head
from bci_stream.decoder.card import Decoder
from bci_stream.dsp.events import HANDS, Start
from bci_stream.personal.control import Control, RewardCounts
from bci_stream.personal.head import MAX_FEATURES, LearningHead
from bci_stream.personal.learner import Learner
from bci_stream.personal.memory import CAPACITY
from bci_stream.personal.starter import starter_for
from bci_stream.recordings.simulation import CHANNELS, SimulatedPatient
from tests.personal.days import (
    CAP,
    RATE,
    SIGNAL,
    TYPICAL,
    accuracy,
    day,
    decisions_of,
    events,
    rewarded,
    run,
    session_of,
    shuffled,
)

SWAPPED = {"left": TYPICAL["right"], "right": TYPICAL["left"]}


@pytest.fixture(scope="module")
def swapped():
    return run(*day(shuffled(HANDS, 30), SWAPPED))


def test_swapped_hands_are_named_and_the_patients_own_trials_win(swapped):
    decisions, learner = swapped
    assert accuracy(decisions[:2]) == 0
    assert accuracy(decisions[15:]) >= 0.85
    assert "look swapped" in learner.control.sentence


def test_what_was_learnt_is_saved_and_carries_over(swapped, tmp_path):
    swapped[1].decoder().save(tmp_path)
    decisions, learner = run(*day(shuffled(HANDS, 6), SWAPPED, seed=1), decoder=Decoder.load(tmp_path))
    assert accuracy(decisions) == 1
    assert learner.control.n_trials == 36


def test_without_learning_nothing_is_learnt():
    decisions, learner = run(*day(shuffled(HANDS, 10), SWAPPED), learning=False)
    assert accuracy(decisions) <= 0.2
    assert np.array_equal(learner.decoder().tensors["weight"], starter_for(SIGNAL).tensors["weight"])
    assert not len(learner.decoder().learnt["attempts.labels"])


@pytest.mark.parametrize(
    ("affected", "is_confirmed"), [((0.35, 0.0, 0.0), False), ((0.0, 0.45, 0.0), True)], ids=["weak", "same side"]
)
def test_an_affected_hand_is_learnt_within_a_session(affected, is_confirmed):
    labels = shuffled(("right", "right", "rest"), 54)
    decisions, learner = run(
        *day(labels, {"right": affected}), classes=("right", "rest"), other_hand_still=is_confirmed
    )
    assert accuracy(decisions[27:]) >= 0.75
    assert rewarded(decisions[27:], "right") >= 0.55
    assert np.mean([each.attempt for each in decisions if each.cue.label == "rest"]) <= 0.15
    assert learner.control.shown


def test_a_patient_who_drifts_is_followed():
    samples, cues = day(shuffled(HANDS, 60))
    twist = np.zeros((len(CAP), len(CAP)))
    twist[[0, 2, 5], [1, 4, 6]] = np.pi / 2
    parts = np.array_split(samples, 400)  # by the middle of the session, each side has turned into the other
    turned = [part @ linalg.expm(min(k / 200, 1) * (twist - twist.T)) for k, part in enumerate(parts)]
    learnt, kept = (run(np.vstack(turned), cues, learning=learning)[0][-25:] for learning in (True, False))
    assert accuracy(kept) <= 0.5
    assert accuracy(learnt) >= 0.8


def test_another_familys_head_learns_too(sim_run):
    patient = SimulatedPatient(6, 0, SWAPPED)
    _, cues = day(shuffled(HANDS, 24))
    parts = [patient.samples_uv(5 * RATE)]
    for doing in (each for cue in cues for each in (cue.label, None)):
        patient.imagine(doing)
        parts.append(patient.samples_uv(4 * RATE))
    played = events(np.vstack(parts), cues, signal=Start("day", CHANNELS, RATE, None))
    decisions = decisions_of(session_of(Decoder.load(sim_run / "final")), played)
    assert accuracy(decisions[:2]) == 0
    assert accuracy(decisions[12:]) >= 0.8


def test_without_motor_electrodes_nothing_is_an_attempt(sim_run):
    learner = Learner(Decoder.load(sim_run / "final"), replace(SIGNAL, channels=("F7", "F8")))
    assert not learner.channels
    assert not learner.weigh(day(["left"])[1][0], 4.0).attempt


def taught(head, pattern, n, random):
    """The accuracy on the last third of `n` trials, whose features lie far from the origin."""
    hits = []
    for label in random.integers(len(pattern), size=n):
        features = 50 + pattern[label] + random.normal(size=pattern.shape[1])
        hits.append(head.head(features).argmax() == label)
        head.learn(features, label)
    return np.mean(hits[-n // 3 :])


@pytest.mark.parametrize(("n_classes", "n_features"), [(2, 5), (3, 40), (2, 3 * MAX_FEATURES)])
def test_a_head_learns_any_features(n_classes, n_features):
    random = np.random.default_rng(0)
    pattern = random.normal(size=(n_classes, n_features)) * 3 / n_features**0.33
    head = LearningHead(Head(np.zeros((n_classes, n_features)), np.zeros(n_classes)), {})
    assert taught(head, pattern, 60, random) >= 0.9
    assert head.tensors()["features"].shape[1] <= MAX_FEATURES


def test_a_head_forgets():
    random = np.random.default_rng(0)
    pattern = 3 * np.eye(2, 8)
    head = LearningHead(Head(np.zeros((2, 8)), np.zeros(2)), {})
    taught(head, pattern, 100, random)
    assert taught(head, pattern[::-1], 160, random) >= 0.9
    assert len(head.tensors()["labels"]) == CAPACITY


def test_noise_leaves_a_good_prior_nearly_as_it_is():
    random = np.random.default_rng(0)
    side = np.eye(1, 300)[0] * 0.4
    head = LearningHead(Head(np.array([-side, side]), np.zeros(2)), {})
    for label in random.integers(2, size=60):
        head.learn((2 * label - 1) * side + random.normal(size=300), label)
    learnt = head.head.weight[1] - head.head.weight[0]
    assert learnt[0] / np.linalg.norm(learnt) > 0.9


def test_always_answering_the_commonest_cue_is_not_control():
    assert not Control.of(np.array([[800, 0], [200, 0]]), np.zeros(2, int)).shown
    assert Control.of(np.array([[60, 20], [5, 15]]), np.zeros(2, int)).chance == pytest.approx(0.59)
    assert Control.of(np.array([[126, 74], [74, 126]]), np.array([252, 148])).sentence == (
        "The patient is in control: 252 of 400 trials were right, where chance is 50%."
    )


def test_control_compares_rewards_with_cued_rest():
    control = Control.of(np.array([[9, 7], [7, 8]]), np.zeros(2, int), RewardCounts(31, 24, 8, 0))
    assert control.sentence == "The patient is in control: 24 of 31 attempts earned a reward, and 0 of 8 rests passed."
    assert not Control.of(np.array([[40, 0], [0, 40]]), np.zeros(2, int), RewardCounts(80, 40, 20, 10)).shown
    assert not RewardCounts(80, 0, 20, 20).exceeds_rest()


@pytest.mark.parametrize("pass_rate", [0.15, 0.6])
def test_reward_test_holds_its_level_under_repeated_testing(pass_rate):
    random = np.random.default_rng(0)
    false_positive_count = 0
    for _ in range(60):
        is_rest, passed = random.random((2, 150)) < [[0.2], [pass_rate]]
        counts = np.cumsum([~is_rest, passed & ~is_rest, is_rest, passed & is_rest], axis=1).T
        false_positive_count += any(RewardCounts(*row).exceeds_rest() for row in counts.tolist())
    assert false_positive_count <= 3
