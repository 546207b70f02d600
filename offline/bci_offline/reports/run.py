"""The report of one run or evaluation, with its audit if there is one."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from bci_models.base import UserError
from bci_offline.findings import Audit
from bci_offline.reports.figures import RunFigures
from bci_offline.reports.methods import METHODS, left_out, methods_of
from bci_offline.reports.scored import ScoredRun
from bci_offline.runs import SUBJECTS
from bci_offline.summary import AUDIT
from bci_stream import storage
from bci_stream.decoder import scores
from bci_stream.decoder.caveats import PRETRAINING_DATA
from bci_stream.dsp.erd import ERD_FILE
from bci_stream.report import erd_plots, plots, wording
from bci_stream.report.page import REPORT, Page, Tile

_NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "auc": "AUC",
    "kappa": "Kappa",
    "f1_weighted": "Weighted F1",
    "n_trials": "Trials",
    "chance": "Chance",
    "subject": "Subject",
    "fold": "Fold",
    "epoch": "Epoch",
}
_FIGURES = {
    "subjects": (
        "Each subject",
        "Bars are 95% intervals over a subject's trials. Chance is the share of their commonest class.",
    ),
    "confusion": ("Confusion matrix", "The share of each cue's trials that got each answer, and their number."),
    "roc": ("ROC curve", "That class against the others, as a mean over subjects with its 95% interval."),
    "patterns": (
        "Spatial patterns",
        "How the activity at each electrode, as the decoder reads it, correlates with the decoder's probability for"
        " the class, as a mean over subjects. The nose is up. A large dot marks an electrode whose 95% interval leaves"
        " out zero. Imagery lowers mu and beta power on the side opposite the hand.",
    ),
    "curve": ("Learning curve", "Each grey line is a subject."),
    "loss": ("Loss", "Each line is a fold."),
}


def headline(folder: Path) -> list[str]:
    """The lines that a command prints of a run or an evaluation: its scores, and then any warnings."""
    run = ScoredRun(folder)
    first, *others = _scores(run)
    return [f"{first} {run.summary.caveat}".strip(), *others, *_warnings(run)]


def write_run_report(folder: Path | str) -> Path:
    """Write `report.html`, `subjects.csv`, `methods.txt` and `figures/` into a run's folder. Returns the report."""
    figures = RunFigures(folder)
    run = figures.run
    summary = run.summary
    methods = methods_of(folder)
    storage.write_table(run.folder / SUBJECTS, run.subjects.assign(caveat=summary.caveat))
    storage.write_whole(run.folder / METHODS, f"{methods}\n")
    title = " ".join(filter(None, [summary.model, summary.mode, "on", summary.dataset]))
    counts = wording.counted(run.n_people, "subject"), wording.counted(summary.n_trials, "trial")
    page = Page(title, summary.caveat, " · ".join([" against ".join(run.classes), *counts]))
    page.tiles(*(_tile(run, metric) for metric in ("accuracy", "balanced_accuracy", "auc", "kappa")))
    page.warn(*_warnings(run))
    page.text("Scores", *_scores(run), left_out(summary.left_out))
    audit = Audit.read(run.folder) if (run.folder / AUDIT).exists() else None
    if audit:
        _add_audit(page, audit)
    for name, (heading, caption) in _FIGURES.items():
        try:
            page.figure(heading, getattr(figures, name)(), caption, name)
        except UserError:
            continue  # not every run has every figure
    page.text("Methods", methods)
    page.fold("Tables and details")
    _add_tables(page, run)
    if audit:
        _add_checks(page, run, audit)
    return page.save(run.folder / REPORT)


def _tile(run: ScoredRun, metric: str) -> Tile:
    mean, low, high = run.over_subjects(metric)
    note = f"Mean over subjects, 95% interval {low:z.2f} to {high:z.2f}" if np.isfinite(low) else ""
    is_constant = run.subjects["constant"].notna().all()
    return Tile(_NAMES[metric], f"{mean:z.2f}" if np.isfinite(mean) else "Not known", note, faint=bool(is_constant))


def _scores(run: ScoredRun) -> list[str]:
    summary = run.summary
    lines = [
        f"Accuracy {summary.accuracy:.3f} (SD {summary.accuracy_sd:.3f}), balanced {summary.balanced_accuracy:.3f},"
        f" kappa {wording.number(summary.kappa)}, weighted F1 {summary.f1_weighted:.3f} on {summary.n_trials} held-out"
        " trials.",
        f"Chance is {run.chance:.3f}.",
    ]
    mean, low, high = run.over_subjects("accuracy")
    if np.isfinite(low):
        lines[-1] += f" The mean over subjects is {mean:.3f}, with a 95% interval from {low:.3f} to {high:.3f}."
    if summary.within_person:
        lines.append("Each decoder was tested on the person that it was fitted on, so this says nothing of new people.")
    if summary.all_trials:
        everything = summary.all_trials
        lines.append(f"With the trials that the dataset rejected: {everything.accuracy:.3f} on {everything.n_trials}.")
    if len(run.predictions) > summary.n_trials:
        lines[-1] += " The AUC, chance and the confusion matrix count those trials too."
    if len(summary.montages) > 1:
        how = "without them" if "native" in summary.montages else "when they are filled in from their neighbours"
        lines.append(
            f"The dataset lacks {wording.counted(len(summary.missing_channels), 'electrode')} of the decoder's. The"
            f" accuracy is {summary.accuracy:.3f} {how}, and"
            f" {summary.montages['padded'].accuracy:.3f} with zeros in their place."
        )
    if summary.slow_control is not None:
        lines.append(
            f"Control: activity below 4 Hz alone, where gaze shows, scores {summary.slow_control:.3f}."
            " `bci-offline audit` tells what the decoder uses."
        )
    return lines


def _warnings(run: ScoredRun) -> list[str]:
    """What makes the scores mean less than they seem to."""
    warnings = []
    if PRETRAINING_DATA in run.summary.caveat:
        warnings.append(
            f"The authors of {run.summary.model} pretrained it on this dataset, without labels. So its test subjects"
            " are new to the head and the adapters, but not to the backbone."
        )
    for answer, subjects in run.subjects.dropna(subset="constant").groupby("constant")["subject"]:
        who = _who(run, subjects)
        warnings.append(f"The decoder always answered '{answer}' for {who}. That score does not measure decoding.")
    dead = pd.Series({subject: wording.listed(names) for subject, names in run.summary.bad_channels.items()}, dtype=str)
    for names, subjects in dead.groupby(dead):
        who = _who(run, subjects.index)
        warnings.append(f"There was no usable signal at {names} for {who}, so the other electrodes were used.")
    if run.summary.order_shortcut:
        name, accuracy = run.summary.order_shortcut
        warnings.append(
            f"The order of this dataset's trials predicts their labels: the {name} alone is right in {accuracy:.0%} of"
            " them. So anything that drifts, or that lingers from the trial before, can score without imagery."
        )
    return warnings


def _who(run: ScoredRun, subjects: Collection[str]) -> str:
    return "every subject" if set(subjects) == set(run.subjects["subject"]) else wording.listed(subjects)


def _add_audit(page: Page, audit: Audit) -> None:
    # Older audits hold a sentence in other words, from the same rule.
    page.text(f"Audit: {audit.verdict}", audit.judge()[1], audit.describe_coverage())
    caption = (
        "On the left are the run's own decoders on their held-out trials, with one part of the EEG replaced by that of"
        " other trials. On the right are logistic regressions, which describe the dataset and don't enter the verdict."
        " The grey area holds 99% of the scores with shuffled labels. Against those, the whole signal has"
        f" {wording.p_clause(audit.permutation.p)}."
    )
    page.figure("", audit.figure(), caption, "audit")


def _add_tables(page: Page, run: ScoredRun) -> None:
    columns = ["subject", *scores.METRICS, "auc", "chance", "n_trials"]
    page.text("Subjects", table=run.subjects[columns].rename(columns=_NAMES))
    if run.summary.folds:
        folds = pd.DataFrame(map(dict, run.summary.folds))[["fold", *scores.METRICS, "n_trials", "epoch"]]
        page.text("Folds", table=folds.dropna(axis="columns").rename(columns=_NAMES))
    if run.plan:
        page.figure("Electrodes", plots.montages({"": run.plan.decoder.preprocessing.channels}), name="electrodes")


def _add_checks(page: Page, run: ScoredRun, audit: Audit) -> None:
    page.text("The audit in numbers", table=audit.table.rename(columns={"signal": "Signal", "accuracy": "Accuracy"}))
    checks = [
        (name, each.accuracy, _best(each.windows), _best(each.electrodes), _differs(each.erd_p))
        for name, each in audit.subjects.items()
    ]
    columns = ["Subject", "Accuracy", "Best window", "Best electrodes", "ERD differs between hands"]
    page.text(
        "Three checks for each subject",
        "The decoder's accuracy with only one window or one set of electrodes left. The best of several, on so few"
        " trials, is partly luck.",
        table=pd.DataFrame(checks, columns=columns),
    )
    erds = run.table(ERD_FILE)
    if erds is None:
        return
    ranked = run.subjects[run.subjects["subject"].isin(erds["subject"])].sort_values("accuracy", kind="stable")
    extremes = pd.concat([ranked[:2], ranked[2:][-2:]])
    people = {
        f"{subject} (accuracy {accuracy:.2f})": erds[erds["subject"] == subject]
        for subject, accuracy in zip(extremes["subject"], extremes["accuracy"], strict=True)
    }
    if people:
        caption = f"{erd_plots.COLOURS_EXPLAINED} {erd_plots.INTERVALS_EXPLAINED}"
        page.figure("ERD of the lowest and highest scorers", erd_plots.erd_maps(people), caption, "erd")


def _best(accuracies: dict[str, float]) -> str:
    """Among equals, the last, which keeps the least of the signal."""
    if not accuracies:
        return ""
    name = max(reversed(accuracies), key=accuracies.__getitem__)
    return f"{name} ({accuracies[name]:.2f})"


def _differs(p: float | None) -> str:
    if p is None:
        return ""
    answer = "yes" if p < scores.ALPHA else "no"
    return f"{answer} ({wording.p_clause(p)})"
