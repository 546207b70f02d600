"""The table of a session's trials."""

from collections.abc import Mapping, Sequence

from PyQt6.QtWidgets import QTableWidgetItem

from bci_stream.display import style
from bci_stream.display.language import class_name, clock, retell, tr
from bci_stream.display.widgets import Table
from bci_stream.dsp.events import REST, Cue
from bci_stream.session.continuous import Moment
from bci_stream.session.decisions import Decision
from bci_stream.therapy.advice import CAUSES
from bci_stream.therapy.rulings import Ruling


class TrialTable(Table):
    """Each trial's cue, what the decoder made of it and, with a patient, whether it was stimulated and why not.

    In a `self_paced` session, each attempt that is found is a trial, and its time stands in the cue's place.
    """

    def __init__(self, stimulates: bool, self_paced: bool) -> None:
        second = tr("Time") if self_paced else tr("Cue")
        last = tr("Stimulated, or why not") if stimulates else tr("Remark")
        super().__init__([tr("Trial"), second, tr("Attempt"), tr("Decoder"), last], widths=(46, 52, 92, 80))
        self._self_paced = self_paced
        self._remarks: dict[Cue, QTableWidgetItem | None] = {}

    def add_decision(self, decision: Decision) -> None:
        """Add a row for this trial."""
        cue = decision.cue
        second = clock(cue.onset_s) if self._self_paced else class_name(cue.label)
        if decision.reason:
            self._add([second, tr("not judged"), "", retell(CAUSES[decision.reason])], style.FAINT)
            return
        is_hit = decision.outcome == cue.label if decision.attempt is None else decision.rewarded
        outcome = _outcome(decision.outcome, decision.probabilities)
        self._add([second, _attempt(decision), outcome, ""], style.BLUE if is_hit else style.INK)
        self._remarks[cue] = self.item(0, self.columnCount() - 1)

    def add_activation(self, moment: Moment) -> None:
        """Add a row for an attempt that was found in a replay without cues."""
        outcome = _outcome(moment.label or "", moment.probabilities)
        self._add([clock(moment.time_s), tr("found"), outcome, ""], style.BLUE)

    def add_ruling(self, ruling: Ruling) -> None:
        """Say in a trial's row whether it was stimulated. A trial that was not judged has its reason already."""
        remark = self._remarks.pop(ruling.cue, None)
        if remark and ruling.withheld:
            remark.setText(f"○ {retell(ruling.withheld.sentence)}")
        elif remark:
            remark.setText(tr("● Stimulated"))

    def _add(self, cells: Sequence[str], colour: str) -> None:
        self.add_row([str(self.rowCount() + 1), *cells], colour)


def _outcome(label: str, probabilities: Mapping[str, float]) -> str:
    return f"{class_name(label)} {probabilities[label]:.0%}" if label in probabilities else ""


def _attempt(decision: Decision) -> str:
    if decision.attempt is None:
        return ""
    if decision.cue.label == REST:
        return tr("false alarm") if decision.attempt else tr("none")
    return tr("found") if decision.attempt else tr("not found")
