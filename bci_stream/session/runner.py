"""Running a session, live or as a replay: a source's events go through the core, and its decisions into files."""

import math
import queue
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from bci_stream.dsp.events import Chunk, Cue, End, Event, Interrupt, Reason, Start, Trial
from bci_stream.dsp.frames import Frame
from bci_stream.personal.learner import Learner
from bci_stream.session.continuous import LATE_WINDOW, Moment
from bci_stream.session.core import Job, Session
from bci_stream.session.decider import Decider
from bci_stream.session.decisions import Decision, Evidence
from bci_stream.session.moments import MomentLog
from bci_stream.session.notices import Notices
from bci_stream.session.recorded import RECORDING
from bci_stream.session.results import Details, Results, Summary
from bci_stream.session.use import Use
from bci_stream.source.interface import Note, Source
from bci_stream.storage import cannot_record

if TYPE_CHECKING:  # they load liblsl, which a replay does without
    from bci_stream.session.publisher import Publisher
    from bci_stream.session.recorder import Recorder

DEADLINE_S = 1.0
RESUMED = "resumed"

Input = Event | Use | Note


class Runner:
    """A session with its source and its files.

    A live source can't be made to wait, so its events are recorded and its model runs on another thread. A decision
    is then late once `deadline_s` has passed since the headset took the last sample that it needs.

    `run` blocks its thread. Any other may call `soon`, `send`, `note`, `cue`, `pause`, `resume` and `stop`.
    """

    def __init__(
        self,
        source: Source[Input],
        use: Use,
        folder: Path,
        *,
        deadline_s: float = DEADLINE_S,
        publisher: "Publisher | None" = None,
        simulated: bool = False,
        details: Details | None = None,
        id: str | None = None,
    ) -> None:
        self.source = source
        self.deadline_s = deadline_s
        self.details: Details = details.copy() if details else {}
        self.id = id or uuid.uuid4().hex
        self.results = Results(folder, use.card.classes)
        self.results.simulated = simulated
        self.results.label_as(use.card, self.details.get("source", ""))
        self._moments = MomentLog(self.results) if use.continuous else None
        self._session = Session(use, on_moment=self._log_moment)
        self._publisher = publisher
        self._recorder: Recorder | None = None
        self._decider: Decider | None = None
        self._inbox: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._stopped = threading.Event()
        self._paused = False
        self._notices = Notices()
        self._at_end: Callable[[], object] = lambda: None

    @property
    def use(self) -> Use:
        """The current decoder."""
        return self._session.use

    @property
    def signal(self) -> Start | None:
        """The recording or connection that began last."""
        return self._session.signal

    @property
    def learner(self) -> Learner | None:
        """What has been learnt of the person. Any thread may read its `control`; take its `decoder` after `run`."""
        return self._session.learner

    @property
    def spoilers(self) -> list[str]:
        """The electrodes that have spoilt most of the last seconds, so that no attempt can be found."""
        return self._notices.spoilers.names

    @property
    def recorded_bytes(self) -> int:
        """The size of the session's recording so far."""
        file = self.results.folder / RECORDING
        return file.stat().st_size if file.exists() else 0

    def watch(self, on_evidence: Callable[[Evidence], object]) -> None:
        """Also decode the first parts of each trial, for a display. Call it before `run`."""
        self._session.watch = on_evidence

    def at_end(self, call: Callable[[], object]) -> None:
        """Have `run` make a call once the summary is written. Call it before `run`."""
        self._at_end = call

    def soon(self, call: Callable[[], object]) -> None:
        """Have the session's own thread make a call, within 25 ms."""
        self._inbox.put(call)

    def send(self, event: Input) -> None:
        """Have the session's own thread handle an event."""
        self.soon(lambda: self.handle(event))

    def note(self, event: str, **details: object) -> None:
        """Add an entry to the session's journal."""
        self.send(Note(event, details))

    def cue(self, label: str, clock_s: float) -> None:
        """Give a cue for imagery that starts at that time on `pylsl.local_clock`."""
        self.soon(lambda: self.handle(self.source.cue_at(label, clock_s)))

    def pause(self) -> None:
        """Hold a replay. A live session goes on recording, and its cues abstain until `resume`."""
        if self.source.pacer:
            self.source.pacer.paused = True
        else:
            self.send(Interrupt(Reason.PAUSED))

    def resume(self) -> None:
        """Undo `pause`."""
        if self.source.pacer:
            self.source.pacer.paused = False
        else:
            self.note(RESUMED)

    def stop(self) -> None:
        """End the session. Cues that are still open abstain."""
        self._stopped.set()

    def run(
        self,
        on_decision: Callable[[Decision], object] = lambda decision: None,
        on_event: Callable[[Event | Use], object] = lambda event: None,
        duration_s: float | None = None,
        on_moment: Callable[[Moment], object] = lambda moment: None,
    ) -> Summary:
        """Run until the source ends, until `stop`, or for `duration_s`, and return the summary.

        `on_decision` is called once a decision is on disk. In a live session that is on the model's thread. A
        session without cues calls `on_moment` in the same way, many times a second.
        """
        self._on_decision = on_decision
        self._on_event = on_event
        self._on_moment = on_moment
        until_s = math.inf if duration_s is None else time.monotonic() + duration_s
        try:
            with ExitStack() as held:
                self._open(held)
                self.handle(self.use)
                while not (self._stopped.is_set() or self.source.finished) and time.monotonic() < until_s:
                    self._step()
                self._step()
                self.handle(End(Reason.STOPPED))
                self._drain_inbox()  # for the notes that `on_event` added at the end
            summary = self._finish()
        except OSError as error:
            raise cannot_record(self.results.folder, error) from error
        self._at_end()
        return summary

    def handle(self, event: Input) -> None:
        """Record an event and act on it. Only the session's own thread may call this."""
        event = self._vetoed_while_paused(event)
        if self._recorder:
            self._recorder.record(event)
        if isinstance(event, Note):
            return
        if isinstance(event, Use):
            self.results.label_as(event.card, self.details.get("source", ""))
        if isinstance(event, Cue) and self._moments and self.signal:
            self._moments.add_cue(self.signal.recording, event)
        jobs = self._session.cut(event)
        if isinstance(event, Start | Use) and self.signal:
            self._notices.of_signal(self.use, self.signal)
            self._note_filter(self.signal)
        if isinstance(event, Chunk):
            self._notices.of_samples(self.use, event)
        self._on_event(event)
        for job in jobs:
            self._notices.of_job(job)
            if self._decider:
                self._decider.submit(job, self._due_s(job))
            else:
                self._decide(job)

    def _open(self, held: ExitStack) -> None:
        held.callback(self.results.close)
        # Windows are small. More threads would only be late to wake, and spin afterwards.
        held.enter_context(threadpool_limits(1, "blas"))
        held.callback(self.source.close)
        if self._publisher:
            self._publisher.open_for(self.use)
            held.callback(self._publisher.close)
        if self.source.pacer:
            return
        from bci_stream.session.recorder import Recorder

        self._recorder = Recorder(self.results.folder)
        held.callback(self._recorder.close)
        self._decider = Decider(self._decide)
        held.callback(self._decider.close)
        self._recorder.settings(
            **self.details,
            id=self.id,
            setup=self.source.setup.model_dump(),
            deadline_s=self.deadline_s,
            published=self._publisher is not None,
            simulated=self.results.simulated,
            classes=self.results.classes,
        )

    def _step(self) -> None:
        for event in self.source.poll(self._session.samples_wanted):
            self.handle(event)
        self._drain_inbox()
        if self._decider:
            self._decider.check()

    def _drain_inbox(self) -> None:
        while not self._inbox.empty():
            call = self._inbox.get()
            call()

    def _vetoed_while_paused(self, event: Input) -> Input:
        match event:
            case Interrupt() if not self.source.pacer:
                self._paused = True
            case Note() if event.event == RESUMED:
                self._paused = False
            case Cue() if self._paused:
                return replace(event, veto=Reason.PAUSED)
        return event

    def _due_s(self, job: Job) -> float:
        """When a job's decision is late, on `time.perf_counter`'s clock."""
        item = job.item
        if not isinstance(item, Trial | Frame):
            return math.inf
        stamp_s = item.last_stamp_s if isinstance(item, Trial) else item.time_s
        if stamp_s is None or item.arrived_s is None:
            return math.inf
        now_s = time.perf_counter()
        age_s = max(self.source.now_s() - stamp_s, now_s - item.arrived_s)
        if isinstance(item, Trial) and age_s > self.deadline_s:
            self._notices.of_delay(age_s)
        return now_s + self.deadline_s - age_s

    def _log_moment(self, moment: Moment) -> None:
        assert self._moments
        self._moments.add(moment)
        if self._recorder and moment.late:
            self._recorder.note(LATE_WINDOW, stamp_s=moment.stamp_s)
        if self._publisher and not self._paused:
            age_s = self.source.now_s() - moment.stamp_s
            self._publisher.publish_moment(moment, self.source.local_clock_s() - age_s, self.results.caveat)
        self._on_moment(moment)

    def _decide(self, job: Job, due_s: float = math.inf) -> None:
        for decision in self._session.decide(job, due_s):
            if self._recorder:
                self._recorder.record(decision)
            self.results.add(decision)
            if self._publisher:
                self._publisher.publish(decision, self.results.caveat)
            self._on_decision(decision)

    def _note_filter(self, signal: Start) -> None:
        """Record the filter that the decoder gets on a live signal, which a low rate may narrow."""
        if self._recorder is None:
            return
        settings = self.use.card.preprocessing
        used: Details = {
            "band_hz": settings.band_at(signal.rate_hz),
            "band_capped": settings.is_capped_at(signal.rate_hz),
            "mains_hz": signal.mains_hz,
        }
        self.details |= used
        self._recorder.note("filter", **used)

    def _finish(self) -> Summary:
        status = self.source.status
        last: Details = {
            "decoder": self.use.name,
            "unknown_markers": dict(status.unknown_markers),
            "repeated_markers": status.repeated_markers,
        }
        if self.use.personal:
            last["detector"] = self.use.detector
        if self._moments:
            last["continuous"] = self._moments.summary()
        return self.results.finish(last | self.details)
