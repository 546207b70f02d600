"""From MNE's `Raw` to an audit and a replay, with two pipelines of your own.

    python examples/tutorial.py                        # on six simulated people
    python examples/tutorial.py replay_data/eegmmidb   # on the people that you have of that dataset

Both pipelines, which are in my_pipelines.py, tell left from right. The audit shows that only one reads motor imagery.
The results go to runs/. Each `# %%` starts a cell, if your editor runs the file as a notebook.
"""

# %% 1. Read the EEG: a mapping from each person to their recordings, whose annotations are "left" and "right".
import sys
from pathlib import Path

import mne
import numpy as np

from bci_offline import audit, compare, train
from bci_stream import Design, open_replay

mne.set_log_level("error")


def read_person(folder):
    """The three runs in which someone of EEGMMIDB imagined moving their left or right fist."""
    raws = [mne.io.read_raw_edf(folder / f"{folder.name}R{run:02d}.edf") for run in (4, 8, 12)]
    for raw in raws:
        raw.annotations.rename({"T1": "left", "T2": "right"})
    return raws


def simulate_person(seed):
    """Someone whose mu rhythm drops opposite the hand that they imagine, and who also looks toward that hand."""
    random = np.random.default_rng(seed)
    channels = ["F7", "F8", "C3", "Cz", "C4", "Pz"]
    labels = random.permutation(["left", "right"] * 15)
    shape = len(channels), len(labels), 5 * 128  # each trial lasts 5 s, and its cue comes after 1 s
    mu_uv = mne.filter.filter_data(random.normal(0, 30, shape), 128, 9, 13)
    samples_uv = random.normal(0, 8, shape)
    for trial, label in enumerate(labels):
        mu_uv[channels.index("C4" if label == "left" else "C3"), trial, 128:] *= 0.6
        samples_uv[channels.index("F7" if label == "left" else "F8"), trial, 160:400] += 10
    info = mne.create_info(channels, 128, "eeg")
    info["description"] = "SIMULATED"  # every result will say so
    raw = mne.io.RawArray((samples_uv + mu_uv).reshape(len(channels), -1) * 1e-6, info)
    return raw.set_annotations(mne.Annotations(np.arange(len(labels)) * 5 + 1, 4, labels))


if len(sys.argv) > 1:
    people = {folder.name: read_person(folder) for folder in sorted(Path(sys.argv[1]).glob("S[0-9]*"))}
    motor_channels = "s22"
else:
    people = {f"P{number}": simulate_person(number) for number in range(1, 7)}
    motor_channels = "C3,Cz,C4"

# %% 2. Cross-validate each pipeline. Every score comes from people whom the decoder has not seen.
broadband = train(Design(model="my_pipelines:waveform"), people, cv=3)
design = Design(
    model="my_pipelines:rhythms", channels=motor_channels, band_hz=(8, 30), window_s=(0.5, 2.5), aligned=True
)
motor = train(design, people, cv=3)
print(motor.subjects.round(2))
print(compare(motor, broadband).drop(columns="run").round(3).to_string())

# %% 3. Ask what each score comes from.
for run in broadband, motor:
    found = audit(run)
    print(f"{run.summary.model} is {found.verdict}. {found.sentence}")
motor.figures.audit().savefig(motor / "my_figure.png")
print("The report is", motor.report())

# %% 4. Replay one person as a live session would decode them. The fold that held them out is used.
first = next(iter(people.values()))
summary = open_replay(first, motor).run()
print(f"Replayed with {summary['decoder']}: accuracy {summary['accuracy']:.3f}")
print(f"For a new person, run: bci-live --decoder {motor}")
