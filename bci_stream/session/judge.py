"""What a session asks of the part that tells attempts from rest, with cues or without."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from bci_stream.dsp.events import Cue, Difficulty, End, Event, Interrupt, OtherHandStill, Reason, Start
from bci_stream.dsp.frames import Frame
from bci_stream.personal.learner import Learner
from bci_stream.session.decisions import Answer, Decision, Timing


class Judge(ABC):
    """Takes a session's events, frames and answers in order. Its `learner` weighs the evidence, and learns."""

    learner: Learner

    def handle(self, item: Answer | Frame | Event, timing: Timing) -> Iterable[Decision]:
        """Take the next item, and give the decisions that it completes."""
        match item:
            case Frame():
                return self.see(item, timing)
            case Answer():
                return self.answer(item, timing)
            case End(reason) | Interrupt(reason):
                return self.close(reason, timing)
            case Start():
                self.begin(item)
            case Cue():
                self.open(item)
            case Difficulty(false_rate):
                self.learner.settings = self.learner.settings.model_copy(update={"false_rate": false_rate})
            case OtherHandStill(confirmed):
                self.learner.settings = self.learner.settings.model_copy(update={"other_hand_still": confirmed})
        return ()

    @abstractmethod
    def begin(self, signal: Start) -> None:
        """Begin a recording."""

    @abstractmethod
    def open(self, cue: Cue) -> None:
        """Take a cue."""

    @abstractmethod
    def see(self, frame: Frame, timing: Timing) -> Iterable[Decision]:
        """Take the next frame."""

    def answer(self, answer: Answer, timing: Timing) -> Iterable[Decision]:
        """Take the decoder's answer to a cue's window."""
        return [answer.decision(timing)]

    def close(self, reason: Reason, timing: Timing) -> Iterable[Decision]:
        """End any cues that wait for more signal."""
        return ()
