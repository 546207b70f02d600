"""The scores of a run or an evaluation, as `summary.json` holds them."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self, get_args

import pandas as pd
from pydantic import BaseModel

from bci_models.base import UserError, log
from bci_models.catalog import Mode
from bci_offline.folds import Fold
from bci_offline.trial_order import find_order_shortcut, is_shortcut
from bci_stream import storage
from bci_stream.decoder.card import Card, Verdict
from bci_stream.decoder.caveats import list_model_caveats
from bci_stream.decoder.lookup import SUMMARY
from bci_stream.decoder.scores import METRICS, constant_answer, scores

Kind = Literal["train", "evaluate", "benchmark"]
AUDIT = "audit.json"
PREDICTIONS = "predictions.csv"


class _Heading(BaseModel):
    """Sessions and evaluations without cues have a `summary.json` too, with other fields."""

    kind: str = "session"


class AuditHeading(BaseModel):
    """The verdict in `audit.json`. If some folds were not fitted yet, `fold_counts` is (audited, planned)."""

    verdict: Verdict
    fold_counts: tuple[int, int] | None = None

    @classmethod
    def read_run_verdict(cls, directory: Path) -> Verdict | None:
        """Return the verdict for the whole run in `directory`. Of a partial audit, only `confounded` counts."""
        if not (directory / AUDIT).exists():
            return None
        heading = storage.read_json(directory / AUDIT, AuditHeading)
        return heading.verdict if heading.fold_counts is None or heading.verdict == "confounded" else None


class Scores(BaseModel):
    """The four metrics of one set of trials. `constant` is the class, if the same one was always answered."""

    accuracy: float
    balanced_accuracy: float
    kappa: float
    f1_weighted: float
    n_trials: int
    constant: str | None = None


class FoldScores(Scores, Fold):
    """A fold, its scores on its test subjects, and the epoch that its validation subjects chose."""

    epoch: int | None


class MeanScores(Scores):
    """Means over folds or subjects, with their sample standard deviations.

    `all_trials` also counts the trials that the dataset rejected, where there are any.
    """

    accuracy_sd: float
    balanced_accuracy_sd: float
    kappa_sd: float
    f1_weighted_sd: float
    subjects: dict[str, Scores]
    all_trials: Scores | None = None

    def constant_warning(self, folds: Sequence[Scores] = ()) -> str:
        """The label of scores that come, wholly or in part, from always giving the same answer. Else it is empty."""
        if self.constant:
            return f"ALWAYS ANSWERS {self.constant}"
        for name, parts in ("SUBJECTS", self.subjects.values()), ("FOLDS", folds):
            n_constant = sum(bool(part.constant) for part in parts)
            if n_constant:
                return f"ALWAYS THE SAME ANSWER FOR {n_constant} OF {len(parts)} {name}"
        return ""


class Summary(MeanScores):
    """What a run or an evaluation was, and how it scored. Only a finished one has a summary.

    `left_out` counts the cues that gave no trial, by reason. `bad_channels` names, for each subject who has any, the
    electrodes that were dead or marked bad, and were worked around. `verdict` is that of the run's audit, or of the
    evaluated decoder. `order_shortcut` is the result of `find_order_shortcut`. `dataset_location` is the result of
    `location_of`, and may name a pretraining dataset where `dataset`, the last part of a path, does not.
    """

    format: Literal[1, 2]
    kind: Kind
    finished: str
    dataset: str
    dataset_location: str = ""
    model: str
    mode: Mode | None
    classes: tuple[str, ...]
    simulated: bool
    random_weights: bool
    left_out: dict[str, int]
    bad_channels: dict[str, tuple[str, ...]] = {}
    chance: float | None = None
    verdict: Verdict | None = None
    order_shortcut: tuple[str, float] | None = None

    # Of a run:
    cv: str | None = None
    folds: tuple[FoldScores, ...] = ()
    within_person: bool = False
    slow_control: float | None = None
    broadband: bool = True

    # Of an evaluation:
    decoder: str | None = None
    missing_channels: tuple[str, ...] = ()
    montages: dict[str, MeanScores] = {}

    @classmethod
    def of(cls, kind: Kind, dataset: str, card: Card, headline: MeanScores, **details: object) -> Self:
        """The summary of work that ends now. `details` are its other fields."""
        heading = {
            "format": 2,
            "kind": kind,
            "finished": finished_now(),
            "dataset": dataset,
            "model": card.architecture.model,
            "mode": card.architecture.mode,
            "classes": card.classes,
            "simulated": card.simulated,
            "random_weights": card.random_weights,
        }
        return cls.model_validate(heading | headline.model_dump(exclude_unset=True) | details)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The summary in the folder of a run or an evaluation."""
        kind = storage.read_json(folder / SUMMARY, _Heading).kind
        if kind not in get_args(Kind):
            what = "an evaluation without cues" if kind == "continuous" else f"a {kind}"
            raise UserError(
                f"{folder} holds {what}. Give the folder of `bci-offline train`, or of `evaluate` without --continuous."
            )
        summary = storage.read_json(folder / SUMMARY, cls)
        summary.verdict = AuditHeading.read_run_verdict(folder) or summary.verdict
        lacks_order = kind != "benchmark" and "order_shortcut" not in summary.model_fields_set  # as before version 0.4
        if lacks_order and (folder / PREDICTIONS).exists():
            summary.order_shortcut = find_order_shortcut(read_predictions(folder / PREDICTIONS), summary.classes)
        return summary

    def write(self, folder: Path) -> None:
        """Save it, without the fields of other kinds of work, and warn of a constant answer."""
        storage.write_json(folder / SUMMARY, self.model_dump(mode="json", exclude_unset=True))
        warning = self.constant_warning(self.folds)
        if warning:
            log.warning("%s: %s. Such a score does not measure decoding.", folder, warning)

    @property
    def caveat(self) -> str:
        """The labels that must go with these scores wherever they are quoted. It is empty if there is none."""
        return self.caveat_of(self)

    def caveat_of(self, scores: MeanScores) -> str:
        """The same label, for the scores of one of its montages."""
        labels = [
            storage.caveats(self.simulated, self.random_weights),
            scores.constant_warning(self.folds),
            *list_model_caveats(self.model, self.random_weights, self.verdict, self.dataset_location, self.dataset),
        ]
        control = self.slow_control
        may_read_control = self.broadband and self.verdict != "motor"
        if control and may_read_control and is_shortcut(control, self.chance or 0.5, self.n_trials):
            labels.append(f"CONTROL BELOW 4 HZ SCORES {control:.2f}")
        if self.order_shortcut:
            labels.append(f"TRIAL ORDER SCORES {self.order_shortcut[1]:.2f}")
        return "; ".join(filter(None, labels))


def finished_now() -> str:
    """The time now, as a summary stores it."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


def read_predictions(path: Path, missing: Sequence[str] = ()) -> pd.DataFrame:
    """A table of results, in which names such as `007` and `NA` stay text. The columns `missing` may lack numbers."""
    text = dict.fromkeys(("subject", "recording", "label", "caveat"), "str")
    return pd.read_csv(path, dtype=text, keep_default_na=False, na_values={name: [""] for name in missing})


def outcomes_of(predictions: pd.DataFrame, classes: Sequence[str]) -> list[str]:
    """The most probable class of each row of a table of predictions."""
    probabilities = predictions[[f"p_{name}" for name in classes]].to_numpy()
    return [classes[best] for best in probabilities.argmax(axis=1)]


def score(predictions: pd.DataFrame, classes: Sequence[str]) -> Scores:
    """The scores of a table of predictions."""
    labels = predictions["label"].tolist()
    outcomes = outcomes_of(predictions, classes)
    return Scores(n_trials=len(labels), constant=constant_answer(labels, outcomes), **scores(labels, outcomes))


def mean_scores(accepted: pd.DataFrame, everything: pd.DataFrame, classes: Sequence[str], over: str) -> MeanScores:
    """The means over the values of the column `over`. `everything` also holds the trials that the dataset rejected."""
    parts = pd.DataFrame(score(part, classes).model_dump() for _, part in accepted.groupby(over))[list(METRICS)]
    deviations = parts.std().fillna(0).add_suffix("_sd")
    fields: dict[str, object] = {**parts.mean(), **deviations}
    fields |= score(accepted, classes).model_dump(include={"n_trials", "constant"})
    fields["subjects"] = {subject: score(part, classes) for subject, part in accepted.groupby("subject")}
    if len(everything) > len(accepted):
        fields["all_trials"] = score(everything, classes)
    return MeanScores.model_validate(fields)
