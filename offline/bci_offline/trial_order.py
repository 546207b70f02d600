"""How well the order of a dataset's trials predicts their labels, with no EEG."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats

from bci_models.base import Array
from bci_stream.decoder.scores import chance_of

POSITION = "position in the run"
PREVIOUS = "previous label"
_POSITION_COUNT = 200
_FOLD_COUNT = 5


def encode_order(labels: Sequence[str], classes: Sequence[str]) -> dict[str, Array]:
    """Return one-hot codes of each trial's index in its recording, and of the label before it."""
    positions = np.minimum(np.arange(len(labels)), _POSITION_COUNT - 1)
    previous = np.array([None, *labels][:-1], dtype=object)
    return {
        POSITION: np.eye(_POSITION_COUNT)[positions],
        PREVIOUS: (previous[:, None] == np.array(classes, dtype=object)).astype(float),
    }


def find_order_shortcut(trials: pd.DataFrame, classes: Sequence[str]) -> tuple[str, float] | None:
    """Return the code of `encode_order` that predicts the labels best, and its accuracy, if that is far above chance.

    `trials` has the columns `recording`, `onset_s` and `label`.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    ordered = trials.sort_values(["recording", "onset_s"])
    labels = ordered["label"].to_numpy()
    counts = ordered["label"].value_counts()
    if len(counts) < 2 or counts.min() < _FOLD_COUNT:
        return None
    codes = [encode_order(own.tolist(), classes) for _, own in ordered.groupby("recording")["label"]]
    model = LogisticRegression(max_iter=2000)
    folds = StratifiedKFold(_FOLD_COUNT, shuffle=True, random_state=0)
    accuracies = {
        name: float(cross_val_score(model, np.concatenate([each[name] for each in codes]), labels, cv=folds).mean())
        for name in (PREVIOUS, POSITION)
    }
    best = max(accuracies, key=accuracies.__getitem__)
    chance = chance_of(labels.tolist(), len(classes))
    return (best, accuracies[best]) if is_shortcut(accuracies[best], chance, len(labels)) else None


def is_shortcut(accuracy: float, chance: float, trial_count: int) -> bool:
    """Whether a control's `accuracy` is significant at 0.001, and closes a third of the gap from `chance` to 1.

    Significance is not enough, because a shuffled list with equal classes is slightly predictable too.
    """
    return bool(accuracy > max(chance + (1 - chance) / 3, stats.binom.isf(0.001, trial_count, chance) / trial_count))
