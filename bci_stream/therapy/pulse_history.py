"""Counting the pulses of a patient's recent sessions, so that a restart does not reset the cap."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from pydantic import AwareDatetime, BaseModel

from bci_models.base import UserError
from bci_stream import storage
from bci_stream.session.recorded import SETTINGS
from bci_stream.therapy.gate import TRIGGER_LOG
from bci_stream.therapy.patients import Patient

TRIGGER_ID = re.compile(rb"\b[0-9a-f]{32}\b")
"""Matching ids, not parsing rows, also counts a log that a crash truncated or a spreadsheet saved again."""


class _SessionStart(BaseModel):
    started: AwareDatetime


def count_recent_pulses(patient: Patient, hours: float) -> int:
    """Count the triggers of the patient's sessions that started within `hours` of now, including killed sessions."""
    pulse_count = 0
    for directory in patient.sessions:
        with suppress(FileNotFoundError, UserError):
            started = storage.read_json(directory / SETTINGS, _SessionStart).started
            if abs(datetime.now(UTC) - started) < timedelta(hours=hours):
                pulse_count += len(TRIGGER_ID.findall((directory / TRIGGER_LOG).read_bytes()))
    return pulse_count
