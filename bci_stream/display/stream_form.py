"""The page on which the therapist chooses the headset, and says what it doesn't say itself."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import get_args

from PyQt6.QtWidgets import QCheckBox, QLineEdit

from bci_stream.display.guidance import sentences
from bci_stream.display.language import retell, tr
from bci_stream.display.page import THREADS, Action, Form
from bci_stream.display.widgets import Choice, button
from bci_stream.dsp.setup import NO_MARKERS, Headset, Setup
from bci_stream.lsl.discovery import NO_STREAM, scan
from bci_stream.source.columns import LabelConflict
from bci_stream.source.streams import Stream, eeg_among
from bci_stream.therapy.opening import CapChanged
from bci_stream.therapy.therapy import Therapy

# Where the cues come from, besides a marker stream.
_OURS = NO_MARKERS
_TRIGGER_CHANNEL = ""


@dataclass(frozen=True)
class Connection:
    """What the therapist has said of the headset: its setup, whether we give the cues, and whether to learn afresh."""

    setup: Setup
    own_cues: bool
    afresh: bool


class StreamForm(Form):
    """The page of the headset. `connect` opens the session on another thread, and `on_done` gets it."""

    def __init__(
        self,
        id: str,
        setup: Setup,
        afresh: bool,
        connect: Callable[[Connection], Therapy],
        on_done: Callable[[Therapy], object],
        back: Action,
    ) -> None:
        super().__init__(tr("{id}: which headset?", id=id), button(tr("Connect"), self._connect, "main"), back)
        self._setup = setup
        self._open = connect
        self._on_done = on_done
        self._scan: Future[list[Stream]] = THREADS.submit(scan)
        self._offered: list[str] | None = None
        self._failed = False
        self._chosen_cues = setup.markers

        self.stream = Choice()
        self.stream.setPlaceholderText(tr("Choose"))
        self.cues = Choice()
        presets = {name: name for name in get_args(Headset)}
        self.headset = Choice({tr("It names its own electrodes"): None} | presets, setup.headset)
        self.names = QLineEdit(setup.channel_names or "")
        self.names.setPlaceholderText(tr("Only if it has no names: C3,Cz,C4,..."))
        self.units = Choice({tr("Find out"): None, "V": "V", "mV": "mV", "uV": "uV", "nV": "nV"}, setup.units)
        self.mains = Choice({tr("Find out"): None, "50 Hz": 50, "60 Hz": 60, tr("No filter"): 0}, setup.mains_hz)
        self.events = QLineEdit(setup.events or "")
        self.events.setPlaceholderText(tr("Only for another program's cues: left=1,right=2"))
        self.afresh = QCheckBox(tr("Learn this patient afresh, from the starter decoder"))
        self.afresh.setChecked(afresh)

        self.rows.addRow(tr("EEG stream"), self.stream)
        self.rows.addRow(tr("Cues come from"), self.cues)
        self.rows.addRow(tr("Headset"), self.headset)
        self.rows.addRow(tr("Electrodes"), self.names)
        self.rows.addRow(tr("Units"), self.units)
        self.rows.addRow(tr("Mains"), self.mains)
        self.rows.addRow(tr("Markers"), self.events)
        self.rows.addRow("", self.afresh)
        self.stream.currentIndexChanged.connect(self._enable)
        self.cues.activated.connect(self._keep_cues)
        self.names.textEdited.connect(self._confirm_names)
        self.banner.say(tr("Looking for headsets."))
        self._enable()

    def tick(self) -> None:
        if not self.busy and self._scan.done():
            self._offer(self._scan.result())
            self._scan = THREADS.submit(scan)
        super().tick()

    def tell(self, error: Exception) -> None:
        """Say why connecting failed, and offer the next step where there is one."""
        self._failed = True
        if isinstance(error, LabelConflict):
            question = tr("This headset names its electrodes differently from the last session. Which names are right?")
            self.question.ask(
                question, {tr("The headset's"): self._use_own_names, tr("The old ones"): self._use_old_names}
            )
        elif isinstance(error, CapChanged):
            question = tr("This cap lacks electrodes that the patient's decoder needs. Is it the right cap?")
            self.question.ask(question, {tr("Yes, learn afresh"): self._learn_afresh})
        problem = retell(str(error))
        fields = {
            "--channel-names": tr("Electrodes"),
            "--headset": tr("Headset"),
            "--units": tr("Units"),
            "--events": tr("Markers"),
        }
        for option, field in fields.items():
            problem = problem.replace(option, f'"{field}"')
        self.banner.say(problem, problem=True)

    def _offer(self, found: Sequence[Stream]) -> None:
        """List the streams that a scan has found, and keep what the therapist has chosen."""
        uids = [stream.uid for stream in found]
        if uids == self._offered:
            return
        self._offered = uids
        self._offer_eeg(found)
        self._offer_cues(found)
        self._enable()
        if self._failed:
            return
        if self.stream.count():
            self.banner.say(tr("Check that this is this patient's headset."))
        else:
            self.banner.say(sentences(tr("No EEG stream is found yet."), retell(NO_STREAM)), problem=True)

    def _offer_eeg(self, found: Sequence[Stream]) -> None:
        wanted = self.stream.currentData() or self._setup.stream
        named = eeg_among(found, self._setup.stream)
        streams = [stream for stream in found if stream.is_eeg or stream in named]
        self.stream.clear()
        for stream in streams:
            rate = f"{stream.rate_hz:g}"
            facts = tr("{count} channels, {rate} Hz, on {host}", count=stream.n_channels, rate=rate, host=stream.host)
            self.stream.addItem(f"{stream.name} ({facts}) {stream.source_id[:20]}", _address(stream, found))
        matches = [index for index, stream in enumerate(streams) if wanted is None or stream.answers_to(wanted)]
        self.stream.setCurrentIndex(matches[0] if len(matches) == 1 else -1)

    def _offer_cues(self, found: Sequence[Stream]) -> None:
        named = self._setup.markers
        markers = [_address(each, found) for each in found if each.is_markers or (named and each.answers_to(named))]
        self.cues.clear()
        self.cues.addItem(tr("This application"), _OURS)
        for name in markers:
            self.cues.addItem(name, name)
        self.cues.addItem(tr("The headset's trigger channel"), _TRIGGER_CHANNEL)
        wanted = self._usual_cues(markers) if self._chosen_cues is None else self._chosen_cues
        if self.cues.findData(wanted) < 0:
            self.cues.addItem(tr("{name} (not started yet)", name=wanted), wanted)
        self.cues.setCurrentIndex(self.cues.findData(wanted))

    def _usual_cues(self, markers: Sequence[str]) -> str:
        if len(markers) == 1:
            return markers[0]
        if self._setup.events and not markers:
            return _TRIGGER_CHANNEL
        return _OURS

    def _keep_cues(self) -> None:
        self._chosen_cues = self.cues.currentData()

    def _enable(self) -> None:
        self.go.setEnabled(self.stream.currentIndex() >= 0)

    def _confirm_names(self) -> None:
        self._setup = self._setup.confirmed()

    def _use_own_names(self) -> None:
        self.names.clear()
        self._connect()

    def _use_old_names(self) -> None:
        self._confirm_names()
        self._connect()

    def _learn_afresh(self) -> None:
        self.afresh.setChecked(True)
        self._connect()

    def _connect(self) -> None:
        cues = self.cues.currentData()
        chosen = {
            "stream": self.stream.currentData(),
            "markers": {_OURS: None, _TRIGGER_CHANNEL: NO_MARKERS}.get(cues, cues),
            "headset": self.headset.currentData(),
            "mains_hz": self.mains.currentData(),
            "units": self.units.currentData(),
            "channel_names": self.names.text().strip() or None,
            "events": self.events.text().strip() or None,
        }
        connection = Connection(self._setup.model_copy(update=chosen), cues == _OURS, self.afresh.isChecked())
        self.question.dismiss()
        self.work(tr("Loading the decoder and connecting."), partial(self._open, connection), self._on_done)


def _address(stream: Stream, found: Sequence[Stream]) -> str:
    """The simplest text that names this stream and no other."""
    for text in stream.name, stream.source_id, f"{stream.name}@{stream.host}":
        if text and sum(each.answers_to(text) for each in found) == 1:
            return text
    return stream.name
