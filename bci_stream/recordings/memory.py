"""A dataset of MNE objects that are already in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import mne

from bci_models.base import UserError
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.recording import Dataset, Recording
from bci_stream.recordings.standard import recording_of

IN_MEMORY = "(in memory)"
"""Stands where the path of the data would."""


class Memory(Dataset):
    """One person's `Raw` or `Epochs`, a list of them in time order, or a mapping from subjects to either.

    In place of their list, a subject may have a mapping from sessions to lists. An object whose
    `info["description"]` holds `SIMULATED` has its results labelled so.
    """

    name = "memory"

    def __init__(self, data: Any, setup: Setup) -> None:
        self._setup = setup
        if not isinstance(data, Mapping):  # named after their EEG, so that two such people are not taken for one
            parts = _listed(data)
            data = {f"person-{recording_of('The recording', parts[0], setup).fingerprint[:8]}": parts}
        self._sessions = {str(subject): _by_session(theirs) for subject, theirs in data.items()}
        if not self._sessions or len(self._sessions) < len(data):
            raise UserError("The mapping has no subject, or names one twice. Give each subject a name of their own.")

    def subjects(self, named: Sequence[str] = ()) -> list[str]:
        """The named subjects, or all keys of the mapping."""
        for name in named:
            if name not in self._sessions:
                raise UserError(f"There is no subject {name!r}. Choose from {', '.join(self._sessions)}.")
        return list(named or self._sessions)

    def recordings(self, subject: str) -> list[Recording]:
        """One subject's objects as recordings, which are named like `S01/1` or `S01/monday/1`."""
        recordings = []
        for session, parts in self._sessions[subject].items():
            for number, part in enumerate(parts, 1):
                name = "/".join(filter(None, [subject, session, str(number)]))
                recording = recording_of(name, part, self._setup)
                simulated = is_simulated(part)
                recordings.append(replace(recording, session=session or recording.session, simulated=simulated))
        return recordings


def is_simulated(data: Any) -> bool:
    """Whether a `Raw` or `Epochs` says that it is simulated."""
    return "SIMULATED" in (data.info["description"] or "")


def _by_session(data: Any) -> dict[str, list[Any]]:
    if isinstance(data, Mapping) and data:
        return {str(session): _listed(parts) for session, parts in data.items()}
    return {"": _listed(data)}


def _listed(data: Any) -> list[Any]:
    if isinstance(data, Mapping):  # MOABB keeps a session's runs so
        data = list(data.values())
    parts = list(data) if isinstance(data, list | tuple) else [data]
    for part in parts or [data]:
        if isinstance(part, str | Path):
            raise UserError(f"{part} is a path in a list or mapping. Read it with MNE first, or give its folder alone.")
        if not isinstance(part, mne.io.BaseRaw | mne.BaseEpochs):
            raise UserError(f"This {type(part).__name__} holds no EEG. Give an mne.io.Raw or mne.Epochs in its place.")
    return parts
