"""What the patient should see now: cues that we give, or those that another program or a recording gives."""

import math
import random
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import cycle, islice

from bci_stream.dsp.events import REST, Chunk, Cue, Start
from bci_stream.session.continuous import Moment
from bci_stream.session.decisions import Decision, Evidence
from bci_stream.therapy.order import CueOrder
from bci_stream.therapy.protocol import Protocol


class Phase(Enum):
    """A part of a trial, or the time between runs."""

    WAIT = auto()
    INTRO = auto()
    REST = auto()
    CUE = auto()
    IMAGERY = auto()
    FEEDBACK = auto()
    DONE = auto()


@dataclass(frozen=True)
class Scene:
    """What the patient's window shows.

    `hit` is None where the feedback is neutral. `evidence` of an attempt runs from 0 to 1, where it suffices.
    In the introduction, `label` is the affected side. `rejected` marks the feedback of a trial that was not judged.
    """

    phase: Phase = Phase.WAIT
    label: str = ""
    hit: bool | None = None
    evidence: float = 0.0
    practice: bool = False
    rejected: bool = False


class CuePresenter(ABC):
    """Turns a session's events into the scene that the patient should see."""

    def __init__(self, protocol: Protocol) -> None:
        self.protocol = protocol
        self.scene = Scene()
        self.cue: Cue | None = None
        self.due_s: float | None = None
        """When a scene that is yet to be shown was due."""
        self.last_pulse_s = -math.inf
        """When the latest pulse was triggered, on the clock of `tick`."""

    @property
    def progress(self) -> tuple[int, int] | None:
        """How many trials of this run have begun, and how many it has. None if the cues come from elsewhere."""
        return None

    def hold(self, phase: Phase = Phase.WAIT) -> None:
        """Show no more trials until `go`."""
        self.scene = Scene(phase)
        self.cue = None
        self.due_s = None

    def start_run(self, now_s: float) -> None:
        """Begin a run."""
        self.go(now_s)

    def go(self, now_s: float) -> None:
        """Go on after `hold`."""
        self.scene = Scene(Phase.REST)

    def shown(self, now_s: float) -> None:
        """The scene is on the screen now."""
        self.due_s = None

    def handle(self, event: object) -> None:
        """Take one of the session's events."""
        match event:
            case Evidence(cue=cue) if cue == self.cue and self.scene.phase == Phase.IMAGERY:
                self.scene = replace(self.scene, evidence=_strength(event))
            case Decision(cue=cue) if cue == self.cue:
                self._decided(event)
            case _:
                self._follow(event)

    @abstractmethod
    def tick(self, now_s: float) -> None:
        """Move on to the next scene, if it is time."""

    @abstractmethod
    def _follow(self, event: object) -> None: ...

    @abstractmethod
    def _decided(self, decision: Decision) -> None: ...


class FollowingPresenter(CuePresenter):
    """Follows cues that come from elsewhere, by the signal's clock, so that it keeps pace with any replay."""

    def __init__(self, protocol: Protocol) -> None:
        super().__init__(protocol)
        self._coming: deque[Cue] = deque(maxlen=100)
        self._stamp_s = 0.0
        self._feedback_until_s = 0.0

    def tick(self, now_s: float) -> None:
        """End the feedback once enough signal has passed."""
        if self.scene.phase == Phase.FEEDBACK and self._stamp_s > self._feedback_until_s:
            self.scene = Scene(Phase.REST)

    def _follow(self, event: object) -> None:
        match event:
            case Start():
                self._coming.clear()
                self._feedback_until_s = -float("inf")
            case Cue(veto=None):
                self._coming.append(event)
            case Chunk():
                self._stamp_s = float(event.stamps_s[-1])
            case Decision(cue=cue) if cue in self._coming:
                self._coming.remove(cue)
        while self._coming and self._coming[0].time_s <= self._stamp_s:
            cue = self._coming.popleft()
            if self.scene.phase not in (Phase.WAIT, Phase.DONE):
                self.cue = cue
                self.scene = Scene(Phase.IMAGERY, cue.label)

    def _decided(self, decision: Decision) -> None:
        self.scene = _feedback(self.scene, decision)
        self._feedback_until_s = self._stamp_s + self.protocol.feedback_s


class ProtocolPresenter(CuePresenter):
    """Gives a protocol's cues. Each phase is timed from the frame that shows it, and imagery is stamped then.

    `counts` holds a run's cues, the affected hand's first. `on_imagery` is given the scene and its stamp.
    """

    def __init__(
        self, protocol: Protocol, counts: Mapping[str, int], on_imagery: Callable[[Scene, float], object]
    ) -> None:
        super().__init__(protocol)
        self._counts = counts
        self._on_imagery = on_imagery
        self._introduce = protocol.intro_s > 0
        self._practice = deque(islice(cycle(label for label in counts if counts[label]), protocol.practice_trials))
        self._order = CueOrder()
        self._repeats_left = 0
        self._decision: Decision | None = None
        self._ends_s = 0.0

    @property
    def progress(self) -> tuple[int, int]:
        """How many trials of this run have begun, and how many it has. One that is to be given again doesn't count."""
        return self.protocol.trials - len(self._order), self.protocol.trials

    def hold(self, phase: Phase = Phase.WAIT) -> None:
        """Show no more trials until `go`. A trial that is cut short is given again."""
        if self.scene.phase == Phase.CUE or (self.scene.phase == Phase.IMAGERY and not self._decision):
            self._give_again()
        super().hold(phase)

    def start_run(self, now_s: float) -> None:
        """Begin a run. The first comes after the introduction and the practice trials."""
        self._order.refill(self._counts)
        self._repeats_left = self.protocol.trials // 2  # so that a run ends, however bad the signal
        self.go(now_s)
        if self._introduce:
            self._introduce = False
            self.scene = Scene(Phase.INTRO, next(iter(self._counts)))

    def go(self, now_s: float) -> None:
        """Go on after `hold`."""
        self.scene = self._between_trials()
        self.due_s = now_s

    def shown(self, now_s: float) -> None:
        """The scene is on the screen now, so its time starts."""
        if self.due_s is None:
            return
        self.due_s = None
        start_s = now_s
        if self.scene.phase == Phase.REST:  # its start is delayed, so that its length stays random
            start_s = max(now_s, self.last_pulse_s + self.protocol.pulse_to_cue_s - self.protocol.rest_s[0])
        self._ends_s = start_s + self._length_s(self.scene.phase)
        if self.scene.phase == Phase.IMAGERY:
            self._on_imagery(self.scene, now_s)

    def tick(self, now_s: float) -> None:
        """Move on to the next scene, once this one has been shown for long enough. A reward doesn't wait."""
        if self.due_s is not None or now_s < self._ends_s:
            return
        match self.scene.phase:
            case Phase.REST:
                self.scene = self._next_cue()
                self.cue = None
                self._decision = None
            case Phase.CUE:
                self.scene = replace(self.scene, phase=Phase.IMAGERY)
            case Phase.IMAGERY if self._decision:
                self.scene = _feedback(self.scene, self._decision)
            case Phase.INTRO | Phase.FEEDBACK:
                self.scene = self._between_trials()
            case _:
                return
        self.due_s = self._ends_s or now_s

    def _next_cue(self) -> Scene:
        if self._practice:
            label = self._practice.popleft()
            self._order.count_in(label)
            return Scene(Phase.CUE, label, practice=True)
        return Scene(Phase.CUE, self._order.deal())

    def _between_trials(self) -> Scene:
        if not self._order:
            return Scene(Phase.WAIT)
        return Scene(Phase.REST, practice=bool(self._practice))

    def _give_again(self) -> None:
        if not self.scene.practice:
            self._order.put_back(self.scene.label)

    def _length_s(self, phase: Phase) -> float:
        protocol = self.protocol
        lengths_s = {
            Phase.INTRO: protocol.intro_s,
            Phase.CUE: protocol.cue_s,
            Phase.IMAGERY: protocol.imagery_s,
            Phase.FEEDBACK: protocol.feedback_s,
        }
        return lengths_s.get(phase, random.uniform(*protocol.rest_s))

    def _follow(self, event: object) -> None:
        if isinstance(event, Cue) and self.scene.phase == Phase.IMAGERY:
            self.cue = event

    def _decided(self, decision: Decision) -> None:
        self._decision = decision
        if decision.rewarded:
            self._ends_s = 0.0
        elif decision.reason and self._repeats_left:
            self._repeats_left -= 1
            self._give_again()


class SelfPacedPresenter(CuePresenter):
    """Gives no cues. It shows the evidence all the time, and opens the hand at each activation without a confound.

    With a `side`, only that hand opens. A run lasts `run_s`, not counting its pauses.
    """

    def __init__(self, protocol: Protocol, side: str | None = None, run_s: float = math.inf) -> None:
        super().__init__(protocol)
        self._side = side
        self._run_s = run_s
        self._left_s = run_s
        self._now_s = 0.0
        self._feedback_until_s = 0.0

    def start_run(self, now_s: float) -> None:
        """Begin a run."""
        self._left_s = self._run_s
        self.go(now_s)

    def go(self, now_s: float) -> None:
        """Go on after `hold`."""
        self._now_s = now_s
        self.scene = Scene(Phase.IMAGERY, self._side or "")

    def tick(self, now_s: float) -> None:
        """End the feedback, or the run, once it is time."""
        if self.scene.phase in (Phase.WAIT, Phase.DONE):
            return
        self._left_s -= now_s - self._now_s
        self._now_s = now_s
        if self.scene.phase == Phase.FEEDBACK and now_s >= self._feedback_until_s:
            self.go(now_s)
        if self.scene.phase == Phase.IMAGERY and self._left_s <= 0:
            self.hold()

    def _follow(self, event: object) -> None:
        if not (isinstance(event, Moment) and self.scene.phase == Phase.IMAGERY):
            return
        label = self._side or event.label or self.scene.label
        self.scene = Scene(Phase.IMAGERY, label, evidence=min(1.0, max(0.0, event.evidence or 0.0)))
        if event.activated and event.label == label and not event.confound:
            self.scene = replace(self.scene, phase=Phase.FEEDBACK, hit=True)
            self._feedback_until_s = self._now_s + self.protocol.feedback_s

    def _decided(self, decision: Decision) -> None:
        """There is no cue, so no decision comes here."""


def _strength(evidence: Evidence) -> float:
    """In a session that doesn't judge attempts, it is how far the cued class is above chance."""
    strength = evidence.evidence
    if strength is None:
        chance = 1 / len(evidence.probabilities)
        strength = (evidence.probabilities.get(evidence.cue.label, chance) - chance) / (1 - chance)
    return min(1.0, max(0.0, strength))


def _feedback(imagery: Scene, decision: Decision) -> Scene:
    """Only an attempt opens the hand. Rest, and a trial that was spoilt, are neither rewarded nor failed."""
    if decision.reason or (decision.attempt is False and decision.evidence is None):
        return replace(imagery, phase=Phase.FEEDBACK, hit=None, rejected=True)
    hit = None
    if decision.cue.label != REST:
        hit = decision.outcome == decision.cue.label if decision.attempt is None else decision.rewarded
    return replace(imagery, phase=Phase.FEEDBACK, hit=hit)
