"""What `train`, `evaluate` and `run_study` return: the folder of the results, with its tables and figures."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from bci_models.base import UserError
from bci_offline.runs import CURVE, HISTORY
from bci_offline.summary import PREDICTIONS, Summary, read_predictions
from bci_stream.decoder.lookup import SUMMARY

if TYPE_CHECKING:
    from bci_offline.reports.figures import RunFigures
    from bci_stream.recordings.datasets import Data

    _LocalPath = Path
else:
    _LocalPath = type(Path())  # before Python 3.12, only that can be subclassed


class Folder(_LocalPath):
    """A path that can also read the results in it."""

    def __truediv__(self, name: str | os.PathLike[str]) -> Path:  # type: ignore[override]
        """What lies in the folder is a plain path."""
        return Path(self, name)


class Result(Folder):
    """The folder of a run or an evaluation. It is a `pathlib.Path`, and `Result(folder)` opens an earlier one."""

    data: "Data | None" = None
    """What `train` was given, if that was in memory. An audit needs it again."""

    @property
    def summary(self) -> Summary:
        """The scores, and what they are of."""
        if not (self / SUMMARY).exists():
            raise UserError(f"{self} is not a finished run. Give the folder that `bci-offline train` printed.")
        return Summary.read(self)

    @property
    def accuracy(self) -> float:
        """The headline accuracy."""
        return self.summary.accuracy

    @property
    def subjects(self) -> pd.DataFrame:
        """Each subject's scores."""
        rows = {name: dict(scores) for name, scores in self.summary.subjects.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("subject")

    @property
    def folds(self) -> pd.DataFrame:
        """Each fold's subjects and scores. It is empty for an evaluation."""
        return pd.DataFrame([dict(fold) for fold in self.summary.folds])

    @property
    def predictions(self) -> pd.DataFrame:
        """Each tested trial, with its label and the probability of each class."""
        return read_predictions(self / PREDICTIONS)

    @property
    def history(self) -> pd.DataFrame:
        """The losses after each epoch of each fold, and of the final fit. It is empty for a model without epochs."""
        files = sorted(self.glob(f"**/{HISTORY}"))
        return _joined(pd.read_csv(file).assign(fold=file.parent.name) for file in files)

    @property
    def curve(self) -> pd.DataFrame:
        """Each subject's accuracy at each size of the learning curve. It is empty if none was asked for."""
        return _joined(map(read_predictions, self.glob(CURVE)))

    @property
    def figures(self) -> "RunFigures":
        """The report's figures. Each of its methods returns a matplotlib figure."""
        from bci_offline.reports.figures import RunFigures

        return RunFigures(self)

    @property
    def methods(self) -> str:
        """A paragraph for a paper, made from the settings."""
        from bci_offline.reports.methods import methods_of

        return methods_of(self)

    def report(self) -> Path:
        """Write `report.html`, and return its path."""
        from bci_offline.reports.run import write_run_report

        return write_run_report(self)

    def __repr__(self) -> str:
        """The folder and, once there is one, the headline score, which is what a notebook shows."""
        if not (self / SUMMARY).exists():
            return super().__repr__()
        summary = self.summary
        score = f"{summary.model} on {summary.dataset}, accuracy {summary.accuracy:.3f} {summary.caveat}"
        return f"<Result {str(self)!r}: {score.strip()}>"


class StudyResult(Folder):
    """The folder of a study. It is a `pathlib.Path`."""

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The table of each analysis, by its name."""
        return {file.stem: pd.read_csv(file) for file in sorted(self.glob("*.csv"))}


def _joined(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(list(tables) or [pd.DataFrame()], ignore_index=True)
