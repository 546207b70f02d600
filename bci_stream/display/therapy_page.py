"""The page of a patient's session."""

import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QGuiApplication
from PyQt6.QtWidgets import QApplication

from bci_stream.display import guidance
from bci_stream.display.dashboard import Dashboard
from bci_stream.display.language import Words, class_name, retell, tr
from bci_stream.display.page import Action
from bci_stream.display.patient import PatientView, Picture, Result
from bci_stream.display.session_page import SessionPage, control
from bci_stream.display.sounds import Sounds
from bci_stream.display.stimulator_bar import StimulatorBar
from bci_stream.display.widgets import set_look
from bci_stream.therapy.driver import Stage
from bci_stream.therapy.gate import DISARMED_BECAUSE
from bci_stream.therapy.therapy import Therapy

REFUSAL_S = 10.0
"""How long the banner says why a request was refused."""


class TherapyPage(SessionPage):
    """A patient's session. `monitor` is the patient's own screen. Without one, each run fills this window."""

    def __init__(self, therapy: Therapy, words: Words, sounds: Sounds, monitor: PatientView | None) -> None:
        super().__init__(therapy.driver, therapy, Dashboard(therapy.driver, words, stimulates=True), sounds)
        self.therapy = therapy
        self.start = control("", self._start_or_resume, "main")
        self.bar = StimulatorBar(therapy, self)
        self._monitor = monitor
        self._refusal = ""
        self._refused_s = 0.0
        self._was_running = False
        self._was_stimulating = False
        therapy.is_attended = True
        therapy.gate.requires_heartbeat = True
        self._reconnections = 0
        self._is_headset_new = False
        if monitor:
            self.views.insert(0, monitor)
        self.dashboard.head.clicked.connect(self._ask_about_electrode)
        for keys in "Ctrl+Return", "Ctrl+Enter":
            self.add_shortcut(keys, self.start.click)
        self.lay_out(self.bar, self.start)

    @property
    def dropped(self) -> Collection[str]:
        return self.therapy.dropped

    def handle_space(self) -> None:
        """Stop any pulse, and pause. It never resumes, however often it is pressed."""
        self.therapy.pause()
        self.question.dismiss()
        self.refresh()

    def handle_escape(self) -> None:
        """Stop any pulse, and pause. Then cancel the open question, or else ask whether to end the session."""
        if self.question.answers:
            self.handle_space()
        else:
            self.request_end()

    def request_end(self) -> None:
        if not guidance.has_stopped(self.driver):
            self.handle_space()
            self.question.ask(tr("End this session? What was recorded is kept."), {tr("End the session"): self.end})

    def ask_to_close(self, close: Action) -> None:
        if guidance.has_stopped(self.driver):
            close()
            return
        self.handle_space()
        question = tr("End this session and close the window? What was recorded is kept.")
        self.question.ask(question, {tr("End and close"): close})

    def tell(self, error: Exception) -> None:
        self._refusal = retell(str(error))
        self._refused_s = time.perf_counter()
        self.refresh()

    def tick(self) -> None:
        gate = self.therapy.gate
        gate.record_heartbeat()
        if (gate.stimulating or (gate.armed and self.therapy.is_running)) and not _has_keyboard_focus():
            self.therapy.pause("focus_lost")
        self._pause_for_a_new_headset()
        self._keep_cues_in_sight()
        self._ask_about_other_hand()
        super().tick()
        if gate.stimulating != self._was_stimulating:
            self._was_stimulating = not self._was_stimulating
            self.refresh()
        if gate.stimulating and self.question.answers:
            self.question.dismiss()  # it would hide the banner

    def picture(self) -> Picture:
        picture = super().picture()
        run = self.therapy.last_run
        if run is None or not run.cued or self.driver.stage == Stage.RUN:
            return picture
        cued = None if self.therapy.options.self_paced else run.cued
        return replace(picture, result=Result(self.bar.side, run.rewarded, cued))

    def refresh(self) -> None:
        super().refresh()
        therapy = self.therapy
        is_stimulating = therapy.gate.stimulating
        can_start = (therapy.can_start and bool(self.dashboard.contacts)) or therapy.can_resume
        self.start.setText(tr("Go on (Ctrl+Enter)") if self.driver.can_pause else tr("Start (Ctrl+Enter)"))
        self.start.setEnabled(can_start and not is_stimulating)
        self.pause.setText(tr("Stop the pulse (Space)") if is_stimulating else tr("Pause (Space)"))
        self.pause.setEnabled(is_stimulating or therapy.is_running)
        set_look(self.pause, "pulse", is_stimulating)
        self.screen_button.setVisible(self._monitor is None)
        self.bar.refresh()

    def refresh_banner(self) -> None:
        is_stimulating = self.therapy.gate.stimulating
        set_look(self.banner, "pulse", is_stimulating)
        side = class_name(self.bar.side)
        if not is_stimulating:
            problem = self.problem()
            sleep_warning = guidance.get_sleep_warning(self.driver, has_signal=bool(self.dashboard.contacts))
            self.banner.say(guidance.sentences(problem or self.instruction(), sleep_warning), problem=bool(problem))
        elif self.therapy.gate.listening:
            self.banner.say(tr("● STIMULATING the {side} hand. Space stops it.", side=side))
        else:
            self.banner.say(
                tr("● STIMULATING the {side} hand, and the stimulator is lost. Stop it at the device.", side=side)
            )

    def stage_name(self) -> str:
        return guidance.stage_name(self.therapy)

    def problem(self) -> str:
        if time.perf_counter() < self._refused_s + REFUSAL_S:
            return self._refusal
        warning = guidance.sentences(retell(self.therapy.paused_because), self._warning())
        if self.driver.stage != Stage.BREAK:
            return guidance.sentences(warning, super().problem() or self._notice(is_problem=True))
        problem = guidance.sentences(warning, super().problem())
        return problem and guidance.sentences(problem, guidance.how_it_went(self.therapy))

    def instruction(self) -> str:
        if self.dashboard.enlarged and self.therapy.is_running:
            return ""  # the patient would read it
        instruction = guidance.instruction(self.therapy, has_signal=bool(self.dashboard.contacts))
        return guidance.sentences(self._notice(is_problem=False), guidance.unarmed(self.therapy), instruction)

    def _warning(self) -> str:
        """Why the triggers were disarmed, and whether the headset is a new one."""
        disarmed = self.therapy.gate.disarmed_because
        if not self._is_headset_new or disarmed == DISARMED_BECAUSE["reconnected"]:
            return retell(disarmed)
        back = tr("The headset was lost, and is back. Check who wears it before you go on.")
        return guidance.sentences(back, retell(disarmed))

    def _notice(self, is_problem: bool) -> str:
        notice = self.therapy.notice
        return retell(notice.text) if notice and notice.is_problem == is_problem else ""

    def _pause_for_a_new_headset(self) -> None:
        """It may be on another person's head, whose trials must not be learnt into this patient's decoder."""
        if self.therapy.gate.reconnections > self._reconnections:
            self._reconnections = self.therapy.gate.reconnections
            self._is_headset_new = True
            self.therapy.pause()
        elif self.therapy.is_running:
            self._is_headset_new = False

    def _keep_cues_in_sight(self) -> None:
        """A cue that nobody sees would be a wrong label, so a run pauses when its screen is gone."""
        if self._monitor and len(QGuiApplication.screens()) < 2:
            self._monitor.hide()
            self.views.remove(self._monitor)
            self._monitor = None
            self.therapy.pause()
        if not self.therapy.own_cues:
            return
        window = self.views[0].window()
        if window and window.isMinimized() and self.therapy.is_running:
            self.therapy.pause()
        # On one monitor, a run gets the whole window. A pause gives it back, and a break shows the run's result.
        if self.therapy.is_running != self._was_running:
            self._was_running = self.therapy.is_running
            if not self._monitor and self.driver.stage == Stage.RUN:
                self.enlarge(self.therapy.is_running)

    def _start_or_resume(self) -> None:
        self.question.dismiss()
        if self.driver.can_pause:
            self.therapy.resume()
            self.refresh()
        else:
            self._ask_to_start()

    def _ask_about_other_hand(self) -> None:
        """Ask in the next pause or break, when the question hides no warning and the patient does not read it."""
        therapy = self.therapy
        is_waiting = (therapy.can_start or therapy.can_resume) and not therapy.gate.stimulating
        if therapy.needs_other_hand_check and is_waiting and not (self.question.answers or self._warning()):
            therapy.needs_other_hand_check = False
            question = tr("The EEG pointed to the other hand, as it also may after a stroke. Did that hand stay still?")
            self.question.ask(question, {tr("Yes, I watched it"): self.guarded(therapy.confirm_other_hand_still)})

    def _ask_to_start(self) -> None:
        bad = guidance.bad_among(guidance.needed(self.driver, self.dashboard.contacts, self.dropped))
        if not bad:
            self._start()
            return
        question = tr(
            "{names}: bad signal. The decoder needs this, so trials may be spoilt.", names=guidance.listed(bad)
        )
        self.question.ask(question, {tr("Drop and start"): partial(self._start, bad), tr("Start anyway"): self._start})

    def _start(self, to_drop: Sequence[str] = ()) -> None:
        self.question.dismiss()
        with self.telling_problems():
            for electrode in to_drop:
                self.therapy.drop(electrode)
            if self.therapy.can_start:
                self.therapy.start_run()
        self.refresh()

    def _ask_about_electrode(self, name: str) -> None:
        if guidance.has_stopped(self.driver):
            return
        if name in self.dropped:
            restore = self.guarded(partial(self.therapy.restore, name))
            self.question.ask(tr("Use {name} again?", name=name), {tr("Restore"): restore})
        else:
            drop = self.guarded(partial(self.therapy.drop, name))
            self.question.ask(tr("Go on without {name}? You can restore it later.", name=name), {tr("Drop"): drop})


def _has_keyboard_focus() -> bool:
    """Return whether key presses reach this application's shortcuts."""
    is_active = QGuiApplication.applicationState() == Qt.ApplicationState.ApplicationActive
    return is_active and QApplication.activeWindow() is not None
