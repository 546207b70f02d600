"""Figures of ERD. They take tables like `Erd.table`, and give colour only to a change that is clear."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from bci_stream.report import plots, wording

LIMIT_PERCENT = 60
COLOURS_EXPLAINED = (
    "Blue is a clear fall in power, as imagery causes over the opposite side of the brain. Red is a clear rise. Grey"
    " could be chance, or is no larger than in the rest trials."
)
INTERVALS_EXPLAINED = "The 95% intervals hold for all of a panel's imagery cells together."


def erd_maps(people: Mapping[str, pd.DataFrame]) -> Figure:
    """A panel for each person, two to a row, with the ERD and its interval for each cue, rhythm and electrode."""
    n_rows = -(-len(people) // 2)
    most_cues = max(table["label"].nunique() for table in people.values())
    width = plots.PAGE_WIDTH if len(people) > 1 else 5.2
    figure, grid = plots.panels(width, n_rows * (0.55 + 0.66 * most_cues), n_rows, min(len(people), 2))
    for axes, (name, table) in zip(grid.flat, people.items(), strict=False):
        _draw_cells(axes, table.set_index(["label", "rhythm", "electrode"]))
        axes.set_title(plots.as_text(name), size=10, weight="bold")
    for axes in grid.flat[len(people) :]:
        axes.remove()
    return figure


def erd_strip(table: pd.DataFrame) -> Figure:
    """One person's cells with the cues side by side, to fit on a page with much else."""
    cues = table.groupby("label", sort=False)
    figure, grid = plots.panels(min(plots.PAGE_WIDTH, 3.2 * len(cues)), 1.4, columns=len(cues), sharey=True)
    for axes, (label, cells) in zip(grid.flat, cues, strict=True):
        _draw_cells(axes, cells.set_index(["rhythm", "electrode"]))
        axes.set_title(plots.as_text(wording.cue_name(str(label))), size=10)
    return figure


def erd_heads(table: pd.DataFrame, central: pd.DataFrame) -> Figure:
    """A head for each cue and rhythm. One is faded unless it has a clear change, here or in the `central` table.

    The few central electrodes are tested apart, as a test over a whole cap is much stricter.
    """
    heads = table.groupby(["label", "rhythm"], sort=False)
    figure, grid = plots.panels(min(plots.PAGE_WIDTH, 1.1 + 2.3 * len(heads)), 2.4, columns=len(heads))
    clear = pd.concat([table, central]).query("clear")
    limit = float(np.clip(table["percent"].abs().max(), 30, LIMIT_PERCENT))
    for axes, ((label, rhythm), cells) in zip(grid.flat, heads, strict=True):
        own = clear[(clear["label"] == label) & (clear["rhythm"] == rhythm)]
        marked = cells["electrode"].isin(own["electrode"]).to_numpy()
        image = plots.draw_on_head(axes, cells["electrode"].tolist(), cells["percent"].to_numpy(), marked, limit)
        title = f"{wording.cue_name(str(label))}, {rhythm}"
        if own.empty:
            image.set_alpha(0.2)
            title += "\n(not clear)"
        axes.set_title(plots.as_text(title), size=10)
    scale = ScalarMappable(Normalize(-limit, limit), plots.DIVERGING)
    figure.colorbar(scale, ax=grid, label="Change in power (%)", shrink=0.7, fraction=0.03, pad=0.02)
    return figure


def _draw_cells(axes: Axes, cells: pd.DataFrame) -> None:
    """The last level of the index gives the columns, and the others the rows."""
    rows = list(dict.fromkeys(key[:-1] for key in cells.index))
    electrodes = list(dict.fromkeys(key[-1] for key in cells.index))
    coloured = np.full((len(rows), len(electrodes)), np.nan)
    for key, cell in zip(cells.index, cells.to_dict("records"), strict=True):
        row = rows.index(key[:-1])
        column = electrodes.index(key[-1])
        colour = plots.GREY
        if cell["clear"]:
            coloured[row, column] = cell["percent"]
            colour = "white" if abs(cell["percent"]) > 0.55 * LIMIT_PERCENT else "black"
        value = f"{wording.signed(cell['percent'])}%" if np.isfinite(cell["percent"]) else "no signal"
        axes.text(column, row - 0.14, value, ha="center", va="center", color=colour, size=10)
        if np.isfinite(cell["low"]):
            interval = wording.change_interval(cell["low"], cell["high"])
            axes.text(column, row + 0.27, interval, ha="center", va="center", color=colour, size=7.5)
    axes.set_facecolor(plots.PALE)
    axes.set_xticks(range(len(electrodes)), electrodes)
    axes.set_yticks(range(len(rows)), [plots.as_text(", ".join(row)) for row in rows])
    axes.hlines(np.arange(1, len(rows)) - 0.5, -0.5, len(electrodes) - 0.5, color="white", linewidth=2)
    axes.vlines(np.arange(1, len(electrodes)) - 0.5, -0.5, len(rows) - 0.5, color="white", linewidth=2)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    scale = Normalize(-LIMIT_PERCENT, LIMIT_PERCENT)
    axes.imshow(coloured, plots.DIVERGING, scale, aspect="auto", interpolation="nearest")
