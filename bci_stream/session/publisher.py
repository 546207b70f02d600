"""The LSL outlets of outcomes and of probabilities. docs/outputs.md describes them."""

import math
import uuid

import pylsl

from bci_stream.lsl.outlet import JsonOutlet
from bci_stream.session.continuous import Moment
from bci_stream.session.decisions import Decision
from bci_stream.session.use import Use
from bci_stream.source.streams import OUTCOMES_TYPE


class Publisher(JsonOutlet):
    """The stream `bci-outcomes`, which has one message for each cue or, without cues, for each activation."""

    def __init__(self) -> None:
        super().__init__("bci-outcomes", OUTCOMES_TYPE)
        self._numbers: pylsl.StreamOutlet | None = None
        self._classes: tuple[str, ...] = ()

    def open_for(self, use: Use) -> None:
        """Also open the regular stream `bci-probabilities`, if the decoder runs without cues."""
        if use.continuous is None:
            return
        self._classes = use.card.classes
        labels = [*self._classes, "evidence"]
        rate_hz = use.continuous.moments_hz(has_engine=use.engine is not None)
        info = pylsl.StreamInfo("bci-probabilities", OUTCOMES_TYPE, len(labels), rate_hz, "float32", str(uuid.uuid4()))
        info.set_channel_labels(labels)
        self._numbers = pylsl.StreamOutlet(info)

    def publish_moment(self, moment: Moment, clock_s: float, caveat: str) -> None:
        """Send a moment's numbers, with NaN for any that it lacks, and its activation. `clock_s` is LSL's."""
        assert self._numbers
        evidence = math.nan if moment.evidence is None else moment.evidence
        probabilities = [moment.probabilities.get(name, math.nan) for name in self._classes]
        self._numbers.push_sample([*probabilities, evidence], clock_s)
        if moment.activated:
            self.send({"time_s": moment.time_s, "activation": moment.label, "evidence": evidence, "caveat": caveat})

    def close(self) -> None:
        super().close()
        self._numbers = None

    def publish(self, decision: Decision, caveat: str) -> None:
        """Send a decision."""
        message: dict[str, object] = {
            "onset_s": decision.cue.onset_s,
            "label": decision.cue.label,
            "outcome": decision.outcome,
            "reason": decision.reason,
            # A consumer that looked only at these must not act on a bad trial.
            "probabilities": {} if decision.reason else decision.probabilities,
            "attempt": decision.attempt,
            "caveat": caveat,
        }
        self.send(message)
