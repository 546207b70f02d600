"""Opening a stored estimator whose trees are damaged or crafted."""

import numpy as np
import pytest
from sklearn.ensemble import (
    BaggingClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.pipeline import make_pipeline

from bci_models import estimators
from bci_models.base import UserError

FEATURES = np.random.default_rng(0).normal(size=(80, 4))
LABELS = FEATURES[:, 3] > 0


def reload_estimator(estimator):
    return estimators.from_array(estimators.to_array(make_pipeline(estimator)), "mine", None)


@pytest.mark.parametrize(
    "estimator",
    [
        RandomForestClassifier(3),
        GradientBoostingClassifier(n_estimators=3),
        HistGradientBoostingClassifier(max_iter=3),
        BaggingClassifier(n_estimators=3, max_features=2),
    ],
)
def test_valid_trees_open(estimator):
    expected = estimator.fit(FEATURES, LABELS).predict_proba(FEATURES)
    np.testing.assert_array_equal(reload_estimator(estimator).predict_proba(FEATURES), expected)


@pytest.mark.parametrize(
    ("field", "value"), [("children_left", 10**9), ("children_right", 0), ("feature", 4), ("feature", -5)]
)
def test_tree_with_an_index_out_of_bounds_is_refused(field, value):
    forest = RandomForestClassifier(3, random_state=0).fit(FEATURES, LABELS)
    getattr(forest.estimators_[2].tree_, field)[0] = value
    with pytest.raises(UserError, match="index out of bounds"):
        reload_estimator(forest)


@pytest.mark.parametrize(("field", "value"), [("left", 10**9), ("right", 0), ("feature_idx", 4), ("is_categorical", 1)])
def test_histogram_tree_with_an_index_out_of_bounds_is_refused(field, value):
    boosting = HistGradientBoostingClassifier(max_iter=3).fit(FEATURES, LABELS)
    boosting._predictors[1][0].nodes[field][0] = value
    with pytest.raises(UserError, match="index out of bounds"):
        reload_estimator(boosting)


def test_tree_that_is_wider_than_the_input_of_its_forest_is_refused():
    forest = RandomForestClassifier(3, random_state=0).fit(FEATURES, LABELS)
    forest.n_features_in_ = 1
    with pytest.raises(UserError, match="index out of bounds"):
        reload_estimator(forest)
