"""The gate under random sequences of arming, faults, pauses and cues, against a model of the documented rules."""

import csv
import math
import random

import numpy as np
import pytest

from bci_models.base import UserError
from bci_stream.dsp.events import End, Interrupt, Reason
from bci_stream.source.interface import Origin, Status
from tests.therapy.course import SIGNAL
from tests.therapy.test_gate import Bench

CAP, DURATION_S, REFRACTORY_S, PAUSE_TIMEOUT_S = 14, 2, 4, 5
WINDOW_TIMEOUT_S = DEADLINE_S = 1
STEP_S = 1 / 8
DECISION_S = 2.5


class GateModel:
    """Applies each action to a real gate and to its own state, which it never reads from the gate."""

    def __init__(self, directory, seed):
        self.bench = Bench(directory, cap=CAP, refractory_s=REFRACTORY_S, pause_timeout_s=PAUSE_TIMEOUT_S)
        self.gate, self.device, self.source = self.bench.gate, self.bench.device, self.bench.source
        self.random = random.Random(seed)
        self.gate.requires_heartbeat = True
        self.pulse_count = self.gate.earlier_pulse_count = self.random.randrange(8)
        self.armed, self.paused, self.frozen = True, False, False
        self.heartbeat_s = self.interrupted_s = self.now_s
        self.fired_s = self.pulse_end_s = self.other_cue_s = -math.inf
        self.pause_start_s = math.inf
        self.expected_stimulation = []
        self.test_pulse_count = 0

    @property
    def now_s(self):
        return self.source.stamp_s

    def expect_stop(self, disarm=False):
        """Expect a stop command for any pulse, and no pulse for a trial that has begun."""
        if self.now_s < self.pulse_end_s:
            assert self.device.stops[-1][0] == self.now_s
        self.expect_pulse_end()
        self.interrupted_s = self.now_s
        self.armed &= not disarm

    def expect_pulse_end(self):
        """A stop command ends the pulse only if the device is listening."""
        if self.device.listening:
            self.pulse_end_s = -math.inf

    def advance(self, duration_s):
        for _ in range(round(duration_s / STEP_S)):
            self.bench.wait(STEP_S)
            is_active = self.now_s < self.pulse_end_s or (self.armed and not self.paused)
            if is_active and self.now_s - self.heartbeat_s > WINDOW_TIMEOUT_S:
                self.expect_stop(disarm=True)
            if self.armed and (self.now_s - self.pause_start_s > PAUSE_TIMEOUT_S or not self.device.connected):
                self.expect_stop(disarm=True)
            if self.other_cue_s >= self.fired_s and self.now_s < self.pulse_end_s:
                assert self.device.stops[-1] == (self.now_s, "next_cue")
                self.expect_pulse_end()
            if not self.frozen:
                self.gate.record_heartbeat()
                self.heartbeat_s = self.now_s
            assert (self.gate.armed, self.gate.stimulating) == (self.armed, self.now_s < self.pulse_end_s)

    def arm(self):
        self.device.connected = True
        self.gate.arm()
        self.armed = True
        if self.paused:
            self.pause_start_s = self.now_s

    def disarm(self):
        self.gate.disarm()
        self.expect_stop(disarm=True)

    def pause(self):
        self.gate.pause()
        self.paused, self.pause_start_s = True, min(self.pause_start_s, self.now_s)
        self.expect_stop()

    def resume(self):
        if self.paused:
            self.gate.resume()
            self.paused, self.pause_start_s, self.interrupted_s = False, math.inf, self.now_s

    def restore_all(self):
        self.device.listening, self.source.origin, self.gate.practising = True, Origin.HEADSET, False
        self.arm()
        self.resume()

    def wait(self):
        self.advance(self.random.choice([0.25, 1, 6]))

    def freeze_window(self):
        self.frozen = True
        self.advance(self.random.choice([0.5, 1.25]))
        self.frozen = False
        self.advance(STEP_S)

    def interrupt_signal(self):
        self.gate.handle(self.random.choice([End(Reason.STALLED), Interrupt(Reason.PAUSED)]))
        self.expect_stop()

    def reconnect_headset(self):
        self.gate.handle(SIGNAL)
        self.expect_stop(disarm=True)
        self.advance(0.5)

    def toggle_marker_stream(self):
        self.source.status = Status(markers_lost=not self.source.status.markers_lost)
        self.bench.wait(STEP_S)
        self.expect_stop(disarm=True)

    def fail_electrode(self):
        self.advance(STEP_S)
        self.bench.wait(STEP_S, c3_uv=np.nan)
        if self.now_s < self.pulse_end_s:
            assert self.device.stops[-1] == (self.now_s, "nan")
        self.expect_pulse_end()
        self.advance(0.5)

    def unplug_stimulator(self):
        self.device.connected = False
        self.advance(STEP_S)

    def close_consumer(self):
        self.device.listening = False

    def substitute_replay(self):
        self.source.origin = Origin.REPLAY

    def start_practice(self):
        self.gate.practising = True

    def cue_other_class(self):
        self.bench.cue(self.random.choice(["left", "rest"]))
        self.other_cue_s = self.now_s
        self.advance(STEP_S)

    def can_deliver(self):
        return self.device.listening and self.source.origin == Origin.HEADSET and self.now_s >= self.next_pulse_s

    @property
    def next_pulse_s(self):
        return self.fired_s + REFRACTORY_S

    def expect_pulse(self):
        self.fired_s, self.pulse_end_s = self.now_s, self.now_s + DURATION_S

    def request_test_pulse(self):
        if not self.can_deliver():
            with pytest.raises(UserError, match="no test pulse"):
                self.gate.test_pulse()
            return
        self.gate.test_pulse()
        self.test_pulse_count += 1
        self.expect_pulse()
        self.advance(STEP_S)

    def apply_random_action(self):
        faults = [self.disarm, self.pause, self.freeze_window, self.interrupt_signal, self.reconnect_headset]
        faults += [self.toggle_marker_stream, self.fail_electrode, self.unplug_stimulator, self.close_consumer]
        faults += [self.substitute_replay, self.start_practice, self.cue_other_class, self.request_test_pulse]
        self.random.choice([*faults, self.arm, self.resume, self.wait, *[self.restore_all] * 8])()
        self.advance(STEP_S)

    def run_trial(self):
        label = self.random.choices(["right", "left", "rest"], [8, 1, 1])[0]
        defects = [{"reason": Reason.NO_BASELINE}, {"attempt": False}, {"rewarded": False}]
        defect = self.random.choices([{}, *defects], [12, 1, 1, 1])[0]
        cue = self.bench.cue(label)
        if label != "right":
            self.other_cue_s = self.now_s
        self.advance(0.5)
        for _ in range(self.random.choice([0, 0, 1, 2])):
            self.apply_random_action()
        self.advance(max(0, cue.time_s + DECISION_S - self.now_s))
        self.advance(self.random.choices([0, DEADLINE_S, DEADLINE_S + STEP_S], [8, 1, 1])[0])
        is_expected = (
            (label, defect) == ("right", {})
            and (self.armed, self.paused, self.gate.practising) == (True, False, False)
            and self.interrupted_s <= cue.time_s
            and self.other_cue_s < cue.time_s
            and self.now_s - cue.time_s <= DECISION_S + DEADLINE_S
            and self.pulse_count < CAP
            and self.can_deliver()
        )
        assert (self.bench.rule(cue, **defect) is None) == is_expected
        self.expected_stimulation.append(is_expected)
        if is_expected:
            self.pulse_count += 1
            self.expect_pulse()
        elif "reason" in defect:
            self.expect_pulse_end()
        self.advance(STEP_S)


@pytest.mark.parametrize("seed", range(12))
def test_random_sequences_give_exactly_the_pulses_that_the_rules_allow(seed, tmp_path):
    model = GateModel(tmp_path, seed)
    for _ in range(80):
        model.run_trial()
        for _ in range(model.random.randrange(4)):
            model.apply_random_action()
    with (tmp_path / "triggers.csv").open(newline="") as file:
        logged_ids = [row["trigger"] for row in csv.DictReader(file)]
    assert [bool(each) for each in logged_ids] == model.expected_stimulation
    trial_pulses = [pulse for pulse in model.device.pulses if pulse.onset_s is not None]
    assert [pulse.id for pulse in trial_pulses] == [each for each in logged_ids if each] != []
    assert len(model.device.pulses) == len(trial_pulses) + model.test_pulse_count
    assert {(pulse.side, pulse.duration_s) for pulse in model.device.pulses} == {("right", DURATION_S)}
