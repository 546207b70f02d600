"""The page after a session: its result, notes and reports."""

from functools import partial
from pathlib import Path

from PyQt6.QtWidgets import QPlainTextEdit

from bci_models.base import UserError
from bci_stream import storage
from bci_stream.display.history import attempts_text, share_text
from bci_stream.display.language import retell, tr
from bci_stream.display.page import Action, Form, open_in_browser, own_fault
from bci_stream.display.widgets import button, label
from bci_stream.report.outcomes import NOTES, Outcomes
from bci_stream.report.progress import write_progress_report
from bci_stream.report.session import write_session_report
from bci_stream.therapy.driver import Driver
from bci_stream.therapy.patients import Patient


class SummaryForm(Form):
    """A session's result, with the therapist's notes. It leads `back` to the list, if there is one."""

    def __init__(self, driver: Driver, patient: Patient | None, back: Action | None, close: Action) -> None:
        titles = [tr("Session report"), tr("Progress report")]
        self.openers = [
            button(title, partial(self._open, report)) for title, report in zip(titles, driver.reports, strict=False)
        ]
        leave = partial(self._report_notes, back or close)
        go = button(tr("Back to the list") if back else tr("Close"), leave, "main")
        super().__init__(tr("{id}: session ended", id=driver.title), go, None, *self.openers)
        self._folder = driver.results.folder
        self._patient = patient
        self._reported = ""
        self.banner.say(tr("The session is saved."))
        with self.telling_problems():
            self._add_results(Outcomes(self._folder))
        if isinstance(driver.error, UserError | OSError):
            self.tell(driver.error)
        elif driver.error:
            self.banner.say(own_fault(driver.error), problem=True)

        self.notes = QPlainTextEdit()
        self.notes.setPlaceholderText(tr("They are saved with the session, and appear in its report."))
        self.notes.setFixedHeight(110)
        self.notes.textChanged.connect(self.guarded(self._save_notes))
        self.rows.addRow(tr("Notes"), self.notes)
        self.notes.setFocus()
        if not patient:
            self.rows.addRow(tr("Saved in"), label(str(self._folder), "faint", wrap=True))

    def wind_up(self) -> bool:
        if not self.busy:
            self._report_notes(then=lambda: None)
        return super().wind_up()

    def _add_results(self, outcomes: Outcomes) -> None:
        if outcomes.caveat:
            self.rows.addRow(label(retell(outcomes.caveat), "caveat"))
        if self._patient or outcomes.is_continuous:
            self.rows.addRow(tr("Attempts found"), label(attempts_text(outcomes), "strong"))
        if self._patient:
            self.rows.addRow(tr("Stimulations"), label(str(outcomes.stimulations), "strong"))
            self.rows.addRow(tr("False alarms"), label(share_text(outcomes.false_attempts), "strong"))
        elif not outcomes.is_continuous:
            self.rows.addRow(tr("Decoder"), label(retell(outcomes.verdict), wrap=True))

    def _save_notes(self) -> None:
        storage.write_whole(self._folder / NOTES, self.notes.toPlainText())

    def _open(self, report: Path) -> None:
        self._report_notes(then=partial(open_in_browser, report))

    def _report_notes(self, then: Action) -> None:
        """Write the reports again if the notes have changed, and go on."""

        def write() -> None:
            write_session_report(self._folder)
            if self._patient:
                write_progress_report(self._patient)

        def go_on(_: None) -> None:
            self.banner.say(tr("The session is saved."))
            then()

        if self.notes.toPlainText() == self._reported:
            then()
        else:
            self._reported = self.notes.toPlainText()
            self.work(tr("Writing the report."), write, go_on)
