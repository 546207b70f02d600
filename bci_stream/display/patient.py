"""The patient's screen. All that moves during a trial is at the point of fixation."""

import math
import time
from dataclasses import dataclass, field

from PyQt6.QtCore import QPointF, QRect, QRectF, Qt
from PyQt6.QtGui import QColor, QFont, QPainter, QPaintEvent
from PyQt6.QtWidgets import QWidget

from bci_stream.display import figures
from bci_stream.display.language import Words
from bci_stream.display.style import NIGHT, PAPER, QUIET
from bci_stream.therapy.presenter import Phase, Scene

OPENING_S = 0.4
FIRST_OPENING = 0.15
"""The share of its opening that the hand has made in the first frame, so that the reward shows at once."""
EASING_S = 0.12
FRAME_S = 1 / 60


@dataclass(frozen=True)
class Result:
    """How a run went, for the patient: how often the hand opened, and how often it was cued, if it was."""

    side: str
    rewarded: int
    cued: int | None

    def __str__(self) -> str:
        return f"{self.rewarded} / {self.cued}" if self.cued else str(self.rewarded)

    @property
    def share(self) -> float:
        """How much of the ring is coloured."""
        return self.rewarded / self.cued if self.cued else 1.0


@dataclass(frozen=True)
class Picture:
    """All that the patient's screen shows. `progress` is the trials begun in this run, and its length."""

    scene: Scene = field(default_factory=Scene)
    progress: tuple[int, int] | None = None
    result: Result | None = None
    caveat: str = ""


class PatientView(QWidget):
    """Draws the patient's screen, as a window of its own or inside the therapist's."""

    def __init__(self, words: Words) -> None:
        super().__init__()
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setCursor(Qt.CursorShape.BlankCursor)
        self.words = words
        self.picture = Picture()
        self.evidence = 0.0
        """The evidence as it is drawn, which glides after the scene's."""
        self._since_s = 0.0
        self._drawn_s = 0.0

    def present(self, picture: Picture) -> None:
        """Show this picture. When this returns, the frame has gone to the window system."""
        now_s = time.perf_counter()
        is_new = _without_evidence(picture) != _without_evidence(self.picture)
        if picture.scene.phase != self.picture.scene.phase:
            self.evidence = 0.0
        self.picture = picture
        if is_new:
            self._since_s = now_s
            self._drawn_s = now_s
            self.repaint()
        elif self._is_moving() and now_s - self._drawn_s >= FRAME_S:
            step_s = min(now_s - self._drawn_s, 3 * FRAME_S)
            self.evidence += (picture.scene.evidence - self.evidence) * (1 - math.exp(-step_s / EASING_S))
            self._drawn_s = now_s
            self.repaint(self._moving_part())

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(self.rect(), NIGHT)
            self._write(painter, self._heading(), at=0.07, size=0.035, colour=QUIET)
            self._write(painter, self._caption(), at=0.9, size=0.07, colour=PAPER)
            if self.picture.progress and self.picture.scene.phase == Phase.FEEDBACK and not self.picture.scene.practice:
                self._draw_progress(painter, *self.picture.progress)
            painter.translate(self.width() / 2, self.height() / 2)
            painter.scale(self._radius, self._radius)
            self._draw_figure(painter)

    @property
    def _radius(self) -> float:
        return min(0.22 * self.width(), 0.3 * self.height())

    @property
    def _age_s(self) -> float:
        """How long the picture had been showing when it was last drawn."""
        return self._drawn_s - self._since_s

    def _is_moving(self) -> bool:
        scene = self.picture.scene
        if scene.phase == Phase.IMAGERY:
            return abs(scene.evidence - self.evidence) > 0.003
        if scene.hit:
            return self._age_s < OPENING_S
        return scene.phase == Phase.INTRO

    def _moving_part(self) -> QRect:
        if self.picture.scene.phase == Phase.INTRO:
            return self.rect()
        side = round(2.2 * self._radius)
        square = QRect(0, 0, side, side)
        square.moveCenter(self.rect().center())
        return square

    def _heading(self) -> str:
        practice = self.words.practice if self.picture.scene.practice else ""
        return "  ·  ".join(text for text in (practice, self.picture.caveat) if text)

    def _caption(self) -> str:
        scene = self.picture.scene
        if scene.hit:
            return self.words.hit
        captions = {
            Phase.CUE: self.words.name_of(scene.label),
            Phase.WAIT: self.words.wait,
            Phase.DONE: self.words.done,
        }
        caption = captions.get(scene.phase, "")
        result = self.picture.result
        if result:
            return f"{result}     {caption}".strip()
        return caption

    def _write(self, painter: QPainter, text: str, at: float, size: float, colour: QColor) -> None:
        """Write a centred line. `at` and `size` are shares of the height. A long line gets smaller letters."""
        fitting_px = 1.6 * self.width() / max(len(text), 1)
        font = QFont(self.font())
        font.setPixelSize(max(9, round(min(size * self.height(), fitting_px))))
        font.setBold(True)
        painter.setFont(font)
        painter.setPen(colour)
        box = QRectF(0, (at - 0.1) * self.height(), self.width(), 0.2 * self.height())
        painter.drawText(box, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, text)

    def _draw_progress(self, painter: QPainter, begun: int, total: int) -> None:
        """A dot for each trial of the run. They show only with the feedback, when no EEG is judged."""
        step = min(0.035 * self.height(), 0.8 * self.width() / max(total, 1))
        painter.setPen(Qt.PenStyle.NoPen)
        for index in range(total):
            painter.setBrush(PAPER if index < begun else QUIET.darker(220))
            x = self.width() / 2 + (index - (total - 1) / 2) * step
            painter.drawEllipse(QPointF(x, 0.135 * self.height()), 0.28 * step, 0.28 * step)

    def _draw_figure(self, painter: QPainter) -> None:
        scene = self.picture.scene
        result = self.picture.result
        match scene.phase:
            case Phase.INTRO:
                figures.draw_introduction(painter, scene.label, self._age_s)
            case Phase.REST:
                figures.draw_fixation(painter)
            case Phase.CUE:
                figures.draw_cue(painter, scene.label)
            case Phase.IMAGERY:
                figures.draw_imagery(painter, scene.label, self.evidence)
            case Phase.FEEDBACK if scene.hit:
                share = min(1.0, FIRST_OPENING + self._age_s / OPENING_S)
                figures.draw_reward(painter, scene.label, openness=share * (2 - share))
            case Phase.FEEDBACK if scene.rejected:
                figures.draw_rejected_trial(painter)
            case Phase.FEEDBACK:
                figures.draw_no_reward(painter, scene.label)
            case _ if result:
                figures.draw_result(painter, result.side, result.share)
            case _:
                figures.draw_waiting(painter)


def _without_evidence(picture: Picture) -> tuple[object, ...]:
    scene = picture.scene
    return scene.phase, scene.label, scene.hit, scene.rejected, picture.result, picture.caveat
