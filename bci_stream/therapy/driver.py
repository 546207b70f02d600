"""A session on a thread of its own, and what a display shows of it."""

import queue
import threading
import time
import typing
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from enum import StrEnum
from pathlib import Path

from bci_stream import storage
from bci_stream.dsp.events import Event
from bci_stream.session.continuous import Moment
from bci_stream.session.decisions import Decision, Evidence
from bci_stream.session.results import Results, Summary
from bci_stream.session.runner import Runner
from bci_stream.session.use import Use
from bci_stream.therapy.presenter import CuePresenter, FollowingPresenter, Phase, SelfPacedPresenter
from bci_stream.therapy.protocol import Protocol
from bci_stream.therapy.rulings import Ruling

SessionEvent = Event | Use | Decision | Evidence | Moment | Ruling
Writer = Callable[[], Path]
"""Writes a report once the session has ended, and returns its path."""

DISPLAY_LOG = "display.csv"
BUSY_S = 0.008
MAX_UNSEEN = 200


class Stage(StrEnum):
    """How far a session has come."""

    CHECK = "Signal check"
    RUN = "Feedback run"
    BREAK = "Break"
    ENDING = "Writing the report"
    SUMMARY = "Summary"


class Controls(typing.Protocol):
    """How a display runs a session: a replay through its `Driver`, and a patient's through its `Therapy`."""

    def begin(self, *writers: Writer) -> None:
        """Start the session."""

    def tick(self) -> list[SessionEvent]:
        """Move on, and return what has happened since the last call."""

    def stop(self) -> None:
        """End the session. Go on calling `tick` until the stage is `SUMMARY`."""


class Driver:
    """Runs a session on a thread of its own, and keeps the state that a display draws.

    One other thread calls all of it, and `tick` many times a second.
    """

    def __init__(self, runner: Runner, title: str, presenter: CuePresenter | None = None) -> None:
        self.runner = runner
        self.title = title
        follower = SelfPacedPresenter if runner.use.continuous else FollowingPresenter
        self.presenter = presenter or follower(Protocol.named())
        self.stage = Stage.CHECK
        self.paused = False
        self.decisions: list[Decision] = []
        self.summary: Summary | None = None
        self.error: BaseException | None = None
        self.reports: list[Path] = []
        self._events: queue.SimpleQueue[SessionEvent] = queue.SimpleQueue()
        self._thread = ThreadPoolExecutor(1, "session")
        self._writers: Sequence[Writer] = ()
        self._running: Future[Summary] | None = None
        self._reporting: Future[list[Path]] | None = None
        self._display_log: storage.CsvLog | None = None
        self._stopping = threading.Event()
        runner.watch(self.post)

    @property
    def use(self) -> Use:
        """The decoder that the session has now."""
        return self.runner.use

    @property
    def results(self) -> Results:
        """The session's folder, caveat and decisions."""
        return self.runner.results

    @property
    def can_pause(self) -> bool:
        """Whether a run is going on, paused or not."""
        return self.stage == Stage.RUN

    def begin(self, *writers: Writer) -> None:
        """Start the session, and show its cues as they come."""
        self.launch(lambda: self.runner.run(self.post, self.post, on_moment=self.post), writers)
        self.stage = Stage.RUN
        self.presenter.go(self.now_s())

    def launch(self, run: Callable[[], Summary], writers: Sequence[Writer]) -> None:
        """Call `run` on the session's thread. It should `post` what the display is to see."""
        self._writers = writers
        self._running = self._thread.submit(run)

    def post(self, event: SessionEvent) -> None:
        """Hand an event to the display, from the session's threads. A replay waits if the display falls behind."""
        self._events.put(event)
        while self.runner.source.pacer and self._events.qsize() > MAX_UNSEEN and not self._stopping.is_set():
            self._stopping.wait(0.01)

    def set_paused(self, paused: bool) -> None:
        """Pause, or go on."""
        self.paused = paused
        if paused:
            self.runner.pause()
        else:
            self.runner.resume()

    def stop(self) -> None:
        """End the session. Go on calling `tick` until the stage is `SUMMARY`."""
        self._stopping.set()
        self.runner.stop()
        if self.stage != Stage.SUMMARY:
            self.stage = Stage.ENDING
            self.presenter.hold(Phase.DONE)

    def tick(self) -> list[SessionEvent]:
        """Move on, and return what has happened since the last call."""
        ended = bool(self._running and self._running.done())
        until_s = time.perf_counter() + BUSY_S
        events = []
        while not self._events.empty() and time.perf_counter() < until_s:
            event = self._events.get()
            events.append(event)
            self.presenter.handle(event)
            if isinstance(event, Decision):
                self.decisions.append(event)
        self.presenter.tick(self.now_s())
        if ended and self._events.empty() and self.stage != Stage.SUMMARY:
            self._wind_up()
        return events

    def shown(self) -> None:
        """The presenter's scene is on the screen now."""
        now_s = self.now_s()
        due_s = self.presenter.due_s
        scene = self.presenter.scene
        self.presenter.shown(now_s)
        if due_s is not None and scene.phase in (Phase.CUE, Phase.IMAGERY):
            self.log_display(scene.phase.name.lower(), scene.label, None, now_s - due_s)

    def log_display(self, what: str, label: str, onset_s: float | None, delay_s: float) -> None:
        """Add to `display.csv` how long something took to reach the screen."""
        if not self._display_log:
            self._display_log = self.results.open_log(DISPLAY_LOG, "shown", "label", "onset_s", "delay_ms")
        self._display_log.add(what, label, onset_s and round(onset_s, 6), round(1000 * delay_s, 3))

    def now_s(self) -> float:
        """The time on the clock that the presenter's cues are stamped with."""
        return self.runner.source.local_clock_s()

    def _wind_up(self) -> None:
        assert self._running
        if not self._reporting:
            self.stop()
            self.error = self._running.exception()
            if not self.error:
                self.summary = self._running.result()
            self._reporting = self._thread.submit(lambda: [write() for write in self._writers])
        elif self._reporting.done():
            failure = self._reporting.exception()
            if not failure:
                self.reports = self._reporting.result()
            self.error = self.error or failure
            self.stage = Stage.SUMMARY
            self._thread.shutdown(wait=False)
