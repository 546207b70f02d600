"""Running the model on a thread of its own, so that it never holds up acquisition."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from bci_stream.dsp.events import Reason, Trial
from bci_stream.dsp.frames import Frame
from bci_stream.session.core import Job

MAX_WINDOWS = 64
MAX_LAG_S = 0.5  # of a sliding window, which another soon follows


class Decider:
    """The thread that calls `decide` on each job, in order. When the model falls behind, overdue ones are skipped."""

    def __init__(self, decide: Callable[[Job, float], object]) -> None:
        self._decide = decide
        self._thread = ThreadPoolExecutor(1, "decider")
        self._pending: deque[Future[None]] = deque()
        self._submitted = 0
        self._started = 0

    def submit(self, job: Job, due_s: float) -> None:
        """Queue a job that is late after `due_s`, on `time.perf_counter`'s clock."""
        if isinstance(job.item, Trial):
            self._submitted += 1
        if self._submitted - self._started > MAX_WINDOWS:
            job = _too_late(job)
        self._pending.append(self._thread.submit(self._work, job, due_s))

    def check(self) -> None:
        """Raise what the thread has raised."""
        while self._pending and self._pending[0].done():
            self._pending.popleft().result()

    def close(self) -> None:
        """Finish the jobs that are queued."""
        self._thread.shutdown()
        self.check()

    def _work(self, job: Job, due_s: float) -> None:
        if isinstance(job.item, Trial):
            self._started += 1
        others_wait = self._submitted > self._started
        if others_wait and time.perf_counter() > due_s:
            job = _too_late(job)
        lags = time.perf_counter() > job.cut_s + MAX_LAG_S
        if lags and job.use.continuous and isinstance(job.item, Frame) and job.item.window is not None:
            job = replace(job, item=replace(job.item, window=None, late=True))
        self._decide(job, due_s)


def _too_late(job: Job) -> Job:
    """The job without a window for the model. Frames cost little, and later decisions depend on them."""
    if not isinstance(job.item, Trial):
        return job
    return replace(job, item=replace(job.item, window=None, reason=job.item.reason or Reason.LATE))
