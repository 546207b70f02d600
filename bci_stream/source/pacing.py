"""Playing a recording at a chosen speed."""

import math
import time

POLL_S = 0.02
CATCH_UP_S = 1.0


class Pacer:
    """The clock of a replay. Any thread may set `speed` (1 is real time, infinity is no waiting) and `paused`."""

    def __init__(self, duration_s: float) -> None:
        self.duration_s = duration_s
        self.speed = math.inf
        self.paused = False
        self.position_s = 0.0
        """How many seconds of signal have been played."""
        self._skip_to_s = 0.0
        self._due_s = time.perf_counter()

    def skip_to(self, position_s: float) -> None:
        """Play without waiting up to that position."""
        self._skip_to_s = position_s

    def advance(self, duration_s: float) -> None:
        """Count a chunk of that length, which is due once it would have been recorded."""
        self.position_s += duration_s
        if self.position_s > self._skip_to_s:
            # The time that a decision took is made up, but a long hold-up is not raced through.
            self._due_s = max(self._due_s, time.perf_counter() - CATCH_UP_S) + duration_s / self.speed

    def wait(self) -> bool:
        """Wait briefly for the last chunk that was counted, and return whether it is due."""
        if self.paused:
            time.sleep(POLL_S)
            self._due_s = time.perf_counter()
            return False
        wait_s = self._due_s - time.perf_counter()
        if wait_s > 0:
            time.sleep(min(wait_s, POLL_S))
        return wait_s <= POLL_S
