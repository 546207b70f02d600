"""Cross-validating one design, and fitting its final decoder."""

import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from bci_models.base import UserError, log
from bci_models.catalog import Recipe
from bci_models.devices import choose_device
from bci_offline import curves
from bci_offline.cell import Cell, location_of, names_of, open_cohort, recipe_for
from bci_offline.controls import prepare_with_control
from bci_offline.folds import Fold
from bci_offline.patterns import write_patterns
from bci_offline.result import Result
from bci_offline.runs import CURVE, Plan, Run, open_run
from bci_offline.summary import FoldScores
from bci_stream import storage
from bci_stream.decoder.card import Decoder
from bci_stream.decoder.caveats import list_decoder_caveats
from bci_stream.decoder.design import Design
from bci_stream.decoder.epochs import Epochs
from bci_stream.decoder.fitting import Fit, Fitter
from bci_stream.dsp.events import HANDS
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.datasets import DATA, Data
from bci_stream.recordings.memory import IN_MEMORY
from bci_stream.recordings.recording import Dataset
from bci_stream.report.wording import counted


def train(
    design: Design | str,
    dataset: Data = "uet175",
    *,
    recipe: Recipe | None = None,
    cv: int | str = 5,
    subjects: Sequence[str | int] = (),
    fold: int | None = None,
    curve: Sequence[int] = (),
    data: str | Path = DATA,
    setup: Setup | None = None,
    device: str = "auto",
    out: str | Path | None = None,
) -> Result:
    """Run or resume a cross-validation, or only one `fold` of it, and return the run's folder.

    `design` may be just a model's name. `dataset` is a name, a path, or MNE objects in memory. `curve` gives the sizes
    of a learning curve: numbers of people or, for folds within a person, of trials.
    """
    design = design if isinstance(design, Design) else Design(model=design)
    cell = Cell(
        design=design,
        dataset=location_of(dataset),
        recipe=(recipe or Recipe()).fill_unset(recipe_for(design.model)),
        cv=str(cv).lower(),
        subjects=names_of(subjects),
        data=Path(data),
        setup=setup or Setup(),
    )
    cell.check()
    device = choose_device(device)
    cohort = open_cohort(dataset, cell.data, cell.setup, design.asr)
    plan, epochs, score_control = prepare_with_control(cell, cohort)
    log.info("%s", _describe(plan, epochs, cohort))
    fitter = Fitter(epochs, cell.recipe, device)
    if fold is not None and not 0 <= fold < len(plan.folds):
        raise UserError(f"There is no fold {fold}. Choose --fold from 0 to {len(plan.folds) - 1}.")
    curves.check_sizes(plan, epochs, curve)
    with open_run(plan, Path(out) if out else None) as run:
        resuming = (run.folder / "folds").exists()
        log.info("%s %s. The same command resumes it.", "Resuming" if resuming else "Training in", run.folder)
        wanted: list[Fold | None] = [*plan.folds, None] if fold is None else [plan.folds[fold]]
        _fit_all(run, fitter, [each for each in wanted if not run.is_done(each)])
        if len(curve) and fold is None:
            storage.write_table(run.folder / CURVE, curves.learning_curve(plan, fitter, curve))
        if run.is_done(None) and not run.is_finished:
            write_patterns(run.folder, epochs, pd.concat(map(run.predictions, plan.folds)))
            run.finish(epochs.left_out, bad_channels=epochs.bad_channels, slow_control=score_control())
    result = Result(run.folder)
    if cell.dataset == IN_MEMORY:
        result.data = dataset
    return result


def fit_fold(
    run: Run, fitter: Fitter, fold: Fold | None, on_epoch: Callable[[int], object] = lambda epoch: None
) -> Fit:
    """Fit one fold of a run or, for None, its final decoder, which takes its epoch and early rule from the folds."""
    epochs = fitter.epochs
    checkpoint = run.checkpoint(fold)
    if fold:
        sides = fold.train_subjects, fold.validation_subjects, fold.test_subjects
        return fitter.fit(*sides, checkpoint=checkpoint, on_epoch=on_epoch)
    folds = run.plan.folds
    stop = statistics.median_high(run.epoch_of(each) or 1 for each in folds)
    fit = fitter.fit(epochs.subjects, stop_after=stop, checkpoint=checkpoint, on_epoch=on_epoch, with_early_rule=False)
    if not epochs.card.architecture.looks:
        return fit
    rows = np.concatenate([epochs.rows_of(each.test_subjects) for each in folds])
    early = fitter.early_rule(np.concatenate([run.logits(each) for each in folds], axis=1), rows)
    return fit._replace(decoder=Decoder(fit.decoder.card.model_copy(update={"early": early}), fit.decoder.tensors))


def estimate_s(fitter: Fitter, todo: Sequence[Fold | None]) -> float:
    """How long those folds should take, one after another."""
    epochs = fitter.epochs
    sizes = [len(epochs.rows_of(fold.train_subjects if fold else epochs.subjects)) for fold in todo]
    return fitter.trainer.estimate_s(sizes)


def rough_duration(seconds: float) -> str:
    """A duration in words, such as `about 3 hours`."""
    for unit, size_s in ("days", 86_400), ("hours", 3600), ("minutes", 60):
        if seconds >= 1.5 * size_s:
            return f"about {seconds / size_s:.0f} {unit}"
    return "about a minute" if seconds > 40 else "less than a minute"


def _describe(plan: Plan, epochs: Epochs, dataset: Dataset) -> str:
    card = epochs.card
    labels = epochs.table["label"][epochs.table["accepted"]]
    counts = ", ".join(f"{(labels == name).sum()} {name}" for name in card.classes)
    n_subjects = min(len(plan.subjects), len(epochs.subjects))
    n_channels = len(card.preprocessing.channels)
    sizes = f"{counted(n_subjects, 'subject')}, {counted(n_channels, 'channel')}"
    line = f"{dataset.name}: {sizes}, {len(labels)} trials ({counts})."
    if dataset.paper_trials and set(card.classes) == set(HANDS):
        line += f" The paper has {dataset.paper_trials:,}."
    if epochs.left_out:
        reasons = ", ".join(f"{count} {reason}" for reason, count in epochs.left_out.items())
        line += f" Left out: {reasons}."
    caveats = storage.caveats(card.simulated, card.random_weights), *list_decoder_caveats(card, plan.origin.dataset)
    return f"{line} {'; '.join(filter(None, caveats))}".rstrip()


def _describe_fold(fold: FoldScores) -> str:
    line = f"Fold {fold.fold}: accuracy {fold.accuracy:.3f} on {', '.join(fold.test_subjects)}"
    if fold.constant:
        line += f", by always answering {fold.constant}"
    return line


def _fit_all(run: Run, fitter: Fitter, todo: list[Fold | None]) -> None:
    has_epochs = fitter.family.has_epochs
    n_steps = run.plan.recipe.epochs if has_epochs else 1
    if has_epochs and fitter.trainer.device == "cpu" and todo:
        log.info("On this CPU that should take %s.", rough_duration(estimate_s(fitter, todo)))
    unit = "epoch" if has_epochs else "fit"
    with tqdm(total=len(todo) * n_steps, unit=unit, leave=False, mininterval=1, disable=None) as bar:
        for index, fold in enumerate(todo):

            def advance(step: int, before: int = index * n_steps) -> None:
                bar.update(before + step - bar.n)

            run.save(fold, fit_fold(run, fitter, fold, advance), fitter.epochs.table)
            if fold:
                bar.write(_describe_fold(run.fold_scores(fold)))
            advance(n_steps)
