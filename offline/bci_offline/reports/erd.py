"""The ERD of several people, side by side and as a group, with what their files say of them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bci_models.base import UserError
from bci_stream import storage
from bci_stream.decoder.scores import mean_interval
from bci_stream.dsp.erd import (
    CELL,
    CENTRAL,
    ERD_FILE,
    OPPOSITE,
    PAPER_BASELINE_S,
    PAPER_TASK_S,
    TASK_S,
    Erd,
    Span,
    add_span_columns,
    choose_baseline,
    describe_spans,
    estimate_idle_s,
    joint_alpha,
    measure_erd,
)
from bci_stream.dsp.events import REST
from bci_stream.dsp.monitor import RHYTHMS_HZ
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.datasets import DATA, Data, open_subject
from bci_stream.recordings.recording import Dataset, Recording
from bci_stream.report import erd_plots, plots, wording
from bci_stream.report.page import REPORT, Page

People = Mapping[str, tuple[Dataset, str]]
"""Each person's dataset and their name in it, under the name to show."""
GROUP = "Group mean"


def erd_of(
    recordings: Sequence[Recording],
    task_s: Span = TASK_S,
    baseline_s: Span | None = None,
    electrodes: Sequence[str] | None = CENTRAL,
) -> Erd | None:
    """The ERD of one person's left, right and rest trials, or None without a clean trial of a hand.

    `baseline_s` defaults to `choose_recordings_baseline(recordings)`.
    """
    baseline_s = baseline_s or choose_recordings_baseline(recordings)
    events = (event for each in recordings for event in each.events((*OPPOSITE, REST), each.raw.n_times, electrodes))
    erd = measure_erd(events, task_s, baseline_s, electrodes)
    return erd if erd and erd.cues != [REST] else None


def choose_recordings_baseline(recordings: Sequence[Recording], imagery_s: float | None = None) -> Span:
    """Return the default baseline that fits between these recordings' trials, whose imagery lasts `imagery_s`."""
    imagery_s = imagery_s or min((each.imagery_s for each in recordings if each.imagery_s), default=None)
    idle_s = estimate_idle_s((each.cues for each in recordings), imagery_s)
    leads_s = [lead_s for each in recordings for lead_s in _list_leads_s(each)]
    return choose_baseline(min(idle_s, float(np.median(leads_s or [np.inf]))))


def _list_leads_s(recording: Recording) -> list[float]:
    """Return how much unbroken signal precedes each cue. Epochs have only what was cut with them."""
    first_samples = np.append(0, [] if recording.skipped is None else np.flatnonzero(recording.skipped)).astype(int)
    starts_s = (
        first_samples / recording.start.rate_hz if recording.stamps_s is None else recording.stamps_s[first_samples]
    )
    return [cue.time_s - starts_s[starts_s <= cue.time_s].max(initial=starts_s[0]) for cue in recording.cues]


def usual_window(datasets: Iterable[Dataset], task_s: Span = TASK_S) -> Span:
    """Return `task_s`, which ends sooner where a dataset's imagery does."""
    end_s = min([task_s[1], *(each.imagery_s for each in datasets if each.imagery_s)])
    return min(task_s[0], max(0.0, end_s - 0.5)), end_s


class ErdComparison:
    """Several people's ERD at C3, Cz and C4, as tables and figures. With two or more, it has their mean too."""

    def __init__(self, people: People, task_s: Span | None = None, baseline_s: Span | None = None) -> None:
        self.people = people
        self.task_s = task_s or usual_window(dataset for dataset, _ in people.values())
        self.baseline_s = baseline_s or max(
            choose_recordings_baseline(dataset.recordings(subject), dataset.imagery_s)
            for dataset, subject in people.values()
        )
        self.erds: dict[str, Erd] = {}
        self.caveats: dict[str, str] = {}
        for name, (dataset, subject) in people.items():
            recordings = dataset.recordings(subject)
            erd = erd_of(recordings, self.task_s, self.baseline_s)
            if not erd:
                raise UserError(
                    f"{name} has no clean left or right trial at C3, Cz or C4. `bci-offline inspect` shows what it has."
                )
            self.erds[name] = erd
            self.caveats[name] = storage.caveats(any(each.simulated for each in recordings), False)

    @property
    def caveat(self) -> str:
        """The label of simulated data, if anyone's is."""
        return max(self.caveats.values())

    @cached_property
    def cells(self) -> dict[str, pd.DataFrame]:
        """Each person's `Erd.table`, after that of the group."""
        tables = {name: erd.table for name, erd in self.erds.items()}
        if len(tables) == 1:
            return tables
        return {GROUP: add_span_columns(_together(list(tables.values())), self.task_s, self.baseline_s)} | tables

    @property
    def table(self) -> pd.DataFrame:
        """A row for each person, hand and rhythm, and a column for each electrode, with its interval."""
        rows = []
        for name, erd in self.erds.items():
            imagery = erd.table[erd.table["label"] != REST]
            for (hand, rhythm), cells in imagery.groupby(["label", "rhythm"], sort=False):
                row = {"subject": name, "hand": hand, "rhythm": rhythm}
                row |= dict(zip(cells["electrode"], cells["percent"], strict=True))
                row |= {"n_trials": cells["n_trials"].iloc[0], "hands_differ_p": erd.hands_differ_p}
                row["caveat"] = self.caveats[name]
                for cell, column in product(cells.to_dict("records"), ("low", "high", "clear")):
                    row[f"{cell['electrode']}_{column}"] = cell[column]
                rows.append(row)
        return add_span_columns(pd.DataFrame(rows), self.task_s, self.baseline_s)

    @property
    def in_words(self) -> pd.DataFrame:
        """The cells as text to read. A star marks a clear change."""
        cells = pd.concat(self.cells, names=["subject"]).reset_index("subject").rename(columns={"label": "cue"})
        cells["text"] = [_in_words(*cell) for cell in cells[["percent", "low", "high", "clear"]].to_numpy()]
        keys = ["subject", "cue", "rhythm", "n_trials"]
        wide = cells.pivot_table("text", keys, "electrode", aggfunc="first", sort=False, fill_value="")
        return wide.reset_index().rename_axis(columns=None).rename(columns={"n_trials": "trials"})

    @property
    def method(self) -> str:
        """How the figures were computed, for a paper's methods section."""
        sentences = [
            "ERD is the change in mean power from a baseline to a window, in percent.",
            describe_spans(self.task_s, self.baseline_s),
            "Power in the mu (8-13 Hz) and beta (13-30 Hz) bands was estimated by Welch's method in half-second"
            " segments, and averaged over clean trials before dividing. A person's intervals are jackknife"
            " t-intervals over trials, Bonferroni-corrected over hands, rhythms and electrodes. A change counts as"
            " clear if its interval leaves out zero and, where there are rest trials, if it exceeds the change in"
            " those by a one-sided t-test with the same correction. Rest trials whose baseline overlapped the"
            " window of a movement were left out.",
        ]
        if len(self.erds) > 1:
            sentences.append(f"The group mean and its intervals are over the {len(self.erds)} people.")
        return " ".join(sentences)

    def maps(self) -> Figure:
        """The ERD and its interval for each cue, rhythm and electrode, with a panel for the group and each person."""
        return erd_plots.erd_maps(self.cells)

    def time_course(self) -> Figure:
        """ERD against time, with 95% intervals: over people for a group, and over trials for one person."""
        cells = next(iter(self.cells.values()))
        labels = list(dict.fromkeys(cells["label"]))
        electrodes = list(dict.fromkeys(cells["electrode"]))
        size = 1.2 + 2.4 * len(electrodes), 0.8 + 1.6 * len(labels)
        figure, grid = plots.panels(*size, len(labels), len(electrodes), sharex=True, sharey=True)
        for (row, column), axes in np.ndenumerate(grid):
            self._draw_course(axes, labels[row], electrodes[column])
            axes.axvspan(*self.baseline_s, color=plots.PALE, zorder=0, label="Baseline")
            axes.axvline(0, color=plots.GREY, linewidth=1)
            axes.axhline(0, **plots.CHANCE_LINE)
            axes.set_title(f"{wording.cue_name(labels[row])}, {electrodes[column]}", size=10)
        low, high = grid[0, 0].get_ylim()
        grid[0, 0].set_ylim(max(low, -100), min(high, 200))
        figure.supxlabel("Time from the start of imagery (s)", size=10)
        figure.supylabel("Change in power (%)", size=10)
        plots.legend_above(figure)
        return figure

    def topography(self) -> Figure:
        """The ERD at every electrode on a head, of the group or the one person. It reads the recordings again."""
        erds = [
            erd_of(dataset.recordings(subject), self.task_s, self.baseline_s, electrodes=None)
            for dataset, subject in self.people.values()
        ]
        tables = [erd.table for erd in erds if erd]
        if not tables:
            raise UserError("No trial is clean at all electrodes. `bci-offline inspect` shows which are bad.")
        table = _together(tables) if len(tables) > 1 else tables[0]
        return erd_plots.erd_heads(table[table["label"] != REST], next(iter(self.cells.values())))

    def _draw_course(self, axes: Axes, label: str, electrode: str) -> None:
        erds = [erd for erd in self.erds.values() if label in erd.cues and electrode in erd.channels]
        # (people, the ERD and its two bounds, rhythms, times)
        courses = np.array([np.array(erd.over_time(label))[..., erd.channels.index(electrode)] for erd in erds])
        for index, rhythm in enumerate(RHYTHMS_HZ):
            if len(erds) > 1:
                plots.draw_mean(axes, erds[0].times_s, courses[:, 0, index], index, rhythm)
            elif erds:
                plots.draw_band(axes, erds[0].times_s, courses[0, :, index], index, rhythm)


def compare_erd(
    people: Data,
    task_s: Span | None = None,
    baseline_s: Span | None = None,
    *,
    data: Path | str = DATA,
    setup: Setup | None = None,
) -> ErdComparison:
    """Measure the ERD of one person or a group. Times count from the start of imagery.

    `people` is a subject such as `eegmmidb/S007`, a path, or a list of those. It may also be one person's MNE objects,
    or a mapping from names to any of these. `task_s` defaults to (0.5, 2.5), and `baseline_s` to (-3, -1), or to a
    later one where the trials are too close together for that.
    """
    if not isinstance(people, Mapping):
        sources = people if isinstance(people, list | tuple) else [people]
        is_named = all(isinstance(source, str | Path) for source in sources)
        people = {str(source): source for source in sources} if is_named else {"One person": people}
    if not people:
        raise UserError("There is nobody to measure. Give a subject, a path or a recording.")
    opened = {str(name): open_subject(source, Path(data), setup) for name, source in people.items()}
    return ErdComparison(opened, task_s, baseline_s)


def add_erd(page: Page, heading: str, people: People, name: str) -> None:
    """Add those people's ERD to a page as the paper measured it, side by side, with their clinical fields."""
    task_s = usual_window((dataset for dataset, _ in people.values()), PAPER_TASK_S)
    tables = {person: erd.table for person, erd in ErdComparison(people, task_s, PAPER_BASELINE_S).erds.items()}
    caption = (
        f"The change in power from the paper's baseline. {describe_spans(task_s, PAPER_BASELINE_S)}"
        f" `bci-offline erd` uses an earlier baseline. {erd_plots.COLOURS_EXPLAINED}"
    )
    page.figure(heading, erd_plots.erd_maps(tables), f"{caption} {erd_plots.INTERVALS_EXPLAINED}", name)
    page.text("", table=clinical_table(people))


def clinical_table(people: People) -> pd.DataFrame:
    """What the files say of each person. It is empty if they say nothing."""
    fields = {name: dataset.clinical(subject) for name, (dataset, subject) in people.items()}
    return pd.DataFrame([{"subject": name} | own for name, own in fields.items() if own]).fillna("")


def write_erd_report(comparison: ErdComparison, out: Path | None) -> Path:
    """Write `erd.csv`, `cells.csv`, the figures and `report.html` into a new folder. Returns the report."""
    folder = storage.new_folder(out, "erd")
    caveat = comparison.caveat
    cells = pd.concat(comparison.cells, names=["subject"]).reset_index("subject")
    storage.write_table(folder / ERD_FILE, comparison.table)
    storage.write_table(folder / "cells.csv", cells.assign(caveat=caveat))
    whose = f"The mean of {len(comparison.erds)} people" if GROUP in comparison.cells else next(iter(comparison.erds))
    page = Page("Event-related desynchronisation (ERD)", caveat)
    page.text("Method", comparison.method)
    caption = f"{erd_plots.COLOURS_EXPLAINED} {erd_plots.INTERVALS_EXPLAINED}"
    page.figure("ERD", comparison.maps(), caption, "erd")
    caption = f"{whose}, in half-second segments, with a 95% interval for each time alone."
    page.figure("Time course", comparison.time_course(), caption, "time_course")
    try:
        caption = f"{whose}. The nose is up. Large dots mark clear changes, and a head without any is faded."
        page.figure("Topography", comparison.topography(), caption, "topography")
    except UserError as error:
        page.text("Topography", str(error))
    fields = clinical_table(comparison.people)
    if len(fields):
        page.text("Clinical fields", table=fields)
    page.fold("Values")
    page.text("", "In percent, with intervals. A star marks a clear change.", table=comparison.in_words)
    return page.save(folder / REPORT)


def _together(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The group's table: the mean over people, judged by the rule for one person with people in place of trials."""
    indexed = [table.set_index(CELL) for table in tables]
    percents = pd.concat([table["percent"] for table in indexed], axis="columns", ignore_index=True)
    group = percents.index.to_frame(index=False).assign(percent=percents.mean(axis="columns").to_numpy())
    alpha = joint_alpha(group["label"].tolist(), group["electrode"].tolist())
    group["low"], group["high"] = mean_interval(percents.to_numpy().T, alpha)
    group["n_trials"] = (
        pd.concat([table["n_trials"] for table in indexed], axis="columns").sum(axis="columns").to_numpy(int)
    )
    rest = percents.reindex([(REST, rhythm, electrode) for _, rhythm, electrode in percents.index])
    beyond_rest = np.sign(group["percent"].to_numpy()) * (percents.to_numpy() - rest.to_numpy()).T
    like_rest = mean_interval(beyond_rest, 2 * alpha)[0] <= 0  # false where too few people have rest trials
    group["clear"] = (group["low"] * group["high"] > 0) & (group["label"] != REST) & ~like_rest
    return group


def _in_words(percent: float, low: float, high: float, clear: bool) -> str:
    if np.isnan(percent):
        return "no signal"
    interval = f" ({wording.change_interval(low, high)})" if np.isfinite(low) else ""
    star = " *" if clear else ""
    return f"{wording.signed(percent)}{interval}{star}"
