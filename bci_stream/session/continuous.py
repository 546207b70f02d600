"""Decoding without cues: the evidence says when a movement is attempted, and the decoder says which."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from bci_models.base import Array, UserError
from bci_models.engines import Engine
from bci_stream.decoder.card import Card
from bci_stream.decoder.pseudo_online import IDLE, Activator
from bci_stream.dsp.events import REST, Cue, Start
from bci_stream.dsp.frames import TICK_S, TICKS_A_STEP, Frame, Framing
from bci_stream.personal.confounds import ARTEFACTS, Confound
from bci_stream.personal.learner import Learner
from bci_stream.personal.rhythms import FRAME_BANDS_HZ
from bci_stream.session.decisions import Decision, Timing
from bci_stream.session.judge import Judge

KEPT_S = 30.0
LATE_WINDOW = "late_window"
"""The journal's entry for a window that the model was too busy to read."""


@dataclass(frozen=True)
class Continuous:
    """The settings of decoding without cues. The model reads a window every `ticks` sixteenths of a second.

    In the replay of a live session, `late_s` has the stamps of the windows that the model was too busy to read.
    """

    ticks: int = 1
    late_s: frozenset[float] = frozenset()

    def framing(self, channels: tuple[str, ...], has_engine: bool) -> Framing:
        """The frames of the learner's electrodes. A decoder without an engine reads those, and needs no window."""
        if has_engine:
            return Framing(channels, FRAME_BANDS_HZ, window_ticks=self.ticks)
        return Framing(channels, FRAME_BANDS_HZ, between=self.ticks < TICKS_A_STEP)

    def moments_hz(self, has_engine: bool) -> float:
        """How many moments there are in a second."""
        return 1 / (self.framing((), has_engine).ticks_apart * TICK_S)


@dataclass(frozen=True)
class Moment:
    """What the signal up to `time_s` into a recording shows. `stamp_s` is the same time on the signal's clock.

    `label` is the likeliest movement, and `activated` says that it has just been found. `evidence` is 0 at rest and
    suffices at 1. Bad signal gives no probabilities and no evidence, and neither may the first seconds. `kept` and
    `late` are as in its frame. Scalp EMG or eye opening as the `confound` prevents the activation.
    """

    recording: str
    time_s: float
    stamp_s: float
    probabilities: dict[str, float]
    evidence: float | None
    label: str | None = None
    activated: bool = False
    kept: bool = True
    late: bool = False
    confound: Confound | None = None


@dataclass(frozen=True)
class _Read:
    """The decoder's reading of the window that ended at `stamp_s`."""

    stamp_s: float
    features: Array
    probabilities: dict[str, float]


class Activations(Judge):
    """The judge of a session without cues, which gives `on_moment` a `Moment` for each frame.

    Any cues that come are only learnt from, afterwards.
    """

    def __init__(
        self,
        learner: Learner,
        signal: Start,
        card: Card,
        engine: Engine | None,
        settings: Continuous,
        on_moment: Callable[[Moment], object],
    ) -> None:
        if not learner.channels:
            raise UserError(
                f"--continuous needs two or more electrodes near the motor cortex, such as C3 and C4, and "
                f"{signal.recording} has fewer. Correct any wrong labels with --channel-names."
            )
        self.learner = learner
        self._on_moment = on_moment
        self._engine = engine
        self._settings = settings
        self._window_s = card.preprocessing.window_s
        self._movements = [name for name in card.classes if name not in (REST, IDLE)]
        self.begin(signal)

    def begin(self, signal: Start) -> None:
        """Begin a recording."""
        self.learner = self.learner.for_signal(signal)
        self._signal = signal
        self._cues: list[Cue] = []
        self._reads: deque[_Read] = deque(maxlen=round(KEPT_S / TICK_S))
        self._evidence: float | None = None
        self._activates = Activator()

    def open(self, cue: Cue) -> None:
        """Take a cue, to learn from once its imagery is over."""
        if self.learner.settings.learning and not cue.veto:
            self._cues.append(cue)

    def see(self, frame: Frame, timing: Timing) -> Iterable[Decision]:
        """Take the next frame. It gives a moment, and never a decision."""
        self._on_moment(self._moment_at(frame))
        return ()

    def _moment_at(self, frame: Frame) -> Moment:
        """Only a frame that is kept can activate, as only those are checked for bad signal."""
        late = frame.late or frame.time_s in self._settings.late_s
        features = (
            self._engine.features(frame.window) if self._engine and frame.window is not None and not late else None
        )
        if frame.kept:
            self.learner.see(frame, features)
        if self._engine is None:
            self._read_frames(frame)
        elif features is not None:
            self._remember(frame, features)
        probabilities = self._latest_probabilities(frame)
        label = max(self._movements, key=probabilities.__getitem__) if probabilities else None
        reached = frame.kept and self._weigh(frame, probabilities)
        confound = self.learner.conclude_activation(frame.time_s, label) if reached and label else None
        if frame.kept:
            self._learn(frame.time_s)
        return Moment(
            recording=self._signal.recording,
            time_s=frame.onset_s,
            stamp_s=frame.time_s,
            probabilities=probabilities,
            evidence=self._evidence if probabilities else None,
            label=label,
            activated=reached and confound not in ARTEFACTS,
            kept=frame.kept,
            late=late,
            confound=confound,
        )

    def _read_frames(self, frame: Frame) -> None:
        self._evidence = self.learner.activity(frame)
        features = None if self._evidence is None else self.learner.features_up_to(frame)
        if features is not None:
            self._remember(frame, features)

    def _remember(self, frame: Frame, features: Array) -> None:
        probabilities = self.learner.probabilities(features)
        if not math.isnan(sum(probabilities.values())):
            self._reads.append(_Read(frame.time_s, features, probabilities))

    def _latest_probabilities(self, frame: Frame) -> dict[str, float]:
        """A model that reads fewer windows than there are frames keeps its answer until its next window is due."""
        is_spoilt = frame.kept and frame.signal is None
        if is_spoilt or not self._reads:
            return {}
        latest = self._reads[-1]
        is_current = 0 <= frame.time_s - latest.stamp_s < (self._settings.ticks - 0.5) * TICK_S
        return latest.probabilities if is_current else {}

    def _weigh(self, frame: Frame, probabilities: dict[str, float]) -> bool:
        """Bring the evidence up to date, and return whether it has just reached the threshold."""
        if not probabilities:
            self._evidence = None
        elif self._engine is not None:
            self._evidence = self.learner.activity(frame)
        return self._evidence is not None and self._activates(self._evidence, frame.time_s)

    def _learn(self, now_s: float) -> None:
        imagery_s = self.learner.settings.imagery_s
        over = [cue for cue in self._cues if now_s >= cue.time_s + max(imagery_s, self._window_s[1])]
        self._cues = [cue for cue in self._cues if cue not in over]
        for cue in over:
            features = self._features_of(cue)
            probabilities = {} if features is None else self.learner.probabilities(features)
            self.learner.conclude(cue, imagery_s, features, probabilities)

    def _features_of(self, cue: Cue) -> Array | None:
        """What the decoder would have read, had it known of the cue."""
        if self._engine is None:
            return self.learner.features_after(cue, self.learner.settings.imagery_s)
        end_s = cue.time_s + self._window_s[1]
        near = [read for read in self._reads if abs(read.stamp_s - end_s) <= self._settings.ticks * TICK_S]
        return near[0].features if near else None
