"""The check for detached electrodes on real EEG: the rewards that it prevents, and the clean trials that it rejects.

    python -m benchmarks.detachment [DATA_DIRECTORY]

DATA_DIRECTORY may hold a larger `eegmmidb` than `replay_data` does. Each figure is given without and with the check.
"""

import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import mne
import numpy as np

from bci_stream.dsp.cutter import Cutter
from bci_stream.dsp.detachment import ContactHistory
from bci_stream.dsp.events import HANDS, Chunk, Reason
from bci_stream.dsp.monitor import Monitor
from bci_stream.recordings.datasets import DATA, open_dataset
from bci_stream.recordings.eegmmidb import Eegmmidb
from bci_stream.recordings.usability import usual_preprocessing
from benchmarks import people

CUE_TIMES_S = 12 + 10.3 * np.arange(12)
FAULTS = {
    "C3, 200 µV at 50 Hz": {"channels": ("C3",), "mains_uv": 200},
    "C3, 50 µV at 60 Hz": {"channels": ("C3",), "mains_uv": 50, "mains_hz": 60},
    "C3, no mains": {"channels": ("C3",), "mains_uv": 0},
    "C3 and its neighbours": {"channels": ("C3", "C1", "C5", "FC3", "CP3"), "mains_uv": 200},
    "C3, from 1.5 s after the cue": {"channels": ("C3",), "mains_uv": 200, "delay_s": 1.5},
    "the whole cap": {"channels": None, "mains_uv": 200},
    "none": {"channels": (), "mains_uv": 0},
}


def measure_without_and_with_check(measure, *arguments):
    """Return the result of `measure` with the check disabled, and then with it enabled."""
    with ExitStack() as patches:
        patches.enter_context(patch("bci_stream.dsp.contact.find_unattached_channels", return_value=[]))
        patches.enter_context(patch.object(ContactHistory, "find_detached_channels", return_value=np.zeros(0, bool)))
        without_check = measure(*arguments)
    return without_check, measure(*arguments)


def build_detached_run(rest, channels, mains_uv, mains_hz=50, delay_s=0.0):
    """Loop a resting minute, and replace `channels` (None is all) by mains and noise during each cue's imagery."""
    rate_hz = rest.start.rate_hz
    times_s = np.arange(round((CUE_TIMES_S[-1] + 7) * rate_hz)) / rate_hz
    samples_uv = np.pad(rest.samples_uv, ((0, len(times_s) - len(rest.samples_uv)), (0, 0)), mode="reflect")
    since_cue_s = times_s[:, None] - CUE_TIMES_S
    weight = np.clip(4 * np.minimum(since_cue_s - delay_s, 4.25 - since_cue_s), 0, 1).max(axis=1, keepdims=True)
    columns = [index for index, name in enumerate(rest.start.channels) if channels is None or name in channels]
    detached_uv = np.random.default_rng(0).normal(0, 6, (len(times_s), len(columns)))
    detached_uv += mains_uv * np.sin(2 * np.pi * mains_hz * times_s)[:, None]
    samples_uv[:, columns] += weight * (detached_uv - samples_uv[:, columns])
    return replace(rest, samples_uv=samples_uv, cues=[(time_s, "right") for time_s in CUE_TIMES_S])


def measure_detached_trials(name, run):
    """Return the shares of trials that are rewarded, and that name C3."""
    decisions = people.decide(name, [run])
    return people.rewarded(decisions), np.mean(["C3" in decision.bad_channels for decision in decisions])


def count_rejections(name, runs, classes):
    """Count the trials, those that the starter rejects, and those that a decoder of all electrodes rejects."""
    decisions = people.decide(name, runs, classes)
    cutter = Cutter(usual_preprocessing(runs[0].start))
    trials = [trial for run in runs for event in run.events() for trial in cutter.feed(event)]
    return len(trials), sum(bool(each.reason) for each in decisions), sum(bool(each.reason) for each in trials)


def load_subjects(dataset):
    """Yield each subject's name and runs."""
    for name in dataset.subjects():
        yield name, [people.in_memory(recording, HANDS) for recording in dataset.recordings(name)]


def measure_head_map(run):
    """Return, for each second of a run, whether the head map shows any electrode as detached."""
    monitor = Monitor(run.start)
    is_detached = []
    for samples_uv in np.array_split(run.samples_uv, int(run.duration_s)):
        monitor.feed(Chunk(samples_uv, np.zeros(len(samples_uv))))
        is_detached.append(any(contact.state == Reason.DETACHED for contact in monitor.contacts().values()))
    return is_detached


def print_head_map(cohort, subjects):
    """Print the share of seconds with a detached electrode, over each subject's first run."""
    shares = [100 * np.mean(measure_head_map(runs[0])) for _, runs in subjects]
    print(f"  {cohort}, {len(shares)} people: mean {np.mean(shares):.2f}%, at most {max(shares):.2f}%", flush=True)


def print_rejections(cohort, subjects, classes=HANDS):
    """Print the rejected share of a cohort's trials."""
    counts = np.array([measure_without_and_with_check(count_rejections, *subject, classes) for subject in subjects])
    totals = counts.sum(axis=0)
    before, after = 100 * totals[:, 1:] / totals[:, :1]
    print(
        f"  {cohort}, {len(counts)} people, {totals[0, 0]} trials: the starter {before[0]:.2f}% to {after[0]:.2f}%; "
        f"all electrodes {before[1]:.2f}% to {after[1]:.2f}%",
        flush=True,
    )


if __name__ == "__main__":
    mne.set_log_level("error")
    print("Rejected trials")
    print_rejections("EEGMMIDB", load_subjects(Eegmmidb(Path(sys.argv[1]) if sys.argv[1:] else DATA)))
    print_rejections("ds003810", people.ds003810().items(), people.HAND_AND_REST)
    print_rejections("stroke patients", load_subjects(open_dataset(DATA / "liu2024-filtered")))
    print("Seconds in which the head map shows a detached electrode")
    print_head_map("EEGMMIDB", load_subjects(Eegmmidb(DATA)))
    print_head_map("stroke patients", load_subjects(open_dataset(DATA / "liu2024-filtered")))
    print(f"Rest of {len(people.idle_minutes())} people, with electrodes that come off at each cue")
    for description, fault in FAULTS.items():
        shares = [
            measure_without_and_with_check(measure_detached_trials, name, build_detached_run(minutes[0], **fault))
            for name, minutes in people.idle_minutes().items()
        ]
        before, after = 100 * np.mean(shares, axis=0)
        print(f"  {description}: rewarded {before[0]:.1f}% to {after[0]:.1f}%; C3 named in {after[1]:.1f}%", flush=True)
