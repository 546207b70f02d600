"""Bounds checks for the decision trees of a stored estimator.

scikit-learn follows a tree's child and feature indices without checking them, so a damaged or crafted file could crash
the process. That is why skops does not trust these types by default.
"""

import io
import pickle
from typing import Any

import numpy as np

from bci_models.base import Array

TREE_TYPES = ("sklearn.tree._tree.Tree", "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor")
# These estimators check the width of their input against `n_features_in_`, and pass it to their trees unchecked.
_OWNER_TYPES = {"BaseDecisionTree", "BaseForest", "BaseGradientBoosting", "BaseHistGradientBoosting"}


def has_valid_trees(estimator: Any) -> bool:
    """Whether each tree in `estimator` belongs to a tree model, and stays within its nodes and that model's input."""
    parts = _list_parts(estimator)
    unchecked = {id(part) for part in parts if _is_tree(part)}
    for owner in filter(_is_owner, parts):
        feature_count = getattr(owner, "n_features_in_", 0)
        if getattr(owner, "_preprocessor", None) is not None:  # it could change the input's width
            return False
        for part in _list_parts(owner):
            if hasattr(part, "tree_") and getattr(part, "n_features_in_", 0) != feature_count:
                return False
            if _is_tree(part) and not _is_within_bounds(part, feature_count):
                return False
            unchecked.discard(id(part))
    return not unchecked


def _is_tree(part: Any) -> bool:
    return f"{type(part).__module__}.{type(part).__name__}" in TREE_TYPES


def _is_owner(part: Any) -> bool:
    return any(base.__name__ in _OWNER_TYPES for base in type(part).__mro__)


def _list_parts(root: Any) -> list[Any]:
    """Return the trees and tree models that `root` holds at any depth. The pickler is only a traversal."""
    parts = {}

    class Traversal(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if _is_tree(part) or _is_owner(part):
                parts[id(part)] = part
            return id(part) if _is_tree(part) else None

    Traversal(io.BytesIO()).dump(root)
    return list(parts.values())


def _is_within_bounds(tree: Any, feature_count: int) -> bool:
    if hasattr(tree, "nodes"):
        nodes = tree.nodes
        is_split = nodes["is_leaf"] == 0
        children = nodes["left"], nodes["right"]
        return not nodes["is_categorical"].any() and _check_splits(
            is_split, children, nodes["feature_idx"], feature_count
        )
    if not 0 < tree.node_count <= tree.capacity:
        return False
    children = tree.children_left, tree.children_right
    return _check_splits(tree.children_left != -1, children, tree.feature, feature_count)


def _check_splits(is_split: Array, children: tuple[Array, Array], features: Array, feature_count: int) -> bool:
    """A child's index must be greater than its parent's, which also rules out a cycle."""
    child_indices = np.array(children)[:, is_split]
    are_children_valid = (child_indices > np.flatnonzero(is_split)) & (child_indices < len(is_split))
    are_features_valid = (features[is_split] >= 0) & (features[is_split] < feature_count)
    return bool(len(is_split) and are_children_valid.all() and are_features_valid.all())
