"""What `patient.json` holds, and how a file of an earlier format is read."""

import datetime
import hashlib
import re
import secrets
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from bci_models.base import UserError
from bci_models.catalog import Stored
from bci_stream import storage
from bci_stream.dsp.setup import Setup
from bci_stream.session.recorded import SETTINGS

RECORD = "patient.json"
STAGED_RECORD = "patient.renamed.json"
"""The record under its new ID, until a rename has moved the directory."""
KEY_PATTERN = re.compile(r"^[0-9a-f]{32}$")
Side = Literal["left", "right"]


class Choices(Stored):
    """How the patient's sessions are run, unless an option of `bci-live` says otherwise.

    `decoder` is the folder of a cohort's decoder. `false_rate` is the difficulty: the share of rest that would pass.
    `other_hand_still` is the therapist's confirmation that the unaffected hand does not move.
    """

    protocol: str = "standard"
    decoder: str | None = None
    both_hands: bool = True
    language: str = "en"
    stimulator: str | None = None
    false_rate: float = Field(default=0.15, ge=0.01, lt=0.5)
    other_hand_still: bool = False


class Score(Stored):
    """The result of a clinical test, such as Fugl-Meyer."""

    date: datetime.date
    scale: str = Field(min_length=1, max_length=80)
    value: float


class SideChange(Stored):
    """A correction of the affected side."""

    time: datetime.datetime
    old: Side
    new: Side


class _Owner(BaseModel):
    id: str
    patient: str


class ListedSession(Stored):
    """A session of the patient. A `folder` inside the patient's own is relative to it.

    `id` is as in its `session.json`. Format 1 did not list it, so such a session is recognised by `owner_sha256`, a
    hash of the patient's ID at the time. It is `played` if its stream was a replay or a simulation that stood in for
    the patient.
    """

    folder: str
    id: str | None = None
    owner_sha256: str | None = None
    played: bool = False

    @model_validator(mode="before")
    @classmethod
    def _drop_patient_id(cls, stored: Any) -> Any:
        """Format 2 listed the patient's ID at the time, as `patient`."""
        if not (isinstance(stored, dict) and "patient" in stored):
            return stored
        fields = dict(stored)
        owner_sha256 = _hash_owner(str(fields.get("folder")), str(fields.pop("patient")))
        return fields if fields.get("id") else fields | {"owner_sha256": owner_sha256}

    def is_in(self, folder: Path) -> bool:
        """Whether that folder holds this session. It may have been emptied, and used for someone else."""
        return self._read_matching_id(folder) is not None

    def identify(self, directory: Path) -> Self:
        """Return this listing with its `id` if `directory` holds the session, so that no patient ID is needed."""
        session_id = self._read_matching_id(directory)
        return self if session_id is None else self.model_copy(update={"id": session_id, "owner_sha256": None})

    def _read_matching_id(self, directory: Path) -> str | None:
        try:
            owner = storage.read_json(directory / SETTINGS, _Owner)
        except (OSError, UserError):
            return None
        matches = owner.id == self.id or _hash_owner(self.folder, owner.patient) == self.owner_sha256
        return owner.id if matches else None


def _hash_owner(session_directory: str, patient_id: str) -> str:
    return hashlib.sha256(f"{session_directory}\n{patient_id}".encode()).hexdigest()


class Record(Stored):
    """All that is stored about a patient, apart from their decoders and sessions. Each list is oldest first.

    Sessions store the random `key` in place of the `id`. An older record has a lasting key once it is written again.
    """

    format: Literal[3] = 3
    id: str
    key: str = Field(default_factory=lambda: secrets.token_hex(16), pattern=KEY_PATTERN.pattern)
    affected_side: Side
    setup: Setup = Setup()
    choices: Choices = Choices()
    scores: tuple[Score, ...] = ()
    side_changes: tuple[SideChange, ...] = ()
    sessions: tuple[ListedSession, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _migrate_format(cls, stored: Any) -> Any:
        """Format 1 listed only each session's directory."""
        if not isinstance(stored, dict) or stored.get("format") not in (1, 2):
            return stored
        if stored["format"] == 1:
            old = _FirstRecord.model_validate(stored)
            stored = stored | {
                "sessions": [{"folder": name, "patient": old.id} for name in dict.fromkeys(old.sessions)]
            }
        return stored | {"format": 3}


class _FirstRecord(BaseModel):
    id: str
    sessions: tuple[str, ...] = ()


def read_record(folder: Path) -> Record:
    """The record in a patient's folder, in today's format. Reading leaves the file as it is."""
    return storage.read_json(folder / RECORD, Record)
