"""The panels of a running session: the EEG, the electrodes, the patient's screen and the trials."""

import time
from collections.abc import Collection

from PyQt6.QtWidgets import QGridLayout, QSizePolicy, QWidget

from bci_stream.display.head import HeadMap
from bci_stream.display.language import Words, tr
from bci_stream.display.patient import PatientView
from bci_stream.display.plots import Accuracy, RecentEvidence, Rhythms
from bci_stream.display.traces import Traces
from bci_stream.display.trials import TrialTable
from bci_stream.display.widgets import card
from bci_stream.dsp.events import Chunk, Cue, Start
from bci_stream.dsp.monitor import Contact, Monitor
from bci_stream.session.continuous import Moment
from bci_stream.session.decisions import Decision
from bci_stream.therapy.driver import Driver, SessionEvent
from bci_stream.therapy.rulings import Ruling

TRACES_EVERY_S = 0.025
RHYTHMS_EVERY_S = 0.25
CONTACTS_EVERY_S = 0.5


class Every:
    """Says when something that is done at intervals is due."""

    def __init__(self, interval_s: float) -> None:
        self._interval_s = interval_s
        self._next_s = 0.0

    def is_due(self) -> bool:
        """Whether the interval has passed. If so, the next one begins."""
        now_s = time.perf_counter()
        if now_s < self._next_s:
            return False
        self._next_s = now_s + self._interval_s
        return True


class Dashboard(QWidget):
    """The panels of a session. `contacts` is empty while there is no signal to judge the electrodes by."""

    def __init__(self, driver: Driver, words: Words, stimulates: bool) -> None:
        super().__init__()
        self.contacts: dict[str, Contact] = {}
        self.traces = Traces()
        self.head = HeadMap()
        self.patient_view = PatientView(words)
        self.rhythms = Rhythms()
        self.accuracy = Accuracy()
        self.evidence = RecentEvidence()
        self.table = TrialTable(stimulates, self_paced=bool(driver.use.continuous))
        self._stimulates = stimulates
        self._driver = driver
        self._traces_turn = Every(TRACES_EVERY_S)
        self._rhythms_turn = Every(RHYTHMS_EVERY_S)
        self._contacts_turn = Every(CONTACTS_EVERY_S)

        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._panels = [
            self._add(tr("EEG, 1-40 Hz, 100 µV between rows"), self.traces, row=0, column=0, span=2),
            self._add(tr("Electrodes: ● good  ■ noisy  ◆ bad"), self.head, row=0, column=2),
            self._add(tr("Mu and beta power, µV²"), self.rhythms, row=1, column=0),
            self._add(tr("Trials"), self.table, row=1, column=2, span=2),
        ]
        if driver.use.continuous:
            self._panels.append(self._add(tr("Evidence of an attempt"), self.evidence, row=1, column=1))
        else:
            self._panels.append(self._add(tr("Accuracy over decoded trials"), self.accuracy, row=1, column=1))
        self._grid.addWidget(self.patient_view, 0, 3)
        self.enlarge(False)

    def enlarge(self, enlarged: bool) -> None:
        """Give all the room to the patient's screen, or share it again."""
        self.enlarged = enlarged
        for panel in self._panels:
            panel.setVisible(not enlarged)
        for column, share in enumerate((0, 0, 0, 1) if enlarged else (4, 4, 5, 5)):
            self._grid.setColumnStretch(column, share)
        for row, share in enumerate((1, 0) if enlarged else (5, 3)):
            self._grid.setRowStretch(row, share)

    def handle(self, event: SessionEvent) -> None:
        """Take one of the session's events."""
        match event:
            case Start():
                self.traces.monitor = Monitor(event)
                self.traces.cues.clear()
            case Chunk() if self.traces.monitor:
                self.traces.monitor.feed(event)
            case Cue():
                self.traces.cues.append(event)
            case Decision():
                self.table.add_decision(event)
                self.accuracy.add(event, self._driver.use.card.classes)
            case Moment():
                self._add_moment(event)
            case Ruling():
                self.table.add_ruling(event)

    def draw(self, dropped: Collection[str]) -> None:
        """Bring one panel up to date. They take turns, so that no frame has to draw them all."""
        monitor = self.traces.monitor
        if not monitor:
            return
        if self._contacts_turn.is_due():
            self._judge_electrodes(monitor, dropped)
        elif self._rhythms_turn.is_due():
            self.rhythms.add(monitor)
            self.evidence.draw()
        elif self._traces_turn.is_due():
            self.traces.window_s = self._driver.use.card.preprocessing.window_s
            self.traces.update()

    def _add_moment(self, moment: Moment) -> None:
        self.evidence.moments.append(moment)
        if moment.activated and not self._stimulates:  # a patient's activation also comes as a decision
            self.table.add_activation(moment)

    def _judge_electrodes(self, monitor: Monitor, dropped: Collection[str]) -> None:
        is_gone = self._driver.runner.source.status.fault is not None
        self.contacts = {} if is_gone else monitor.contacts()
        if self.contacts:
            self.head.show_contacts(self.contacts, greyed=dropped)
        else:
            self.head.show_contacts(self.head.contacts, greyed=self.head.contacts)

    def _add(self, heading: str, content: QWidget, row: int, column: int, span: int = 1) -> QWidget:
        panel = card(heading, content)
        panel.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)  # the shares alone size it
        self._grid.addWidget(panel, row, column, 1, span)
        return panel
