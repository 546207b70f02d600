"""A headset or a process that stands still, as in a computer's sleep, on a real LSL stream."""

import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pylsl
import pytest

from bci_stream.dsp.events import Chunk, End, Reason, Start
from bci_stream.dsp.setup import Setup
from bci_stream.lsl import receiver as receiver_module
from bci_stream.lsl.receiver import Receiver
from tests.lsl.conftest import MOTOR
from tests.lsl.sender import Outlet
from tests.therapy.devices import wait_until

RATE_HZ = 128


class ManualHeadset:
    """An outlet that sends only on request, and a receiver whose two clocks can be advanced."""

    def __init__(self, monkeypatch):
        self.wall_offset_s = self.monotonic_offset_s = 0.0
        clocks = SimpleNamespace(
            time=lambda: time.time() + self.wall_offset_s,
            monotonic=lambda: time.monotonic() + self.monotonic_offset_s,
            sleep=time.sleep,
        )
        monkeypatch.setattr(receiver_module, "time", clocks)
        self._outlet = Outlet("headset", "EEG", 3, RATE_HZ, labels=MOTOR).open()
        self.receiver = Receiver(Setup(markers="none"))
        assert self._outlet.wait_for_consumers(30)
        self._next_stamp_s = pylsl.local_clock() - 20  # so that no stamp is in the future
        self.push_samples(RATE_HZ)
        self.receiver.wait(30)
        (self.first_start,) = self.poll_events()

    def push_samples(self, sample_count=16, gap_s=0.0):
        stamps_s = self._next_stamp_s + gap_s + np.arange(sample_count) / RATE_HZ
        self._next_stamp_s = stamps_s[-1] + 1 / RATE_HZ
        self._outlet.push_chunk(np.random.default_rng(0).normal(0, 10, (sample_count, 3)).tolist(), stamps_s.tolist())

    def poll_events(self):
        """Poll until the last sample has come, and return each `Start` and `End`."""
        events = []

        def has_last_sample():
            events.extend(self.receiver.poll())
            return any(isinstance(each, Chunk) and each.stamps_s[-1] > self._next_stamp_s - 0.01 for each in events)

        wait_until(has_last_sample)
        return [event for event in events if isinstance(event, Start | End)]

    def close(self):
        self.receiver.close()


@pytest.fixture
def headset(monkeypatch):
    with closing(ManualHeadset(monkeypatch)) as headset:
        yield headset


@pytest.mark.parametrize(
    ("wall_s", "monotonic_s", "is_same_session"),
    [(66, 66, False), (66, 0, False), (10, 0, True)],
    ids=["frozen process", "long sleep", "short sleep"],
)
def test_standstill_is_reported_although_no_pull_is_empty(headset, wall_s, monotonic_s, is_same_session):
    headset.push_samples()
    wait_until(headset.receiver.headset.inlet._inlet.samples_available)
    headset.wall_offset_s, headset.monotonic_offset_s = wall_s, monotonic_s
    end, start = headset.poll_events()
    assert (end, start.is_continuation) == (End(Reason.STALLED), False)
    assert (start.session == headset.first_start.session) == is_same_session


def test_gap_behind_waiting_samples_is_reported(headset):
    headset.push_samples()
    headset.push_samples(gap_s=10)
    wait_until(lambda: headset.receiver.headset.inlet._inlet.samples_available() == 32)
    end, start = headset.poll_events()
    assert (end, start.is_continuation, start.session) == (End(Reason.STALLED), False, headset.first_start.session)


@pytest.mark.parametrize(("gap_s", "is_continuation"), [(0, True), (2, False)])
def test_delay_is_a_continuation_only_if_no_sample_is_lost(headset, gap_s, is_continuation):
    wait_until(lambda: End(Reason.STALLED) in list(headset.receiver.poll()))
    headset.push_samples(gap_s=gap_s)
    (start,) = headset.poll_events()
    assert (start.is_continuation, start.session) == (is_continuation, headset.first_start.session)
