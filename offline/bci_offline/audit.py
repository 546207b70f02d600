"""Testing a run's own decoders with parts of the EEG removed, to see what they use. docs/audit.md gives the rule."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from tqdm import tqdm

from bci_models import adapting
from bci_models.base import Array, UserError, log
from bci_models.devices import choose_device
from bci_offline.cell import cohort_of
from bci_offline.controls import SLOW, Controls, trial_keys
from bci_offline.findings import SHUFFLE_ALPHA, Audit, Loss, Losses, Permutation, SubjectChecks
from bci_offline.folds import WITHIN_PERSON, Fold
from bci_offline.patterns import write_patterns
from bci_offline.removals import removals
from bci_offline.reports.erd import erd_of, usual_window
from bci_offline.result import Result
from bci_offline.runs import PLAN, Plan, Run
from bci_offline.summary import AUDIT, Summary
from bci_stream import storage
from bci_stream.decoder.card import CARD, Card, Decoder, Verdict
from bci_stream.decoder.epochs import Epochs
from bci_stream.dsp.erd import ERD_FILE, OPPOSITE, Erd
from bci_stream.recordings.cohort import cut_epochs
from bci_stream.recordings.datasets import Data
from bci_stream.recordings.recording import Recording

N_PERMUTATIONS = 2000
N_SWAPS = 2


@dataclass(frozen=True)
class _Tested:
    """Each held-out trial's subject, label and outcome. `hits[kind][name]` is how often it is right after a removal."""

    subjects: Array
    labels: Array
    outcomes: Array
    hits: dict[str, dict[str, Array]]

    @property
    def correct(self) -> Array:
        return np.asarray(self.labels == self.outcomes)


def audit(folder: Path | str, data: Data | None = None, device: str = "auto") -> Audit:
    """Find out what a run's score comes from. It writes `audit.json`, and puts the verdict into each decoder.

    `data` is where the data is, if it has moved. A run on objects in memory needs them again, unless it is given as
    `train` returned it. Of an unfinished run, the folds that are fitted are audited.
    """
    if data is None and isinstance(folder, Result):
        data = folder.data
    folder = Path(folder)
    run = _open_run(folder)
    device = choose_device(device)
    folds = run.fitted_folds  # `train` may fit more while the audit runs
    epochs, controls, erds = _cut_again(run, data)
    tested = _test(run, folds, epochs, device)
    losses = _losses(tested)
    verdict, sentence = losses.judge()
    predictions = [run.predictions(fold) for fold in folds]
    control_accuracies = controls.accuracies(run.plan, epochs, predictions)
    summary = Summary.read(folder) if run.is_finished else run.summarize({}, slow_control=control_accuracies.get(SLOW))
    summary.verdict = verdict
    found = Audit(
        format=1,
        verdict=verdict,
        sentence=sentence,
        caveat=summary.caveat,
        controls=control_accuracies,
        subjects={name: _checks(tested, name, erds.get(name)) for name in np.unique(tested.subjects).tolist()},
        **dict(losses),
    )
    if len(folds) < len(run.plan.folds):
        found.fold_counts = len(folds), len(run.plan.folds)
    write_patterns(folder, epochs, pd.concat(predictions))
    if erds:
        cells = pd.concat({name: erd.table for name, erd in erds.items()}, names=["subject"]).reset_index("subject")
        storage.write_table(folder / ERD_FILE, cells.assign(caveat=summary.caveat))
    storage.write_json(folder / AUDIT, found.model_dump(mode="json", exclude_unset=True))
    _store_verdict(run, folds, verdict)
    return found


# In its package the function hides this module, and `bci_offline.audit.audit` must still name it.
audit.audit = audit  # type: ignore[attr-defined]


def _open_run(directory: Path) -> Run:
    if not (directory / PLAN).exists():
        raise UserError(f"{directory} is not a run. Give the folder that `bci-offline train` printed.")
    run = Run(directory, storage.read_json(directory / PLAN, Plan))
    is_benchmark = Summary.read(directory).kind != "train" if run.is_finished else run.plan.cv is None
    if is_benchmark:
        raise UserError(
            f"{directory} is the benchmark's. Only motor-imagery runs of `train` or `study` can be audited."
        )
    if not run.fitted_folds:
        raise UserError(f"No fold of {directory} is fitted yet. Run its `bci-offline train` command again first.")
    return run


def _store_verdict(run: Run, folds: Sequence[Fold], verdict: Verdict) -> None:
    """Store `verdict` in the decoders that an audit of `folds` covers, and None in the others. `confounded` covers all.

    Folds within subjects don't cover a final decoder of all subjects, which has many more trials to learn gaze from.
    """
    covered = [run.decoder_folder(fold) for fold in folds]
    if run.plan.cv in WITHIN_PERSON and len(run.plan.subjects) > 1 and verdict != "confounded":
        log.info("Each fold knows one person, so the final decoder stays without a verdict. --cv 5 would test it.")
    elif len(folds) == len(run.plan.folds):
        covered.append(run.decoder_folder(None))
    for path in run.folder.glob(f"**/{CARD}"):
        stored = verdict if verdict == "confounded" or path.parent in covered else None
        storage.write_json(path, storage.read_json(path, Card).model_copy(update={"verdict": stored}))


def _cut_again(run: Run, data: Data | None) -> tuple[Epochs, Controls, dict[str, Erd]]:
    """The run's epochs, and from the same pass over its files, the controls and each subject's ERD."""
    plan = run.plan
    card = plan.decoder
    cohort = cohort_of(plan, data)
    controls = Controls(",".join(card.preprocessing.channels), card.classes)
    observe = controls.observer(cohort)
    erds = {}

    def also(subject: str, recordings: list[Recording]) -> None:
        observe(subject, recordings)
        erd = erd_of(recordings, usual_window([cohort]))
        if erd:
            erds[subject] = erd

    epochs = cut_epochs(cohort, cohort.subjects(plan.subjects), card.without_looks(), also)
    if epochs.data_sha256 != plan.data_sha256:
        raise UserError(
            f"The data has changed since {run.folder} was trained. Give the same files with --data, or train again."
        )
    return epochs, controls, erds


def _test(run: Run, folds: Sequence[Fold], epochs: Epochs, device: str) -> _Tested:
    """Each fold's decoder on its own held-out trials, whole and after each removal."""
    random = np.random.default_rng(0)
    row_of = {key: row for row, key in enumerate(trial_keys(epochs.table))}
    all_labels = epochs.labels
    subjects = []
    labels = []
    outcomes = []
    parts: dict[tuple[str, str], list[Array]] = defaultdict(list)
    for fold in tqdm(folds, unit="fold", leave=False, disable=None):
        decoder = Decoder.load(run.decoder_folder(fold))
        predict = adapting.predictor(decoder.card.architecture, decoder.tensors, device)
        for subject, predictions in run.predictions(fold).groupby("subject"):
            rows = np.array([row_of[key] for key in trial_keys(predictions)])
            windows = epochs.windows[rows]
            donors = [windows[random.permutation(len(rows))] for _ in range(N_SWAPS)]
            subjects += [subject] * len(rows)
            labels.append(all_labels[rows])
            outcomes.append(predict(windows).argmax(axis=1))
            for kind, named in removals(decoder.card.preprocessing).items():
                for name, remove in named.items():
                    tries = [predict(remove(windows, others)).argmax(axis=1) for others in donors]
                    parts[kind, name].append(np.mean(tries == all_labels[rows], axis=0))
    hits: dict[str, dict[str, Array]] = defaultdict(dict)
    for (kind, name), each in parts.items():
        hits[kind][name] = np.concatenate(each)
    return _Tested(np.array(subjects), np.concatenate(labels), np.concatenate(outcomes), hits)


def _losses(tested: _Tested) -> Losses:
    accuracy = float(tested.correct.mean())
    permutation = _permutation(tested)
    lead = accuracy - permutation.mean

    def loss(hits: Array) -> Loss:
        lost = tested.correct - hits
        p = stats.ttest_1samp(lost, 0, alternative="greater").pvalue if lost.std() else float(lost[0] <= 0)
        return Loss(accuracy=hits.mean(), share=lost.mean() / lead if lead > 0 else 0.0, p=p)

    return Losses(
        accuracy=accuracy,
        permutation=permutation,
        bands={name: loss(hits) for name, hits in tested.hits["bands"].items()},
        regions={name: loss(hits) for name, hits in tested.hits["regions"].items()},
    )


def _permutation(tested: _Tested) -> Permutation:
    """The same outcomes against labels that are shuffled within each subject."""
    random = np.random.default_rng(0)
    hits = np.zeros(N_PERMUTATIONS)
    for subject in np.unique(tested.subjects):
        theirs = tested.subjects == subject
        shuffled = random.permuted(np.tile(tested.labels[theirs], (N_PERMUTATIONS, 1)), axis=1)
        hits += (shuffled == tested.outcomes[theirs]).sum(axis=1)
    n_trials = len(tested.labels)
    return Permutation(
        mean=hits.mean() / n_trials,
        threshold=float(np.quantile(hits, 1 - SHUFFLE_ALPHA)) / n_trials,
        p=(1 + (hits >= tested.correct.sum()).sum()) / (1 + N_PERMUTATIONS),
    )


def _checks(tested: _Tested, subject: str, erd: Erd | None) -> SubjectChecks:
    theirs = tested.subjects == subject
    checks = SubjectChecks(
        accuracy=tested.correct[theirs].mean(),
        windows={name: hits[theirs].mean() for name, hits in tested.hits["windows"].items()},
        electrodes={name: hits[theirs].mean() for name, hits in tested.hits["electrodes"].items()},
        erd_p=erd.hands_differ_p if erd else None,
    )
    if erd and checks.erd_p is not None:
        percents = {hand: erd.percent(hand) for hand in OPPOSITE}
        if np.isfinite(list(percents.values())).all():
            checks.erd = {"channels": erd.channels} | {hand: each.tolist() for hand, each in percents.items()}
    return checks
