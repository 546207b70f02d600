"""How often ERD is drawn as clear on real EEG: in minutes of rest that are cued all the same, and in imagery.

An argument names another data directory for EEGMMIDB's imagery.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from bci_offline.reports.erd import erd_of
from bci_stream.dsp.erd import PAPER_BASELINE_S, PAPER_TASK_S
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.datasets import open_dataset
from tests.report.test_erd import idle_erd

DATA = Path("replay_data")
SESSIONS = 100


def at_rest(cues):
    """Each person's two idle minutes, with the labels shuffled anew for each session."""
    random = np.random.default_rng(0)
    people = list(filter(None, (sorted(folder.glob("*R0[12].edf")) for folder in sorted(DATA.glob("eegmmidb/S*")))))
    tables = []
    for erd in map(idle_erd, people):
        for _ in range(SESSIONS):
            tables.append(replace(erd, labels=random.permutation(np.resize(cues, len(erd.labels)))).table)
    large = np.mean([table["percent"].min() < -30 for table in tables])
    clear = np.mean([table["clear"].any() for table in tables])
    print(
        f"{len(people)} idle people cued {'/'.join(cues)}: a fall over 30% in {large:.1%}, a clear cell in {clear:.1%}"
    )


def in_imagery(dataset):
    """The default window and baseline beside the paper's."""
    for name, spans in ("default", ()), ("paper's", (PAPER_TASK_S, PAPER_BASELINE_S)):
        erds = [erd_of(dataset.recordings(subject), *spans) for subject in dataset.subjects()]
        clear = sum((erd.table["clear"] & (erd.table["percent"] < 0)).any() for erd in erds)
        c3 = np.array([erd.percent("right")[0, erd.channels.index("C3")] for erd in erds])
        print(
            f"{dataset.name}, {name}: a clear fall in {clear} of {len(erds)} people; right hand's mu at C3:"
            f" median {np.nanmedian(c3):+.0f}%, below zero in {(c3 < 0).sum()}"
        )


if __name__ == "__main__":
    at_rest(["right", "left"])
    at_rest(["right", "right", "left", "rest"])
    in_imagery(open_dataset("eegmmidb", Path(sys.argv[1]) if sys.argv[1:] else DATA))
    setup = Setup(events="right=OVTK_GDF_Right,rest=OVTK_GDF_Tongue", runs="1,2,3,4")
    in_imagery(open_dataset(str(DATA / "ds003810"), DATA, setup))
