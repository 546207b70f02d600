"""Relating an EEG stream's stamps to this computer's LSL clock, and markers to those stamps.

Most senders stamp with their LSL clock, which liblsl measures against ours. Some use their own, such as Unix
time. Then the offset is the least delay with which samples have arrived. Either clock may step.
"""

import numpy as np

from bci_models.base import Array
from bci_stream.dsp.timing import CLOCK_JUMP_S

OWN_CLOCK_S = 30.0  # a smaller delay is taken for stale data
OWN_MARKER_CLOCK_S = 86_400.0
SLACK_S = 0.25
DRIFT = 1e-3  # a delay that grows faster than this is a backlog


class Clock:
    """The offset between one EEG stream's stamps and our LSL clock.

    `correction_s` is liblsl's measurement of it. `is_own` says that the sender stamps with another clock than LSL's.
    `stepped_s` is how far the sender's clock has stepped since the first sample.
    """

    def __init__(self, stamps_s: Array, now_s: float, correction_s: float, rate_hz: float) -> None:
        self.correction_s = correction_s
        self.first_s = float(stamps_s[0])
        self.stepped_s = 0.0
        self._period_s = 1 / rate_hz
        self._last_s = self.first_s
        self._seen_s = now_s
        self._delay_s = now_s - float(stamps_s[-1])
        self._least_delay_s = self._delay_s
        self._markers_share_it: bool | None = None
        long_ago = self._delay_s - correction_s > OWN_CLOCK_S
        in_the_future = now_s - self.first_s - correction_s < -SLACK_S
        self.is_own = long_ago or in_the_future
        self.see(stamps_s, now_s)

    @property
    def offset_s(self) -> float:
        """What to add to a stamp to get our time."""
        faster_than_real_time = self._least_delay_s < self.correction_s - SLACK_S
        if self.is_own or faster_than_real_time:
            return self._least_delay_s - self.stepped_s
        return self.correction_s - self.stepped_s

    def see(self, stamps_s: Array, now_s: float) -> None:
        """Take note of a chunk that has just arrived."""
        delay_s = now_s - float(stamps_s[-1])
        step_s = self._step_s(stamps_s, delay_s)
        if abs(step_s) > SLACK_S:
            self.stepped_s += step_s
            self._markers_share_it = None
        drifted_s = self._least_delay_s + DRIFT * (now_s - self._seen_s)
        self._least_delay_s = min(delay_s + self.stepped_s, drifted_s)
        self._last_s = float(stamps_s[-1])
        self._delay_s = delay_s
        self._seen_s = now_s

    def measure_marker_age_s(self, marker_s: float, now_s: float) -> float:
        """Return how far a marker's corrected stamp is from `now_s`, on the nearer of LSL's clock and the EEG's."""
        return min(abs(now_s - marker_s), abs(now_s - marker_s - self._apart_s))

    @property
    def _apart_s(self) -> float:
        return self.offset_s - self.correction_s if self.is_own or self.stepped_s else 0.0

    def place(self, marker_s: float, now_s: float) -> float | None:
        """A marker's time on the EEG's clock, from its stamp with its stream's correction added. None if unclear.

        Once the EEG has left LSL's clock, markers may have gone with it or not. One that comes when it happens
        shows which. A marker on yet another clock counts from its arrival.
        """
        apart_s = self._apart_s
        age_if_lsl_s = abs(now_s - marker_s)
        age_if_shared_s = abs(now_s - marker_s - apart_s)
        age_s = min(age_if_lsl_s, age_if_shared_s)
        if age_s > OWN_MARKER_CLOCK_S:
            return now_s - self.offset_s
        if self._markers_share_it is None and age_s < max(SLACK_S, abs(apart_s) / 10):
            self._markers_share_it = age_if_shared_s < age_if_lsl_s
        if not apart_s or self._markers_share_it:
            return marker_s - self.correction_s
        if self._markers_share_it is None:
            return None
        return marker_s - self.offset_s

    def _step_s(self, stamps_s: Array, delay_s: float) -> float:
        """How far the clock stepped in this chunk.

        A jump forward is lost samples, unless it undoes an earlier step back or leads into the future.
        """
        jumps_s = np.diff(stamps_s, prepend=self._last_s) - self._period_s
        jump_s = float(jumps_s[np.abs(jumps_s) > CLOCK_JUMP_S].sum())
        if jump_s <= 0:
            return jump_s
        if abs(jump_s + self.stepped_s) < SLACK_S and self._delay_s - delay_s > SLACK_S:
            return -self.stepped_s
        if self.offset_s - delay_s > SLACK_S:
            return jump_s
        return 0.0
