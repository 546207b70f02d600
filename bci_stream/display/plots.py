"""The therapist's plots: rhythms, accuracy and evidence in a session, and trends across days."""

import html
from collections import deque
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from itertools import cycle

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import Qt

from bci_models.base import Array
from bci_stream.decoder.scores import count_hits
from bci_stream.display import style
from bci_stream.display.language import tr
from bci_stream.dsp.monitor import RHYTHMS_HZ, Monitor, rhythm_power
from bci_stream.session.continuous import Moment
from bci_stream.session.decisions import Decision

Points = list[tuple[datetime, float]]
RECENT_S = 30
_RECENT_TICKS = [[(-20, "-20 s"), (-10, "-10 s")]]
_DAY_S = 24 * 3600
_LINE_COLOURS = (style.BLUE, style.RED, "#009E73", style.INK)
_ELECTRODE_COLOURS = {"C3": style.BLUE, "C4": style.RED}


class Plot(pg.PlotWidget):  # type: ignore[misc]
    """A plot to look at, which the mouse can't move."""

    def __init__(self) -> None:
        super().__init__(background="w")
        self.setMouseEnabled(False, False)
        self.setMenuEnabled(False)
        self.hideButtons()
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.addLegend(offset=(1, 1), colCount=2, labelTextColor=style.INK, labelTextSize="8pt")
        for side in "left", "bottom":
            self.getAxis(side).setPen(style.LINE)
            self.getAxis(side).setStyle(maxTickLevel=0)
            self.getAxis(side).setTextPen(style.FAINT)


class Rhythms(Plot):
    """Mu and beta power at C3 and C4 over the last half minute."""

    def __init__(self) -> None:
        super().__init__()
        self.setLogMode(y=True)
        self.setXRange(-RECENT_S, 0, padding=0)
        self.getAxis("bottom").setTicks(_RECENT_TICKS)
        self.getAxis("left").setTicks([[(power, f"{10**power:g}") for power in range(-2, 6)]])
        self._times_s: deque[float] = deque(maxlen=400)
        self._powers: deque[Array] = deque(maxlen=400)
        self._curves = []
        for rhythm, dash in zip(RHYTHMS_HZ, (Qt.PenStyle.SolidLine, Qt.PenStyle.DotLine), strict=True):
            for name, colour in _ELECTRODE_COLOURS.items():
                pen = pg.mkPen(colour, width=1, style=dash)
                self._curves.append(self.plot(pen=pen, name=f"{name} {rhythm}"))

    def add(self, monitor: Monitor) -> None:
        """Add the power of the monitor's last second."""
        samples_uv = monitor.filtered.latest(round(monitor.rate_hz))
        if not set(_ELECTRODE_COLOURS) <= set(monitor.channels) or len(samples_uv) < monitor.rate_hz // 2:
            return
        now_s = monitor.last_stamp_s
        if self._times_s and not 0 <= now_s - self._times_s[-1] < RECENT_S:
            self._times_s.clear()
            self._powers.clear()
        columns = [monitor.channels.index(name) for name in _ELECTRODE_COLOURS]
        power = rhythm_power(np.nan_to_num(samples_uv[:, columns]), monitor.rate_hz)
        self._times_s.append(now_s)
        self._powers.append(np.maximum(power.ravel(), 0.01))

        powers = np.array(self._powers)
        for curve, values in zip(self._curves, powers.T, strict=True):
            curve.setData(np.array(self._times_s) - now_s, values)
        low, high = np.log10(np.percentile(powers, [2, 98]))
        self.setYRange(np.floor(low), np.ceil(high) + 0.5, padding=0.03)


class Accuracy(Plot):
    """The accuracy so far, trial by trial, beside what it takes to beat chance."""

    def __init__(self) -> None:
        super().__init__()
        self.setRange(xRange=(1, 10), yRange=(0, 1.3), padding=0.02)
        self.getAxis("left").setTicks([[(share, f"{share:.0%}") for share in (0, 0.5, 1)]])
        self._so_far = self.plot(pen=pg.mkPen(style.BLUE, width=2), name=tr("so far"))
        dashes = pg.mkPen(style.FAINT, style=Qt.PenStyle.DashLine)
        self._needed = self.plot(pen=dashes, name=tr("to beat chance"), connect="finite")
        self._labels: list[str] = []
        self._outcomes: list[str] = []
        self._accuracies: list[float] = []
        self._thresholds: list[float] = []

    def add(self, decision: Decision, classes: Sequence[str]) -> None:
        """Count this decision, if it answered a cue of one of these classes."""
        if decision.reason or decision.cue.label not in classes:
            return
        self._labels.append(decision.cue.label)
        self._outcomes.append(decision.outcome)
        hits = count_hits(self._labels, self._outcomes, len(classes))
        self._accuracies.append(hits.n_correct / hits.n_trials)
        self._thresholds.append(hits.threshold or np.nan)

        counts = np.arange(1, hits.n_trials + 1)
        self._so_far.setData(counts, self._accuracies)
        if np.isfinite(self._thresholds).any():
            self._needed.setData(counts, self._thresholds)
        self.setXRange(1, max(10, hits.n_trials), padding=0.02)


class RecentEvidence(Plot):
    """The evidence of an attempt over the last half minute, in a session without cues. It suffices at 1."""

    def __init__(self) -> None:
        super().__init__()
        self.setRange(xRange=(-RECENT_S, 0), yRange=(0, 2), padding=0.02)
        self.getAxis("bottom").setTicks(_RECENT_TICKS)
        self.getAxis("left").setTicks([[(0, "0"), (1, "1")]])
        self.plot([-RECENT_S, 0], [1, 1], pen=pg.mkPen(style.FAINT, style=Qt.PenStyle.DashLine), name=tr("enough"))
        self.curve = self.plot(pen=pg.mkPen(style.BLUE), connect="finite")
        self.moments: deque[Moment] = deque(maxlen=16 * RECENT_S)

    def draw(self) -> None:
        """Draw the `moments` that have been added. Bad signal leaves a gap."""
        evidence = np.array([moment.evidence for moment in self.moments], dtype=float)
        if np.isfinite(evidence).any():
            times_s = np.array([moment.stamp_s for moment in self.moments])
            self.curve.setData(times_s - times_s[-1], evidence.clip(0, 2))


class Trend(Plot):
    """Values by date, as a line for each name. The axis runs from 0 to `top`, or else to the largest value."""

    def __init__(self, top: float | None = None) -> None:
        super().__init__()
        self._top = top

    def show_lines(self, lines: Mapping[str, Points], dates: Sequence[datetime]) -> None:
        """Draw these lines in place of the last, over the span of `dates`."""
        self.clear()
        for (name, points), colour, symbol in zip(lines.items(), cycle(_LINE_COLOURS), cycle("osdt")):
            times_s = [when.timestamp() for when, _ in points]
            values = [value for _, value in points]
            pen = pg.mkPen(colour, width=2)
            # A legend reads markup, and the name of a scale is the therapist's own text.
            self.plot(
                times_s,
                values,
                name=html.escape(name),
                pen=pen,
                antialias=True,
                symbol=symbol,
                symbolBrush=colour,
                symbolPen=None,
            )
        largest = max((value for points in lines.values() for _, value in points), default=1)
        self.setYRange(0, 1.3 * (self._top or largest or 1), padding=0.02)
        if self._top:
            self.getAxis("left").setTicks([[(share * self._top, f"{share:.0%}") for share in (0, 0.5, 1)]])
        self._span(min(dates, default=datetime.now()).timestamp(), max(dates, default=datetime.now()).timestamp())

    def mark_times(self, times: Sequence[datetime]) -> None:
        """Draw a dotted vertical line at each time, until the next `show_lines`."""
        for time in times:
            self.addLine(x=time.timestamp(), pen=pg.mkPen(style.FAINT, width=2, style=Qt.PenStyle.DotLine))

    def _span(self, first_s: float, last_s: float) -> None:
        """Span these times, with the dates of the first, the middle and the last. They read alike in any language."""
        ticks = {str(date.fromtimestamp(time_s)): time_s for time_s in np.linspace(first_s, last_s, 3)}
        self.getAxis("bottom").setTicks([[(time_s, text) for text, time_s in ticks.items()]])
        margin_s = max(0.18 * (last_s - first_s), _DAY_S / 2)
        self.setXRange(first_s - margin_s, last_s + margin_s, padding=0)
