"""The bar that shows and controls stimulation."""

from functools import partial

from PyQt6.QtWidgets import QFrame

from bci_stream.display.guidance import has_stopped
from bci_stream.display.language import class_name, retell, tr
from bci_stream.display.page import Page
from bci_stream.display.session_page import control
from bci_stream.display.widgets import label, row, set_look, shrinkable
from bci_stream.therapy.therapy import Therapy

FALSE_RATES = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3)


class StimulatorBar(QFrame):
    """The affected hand, whether a stimulator listens, the difficulty, the test pulse and arming.

    It has no drop-down list, because an open one would take Space, which must always stop a pulse.
    """

    def __init__(self, therapy: Therapy, page: Page) -> None:
        super().__init__()
        self.setObjectName("card")
        self.side = therapy.patient.record.affected_side
        self._therapy = therapy
        self._gate = therapy.gate
        self._page = page
        self.hand = label(tr("Affected hand: {side}", side=class_name(self.side)), "strong")
        self.state = shrinkable(label(wrap=True))
        self.difficulty = label()
        self.harder = control(tr("Harder"), partial(self._change_difficulty, -1))
        self.easier = control(tr("Easier"), partial(self._change_difficulty, +1))
        self.test = control(tr("Test pulse"), self._ask_for_test_pulse)
        self.arm = control("", page.guarded(self._toggle_armed))
        self.arm.setCheckable(True)
        self.arm.setMinimumWidth(170)  # so that no button moves under the mouse when its text changes

        layout = row(self.hand, self.difficulty, self.harder, self.easier, self.test, self.arm)
        layout.insertSpacing(1, 12)
        layout.insertWidget(2, self.state, 1)
        layout.insertSpacing(6, 18)
        layout.setContentsMargins(12, 6, 8, 6)
        self.setLayout(layout)
        for widget in self.difficulty, self.harder, self.easier:  # the difficulty is a share of cued rest
            widget.setHidden(therapy.options.self_paced)

    def refresh(self) -> None:
        """Bring the texts and the buttons up to date."""
        therapy = self._therapy
        gate = self._gate
        self.state.setText(self._state())
        set_look(self.state, "problem", gate.armed and gate.obstacle is not None)
        self.difficulty.setText(tr("{share} of rest would pass", share=f"{therapy.false_rate:.0%}"))
        self.harder.setEnabled(therapy.false_rate > FALSE_RATES[0])
        self.easier.setEnabled(therapy.false_rate < FALSE_RATES[-1])
        self.test.setEnabled(not (therapy.is_running or gate.stimulating))
        self.arm.setChecked(gate.armed)
        self.arm.setText(tr("Armed") if gate.armed else tr("Arm triggers"))
        self.setEnabled(not has_stopped(therapy.driver))

    def _state(self) -> str:
        gate = self._gate
        name = gate.stimulator_name
        if not gate.listening:
            return tr("○ Nothing is listening on {name}.", name=name)
        if gate.stimulating:
            return tr("● Pulse on {name}. Space stops it.", name=name)
        if gate.obstacle:
            return tr("No trial will be stimulated. {why}", why=retell(gate.obstacle.sentence))
        return tr("● Connected: {name}. Stimulations: {count}.", name=name, count=gate.stimulations)

    def _toggle_armed(self) -> None:
        if self._gate.armed:
            self._gate.disarm()
        elif self._therapy.options.self_paced:
            question = tr("This session has no cues, so a pulse can come at any moment of a run. Arm it?")
            self._page.question.ask(question, {tr("Arm without cues"): self._page.guarded(self._therapy.arm)})
        else:
            self._therapy.arm()
        self.refresh()

    def _change_difficulty(self, way: int) -> None:
        """Go to the next of the usual false rates, in that direction."""
        beyond = [rate for rate in FALSE_RATES[::way] if (rate - self._therapy.false_rate) * way > 0]
        with self._page.telling_problems():
            self._therapy.set_false_rate(beyond[0])
        self.refresh()

    def _ask_for_test_pulse(self) -> None:
        question = tr(
            "Send one pulse of {seconds} s to the {side} hand of {id} now? Tell the patient first.",
            seconds=f"{self._therapy.options.protocol.trigger.duration_s:g}",
            side=class_name(self.side),
            id=self._therapy.driver.title,
        )
        self._page.question.ask(question, {tr("Send the pulse"): self._page.guarded(self._gate.test_pulse)})
