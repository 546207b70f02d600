"""The session core: events in, decisions out. It has no file, socket, thread or sleep."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from bci_stream.dsp.cutter import Cutter
from bci_stream.dsp.events import Cue, Difficulty, End, Event, Interrupt, OtherHandStill, Reason, Start, Trial
from bci_stream.dsp.frames import TICKS_A_STEP, Frame, Framing
from bci_stream.personal.learner import Learner
from bci_stream.personal.rhythms import FRAME_BANDS_HZ
from bci_stream.session.answering import Answerer
from bci_stream.session.attempts import Attempts
from bci_stream.session.continuous import Activations, Moment
from bci_stream.session.decisions import Decision, Evidence, Timing
from bci_stream.session.judge import Judge
from bci_stream.session.use import Use

__all__ = ["Job", "Session", "Use"]


@dataclass(frozen=True)
class Job:
    """A trial, a frame or an event for the model's side of the session, with what was current when it was cut."""

    item: Trial | Frame | Event
    use: Use
    judge: Judge | None
    cut_s: float = field(default_factory=time.perf_counter)


class Session:
    """One person's session, and the only holder of its current decoder. Every cue gets exactly one decision.

    `feed` does all the work. A caller that must not wait for the model calls `cut`, and has another thread call
    `decide` on the jobs in their order. `watch` is given the evidence that comes before a decision. Where
    the decoder runs without cues, there are no decisions, and `on_moment` is given what each frame shows.
    """

    def __init__(
        self,
        use: Use,
        watch: Callable[[Evidence], object] | None = None,
        on_moment: Callable[[Moment], object] = lambda moment: None,
    ) -> None:
        self.use = use
        self.watch = watch
        self._on_moment = on_moment
        self.signal: Start | None = None
        """The recording or connection that began last."""
        self._cutter = Cutter(use.card.preprocessing)
        self._judge: Judge | None = None
        self._answerer = Answerer()
        self._adopt(use)

    @property
    def samples_wanted(self) -> int | None:
        """How many more samples the next trial or frame needs, where that is known."""
        return self._cutter.samples_wanted

    @property
    def learner(self) -> Learner | None:
        """What has been learnt of the person. There is none before the signal begins, or without personal settings."""
        return self._judge.learner if self._judge else None

    def feed(self, event: Event | Use) -> list[Decision]:
        """Take an event, and return the decisions that it completes."""
        return [decision for job in self.cut(event) for decision in self.decide(job)]

    def cut(self, event: Event | Use) -> list[Job]:
        """Take an event, and return the work that it leaves for `decide`."""
        match event:
            case Use():
                return self._adopt(event)
            case Start():
                jobs = self.cut(End())
                self.signal = event
                self._prepare()
                return jobs + self._jobs(*self._cutter.cut(event), event)
            case Cue() if self.use.continuous:
                return self._jobs(event)
            case Cue() | Difficulty() | OtherHandStill():
                return self._jobs(event, *self._cutter.cut(event))
            case End() | Interrupt():
                return self._jobs(*self._cutter.cut(event), event)
        return self._jobs(*self._cutter.cut(event))

    def decide(self, job: Job, due_s: float = math.inf) -> Iterator[Decision]:
        """Do a job. A decision that comes after `due_s`, on `time.perf_counter`'s clock, is an abstention.

        A trial is learnt from only once the caller has dealt with its decision, and asks for the next.
        """
        item = job.item
        timing = Timing(item.arrived_s if isinstance(item, Trial | Frame) else None, job.cut_s, due_s)
        judge = job.judge
        if not isinstance(item, Trial):
            assert judge
            yield from judge.handle(item, timing)
            return
        answer = self._answerer.answer(item, job.use, judge.learner if judge else None, self.watch)
        if answer and judge:
            yield from judge.handle(answer, timing)
        elif answer:
            yield answer.decision(timing)

    def _jobs(self, *items: Trial | Frame | Event) -> list[Job]:
        """Without a judge, only trials leave any work."""
        return [Job(item, self.use, self._judge) for item in items if self._judge or isinstance(item, Trial)]

    def _adopt(self, use: Use) -> list[Job]:
        """Make a decoder the current one. Open cues abstain if it can't take them over."""
        jobs = []
        is_new = use.decoder is not self.use.decoder
        other_windows = use.card.preprocessing != self.use.card.preprocessing
        other_judge = is_new and (use.personal or self.use.personal)
        if other_windows or other_judge:
            jobs = self.cut(Interrupt(Reason.PAUSED))
        if is_new:
            self._judge = None
        self.use = use
        self._prepare()
        return jobs

    def _prepare(self) -> None:
        """Have the cutter give what the current decoder reads."""
        use = self.use
        self._judge = self._judge or self._new_judge()
        framing = None
        if self.learner and use.continuous:
            framing = use.continuous.framing(self.learner.channels, has_engine=use.engine is not None)
        elif self.learner:
            window_ticks = self.learner.settings.window_ticks if self.learner.reads_windows else None
            framing = Framing(self.learner.channels, FRAME_BANDS_HZ, self.watch is not None, window_ticks)
        self._cutter.change(use.card.preprocessing, framing)
        shows_looks = self.watch is not None and use.personal is None
        self._cutter.looks = use.card.architecture.looks if use.early or shows_looks else ()

    def _new_judge(self) -> Judge | None:
        """The judge for the current decoder, if it has personal settings and the signal has begun."""
        use = self.use
        signal = self.signal
        if not (signal and use.decoder and use.personal):
            return None
        settings = use.personal
        if use.continuous:
            settings = settings.model_copy(update={"window_ticks": max(use.continuous.ticks, TICKS_A_STEP)})
        learner = Learner(use.decoder, signal, settings, use.person)
        if use.continuous:
            return Activations(learner, signal, use.card, use.engine, use.continuous, self._on_moment)
        return Attempts(learner, signal, use.name, use.early, use.engine, self.watch)
