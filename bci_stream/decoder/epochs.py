"""Epochs: labelled windows, cut by the path that a live session runs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bci_models.base import Array, Rows
from bci_models.families.interface import Family
from bci_stream.decoder.card import Card, Person
from bci_stream.decoder.fingerprints import NONE
from bci_stream.dsp.events import Cue, Trial

COLUMNS = ("subject", "recording", "onset_s", "label", "accepted")


@dataclass(frozen=True)
class Epochs:
    """A cohort's labelled windows. `table` has the `COLUMNS` for each row of `windows`.

    Only accepted rows are fitted on. `left_out` counts the other cues, by reason. `file_hashes` and `fingerprints`
    are by recording. `bad_channels` names the electrodes that were worked around, by subject.
    """

    card: Card
    dataset: str
    windows: Rows
    table: pd.DataFrame
    left_out: dict[str, int]
    data_sha256: dict[str, str] = field(default_factory=dict)
    file_hashes: dict[str, str] = field(default_factory=dict)
    fingerprints: dict[str, Array] = field(default_factory=dict)
    bad_channels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    parts: dict[int, Array] = field(default_factory=dict)
    """The windows as they were at each look. Only aligned ones differ from the start of the whole."""

    @classmethod
    def gather(
        cls, card: Card, dataset: str, cut: Iterable[tuple[str, Trial]], accepted_only: bool = False
    ) -> "Epochs":
        """Collect pairs of subject and trial, in which a trial's looks come before it."""
        family = card.architecture.family
        windows = []
        rows = []
        left_out = Counter[str]()
        at_looks: dict[tuple[Cue, int], Array] = {}
        parts: dict[int, list[Array]] = {look: [] for look in looks_to_cut(card)}
        for subject, trial in cut:
            cue = trial.cue
            if trial.look:
                if trial.window is not None:
                    at_looks[cue, trial.look] = trial.window
                continue
            accepted = cue.accepted or not accepted_only
            if not accepted:
                left_out["rejected by the dataset"] += 1
            elif trial.window is None or cue.veto:
                left_out[str(trial.reason_to_abstain)] += 1
            if trial.window is None or cue.veto:
                continue
            windows.append(trial.window)
            rows.append((subject, trial.recording, cue.onset_s, cue.label, accepted))
            for look, part in parts.items():
                part.append(family.at_look(at_looks.pop((cue, look), trial.window), look))
        table = pd.DataFrame(rows, columns=list(COLUMNS)).astype({"accepted": bool})
        arrays = {look: np.array(part, np.float32) for look, part in parts.items()}
        return cls(card, dataset, np.array(windows, np.float32), table, dict(left_out), parts=arrays)

    @property
    def at_each_look(self) -> dict[int | None, Rows]:
        """The model's inputs at each of its looks, and under None the whole windows."""
        architecture = self.card.architecture
        inputs: dict[int | None, Rows] = {
            look: _Look(architecture.family, self.parts.get(look, self.windows), look) for look in architecture.looks
        }
        return inputs | {None: self.windows}

    @property
    def labels(self) -> Array:
        """Each row's class, as an index into the card's classes."""
        return np.array([self.card.classes.index(label) for label in self.table["label"]], np.int64)

    @property
    def subjects(self) -> list[str]:
        """Those who have an accepted row."""
        return sorted(set(self.table["subject"][self.table["accepted"]]))

    def rows_of(self, subjects: Sequence[str], accepted: bool = True) -> Array:
        """The indices of those subjects' accepted rows, or of their rejected ones."""
        return np.flatnonzero(self.table["subject"].isin(subjects) & (self.table["accepted"] == accepted))

    @property
    def people(self) -> pd.Series:
        """Whose each row is. That is its subject, unless parts of a person's trials stand for subjects."""
        return self.table["person" if "person" in self.table else "subject"]

    def identity_of(self, subjects: Sequence[str]) -> Person:
        """What a decoder that is fitted on those subjects will recognise them by."""
        theirs = self.table["subject"].isin(subjects)
        recordings = set(self.table["recording"][theirs])
        return Person(
            [f"{self.dataset}/{name}" for name in sorted(set(self.people[theirs]))],
            [digest for name, digest in self.file_hashes.items() if name in recordings],
            np.concatenate([NONE, *(each for name, each in self.fingerprints.items() if name in recordings)]),
        )


@dataclass(frozen=True)
class _Look:
    """Windows that are cut short when they are asked for, which saves a copy of them all."""

    family: Family
    windows: Rows
    look: int

    def __getitem__(self, rows: Array) -> Array:
        return self.family.at_look(self.windows[rows], self.look)


def looks_to_cut(card: Card) -> tuple[int, ...]:
    """The looks that must be cut from the signal, because they are not simply the start of the whole window."""
    return card.architecture.looks if card.preprocessing.aligned else ()
