"""Logistic regression in the tangent space of covariance matrices. It takes any electrodes.

Windows arrive whitened for their person, so the tangent space is taken at the identity. The maths is in numpy
because importing pyRiemann imports torch; the tests compare the two.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from bci_models.base import Array, Tensors, linear_tensors

SHRINKAGE = 0.05
INVERSE_PENALTY = 0.1  # there are hundreds of features, and a cohort has few more trials than that


def covariance(windows: Array, shrinkage: float) -> Array:
    """(..., channels, samples) to (..., channels, channels), shrunk toward a multiple of the identity."""
    n_channels, n_samples = windows.shape[-2:]
    x = windows.astype(np.float64)
    x -= x.sum(axis=-1, keepdims=True) / n_samples
    shrunk: Array = x @ x.swapaxes(-1, -2)
    diagonal = np.einsum("...ii->...i", shrunk)
    power = diagonal.sum(axis=-1, keepdims=True) / (n_channels * n_samples)
    shrunk *= (1 - shrinkage) / n_samples
    diagonal += shrinkage * power
    return shrunk


def map_eigenvalues(matrices: Array, function: Callable[[Array], Array]) -> Array:
    """A function of symmetric matrices, such as their logarithm."""
    values, vectors = np.linalg.eigh(matrices)
    mapped: Array = vectors * function(values)[..., None, :] @ vectors.swapaxes(-1, -2)
    return mapped


def whitener(covariances: Array) -> Array:
    """The inverse square roots of (..., n, n) covariances, shrunk just enough for an average reference to have one."""

    def inverse_roots(values: Array) -> Array:
        floor = 1e-6 * values.mean(axis=-1, keepdims=True) + np.finfo(float).tiny
        roots: Array = (np.maximum(values, 0) + floor) ** -0.5
        return roots

    return map_eigenvalues(covariances, inverse_roots)


def tangent_vectors(windows: Array) -> Array:
    """The upper triangle of each covariance's logarithm, for (trials, channels, samples).

    A channel of zeros is a missing electrode. It gets unit variance, so that it says nothing either way.
    """
    covariances = covariance(windows, SHRINKAGE)
    trials, missing = np.nonzero(~windows.any(axis=-1))
    covariances[trials, missing, missing] = 1
    return upper_triangles(map_eigenvalues(covariances, np.log))


def upper_triangles(matrices: Array) -> Array:
    """Symmetric (..., n, n) matrices as vectors that keep their distances."""
    rows, columns, weights = _triangle(matrices.shape[-1])
    vectors: Array = matrices[..., rows, columns] * weights
    return vectors


def symmetric_matrices(vectors: Array) -> Array:
    """The inverse of `upper_triangles`."""
    n = math.isqrt(2 * vectors.shape[-1])
    rows, columns, weights = _triangle(n)
    matrices = np.empty((*vectors.shape[:-1], n, n))
    matrices[..., rows, columns] = matrices[..., columns, rows] = vectors / weights
    return matrices


@cache
def _triangle(n: int) -> tuple[Array, Array, Array]:
    rows, columns = np.triu_indices(n)
    return rows, columns, np.where(rows == columns, 1.0, np.sqrt(2))


def fit(vectors: Array, labels: Array) -> Tensors:
    """The `weight` and `bias` of a logistic regression in which each class counts the same.

    The penalty keeps the weights small when trials are few, but not the bias. Without equal classes, the bias would
    learn which cue happened to be commoner, and could outweigh the EEG on every trial.
    """
    from sklearn.linear_model import LogisticRegression

    regression = LogisticRegression(C=INVERSE_PENALTY, class_weight="balanced", max_iter=1000)
    return linear_tensors(regression.fit(vectors, labels))


def logits(tensors: Tensors, vectors: Array) -> Array:
    """The logits of (trials, features) under what `fit` gave."""
    out: Array = vectors @ tensors["weight"].T + tensors["bias"]
    return out
