"""The first page: the list of patients, and the chosen one's past."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QFileDialog, QHBoxLayout, QLineEdit, QListWidget, QPushButton, QVBoxLayout, QWidget

from bci_stream.display import launcher
from bci_stream.display.history import History
from bci_stream.display.language import LANGUAGES, class_name, remember_language, remembered_language, retell, tr
from bci_stream.display.page import Action, Page, open_in_browser
from bci_stream.display.patient_forms import OnPatient
from bci_stream.display.widgets import Choice, button, card, label, row, shrinkable
from bci_stream.report.page import NOTICE
from bci_stream.report.progress import write_progress_report
from bci_stream.report.session import write_session_report
from bci_stream.therapy.patients import Patient, known_patients
from bci_stream.therapy.record import Side


@dataclass(frozen=True)
class Links:
    """The pages that the list of patients leads to."""

    home: Callable[[Patient | None], object]
    add: Action
    rehearse: Action
    rename: OnPatient
    score: OnPatient
    start: OnPatient
    review: Callable[[Patient, Path], object]


class Home(Page):
    """The list of patients. Nobody is chosen at first, so that a session is never started for the wrong one."""

    def __init__(self, links: Links, chosen: Patient | None = None) -> None:
        super().__init__()
        self.patient: Patient | None = None
        self._links = links
        self._patients = known_patients()

        self.search = QLineEdit()
        self.search.setPlaceholderText(tr("Search"))
        self.list = QListWidget()
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list.addItems([patient.id for patient in self._patients])
        self.add = button(tr("Add a patient"), links.add, "" if self._patients else "main")
        self.rehearse = button(tr("Rehearse"), self.guarded(links.rehearse))
        self.language = Choice({name: code for code, name in LANGUAGES.items()}, remembered_language())

        self.name = shrinkable(label(role="title", wrap=True))
        self.side = label(role="strong")
        self.start = self._button(tr("Start today's session"), links.start, "main")
        self.change_side = self._button(tr("Change hand"), self._ask_to_change_side)
        self.rename = self._button(tr("Rename"), links.rename)
        self.export = self._button(tr("Export"), self._export)
        self.delete = self._button(tr("Delete"), self._ask_to_delete)
        self.report = self._button(tr("Session report"), self._open_session_report)
        self.replay = self._button(tr("Replay"), lambda patient: links.review(patient, self.history.chosen_session))
        self.progress = self._button(tr("Progress report"), self._open_progress_report)
        self.add_score = self._button(tr("Add a score"), links.score)
        self.remove_score = self._button(tr("Remove"), self._ask_to_remove_score)
        self.history = History([self.report, self.replay, self.progress], [self.add_score, self.remove_score])
        self._details = QWidget()
        self._lay_out()

        self.search.textChanged.connect(self._filter)
        self.list.currentRowChanged.connect(self._show)
        self.language.activated.connect(lambda: self.guarded(self._change_language)())
        self._show(-1)
        folders = [patient.folder for patient in self._patients]
        if chosen and chosen.folder in folders:
            self.list.setCurrentRow(folders.index(chosen.folder))

    def _button(self, text: str, action: OnPatient, role: str = "") -> QPushButton:
        """A button that acts on the chosen patient."""

        def act() -> None:
            assert self.patient
            self.question.dismiss()
            action(self.patient)

        return button(text, self.guarded(act), role)

    def _lay_out(self) -> None:
        patients = QWidget()
        column = QVBoxLayout(patients)
        column.setContentsMargins(0, 4, 0, 0)
        for widget in self.add, self.search, self.list:
            column.addWidget(widget)
        left = card(tr("Patients"), patients)
        left.setFixedWidth(250)

        heading = row(self.side, self.change_side, self.rename, self.export, self.delete, self.start)
        heading.insertWidget(0, self.name, 1)
        heading.insertSpacing(2, 6)
        heading.insertSpacing(7, 18)
        details = QVBoxLayout(self._details)
        details.setContentsMargins(0, 0, 0, 0)
        details.addLayout(heading)
        details.addWidget(self.history, 1)

        right = QVBoxLayout()
        right.addWidget(self.banner)
        right.addWidget(self.question)
        right.addWidget(self._details, 1)
        right.addStretch()
        body = QHBoxLayout()
        body.addWidget(left)
        body.addLayout(right, 1)
        page = QVBoxLayout(self)
        page.addLayout(row(label(launcher.NAME, "title"), None, self.language, self.rehearse))
        page.addLayout(body, 1)
        page.addLayout(row(None, label(retell(NOTICE), "faint"), None))

    def _filter(self, text: str) -> None:
        for index, patient in enumerate(self._patients):
            self.list.setRowHidden(index, text.strip().casefold() not in patient.id.casefold())

    def _show(self, index: int) -> None:
        self.question.dismiss()
        self._details.hide()
        self.patient = self._patients[index] if index >= 0 else None
        if self.patient:
            with self.telling_problems():
                self._show_patient(self.patient)
        elif self._patients:
            self.banner.say(tr("Choose a patient from the list."))
        else:
            self.banner.say(tr("There are no patients yet. Add one, or rehearse with a simulated patient."))

    def _show_patient(self, patient: Patient) -> None:
        record = patient.record
        self.name.setText(patient.id)
        self.side.setText(tr("Affected hand: {side}", side=class_name(record.affected_side)))
        self.history.show_patient(patient)
        for each in self.report, self.replay:
            each.setEnabled(self.history.session_table.rowCount() > 0)
        self.remove_score.setEnabled(bool(record.scores))
        self._details.show()
        if patient.lost_sessions:
            lost = tr("Sessions that were moved or deleted are left out: {count}.", count=len(patient.lost_sessions))
            self.banner.say(lost, problem=True)
        elif record.side_changes:
            change = record.side_changes[-1]
            sides = {"old": class_name(change.old), "new": class_name(change.new)}
            self.banner.say(
                tr("On {date}, the affected hand was changed from {old} to {new}.", date=change.time.date(), **sides)
            )
        else:
            self.banner.say(tr("Start today's session, or look at a past one."))

    def _change_language(self) -> None:
        remember_language(self.language.currentData())
        self._links.home(self.patient)

    def _ask(self, question: str, answer: str, change: Action) -> None:
        """Ask before a change to the chosen patient, and show the patient again after it."""

        def act() -> None:
            change()
            self._show(self.list.currentRow())

        self.question.ask(question, {answer: self.guarded(act)})

    def _ask_to_change_side(self, patient: Patient) -> None:
        other: Side = "left" if patient.record.affected_side == "right" else "right"
        question = tr(
            "Change the affected hand of {id} to {side}? From then on, that hand is trained and stimulated.",
            id=patient.id,
            side=class_name(other),
        )
        self._ask(question, tr("Change hand"), partial(patient.change_side, other))

    def _ask_to_remove_score(self, patient: Patient) -> None:
        score = self.history.chosen_score
        question = tr("Remove the {scale} score of {date}?", scale=score.scale, date=score.date)
        self._ask(question, tr("Remove"), partial(patient.remove_score, score))

    def _ask_to_delete(self, patient: Patient) -> None:
        question = tr(
            "Delete {id} with all their EEG, reports and scores? This can't be undone. Sessions: {count}.",
            id=patient.id,
            count=len(patient.sessions),
        )
        self.question.ask(question, {tr("Delete for good"): self.guarded(partial(self._delete, patient))})

    def _delete(self, patient: Patient) -> None:
        elsewhere = patient.delete()
        index = self._patients.index(patient)
        self.list.setCurrentRow(-1)
        self.list.takeItem(index)
        del self._patients[index]
        self._show(-1)
        if elsewhere:
            folders = ", ".join(map(str, elsewhere))
            self.banner.say(
                tr("These sessions were saved elsewhere, and are kept: {folders}", folders=folders), problem=True
            )

    def _export(self, patient: Patient) -> None:
        suggestion = Path.home() / f"{patient.folder.name}-{date.today()}.zip"
        name, _ = QFileDialog.getSaveFileName(self, tr("Export"), str(suggestion), "ZIP (*.zip)")
        if name:
            path = Path(name if name.lower().endswith(".zip") else f"{name}.zip")
            done = tr("Exported to {path}. The file is not encrypted.", path=path)
            self.work(tr("Exporting."), partial(patient.export, path), lambda _: self.banner.say(done))

    def _open_session_report(self, patient: Patient) -> None:
        writing = partial(write_session_report, self.history.chosen_session)
        self.work(tr("Writing the report."), writing, self._open)

    def _open_progress_report(self, patient: Patient) -> None:
        self.work(tr("Writing the report."), partial(write_progress_report, patient), self._open)

    def _open(self, report: Path) -> None:
        open_in_browser(report)
        self.banner.say(tr("The report opens in your browser."))
