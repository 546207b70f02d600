import numpy as np
import pytest

from bci_stream.decoder.early import MAX_COST, choose_rule

LOOKS = (100, 200, 300, 400)


def cohort(strengths, n_subjects, n_trials=45, seed=0):
    """Logits of evidence that adds up over the looks. `strengths` are each quarter's, or each subject's quarters'."""
    random = np.random.default_rng(seed)
    subjects = np.repeat(np.arange(n_subjects), n_trials)
    labels = random.integers(2, size=len(subjects))
    means = np.broadcast_to(strengths, (n_subjects, 4))[subjects].T
    odds = np.cumsum(means * (2 * labels - 1) + random.normal(size=means.shape), axis=0)
    return np.stack([0 * odds, odds], axis=-1), labels, subjects


def cost_of(rule, logits, labels):
    calibrated = np.abs(logits[..., 1]) * np.array(rule.gains)[:, None]
    stops = [[rule.stops(look, p) for p in 1 / (1 + np.exp(-row))] for look, row in zip(LOOKS, calibrated, strict=True)]
    hits = logits.argmax(axis=-1) == labels
    return hits[-1].mean() - hits[np.argmax(stops, axis=0), np.arange(len(labels))].mean()


def test_a_rule_keeps_its_promise_on_new_people():
    weak = [0.1, 0.15, 0.15, 0.15]
    new_logits, new_labels, _ = cohort(weak, 100, seed=1000)
    rules = [choose_rule(LOOKS, *cohort(weak, 8, seed=seed)) for seed in range(40)]
    assert sum(cost_of(rule, new_logits, new_labels) > MAX_COST for rule in rules if rule.saves_time) <= 2


def test_with_enough_trials_it_stops_once_it_is_sure():
    rule = choose_rule(LOOKS, *cohort([0.6] * 4, 90))
    assert rule.saves_time
    assert rule.confidence < 0.95
    assert rule.whole_accuracy - rule.accuracy < rule.cost_bound <= MAX_COST
    assert rule.gains[0] == pytest.approx(1.2, abs=0.1)  # the true log-odds of two unit Gaussians 1.2 apart


def test_a_few_trials_prove_nothing_even_if_all_agree():
    assert not choose_rule(LOOKS, *cohort([9, 0, 0, 0], 2)).saves_time
    assert choose_rule(LOOKS, *cohort([9, 0, 0, 0], 4)).stop_at == 100


def test_a_cost_that_differs_between_people_needs_more_people():
    logits, labels, subjects = cohort([[9, 0, 0, 0]] * 2 + [[1.9, 9, 0, 0]], 3, n_trials=1000)
    logits[0] = np.sign(logits[0])  # so that no confidence tells the errors apart
    assert choose_rule(LOOKS, logits, labels, np.arange(len(labels)) % 30).stop_at == 100
    rule = choose_rule(LOOKS, logits, labels, subjects)
    assert rule.stop_at == 200


def test_a_rule_of_format_1_has_shown_nothing():
    old = choose_rule(LOOKS, *cohort([9, 0, 0, 0], 4)).model_copy(update={"cost_bound": None})
    assert not old.saves_time
    assert [old.stops(look, 1.0) for look in LOOKS] == [False, False, False, True]
