"""What the gate says of each trial, and what a run's trials add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from bci_stream.dsp.events import Cue
from bci_stream.session.counts import Finding, count_attempts
from bci_stream.session.decisions import Decision


class Withheld(StrEnum):
    """Why a trial was not stimulated. The value goes into `triggers.csv`."""

    OTHER_CUE = "the cue was not for the affected hand"
    SPOILT = "the trial could not be decoded"
    NO_ATTEMPT = "no attempt was found"
    OTHER_HAND = "the attempt looked like the other hand's"
    PRACTICE = "it was a practice trial"
    NOT_ARMED = "not armed"
    NOT_A_PERSON = "the stream is a replay or a simulation"
    NOT_REAL_WEIGHTS = "the decoder has random weights or learnt from simulated data"
    MAY_READ_GAZE = "the decoder is confounded, or is broadband and has not been audited"
    NOBODY_LISTENING = "no stimulator is listening"
    CAP = "the session's cap is reached"
    INTERRUPTED = "the trial was interrupted"
    NEXT_CUE = "another cue had begun"
    LATE = "the decision came too late"
    REFRACTORY = "the last pulse was too recent"
    NOT_WRITTEN = "the stimulator did not take the command"

    @property
    def sentence(self) -> str:
        """The reason as a sentence."""
        return f"{self.capitalize()}."


@dataclass(frozen=True)
class Ruling:
    """Whether a trial was stimulated, and if not, why."""

    decision: Decision
    withheld: Withheld | None

    @property
    def cue(self) -> Cue:
        """The trial's cue."""
        return self.decision.cue

    @property
    def stimulated(self) -> bool:
        """Whether a trigger was sent."""
        return self.withheld is None


@dataclass(frozen=True)
class RunResult:
    """How a run went. `cued` and `rest` count the judged trials of a hand and of rest. The others are `spoilt`."""

    cued: int
    rewarded: int
    stimulated: int
    spoilt: int
    rest: int
    rest_passed: int

    @classmethod
    def of(cls, rulings: Sequence[Ruling]) -> "RunResult":
        """Count a run's trials."""
        counts = count_attempts(Finding.of(ruling.decision) for ruling in rulings)
        return cls(
            cued=counts["n_movement"],
            rewarded=counts["n_rewarded"],
            stimulated=sum(ruling.stimulated for ruling in rulings),
            spoilt=len(rulings) - counts["n_movement"] - counts["n_rest"],
            rest=counts["n_rest"],
            rest_passed=counts["n_false"],
        )
