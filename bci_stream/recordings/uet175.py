"""UET175 (Ma Thi et al., 2025): 30 stroke patients, 22 electrodes, four imagined movements.

Written from the dataset's public description, not from its files. docs/data.md lists what is inferred.
"""

import glob
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import mne
import numpy as np

from bci_models.base import UserError
from bci_stream.dsp.channels import parse_names
from bci_stream.dsp.events import Cue
from bci_stream.dsp.setup import Setup
from bci_stream.recordings import text
from bci_stream.recordings.layout import Place, select
from bci_stream.recordings.recording import Dataset, Recording
from bci_stream.recordings.uet175_columns import RECORDER_ORDER, name_columns
from bci_stream.storage import read_text

RATE_HZ = 128
REST = 1
CUE = 2
LABELS = {3: "right", 4: "left", 5: "right_foot", 6: "left_foot"}
PHASES_S = {"Action.R": 2.0, "Action.C": 2.0, "Action.RH": 4.0}
SIGNALS = "Raw Signals.csv"
ACTIONS = "Action label.txt"
STAMPS = "Event timestamp.txt"
SETUP = "Session setup.json"


class Uet175(Dataset):
    """The patients' folders, wherever in the data folder they were unpacked."""

    name = "uet175"
    classes = ("left", "right", "left_foot", "right_foot")
    band_hz = (0.1, None)  # the headset has filtered already, so only its offset is removed
    cue_lead_s = PHASES_S["Action.C"]
    paper_trials: int | None = 1281
    paper_subjects: int | None = 30

    def __init__(self, data: Path, setup: Setup | None = None) -> None:
        self._data = data
        self._setup = setup or Setup()
        self._channel_names = parse_names(setup.channel_names) if setup and setup.channel_names else None

    def subjects(self, named: Sequence[str] = ()) -> list[str]:
        subjects = [_spelling(name) for name in named] or sorted(self._folders)
        unknown = [subject for subject in subjects if subject not in self._folders]
        if unknown:
            raise UserError(f"{self.name} has no {unknown[0]}. Choose from {', '.join(sorted(self._folders))}.")
        return subjects

    def recordings(self, subject: str) -> list[Recording]:
        folder = self._folders[subject]
        names = glob.glob("**/*", root_dir=folder, recursive=True)
        files = {Path(name).as_posix().casefold(): Path(name) for name in names}
        runs = {
            path.as_posix()[: -len(suffix)].casefold(): path.as_posix()[: -len(suffix)]
            for name, path in files.items()
            for suffix in (ACTIONS, SIGNALS)
            if name.endswith(suffix.casefold()) and not path.name.startswith("~$")
        }
        if not runs:
            raise UserError(f"{folder} holds no file named like 'Run1_{SIGNALS}'. Unpack the dataset again.")
        simulated = _read_json(folder / "Info.json").get("Simulated") is True

        def paths(run: str) -> list[Path]:
            parts = (SIGNALS, ACTIONS, STAMPS, SETUP)
            return [folder / files.get(f"{run}{part}".casefold(), f"{run}{part}") for part in parts]

        places = {run: replace(Place.in_name(run), session=run.rpartition("/")[0]) for run in runs.values()}
        chosen = select(f"{self.name}/{subject}", places, self._setup)
        return [self._read(f"{subject}/{run.rstrip('_ ')}", paths(run), simulated) for run in chosen]

    def clinical(self, subject: str) -> dict[str, str]:
        return {key: str(value) for key, value in _read_json(self._folders[subject] / "Info.json").items()}

    @cached_property
    def _folders(self) -> dict[str, Path]:
        """The archive's root may have any name. Simulated patients never stand in for real ones."""
        folders = {
            subject: folder
            for subject, folder in self._find_patients()
            if folder.parent.name.casefold() == self.name or not _read_json(folder / "Info.json").get("Simulated")
        }
        if not folders:
            raise UserError(
                f"UET175 is not in {self._data}. Download it from github.com/nmk-k66-uet/UET175, ask its authors "
                f"for the password, and unpack it into {self._data / self.name}. Without it, use the datasets sim "
                "(simulated) or eegmmidb (healthy people; downloads itself)."
            )
        return folders

    def _find_patients(self) -> list[tuple[str, Path]]:
        # Deepest first and our own folder last, so that the likeliest copy wins.
        patterns = ["*/*/", "*/", "", f"{self.name}/*/", f"{self.name}/"]
        found = [name for stem in patterns for name in sorted(glob.glob(f"{stem}[Ii][Dd]*/", root_dir=self._data))]
        folders = [self._data / name for name in found if "__MACOSX" not in name]
        return [(_spelling(f.name), f) for f in folders if re.fullmatch(r"(?i)ID\d+", f.name)]

    def _read(self, name: str, files: list[Path], simulated: bool) -> Recording:
        signals, actions, stamps, setup = files
        for file in signals, actions, stamps:
            if not file.exists():
                raise UserError(f"{file} is missing. Unpack the dataset again.")
        table = text.read_samples(signals)
        if table.n_columns != len(RECORDER_ORDER):
            raise UserError(f"{signals} has {table.n_columns} columns where 22 belong. Unpack the dataset again.")
        samples_uv = np.array([table.numbers(column) for column in range(table.n_columns)]).T
        channels = name_columns(signals, table.header, samples_uv, RATE_HZ, self._channel_names)
        raw = mne.io.RawArray(samples_uv.T * 1e-6, mne.create_info(channels, RATE_HZ, "eeg"), verbose="error")
        labels = _read_labels(actions)
        rest_s, cue_s, imagery_s = _read_phases_s(setup)
        trial_s = rest_s + cue_s + imagery_s
        # A timestamp lies somewhere inside an accepted trial. Pairing them with labels in order would
        # mislabel every trial after a rejected one.
        accepted = {int(index // (trial_s * RATE_HZ)) for index in text.read_integers(stamps)}
        if accepted and max(accepted) >= len(labels):
            raise UserError(f"{stamps} points past the run's {len(labels)} trials. Unpack the dataset again.")
        onsets_s = (np.arange(len(labels)) * trial_s + rest_s + cue_s).tolist()
        cues = tuple(Cue(onsets_s[k], onsets_s[k], label, k in accepted) for k, label in enumerate(labels))
        session = name.rpartition("/")[0].partition("/")[2]
        return Recording(name, raw, cues, tuple(filter(Path.exists, files)), simulated=simulated, session=session)


def _spelling(name: str) -> str:
    match = re.fullmatch(r"(?i)(?:ID)?(\d{1,4})", name.strip())
    return f"ID{int(match[1]):02d}" if match else name


def _read_labels(path: Path) -> list[str]:
    phases = text.read_integers(path)
    for index, phase in enumerate(phases):
        if phase not in ([REST], [CUE], LABELS)[index % 3]:
            raise UserError(
                f"{path}: label number {index + 1} is {phase}, but each trial must be 1, 2 and one of 3 to 6. "
                "Unpack the dataset again."
            )
    if len(phases) < 3:
        raise UserError(f"{path} holds no trial. Unpack the dataset again.")
    return [LABELS[phase] for phase in phases[2::3]]


def _duration_of(phase: str, node: object) -> Any:
    """A phase's `duration`, at whatever depth the setup file has it."""
    if not isinstance(node, dict):
        return None
    if isinstance(node.get(phase), dict):
        return node[phase].get("duration")
    durations = (_duration_of(phase, child) for child in node.values())
    return next((seconds for seconds in durations if seconds is not None), None)


def _read_phases_s(path: Path) -> list[float]:
    setup = _read_json(path)
    given = {phase: _duration_of(phase, setup) for phase in PHASES_S}
    durations = [PHASES_S[phase] if seconds is None else seconds for phase, seconds in given.items()]
    if not all(re.fullmatch(r"\d{1,2}(\.\d+)?", str(seconds)) and float(seconds) > 0 for seconds in durations):
        raise UserError(f"{path} gives the phase durations {durations}. Each must be a number of seconds.")
    return [float(seconds) for seconds in durations]


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path)) if path.exists() else {}
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not JSON ({error.msg}). Unpack it again.") from error
    return content if isinstance(content, dict) else {}
