"""The page on which today's session is chosen. The choices are remembered for the patient."""

from collections.abc import Callable, Collection
from functools import partial

from PyQt6.QtWidgets import QFileDialog, QInputDialog, QLineEdit

from bci_models.families import STARTER
from bci_stream.display.language import LANGUAGES, class_name, tr
from bci_stream.display.page import Action, Form
from bci_stream.display.widgets import Choice, button, label, row
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.protocol import Protocol, preset_names
from bci_stream.therapy.station import current_station, remember_station
from bci_stream.therapy.stimulators.port import list_serial_ports


class ChoicesForm(Form):
    """Today's protocol, hands, decoder, language and stimulator. `flags` names what the command line has set.

    The station is remembered for this computer, and all else for the patient.
    """

    def __init__(self, patient: Patient, flags: Collection[str], on_done: Action, back: Action | None) -> None:
        title = tr("{id}: today's session", id=patient.id)
        super().__init__(title, button(tr("Continue"), self._confirm, "main"), back)
        self._patient = patient
        self._on_done = on_done
        record = patient.record
        choices = record.choices
        if patient.simulated:
            self.banner.say(tr("This is a rehearsal with a simulated patient. Attach no stimulator to a person."))
        else:
            self.banner.say(tr("Check the patient and the affected hand. These choices are remembered."))

        self.protocol = Choice({name: name for name in preset_names()}, choices.protocol)
        hands = {tr("Both hands, mostly the affected one"): True, tr("The affected hand only"): False}
        self.hands = Choice(hands, choices.both_hands)
        checks = {tr("Check it in the EEG"): False, tr("I have seen that it stays still"): True}
        self.other_hand = Choice(checks, choices.other_hand_still)
        decoders = {tr("Go on with the patient's own"): None, tr("The starter, which learns the patient"): STARTER.name}
        self.decoder = Choice(decoders, choices.decoder)
        self.language = Choice({name: code for code, name in LANGUAGES.items()}, choices.language)
        outlet = tr("Only a program that listens to the station")
        kinds = _get_device_kinds().items()
        devices = {f"{port}: {text}": f"{kind}:{port}" for port in list_serial_ports() for text, kind in kinds}
        self.stimulator = Choice({outlet: None} | devices, choices.stimulator)
        self.station = QLineEdit(current_station())

        self.rows.addRow(tr("Affected hand"), label(class_name(record.affected_side), "title"))
        self._add(tr("Protocol"), self.protocol, "protocol" in flags, browse=self._browse_protocols)
        self._add(tr("Hands"), self.hands, "classes" in flags)
        self._add(tr("The other hand"), self.other_hand, "other_hand_still" in flags)
        self._add(tr("Decoder"), self.decoder, "decoder" in flags, browse=self._browse_decoders)
        self._add(tr("Patient's language"), self.language, is_given=False)
        self._add(tr("Stimulator"), self.stimulator, "stimulator" in flags, browse=self._ask_for_port)
        self.rows.addRow(tr("This room's station"), self.station)

    def _add(self, title: str, choice: Choice, is_given: bool, browse: Callable[[], str] | None = None) -> None:
        if is_given:
            self.rows.addRow(title, label(tr("As given on the command line")))
            return
        choice.setMinimumWidth(300)  # a long path is cut off, and doesn't widen the form
        fields = row()
        fields.addWidget(choice, 1)
        if browse:
            fields.addWidget(button(tr("Other…"), partial(_choose_path, choice, browse)))
        self.rows.addRow(title, fields)

    def _browse_protocols(self) -> str:
        return QFileDialog.getOpenFileName(self, tr("Protocol"), filter="TOML (*.toml)")[0]

    def _browse_decoders(self) -> str:
        return QFileDialog.getExistingDirectory(self, tr("Decoder"))

    def _ask_for_port(self) -> str:
        port = QInputDialog.getText(self, tr("Stimulator"), tr("Its port, such as COM3 or /dev/ttyUSB0:"))[0].strip()
        kinds = _get_device_kinds()
        if not port or port.partition(":")[0] in kinds.values():
            return port
        question = tr("Which kind of device is it? The wrong kind can stimulate without a trigger.")
        text, is_accepted = QInputDialog.getItem(self, tr("Stimulator"), question, ["", *kinds], editable=False)
        return f"{kinds[text]}:{port}" if is_accepted and text else ""

    def _confirm(self) -> None:
        with self.telling_problems():
            Protocol.named(self.protocol.currentData())  # a mistake in it is told on this page, where it can be mended
            if self.station.text() != current_station():
                remember_station(self.station.text())
            self._patient.remember(
                protocol=self.protocol.currentData(),
                both_hands=self.hands.currentData(),
                other_hand_still=self.other_hand.currentData(),
                decoder=self.decoder.currentData(),
                language=self.language.currentData(),
                stimulator=self.stimulator.currentData(),
            )
            self._on_done()


def _get_device_kinds() -> dict[str, str]:
    """Return each `KIND` of `--stimulator KIND:PORT`, by its description."""
    return {
        tr("a device that reads commands and times its own pulses"): "serial",
        tr("a trigger box, which stays on if this program fails"): "triggerbox",
    }


def _choose_path(choice: Choice, browse: Callable[[], str]) -> None:
    path = browse()
    if path:
        choice.choose(path)
