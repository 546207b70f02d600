"""What an audit found, as `audit.json` holds it, and the rule that gives its verdict."""

from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from pydantic import BaseModel

from bci_offline.removals import MOTOR_BAND, MOTOR_REGION, OTHER_BANDS
from bci_offline.summary import AUDIT, AuditHeading
from bci_stream import storage
from bci_stream.decoder.card import Verdict
from bci_stream.decoder.scores import ALPHA
from bci_stream.report import plots

SHUFFLE_ALPHA = 0.01
MUCH = 1 / 3
MOST = 1 / 2
_BAR = 0.6
_BANDS = {
    "below 4 Hz": "activity below 4 Hz",
    "4-8 Hz": "4-8 Hz",
    MOTOR_BAND: "8-30 Hz",
    "above 30 Hz": "activity above 30 Hz",
}
_USUAL_CAUSES = {
    "below 4 Hz": "where eye movements and drift show",
    "4-8 Hz": "where blinks and the response to the cue show",
    "above 30 Hz": "where muscles show",
}


class Permutation(BaseModel):
    """The accuracy with labels shuffled within subjects: its mean, its 99th percentile, and the real score's p."""

    mean: float
    threshold: float
    p: float


class Loss(BaseModel):
    """The accuracy after a removal.

    `share` is how much of the lead over chance goes, and `p` is a one-sided paired test that any does.
    """

    accuracy: float
    share: float
    p: float


class SubjectChecks(BaseModel):
    """A subject's accuracy, also with only one window or one set of electrodes left, and their ERD."""

    accuracy: float
    windows: dict[str, float]
    electrodes: dict[str, float]
    erd_p: float | None = None
    erd: dict[str, Any] | None = None


class Losses(BaseModel):
    """The decoders' accuracy on their held-out trials, and what they lose without each band and each region."""

    accuracy: float
    permutation: Permutation
    bands: dict[str, Loss]
    regions: dict[str, Loss]

    def judge(self) -> tuple[Verdict, str]:
        """The verdict, and its reason in plain words. The first rule that holds decides."""
        if self.permutation.p >= SHUFFLE_ALPHA:
            return "chance", f"An accuracy of {self.accuracy:.2f} could be chance, so there is nothing to explain."
        rhythms = self.bands[MOTOR_BAND]
        others = self.bands[OTHER_BANDS]
        falls = f"accuracy falls from {self.accuracy:.2f} to"
        chance = f"Chance is {self.permutation.mean:.2f}."
        # Any change costs a decoder that was merely lucky, so what lies outside the band must be enough by itself too.
        if others.share >= MUCH and others.p < ALPHA and rhythms.accuracy > self.permutation.threshold:
            worst = max(self.bands.keys() - {MOTOR_BAND, OTHER_BANDS}, key=lambda name: self.bands[name].share)
            return "confounded", (
                f"The score is not from motor rhythms alone. With only 8-30 Hz left, {falls} {others.accuracy:.2f}."
                f" {chance} Outside that band, the decoders rely most on {_BANDS[worst]}, {_USUAL_CAUSES[worst]}."
            )
        cortex = self.regions.get(MOTOR_REGION, Loss(accuracy=self.accuracy, share=0, p=1))
        for name, loss in self.regions.items():
            if name != MOTOR_REGION and loss.share >= max(MUCH, cortex.share) and loss.p < ALPHA:
                return "confounded", (
                    f"The score is not from the motor cortex alone. Without the {name} electrodes, {falls}"
                    f" {loss.accuracy:.2f}. Without the motor electrodes it is {cortex.accuracy:.2f}. {chance}"
                )
        if rhythms.share >= MOST and cortex.share >= MOST and others.share < MUCH:
            return "motor", (
                f"The score comes from 8-30 Hz activity over the motor cortex. Without that band, {falls}"
                f" {rhythms.accuracy:.2f}, and without the motor electrodes to {cortex.accuracy:.2f}. {chance}"
            )
        return "inconclusive", "The decoders beat chance, but no removal shows how. More trials may settle it."

    @property
    def table(self) -> pd.DataFrame:
        """The `accuracy` with the whole `signal` and after each removal, and the `p` that anything was lost."""
        rows = [("Whole signal", self.accuracy, np.nan)]
        for name, loss in self.bands.items():
            signal = "With only 8-30 Hz" if name == OTHER_BANDS else f"Without {_BANDS[name]}"
            rows.append((signal, loss.accuracy, loss.p))
        rows += [(f"Without the {name} electrodes", loss.accuracy, loss.p) for name, loss in self.regions.items()]
        return pd.DataFrame(rows, columns=["signal", "accuracy", "p"])


class Audit(Losses, AuditHeading):
    """An audit's verdict with its evidence. `controls` are the accuracies of simple models on the same trials."""

    format: Literal[1]
    sentence: str
    caveat: str
    controls: dict[str, float]
    subjects: dict[str, SubjectChecks]

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The audit in a run's folder."""
        return storage.read_json(folder / AUDIT, cls)

    def __getitem__(self, field: str) -> Any:
        """A field as plain data, as in `audit.json`."""
        return self.model_dump(exclude_unset=True)[field]

    def __str__(self) -> str:
        return " ".join(
            filter(None, [f"Verdict: {self.verdict}.", self.sentence, self.describe_coverage(), self.caveat])
        )

    def describe_coverage(self) -> str:
        """Return a sentence that says how many folds were audited, or an empty string if all were."""
        return "Only {} of the run's {} folds were audited.".format(*self.fold_counts) if self.fold_counts else ""

    def figure(self) -> Figure:
        """The accuracy that is left after each removal and what is lost, beside the accuracy of the controls."""
        table = self.table
        figure, grid = plots.panels(
            plots.PAGE_WIDTH, 1.2 + 0.25 * len(table), columns=2, sharex=True, gridspec_kw={"wspace": 0.08}
        )
        removals, controls = grid.flat
        kept = table["accuracy"].clip(lower=self.permutation.mean).clip(upper=self.accuracy)
        removals.barh(table.index, self.accuracy - kept, _BAR, kept, color=plots.ORANGE, label="Lost", zorder=2)
        self._draw_bars(removals, dict(zip(table["signal"], table["accuracy"], strict=True)), plots.BLUE)
        removals.set_title("The decoders", size=10, weight="bold")
        self._draw_bars(
            controls, {name[0].upper() + name[1:]: each for name, each in self.controls.items()}, plots.GREY
        )
        controls.set_title("Controls: one thing alone", size=10, weight="bold")
        controls.set_ylim(removals.get_ylim())
        plots.legend_above(figure)
        return figure

    def _draw_bars(self, axes: Axes, accuracies: dict[str, float], colour: str) -> None:
        """Bars that start at chance, with their values in a column on the right."""
        chance = self.permutation.mean
        places = range(len(accuracies))
        axes.axvspan(0, self.permutation.threshold, color=plots.PALE, label="Could be chance")
        axes.barh(places, np.subtract(list(accuracies.values()), chance), _BAR, chance, color=colour, zorder=2)
        axes.axvline(chance, label="Chance", **plots.CHANCE_LINE)
        for place, accuracy in enumerate(accuracies.values()):
            axes.text(1.02, place, f"{accuracy:.2f}", va="center", size=9, transform=axes.get_yaxis_transform())
        axes.set_yticks(places, list(accuracies), size=9)
        everything = [chance, self.permutation.threshold, *self.table["accuracy"], *self.controls.values()]
        limits = max(0, min(everything) - 0.03), min(1, max(everything) + 0.03)
        axes.set(xlabel="Accuracy", xlim=limits, ylim=(len(places) - 0.5, -0.5))
