"""A study's tables, with paired tests."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from bci_models.base import UserError
from bci_models.families import family_named
from bci_offline.cell import Cell
from bci_offline.comparison import hits_of, mcnemar
from bci_offline.evaluation import evaluate
from bci_offline.folds import person_named
from bci_offline.reports.scored import ScoredRun
from bci_offline.studies.grid import Analysis, Entry
from bci_offline.studies.running import Work, describe
from bci_offline.summary import MeanScores, Summary
from bci_stream import storage
from bci_stream.decoder.scores import METRICS, paired_test

# The paper's accuracies, by dataset, model, mode and what else differs from the five-fold default.
PAPER = {
    # Table I
    ("eegmmidb", "labram-base", "head", ""): 0.546,
    ("eegmmidb", "reve-base", "head", ""): 0.619,
    ("eegmmidb", "reve-large", "head", ""): 0.697,
    ("eegmmidb", "labram-base", "lora", ""): 0.822,
    ("eegmmidb", "reve-base", "lora", ""): 0.957,
    ("eegmmidb", "reve-large", "lora", ""): 0.948,
    ("uet175", "labram-base", "head", ""): 0.484,
    ("uet175", "reve-base", "head", ""): 0.495,
    ("uet175", "reve-large", "head", ""): 0.492,
    ("uet175", "labram-base", "lora", ""): 0.499,
    ("uet175", "reve-base", "lora", ""): 0.847,
    ("uet175", "reve-large", "lora", ""): 0.806,
    # Table II
    ("eegmmidb", "labram-base", "head", "asr"): 0.503,
    ("eegmmidb", "reve-base", "head", "asr"): 0.540,
    ("eegmmidb", "reve-large", "head", "asr"): 0.607,
    ("eegmmidb", "reve-base", "lora", "asr"): 0.896,
    ("uet175", "reve-base", "lora", "asr"): 0.719,
    # Leaving one subject out, with fewer channels, and with shorter windows
    ("uet175", "reve-base", "lora", "loso"): 0.952,
    ("uet175", "reve-base", "lora", "loso fc+c"): 0.948,
    ("uet175", "reve-base", "lora", "loso c"): 0.966,
    ("uet175", "reve-base", "lora", "loso 0-2.5"): 0.923,
    ("uet175", "reve-base", "lora", "loso 0.3-2.5"): 0.954,
    ("uet175", "reve-base", "lora", "loso 0.5-2.5"): 0.961,
    ("uet175", "reve-base", "lora", "loso 1-3"): 0.912,
    # Transfer to UET175
    ("eegmmidb", "reve-base", "lora", "0.5-2.5 padded"): 0.464,
}
Place = dict[str, object]
"""A row's settings, by the name of their column."""


@dataclass(frozen=True)
class Result:
    """One analysis. `accuracies` has a row for each subject and a column for each row of `table`.

    `chances` holds each subject's level of chance.
    """

    analysis: Analysis
    table: pd.DataFrame
    accuracies: pd.DataFrame
    chances: pd.Series
    cells: list[Cell]
    problems: list[str]


@dataclass(frozen=True)
class _Scored:
    """One seed of one row. `scores` are the summary's own or, after a transfer, those of one montage."""

    entry: Entry
    run: Path
    results: ScoredRun
    scores: MeanScores
    montage: str | None
    paper: float | None


def tabulate(entries: Sequence[Entry], works: Mapping[Cell, Work], folder: Path, device: str) -> list[Result]:
    """The result of each analysis. Its table is also written to `folder`."""
    analyses = defaultdict(list)
    for entry in entries:
        analyses[entry.analysis.name].append(entry)
    return [_result(own, works, folder, device) for own in analyses.values()]


def _result(entries: list[Entry], works: Mapping[Cell, Work], folder: Path, device: str) -> Result:
    analysis = entries[0].analysis
    problems = []
    by_place = defaultdict(list)
    for index, entry in enumerate(entries):
        try:
            for scored in _score(entry, works[entry.cell], folder / f"{analysis.name}-{index}", device):
                by_place[*_place(entry, scored.montage).values()].append(scored)
        except UserError as error:
            problems.append(f"{describe(entry)}: {error}")
    rows = list(by_place.values())
    places = pd.DataFrame([_place(seeds[0].entry, seeds[0].montage) for seeds in rows])
    table = places.join(pd.DataFrame(map(_means, rows)))
    accuracies = pd.DataFrame(dict(enumerate(map(_by_subject, rows))))
    if analysis.compare and rows:
        table = table.join(_paired_tests(rows, analysis.compare, accuracies))
    table = table.dropna(axis="columns", how="all")
    storage.write_table(folder / f"{analysis.name}.csv", table)
    chances = pd.DataFrame([seeds[0].results.subjects.set_index("subject")["chance"] for seeds in rows]).mean()
    return Result(analysis, table, accuracies, _by_person(chances), [seeds[0].entry.cell for seeds in rows], problems)


def _score(entry: Entry, work: Work, out: Path, device: str) -> list[_Scored]:
    """A cell's own scores or, where the analysis transfers, those of each montage on the other dataset."""
    if work.problems:
        raise UserError(" ".join(dict.fromkeys(work.problems)))
    assert work.run
    run = work.run.folder
    target = entry.analysis.evaluate_on
    if not target:
        results = ScoredRun(run)
        return [_Scored(entry, run, results, results.summary, None, _paper(entry, work, None, results.summary))]
    results = ScoredRun(evaluate(run, target, data=entry.cell.data, setup=entry.cell.setup, device=device, out=out))
    return [
        _Scored(entry, run, results, scores, montage, _paper(entry, work, montage, results.summary))
        for montage, scores in results.summary.montages.items()
    ]


def _place(entry: Entry, montage: str | None) -> Place:
    place = {axis: value for axis, value in entry.place.items() if axis != "seed"}
    for axis in "window", "band":
        if place[axis]:
            place[axis] = "{:g}-{:g}".format(*place[axis])
    return place | {
        "classes": ",".join(entry.cell.design.classes),
        "epochs": entry.cell.recipe.epochs,
        "tested_on": entry.analysis.evaluate_on,
        "montage": montage,
    }


def _means(seeds: list[_Scored]) -> dict[str, object]:
    """A row's figures, as means over its seeds."""
    first = seeds[0]
    table = pd.DataFrame([dict(each.scores) for each in seeds])
    with_rejected = [each.scores.all_trials.accuracy for each in seeds if each.scores.all_trials]
    summaries = [each.results.summary for each in seeds]
    labels = [label for each in seeds for label in each.results.summary.caveat_of(each.scores).split("; ")]
    caveats = list({label.rstrip("0123456789."): label for label in labels}.values())  # each seed has its own control
    if first.results.n_people == 1:
        caveats.append("ONE PERSON")
    row: dict[str, object] = {name: table[name].mean() for name in ("accuracy", "accuracy_sd", *METRICS[1:])}
    return row | {
        "chance": first.results.chance,
        "seed_sd": table["accuracy"].std(),
        "all_trials": pd.Series(with_rejected, dtype=float).mean(),
        "n_trials": first.scores.n_trials,
        "paper": first.paper,
        "slow_control": pd.Series([summary.slow_control for summary in summaries], dtype=float).mean(),
        "verdict": ", ".join(sorted({summary.verdict for summary in summaries if summary.verdict})) or None,
        "runs": " ".join(each.run.name for each in seeds),
        "caveat": "; ".join(filter(None, caveats)) or None,
    }


def _by_subject(seeds: list[_Scored]) -> pd.Series:
    accuracies = [{name: scores.accuracy for name, scores in each.scores.subjects.items()} for each in seeds]
    return _by_person(pd.DataFrame(accuracies).mean())


def _by_person(values: pd.Series) -> pd.Series:
    """Stretches of one person's trials may stand for subjects in the folds, but are not independent as people are."""
    return values.groupby(person_named, sort=False).mean()


def _by_trial(seeds: list[_Scored]) -> pd.Series:
    hits = [hits_of(each.results.predictions, each.results.classes) for each in seeds]
    return pd.concat(hits, axis="columns").mean(axis="columns")


def _paired_tests(rows: list[list[_Scored]], axis: str, accuracies: pd.DataFrame) -> pd.DataFrame:
    """Each row against the first one that differs from it on that axis alone."""
    tests = {}
    for index, seeds in enumerate(rows):
        first = next((other for other in range(index) if _differences(seeds[0], rows[other][0]) == {axis}), None)
        if first is None:
            continue
        if len(accuracies) > 1 or seeds[0].montage:
            tests[index] = paired_test(accuracies[index].to_numpy(), accuracies[first].to_numpy())
        else:
            hits = pd.concat([_by_trial(seeds), _by_trial(rows[first])], axis="columns").dropna()
            tests[index] = mcnemar(*hits.to_numpy().T) if len(hits) else {}
    return pd.DataFrame(list(tests.values()), index=list(tests))


def _differences(one: _Scored, other: _Scored) -> set[str]:
    """The settings in which the study asks two rows to differ.

    What it leaves to each model, such as a default window, is a part of that model. So is having no mode.
    """
    ours = _place(one.entry, one.montage)
    theirs = _place(other.entry, other.montage)
    left_open = [{key for key, value in row.entry.analysis if value in (None, (None,))} for row in (one, other)]
    models_own = set.intersection(*left_open)
    if None in (ours["mode"], theirs["mode"]):
        models_own.add("mode")
    return {axis for axis in ours if ours[axis] != theirs[axis]} - models_own


def _paper(entry: Entry, work: Work, montage: str | None, summary: Summary) -> float | None:
    """The paper's accuracy, only for the whole of the same cohort, the hub's weights and the paper's recipe."""
    design = entry.cell.design
    usual_recipe = entry.cell.recipe.model_copy(update={"seed": 42}) == family_named(design.model).recipe
    usual_design = design.classes == ("left", "right") and not design.band_hz and not design.weights
    if not (work.is_papers_cohort and usual_recipe and usual_design) or summary.simulated:
        return None
    if montage and (summary.dataset, len(summary.subjects)) != ("uet175", 30):
        return None
    place = _place(entry, montage)
    defaults = {"cv": "5", "channels": "all", "window": "0-4", "montage": None}
    if place["dataset"] == "uet175" and place["channels"] == "s22":  # those are all that it has
        place["channels"] = "all"
    differences = [str(place[axis]) for axis, default in defaults.items() if place[axis] != default]
    if place["asr"]:
        differences.insert(0, "asr")
    return PAPER.get((str(place["dataset"]), design.model, str(place["mode"]), " ".join(differences)))
