"""The gate's rules, one at a time, on decisions that would otherwise be stimulated."""

import csv
from dataclasses import replace

import numpy as np
import pytest

from bci_models.base import UserError
from bci_stream.decoder.design import calibration_card
from bci_stream.dsp.events import Chunk, Cue, End, Interrupt, Reason
from bci_stream.session.core import Use
from bci_stream.session.decisions import Decision
from bci_stream.session.runner import Runner
from bci_stream.source.interface import Origin, Status
from bci_stream.therapy.gate import Gate
from bci_stream.therapy.protocol import Protocol
from bci_stream.therapy.rulings import Withheld
from tests.therapy.course import RATE_HZ, SIGNAL, FastHeadset
from tests.therapy.devices import Listener

C3 = SIGNAL.channels.index("C3")


class Bench:
    """An armed gate for the right hand, whose clock moves only with the signal that a test gives it."""

    def __init__(self, folder, card=None, **rules):
        self.folder = folder
        self.source = FastHeadset([])
        self.device = Listener(self.source.now_s)
        use = Use("test", calibration_card(SIGNAL).model_copy(update=card or {}))
        rules = Protocol.named().trigger.model_copy(update=rules)
        self.gate = Gate(Runner(self.source, use, folder), "right", rules, [self.device], simulated=False)
        self.random = np.random.default_rng(0)
        self.gate.handle(SIGNAL)
        self.wait(1)
        self.gate.arm()
        self.gate.resume()

    def wait(self, seconds, c3_uv=None):
        for _ in range(round(seconds * 8)):
            samples_uv = self.random.normal(0, 10, (RATE_HZ // 8, len(SIGNAL.channels)))
            if c3_uv is not None:
                samples_uv[:, C3] = c3_uv
            self.source.stamp_s += 1 / 8
            self.gate.handle(Chunk(samples_uv, np.full(len(samples_uv), self.source.stamp_s)))

    def cue(self, label="right", in_s=0.0):
        time_s = self.source.stamp_s + in_s
        self.gate.handle(Cue(time_s, time_s, label))
        return Cue(time_s, time_s, label)

    def rule(self, cue, **changes):
        decision = Decision("day", cue, cue.label, None, {}, "test", decided_after_s=2.5, attempt=True, rewarded=True)
        return self.gate.rule_on(replace(decision, **changes)).withheld

    def trial(self, midway=lambda bench: None, label="right", c3_uv=None, **changes):
        cue = self.cue(label)
        self.wait(1, c3_uv)
        midway(self)
        self.wait(1.5, c3_uv)
        return self.rule(cue, **changes)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def test_a_rewarded_attempt_of_the_affected_hand_is_stimulated_at_once(bench):
    assert bench.trial() is None
    (pulse,) = bench.device.pulses
    assert (pulse.side, pulse.duration_s, pulse.onset_s, bench.gate.stimulating) == ("right", 2, 1, True)
    bench.wait(3)
    assert (bench.gate.stimulating, bench.gate.stimulations, bench.device.stops) == (False, 1, [])


def setting(owner, name, value):
    return lambda bench: setattr(getattr(bench, owner), name, value)


@pytest.mark.parametrize(
    ("trial", "withheld"),
    [
        ({"label": "left"}, Withheld.OTHER_CUE),
        ({"label": "rest"}, Withheld.OTHER_CUE),
        ({"reason": Reason.ARTEFACT}, Withheld.SPOILT),
        ({"attempt": False, "rewarded": False}, Withheld.NO_ATTEMPT),
        ({"rewarded": False}, Withheld.OTHER_HAND),
        ({"midway": setting("gate", "practising", True)}, Withheld.PRACTICE),
        ({"midway": lambda bench: bench.gate.disarm()}, Withheld.NOT_ARMED),
        ({"midway": lambda bench: bench.gate.handle(SIGNAL)}, Withheld.NOT_ARMED),
        ({"midway": setting("device", "connected", False)}, Withheld.NOT_ARMED),
        ({"midway": setting("source", "status", Status(markers_lost=True))}, Withheld.NOT_ARMED),
        ({"midway": setting("source", "origin", Origin.REPLAY)}, Withheld.NOT_A_PERSON),
        ({"midway": setting("source", "origin", Origin.SIMULATION)}, Withheld.NOT_A_PERSON),
        ({"midway": setting("device", "listening", False)}, Withheld.NOBODY_LISTENING),
        ({"midway": lambda bench: bench.gate.pause()}, Withheld.INTERRUPTED),
        ({"midway": lambda bench: (bench.gate.pause(), bench.gate.resume())}, Withheld.INTERRUPTED),
        ({"midway": setting("gate", "requires_heartbeat", True)}, Withheld.NOT_ARMED),
        ({"midway": setting("gate", "earlier_pulse_count", 72)}, Withheld.CAP),
        ({"midway": lambda bench: bench.gate.stop_pulse()}, Withheld.INTERRUPTED),
        ({"midway": lambda bench: bench.gate.handle(Interrupt(Reason.PAUSED))}, Withheld.INTERRUPTED),
        ({"midway": lambda bench: bench.gate.handle(End(Reason.STALLED))}, Withheld.INTERRUPTED),
        ({"midway": lambda bench: bench.cue("rest")}, Withheld.NEXT_CUE),
        ({"midway": lambda bench: bench.wait(1.5)}, Withheld.LATE),
    ],
)
def test_a_trial_is_not_stimulated(trial, withheld, bench):
    assert (bench.trial(**trial), bench.device.pulses) == (withheld, [])


@pytest.mark.parametrize(
    ("card", "withheld"),
    [
        ({"verdict": "confounded"}, Withheld.MAY_READ_GAZE),
        ({"random_weights": True}, Withheld.NOT_REAL_WEIGHTS),
        ({"simulated": True}, Withheld.NOT_REAL_WEIGHTS),
        ({"verdict": "chance"}, None),
    ],
)
def test_only_an_unsafe_decoder_is_an_obstacle_and_not_an_unlucky_one(card, withheld, tmp_path):
    assert Bench(tmp_path, card).trial() == withheld


def test_the_refractory_period_and_the_cap_hold(tmp_path):
    bench = Bench(tmp_path, cap=2, refractory_s=6)
    assert [bench.trial() for _ in range(5)] == [None, Withheld.REFRACTORY, Withheld.REFRACTORY, None, Withheld.CAP]


def test_each_of_many_cues_that_are_announced_ahead_gets_its_row(bench):
    cues = [bench.cue(["right", "rest"][number % 2], in_s=8 * number) for number in range(24)]
    for cue in cues:
        bench.source.stamp_s = cue.time_s + 2.5
        bench.rule(cue)
    with (bench.folder / "triggers.csv").open(newline="") as file:
        assert [bool(row["trigger"]) for row in csv.DictReader(file)] == [True, False] * 12


@pytest.mark.parametrize(("c3_uv", "reason"), [(np.nan, "nan"), (187_500.0, "railed"), (0.0, "flat")])
def test_a_fault_during_a_pulse_stops_it_once(c3_uv, reason, bench):
    bench.trial()
    bench.wait(1, c3_uv)
    ((time_s, why),) = bench.device.stops
    assert (why, bench.gate.stimulating) == (reason, False)
    assert time_s <= 3.5 + 0.25


def test_an_electrode_that_was_dead_before_the_pulse_does_not_stop_it(bench):
    bench.trial(c3_uv=0.0)
    bench.wait(1, c3_uv=0.0)
    assert bench.gate.stimulating


def test_a_pulse_stops_when_rest_is_cued(bench):
    bench.trial()
    bench.cue("rest", in_s=1)
    bench.wait(2)
    assert bench.device.stops == [(4.5, "next_cue")]


def test_a_test_pulse_needs_no_arming_but_keeps_the_refractory_period(bench):
    bench.gate.disarm()
    bench.gate.test_pulse()
    with pytest.raises(UserError, match="too recent"):
        bench.gate.test_pulse()
    bench.wait(9)
    bench.device.listening = False
    with pytest.raises(UserError, match="listening"):
        bench.gate.test_pulse()
    assert (len(bench.device.pulses), bench.gate.stimulations) == (1, 0)


@pytest.mark.parametrize(("pause_s", "is_armed"), [(9, True), (11, False)])
def test_pause_longer_than_timeout_disarms_however_often_it_is_repeated(pause_s, is_armed, tmp_path):
    bench = Bench(tmp_path, pause_timeout_s=10)
    for _ in range(pause_s):
        bench.gate.pause()
        bench.wait(1)
    assert (bench.gate.armed, "pause was long" in bench.gate.disarmed_because) == (is_armed, not is_armed)
    bench.gate.resume()
    bench.wait(11)
    assert bench.gate.armed == is_armed


def test_missing_window_heartbeat_stops_an_unarmed_test_pulse(bench):
    bench.gate.disarm()
    bench.gate.requires_heartbeat = True
    bench.gate.test_pulse()
    bench.wait(3)
    assert bench.device.stops[1:] == [(2.125, "window_timeout")]
