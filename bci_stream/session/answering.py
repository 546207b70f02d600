"""Running a decoder on a trial, and answering early when the first part of it is enough."""

import math
from collections.abc import Callable

from bci_models.engines import softmax
from bci_stream.dsp.events import Cue, Reason, Trial
from bci_stream.personal.learner import Learner
from bci_stream.session.decisions import Answer, Evidence
from bci_stream.session.use import Use


class Answerer:
    """Gives each cue one answer: at the first look that meets the decoder's early rule, or else at its whole window."""

    def __init__(self) -> None:
        self._answered_early: dict[int, Cue] = {}  # by identity, as a cue may come twice

    def answer(
        self, trial: Trial, use: Use, learner: Learner | None, watch: Callable[[Evidence], object] | None
    ) -> Answer | None:
        """The decoder's answer. There is none after a look that leaves the cue open, or for a cue that has one.

        `watch` is shown each look, unless there is a `learner`, whose evidence is shown instead.
        """
        cue = trial.cue
        if trial.look is None:
            was_answered = self._answered_early.pop(id(cue), None)
            return None if was_answered else _infer(trial, use, learner)
        if id(cue) in self._answered_early:
            return None
        answer = _answer_early(trial, trial.look, use, learner, None if learner else watch)
        if answer:
            self._answered_early[id(cue)] = cue
        return answer


def _answer_early(
    trial: Trial, look: int, use: Use, learner: Learner | None, watch: Callable[[Evidence], object] | None
) -> Answer | None:
    rule = use.card.early if use.early else None
    if trial.reason_to_abstain or use.engine is None:
        # A look that was skipped might have answered, so no later one may answer in its place.
        return _infer(trial, use, learner) if rule and trial.reason == Reason.LATE else None
    answer = _infer(trial, use, learner)
    if answer.reason:
        return answer
    if watch:
        watch(Evidence(trial.cue, answer.probabilities))
    if rule and rule.stops(look, max(answer.probabilities.values())):
        return answer
    return None


def _infer(trial: Trial, use: Use, learner: Learner | None) -> Answer:
    """Run the decoder's engine on a trial, with the head as it has been learnt so far."""
    reason = trial.reason_to_abstain
    if use.engine is None or trial.window is None:
        return Answer(trial, use.name, reason if use.decoder else reason or Reason.NO_DECODER, {})
    features = use.engine.features(trial.window, trial.look)
    head = learner.head if learner else use.engine.head
    logits = head(features)
    if use.card.early and (trial.look or use.early):
        logits = use.card.early.calibrate(logits, trial.look)
    probabilities = softmax(logits)
    if math.isnan(probabilities.sum()):
        return Answer(trial, use.name, reason or Reason.NAN, {})
    return Answer(trial, use.name, reason, dict(zip(use.card.classes, probabilities.tolist(), strict=True)), features)
