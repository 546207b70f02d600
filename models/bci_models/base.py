"""What all three packages share: the user's error, the log and the array types."""

import hashlib
import logging
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]

log = logging.getLogger("bci")


class Rows(Protocol):
    """An array, or anything else that gives rows of one when asked."""

    def __getitem__(self, rows: Array, /) -> Array: ...


class UserError(Exception):
    """A problem that the user can mend. The message is one line that names the cause and the fix."""


def sha256(path: Path) -> str:
    """The hash of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def linear_tensors(classifier: Any) -> Tensors:
    """The `weight` and `bias` of a fitted linear classifier of scikit-learn, with a row for each class."""
    weight = classifier.coef_
    bias = classifier.intercept_
    if len(weight) == 1:  # scikit-learn gives two classes a single logit
        weight = np.vstack([np.zeros_like(weight), weight])
        bias = np.append(0.0, bias)
    return {"weight": np.ascontiguousarray(weight), "bias": bias}


def first_line(error: BaseException) -> str:
    """What another library's error says, short enough to quote in a `UserError`."""
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__


def agree(values: Array, expected: Array) -> bool:
    """Whether two results are the same, but for the rounding of float32."""
    tolerance = 1e-4 * max(1.0, abs(expected).max())
    return values.shape == expected.shape and bool(abs(values - expected).max() <= tolerance)
