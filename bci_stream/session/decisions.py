"""What a session gives: a decision for each cue, and the evidence that comes before it."""

import math
import time
from dataclasses import dataclass, field

from bci_models.base import Array
from bci_stream.dsp.events import Cue, Reason, Trial
from bci_stream.personal.confounds import Confound

ABSTAIN = "abstain"


@dataclass(frozen=True)
class Latency:
    """The time from the arrival of the last sample needed to a decision: cutting the window, waiting, and the model."""

    prepare_ms: float
    queue_ms: float
    inference_ms: float

    @property
    def total_ms(self) -> float:
        """The sum of the three stages."""
        return self.prepare_ms + self.queue_ms + self.inference_ms


@dataclass(frozen=True)
class Decision:
    """A cue's one outcome: a class, or `abstain` with a reason.

    `bad_channels` names the electrodes that gave the reason, and then those that were worked around.

    `attempt` is whether the EEG showed an attempt to move rather than rest, and is None in a session that doesn't
    ask. Its `evidence` is 0 at rest and suffices at 1, and is None where the trial couldn't be judged. `rewarded` is
    an attempt at a cued movement, with no clear evidence for the other hand. A `confound` withholds the reward.
    `emg_ratios` has the EMG of each arm that has a channel, as a multiple of its resting level.
    """

    recording: str
    cue: Cue
    outcome: str
    reason: Reason | None
    probabilities: dict[str, float]
    decoder: str
    bad_channels: tuple[str, ...] = ()
    decided_after_s: float | None = None
    latency: Latency | None = None
    attempt: bool | None = None
    evidence: float | None = None
    rewarded: bool = False
    confound: Confound | None = None
    emg_ratios: dict[str, float] = field(default_factory=dict)
    made_s: float = field(default_factory=time.perf_counter, compare=False)


@dataclass(frozen=True)
class Evidence:
    """What the first part of a trial shows: each class's probability or, as in a `Decision`, an attempt's evidence."""

    cue: Cue
    probabilities: dict[str, float]
    evidence: float | None = None


@dataclass(frozen=True)
class Timing:
    """When the last sample needed arrived, when it was cut, when work on it began, and when it is too late.

    All are on `time.perf_counter`'s clock.
    """

    arrived_s: float | None
    cut_s: float
    due_s: float = math.inf
    started_s: float = field(default_factory=time.perf_counter)

    def latency(self) -> Latency | None:
        """The stages up to now."""
        if self.arrived_s is None:
            return None
        return Latency(
            prepare_ms=1000 * (self.cut_s - self.arrived_s),
            queue_ms=1000 * (self.started_s - self.cut_s),
            inference_ms=1000 * (time.perf_counter() - self.started_s),
        )


@dataclass(frozen=True)
class Answer:
    """A decoder's answer to a trial: probabilities, a reason to abstain, or both. `features` are what its head read."""

    trial: Trial
    decoder: str
    reason: Reason | None
    probabilities: dict[str, float]
    features: Array | None = None

    def decision(self, timing: Timing) -> Decision:
        """The answer as a decision that is made now."""
        reason = self.reason
        if reason is None and time.perf_counter() > timing.due_s:
            reason = Reason.LATE
        return Decision(
            recording=self.trial.recording,
            cue=self.trial.cue,
            outcome=ABSTAIN if reason else max(self.probabilities, key=self.probabilities.__getitem__),
            reason=reason,
            probabilities=self.probabilities,
            decoder=self.decoder,
            bad_channels=self.trial.bad_channels + self.trial.worked_around,
            decided_after_s=self.trial.decided_after_s,
            latency=timing.latency() if self.probabilities else None,
        )
