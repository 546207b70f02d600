"""The scrolling EEG in the therapist's window."""

from collections import deque
from collections.abc import Sequence

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QLineF, QRectF, Qt
from PyQt6.QtGui import QColor, QPainter, QPaintEvent, QPen
from PyQt6.QtWidgets import QWidget

from bci_stream.display import style
from bci_stream.display.language import class_name
from bci_stream.dsp.channels import motor_electrodes
from bci_stream.dsp.events import Cue
from bci_stream.dsp.monitor import Monitor

SHOWN_S = 10.0
ROW_UV = 100.0
MAX_ROWS = 32
NAMES_PX = 42
MARGIN_PX = 18
POINTS_PER_S = 100
"""Enough to draw a signal that is low-passed at 40 Hz."""


class Traces(QWidget):
    """Scrolling EEG, with each cue's window shaded. It changes every frame, so it paints without a scene graph."""

    def __init__(self) -> None:
        super().__init__()
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.monitor: Monitor | None = None
        self.cues: deque[Cue] = deque(maxlen=30)
        self.window_s = (0.0, 4.0)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor("white"))
            if self.monitor and self.monitor.filtered.count > 1:
                self._draw(painter, self.monitor)

    def _draw(self, painter: QPainter, monitor: Monitor) -> None:
        area = QRectF(NAMES_PX, MARGIN_PX, self.width() - NAMES_PX, self.height() - 2 * MARGIN_PX)
        names: Sequence[str] = monitor.channels
        if len(names) > MAX_ROWS:
            names = motor_electrodes(names)[:MAX_ROWS]
        painter.setPen(QColor(style.FAINT))
        _draw_axes(painter, area, names)
        painter.setClipRect(area.adjusted(0, -MARGIN_PX, 0, 0))
        self._shade_cues(painter, area, monitor.last_stamp_s)
        _draw_signal(painter, area, monitor, names)

    def _shade_cues(self, painter: QPainter, area: QRectF, now_s: float) -> None:
        for cue in self.cues:
            start_s = cue.time_s + self.window_s[0] - now_s
            end_s = cue.time_s + self.window_s[1] - now_s
            if start_s < 0 and end_s > -SHOWN_S:
                left = _x_of(start_s, area)
                box = QRectF(left, 0, _x_of(end_s, area) - left, area.bottom())
                painter.fillRect(box, _tint(style.colour_of(cue.label)))
                painter.drawText(box.adjusted(4, 0, 0, 0), Qt.AlignmentFlag.AlignTop, class_name(cue.label))


def _x_of(time_s: float, area: QRectF) -> float:
    """Where a time is drawn. The present is 0, at the right edge."""
    return area.right() + time_s * area.width() / SHOWN_S


def _draw_axes(painter: QPainter, area: QRectF, names: Sequence[str]) -> None:
    row_px = area.height() / len(names)
    font = painter.font()
    font.setPixelSize(int(np.clip(row_px, 6, 11)))  # so that many names don't overlap
    painter.setFont(font)
    for index, name in enumerate(names):
        box = QRectF(0, area.top() + index * row_px, NAMES_PX, row_px)
        painter.drawText(box, Qt.AlignmentFlag.AlignVCenter, name)
    font.setPixelSize(11)
    painter.setFont(font)
    for second in range(2, round(SHOWN_S), 2):
        x = _x_of(-second, area)
        painter.drawText(round(x) - 12, round(area.bottom()) + MARGIN_PX - 3, f"-{second} s")
        painter.drawLine(QLineF(x, area.bottom(), x, area.bottom() + 3))


def _draw_signal(painter: QPainter, area: QRectF, monitor: Monitor, names: Sequence[str]) -> None:
    # The samples that are drawn are counted from the first of all, so that the lines don't shimmer.
    step = max(1, int(monitor.rate_hz // POINTS_PER_S))
    stop = monitor.filtered.count // step * step
    start = max(0, stop - int(SHOWN_S * monitor.rate_hz) // step * step)
    columns = [monitor.channels.index(name) for name in names]
    samples_uv = monitor.filtered.read(start, stop)[::step, columns]
    rows = np.nan_to_num(samples_uv.T / ROW_UV).clip(-1.5, 1.5)

    line = pg.functions.create_qpolygonf(len(samples_uv))
    points = pg.functions.ndarray_from_qpolygonf(line)
    oldest_s = (1 - len(samples_uv)) * step / monitor.rate_hz
    points[:, 0] = np.linspace(_x_of(oldest_s, area), area.right(), len(samples_uv))
    row_px = area.height() / len(names)
    painter.setPen(QPen(QColor("#33475B"), 0))
    for index, values in enumerate(rows):
        points[:, 1] = area.top() + (index + 0.5 - values) * row_px
        painter.drawPolyline(line)


def _tint(colour: QColor) -> QColor:
    """The colour with three parts of white."""
    parts = (colour.red(), colour.green(), colour.blue())
    return QColor(*(255 - (255 - part) // 4 for part in parts))
