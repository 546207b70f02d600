"""The paper's Table I for LaBraM on EEGMMIDB, beside baselines on the same folds, with the audit of each.

    python -m benchmarks.paper --weights labram-base.pth

A GPU runs the paper's recipe. A CPU runs a reduced one, and says so. The same command resumes. The baselines and the
starter are also scored on the stroke patients of Liu et al. (2024), if `--stroke` holds them.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from bci_models import Recipe
from bci_models.devices import choose_device
from bci_offline import audit, train
from bci_offline.controls import SLOW
from bci_offline.findings import Audit
from bci_offline.removals import MOTOR_BAND
from bci_offline.runs import PLAN, Plan, Run
from bci_offline.studies.results import PAPER
from bci_offline.summary import AUDIT
from bci_stream import Design, open_replay, storage
from bci_stream.decoder.scores import mean_interval
from bci_stream.recordings.datasets import DATA

BASELINES = {model: {"model": model} for model in ("eegnet", "riemann", "csp")}
DESIGNS = {
    "labram-head": {"model": "labram-base", "mode": "head"},
    "labram-lora": {"model": "labram-base", "mode": "lora"},
    "labram-lora-8-30": {"model": "labram-base", "mode": "lora", "band_hz": (8, 30)},
    **BASELINES,
}
REDUCED_EPOCH_COUNT = 8
REDUCTION = (
    f"REDUCED for a CPU: only fold 0 of 5, 22 electrodes in place of 64, and {REDUCED_EPOCH_COUNT} epochs of LoRA in"
    " place of 50."
)
STROKE_LIMITS = (
    "The hands alternate strictly, a video of a grasp plays during imagery, and there is no cued rest. A copy that was"
    " filtered beforehand can't test gaze or a broadband model."
)


def train_and_audit(design, dataset, output_directory, device, **options):
    """Train or resume a run, and audit it unless its audit already covers each fitted fold."""
    train(design, dataset, device=device, out=output_directory, **options)
    newest_fold_s = max(path.stat().st_mtime for path in output_directory.glob("folds/*/predictions.csv"))
    audit_path = output_directory / AUDIT
    if not audit_path.exists() or audit_path.stat().st_mtime < newest_fold_s:
        audit(output_directory, device=device)


def read_row(directory):
    """Return the scores of an audited run, and the paper's accuracy for its model if the paper has one."""
    run = Run(directory, storage.read_json(directory / PLAN, Plan))
    summary = run.summarize({})
    findings = Audit.read(directory)
    is_in_paper = run.plan.decoder.preprocessing.broadband
    low, high = mean_interval(np.array([scores.accuracy for scores in summary.subjects.values()]))
    return {
        "run": directory.name,
        "subjects": len(summary.subjects),
        "trials": summary.n_trials,
        "paper": PAPER.get((summary.dataset, summary.model, summary.mode, "")) if is_in_paper else None,
        "accuracy": summary.accuracy,
        "fold SD": summary.accuracy_sd if len(summary.folds) > 1 else None,
        "95% over subjects": f"{low:.3f} to {high:.3f}",
        "without <4 Hz": findings.bands["below 4 Hz"].accuracy,
        "without 8-30 Hz": findings.bands[MOTOR_BAND].accuracy,
        "control <4 Hz": findings.controls[SLOW],
        "verdict": findings.verdict,
        "caveat": findings.caveat,
    }


def print_runs(title, directory):
    """Print a row for each audited run in `directory`."""
    rows = [read_row(directory / name) for name in DESIGNS if (directory / name / AUDIT).exists()]
    if rows:
        table = pd.DataFrame(rows).astype({"paper": float, "fold SD": float}).dropna(axis="columns", how="all")
        print(f"\n{title}\n{table.to_string(index=False, na_rep='', float_format='{:.3f}'.format)}")


def print_paper_table():
    """Print the paper's Table I whole, including the models and the dataset that are not run here."""
    accuracies = pd.Series({key[:3]: accuracy for key, accuracy in PAPER.items() if not key[3]})
    print(f"\nThe paper's Table I, on 103 and 30 subjects\n{accuracies.unstack(0).to_string()}")


def print_starter_scores(stroke_directory):
    """Replay each patient through the starter, and print the means over patients."""
    rows = []
    for subject_directory in sorted(stroke_directory.glob("sub-*")):
        with tempfile.TemporaryDirectory() as output_directory:
            summary = open_replay(subject_directory, "starter", out=Path(output_directory, "replay")).run()
        attempts = summary["attempts"]
        rows.append({"accuracy": summary["accuracy"], "attempts found": attempts["n_found"] / attempts["n_movement"]})
    for name, values in pd.DataFrame(rows).items():
        low, high = mean_interval(values.to_numpy())
        print(f"starter, {name}: {values.mean():.3f} ({low:.3f} to {high:.3f}) on {len(values)} patients")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--weights", help="LaBraM's checkpoint. Default: the hub's.")
    parser.add_argument("--data", type=Path, default=DATA, help="The directory that holds EEGMMIDB.")
    parser.add_argument("--stroke", type=Path, default=DATA / "liu2024-filtered", help="The stroke patients' files.")
    parser.add_argument("--out", type=Path, default=storage.RUNS / "paper")
    parser.add_argument("--device", default="auto")
    parts = [*DESIGNS, "stroke"]
    parser.add_argument("--only", nargs="*", choices=parts, default=parts, help="What to run. The rest is printed.")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("bci").setLevel(logging.INFO)
    device = choose_device(arguments.device)
    is_reduced = device == "cpu"
    for name in filter(arguments.only.__contains__, DESIGNS):
        settings = DESIGNS[name] | ({"weights": arguments.weights} if name not in BASELINES else {})
        design = Design(**settings, channels="s22" if is_reduced else "all")
        recipe = Recipe(epochs=REDUCED_EPOCH_COUNT) if is_reduced and design.mode == "lora" else None
        directory = arguments.out / ("reduced" if is_reduced else "full") / name
        options = {"recipe": recipe, "fold": 0 if is_reduced else None, "data": arguments.data}
        train_and_audit(design, "eegmmidb", directory, device, **options)
    has_stroke = "stroke" in arguments.only and arguments.stroke.exists()
    for name, settings in BASELINES.items() if has_stroke else ():
        train_and_audit(Design(**settings), arguments.stroke, arguments.out / "stroke" / name, device)
    print_paper_table()
    print_runs("EEGMMIDB, with the paper's recipe", arguments.out / "full")
    print_runs(f"EEGMMIDB. {REDUCTION}", arguments.out / "reduced")
    print_runs(f"Stroke patients. {STROKE_LIMITS}", arguments.out / "stroke")
    if has_stroke:
        print_starter_scores(arguments.stroke)
    elif "stroke" in arguments.only:
        print(f"\nThe stroke patients were not scored, since {arguments.stroke} does not exist.")


if __name__ == "__main__":
    main()
