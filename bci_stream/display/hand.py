"""A hand, seen from the back as one sees one's own, between a fist and an open hand."""

import math
from dataclasses import dataclass

from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QColor, QPainter, QPainterPath, QPen


@dataclass(frozen=True)
class _Finger:
    """A finger of a right hand: where it leaves the back of the hand, its full length, and its spread."""

    x: float
    y: float
    length: float
    degrees: float


_FINGERS = (
    _Finger(-0.27, -0.17, 0.53, -14),
    _Finger(-0.09, -0.21, 0.59, -4),
    _Finger(0.09, -0.19, 0.54, 7),
    _Finger(0.27, -0.13, 0.42, 20),
)
_CREASE = 0.03


def pen(colour: QColor, width: float) -> QPen:
    """A pen with round ends."""
    return QPen(colour, width, cap=Qt.PenCapStyle.RoundCap, join=Qt.PenJoinStyle.RoundJoin)


def draw_hand(painter: QPainter, side: str, openness: float, colour: QColor, outline: QColor) -> None:
    """Draw a hand around the origin. `openness` runs from 0, a fist, to 1, which just fits the unit circle.

    The fist's centre of area is at the origin, so that it gives the eyes no reason to move to one side.
    """

    def between(closed: float, opened: float) -> float:
        return closed + openness * (opened - closed)

    painter.save()
    painter.scale(-1 if side == "left" else 1, 1)
    painter.translate(0.05, between(-0.07, 0.07))

    # In a fist, the thumb bends back in and lies against the first finger.
    thumb = QPainterPath(QPointF(-0.2, 0.3))
    thumb.lineTo(between(-0.45, -0.45), between(0.12, 0.16))
    thumb.lineTo(between(-0.42, -0.66), between(-0.07, -0.03))
    painter.strokePath(thumb, pen(colour, 0.18))

    # In a fist, only the knuckles are left of the fingers.
    width = between(0.18, 0.155)
    for finger in _FINGERS:
        angle = math.radians(finger.degrees * openness)
        knuckle = QPointF(finger.x, finger.y)
        tip = knuckle + QPointF(math.sin(angle), -math.cos(angle)) * between(0.03, finger.length)
        digit = QPainterPath(QPointF(finger.x, 0.04))
        digit.lineTo(knuckle)
        digit.lineTo(tip)
        painter.strokePath(digit, pen(outline, width + _CREASE * 2))
        painter.strokePath(digit, pen(colour, width))

    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(colour)
    painter.drawRect(QRectF(-0.27 - width / 2, -0.12, 0.54 + width, 0.34))
    painter.drawRoundedRect(QRectF(-0.27 - width / 2, 0, 0.54 + width, 0.42), 0.2, 0.2)
    painter.drawRect(QRectF(-0.4, 0.08, 0.2, 0.12))
    painter.drawRoundedRect(QRectF(-0.22, 0.3, 0.46, between(0.28, 0.38)), 0.05, 0.05)
    painter.restore()
