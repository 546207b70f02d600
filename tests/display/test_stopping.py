"""Stopping and resuming a patient's session, with real Qt, real LSL streams and a pseudo-terminal."""

import subprocess
import sys
import threading
from pathlib import Path

import pylsl
import pytest
from PyQt6.QtCore import Qt
from PyQt6.QtGui import QColor, QWindow

from bci_stream.display import style
from bci_stream.display.summary_form import SummaryForm
from bci_stream.display.therapy_page import TherapyPage
from bci_stream.dsp.setup import Setup
from bci_stream.therapy import gate
from bci_stream.therapy.driver import Stage
from bci_stream.therapy.gate import WINDOW_TIMEOUT_S
from bci_stream.therapy.patients import Patient
from tests.display.conftest import QUICK, UNHURRIED
from tests.therapy.devices import wait_until
from tests.therapy.test_sessions import journal

LONG_PULSE = QUICK.replace("refractory_s = 2.0", "refractory_s = 10.0\nduration_s = 10.0")
CONTROL = Qt.KeyboardModifier.ControlModifier


@pytest.fixture
def open_session(route, page, until, connect, headsets):
    def open_armed_session(protocol=LONG_PULSE, stimulator=None):
        Patient("P01").create("right")
        headsets()
        route.begin("P01", False, UNHURRIED, Setup())
        connect(protocol, stimulator)
        session = page(TherapyPage)
        until(session.start.isEnabled)
        session.bar.arm.click()
        return session

    return open_armed_session


def send_test_pulse(session):
    session.bar.test.click()
    session.question.answers["Send the pulse"].click()


def get_last_command(terminal):
    return [line for line in terminal.received.split() if line != b"H"][-1]


def is_drawn_in_pulse_colour(widget):
    return widget.grab().toImage().pixelColor(6, widget.height() // 2) == QColor(style.PULSE_RED)


def test_space_only_stops_and_escape_asks_before_ending(open_session, terminal, press, page, until):
    session = open_session(stimulator=terminal)
    therapy = session.therapy
    press(Qt.Key.Key_Return, CONTROL)
    assert therapy.is_running
    for key in Qt.Key.Key_Space, Qt.Key.Key_Space, Qt.Key.Key_Return:
        press(key)
        assert not therapy.is_running
    session.pause.click()
    assert (therapy.is_running, session.start.text()) == (False, "Go on (Ctrl+Enter)")
    press(Qt.Key.Key_Enter, CONTROL)
    assert (therapy.is_running, therapy.gate.armed) == (True, True)
    press(Qt.Key.Key_Space, CONTROL)
    assert not therapy.is_running
    is_handled = threading.Event()
    session.driver.runner.soon(is_handled.set)  # the session's thread also stops any pulse as it handles the pause
    until(is_handled.is_set)

    send_test_pulse(session)
    until(lambda: get_last_command(terminal) == b"T10000" and not session.start.isEnabled())
    press(Qt.Key.Key_Escape)
    until(lambda: get_last_command(terminal) == b"S")
    assert list(session.question.answers) == ["End the session", "Cancel"]
    press(Qt.Key.Key_Escape)
    assert (session.question.answers, session.driver.stage, therapy.is_running) == ({}, Stage.RUN, False)
    session.stop.click()
    session.question.answers["End the session"].click()
    page(SummaryForm)
    assert [entry["id"] for entry in journal(therapy, "pulse_stopped")] == [journal(therapy, "test_pulse")[0]["id"]]


def test_unarmed_test_pulse_is_shown_in_red_and_stopped_by_the_pause_button(open_session, terminal, until):
    session = open_session(stimulator=terminal)
    session.bar.arm.click()
    session.tell(OSError("an earlier problem"))
    send_test_pulse(session)
    until(lambda: session.banner.text() == "● STIMULATING the right hand. Space stops it.")
    for is_enlarged in True, False:
        session.enlarge(is_enlarged)
        assert is_drawn_in_pulse_colour(session.banner)
        assert is_drawn_in_pulse_colour(session.pause)
    session.dashboard.head.clicked.emit("C3")  # its question replaces the banner
    session.tick()
    assert session.banner.isVisible()
    session.pause.click()
    until(lambda: get_last_command(terminal) == b"S")
    assert ("STIMULATING" in session.banner.text(), is_drawn_in_pulse_colour(session.banner)) == (False, False)


@pytest.mark.parametrize("is_refused", [False, True])
def test_signal_check_warns_if_sleep_cannot_be_inhibited(open_session, monkeypatch, is_refused):
    if is_refused:
        monkeypatch.delenv("WAKEPY_FAKE_SUCCESS")
        monkeypatch.setenv("WAKEPY_FORCE_FAILURE", "1")
    session = open_session()
    session.refresh()
    assert ("can't be kept awake" in session.banner.text()) == is_refused


def test_pulse_stays_red_and_is_not_logged_as_stopped_once_its_port_is_lost(open_session, terminal, until, press):
    session = open_session(stimulator=terminal)
    therapy = session.therapy
    session.bar.arm.click()
    send_test_pulse(session)
    terminal.unplug()
    until(lambda: journal(therapy, "pulse_unstoppable"))
    press(Qt.Key.Key_Space)
    assert (therapy.gate.stimulating, is_drawn_in_pulse_colour(session.banner)) == (True, True)
    assert "Nothing is listening" in session.bar.state.text()
    assert "Stop it at the device" in session.banner.text()
    session.end()
    until(lambda: session.driver.stage == Stage.SUMMARY)
    assert (len(journal(therapy, "pulse_unstoppable")), journal(therapy, "pulse_stopped")) == (1, [])


def test_focus_loss_stops_a_pulse_and_pauses_only_an_armed_run(open_session, terminal, window, until, press, qtbot):
    session = open_session(stimulator=terminal)
    other_window = QWindow()  # it is no widget, so it takes the keys from every shortcut as another program does

    def move_focus_away():
        other_window.show()
        other_window.requestActivate()
        until(lambda: not window.isActiveWindow())

    send_test_pulse(session)
    move_focus_away()
    until(lambda: get_last_command(terminal) == b"S")
    assert b"T10000" in terminal.received
    until(session.start.isEnabled)
    session.bar.arm.click()
    press(Qt.Key.Key_Return, CONTROL)
    move_focus_away()
    qtbot.wait(100)
    assert session.therapy.is_running
    session.bar.arm.click()
    until(lambda: "another program took the keyboard" in session.banner.text())
    press(Qt.Key.Key_Shift)
    qtbot.wait(100)
    assert session.driver.paused
    other_window.close()


def test_frozen_window_stops_the_pulse_disarms_and_pauses(open_session, terminal, until, monkeypatch):
    session = open_session(stimulator=terminal)
    session.start.click()
    until(lambda: b"T" in terminal.received)
    monkeypatch.setattr(gate, "WINDOW_TIMEOUT_S", WINDOW_TIMEOUT_S)
    wait_until(lambda: get_last_command(terminal) == b"S")  # no Qt event is handled meanwhile
    assert not session.therapy.gate.armed
    until(lambda: session.driver.paused and "this window froze" in session.banner.text())
    until(lambda: journal(session.therapy, "pulse_stopped"))
    assert journal(session.therapy, "pulse_stopped")[0]["reason"] == "window_timeout"


def test_lost_consumer_pauses_the_run_and_a_long_pause_disarms(open_session, until):
    session = open_session(QUICK + "pause_timeout_s = 1.0")
    (stream,) = pylsl.resolve_byprop("name", session.therapy.gate.stimulator_name, timeout=60)
    inlet = pylsl.StreamInlet(stream, recover=False)
    inlet.open_stream(timeout=60)
    until(lambda: "Connected" in session.bar.state.text())
    session.start.click()
    del inlet
    until(lambda: "stimulator stopped listening" in session.banner.text())
    assert session.driver.paused
    until(lambda: "pause was long" in session.banner.text() and not session.bar.arm.isChecked())


BLOCKED_TERMINAL = """
import logging, sys
from pathlib import Path
from bci_models.base import log
from bci_stream.commands.windows import open_windows
from bci_stream.dsp.events import Cue
from bci_stream.session.decisions import Decision

def begin(route):
    for _ in range(300):  # far more than a pipe holds
        route.on_event(Decision("x" * 1000, Cue(0, 0, "right"), "right", None, {}, ""))
        log.warning("y" * 1000)
    Path("responsive").touch()
    route.window.quit()

log.handlers = [logging.StreamHandler(sys.stderr)]
open_windows(None, begin)
"""


def test_blocked_terminal_neither_freezes_the_window_nor_loses_output():
    command = [sys.executable, "-c", BLOCKED_TERMINAL]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            wait_until(Path("responsive").exists)
        finally:
            output, errors = process.communicate(timeout=60)
    assert (output.count(b"x" * 1000), errors.count(b"y" * 1000), process.returncode) == (300, 300, 0)
