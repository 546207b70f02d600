"""The page of a replay."""

import math
from collections.abc import Callable
from functools import partial

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QMouseEvent
from PyQt6.QtWidgets import QFrame, QSlider, QStyle

from bci_stream.display.dashboard import Dashboard
from bci_stream.display.guidance import has_stopped, sentences
from bci_stream.display.language import Words, clock, retell, tr
from bci_stream.display.page import Action
from bci_stream.display.session_page import SessionPage
from bci_stream.display.sounds import Sounds
from bci_stream.display.widgets import Choice, ignore_wheel, label, row
from bci_stream.source.pacing import Pacer
from bci_stream.therapy.driver import Driver, Stage

SPEEDS = (0.5, 1.0, 2.0, 4.0, 10.0, math.inf)


class _Slider(QSlider):
    """A slider whose handle is wherever the mouse holds it, so that one click goes to any position."""

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        self.setSliderDown(True)
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if event and self.isSliderDown():
            self.setValue(QStyle.sliderValueFromPosition(0, self.maximum(), event.pos().x(), self.width()))

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        self.setSliderDown(False)


class PositionBar(QFrame):
    """Where a replay is, and its speed. `on_seek` gets the second that the therapist has chosen."""

    def __init__(self, pacer: Pacer, on_seek: Callable[[float], object]) -> None:
        super().__init__()
        self.setObjectName("card")
        self.pacer = pacer
        self.slider = _Slider(Qt.Orientation.Horizontal)
        self.slider.setRange(0, math.ceil(pacer.duration_s))
        self.slider.sliderReleased.connect(lambda: on_seek(self.slider.value()))
        ignore_wheel(self.slider)
        self.time = label()
        self.speed = Choice({_speed_name(speed): speed for speed in sorted({*SPEEDS, pacer.speed})}, pacer.speed)
        self.speed.currentIndexChanged.connect(self._set_speed)
        for widget in self.slider, self.speed:
            widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        layout = row(self.slider, self.time, self.speed)
        layout.setContentsMargins(12, 6, 8, 6)
        layout.setSpacing(14)
        self.setLayout(layout)

    def refresh(self) -> None:
        """Follow the replay, unless the therapist is holding the slider."""
        if not self.slider.isSliderDown():
            self.slider.setValue(math.ceil(self.pacer.position_s))
        self.time.setText(f"{clock(self.slider.value())} / {clock(self.slider.maximum())}")

    def _set_speed(self) -> None:
        self.pacer.speed = self.speed.currentData()


class ReplayPage(SessionPage):
    """A recording that is played through its decoder. The position bar goes only forward, as the results are kept."""

    def __init__(self, driver: Driver, words: Words, sounds: Sounds) -> None:
        super().__init__(driver, driver, Dashboard(driver, words, stimulates=False), sounds)
        pacer = driver.runner.source.pacer
        self.bar = PositionBar(pacer, self.seek) if pacer else None  # a replay over LSL can't be hurried
        self._target_s = 0.0
        self.lay_out(self.bar or QFrame())

    def seek(self, position_s: float) -> None:
        """Play on from that position. What lies before it is decoded too, since each decision rests on the past."""
        assert self.bar
        self._target_s = position_s
        self.bar.pacer.skip_to(position_s)
        self.driver.set_paused(False)

    def handle_space(self) -> None:
        self.driver.set_paused(not self.driver.paused)
        self.refresh()

    @property
    def _is_seeking(self) -> bool:
        return self.bar is not None and self.bar.pacer.position_s < self._target_s

    @property
    def is_audible(self) -> bool:
        return super().is_audible and not self._is_seeking

    def refresh(self) -> None:
        super().refresh()
        self.pause.setText(tr("Go on (Space)") if self.driver.paused and self.driver.can_pause else tr("Pause (Space)"))
        self.pause.setEnabled(self.driver.can_pause)
        if self.bar:
            self.bar.refresh()

    def stage_name(self) -> str:
        return tr("Replay")

    def instruction(self) -> str:
        return sentences(self._state(), retell(self.driver.runner.details.get("notice", "")))

    def _state(self) -> str:
        if has_stopped(self.driver):
            return tr("The replay has ended.")
        if self.driver.paused:
            return tr("Paused. Space goes on.")
        if self._is_seeking:
            return tr("Going to {time}. All that lies before it is decoded again.", time=clock(self._target_s))
        return tr("Replaying a recording. Space pauses, and Escape stops. Nothing is stimulated.")


class ReviewPage(ReplayPage):
    """A past session of a patient, to look at. It stays open at its end, and `reopen` plays it from a position."""

    def __init__(
        self, driver: Driver, words: Words, sounds: Sounds, reopen: Callable[[float], object], back: Action
    ) -> None:
        super().__init__(driver, words, sounds)
        self._reopen = reopen
        self._back = back
        self.stop.setText(tr("Back (Esc)"))

    def seek(self, position_s: float) -> None:
        assert self.bar
        if position_s >= self.bar.pacer.position_s:
            super().seek(position_s)
        else:
            self._leave_for(partial(self._reopen, position_s))

    def end(self) -> None:
        self._leave_for(self._back)

    def problem(self) -> str:
        return str(self.driver.error or super().problem())

    def _leave_for(self, action: Action) -> None:
        if self.driver.stage == Stage.SUMMARY:
            action()
        else:
            self.on_end = action
            self.driver.stop()


def _speed_name(speed: float) -> str:
    return tr("Speed max") if speed == math.inf else tr("Speed {speed}×", speed=f"{speed:g}")
