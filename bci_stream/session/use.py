"""A decoder as a session uses it."""

from dataclasses import dataclass, field

from bci_models.base import UserError, log
from bci_models.engines import Engine, start_engine
from bci_models.families import STARTER
from bci_stream.decoder.card import NOBODY, Card, Decoder, Person
from bci_stream.personal.attempts import Detector as Detector
from bci_stream.personal.learner import Settings
from bci_stream.personal.scorers import choose_detector
from bci_stream.session.continuous import Continuous


def describe_detector(detector: Detector, model: str) -> str:
    """Return a sentence that says what detected the attempts, for an output that also names `model`."""
    if detector == "model" or model == STARTER.name:
        return f"The attempts were detected by {'the starter' if detector == 'starter' else model}."
    return f"The attempts were detected by the starter, not by {model}, which only named their movements."


@dataclass(frozen=True)
class Use:
    """A decoder that is ready to run, and the event that makes it a session's current one.

    Without a decoder, every cue abstains. With `personal` settings, each cue is also judged as an attempt or as rest,
    and the decoder may learn from it. `person` is left out of their own prior. With `continuous` settings too,
    the signal is decoded without cues.
    """

    name: str
    card: Card
    engine: Engine | None = None
    decoder: Decoder | None = None
    early: bool = False
    personal: Settings | None = None
    person: Person = field(default=NOBODY, compare=False, repr=False)
    continuous: Continuous | None = None

    @property
    def detector(self) -> Detector:
        """What detects the attempts, if the session has `personal` settings."""
        requested = self.personal.detector if self.personal else None
        return choose_detector(self.card.architecture.model, self.card.classes, requested)

    @classmethod
    def of(
        cls,
        decoder: Decoder,
        name: str = "decoder",
        device: str = "auto",
        early: bool = False,
        personal: Settings | None = None,
        person: Person = NOBODY,
    ) -> "Use":
        """Start the decoder, and warm it up. One that reads frames has no engine, and always judges attempts."""
        card = decoder.card
        if card.preprocessing.asr:
            raise UserError(
                "An ASR decoder is for offline comparison only: its cleaning reads each recording whole, so it can't "
                "run live or in replay. Train one without --asr."
            )
        if card.architecture.family.reads_frames:
            return cls(name, card, None, decoder, early, personal or Settings(), person)
        if early and not (card.early and card.early.saves_time):
            log.warning("%s has no early rule that is accurate enough, so its whole window is used.", name)
            early = False
        engine = start_engine(card.architecture, decoder.tensors, device)
        return cls(name, card, engine, decoder, early, personal, person)
