import os
from pathlib import Path

import pytest
from PyQt6.QtCore import Qt

from bci_stream.display.choices_form import ChoicesForm
from bci_stream.display.language import Words, speak
from bci_stream.display.route import Route
from bci_stream.display.stream_form import StreamForm
from bci_stream.display.window import MainWindow
from bci_stream.therapy import gate
from bci_stream.therapy.station import remember_station
from tests.display.headset import Headset

QUICK = """
intro_s = 0.3
practice_trials = 0
rest_s = [1.5, 1.5]
cue_s = 0.3
feedback_s = 0.3
trials = 40
affected_share = 0.7
sound = false
[serial]
startup_s = 0.0
[trigger]
refractory_s = 2.0
washout_s = 0.0
expiry_s = 2.0
"""
UNHURRIED = {"deadline_s": 9.0}
"""Options under which a busy computer fails no test."""


@pytest.fixture(autouse=True)
def _extend_window_timeout(monkeypatch):
    """A busy computer can stall the window for more than a second. The tests of that timeout restore it."""
    monkeypatch.setattr(gate, "WINDOW_TIMEOUT_S", 60.0)


@pytest.fixture
def until(qtbot):
    """Runs the window until a condition holds. The limit is long, so that a busy computer fails no test."""
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=120_000)


@pytest.fixture
def route(until):
    remember_station(f"test-{os.getpid()}")  # a rehearsal's outlet can be seen by the tests of other processes
    window = MainWindow()
    window.show()
    yield Route(window)
    window.quit()
    until(lambda: not window.isVisible())
    speak(Words.load())


@pytest.fixture
def window(route):
    return route.window


@pytest.fixture
def page(window, until):
    """Waits for a page of that class that is ready for use, and gives it."""

    def wait_for(kind):
        until(lambda: isinstance(window.page, kind) and not window.page.busy)
        return window.page

    return wait_for


@pytest.fixture
def press(window, qtbot):
    def press_key(key, modifier=Qt.KeyboardModifier.NoModifier):
        window.activateWindow()
        qtbot.waitUntil(window.isActiveWindow)
        qtbot.keyClick(window, key, modifier)

    return press_key


@pytest.fixture
def headsets(window):
    started = []

    def start(**described):
        started.append(Headset(window, **described))
        return started[-1]

    yield start
    for headset in started:
        headset.switch_off()


@pytest.fixture
def connect(page, until):
    """Goes from today's choices to the form of the headset, and presses Connect."""

    def go_on(protocol=QUICK, stimulator=None):
        Path("quick.toml").write_text(protocol)
        form = page(ChoicesForm)
        form.protocol.choose(str(Path("quick.toml").absolute()))
        if stimulator:
            form.stimulator.choose(stimulator.name)
        form.go.click()
        assert not form.banner.property("problem"), form.banner.text()
        form = page(StreamForm)
        until(form.go.isEnabled)
        form.go.click()
        return form

    return go_on
