"""The splits of a cross-validation: between people, or between parts of each person's trials."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bci_models.base import UserError, log
from bci_models.catalog import Stored
from bci_stream.decoder.epochs import Epochs

WITHIN_PERSON = {"within": "enough trials", "runs": "two runs", "session": "two sessions"}
"""The values of `--cv` that fit and test on the same person, and what each needs of them."""
EARLIER_SHARE = 2 / 3
_LATER = "later"


class Fold(Stored):
    """One split of the subjects: those who are tested, those who choose the epoch, and those who are fitted on.

    Within a person, parts of their trials stand for subjects, under names such as `S007#later`.
    """

    fold: int
    test_subjects: tuple[str, ...]
    validation_subjects: tuple[str, ...]
    train_subjects: tuple[str, ...]


def person_named(subject: str) -> str:
    """Who a subject of a run's predictions is. `S007#02` is the second stretch of the trials of `S007`."""
    return re.sub(r"#\d{2,4}$", "", subject)


def check_cv(cv: str) -> None:
    """Refuse a value of `--cv` that names no kind of cross-validation."""
    if cv not in WITHIN_PERSON and not re.fullmatch(r"loso|[2-9]|[1-9][0-9]{1,3}", cv):
        raise UserError(f"--cv takes two or more folds, or one of loso, {', '.join(WITHIN_PERSON)}. It got {cv!r}.")


def split(epochs: Epochs, cv: str, seed: int, one_person: bool) -> tuple[Epochs, list[Fold]]:
    """The folds that `cv` asks for, and the epochs under the names that those folds use."""
    if cv in WITHIN_PERSON:
        epochs = _in_parts(epochs, _parts(epochs.table, cv))
        return epochs, _within_person_folds(epochs, cv)
    if one_person:
        log.info("There is one subject, so the folds are stretches of their trials. That says nothing of other people.")
        n_blocks = 5 if cv == "loso" else int(cv)
        blocks = np.arange(len(epochs.table)) * n_blocks // max(len(epochs.table), 1)
        epochs = _in_parts(epochs, [f"{block + 1:02d}" for block in blocks])
    return epochs, make_folds(epochs.subjects, cv, seed, validate=epochs.card.architecture.family.has_epochs)


def make_folds(subjects: Sequence[str], cv: str, seed: int, validate: bool) -> list[Fold]:
    """Folds that split the subjects, counted from 0. Nobody is on two sides of one.

    `cv` is their number, or `loso`. Validation subjects choose the epoch: two for leave-one-subject-out as in the
    paper, else a tenth of those not tested and at least two. A very small cohort spares only one.
    """
    order = sorted(subjects)
    n_folds = len(order)
    if cv != "loso":
        order = np.random.RandomState(seed).permutation(order).tolist()
        n_folds = int(cv)
    fewest_left = 2 if validate else 1
    if not 2 <= n_folds <= len(order) or len(order) - len(order[::n_folds]) < fewest_left:
        fix = "loso to test one person at a time" if len(order) > fewest_left else "within to test within each person"
        raise UserError(f"{len(subjects)} subjects are too few for --cv {cv}. Add subjects, or give --cv {fix}.")
    folds = []
    for index in range(n_folds):
        test = order[index::n_folds]
        rest = np.random.RandomState([seed, index]).permutation(sorted(set(order) - set(test))).tolist()
        n_validation = _n_validation(len(rest), cv) if validate else 0
        fold = Fold(
            fold=index,
            test_subjects=tuple(sorted(test)),
            validation_subjects=tuple(sorted(rest[:n_validation])),
            train_subjects=tuple(sorted(rest[n_validation:])),
        )
        folds.append(fold)
    return folds


def _n_validation(n_untested: int, cv: str) -> int:
    wanted = 2 if cv == "loso" else max(2, n_untested // 10)
    return min(wanted, n_untested // 2)


def _parts(table: pd.DataFrame, cv: str) -> list[str]:
    """The part of its person's trials that each row belongs to."""
    if cv != "within":
        return table["recording" if cv == "runs" else "session"].tolist()
    accepted = table["accepted"].groupby(table["subject"])
    is_earlier = accepted.cumsum() <= (EARLIER_SHARE * accepted.transform("sum")).round()
    return ["earlier" if each else _LATER for each in is_earlier]


def _in_parts(epochs: Epochs, parts: Sequence[str]) -> Epochs:
    """The epochs with each part as a subject of its own. The column `person` keeps who that is."""
    people = epochs.table["subject"]
    names = [f"{person}#{part}" for person, part in zip(people, parts, strict=True)]
    return replace(epochs, table=epochs.table.assign(subject=names, person=people))


def _within_person_folds(epochs: Epochs, cv: str) -> list[Fold]:
    """One fold for each part that is tested. There are too few trials to choose an epoch on, so the last is kept."""
    folds: list[Fold] = []
    untested = []
    for person, trials in epochs.table[epochs.table["accepted"]].groupby("person"):
        parts = trials["subject"].unique().tolist()
        n_before = len(folds)
        for test in [f"{person}#{_LATER}"] if cv == "within" else parts:
            train = tuple(part for part in parts if part != test)
            counts = trials["label"][trials["subject"] != test].value_counts()
            if test in parts and all(counts.get(name, 0) >= 2 for name in epochs.card.classes):
                folds.append(Fold(fold=len(folds), test_subjects=(test,), validation_subjects=(), train_subjects=train))
        if len(folds) == n_before:
            untested.append(str(person))
    if not folds:
        raise UserError(f"--cv {cv} needs {WITHIN_PERSON[cv]} with every class, which nobody has. Choose another --cv.")
    if untested:
        log.warning("Not tested, as they lack %s with every class: %s.", WITHIN_PERSON[cv], ", ".join(untested))
    return folds
