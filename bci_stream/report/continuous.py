"""The parts of a report on decoding without cues: its scores, their trade-off, and the evidence over time."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bci_models.base import Array
from bci_stream.decoder.pseudo_online import ATTEMPT_S, IDLE, THRESHOLDS, Scores, found_at_random
from bci_stream.decoder.scores import mean_interval
from bci_stream.dsp.events import REST
from bci_stream.report import plots
from bci_stream.report.page import Page, Tile

_MOST_PANELS = 8
_MOST_POINTS = 1500


@dataclass(frozen=True)
class _Measure:
    """How a score is named and written, and the most that it can be."""

    title: str
    form: str
    most: float = np.inf


_MEASURES = {
    "found": _Measure("Attempts found", "{:.0%}", 1),
    "found_at_random": _Measure("Found at random", "{:.0%}", 1),
    "right_label": _Measure("Right movement", "{:.0%}", 1),
    "false_per_minute": _Measure("False a minute", "{:.1f}"),
    "delay_s": _Measure("Delay in s", "{:.1f}"),
    "nmcc": _Measure("nMCC", "{:.2f}", 1),
    "bits_per_minute": _Measure("Bits a minute", "{:.1f}"),
}


class ContinuousScores:
    """The scores of several runs or people. `unit` says which, in the plural.

    The headline is that of the `whole`, if they were also scored together, or else their mean. Windows overlap and
    are no independent trials, so intervals are over these parts.
    """

    def __init__(self, parts: Mapping[str, Scores], unit: str, whole: Scores | None = None) -> None:
        self._parts = parts
        self._unit = unit
        self._whole = whole
        self.table = pd.DataFrame(list(parts.values()), list(parts), list(_MEASURES), float)
        """A row for each part, and a column for each score."""

    def estimate(self, name: str) -> tuple[float, float, float]:
        """A score and the ends of its 95% interval. What can't be measured is NaN."""
        values = self.table[name]
        value = dict(self._whole)[name] if self._whole else values.mean()
        low, high = np.clip(mean_interval(values.to_numpy()), 0, _MEASURES[name].most)
        return float(np.array(value, float)), float(low), float(high)

    def tiles(self) -> list[Tile]:
        """The large figures for the top of a page."""
        tiles = []
        for name in "found", "false_per_minute", "delay_s", "nmcc":
            value, low, high = self.estimate(name)
            note = f"95% interval {_written(name, low)} to {_written(name, high)}" if np.isfinite(low) else ""
            if np.isfinite(value):
                tiles.append(Tile(_MEASURES[name].title, _written(name, value), note))
        return tiles

    @property
    def sentences(self) -> list[str]:
        """The result in words, beside what chance would give."""
        values = {name: self.estimate(name)[0] for name in _MEASURES}
        words = {name: _written(name, value) for name, value in values.items()}
        sentences = []
        if words["found"] and words["false_per_minute"]:
            sentences.append(
                "The decoder found {found} of the attempts, with {false_per_minute} false activations in a minute of"
                " idle time. A detector that fired as often, but at random, would find {found_at_random}."
            )
        if words["delay_s"]:
            sentences.append(
                "An activation typically came {delay_s} s after the cue. It named the cued movement in {right_label} of"
                " the attempts that were found. The nMCC is {nmcc}, where chance is 0.50, and the information transfer"
                " rate is {bits_per_minute} bits a minute."
            )
        return [sentence.format_map(words) for sentence in sentences]

    def trade_off(self) -> Figure:
        """Attempts found against false activations, for thresholds around the one that was used."""
        names = {"xlabel": "False activations a minute", "ylabel": "Attempts found", "ylim": (0, 1.02)}
        figure, grid = plots.panels(6.4, 3.2, subplot_kw=names)
        axes = grid[0, 0]
        curves = np.array([_curve(part) for part in self._parts.values()])
        if len(curves) > 1:
            axes.plot(*curves.transpose(1, 2, 0), color=plots.GREY, alpha=0.35, linewidth=0.7)
        rates, found = _curve(self._whole) if self._whole else np.ma.masked_invalid(curves).mean(axis=0).filled(np.nan)
        used = THRESHOLDS.index(1.0)
        axes.plot(rates, found, ".-", color=plots.BLUE, label="Other thresholds")
        axes.plot(rates[used], found[used], "o", color=plots.ORANGE, markersize=8, label="As it ran", clip_on=False)
        everywhere = np.linspace(0, 1.15 * max(1.0, *np.nan_to_num(rates)))
        axes.plot(everywhere, list(map(found_at_random, everywhere)), label="At random", **plots.CHANCE_LINE)
        axes.set_xlim(0, everywhere[-1])
        axes.yaxis.set_major_formatter("{x:.0%}")
        plots.legend_above(figure)
        return figure

    def add_result(self, page: Page) -> None:
        """Add the sentences and the trade-off to a page."""
        page.text("Result", *self.sentences)
        if self.table["found"].count():
            caption = "A lower threshold finds more attempts, and gives more false activations."
            if len(self.table) > 1:
                caption += f" Each grey line is one of the {len(self.table)} {self._unit}, and intervals are over them."
            page.figure("", self.trade_off(), caption, "trade_off")

    def add_table(self, page: Page) -> None:
        """Add the scores of each part to a page."""
        table = pd.DataFrame({"": list(self._parts), "Attempts": [each["n_attempts"] for each in self._parts.values()]})
        for name, measure in _MEASURES.items():
            table[measure.title] = [_written(name, value) for value in self.table[name]]
        page.text(f"Each of the {self._unit}", table=table)


def timeline(moments: pd.DataFrame, activations: pd.DataFrame, cues: pd.DataFrame) -> Figure:
    """The evidence over time in the first few recordings, from a session's three tables."""
    names = list(dict.fromkeys(moments["recording"]))[:_MOST_PANELS]
    figure, grid = plots.panels(plots.PAGE_WIDTH, 0.8 + 0.95 * len(names), len(names), sharex=True, sharey=True)
    for axes, name in zip(grid.flat, names, strict=True):
        _draw_evidence(axes, *(table[table["recording"] == name] for table in (moments, activations, cues)))
        if len(names) > 1:
            axes.set_title(plots.as_text(name), loc="left", size=8, pad=2)
    figure.supxlabel("Minutes", size=10)
    figure.supylabel("Evidence", size=10)
    plots.legend_above(figure)
    return figure


def _draw_evidence(axes: Axes, moments: pd.DataFrame, activations: pd.DataFrame, cues: pd.DataFrame) -> None:
    """A long recording is thinned to its peaks, since those are what activates."""
    step = -(-len(moments) // _MOST_POINTS)
    peaks = moments[["time_s", "evidence"]].groupby(np.arange(len(moments)) // step).max()
    axes.plot(peaks["time_s"] / 60, peaks["evidence"].clip(-0.5, 2.2), color=plots.BLUE, linewidth=0.7)
    axes.axhline(1, label="Threshold", **plots.CHANCE_LINE)
    onsets_s = cues["onset_s"][~cues["label"].isin([REST, IDLE])]
    if len(onsets_s):
        spans = [((onset_s + ATTEMPT_S[0]) / 60, np.ptp(ATTEMPT_S) / 60) for onset_s in onsets_s]
        axes.broken_barh(spans, (-0.6, 3.3), color=plots.COLOURS[2], alpha=0.18, linewidth=0, label="Cued attempt")
    heights = np.full(len(activations), 2.45)
    axes.plot(activations["time_s"] / 60, heights, "v", color=plots.ORANGE, markersize=4.5, label="Activation")
    axes.set(ylim=(-0.6, 2.7), yticks=(0, 1, 2), xmargin=0.005)


def _curve(scores: Scores) -> Array:
    """The false rates and the shares found, as (2, thresholds)."""
    return np.array([(point["false_per_minute"], point["found"]) for point in scores["trade_off"]], float).T


def _written(name: str, value: float) -> str:
    return _MEASURES[name].form.format(value) if np.isfinite(value) else ""
