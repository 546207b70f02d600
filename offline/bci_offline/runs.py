"""A run's folder: its plan, its folds as they finish, and the summary that marks it finished."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from bci_models.base import Array, UserError
from bci_models.catalog import Recipe, Stored
from bci_offline.folds import WITHIN_PERSON, Fold
from bci_offline.summary import (
    PREDICTIONS,
    AuditHeading,
    FoldScores,
    Kind,
    Summary,
    mean_scores,
    read_predictions,
    score,
)
from bci_offline.trial_order import find_order_shortcut
from bci_stream import storage
from bci_stream.decoder.card import CARD, Card, Decoder
from bci_stream.decoder.fitting import Fit
from bci_stream.decoder.lookup import FINAL, SUMMARY
from bci_stream.decoder.scores import chance_of
from bci_stream.dsp.setup import Setup

PLAN = "run.json"
REJECTED = "rejected.csv"
LOGITS = "logits.npy"
HISTORY = "history.csv"
CURVE = "curve.csv"
SUBJECTS = "subjects.csv"
_LIBRARIES = ("bci-stream-decoder", "torch", "peft", "numpy", "scipy", "scikit-learn", "mne")


class OtherRun(UserError):
    """The folder that was asked for holds a run with another plan."""


class DataLocation(Stored):
    """Where the data was. It may move, since its hashes identify it."""

    dataset: str
    data: Path


class Plan(Stored):
    """Everything that decides a run's results. A run resumes only under a plan with the same `key`."""

    format: Literal[1, 2] = 2
    dataset: str
    trials: str
    decoder: Card
    recipe: Recipe
    cv: str | None = None
    folds: tuple[Fold, ...]
    subjects: tuple[str, ...]
    setup: Setup
    data_sha256: dict[str, str]
    versions: dict[str, str]
    origin: DataLocation

    @property
    def key(self) -> str:
        """A short hash of the plan, wherever its data lies."""
        return hashlib.sha256(self.model_dump_json(exclude={"origin"}).encode()).hexdigest()[:16]


def versions() -> dict[str, str]:
    """The versions of the libraries that can change a result."""
    return {name: metadata.version(name) for name in _LIBRARIES}


class Run:
    """The folder of one cross-validation, and its plan. In each method, a fold of None stands for the final decoder."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self.folder = folder
        self.plan = plan

    @classmethod
    def finished(cls, folder: Path) -> "Run":
        """The run in a folder. An unfinished one is refused."""
        if not ((folder / PLAN).exists() and (folder / SUMMARY).exists()):
            raise UserError(f"{folder} is not a finished run. Give the folder that `bci-offline train` printed.")
        return cls(folder, storage.read_json(folder / PLAN, Plan))

    @property
    def is_finished(self) -> bool:
        """Whether its summary is written."""
        return (self.folder / SUMMARY).exists()

    @property
    def fitted_folds(self) -> list[Fold]:
        """The folds that are fitted and saved."""
        return [fold for fold in self.plan.folds if self.is_done(fold)]

    def decoder_folder(self, fold: Fold | None) -> Path:
        """Where a fold's decoder and predictions are."""
        return self.folder / (FINAL if fold is None else f"folds/{fold.fold}")

    def is_done(self, fold: Fold | None) -> bool:
        """Whether a fold is fitted and saved."""
        return (self.decoder_folder(fold) / CARD).exists()

    def checkpoint(self, fold: Fold | None) -> Path:
        """The file from which an interrupted fold resumes."""
        self.decoder_folder(fold).mkdir(parents=True, exist_ok=True)
        return self.decoder_folder(fold) / "checkpoint.pt"

    def save(self, fold: Fold | None, fit: Fit, table: pd.DataFrame) -> None:
        """Write a fold's decoder and predictions. `table` describes all of the run's epochs."""
        checkpoint = self.checkpoint(fold)
        folder = self.decoder_folder(fold)
        if fold:
            np.save(folder / LOGITS, fit.logits)
            tested = table[table["subject"].isin(fold.test_subjects)].assign(fold=fold.fold)
            if self.plan.cv in WITHIN_PERSON:
                tested["subject"] = tested["person"]
            write_predictions(folder / PREDICTIONS, tested[tested["accepted"]], fit.probabilities, fit.decoder.card)
            if len(fit.rejected):
                write_predictions(folder / REJECTED, tested[~tested["accepted"]], fit.rejected, fit.decoder.card)
        if fit.history:
            storage.write_table(folder / HISTORY, pd.DataFrame(fit.history))
        verdict = AuditHeading.read_run_verdict(self.folder)  # of the folds that were audited before this one
        card = fit.decoder.card.model_copy(update={"verdict": verdict}) if verdict == "confounded" else fit.decoder.card
        Decoder(card, fit.decoder.tensors).save(folder)
        checkpoint.unlink(missing_ok=True)

    def epoch_of(self, fold: Fold) -> int | None:
        """The epoch of training that a fold kept, if its model has epochs."""
        return storage.read_json(self.decoder_folder(fold) / CARD, Card).epoch

    def logits(self, fold: Fold) -> Array:
        """The logits of a fold's test trials, as (looks, trials, classes)."""
        return np.asarray(np.load(self.decoder_folder(fold) / LOGITS))

    def predictions(self, fold: Fold, name: str = PREDICTIONS) -> pd.DataFrame:
        """A fold's test trials, with their labels and probabilities."""
        return read_predictions(self.decoder_folder(fold) / name)

    def fold_scores(self, fold: Fold) -> FoldScores:
        """How a finished fold scored."""
        scores = score(self.predictions(fold), self.plan.decoder.classes)
        return FoldScores(epoch=self.epoch_of(fold), **fold.model_dump(), **scores.model_dump(exclude_unset=True))

    def finish(self, left_out: dict[str, int], kind: Kind = "train", **details: object) -> None:
        """Write the predictions of all folds, and the summary."""
        storage.write_whole(self.folder / PREDICTIONS, self._join_predictions().to_csv(index=False))
        self.summarize(left_out, kind, **details).write(self.folder)

    def summarize(self, left_out: dict[str, int], kind: Kind = "train", **details: object) -> Summary:
        """Return the summary of the fitted folds. `details` are its other fields.

        Its headline figures are means over folds or, where each fold is one person's, over people.
        """
        plan = self.plan
        classes = plan.decoder.classes
        folds = self.fitted_folds
        is_within = plan.cv in WITHIN_PERSON
        accepted = self._join_predictions()
        with_rejected = [fold for fold in folds if (self.decoder_folder(fold) / REJECTED).exists()]
        everything = pd.concat([accepted, *(self.predictions(fold, REJECTED) for fold in with_rejected)])
        details.setdefault("chance", chance_of(accepted["label"].tolist(), len(classes)))
        if kind != "benchmark":
            details["order_shortcut"] = find_order_shortcut(accepted, classes)
            details["dataset_location"] = plan.origin.dataset
        return Summary.of(
            kind,
            plan.dataset,
            plan.decoder,
            mean_scores(accepted, everything, classes, over="subject" if is_within else "fold"),
            cv=plan.cv,
            broadband=plan.decoder.preprocessing.broadband,
            within_person=is_within or len(plan.subjects) == 1,
            left_out=left_out,
            folds=[self.fold_scores(fold) for fold in folds],
            **details,
        )

    def _join_predictions(self) -> pd.DataFrame:
        return pd.concat(map(self.predictions, self.fitted_folds)).sort_values("subject", kind="stable")


def write_predictions(path: Path, table: pd.DataFrame, probabilities: Array, card: Card) -> pd.DataFrame:
    """Write a table of epochs with a column of probabilities for each class, and return what was written."""
    columns = [name for name in ("subject", "recording", "onset_s", "fold", "label") if name in table]
    predictions = table[columns].copy()
    predictions[[f"p_{name}" for name in card.classes]] = probabilities
    predictions["caveat"] = storage.caveats(card.simulated, card.random_weights)
    storage.write_table(path, predictions)
    return predictions


@contextmanager
def open_run(plan: Plan, out: Path | None) -> Iterator[Run]:
    """The run of a plan, locked: `out` or an unfinished run in runs/ if that has the plan, else a new folder."""
    candidates = [out] if out else _unfinished_runs()
    folder = next((each for each in candidates if _has_plan(each, plan)), None)
    if folder is None:
        if out and (out / PLAN).exists():
            raise OtherRun(f"{out} holds a run with other settings, data or versions. Choose another --out.")
        folder = storage.new_folder(out, f"train-{plan.dataset}-{plan.decoder.architecture.model}")
        storage.write_json(folder / PLAN, plan)
    try:
        with FileLock(folder / ".lock", timeout=0):
            yield Run(folder, plan)
    except Timeout as error:
        raise UserError(f"Another process is training in {folder}. Wait for it, or choose another --out.") from error


def _unfinished_runs() -> list[Path]:
    newest_first = sorted(storage.RUNS.glob("*/"), reverse=True)
    return [folder for folder in newest_first if not (folder / SUMMARY).exists()]


def _has_plan(folder: Path, plan: Plan) -> bool:
    try:
        return storage.read_json(folder / PLAN, Plan).key == plan.key
    except (UserError, OSError):
        return False
