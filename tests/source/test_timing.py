"""Where a cue falls among jittered stamps, and what rate they show."""

import numpy as np
import pytest

from bci_models.base import UserError
from bci_stream.dsp import timing
from bci_stream.dsp.buffer import Buffer
from bci_stream.dsp.events import Chunk, Start


def openbci_stamps(rate_hz, batch_s, seconds=30):
    """The driver hands over a batch at a time. The program passes 40 ms of it on every 10 ms, dated back from then."""
    size = round(0.04 * rate_hz)
    taken_s = np.arange(seconds * rate_hz).reshape(-1, size) / rate_hz
    sent_s = np.ceil(taken_s[:, -1] / batch_s) * batch_s
    for number in range(1, len(sent_s)):
        sent_s[number] = max(sent_s[number], sent_s[number - 1] + 0.001)
    sent_s += np.random.default_rng(0).uniform(0, 0.002, len(sent_s))
    return (taken_s + (sent_s - taken_s[:, -1])[:, None]).ravel()


@pytest.mark.parametrize(("rate_hz", "batch_s"), [(125, 0.16), (250, 0.16), (125, 0.48), (250, 0.48)])
def test_delayed_bursts_are_placed_by_their_least_delay(rate_hz, batch_s):
    stamps_s = openbci_stamps(rate_hz, batch_s)
    for first in range(0, 25 * rate_hz, 37):
        assert timing.first_sample_s(stamps_s[first:][: round(1.5 * rate_hz)], rate_hz) == pytest.approx(
            first / rate_hz, abs=0.025
        )
        assert not timing.samples_lost(stamps_s[first:][: 2 * rate_hz], rate_hz)
    gapped_s = np.delete(stamps_s, range(rate_hz, 3 * rate_hz))
    assert timing.samples_lost(gapped_s[: 2 * rate_hz], rate_hz)


def test_jitter_both_ways_and_strays_are_averaged_out():
    true_s = np.arange(400) / 250
    for stamps_s in true_s + np.random.default_rng(0).uniform(-0.04, 0.04, 400), true_s - 0.2 * (true_s // 0.04 == 9):
        assert abs(timing.position(0.4, stamps_s, 250) - 100) <= 1


@pytest.mark.parametrize("stated_hz", [0, 125, 256, 500])
@pytest.mark.parametrize("pause_s", [0, 40])
def test_a_wrong_rate_is_refused_with_the_true_one(stated_hz, pause_s):
    stamps_s = np.arange(7500) / 250 + np.random.default_rng(0).uniform(0, 0.002, 7500)
    stamps_s[3000:] += pause_s
    with pytest.raises(UserError, match=r"give --rate 250\."):
        timing.check_rate("cap", stamps_s, stated_hz)
    timing.check_rate("cap", stamps_s, 250)


def test_lost_packets_and_bursts_are_not_taken_for_another_rate():
    timing.check_rate("cap", np.flatnonzero(np.arange(7500) % 2000 >= 100) / 250, 250)
    timing.check_rate("cap", openbci_stamps(250, 0.48), 250)


@pytest.mark.parametrize(("stated_hz", "may_be_loss"), [(0, False), (128, False), (320, True)])
def test_loss_is_offered_as_a_cause_only_if_samples_come_too_slowly(stated_hz, may_be_loss):
    with pytest.raises(UserError, match="--rate 160") as refusal:
        timing.check_rate("amp", np.arange(3200) / 160, stated_hz)
    assert ("lost" in str(refusal.value)) == may_be_loss


@pytest.mark.parametrize("lost_count", [0, 120])
def test_buffer_finds_only_real_gaps_between_long_bursts(lost_count):
    indices = np.arange(120 * 60)
    arrivals_s = (indices // 120 * 120 + 119) / 250 + np.random.default_rng(0).uniform(0, 0.02, 60)[indices // 120]
    stamps_s = timing.backdate_bursts(np.delete(arrivals_s, range(4800, 4800 + lost_count)), 250)
    buffer = Buffer(Start("cap", ("C3",), 250, None))
    buffer.append(Chunk(np.zeros((len(stamps_s), 1)), stamps_s))
    starts = range(1000, 6500, 62)
    expected = [start for start in starts if lost_count and start < 4800 < start + 249]
    assert [start for start in starts if buffer.has_gap(start, start + 250)] == expected
