"""A finished run or evaluation as its report reads it, with the figures that follow from its predictions."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from bci_models.base import Array, UserError
from bci_offline.folds import person_named
from bci_offline.runs import PLAN, Plan, Run
from bci_offline.summary import PREDICTIONS, Summary, outcomes_of
from bci_stream.decoder import scores
from bci_stream.decoder.lookup import SUMMARY

_TEXT = dict.fromkeys(("subject", "recording", "label", "electrode", "caveat"), "str")


class ScoredRun:
    """The files in the folder of a run or an evaluation."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        if not ((self.folder / SUMMARY).exists() and (self.folder / PREDICTIONS).exists()):
            raise UserError(
                f"{folder} holds no scores. Give the folder that `bci-offline train` or `evaluate` printed."
            )
        self.summary = Summary.read(self.folder)
        self.classes = self.summary.classes

    @cached_property
    def plan(self) -> Plan | None:
        """A run's settings. An evaluation has none."""
        return Run.finished(self.folder).plan if (self.folder / PLAN).exists() else None

    def table(self, name: str) -> pd.DataFrame | None:
        """One of the folder's CSV files, or None if it has no such file."""
        path = self.folder / name
        return pd.read_csv(path, dtype=_TEXT, keep_default_na=False, na_values=[""]) if path.exists() else None

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """Each held-out trial, with its `outcome`."""
        table = self.table(PREDICTIONS)
        assert table is not None
        return table.assign(outcome=outcomes_of(table, self.classes))

    @property
    def chance(self) -> float:
        """The accuracy of always answering the commonest class."""
        return scores.chance_of(self.predictions["label"].tolist(), len(self.classes))

    @property
    def n_people(self) -> int:
        """How many people were tested. Where stretches of one person's trials stand for subjects, that is 1."""
        return len(set(map(person_named, self.summary.subjects)))

    def probabilities(self, trials: pd.DataFrame) -> tuple[Array, Array]:
        """Those rows' (trials, classes) probabilities, and their labels as indices."""
        labels = np.array([self.classes.index(label) for label in trials["label"]])
        return trials[[f"p_{name}" for name in self.classes]].to_numpy(), labels

    @cached_property
    def subjects(self) -> pd.DataFrame:
        """Each subject's scores, with their `auc`, their `chance`, and the interval of their accuracy."""
        rows = []
        for subject, trials in self.predictions.groupby("subject"):
            own = self.summary.subjects.get(str(subject))
            if own:
                low, high = scores.accuracy_interval(round(own.accuracy * own.n_trials), own.n_trials)
                more = {
                    "auc": scores.auc(*self.probabilities(trials)),
                    "chance": scores.chance_of(trials["label"].tolist(), len(self.classes)),
                    "low": low,
                    "high": high,
                    "constant": scores.constant_answer(trials["label"].tolist(), trials["outcome"].tolist()),
                }
                rows.append({"subject": subject} | own.model_dump(include={*scores.METRICS, "n_trials"}) | more)
        return pd.DataFrame(rows).astype({"auc": float})

    def over_subjects(self, metric: str) -> tuple[float, float, float]:
        """A metric's mean over subjects, and the ends of its 95% interval. With one person those are NaN."""
        values = self.subjects[metric]
        if self.n_people < 2:
            return float(values.mean()), np.nan, np.nan
        low, high = np.clip(scores.mean_interval(values.to_numpy()), -1 if metric == "kappa" else 0, 1)
        return float(values.mean()), float(low), float(high)
