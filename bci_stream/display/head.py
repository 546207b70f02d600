"""Electrode quality on a head seen from above, with the nose up."""

from collections.abc import Collection, Mapping
from functools import cache

import numpy as np
from PyQt6.QtCore import QPointF, QRectF, Qt, pyqtSignal
from PyQt6.QtGui import QColor, QFont, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from PyQt6.QtWidgets import QWidget
from scipy import spatial

from bci_stream.display import style
from bci_stream.dsp.channels import place_on_head
from bci_stream.dsp.monitor import GOOD, NOISY, Contact

MAX_SIZE_PX = 17.0
_NOSE = (QPointF(-0.1, -1), QPointF(0, -1.12), QPointF(0.1, -1))
_DIAMOND = (QPointF(0, -1), QPointF(1, 0), QPointF(0, 1), QPointF(-1, 0))


class HeadMap(QWidget):
    """The electrodes on a head. A good one is a circle, a noisy one a square and a bad one a diamond.

    So the map can be read without colour. An electrode that is not in use is grey.
    """

    clicked = pyqtSignal(str)
    """The therapist has clicked the electrode of this name."""

    def __init__(self) -> None:
        super().__init__()
        self.contacts: Mapping[str, Contact] = {}
        self.greyed: Collection[str] = ()

    def show_contacts(self, contacts: Mapping[str, Contact], greyed: Collection[str]) -> None:
        """Draw these electrodes in place of the last."""
        self.contacts = contacts
        self.greyed = greyed
        self.update()

    def place_of(self, name: str) -> QPointF:
        """Where in the widget an electrode is drawn."""
        places, _ = _places(tuple(self.contacts))
        x, y = places[list(self.contacts).index(name)]
        return self._centre + QPointF(x, -y) * self._radius

    @property
    def _centre(self) -> QPointF:
        return QPointF(self.width() / 2, self.height() * 0.53)

    @property
    def _radius(self) -> float:
        return 0.455 * min(self.width(), self.height())

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event and self.contacts:
            distances = {name: (self.place_of(name) - event.position()).manhattanLength() for name in self.contacts}
            nearest = min(distances, key=distances.__getitem__)
            if distances[nearest] < 2 * MAX_SIZE_PX:
                self.clicked.emit(nearest)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(QColor(style.LINE), 2))
            painter.drawEllipse(self._centre, self._radius, self._radius)
            painter.drawPolyline(QPolygonF([self._centre + point * self._radius for point in _NOSE]))
            if self.contacts:
                self._draw_electrodes(painter)

    def _draw_electrodes(self, painter: QPainter) -> None:
        _, spacing = _places(tuple(self.contacts))
        size = min(MAX_SIZE_PX, 0.5 * spacing * self._radius)
        font = QFont(self.font())
        font.setPixelSize(max(6, round(size * 0.72)))
        painter.setFont(font)
        for name in self.contacts:
            box = QRectF(0, 0, 2 * size, 2 * size)
            box.moveCenter(self.place_of(name))
            ink = self._draw_shape(painter, box, name)
            painter.setPen(QColor(ink))
            painter.drawText(box.adjusted(-8, 0, 8, 0), Qt.AlignmentFlag.AlignCenter, name)

    def _draw_shape(self, painter: QPainter, box: QRectF, name: str) -> str:
        """Draw one electrode's shape, and return the colour in which its name can be read."""
        state = self.contacts[name].state
        painter.setPen(Qt.PenStyle.NoPen)
        if name in self.greyed:
            painter.setBrush(QColor(style.DISABLED))
            painter.drawEllipse(box)
            return style.DISABLED_INK
        if state == GOOD:
            painter.setBrush(QColor(style.PALE_GREEN))
            painter.drawEllipse(box)
            return style.INK
        if state == NOISY:
            painter.setBrush(QColor(style.ORANGE))
            painter.drawRect(box)
            return style.INK
        reach = 0.7 * box.width()
        painter.setBrush(QColor(style.RED))
        painter.drawPolygon(QPolygonF([box.center() + corner * reach for corner in _DIAMOND]))
        return "white"


@cache
def _places(channels: tuple[str, ...]) -> tuple[list[list[float]], float]:
    """The electrodes' places, spread out to fill the head, and the usual distance between neighbours."""
    places = place_on_head(channels)
    reach = max(np.linalg.norm(places, axis=1).max(), 0.1)
    places *= min(1.6, 0.86 / reach)
    distances = spatial.distance.squareform(spatial.distance.pdist(places))
    to_nearest = (distances + np.eye(len(places))).min(axis=1)
    return places.tolist(), float(np.percentile(to_nearest, 20))
