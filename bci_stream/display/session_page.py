"""What the page of a patient's session and the page of a replay have in common."""

import time
from abc import abstractmethod
from collections.abc import Callable, Collection, Sequence

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QKeySequence, QShortcut
from PyQt6.QtWidgets import QPushButton, QVBoxLayout, QWidget

from bci_stream.display import guidance
from bci_stream.display.dashboard import Dashboard, Every
from bci_stream.display.language import retell, tr
from bci_stream.display.page import Action, Page
from bci_stream.display.patient import PatientView, Picture
from bci_stream.display.sounds import Sounds
from bci_stream.display.widgets import button, label, row, set_look, shrinkable
from bci_stream.session.decisions import Decision
from bci_stream.therapy.driver import Controls, Driver, SessionEvent, Stage

TEXTS_EVERY_S = 0.1
OnEvent = Callable[[SessionEvent], object]


def control(text: str, on_click: Action, role: str = "") -> QPushButton:
    """A button that only a click presses. During a session, no stray key may start a run or arm a stimulator."""
    widget = button(text, on_click, role)
    widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    return widget


class SessionPage(Page):
    """A running session, with handlers for Space and Escape. `on_end` is called once it is on disk."""

    def __init__(self, driver: Driver, controls: Controls, dashboard: Dashboard, sounds: Sounds) -> None:
        super().__init__()
        self.setAttribute(Qt.WidgetAttribute.WA_StyledBackground)
        self.driver = driver
        self.controls = controls
        self.dashboard = dashboard
        self.views: list[PatientView] = [dashboard.patient_view]
        self.on_event: OnEvent = lambda event: None
        self.on_end: Action = lambda: None
        self.title = shrinkable(label(role="title"))
        self.status = shrinkable(label(role="faint"))
        self.caveat = label(role="caveat")
        self.screen_button = control("", lambda: self.enlarge(not dashboard.enlarged))
        self.pause = control("", self.handle_space)
        self.stop = control(tr("Stop (Esc)"), self.request_end)
        self._sounds = sounds
        self._texts_turn = Every(TEXTS_EVERY_S)
        self._has_ended = False
        for keys in "Space", "Shift+Space", "Ctrl+Space":
            self.add_shortcut(keys, self.handle_space)
        self.add_shortcut("Escape", self.handle_escape)

    def add_shortcut(self, keys: str, action: Action) -> None:
        """Call `action` once for each press of `keys`, in any window of this application."""
        shortcut = QShortcut(QKeySequence(keys), self, action, context=Qt.ShortcutContext.ApplicationShortcut)
        shortcut.setAutoRepeat(False)

    def lay_out(self, bar: QWidget, *buttons: QPushButton) -> None:
        """Arrange the page, with more buttons at its top and a bar of controls at its foot."""
        top = row(self.screen_button, self.pause, self.stop, *buttons)
        top.insertWidget(0, self.title, 1)
        foot = row(self.caveat)
        foot.insertWidget(0, self.status, 1)
        page = QVBoxLayout(self)
        page.addLayout(top)
        page.addWidget(self.banner)
        page.addWidget(self.question)
        page.addWidget(self.dashboard, 1)
        page.addWidget(bar)
        page.addLayout(foot)
        self.refresh()

    def enlarge(self, enlarged: bool) -> None:
        """Fill the window with the patient's screen, or show the signal again. Warnings and controls always stay."""
        self.dashboard.enlarge(enlarged)
        for text in self.status, self.caveat:
            text.setVisible(not enlarged)
        set_look(self, "dark", enlarged)
        self.refresh()

    @abstractmethod
    def handle_space(self) -> None:
        """Handle Space, or a click on the pause button."""

    def handle_escape(self) -> None:
        """Handle Escape."""
        self.request_end()

    def request_end(self) -> None:
        """Handle a click on the stop button."""
        self.end()

    def end(self) -> None:
        """End the session."""
        self.question.dismiss()
        self.controls.stop()

    def wind_up(self) -> bool:
        self.end()
        return self._has_ended and super().wind_up()

    def tick(self) -> None:
        super().tick()
        if self._has_ended:
            return
        events = self.controls.tick()
        is_new_scene = self._show_patient()
        decisions = [event for event in events if isinstance(event, Decision)]
        self._log_rewards(decisions)
        for event in events:
            self.dashboard.handle(event)
        self._log_decisions(decisions)
        for event in events:
            self.on_event(event)
        if not is_new_scene:
            self.dashboard.draw(self.dropped)
        if self._texts_turn.is_due():
            self.refresh()
        if self.driver.stage == Stage.SUMMARY:
            self._has_ended = True
            self.refresh()
            self.on_end()

    @property
    def dropped(self) -> Collection[str]:
        """The electrodes that the therapist has taken out of use."""
        return ()

    @property
    def is_audible(self) -> bool:
        """Whether each phase of a trial gets its tone."""
        return self.driver.presenter.protocol.sound

    def picture(self) -> Picture:
        """What the patient should see now."""
        presenter = self.driver.presenter
        return Picture(presenter.scene, presenter.progress, caveat=retell(self.driver.results.caveat))

    def refresh(self) -> None:
        """Bring the texts and the buttons up to date."""
        driver = self.driver
        self.title.setText(f"{driver.title}: {self.stage_name()}")
        self.caveat.setText(retell(driver.results.caveat))
        self.status.setText(guidance.status(driver))
        self.screen_button.setText(tr("Show the signal") if self.dashboard.enlarged else tr("Patient's screen"))
        if not self.busy:
            self.refresh_banner()

    def refresh_banner(self) -> None:
        """Show the current problem in the banner, or else the instruction."""
        problem = self.problem()
        self.banner.say(problem or self.instruction(), problem=bool(problem))

    def problem(self) -> str:
        """What is wrong now, if anything."""
        return guidance.problem(self.driver, guidance.needed(self.driver, self.dashboard.contacts, self.dropped))

    @abstractmethod
    def stage_name(self) -> str:
        """How far the session has come."""

    @abstractmethod
    def instruction(self) -> str:
        """What to do next, when nothing is wrong."""

    def _show_patient(self) -> bool:
        """Draw the patient's screen before anything else, and return whether a new phase has begun."""
        picture = self.picture()
        is_new = picture.scene.phase != self.views[0].picture.scene.phase
        for view in self.views:
            view.present(picture)
        self.driver.shown()
        if is_new and self.is_audible:
            self._sounds.play(picture.scene)
        return is_new

    def _log_rewards(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            if decision.rewarded and self.driver.presenter.scene.hit:
                self._log("reward", decision)

    def _log_decisions(self, decisions: Sequence[Decision]) -> None:
        if decisions:
            self.dashboard.table.repaint()
        for decision in decisions:
            self._log("decision", decision)

    def _log(self, what: str, decision: Decision) -> None:
        self.driver.log_display(what, decision.cue.label, decision.cue.onset_s, time.perf_counter() - decision.made_s)
