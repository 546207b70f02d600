"""What the patient is shown, drawn in and around the unit circle at the point of fixation."""

from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QColor, QPainter, QPainterPath

from bci_stream.display.hand import draw_hand, pen
from bci_stream.display.style import NIGHT, PAPER, QUIET, colour_of
from bci_stream.dsp.events import HANDS

PLATE = 0.64
"""The radius of the dark disc under the fist. The evidence fills the space between it and the ring."""
INTRODUCTION_S = 6.0


def draw_fixation(painter: QPainter, colour: QColor = QUIET) -> None:
    """The cross to look at."""
    painter.setPen(pen(colour, 0.045))
    painter.drawLine(QPointF(-0.1, 0), QPointF(0.1, 0))
    painter.drawLine(QPointF(0, -0.1), QPointF(0, 0.1))


def draw_cue(painter: QPainter, label: str) -> None:
    """A fist with an arrow on it, or the sign of rest."""
    _ring(painter, colour_of(label))
    _sign(painter, label, colour_of(label))
    if label in HANDS:
        _arrow(painter, -1 if label == "left" else 1)


def draw_imagery(painter: QPainter, label: str, evidence: float) -> None:
    """The cue's sign, and a halo that reaches the ring when the evidence is 1.

    Only the halo moves, and it moves alike in every direction and for every class.
    """
    _halo(painter, colour_of(label), evidence)
    _sign(painter, label, colour_of(label))
    draw_fixation(painter, NIGHT if label in HANDS else QUIET)


def draw_reward(painter: QPainter, label: str, openness: float) -> None:
    """The ring filled, and the hand opening in it."""
    _disc(painter, colour_of(label), 1.025)
    draw_hand(painter, label, openness, NIGHT, colour_of(label))


def draw_no_reward(painter: QPainter, label: str) -> None:
    """The cue's sign, in grey."""
    _ring(painter, QUIET)
    _sign(painter, label, QUIET)


def draw_rejected_trial(painter: QPainter) -> None:
    """Draw a circular arrow, without the hand and the ring that a missed attempt has."""
    painter.setPen(pen(PAPER, 0.09))
    painter.drawArc(QRectF(-0.45, -0.45, 0.9, 0.9), 90 * 16, 300 * 16)
    painter.setBrush(PAPER)
    painter.drawPolygon(QPointF(0.18, -0.45), QPointF(0, -0.58), QPointF(0, -0.32))


def draw_waiting(painter: QPainter) -> None:
    """Three dots."""
    for x in -0.35, 0.0, 0.35:
        _disc(painter, QUIET, 0.08, QPointF(x, 0))


def draw_result(painter: QPainter, side: str, share: float) -> None:
    """An open hand in a ring, of which the share that was rewarded is coloured."""
    _ring(painter, QUIET.darker(220))
    painter.setPen(pen(colour_of(side), 0.09))
    painter.drawArc(QRectF(-1, -1, 2, 2), 90 * 16, round(-360 * 16 * share))
    painter.scale(0.85, 0.85)
    draw_hand(painter, side, 1.0, colour_of(side), NIGHT)


def draw_introduction(painter: QPainter, side: str, time_s: float) -> None:
    """A trial without words: a person thinks of opening the hand, the halo grows, and the hand on the screen opens."""

    def progress(start: float, end: float) -> float:
        return min(1.0, max(0.0, (time_s / INTRODUCTION_S - start) / (end - start)))

    painter.save()
    painter.translate(-1.15, 0.1)
    _thinker(painter, side, progress(0.15, 0.65))
    painter.restore()
    painter.translate(1.15, 0)
    painter.scale(0.85, 0.85)
    if progress(0.65, 0.75) > 0:
        draw_reward(painter, side, progress(0.65, 0.75))
    else:
        draw_imagery(painter, side, progress(0.15, 0.65))


def _thinker(painter: QPainter, side: str, openness: float) -> None:
    """A head and shoulders under a bubble of thought, in which the hand opens."""
    _disc(painter, QUIET, 0.24, QPointF(-0.45, 0.42))
    painter.drawChord(QRectF(-0.9, 0.72, 0.9, 0.7), 0, 180 * 16)
    _disc(painter, PAPER, 0.04, QPointF(-0.42, 0.08))
    _disc(painter, PAPER, 0.07, QPointF(-0.33, -0.06))
    painter.translate(0.2, -0.5)
    painter.scale(0.55, 0.55)
    _disc(painter, PAPER, 1.0)
    draw_hand(painter, side, openness, colour_of(side).darker(130), PAPER)


def _sign(painter: QPainter, label: str, colour: QColor) -> None:
    """A fist, or two bars for rest that cover as much as a fist does."""
    if label in HANDS:
        draw_hand(painter, label, 0.0, colour, NIGHT)
        return
    painter.setPen(pen(colour, 0.35))
    for x in -0.31, 0.31:
        painter.drawLine(QPointF(x, -0.29), QPointF(x, 0.29))


def _halo(painter: QPainter, colour: QColor, evidence: float) -> None:
    _ring(painter, colour)
    _disc(painter, colour.darker(135), PLATE + 0.03 + evidence * (0.95 - PLATE))
    _disc(painter, NIGHT, PLATE)


def _ring(painter: QPainter, colour: QColor) -> None:
    painter.setPen(pen(colour, 0.05))
    painter.setBrush(Qt.BrushStyle.NoBrush)
    painter.drawEllipse(QPointF(), 1.0, 1.0)


def _disc(painter: QPainter, colour: QColor, radius: float, centre: QPointF | None = None) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    painter.drawEllipse(centre or QPointF(), radius, radius)


def _arrow(painter: QPainter, way: int) -> None:
    """An arrow on the back of the hand, so that there is nothing to look across to."""
    tip = QPointF(0.24 * way, 0.1)
    path = QPainterPath(tip + QPointF(-0.14 * way, -0.13))
    path.lineTo(tip)
    path.lineTo(tip + QPointF(-0.14 * way, 0.13))
    path.moveTo(tip)
    path.lineTo(tip + QPointF(-0.4 * way, 0))
    painter.strokePath(path, pen(NIGHT, 0.07))
