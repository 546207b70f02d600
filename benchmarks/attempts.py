"""What earns a reward: attempts, false attempts and stroke patients, with the starter or a trained model as detector.

Settings were chosen on EEGMMIDB's odd-numbered subjects and on three people of ds003810. This reports on the others.
Models are trained on the odd-numbered subjects, and nobody is in their own starter.
"""

import argparse
import csv
from dataclasses import replace
from pathlib import Path

import mne
import numpy as np

from bci_models.catalog import MOTOR_BAND_HZ
from bci_stream.decoder.design import Design
from bci_stream.decoder.fitting import Fitter
from bci_stream.decoder.pseudo_online import IDLE, score
from bci_stream.dsp.events import HANDS
from bci_stream.personal.confounds import Confound
from bci_stream.recordings.cohort import cut_epochs
from bci_stream.recordings.datasets import DATA, open_dataset
from bci_stream.recordings.eegmmidb import Eegmmidb
from bci_stream.session.core import Use
from benchmarks import continuous, false_attempts, people
from benchmarks.people import HAND_AND_REST, accuracy, decide, in_memory, passed, print_rows, rewarded

DS003810_DEVELOPMENT_SUBJECTS = ("sub-02", "sub-05", "sub-08")
MODELS = ("riemann", "eegnet", "labram-base")
MODEL_WINDOW_S = (1.0, 3.0)
PARTS = ("cases", "ds003810", "stroke", "models")


def split_subjects(data_directory):
    """Split EEGMMIDB's subjects into those for development and those for the report."""
    subjects = Eegmmidb(data_directory).subjects()
    return [[name for name in subjects if int(name[1:]) % 2 == parity] for parity in (1, 0)]


def read_imagery(data_directory, subject):
    return [in_memory(recording, HANDS) for recording in Eegmmidb(data_directory).recordings(subject)]


def select_right_cues(decisions):
    return [each for each in decisions if each.cue.label == "right"]


def measure_cases(data_directory, subject):
    figures = {}
    for title, build_case in false_attempts.CASES.items():
        decisions = select_right_cues(decide(subject, [build_case(data_directory, subject)]))
        figures |= {f"{title}: rewarded": rewarded(decisions), f"{title}: passed": passed(decisions)}
    runs = read_imagery(data_directory, subject)
    decisions = decide(subject, runs)
    return figures | {
        "imagery: rewarded": rewarded(decisions),
        "imagery: passed": passed(decisions),
        "left against right, learning": accuracy(decisions),
        "left against right, no calibration": accuracy(decide(subject, runs, learning=False)),
    }


def measure_ds003810(subject, runs):
    later = decide(subject, runs, HAND_AND_REST)[40:]
    scores = score(list(continuous.traces(subject, runs, HAND_AND_REST))[2:])
    return {
        "from trial 41: attempts passed": passed(later, "right"),
        "from trial 41: attempts rewarded": rewarded(later),
        "from trial 41: cued rest passed": passed(later, "rest"),
        "without cues, runs 3 and 4: found": scores["found"],
        "without cues, runs 3 and 4: false a minute": scores["false_per_minute"],
    }


def measure_stroke_patients(directory):
    dataset = open_dataset(directory)
    with (directory / "participants.tsv").open(encoding="utf-8") as file:
        sides = {row["participant_id"]: row["affected_side"] for row in csv.DictReader(file, delimiter="\t")}
    for subject in dataset.subjects():
        runs = [in_memory(recording, HANDS) for recording in dataset.recordings(subject)]
        decisions = decide(subject, runs)
        affected = [each for each in decisions if each.cue.label == sides[subject]]
        confirmed = [each for each in decide(subject, runs, other_hand_still=True) if each.cue.label == sides[subject]]
        yield {
            "affected hand: rewarded": rewarded(affected),
            "affected hand: withheld as the other hand": np.mean([e.confound == Confound.OTHER_HAND for e in affected]),
            "affected hand: rewarded after the confirmation": rewarded(confirmed),
            "left against right": accuracy(decisions),
        }


def train_detector(model, data_directory, subjects, weights):
    design = Design(
        model=model,
        weights=weights if model == "labram-base" else None,
        channels=false_attempts.CHANNELS,
        classes=(*HANDS, IDLE),
        band_hz=MOTOR_BAND_HZ,
        window_s=MODEL_WINDOW_S,
        aligned=True,
    )
    return Use.of(Fitter(cut_epochs(Eegmmidb(data_directory), subjects, design)).fit(subjects).decoder)


def measure_detector(use, data_directory, subject):
    """Measure imagery and the two idle minutes on one cap. A `use` of None is the starter."""
    imagery = [run.on(false_attempts.CHANNELS) for run in read_imagery(data_directory, subject)]
    cues = [(time_s, HANDS[index % 2]) for index, time_s in enumerate(people.IDLE_CUES_S)]
    eyes_open, eyes_closed = (replace(false_attempts.read_run(data_directory, subject, n), cues=cues) for n in (1, 2))
    attempts = passed(decide(subject, imagery, use=use))
    idle = passed(decide(subject, [eyes_open.then(eyes_closed)], use=use))
    return {"imagery passed": attempts, "idle minutes passed": idle, "the difference": attempts - idle}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="holds eegmmidb, with runs 1-4, 7, 8, 11 and 12")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--models", nargs="+", choices=("starter", *MODELS), default=("starter", *MODELS))
    parser.add_argument("--weights", help="LaBraM's pretrained weights; without them it is left out")
    arguments = parser.parse_args()
    mne.set_log_level("error")
    development_subjects, report_subjects = split_subjects(arguments.data)
    if "ds003810" in arguments.parts:
        figures = {subject: measure_ds003810(subject, runs) for subject, runs in people.ds003810().items()}
        print("ds003810, the people on whom nothing was chosen")
        print_rows([each for subject, each in figures.items() if subject not in DS003810_DEVELOPMENT_SUBJECTS])
        print("ds003810, everyone")
        print_rows(list(figures.values()))
    if "cases" in arguments.parts:
        print("EEGMMIDB's even-numbered subjects")
        print_rows([measure_cases(arguments.data, subject) for subject in report_subjects])
    if "stroke" in arguments.parts:
        print("Stroke patients")
        print_rows(list(measure_stroke_patients(DATA / "liu2024-filtered")))
    for model in arguments.models if "models" in arguments.parts else ():
        if model == "labram-base" and not arguments.weights:
            continue
        is_starter = model == "starter"
        use = None if is_starter else train_detector(model, arguments.data, development_subjects, arguments.weights)
        print(f"{model} as the detector, on EEGMMIDB's even-numbered subjects")
        print_rows([measure_detector(use, arguments.data, subject) for subject in report_subjects])


if __name__ == "__main__":
    main()
