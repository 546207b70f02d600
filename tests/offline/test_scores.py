"""The metrics against scikit-learn's."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from bci_stream.decoder.scores import scores

CLASS = st.sampled_from(["left", "right", "rest"])


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(CLASS, CLASS), min_size=1, max_size=12))
def test_the_four_metrics_are_scikit_learns(trials):
    labels, outcomes = zip(*trials, strict=True)
    expected = {
        "accuracy": metrics.accuracy_score(labels, outcomes),
        "balanced_accuracy": metrics.balanced_accuracy_score(labels, outcomes),
        "kappa": metrics.cohen_kappa_score(labels, outcomes) if len({*labels, *outcomes}) > 1 else 0,
        "f1_weighted": metrics.f1_score(labels, outcomes, average="weighted"),
    }
    assert scores(labels, outcomes) == pytest.approx(expected)
