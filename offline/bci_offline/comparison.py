"""Paired tests between finished runs or evaluations."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

from bci_models.base import Array, UserError, log
from bci_offline.folds import person_named
from bci_offline.result import Result
from bci_offline.summary import outcomes_of
from bci_stream.decoder.scores import paired_test

_TRIAL = ["subject", "recording", "onset_s", "label"]


def compare(*runs: str | Path) -> pd.DataFrame:
    """A table with each run's accuracy, and its difference from the first run's.

    Only the trials that all runs tested count, and each subject counts once. `low` and `high` are the 95% interval
    of the difference, `p` is from a paired t-test over subjects, and `p_holm` corrects it for the number of tests.
    With only one person, `p` is from McNemar's exact test over their trials, and there is no interval.
    """
    results = [Result(run) for run in runs]
    if len(results) < 2:
        raise UserError("There is nothing to compare with. Give two or more runs.")
    summaries = [result.summary for result in results]
    for result, summary in zip(results, summaries, strict=True):
        if set(summary.classes) != set(summaries[0].classes):
            raise UserError(f"{result} has other classes than {results[0]}. Compare runs with the same --classes.")
    classes = summaries[0].classes
    hits = pd.concat([hits_of(result.predictions, classes) for result in results], axis="columns", ignore_index=True)
    shared = hits.dropna()
    if shared.empty:
        raise UserError("These runs share no test trial. Compare runs on the same data.")
    accuracies = shared.groupby("subject").mean().to_numpy().T
    n_subjects = accuracies.shape[1]
    if len(shared) < len(hits):
        log.warning("Only the %d of %d trials that every run tested are compared.", len(shared), len(hits))
    if len(shared) > min(summary.n_trials for summary in summaries):
        log.warning("Evaluations of version 0.1 also hold the trials that the dataset rejected. Evaluate again.")
    table = pd.DataFrame(
        {
            "run": [str(result) for result in results],
            "model": [summary.model for summary in summaries],
            "n_subjects": n_subjects,
            "n_trials": len(shared),
            "accuracy": accuracies.mean(axis=1),
        }
    )
    test = paired_test if n_subjects > 1 else mcnemar
    first, *others = accuracies if n_subjects > 1 else shared.to_numpy().T
    tests = pd.DataFrame([test(each, first) for each in others], index=table.index[1:])
    tests["p_holm"] = _holm(tests["p"].to_numpy())
    return table.join(tests).assign(
        slow_control=pd.Series([summary.slow_control for summary in summaries], dtype=float),
        verdict=[summary.verdict or "not audited" for summary in summaries],
        caveat=[summary.caveat for summary in summaries],
    )


def hits_of(predictions: pd.DataFrame, classes: Sequence[str]) -> pd.Series:
    """Whether each trial was right, under an index that is the same in every run that tested it."""
    predictions = predictions.round({"onset_s": 3})
    predictions["subject"] = predictions["subject"].map(person_named)
    predictions["hit"] = predictions["label"] == outcomes_of(predictions, classes)
    return predictions.groupby(_TRIAL)["hit"].mean()


def mcnemar(ours: Array, theirs: Array) -> dict[str, float]:
    """A paired test from whether each of one person's trials was right. Only those that differ are evidence."""
    n_differing = int((ours != theirs).sum())
    p = stats.binomtest(int((ours > theirs).sum()), n_differing).pvalue if n_differing else 1.0
    return {"difference": float((ours - theirs).mean()), "low": np.nan, "high": np.nan, "p": float(p)}


def _holm(p_values: Array) -> Array:
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.asarray(np.minimum(stepped, 1)[np.argsort(order)])
