"""One patient's decoder in a session: it weighs attempts, gives the classes' probabilities, and learns from each trial.

It has no file, thread or clock, so a replay goes exactly as the live session did.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from bci_models.base import Array, Tensors
from bci_models.catalog import MOTOR_WINDOW_S
from bci_models.engines import softmax
from bci_models.families.interface import Head
from bci_stream.decoder.card import NOBODY, Decoder, Person
from bci_stream.decoder.pseudo_online import IDLE
from bci_stream.dsp.emg import select_arm_channels
from bci_stream.dsp.events import HANDS, REST, Cue, Reason, Start
from bci_stream.dsp.frames import Frame
from bci_stream.personal.arms import ArmMonitor, has_other_arm_moved
from bci_stream.personal.attempts import ACTIVE_S
from bci_stream.personal.attempts import Settings as Settings
from bci_stream.personal.confounds import ARTEFACTS, Confound, ConfoundCheck, has_emg_rise
from bci_stream.personal.control import Control, RewardCounts
from bci_stream.personal.head import LearningHead
from bci_stream.personal.rhythms import ELECTRODES, Rhythms, drop_emg_band
from bci_stream.personal.scorers import ModelScorer, StarterScorer, choose_detector, find_rest_class
from bci_stream.personal.starter import complete_prior

CLEARLY_OTHER = 0.75  # another movement's share of the probability of both, from which an attempt earns no reward
# The starter's features are taken less the mean of about the last CENTRE_MEMORY trials. That mean starts each day as
# CENTRE_INERTIA trials at zero.
CENTRE_MEMORY = 15
CENTRE_INERTIA = 4


@dataclass(frozen=True)
class Reading:
    """A cue's imagery against the rest before it. On the scale of `evidence`, 0 is rest and 1 suffices.

    `change` is the difference between the means of their frames. It is None if either has too little clean signal,
    and `reason` is then why the trial must abstain. Only a trial whose score reached the threshold has a `confound`.
    If that is one of `ARTEFACTS`, the evidence is 0. `emg_ratios` is as in `ArmMonitor.measure_ratios`.
    """

    evidence: float
    change: Array | None = None
    reason: Reason | None = None
    confound: Confound | None = None
    emg_ratios: dict[str, float] = field(default_factory=dict)

    @property
    def attempt(self) -> bool:
        """Whether the evidence suffices."""
        return self.evidence >= 1

    def is_mislabelled(self, cue: Cue) -> bool:
        """Whether the trial is known to hold something other than `cue` asked for, so that it must not be learnt."""
        return self.confound in ARTEFACTS or has_other_arm_moved(cue.label, self.emg_ratios)


class Learner:
    """Takes one day's frames and trials in time order. If `person` is in the cohort, they are left out of the prior."""

    def __init__(
        self, decoder: Decoder, signal: Start, settings: Settings | None = None, person: Person = NOBODY
    ) -> None:
        self.settings = settings or Settings()
        """Its false rates and `other_hand_still` may be changed at any time."""
        learnt = complete_prior(decoder.learnt, signal.channels, person)
        card = decoder.card
        self._decoder = replace(decoder, learnt=learnt)
        self._session = signal.session
        self._classes = card.classes
        self.channels = tuple(ELECTRODES[place] for place in learnt.get("electrodes", ()))
        """The electrodes of the frames. Without any, nothing is ever an attempt."""
        self._rhythms = Rhythms(self.channels)
        self._hands = tuple(name for name in self._classes if name in HANDS)
        architecture = card.architecture
        self._head = LearningHead(architecture.family.head(architecture, decoder.tensors), _part(learnt, "head."))
        patterns = learnt.get("patterns", np.zeros((len(HANDS), 0)))
        self._starter = StarterScorer(patterns, self._hands, self.settings, _part(learnt, "attempts."))
        self._model: ModelScorer | None = None
        if choose_detector(architecture.model, card.classes, self.settings.detector) == "model":
            self._model = ModelScorer(card, self._head, self.settings, _part(learnt, "head.attempts."))
        self._scorers = [each for each in (self._starter, self._model) if each]
        self._arms = ArmMonitor(select_arm_channels(signal.channels), self.settings.imagery_s)
        self._confounds = ConfoundCheck(learnt.get("side_check", np.zeros(1)), learnt.get("eye_check", np.zeros(1)))
        self._confusion = learnt.get("confusion", np.zeros((len(self._classes),) * 2, np.int64)).copy()
        self._reward_counts = learnt.get("reward_counts", np.zeros(len(RewardCounts()), np.int64)).copy()
        self._sides = learnt.get("sides", np.zeros(2, np.int64)).copy()
        self._centre: Array | float = 0.0
        self._n_centred = 0

    @property
    def reads_windows(self) -> bool:
        """Whether the decoder's model gives the evidence, so that `see` needs the features of its sliding windows."""
        return self._model is not None

    def for_signal(self, signal: Start) -> "Learner":
        """The learner of the next recording. In another session it keeps what was learnt, and nothing else."""
        return self if signal.session == self._session else Learner(self.decoder(), signal, self.settings)

    def see(self, frame: Frame, features: Array | None = None) -> None:
        """Take the next of the frames that are kept, and the model's `features` of its window if it has one."""
        vectors = self._rhythms.see(frame)
        if frame.time_s <= self._starter.history.last_s:
            for scorer in self._scorers:
                scorer.restart()
            self._arms.history.reset()
        self._arms.add_frame(frame)
        is_realigned = vectors is not None and self._rhythms.n_frames == 1
        if is_realigned:
            self._centre = 0.0
            self._n_centred = 0
        for scorer in self._scorers:
            if is_realigned:
                scorer.history.clear_windows()
            if frame.stimulated:
                scorer.history.mark_stimulation(frame.time_s)
        if vectors is not None:
            self._starter.history.add_window(frame.time_s, vectors)
        if self._model and features is not None and np.isfinite(features).all():
            self._model.history.add_window(frame.time_s, features[None])

    def weigh(self, cue: Cue, until_s: float, latest: Frame | None = None) -> Reading:
        """What the first `until_s` seconds of a cue's imagery show. It changes nothing.

        `latest` is the frame that ends then, which need not be one that is kept.
        """
        if not all(scorer.detector.has_baseline(cue, self.settings) for scorer in self._scorers):
            return Reading(0.0, reason=Reason.NO_BASELINE)
        vector = self._rhythms.peek(latest) if latest and not latest.kept else None
        contrast = self._starter.detector.contrast_cue(cue, until_s, self.settings, vector)
        scored = self._model.detector.contrast_cue(cue, until_s, self.settings, None) if self._model else contrast
        if contrast is None or scored is None:
            return Reading(0.0, reason=Reason.ARTEFACT)
        evidence = self._scorers[-1].compute_evidence(scored, cue.label, cue.time_s)
        ratios = self._arms.measure_ratios(cue.time_s, cue.time_s + until_s)
        confound = self._find_confound(cue.label, contrast.change, ratios) if evidence >= 1 else None
        return Reading(0.0 if confound in ARTEFACTS else evidence, contrast.change, None, confound, ratios)

    def activity(self, frame: Frame) -> float | None:
        """The evidence without a cue, up to a frame that has been seen if it is kept. It changes nothing.

        It is None if there is too little clean signal.
        """
        latest = None if frame.kept else self._rhythms.peek(frame)
        if latest is None and frame.time_s != self._starter.history.last_s:
            return None
        scorer = self._scorers[-1]
        if self._model and self._model.follows_stimulation(frame.time_s):
            return None
        contrast = scorer.detector.contrast_recent(frame.time_s, self.settings, None if self._model else latest)
        return None if contrast is None else scorer.compute_evidence(contrast, REST, frame.time_s - ACTIVE_S)

    def features_after(self, cue: Cue, until_s: float) -> Array | None:
        """What the starter's head reads of the first `until_s` of a cue's imagery. None if too little was clean."""
        return self._features(cue.time_s + MOTOR_WINDOW_S[0], cue.time_s + min(until_s, self.settings.imagery_s))

    def features_up_to(self, frame: Frame) -> Array | None:
        """The same without a cue, for the signal that `activity` weighs."""
        return self._features(frame.time_s - ACTIVE_S, frame.time_s, None if frame.kept else frame)

    def conclude_activation(self, time_s: float, label: str) -> Confound | None:
        """Record that the evidence without a cue sufficed for the movement `label`, and return its confound."""
        contrast = self._starter.detector.contrast_recent(time_s, self.settings, None)
        for scorer in self._scorers:
            scorer.detector.mark_activation(time_s)
        if contrast is None:
            return None
        confound = self._find_confound(label, contrast.change, self._arms.measure_ratios(time_s - ACTIVE_S, time_s))
        self._confounds.add_attempt(label, contrast.change)
        return confound

    def probabilities(self, features: Array) -> dict[str, float]:
        """Each class's probability, by the head as it is now."""
        return dict(zip(self._classes, softmax(self._head.head(features)).tolist(), strict=True))

    def rewards(self, cue: Cue, reading: Reading, probabilities: dict[str, float]) -> bool:
        """Whether a cued movement was attempted, with no confound and no clear evidence for another movement."""
        cued = probabilities.get(cue.label, 0.0)
        other = max((p for name, p in probabilities.items() if name not in (cue.label, REST, IDLE)), default=0.0)
        is_other = other > 0 and other >= CLEARLY_OTHER * (cued + other)
        return cue.label != REST and reading.attempt and not reading.confound and not is_other

    def conclude(self, cue: Cue, until_s: float, features: Array | None, probabilities: dict[str, float]) -> None:
        """End a trial, once its outcome is logged. Nothing later than `until_s` after the cue is learnt from.

        `features` are those that gave the outcome, or None if the trial was not clean.
        """
        reading = Reading(0.0) if features is None else self.weigh(cue, until_s)
        self._conclude_attempt(cue, until_s, reading)
        if reading.change is not None and cue.label == REST:
            self._reward_counts += RewardCounts(rest_count=1, passed_rest_count=reading.attempt)
        elif reading.change is not None:
            self._reward_counts += RewardCounts(1, rewarded_count=self.rewards(cue, reading, probabilities))
        label = find_rest_class(self._classes) if cue.label == REST else cue.label
        if features is None or label not in self._classes or reading.is_mislabelled(cue):
            return
        if self._decoder.card.architecture.family.reads_frames:
            self._n_centred += 1
            self._centre = self._centre + features / min(self._n_centred + CENTRE_INERTIA, CENTRE_MEMORY)
        self._count(label, features, probabilities)
        if self.settings.learning:
            self._head.learn(features, self._classes.index(label))

    @property
    def head(self) -> Head:
        """The head as it has been learnt so far."""
        return self._head.head

    @property
    def control(self) -> Control:
        """The pooled test of this decoder's trials, on all its days."""
        return Control.of(self._confusion, self._sides, RewardCounts(*self._reward_counts.tolist()))

    def decoder(self) -> Decoder:
        """The decoder with all that it has learnt, from which another day's `Learner` carries on."""
        learnt = {"confusion": self._confusion, "sides": self._sides, "reward_counts": self._reward_counts}
        learnt |= {f"attempts.{name}": value for name, value in self._starter.get_tensors().items()}
        if self._model:
            learnt |= {f"head.attempts.{name}": value for name, value in self._model.detector.get_tensors().items()}
        learnt |= {f"head.{name}": value for name, value in self._head.tensors().items()}
        card = self._decoder.card
        return Decoder(
            card.model_copy(update={"weights_sha256": ""}),
            card.architecture.family.with_head(card.architecture, self._decoder.tensors, self._head.head),
            self._decoder.learnt | {name: np.array(value, order="C") for name, value in learnt.items()},
        )

    def _find_confound(self, label: str, change: Array, emg_ratios: dict[str, float]) -> Confound | None:
        """A model's weights can't be restricted to a loss of power as the starter's are, so an EMG rise rejects it."""
        if self._model and has_emg_rise(change):
            return Confound.SCALP_EMG
        confound = self._confounds.find_confound(label, change, self._rhythms.has_emg_band)
        if confound not in ARTEFACTS and has_other_arm_moved(label, emg_ratios):
            return Confound.OTHER_ARM_EMG
        return None if confound == Confound.OTHER_HAND and self.settings.other_hand_still else confound

    def _conclude_attempt(self, cue: Cue, until_s: float, reading: Reading) -> None:
        """Update the detectors. The `reading` of a trial that was not clean has no change."""
        is_usable = reading.change is not None and not reading.is_mislabelled(cue)
        if cue.label != REST:
            self._arms.history.mark_active(cue.time_s, cue.time_s + self.settings.imagery_s)
        is_resting = is_usable and (cue.label == REST or not reading.attempt)
        for scorer in self._scorers:
            scorer.conclude_trial(cue, until_s, self.settings, is_resting)
        if reading.change is None:
            return
        if (reading.attempt or reading.confound) and reading.confound != Confound.OTHER_ARM_EMG:
            self._confounds.add_attempt(cue.label, reading.change)
        if is_usable and self.settings.learning:
            self._starter.direction.learn(drop_emg_band(reading.change), cue.label, cue.time_s + until_s)

    def _features(self, start_s: float, end_s: float, latest: Frame | None = None) -> Array | None:
        vector = self._rhythms.pooled(start_s, end_s, latest)
        return None if vector is None else drop_emg_band(vector) - self._centre

    def _count(self, label: str, features: Array, probabilities: dict[str, float]) -> None:
        outcome = max(probabilities, key=probabilities.__getitem__)
        self._confusion[self._classes.index(label), self._classes.index(outcome)] += 1
        if label in HANDS and len(self._hands) == len(HANDS):
            logits = dict(zip(self._classes, self._head.prior(features), strict=True))
            self._sides[int(max(HANDS, key=logits.__getitem__) != label)] += 1


def _part(tensors: Tensors, prefix: str) -> Tensors:
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}
