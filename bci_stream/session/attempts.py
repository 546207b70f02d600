"""Holding each cue open until its evidence for an attempt suffices, or its imagery ends."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from bci_models.engines import Engine
from bci_stream.dsp.events import Cue, Reason, Start, Trial
from bci_stream.dsp.frames import SLACK_S, STEP_S, Frame
from bci_stream.personal.learner import Learner, Reading
from bci_stream.session.decisions import Answer, Decision, Evidence, Timing
from bci_stream.session.judge import Judge

EARLIEST_S = 2.5
EARLIEST_EARLY_S = 1.5


@dataclass
class _Open:
    """A cue without a decision. Its `imagery_s` is cut short by another cue, and is 0 if it intrudes on one."""

    cue: Cue
    imagery_s: float
    answer: Answer | None = None


class Attempts(Judge):
    """The judge of a session with cues, which gives a decision for each. `watch` is shown the evidence on the way.

    The learner learns from a trial only when the caller asks for the next result, and so after its decision is logged.
    """

    def __init__(
        self,
        learner: Learner,
        signal: Start,
        decoder: str,
        early: bool,
        engine: Engine | None,
        watch: Callable[[Evidence], object] | None,
    ) -> None:
        self.learner = learner
        self._watch = watch
        self._signal = signal
        self._decoder = decoder
        self._engine = engine
        self._earliest_s = EARLIEST_EARLY_S if early else EARLIEST_S
        self._open: dict[int, _Open] = {}
        self._decided: list[Cue] = []
        self._now_s = -float("inf")

    def begin(self, signal: Start) -> None:
        """Begin a recording."""
        self.learner = self.learner.for_signal(signal)
        self._signal = signal
        self._decided = []
        self._now_s = -float("inf")

    def open(self, cue: Cue) -> None:
        """Take a cue. One that comes again, or in the midst of another's imagery, can't be an attempt."""
        new = _Open(cue, self.learner.settings.imagery_s)
        for other in self._open.values():
            if other.cue.time_s <= cue.time_s:
                _part(other, new)
            else:
                _part(new, other)
        if any(0 <= cue.time_s - other.time_s < EARLIEST_S for other in self._decided):
            new.imagery_s = 0.0
        self._open[id(cue)] = new

    def answer(self, answer: Answer, timing: Timing) -> Iterator[Decision]:
        """Take the decoder's answer to a cue's window."""
        trial = self._open.get(id(answer.trial.cue))
        if trial is None:  # it was decided early
            return
        trial.answer = answer
        if answer.reason and (answer.reason != Reason.LATE or answer.trial.window is None):
            yield from self._conclude(trial, answer, None, timing)
        else:
            yield from self._weigh(trial, answer, timing)

    def see(self, frame: Frame, timing: Timing) -> Iterator[Decision]:
        """Take the next frame. Only one that is kept can lead to a decision."""
        if frame.kept:
            yield from self._advance(frame, timing)
        if self._watch:
            for evidence in self._evidence(frame):
                self._watch(evidence)

    def close(self, reason: Reason, timing: Timing) -> Iterator[Decision]:
        """End the cues that wait for more imagery. They abstain, unless the recording has simply ended."""
        for trial in list(self._open.values()):
            if trial.answer is None:
                continue
            if reason == Reason.INCOMPLETE:
                yield from self._weigh(trial, trial.answer, timing, last=True)
            else:
                yield from self._conclude(trial, replace(trial.answer, reason=reason), None, timing)

    def _advance(self, frame: Frame, timing: Timing) -> Iterator[Decision]:
        if frame.time_s < self._now_s - STEP_S:
            yield from self.close(Reason.CLOCK_JUMP, timing)
        self._now_s = frame.time_s
        features = self._engine.features(frame.window) if self._engine and frame.window is not None else None
        self.learner.see(frame, features)
        for trial in [each for each in self._open.values() if each.cue.time_s < frame.time_s]:
            answer = trial.answer or self._answer_without_window(trial.cue)
            if answer:
                yield from self._weigh(trial, answer, timing)

    def _evidence(self, frame: Frame) -> Iterator[Evidence]:
        """What each cue's imagery shows up to this frame."""
        for trial in self._open.values():
            elapsed_s = frame.time_s - trial.cue.time_s
            if 0 < elapsed_s <= trial.imagery_s and not trial.cue.veto:
                reading = self.learner.weigh(trial.cue, elapsed_s, frame)
                yield Evidence(trial.cue, {}, reading.evidence)

    def _answer_without_window(self, cue: Cue) -> Answer | None:
        """A decoder that reads frames may answer early, before the window that checks the trial is whole."""
        if self._engine is None and self._earliest_s < EARLIEST_S and cue.veto in (None, Reason.LATE):
            return Answer(Trial(self._signal.recording, cue), self._decoder, cue.veto, {})
        return None

    def _weigh(self, trial: _Open, answer: Answer, timing: Timing, last: bool = False) -> Iterator[Decision]:
        elapsed_s = max(self._now_s - trial.cue.time_s, answer.trial.decided_after_s or 0.0)
        is_over = trial.answer is not None and (last or elapsed_s + STEP_S > trial.imagery_s + SLACK_S)
        if not is_over and elapsed_s < self._earliest_s - SLACK_S:
            return
        can_judge = trial.imagery_s >= min(self._earliest_s, self.learner.settings.imagery_s)
        until_s = min(elapsed_s, trial.imagery_s) if can_judge else elapsed_s
        reading = self.learner.weigh(trial.cue, until_s)
        if not (is_over or (can_judge and reading.attempt)):
            return
        answer = replace(answer, trial=replace(answer.trial, decided_after_s=elapsed_s))
        if self._engine is None:
            answer = self._read_from_frames(answer, until_s)
        if can_judge and self.learner.channels:  # without the detector's electrodes, the class is still valid
            answer = replace(answer, reason=answer.reason or reading.reason)
        yield from self._conclude(trial, answer, reading if can_judge else None, timing)

    def _read_from_frames(self, answer: Answer, until_s: float) -> Answer:
        features = self.learner.features_after(answer.trial.cue, until_s)
        if features is None:
            return replace(answer, reason=answer.reason or Reason.ARTEFACT)
        return replace(answer, probabilities=self.learner.probabilities(features), features=features)

    def _conclude(self, trial: _Open, answer: Answer, reading: Reading | None, timing: Timing) -> Iterator[Decision]:
        cue = trial.cue
        del self._open[id(cue)]
        self._decided = [*self._decided[-7:], cue]
        decision = replace(answer.decision(timing), attempt=False)
        if reading is None or decision.reason:
            yield decision
            self.learner.conclude(cue, 0.0, None, {})
            return
        rewarded = self.learner.rewards(cue, reading, decision.probabilities)
        yield replace(
            decision,
            attempt=reading.attempt,
            evidence=reading.evidence,
            rewarded=rewarded,
            confound=reading.confound,
            emg_ratios=reading.emg_ratios,
        )
        until_s = min(decision.decided_after_s or 0.0, trial.imagery_s)
        self.learner.conclude(cue, until_s, answer.features, decision.probabilities)


def _part(first: _Open, second: _Open) -> None:
    """Share out the time between two cues, of which the first is not the later."""
    apart_s = second.cue.time_s - first.cue.time_s
    if second.cue.label != first.cue.label:
        first.imagery_s = min(first.imagery_s, apart_s)
    if apart_s < EARLIEST_S - SLACK_S:
        second.imagery_s = 0.0
