"""The report of a study: the paper's tables and figures, drawn from our results."""

import glob
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from bci_models.base import UserError
from bci_offline.cell import Cell
from bci_offline.reports.erd import People, add_erd
from bci_offline.studies.grid import AXES
from bci_offline.studies.results import Result
from bci_stream.dsp.channels import CHANNEL_SETS
from bci_stream.recordings.datasets import open_dataset
from bci_stream.recordings.recording import Dataset
from bci_stream.report import plots, wording
from bci_stream.report.page import REPORT, Page

HEALTHY = "S008"  # the paper's reference
_SETTINGS = (*AXES, "classes", "tested_on", "montage")
_ONLY_IN_FILES = ("runs", "balanced_accuracy", "f1_weighted")


def write_study_report(name: str, results: Sequence[Result], folder: Path) -> Path:
    """Write `report.html` and `figures/` into a study's folder, and return the report."""
    page = Page(f"Study: {name}", _caveat(results))
    page.text(
        "How to read this",
        "`accuracy` is a mean over the folds, and `chance` is the share of the commonest class. `difference` is from"
        " the first row that differs in one setting, with its 95% interval and a paired t-test over subjects. One"
        " person's runs get McNemar's exact test over their trials, and no interval. The tests are not corrected for"
        " their number. `all_trials` includes the trials that the dataset rejected.",
        "The paper's figure is shown only for the same whole cohort, model, pretrained weights and recipe. A score"
        " doesn't show that a decoder reads motor imagery. To find that out, run `bci-offline audit` on a cell's"
        " folder in `runs/cells`.",
    )
    sets = _montages([cell for result in results for cell in result.cells])
    sets |= {name.upper(): names for name, names in CHANNEL_SETS.items()}
    page.figure("Montages (figure 1)", plots.montages(sets), name="montages")
    for result in results:
        page.text(result.analysis.title or result.analysis.name)
        page.warn(*(f"Failed: {problem}" for problem in result.problems))
        if len(result.table):
            _add_result(page, result)
    return page.save(folder / REPORT)


def _caveat(results: Sequence[Result]) -> str:
    caveats = [each for result in results for each in result.table.get("caveat", []) if isinstance(each, str)]
    return "; ".join(sorted({part for each in caveats for part in each.split("; ")}))


def _montages(cells: Sequence[Cell]) -> dict[str, tuple[str, ...]]:
    """The electrodes of each dataset's first recording."""
    montages = {}
    for cell in {cell.dataset: cell for cell in cells}.values():
        dataset = open_dataset(cell.dataset, cell.data, cell.setup)
        first = dataset.subjects(cell.subjects)[0]
        montages[dataset.name] = dataset.recordings(first)[0].start.channels
    return montages


def _add_result(page: Page, result: Result) -> None:
    """Settings that all rows share stand once, above the table."""
    settings = [axis for axis in _SETTINGS if axis in result.table]
    table = result.table.drop(columns=list(_ONLY_IN_FILES), errors="ignore")
    table[settings] = table[settings].map(_setting)
    varying = [axis for axis in settings if table[axis].nunique() > 1]
    shared = [axis for axis in settings if axis not in varying]
    same = ", ".join(f"{axis} {table[axis].iloc[0]}" for axis in shared)
    if "caveat" in table and table["caveat"].nunique(dropna=False) == 1:  # it stands at the top of the page
        shared.append("caveat")
    page.text("", f"In every row: {same}.", table=table.drop(columns=shared))
    names = [", ".join(filter(None, row)) or table.loc[0, "model"] for row in table[varying].to_numpy()]
    accuracies = result.accuracies.set_axis(names, axis="columns")
    name = result.analysis.name
    if len(table) > 1:
        caption = "Each point is a subject. The black mark is their mean, with its 95% interval."
        page.figure("", plots.subject_points(accuracies, table["chance"].tolist()), caption, name)
    if (table["cv"] == "loso").all():
        series = {str(column): values.tolist() for column, values in accuracies.items()}
        bars = plots.accuracy_bars(accuracies.index.tolist(), series, result.chances[accuracies.index].tolist())
        page.figure("", bars, "Each subject's accuracy.", f"{name}_subjects")
    if result.analysis.tail:
        _add_tail(page, result.accuracies[0].dropna().sort_values(kind="stable"), result.cells[0], name)


def _setting(value: object) -> str:
    """A setting as it was asked for. A dataset that is a folder goes by the folder's name."""
    if pd.isna(value):
        return ""
    return f"{value:g}" if isinstance(value, float) else Path(str(value)).name


def _add_tail(page: Page, ranked: pd.Series, cell: Cell, name: str) -> None:
    """The lowest scorers, and their ERD beside that of others."""
    dataset = open_dataset(cell.dataset, cell.data, cell.setup)
    page.text(
        "The low-performing tail",
        f"The median is {ranked.median():.3f}, and scores range from {ranked.min():.3f} to {ranked.max():.3f}."
        f" Of {len(ranked)} subjects, {(ranked > 0.9).sum()} are above 0.9 and {(ranked < 0.7).sum()} are below 0.7."
        f" The lowest are {wording.listed(ranked.index[:2])}.",
    )
    try:
        add_erd(page, "ERD of matched pairs (figure 5)", _matched_pairs(ranked, dataset), f"{name}_erd_pairs")
        add_erd(page, "ERD at three levels (figure 6)", _three_levels(ranked, dataset, cell.data), f"{name}_erd_levels")
    except UserError as error:
        page.text("ERD", f"It can't be shown: {error}")


def _matched_pairs(ranked: pd.Series, dataset: Dataset) -> People:
    """The two lowest scorers, each beside the better half's most similar person by clinical fields."""
    better = list(ranked.index[max(2, len(ranked) // 2) :][::-1])
    chosen: list[str] = []
    for subject in ranked.index[:2]:
        fields = dataset.clinical(dataset.subjects([subject])[0]).items()
        likeness = {other: len(fields & dataset.clinical(other).items()) for other in better if other not in chosen}
        chosen.append(subject)
        if likeness:
            chosen.append(max(likeness, key=likeness.__getitem__))
    return {f"{subject} ({ranked[subject]:.2f})": (dataset, subject) for subject in chosen}


def _three_levels(ranked: pd.Series, dataset: Dataset, data: Path) -> People:
    """The paper's healthy person, if their files are there, and the highest and the lowest scorer."""
    people = {}
    if glob.glob(f"**/{HEALTHY}R04.edf", root_dir=data, recursive=True):
        people[f"Healthy: {HEALTHY}"] = open_dataset("eegmmidb", data), HEALTHY
    people[f"Highest: {ranked.index[-1]}"] = dataset, ranked.index[-1]
    people[f"Lowest: {ranked.index[0]}"] = dataset, ranked.index[0]
    return people
