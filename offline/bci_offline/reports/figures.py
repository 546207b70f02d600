"""The figures of a run or an evaluation, as matplotlib objects."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bci_models.base import Array, UserError
from bci_offline.findings import Audit
from bci_offline.patterns import PATTERNS
from bci_offline.reports.scored import ScoredRun
from bci_offline.runs import CURVE, HISTORY
from bci_offline.summary import AUDIT
from bci_stream.decoder.scores import confusion
from bci_stream.dsp.channels import is_electrode
from bci_stream.report import plots

_CURVE_UNITS = {"people": "People trained on", "trials": "Calibration trials"}


class RunFigures:
    """Each method draws a new figure. If the run lacks what it needs, a `UserError` says how to get that."""

    def __init__(self, folder: Path | str) -> None:
        self.run = ScoredRun(folder)

    def subjects(self) -> Figure:
        """Each subject's accuracy as a point with its 95% interval, from the lowest to the highest, and their mean."""
        table = self.run.subjects.sort_values("accuracy", kind="stable")
        figure, axes = plots.accuracy_axes(min(plots.PAGE_WIDTH, 4.5 + 0.25 * len(table)))
        places = np.arange(len(table))
        mean, low, high = self.run.over_subjects("accuracy")
        axes.axhline(mean, color=plots.BLUE, linewidth=1, label="Mean")
        if np.isfinite(low):
            axes.axhspan(low, high, color=plots.BLUE, alpha=0.12, linewidth=0, label="Its 95% interval")
        axes.stairs(
            table["chance"], np.arange(len(table) + 1) - 0.5, baseline=None, label="Chance", **plots.CHANCE_LINE
        )
        constant = table["constant"].notna().to_numpy()
        plots.draw_intervals(axes, places[~constant], *table[~constant][["accuracy", "low", "high"]].to_numpy().T)
        if constant.any():
            axes.plot(places[constant], table["accuracy"][constant], "X", color=plots.ORANGE, label="Always one answer")
        plots.name_ticks(axes, table["subject"].tolist())
        axes.set_xlim(-0.5, len(table) - 0.5)
        plots.legend_above(figure)
        return figure

    def confusion(self) -> Figure:
        """How often each cue got each answer, over all held-out trials."""
        classes = list(self.run.classes)
        trials = self.run.predictions
        counts = confusion(trials["label"], trials["outcome"], classes)
        shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
        side = 2.2 + 0.45 * len(classes)
        figure, grid = plots.panels(side + 0.3, side, subplot_kw={"xlabel": "Answer", "ylabel": "Cue"})
        axes = grid[0, 0]
        axes.imshow(shares, "Blues", vmin=0, vmax=1, interpolation="nearest")
        for (row, column), count in np.ndenumerate(counts):
            share = shares[row, column]
            colour = "white" if share > 0.55 else "black"
            axes.text(column, row, f"{share:.0%}\n({count})", ha="center", va="center", color=colour)
        plots.name_ticks(axes, classes)
        axes.set_yticks(range(len(classes)), list(map(plots.as_text, classes)), size=9)
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        return figure

    def roc(self) -> Figure:
        """The ROC curve of each class against the others, as a mean over subjects with its 95% interval."""
        names = {"xlabel": "False positive rate", "ylabel": "True positive rate"}
        figure, grid = plots.panels(3.4, 3.1, subplot_kw=names | {"aspect": 1, "xlim": (0, 1), "ylim": (0, 1.01)})
        axes = grid[0, 0]
        axes.plot([0, 1], [0, 1], **plots.CHANCE_LINE)
        rates = np.linspace(0, 1, 101)
        for index, label in enumerate(self._distinct_classes()):
            curves = [_roc(trials, label, rates) for _, trials in self.run.predictions.groupby("subject")]
            plots.draw_mean(axes, rates, np.array(curves), index, plots.as_text(label))
        axes.legend(frameon=False, loc="lower right")
        return figure

    def patterns(self) -> Figure:
        """On a head, how each electrode's activity correlates with the decoders' probability for a class."""
        table = self._table(PATTERNS, "spatial patterns. `bci-offline audit` adds them to a run")
        table = table[table["electrode"].map(is_electrode) & table["label"].isin(self._distinct_classes())]
        if not table["r"].count():
            raise UserError("There is no pattern: the answers never varied, or no channel has a 10-05 name.")
        table = table.sort_values("label", kind="stable")
        n_rows = table["label"].nunique()
        n_columns = table["activity"].nunique()
        figure, grid = plots.panels(1.1 + 2.3 * n_columns, 2.5 * n_rows, n_rows, n_columns)
        limit = max(0.1, table["r"].abs().max())
        for axes, ((label, activity), part) in zip(
            grid.flat, table.groupby(["label", "activity"], sort=False), strict=True
        ):
            marked = (part["low"] * part["high"] > 0).to_numpy()
            image = plots.draw_on_head(axes, part["electrode"].tolist(), part["r"].to_numpy(), marked, limit)
            axes.set_title(plots.as_text(f"{activity} and '{label}'"), size=10)
        figure.colorbar(image, ax=grid, label="Correlation", shrink=0.75 / n_rows)
        return figure

    def audit(self) -> Figure:
        """The accuracy that is left after each of the audit's removals, beside the controls."""
        if not (self.run.folder / AUDIT).exists():
            raise UserError(f"{self.run.folder} has no audit yet. Run `bci-offline audit` on it.")
        return Audit.read(self.run.folder).figure()

    def loss(self) -> Figure:
        """The training and validation loss at each epoch, with a line for each fold."""
        paths = sorted(self.run.folder.glob(f"folds/*/{HISTORY}"))
        if not paths:
            raise UserError(f"{self.run.folder} has no loss history. Only a model that trains in epochs has one.")
        figure, grid = plots.panels(5.2, 2.8, subplot_kw={"xlabel": "Epoch", "ylabel": "Loss"})
        axes = grid[0, 0]
        for history in map(pd.read_csv, paths):
            for column, name, colour in (
                ("train_loss", "Training", plots.BLUE),
                ("validation_loss", "Validation", plots.ORANGE),
            ):
                if history[column].count():
                    axes.plot(
                        history["epoch"], history[column], ".-", color=colour, linewidth=1, markersize=2, label=name
                    )
        axes.locator_params("x", integer=True)
        plots.legend_above(figure)
        return figure

    def curve(self) -> Figure:
        """The learning curve: accuracy against the amount of training data, over subjects and for each."""
        table = self._table(CURVE, "learning curve. Train with --curve")
        accuracies = table.pivot_table("accuracy", "subject", "size")
        sizes = accuracies.columns.to_numpy()
        figure, axes = plots.accuracy_axes(5.2)
        axes.plot(sizes, accuracies.to_numpy().T, color=plots.GREY, alpha=0.3, linewidth=0.6)
        plots.draw_mean(axes, sizes, accuracies.to_numpy(), 0, "Mean, with its 95% interval", marker="o")
        axes.axhline(self.run.chance, label="Chance", **plots.CHANCE_LINE)
        axes.set(xlabel=_CURVE_UNITS[table["unit"].iloc[0]], xticks=sizes)
        plots.legend_above(figure)
        return figure

    def _distinct_classes(self) -> tuple[str, ...]:
        """Of two classes, the first only mirrors the second."""
        classes = self.run.classes
        return classes[1:] if len(classes) == 2 else classes

    def _table(self, name: str, what: str) -> pd.DataFrame:
        table = self.run.table(name)
        if table is None:
            raise UserError(f"{self.run.folder} has no {what}.")
        return table


def _roc(trials: pd.DataFrame, label: str, false_rates: Array) -> Array:
    """One subject's true positive rate at each false one. It is NaN unless they have that class and another."""
    from sklearn.metrics import roc_curve

    truth = trials["label"] == label
    if truth.nunique() < 2:
        return np.full(len(false_rates), np.nan)
    false, true, _ = roc_curve(truth, trials[f"p_{label}"])
    return np.where(false_rates > 0, np.interp(false_rates, false, true), 0.0)
