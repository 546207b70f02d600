"""Which page leads to which: from the list of patients, through a session, and back."""

import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from bci_stream.display.choices_form import ChoicesForm
from bci_stream.display.home import Home, Links
from bci_stream.display.language import Words, remembered_language, speak, tr
from bci_stream.display.page import Action
from bci_stream.display.patient_forms import AddForm, RenameForm, ScoreForm
from bci_stream.display.replay_page import ReplayPage, ReviewPage
from bci_stream.display.session_page import OnEvent, SessionPage
from bci_stream.display.stream_form import Connection, StreamForm
from bci_stream.display.summary_form import SummaryForm
from bci_stream.display.therapy_page import TherapyPage
from bci_stream.display.window import MainWindow
from bci_stream.dsp.setup import Setup
from bci_stream.lsl.discovery import settle_discovery
from bci_stream.report.progress import write_progress_report
from bci_stream.report.session import write_session_report
from bci_stream.session.replay import open_replay
from bci_stream.session.runner import Runner
from bci_stream.therapy.driver import Driver
from bci_stream.therapy.opening import open_therapy
from bci_stream.therapy.options import Options
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.therapy import Therapy

CONNECT_S = 8.0
REHEARSAL = "rehearsal"
COMPUTER_FLAGS = ("early", "publish", "deadline_s", "device", "weights")
"""The options of the command line that hold for every session. The others are for one patient's first."""


class Route:
    """Leads the window from page to page. `own_words` is the user's words file.

    `on_event` and `on_end` follow each session, apart from a look back at a past one.
    """

    def __init__(self, window: MainWindow, own_words: Path | None = None) -> None:
        self.window = window
        self.on_event: OnEvent = lambda event: None
        self.on_end: Callable[[Driver], object] = lambda driver: None
        self._own_words = own_words
        self._flags: Mapping[str, Any] = {}
        self._setup = Setup()
        self._has_list = True
        self._named: Patient | None = None
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        speak(self._words())

    def begin(self, asked: str | None, simulated: bool, flags: Mapping[str, Any], setup: Setup) -> None:
        """Open the list of patients, or go on to the patient that the command line has named.

        `flags` are fields of `Options`. Those for a patient never carry over to another, whom they could arm.
        """
        self._flags = flags
        self._setup = setup
        self._has_list = not simulated  # such a rehearsal keeps LSL on this computer for as long as the program runs
        if self._has_list:
            settle_discovery()
        if not (asked or simulated):
            self.home()
            return
        self._named = Patient(asked or REHEARSAL, simulated)
        if not asked:
            self.rehearse()
        elif self._named.exists:
            self.choose(self._named)
        else:
            self.window.turn_to(AddForm(asked, simulated, self.choose, back=self._to_list(None)))

    def home(self, chosen: Patient | None = None) -> None:
        """Go to the list of patients."""
        self.window.close_patient_window()
        self._clear_scratch()
        speak(self._words())
        turn_to = self.window.turn_to
        links = Links(
            home=self.home,
            add=lambda: turn_to(AddForm("", False, self.home, back=partial(self.home, chosen))),
            rename=lambda patient: turn_to(RenameForm(patient, self.home, back=partial(self.home, patient))),
            score=lambda patient: turn_to(ScoreForm(patient, back=partial(self.home, patient))),
            start=self.choose,
            rehearse=self.rehearse,
            review=self.review,
        )
        turn_to(Home(links, chosen))

    def rehearse(self) -> None:
        """Go to a session with the simulated patient."""
        patient = Patient(REHEARSAL, simulated=True)
        if not patient.exists:
            patient.create("right")
        self.choose(patient)

    def choose(self, patient: Patient) -> None:
        """Go to the choices for today's session."""
        patient = Patient(patient.record.id, patient.simulated)  # as it was first spelt
        if self._named and self._named.folder != patient.folder:
            self._forget_patients_flags()
        on_done = partial(self._find_headset, patient)
        self.window.turn_to(ChoicesForm(patient, set(self._flags), on_done, back=self._to_list(patient)))

    def treat(self, therapy: Therapy) -> None:
        """Begin a patient's session that has been opened."""
        patient = therapy.patient
        self._forget_patients_flags()
        words = self._words(patient.record.choices.language)
        page = TherapyPage(therapy, words, self.window.sounds, self.window.open_patient_window(words))
        self._follow(page, patient, back=self._to_list(patient))
        folder = therapy.driver.results.folder
        therapy.begin(partial(write_session_report, folder), partial(write_progress_report, patient))

    def replay(self, driver: Driver) -> None:
        """Play a replay whose results are kept. The window closes after its summary."""
        self._follow(ReplayPage(driver, self._words(), self.window.sounds), None, back=None)
        driver.begin(partial(write_session_report, driver.results.folder))

    def review(self, patient: Patient, session: Path, position_s: float = 0.0) -> None:
        """Play one of a patient's past sessions from a position. Nothing of that is kept."""

        def play(runner: Runner) -> None:
            assert runner.source.pacer
            runner.source.pacer.speed = 1.0
            driver = Driver(runner, patient.id)
            words = self._words(patient.record.choices.language)
            reopen = partial(self.review, patient, session)
            page = ReviewPage(driver, words, self.window.sounds, reopen, back=partial(self.home, patient))
            page.seek(position_s)
            self.window.turn_to(page)
            driver.begin()

        self._clear_scratch()
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        opening = partial(open_replay, str(session), out=Path(self._scratch.name))
        self.window.page.work(tr("Opening the session."), opening, play)

    def _find_headset(self, patient: Patient) -> None:
        def connect(connection: Connection) -> Therapy:
            options = Options.of(patient, **{**self._flags, "recalibrate": connection.afresh})
            return open_therapy(patient, options, connection.setup, connection.own_cues, CONNECT_S)

        setup = patient.record.setup.overridden_by(self._setup)
        afresh = self._flags.get("recalibrate", False)
        if patient.simulated:
            opening = partial(connect, Connection(setup, own_cues=True, afresh=afresh))
            self.window.page.work(tr("Starting the simulated patient."), opening, self.treat)
        else:
            form = StreamForm(patient.id, setup, afresh, connect, self.treat, back=partial(self.choose, patient))
            self.window.turn_to(form)

    def _follow(self, page: SessionPage, patient: Patient | None, back: Action | None) -> None:
        def sum_up() -> None:
            self.on_end(page.driver)
            self.window.turn_to(SummaryForm(page.driver, patient, back, self.window.quit))

        page.on_event = self.on_event
        page.on_end = sum_up
        self.window.turn_to(page)

    def _to_list(self, patient: Patient | None) -> Action | None:
        return partial(self.home, patient) if self._has_list else None

    def _forget_patients_flags(self) -> None:
        self._flags = {name: value for name, value in self._flags.items() if name in COMPUTER_FLAGS}
        self._setup = Setup.given(mains_hz=self._setup.mains_hz)

    def _words(self, language: str | None = None) -> Words:
        return Words.load(self._own_words, language or remembered_language())

    def _clear_scratch(self) -> None:
        if self._scratch:
            self._scratch.cleanup()
            self._scratch = None
