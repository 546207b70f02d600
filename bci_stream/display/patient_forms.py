"""The forms that add a patient, or add to a patient's record."""

import datetime
import re
from collections.abc import Callable
from functools import partial

from PyQt6.QtWidgets import QLineEdit

from bci_models.base import UserError
from bci_stream.display.language import class_name, retell, tr
from bci_stream.display.page import Action, Form
from bci_stream.display.widgets import Choice, button
from bci_stream.dsp.events import HANDS
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.record import Score
from bci_stream.therapy.scores import SCALE_MAXIMA

OnPatient = Callable[[Patient], object]


class AddForm(Form):
    """Adds a patient. The affected hand has no default, so that it is always chosen."""

    def __init__(self, asked: str, simulated: bool, on_done: OnPatient, back: Action | None) -> None:
        title = tr("Add a simulated patient") if simulated else tr("Add a patient")
        super().__init__(title, button(tr("Add"), self._add, "main"), back)
        self._simulated = simulated
        self._on_done = on_done
        self.id = QLineEdit(asked)
        self.side = Choice({class_name(side): side for side in HANDS})
        self.side.setPlaceholderText(tr("Choose"))
        self.side.setCurrentIndex(-1)
        self.rows.addRow(tr("Patient ID"), self.id)
        self.rows.addRow(tr("Affected hand"), self.side)
        self.id.textChanged.connect(self._check)
        self.side.currentIndexChanged.connect(self._check)
        self._check()
        self.id.setFocus()

    def _check(self) -> None:
        self.go.setEnabled(False)
        self.banner.say(tr("Give an ID, not the patient's name. The records are not encrypted."))
        if not self.id.text().strip():
            return
        with self.telling_problems():
            patient = _unused(self.id.text(), self._simulated)
            self.go.setEnabled(self.side.currentIndex() >= 0)
            if patient.hint:
                self.banner.say(f"{tr('Check that this is a new patient.')} {retell(patient.hint.strip())}")

    def _add(self) -> None:
        with self.telling_problems():
            patient = _unused(self.id.text(), self._simulated)
            patient.create(self.side.currentData())
            self._on_done(patient)


class RenameForm(Form):
    """Gives a patient another ID."""

    def __init__(self, patient: Patient, on_done: OnPatient, back: Action) -> None:
        super().__init__(tr("Rename {id}", id=patient.id), button(tr("Rename"), self._rename, "main"), back)
        self._patient = patient
        self._on_done = on_done
        self.id = QLineEdit(patient.id)
        self.rows.addRow(tr("New ID"), self.id)
        kept = tr("The sessions, the scores and what the decoder has learnt stay with the patient.")
        scope = tr("The old ID is removed from their files, but not from notes that you wrote.")
        self.banner.say(f"{kept} {scope}")
        self.id.setFocus()

    def _rename(self) -> None:
        self.work(tr("Renaming."), partial(self._patient.rename, self.id.text()), self._on_done)


class ScoreForm(Form):
    """Adds a clinical score, with the date on which it was taken."""

    def __init__(self, patient: Patient, back: Action) -> None:
        super().__init__(tr("{id}: add a score", id=patient.id), button(tr("Add"), self._add, "main"), back)
        self._patient = patient
        self._back = back
        used = [score.scale for score in reversed(patient.record.scores)]
        self.scale = Choice({name: name for name in (*used, *SCALE_MAXIMA)})
        self.scale.setEditable(True)
        self.scale.setCompleter(None)
        self.date = QLineEdit(datetime.date.today().isoformat())  # a QDateEdit silently corrects what is typed
        self.value = QLineEdit()
        self.rows.addRow(tr("Scale"), self.scale)
        self.rows.addRow(tr("Date"), self.date)
        self.rows.addRow(tr("Score"), self.value)
        self.banner.say(tr("Choose a scale, or type the name of another."))
        self.value.setFocus()

    def _add(self) -> None:
        with self.telling_problems():
            scale = self.scale.currentText().strip()
            if not 0 < len(scale) <= 80:
                raise UserError(tr("Choose a scale, or type the name of another."))
            value = _parse_score(self.value.text())
            self._patient.add_score(Score(date=_parse_date(self.date.text()), scale=scale, value=value))
            self._back()


def _unused(id: str, simulated: bool) -> Patient:
    patient = Patient(id, simulated)
    if patient.exists:
        raise UserError(tr("{id} is in the list already. Go back, and choose them there.", id=patient.record.id))
    return patient


def _parse_score(text: str) -> float:
    """Parse a number with a decimal point or comma, or Ashworth's `1+`. `1,000` is ambiguous, and is refused."""
    text = text.strip()
    if text == "1+":
        return 1.5
    if not re.fullmatch(r"-?\d{1,9}([.,]\d+)?", text) or re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
        raise UserError(tr("Give the score as a number, such as 32."))
    return float(text.replace(",", "."))


def _parse_date(text: str) -> datetime.date:
    """Parse year-month-day. Other orders are ambiguous, and are refused."""
    try:
        return datetime.datetime.strptime(text.strip(), "%Y-%m-%d").date()
    except ValueError as error:
        raise UserError(tr("Give a date that exists, as year-month-day, such as 2026-03-25.")) from error
