"""How the other commands and the Python API scale: `python -m benchmarks.features [analyses] [api] [patient]`.

Each is timed on a usual input and on one ten times the size. The EEG is simulated.
"""

import logging
import os
import sys
import threading
import time
from functools import partial
from pathlib import Path

import mne
import numpy as np
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import bci_offline
from bci_stream import open_replay
from bci_stream.dsp.events import Chunk
from bci_stream.therapy.driver import Stage
from bci_stream.therapy.patients import Patient
from benchmarks.scale import ROUNDS, run, scratch, seconds
from tests.offline.cohorts import make_raws, write_cohort, write_raws
from tests.therapy.course import RATE_HZ, SIGNAL, open_fast, simulated_day

N_TRIALS = 45


def run_all(size, lines):
    for line in lines:
        taken_s, peak_mb = run(line)
        print(f"{size}: {line[:60]}: {taken_s:.1f} s, {peak_mb:.0f} MB", flush=True)


def analyses():
    """Ten times the people. `benchmarks.scale commands` has ten times the trials."""
    for n_people in 10, 100:
        with scratch():
            write_cohort(Path("c"), "erd", 0, n_people, N_TRIALS)
            others = make_raws("erd", 1, n_people, N_TRIALS)
            write_raws(Path("others"), {name.replace("P", "S"): raw for name, raw in others.items()})
            names = list(others)
            lines = (
                "bci-offline inspect c",
                "bci-offline train --model riemann --dataset c --out r",
                "bci-offline train --model csp --dataset c --out csp",
                "bci-offline train --model riemann --dataset c --cv within",
                "bci-offline compare r csp",
                "bci-offline evaluate r --dataset others",
                f"bci-offline evaluate r --continuous --subjects {','.join(names[::5])}",
                "bci-offline erd " + " ".join(f"c/{name}" for name in names),
                "bci-offline starter c",
            )
            run_all(f"{n_people} people", lines)


def cross_validated(estimator, samples, labels):
    """On an array, since scikit-learn splits `mne.Epochs` in a time that grows with the square of their number."""
    cross_val_score(estimator, samples, labels, cv=5, error_score="raise")


def assembled(estimator, epochs, labels):
    """What a user would write in place of `Classifier`: MNE's filter, the same window, and their own estimator."""
    filtered = epochs.copy().filter(8, 30, method="iir", phase="forward").crop(0.5, 2.5)
    cross_validated(estimator, filtered.get_data(), labels)


def api():
    """One person in memory. Only the classifier has a peer, which checks no contact and aligns nothing."""
    peers = {
        "riemann": make_pipeline(Covariances("oas"), TangentSpace(), LogisticRegression()),
        "csp": make_pipeline(mne.decoding.CSP(), LinearDiscriminantAnalysis()),
    }
    for n_trials in 150, 1500:
        raw, later = make_raws("erd", 0, 2, n_trials).values()
        epochs = mne.Epochs(raw, tmin=-1, tmax=3, baseline=None, preload=True)
        labels = epochs.events[:, 2]
        for model, peer in peers.items():
            ours = bci_offline.Classifier(model, ch_names=raw.ch_names, sfreq=RATE_HZ, tmin=-1)
            works = partial(cross_validated, ours, epochs.get_data(), labels), partial(assembled, peer, epochs, labels)
            ours_s, peer_s = np.median([[seconds(work) for work in works] for _ in range(ROUNDS)], axis=0)
            print(f"{n_trials} trials: five folds of Classifier({model!r}): {ours_s:.2f} s against {peer_s:.2f} s")
        with scratch():
            works = {
                "train": partial(bci_offline.train, "riemann", {"P0": raw}, out="r"),
                "audit": partial(bci_offline.audit, "r", {"P0": raw}),
                "evaluate": partial(bci_offline.evaluate, "r", {"P1": later}),
                "open_replay": lambda later=later: open_replay({"P1": later}, "r").run(),
            }
            for name, work in works.items():
                print(f"{n_trials} trials: {name}: {seconds(work):.1f} s", flush=True)


def treat(person, day):
    """A session of 20 minutes at full speed, which is recorded and learnt from. Returns the seconds that it took."""
    samples_uv, cues = simulated_day(np.resize(["right", "right", "rest"], 120).tolist(), day)
    started = threading.Event()

    def events():
        started.wait()
        yield SIGNAL
        for second, rows in enumerate(np.arange(len(samples_uv)).reshape(-1, RATE_HZ)):
            yield from (cue for cue in cues if cue.time_s == second)
            yield Chunk(samples_uv[rows], rows / RATE_HZ)

    started_s = time.perf_counter()
    therapy = open_fast(person, events())
    therapy.begin()
    therapy.start_run()
    started.set()
    while therapy.driver.stage != Stage.SUMMARY:
        therapy.tick()
        time.sleep(0.02)
    if therapy.driver.error:
        raise therapy.driver.error
    return time.perf_counter() - started_s


def patient():
    """A patient after 2 sessions, and after 20. The first progress report measures each new session's ERD."""
    with scratch():
        os.environ["BCI_PATIENTS_DIR"] = str(Path("patients").absolute())
        person = Patient("P01")
        person.create("right")
        for n_sessions in 2, 20:
            taken_s = [treat(person, day) for day in range(len(person.sessions), n_sessions)]
            print(f"{n_sessions} sessions: the last one at full speed: {taken_s[-1]:.1f} s")
            write_cohort(Path(f"c{n_sessions}"), "erd", 0, 1, N_TRIALS * n_sessions // 2)
            # The replay is of one recording, with 45 trials and then with 450.
            lines = (
                "bci-offline patient P01",
                f"bci-offline patient P01 --bids bids{n_sessions}",
                "bci-offline calibrate P01",
                f"bci-replay c{n_sessions}/P0 --headless --patient P02",
            )
            run_all(f"{n_sessions} sessions", lines)


if __name__ == "__main__":
    mne.set_log_level("error")
    logging.getLogger("bci").setLevel(logging.ERROR)
    for part in analyses, api, patient:
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
