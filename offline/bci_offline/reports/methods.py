"""A paragraph for a paper's methods section, made from a run's settings."""

from pathlib import Path

from bci_models.catalog import RATE_HZ
from bci_offline.reports.scored import ScoredRun
from bci_offline.runs import Plan
from bci_stream.dsp.events import AVERAGE
from bci_stream.dsp.preprocessing import Preprocessing
from bci_stream.report import wording

METHODS = "methods.txt"
_MODES = {"head": "only its head trained", "lora": "low-rank adaptation (LoRA)", "full": "all its weights trained"}
_WITHIN = {
    "within": "The last third of each person's trials was decoded by a model fitted on their earlier trials.",
    "runs": "Each of a person's runs was decoded by a model fitted on their other runs.",
    "session": "Each of a person's sessions was decoded by a model fitted on their other sessions.",
}


def methods_of(folder: Path | str) -> str:
    """What was done in a run or an evaluation, in the past tense. Check it before you publish it."""
    run = ScoredRun(folder)
    plan = run.plan
    sentences = [_data(run)]
    if plan:
        if run.summary.kind == "train":  # the benchmark's trials come prepared
            sentences += _preprocessing(plan.decoder.preprocessing)
        sentences += [*_model(plan), _validation(run, plan)]
    else:
        sentences.append(
            f"A decoder of the type {run.summary.model} that was trained on other data was applied as it was."
        )
    sentences.append(f"Chance, the share of the commonest class, was {run.chance:.3f}.")
    if run.n_people > 1:
        sentences.append("Intervals are 95% t-intervals over subjects.")
    if plan:
        sentences.append(f"The software was {wording.listed(map(' '.join, plan.versions.items()))}.")
    if run.summary.caveat:
        sentences.append(f"{run.summary.caveat}.")
    return " ".join(sentences)


def _data(run: ScoredRun) -> str:
    summary = run.summary
    sentence = (
        f"We decoded {wording.listed(summary.classes)} in {wording.counted(summary.n_trials, 'held-out trial')} of"
        f" {wording.counted(run.n_people, 'subject')} from the dataset {summary.dataset}."
    )
    if summary.left_out:
        sentence += f" {left_out(summary.left_out)}"
    return sentence


def left_out(counts: dict[str, int]) -> str:
    """A sentence on the cues that gave no trial, or nothing if all did."""
    if not counts:
        return ""
    reasons = ", ".join(f"{reason.replace('_', ' ')}: {count}" for reason, count in counts.items())
    return f"We left out {wording.counted(sum(counts.values()), 'cue')} ({reasons})."


def _preprocessing(settings: Preprocessing) -> list[str]:
    low_hz, high_hz = settings.band_at(settings.rate_hz)
    band = f"to {low_hz:g}-{high_hz:g} Hz" if high_hz else f"above {low_hz:g} Hz"
    notch = f" and a notch at {settings.mains_hz:g} Hz" if settings.mains_hz else ""
    start_s = settings.window_s[0]
    sentences = [
        f"The EEG of {wording.counted(len(settings.channels), 'channel')} ({', '.join(settings.channels)}), recorded at"
        f" {settings.rate_hz:g} Hz, was filtered {band} with causal Butterworth filters{notch}.",
        f"Epochs ran from {start_s:g} to {start_s + settings.n_read / RATE_HZ:g} s after the start of imagery, and were"
        f" resampled to {RATE_HZ} Hz.",
    ]
    if settings.reference:
        reference = "their average" if settings.reference == (AVERAGE,) else wording.listed(settings.reference)
        sentences.insert(1, f"The channels were re-referenced to {reference}.")
    if settings.asr:
        sentences.insert(0, "Each recording was first cleaned by artefact subspace reconstruction.")
    if settings.aligned:
        sentences.append(
            "Each epoch was whitened by the covariance of that session's earlier clean signal, without labels."
        )
    return sentences


def _model(plan: Plan) -> list[str]:
    architecture = plan.decoder.architecture
    recipe = plan.recipe
    mode = f", with {_MODES[architecture.mode]}" if architecture.mode else ""
    sentences = [f"The model was {architecture.family.description}{mode}."]
    if architecture.family.has_epochs:
        sentences.append(
            f"It was trained with AdamW for {wording.counted(recipe.epochs, 'epoch')} (batch size {recipe.batch_size},"
            f" learning rate {recipe.learning_rate:g}, weight decay {recipe.weight_decay:g},"
            f" {wording.counted(recipe.warmup_epochs, 'epoch')} of warm-up, cosine decay, seed {recipe.seed})."
        )
    return sentences


def _validation(run: ScoredRun, plan: Plan) -> str:
    n_folds = len(plan.folds)
    if plan.cv in _WITHIN:
        sentence = _WITHIN[plan.cv]
    elif run.n_people == 1:
        sentence = f"Scores are from cross-validation over {n_folds} stretches of that person's trials."
    elif n_folds == run.n_people:
        sentence = "Scores are from leave-one-subject-out cross-validation."
    else:
        sentence = f"Scores are from {n_folds}-fold cross-validation over subjects."
    if plan.folds[0].validation_subjects:
        sentence += " The training epoch was chosen on validation data that was neither trained nor tested on."
    return sentence
