"""What the reports' figures share: colours, axes and the head. No pyplot, so no screen is needed and no state left."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Circle
from scipy import interpolate, spatial

from bci_models.base import Array
from bci_stream.decoder.scores import mean_interval
from bci_stream.dsp.channels import is_electrode, place_on_head

COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00")  # Okabe and Ito's, safe for all eyes
BLUE, ORANGE = COLOURS[:2]
GREY = "#6B7682"
PALE = "#ECEEF0"
DIVERGING = "RdBu_r"
CHANCE_LINE: dict[str, Any] = {"color": GREY, "linestyle": "--", "linewidth": 1}
PAGE_WIDTH = 8.4
_POINTS: dict[str, Any] = {"fmt": "o", "color": BLUE, "markersize": 4.5, "elinewidth": 1}
_HEAD_LIMIT = 1.2
_ELECTRODE_REACH = 0.45


class _Figure(Figure):
    """A figure that a notebook shows, also before pyplot has been imported there."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def as_text(label: str) -> str:
    """A user's text, in a form that matplotlib doesn't read as a formula."""
    return label.replace("$", r"\$")


def panels(width: float, height: float, rows: int = 1, columns: int = 1, **options: Any) -> tuple[Figure, Array]:
    """A figure of that size in inches, and its (rows, columns) axes. `options` go to `Figure.subplots`."""
    figure = _Figure((width, height), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **options)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def accuracy_axes(width: float = PAGE_WIDTH, height: float = 3.0) -> tuple[Figure, Axes]:
    """A figure with one panel, for accuracies."""
    figure, grid = panels(width, height, subplot_kw={"ylim": (0, 1.03), "ylabel": "Accuracy"})
    return figure, grid[0, 0]


def draw_intervals(axes: Axes, x: Any, values: Any, lows: Any, highs: Any, **style: Any) -> None:
    """Points with vertical bars from `lows` to `highs`."""
    values, lows, highs = (np.asarray(each, float) for each in (values, lows, highs))
    axes.errorbar(x, values, np.abs([values - lows, highs - values]), **_POINTS | style)


def draw_band(axes: Axes, x: Array, curves: Array, index: int, label: str, **style: Any) -> None:
    """A line in the colour of that `index`, inside a band. `curves` holds the line and the band's two edges."""
    line, lows, highs = curves
    colour = COLOURS[index % len(COLOURS)]
    axes.fill_between(x, lows, highs, color=colour, alpha=0.18, linewidth=0)
    axes.plot(x, line, color=colour, label=label, **style)


def draw_mean(axes: Axes, x: Array, subjects: Array, index: int, label: str, **style: Any) -> None:
    """The mean of the (subjects, x) curves, inside the band of its 95% interval."""
    mean = np.ma.masked_invalid(subjects).mean(axis=0).filled(np.nan)
    draw_band(axes, x, np.array([mean, *mean_interval(subjects)]), index, label, **style)


def name_ticks(axes: Axes, names: Sequence[str]) -> None:
    """Label the places 0, 1, 2 and so on, slanted where the names would collide."""
    is_crowded = len(names) * max(map(len, names)) > 50
    slant: dict[str, Any] = {"rotation": 60, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    axes.set_xticks(range(len(names)), list(map(as_text, names)), size=min(9, 450 / len(names)), **slant)


def legend_above(figure: Figure) -> None:
    """One legend for the whole figure, with each label once."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    figure.legend(entries.values(), list(entries), loc="outside upper center", ncols=5, frameon=False, fontsize=9)


def accuracy_bars(names: Sequence[str], series: Mapping[str, Sequence[float]], chances: Sequence[float]) -> Figure:
    """A group of bars for each name, and a dashed line across each group at its own level of chance."""
    figure, axes = accuracy_axes(min(14, max(6, len(names) * (0.2 + 0.1 * len(series)))), 3.2)
    places = np.arange(len(names))
    width = 0.8 / len(series)
    for index, (label, values) in enumerate(series.items()):
        offset = (index + 0.5) * width - 0.4
        axes.bar(places + offset, values, width, label=as_text(label), color=COLOURS[index % len(COLOURS)])
    axes.hlines(chances, places - 0.5, places + 0.5, label="Chance", color="black", linestyle="--", linewidth=1)
    name_ticks(axes, names)
    legend_above(figure)
    return figure


def subject_points(accuracies: pd.DataFrame, chances: Sequence[float]) -> Figure:
    """For each column, every subject's accuracy as a point, and their mean with its 95% interval."""
    values = accuracies.to_numpy(float)
    places = np.arange(values.shape[1])
    figure, axes = accuracy_axes(min(PAGE_WIDTH, 2.5 + 0.9 * len(places)), 3.2)
    spread = np.linspace(-0.25, 0.05, len(values))[:, None]
    axes.plot((places + spread).ravel(), values.ravel(), "o", color=BLUE, alpha=0.45, markersize=3.5, mew=0)
    draw_intervals(axes, places + 0.2, accuracies.mean(), *mean_interval(values), color="black")
    axes.hlines(chances, places - 0.5, places + 0.5, label="Chance", **CHANCE_LINE)
    name_ticks(axes, list(map(str, accuracies.columns)))
    legend_above(figure)
    return figure


def montages(sets: Mapping[str, Sequence[str]]) -> Figure:
    """A head for each set of electrodes, with their names."""
    figure, grid = panels(min(14, 3.2 * len(sets)), 3.4, columns=len(sets))
    for axes, (name, channels) in zip(grid.flat, sets.items(), strict=True):
        _draw_outline(axes)
        axes.set_title(as_text(name))
        electrodes = list(filter(is_electrode, channels))
        for electrode, (x, y) in zip(electrodes, place_on_head(electrodes), strict=True):
            axes.add_patch(Circle((x, y), 0.085, color="#BFE0F5"))
            axes.text(x, y, electrode, ha="center", va="center", size=4.5)
    return figure


def draw_on_head(axes: Axes, electrodes: Sequence[str], values: Array, marked: Array, limit: float) -> AxesImage:
    """A smooth map of each electrode's value, from -`limit` in blue to `limit` in red. `marked` ones get a large dot.

    The map reaches only a little beyond the electrodes that have a value, since nothing is known further out.
    """
    _draw_outline(axes)
    places = place_on_head(electrodes)
    known = np.isfinite(values)
    steps = np.linspace(-_HEAD_LIMIT, _HEAD_LIMIT, 160)
    points = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    field = np.full(len(points), np.nan)
    if known.any():
        near = spatial.distance.cdist(points, places[known]).min(axis=1) < _ELECTRODE_REACH
        smooth = interpolate.RBFInterpolator(places[known], values[known], kernel="linear", smoothing=0.01)
        field[near] = smooth(points[near])
    extent = (-_HEAD_LIMIT, _HEAD_LIMIT, -_HEAD_LIMIT, _HEAD_LIMIT)
    image = axes.imshow(field.reshape(160, 160), DIVERGING, vmin=-limit, vmax=limit, origin="lower", extent=extent)
    radius = np.clip(np.hypot(*places.T).max(), 1.0, 1.12)
    image.set_clip_path(Circle((0, 0), radius, transform=axes.transData))
    axes.plot(*places.T, "o", color="black", markersize=1.5, mew=0)
    axes.plot(*places[marked].T, "o", color="black", markersize=4.5, mec="white", mew=0.5)
    return image


def _draw_outline(axes: Axes) -> None:
    """The head from above, with the nose up."""
    axes.set(aspect=1, xlim=(-_HEAD_LIMIT, _HEAD_LIMIT), ylim=(-_HEAD_LIMIT, _HEAD_LIMIT))
    axes.set_axis_off()
    axes.add_patch(Circle((0, 0), 1, fill=False, color=GREY))
    axes.plot([-0.1, 0, 0.1], [1, 1.12, 1], color=GREY, linewidth=1)
