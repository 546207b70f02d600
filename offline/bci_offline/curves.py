"""Learning curves: how the accuracy of a run's folds grows with the people or trials that they are fitted on."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from tqdm import tqdm

from bci_models.base import Array, UserError, log
from bci_models.families.interface import Progress
from bci_offline.folds import WITHIN_PERSON, Fold
from bci_offline.runs import Plan
from bci_stream.decoder.epochs import Epochs
from bci_stream.decoder.fitting import Fitter


def check_sizes(plan: Plan, epochs: Epochs, sizes: Sequence[int]) -> None:
    """Refuse a size that no fold has enough people or trials for."""
    unit = _unit(plan)
    most = max(_available(epochs, fold, unit) for fold in plan.folds)
    if not all(1 <= size <= most for size in sizes):
        raise UserError(f"The folds are fitted on at most {most} {unit}. Give --curve sizes from 1 to {most}.")


def learning_curve(plan: Plan, fitter: Fitter, sizes: Sequence[int]) -> pd.DataFrame:
    """Each subject's accuracy at each size, with the columns `size`, `unit`, `subject` and `accuracy`.

    Each fold keeps its test trials. It is fitted on a random choice of its training subjects or, within a person, on
    their first trials. Each size includes the smaller ones.
    """
    epochs = fitter.epochs
    labels = epochs.labels
    people = epochs.people.to_numpy()
    unit = _unit(plan)
    tested = []
    n_skipped = 0
    fits = [(size, fold) for size in sorted(set(sizes)) for fold in plan.folds]
    for size, fold in tqdm(fits, desc="Learning curve", unit="fit", leave=False, disable=None):
        train = _training_rows(epochs, fold, unit, size, plan.recipe.seed)
        if size > _available(epochs, fold, unit) or len(set(labels[train])) < len(epochs.card.classes):
            n_skipped += 1
            continue
        fitted = fitter.trainer.fit(train, epochs.rows_of(fold.validation_subjects), Progress())
        test = epochs.rows_of(fold.test_subjects)
        hits = fitted.logits(test, None).argmax(axis=1) == labels[test]
        tested.append(pd.DataFrame({"size": size, "unit": unit, "subject": people[test], "accuracy": hits}))
    if not tested:
        raise UserError(f"{max(sizes)} {unit} don't hold every class. Give --curve larger sizes.")
    if n_skipped:
        log.warning(
            "The curve lacks %d of %d fits, which had too few %s or lacked a class.", n_skipped, len(fits), unit
        )
    return pd.concat(tested).groupby(["size", "unit", "subject"], as_index=False).mean()


def _unit(plan: Plan) -> str:
    return "trials" if plan.cv in WITHIN_PERSON or len(plan.subjects) == 1 else "people"


def _available(epochs: Epochs, fold: Fold, unit: str) -> int:
    return len(epochs.rows_of(fold.train_subjects) if unit == "trials" else fold.train_subjects)


def _training_rows(epochs: Epochs, fold: Fold, unit: str, size: int, seed: int) -> Array:
    if unit == "trials":
        return epochs.rows_of(fold.train_subjects)[:size]
    shuffled = np.random.default_rng([seed, fold.fold]).permutation(fold.train_subjects)
    return epochs.rows_of(shuffled[:size].tolist())
