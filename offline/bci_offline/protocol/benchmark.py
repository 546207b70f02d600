"""Subject-independent cross-validation of several models on each prepared dataset, against a baseline."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bci_models.base import UserError, log
from bci_models.catalog import RANDOM, RATE_HZ, Mode, Recipe
from bci_models.devices import choose_device
from bci_models.families import family_named
from bci_offline.folds import Fold, make_folds
from bci_offline.protocol import preparing
from bci_offline.protocol.prepared import LAYOUTS, Prepared, read_prepared, read_splits
from bci_offline.runs import PLAN, DataLocation, OtherRun, Plan, open_run, versions
from bci_offline.summary import Summary
from bci_offline.training import fit_fold
from bci_stream import storage
from bci_stream.decoder.card import Card
from bci_stream.decoder.design import Design
from bci_stream.decoder.epochs import Epochs
from bci_stream.decoder.fitting import Fitter
from bci_stream.decoder.scores import chance_of, paired_test
from bci_stream.dsp.channels import is_electrode
from bci_stream.dsp.events import Start
from bci_stream.dsp.setup import Setup
from bci_stream.report import plots
from bci_stream.report.page import REPORT, Page

BASELINE = "eegnetv1"
N_FOLDS = 10
BAND_HZ = (0.5, 45)
RECIPE = Recipe(batch_size=64, epochs=100, learning_rate=1e-3, weight_decay=0, warmup_epochs=0)


def run_benchmark(
    root: str | Path,
    models: Sequence[str] = (BASELINE, "eeginception"),
    datasets: Sequence[str] = (),
    *,
    recipe: Recipe = RECIPE,
    mode: Mode | None = None,
    weights: str | None = None,
    splits: str | Path | None = None,
    device: str = "auto",
    out: str | Path | None = None,
) -> tuple[pd.DataFrame, Path]:
    """Run the benchmark, and return its table and the path of its report. The same `out` keeps finished folds."""
    root = Path(root)
    recipe = recipe.fill_unset(RECIPE)
    out = Path(out) if out else None
    device = choose_device(device)
    designs = [
        Design(model=name, mode=mode, weights=weights) if family_named(name).pretrained else Design(model=name)
        for name in dict.fromkeys([BASELINE, *models])
    ]
    names = _ready(root, datasets)
    folder = out if out and any(out.glob(f"*/*/{PLAN}")) else storage.new_folder(out, "benchmark")
    benchmark = _Benchmark(root, recipe, Path(splits) if splits else None, device, folder)
    table = pd.DataFrame([row for name in names for row in benchmark.rows(name, designs)])
    if "accuracy" not in table:
        raise UserError(table["note"][0])
    storage.write_table(folder / "benchmark.csv", table)
    page = Page("Benchmark", storage.caveats(False, weights == RANDOM))
    method = (
        f"Accuracy on unseen subjects after the last of {recipe.epochs} epochs. `difference` is from EEGNetv1, with its"
        " 95% interval and a paired t-test over subjects."
    )
    page.text("Results", method, table=table)
    series = {str(model): part["accuracy"].tolist() for model, part in table.groupby("model", sort=False)}
    chances = table.groupby("dataset", sort=False)["chance"].max().tolist()
    page.figure("Accuracy", plots.accuracy_bars(names, series, chances))
    return table, page.save(folder / REPORT)


def _ready(root: Path, asked: Sequence[str]) -> list[str]:
    """The datasets that are prepared, after preparing those whose raw files are there."""
    for name in asked:
        if name not in LAYOUTS:
            raise UserError(f"The benchmark has no dataset {name!r}. Choose from {', '.join(LAYOUTS)}.")
    ready = [name for name in asked or LAYOUTS if _make_ready(name, root)]
    missing = ", ".join(name for name in asked or LAYOUTS if name not in ready)
    if not ready or (asked and missing):
        raise UserError(
            f"{root} holds neither raw nor prepared files of {missing}. docs/benchmark.md says where to get them."
        )
    if missing:
        log.info("Not found in %s: %s.", root, missing)
    return ready


def _make_ready(name: str, root: Path) -> bool:
    _, table_file = LAYOUTS[name].files(root)
    files = preparing.raw_files(name, root)
    if preparing.needs_preparing(name, files, root):
        preparing.prepare(name, files, root)
    return table_file.exists()


@dataclass(frozen=True)
class _Benchmark:
    """What all datasets and models of one benchmark share."""

    root: Path
    recipe: Recipe
    splits: Path | None
    device: str
    folder: Path

    def rows(self, name: str, designs: Sequence[Design]) -> Iterator[dict[str, object]]:
        """The table's rows for one dataset. The first design is the baseline."""
        prepared = None
        baseline = None
        for design in designs:
            row: dict[str, object] = {"dataset": name, "model": design.model}
            try:
                prepared = prepared or read_prepared(LAYOUTS[name], self.root)
                summary = self._cross_validate(name, prepared, design)
            except OtherRun:
                raise
            except UserError as error:
                yield row | {"note": f"Not run: {error}"}
                continue
            for column in "accuracy", "accuracy_sd", "balanced_accuracy", "chance", "n_trials":
                row[column] = getattr(summary, column)
            by_subject = np.array([each.accuracy for each in summary.subjects.values()])
            if design is designs[0]:
                baseline = by_subject
            elif baseline is not None:
                row |= paired_test(by_subject, baseline)
            yield row | {"note": summary.caveat}

    def _cross_validate(self, name: str, prepared: Prepared, design: Design) -> Summary:
        epochs = _epochs(name, prepared, design)
        table = epochs.table
        plan = Plan(
            dataset=name,
            trials="all",
            decoder=epochs.card,
            recipe=self.recipe,
            folds=self._folds(name, epochs.subjects),
            subjects=tuple(epochs.subjects),
            setup=Setup(),
            data_sha256=prepared.hashes,
            versions=versions(),
            origin=DataLocation(dataset=f"the benchmark's {name}", data=self.root.absolute()),
        )
        fitter = Fitter(epochs, self.recipe, self.device)
        with open_run(plan, self.folder / name / design.model.replace(":", ".")) as run:
            for fold in plan.folds:
                if not run.is_done(fold):
                    run.save(fold, fit_fold(run, fitter, fold), table)
                    accuracy = run.fold_scores(fold).accuracy
                    log.info("%s, %s, fold %d: accuracy %.3f", name, design.model, fold.fold, accuracy)
            tested = [subject for fold in plan.folds for subject in fold.test_subjects]
            untested = table["subject"][~table["subject"].isin(tested)]
            left_out = {}
            if len(untested):
                log.warning("No split of %s names %s, so they are never tested.", name, ", ".join(untested.unique()))
                left_out["in no split"] = len(untested)
            run.finish(left_out, "benchmark", chance=chance_of(table["label"].tolist(), len(epochs.card.classes)))
        return Summary.read(run.folder)

    def _folds(self, name: str, subjects: list[str]) -> tuple[Fold, ...]:
        file = (self.splits or self.root / "splits") / LAYOUTS[name].splits
        if not (self.splits or file.exists()):
            return tuple(make_folds(subjects, str(min(N_FOLDS, len(subjects))), self.recipe.seed, validate=False))
        return tuple(
            Fold(
                fold=index,
                test_subjects=tuple(test),
                validation_subjects=(),
                train_subjects=tuple(subject for subject in subjects if subject not in test),
            )
            for index, test in enumerate(read_splits(file, subjects))
        )


def _epochs(name: str, prepared: Prepared, design: Design) -> Epochs:
    card = _card(name, prepared, design)
    settings = card.preprocessing
    windows = prepared.windows(settings.channels, settings.scale_uv, settings.n_samples)
    onsets_s = prepared.rows * prepared.array.shape[2] / RATE_HZ
    table = prepared.table.assign(recording=LAYOUTS[name].array, onset_s=onsets_s, accepted=True)
    return Epochs(card, name, windows, table, {})


def _card(name: str, prepared: Prepared, design: Design) -> Card:
    length = prepared.array.shape[2]
    channels = prepared.channels
    if family_named(design.model).pretrained:
        channels = list(filter(is_electrode, channels))
    whole_trial = {
        "channels": ",".join(channels),
        "classes": tuple(sorted(set(prepared.table["label"]))),
        "window_s": (0, length / RATE_HZ),
        "band_hz": BAND_HZ,
    }
    card = design.model_copy(update=whole_trial).card(Start(name, tuple(prepared.channels), RATE_HZ, None), BAND_HZ)
    # The small networks take the trial as it is, and nothing here has the order of time that alignment needs.
    n_samples = card.preprocessing.n_samples if card.architecture.backbone else length
    preprocessing = card.preprocessing.model_copy(update={"n_samples": n_samples, "aligned": False})
    architecture = card.architecture.model_copy(update={"n_samples": n_samples, "looks": ()})
    return card.model_copy(update={"preprocessing": preprocessing, "architecture": architecture})
