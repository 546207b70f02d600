"""Two questions about training on a CPU: `precision`, and `busy`.

`precision` times an epoch of LoRA in this CPU's mixed precision and in float32. `busy` times five folds of EEGNet on
an idle computer and beside a program that keeps one core busy.
"""

import subprocess
import sys
import time
from contextlib import nullcontext
from unittest.mock import patch

import numpy as np

from bci_models.families.interface import Progress
from benchmarks.versus import ours


def precision():
    for model, n_trials in ("reve-base", 16), ("labram-base", 64):
        times_ms = []
        for setting in nullcontext(), patch("bci_models.precision.cpu_has_bfloat16", return_value=False):
            with setting:
                times_ms.append(ours.epoch(model, n_trials)["ms an epoch"])
        mixed_ms, plain_ms = times_ms
        print(f"{model}, {n_trials} trials: {mixed_ms:.0f} ms against {plain_ms:.0f} ms; {plain_ms / mixed_ms:.2f}x")


def folds():
    """Prints the seconds that five folds of two epochs take."""
    trainer = ours.trainer("eegnet", 810, epochs=2)
    rows = np.arange(810)
    trainer.fit(rows[:32], rows[:0], Progress())
    started_s = time.perf_counter()
    for fold in range(5):
        trainer.fit(rows[rows % 5 != fold], rows[rows % 5 == fold], Progress())
    print(time.perf_counter() - started_s)


def folds_s():
    return float(subprocess.check_output([sys.executable, "-m", "benchmarks.training", "folds"]))


def busy():
    idle_s = folds_s()
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
        try:
            busy_s = folds_s()
        finally:
            other.kill()
    print(f"{idle_s:.1f} s idle, {busy_s:.1f} s busy; {busy_s / idle_s:.2f}x")


if __name__ == "__main__":
    {"precision": precision, "busy": busy, "folds": folds}[sys.argv[1]]()
