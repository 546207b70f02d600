"""Fitting decoders on some of a cohort's subjects. Every fit starts from fresh weights."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bci_models.base import Array, UserError
from bci_models.catalog import Recipe
from bci_models.engines import softmax
from bci_models.families.interface import EpochScores, Fitted, Progress
from bci_stream.decoder.card import Decoder
from bci_stream.decoder.early import EarlyRule, choose_rule
from bci_stream.decoder.epochs import Epochs

INNER_FOLDS = 4


class Fit(NamedTuple):
    """A fitted decoder, and what it gives on the test subjects' trials.

    `probabilities` are on the whole window, and `logits` are (looks, trials, classes) with the whole window last.
    `rejected` are the probabilities of the trials that the dataset rejected. `history` has any epochs' losses.
    """

    decoder: Decoder
    probabilities: Array
    logits: Array
    rejected: Array
    history: tuple[EpochScores, ...] = ()


class Fitter:
    """Fits decoders on some subjects of one set of epochs. It holds what all those fits share, such as a backbone."""

    def __init__(self, epochs: Epochs, recipe: Recipe | None = None, device: str = "auto") -> None:
        self.epochs = epochs
        self._labels = epochs.labels
        self._require_all_classes(epochs.rows_of(epochs.subjects))
        architecture = epochs.card.architecture
        self.family = architecture.family
        self._looks = (*architecture.looks, None)
        recipe = recipe or self.family.recipe
        self.trainer = self.family.trainer(architecture, recipe, epochs.at_each_look, self._labels, device)

    def fit(
        self,
        train: Sequence[str],
        validation: Sequence[str] = (),
        test: Sequence[str] = (),
        *,
        stop_after: int | None = None,
        checkpoint: Path | None = None,
        on_epoch: Callable[[int], object] = lambda epoch: None,
        with_early_rule: bool = True,
    ) -> Fit:
        """A decoder fitted on the `train` subjects. The `validation` subjects choose its epoch and its early rule."""
        train_rows = self.epochs.rows_of(train)
        self._require_all_classes(train_rows)
        progress = Progress(stop_after, checkpoint, on_epoch)
        fitted = self.trainer.fit(train_rows, self.epochs.rows_of(validation), progress)
        card = self.epochs.card.having_seen(self.epochs.identity_of([*train, *validation]))
        early = self._validated_rule(fitted, train, validation) if with_early_rule else None
        decoder = Decoder(card.model_copy(update={"epoch": fitted.epoch, "early": early}), fitted.tensors)
        logits = self._at_each_look(fitted, self.epochs.rows_of(test))
        rejected = self._logits(fitted, self.epochs.rows_of(test, accepted=False), None)
        return Fit(decoder, softmax(logits[-1]), logits, softmax(rejected), fitted.history)

    def early_rule(self, logits: Array, rows: Array) -> EarlyRule:
        """The rule that follows from (looks, trials, classes) logits of rows that were not fitted on."""
        card = self.epochs.card
        looks = (*card.architecture.looks, card.preprocessing.n_read)
        return choose_rule(looks, logits, self._labels[rows], self.epochs.people.to_numpy()[rows])

    def _validated_rule(self, fitted: Fitted, train: Sequence[str], validation: Sequence[str]) -> EarlyRule | None:
        if not self.epochs.card.architecture.looks:
            return None
        if not self.family.has_epochs:
            unseen = self._inner_folds(train)
        elif validation:
            unseen = [(fitted, self.epochs.rows_of(validation))]
        else:
            unseen = []
        if not unseen:
            return None
        logits = np.concatenate([self._at_each_look(each, rows) for each, rows in unseen], axis=1)
        return self.early_rule(logits, np.concatenate([rows for _, rows in unseen]))

    def _inner_folds(self, subjects: Sequence[str]) -> list[tuple[Fitted, Array]]:
        """A fit without epochs is so cheap that each training subject can take a turn as a validation subject."""
        folds = []
        for index in range(INNER_FOLDS):
            held_out = self.epochs.rows_of(subjects[index::INNER_FOLDS])
            rest = np.setdiff1d(self.epochs.rows_of(subjects), held_out)
            if len(held_out) and len(set(self._labels[rest])) == len(self.epochs.card.classes):
                folds.append((self.trainer.fit(rest, rest[:0], Progress()), held_out))
        return folds

    def _at_each_look(self, fitted: Fitted, rows: Array) -> Array:
        return np.array([self._logits(fitted, rows, look) for look in self._looks])

    def _logits(self, fitted: Fitted, rows: Array, look: int | None) -> Array:
        if not len(rows):
            return np.empty((0, len(self.epochs.card.classes)))
        return fitted.logits(rows, look)

    def _require_all_classes(self, rows: Array) -> None:
        for index, name in enumerate(self.epochs.card.classes):
            if index not in self._labels[rows]:
                raise UserError(
                    f"There is no usable {name} trial to fit on (left out: {self.epochs.left_out or 'none'}). "
                    "Add recordings, or change --classes or --window."
                )
