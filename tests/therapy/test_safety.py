"""Automatic pauses, the cap across restarts, the rest after a pulse, and sleep inhibition, in whole sessions."""

import json
import random
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import wakepy

from bci_stream.dsp.events import Chunk, Reason
from bci_stream.recordings.simulation import SimulatedPatient
from bci_stream.therapy.awake import inhibit_sleep
from bci_stream.therapy.driver import Stage
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.presenter import Phase
from bci_stream.therapy.protocol import Protocol
from bci_stream.therapy.pulse_history import count_recent_pulses
from tests.therapy.course import CHUNK, RATE_HZ, SIGNAL, open_fast
from tests.therapy.test_sessions import day, journal


def load_protocol(text):
    Path("mine.toml").write_text(f"intro_s = 0\npractice_trials = 0\n{text}")
    return Protocol.named("mine.toml")


@contextmanager
def open_stepped_session(patient, protocol, is_attended=True):
    """Yield an armed session with our own cues, and a function that advances it by one chunk of EEG."""
    random.seed(0)
    person = SimulatedPatient(6, seed=100, suppression={"right": (0.8, 0.1, 0.1)})
    requested, processed = threading.Semaphore(0), threading.Semaphore(0)
    state = {"gain": 1, "is_open": True}

    def generate_events():
        yield SIGNAL
        first = 0
        while requested.acquire() and state["is_open"]:
            samples_uv = person.samples_uv(CHUNK)
            samples_uv[:, SIGNAL.channels.index("C3")] *= state["gain"]
            yield Chunk(samples_uv, np.arange(first, first + CHUNK) / RATE_HZ)
            first += CHUNK
            processed.release()

    def step(c3_gain=1):
        state["gain"] = c3_gain
        requested.release()
        assert processed.acquire(timeout=60)
        while therapy.tick():
            pass
        therapy.driver.shown()
        scene = therapy.driver.presenter.scene
        imagined = "right" if (scene.phase, scene.label) == (Phase.IMAGERY, "right") else None
        if imagined != state.get("imagined"):
            state["imagined"] = imagined
            person.imagine(imagined)

    therapy = open_fast(patient, generate_events(), own_cues=True, protocol=protocol, arm=True)
    therapy.is_attended = is_attended
    therapy.begin()
    try:
        for _ in range(40):
            step()
        therapy.start_run()
        yield therapy, step
    finally:
        state["is_open"] = False
        requested.release()
        while therapy.driver.stage != Stage.SUMMARY:
            therapy.tick()


def run_trial(therapy, step, is_rejected):
    """Advance to the next decision, with invalid samples during imagery if `is_rejected`."""
    decision_count = len(therapy.driver.decisions)
    while len(therapy.driver.decisions) == decision_count:
        assert therapy.is_running
        is_imagery = therapy.driver.presenter.scene.phase == Phase.IMAGERY
        step(np.nan if is_rejected and is_imagery else 1)
    while therapy.driver.presenter.scene.phase == Phase.IMAGERY:
        step()
    assert bool(therapy.driver.decisions[-1].reason) == is_rejected


@pytest.mark.parametrize("is_attended", [True, False])
def test_three_consecutive_rejections_pause_an_attended_run(patient, is_attended):
    with open_stepped_session(patient, load_protocol(""), is_attended) as (therapy, step):
        for is_rejected in True, True, False, True, True, True:
            run_trial(therapy, step, is_rejected)
        assert therapy.driver.paused == is_attended
        assert ("three trials in a row" in therapy.paused_because) == is_attended
        assert therapy.driver.presenter.progress == (1, 28)  # each rejected trial will be given again
        therapy.resume()
        run_trial(therapy, step, is_rejected=True)
        assert (therapy.is_running, therapy.paused_because) == (True, "")


@pytest.mark.parametrize("timing", ["[trigger]\nduration_s = 4", "rest_s = [1, 1]\ncue_s = 2\nfeedback_s = 1"])
def test_pulse_that_outlasts_the_rest_costs_no_trial_its_baseline(patient, timing):
    with open_stepped_session(patient, load_protocol(timing)) as (therapy, step):
        while len(therapy.driver.decisions) < 14:
            step()
    assert len(therapy.device.pulses) >= 4
    assert [each.reason for each in therapy.driver.decisions[:14]] == [None] * 14
    assert "The rest after a pulse is" in journal(therapy, "learning")[0]["notice"]


def test_long_break_disarms_but_a_long_signal_check_does_not(patient):
    protocol = load_protocol("trials = 2\n[trigger]\npause_timeout_s = 5")  # the check lasts 10 s
    with open_stepped_session(patient, protocol) as (therapy, step):
        while therapy.driver.stage != Stage.BREAK:
            assert therapy.gate.armed
            step()
        for _ in range(24):
            step()
        assert (therapy.gate.armed, "pause was long" in therapy.gate.disarmed_because) == (False, True)
        therapy.start_run()
        step()
        assert therapy.is_running


def test_pulse_that_the_end_of_the_signal_stops_is_in_the_journal(patient):
    with open_stepped_session(patient, load_protocol("")) as (therapy, step):
        while not therapy.gate.stimulating:
            step()
    (entry,) = journal(therapy, "pulse_stopped")
    assert (entry["id"], entry["reason"]) == (therapy.device.pulses[0].id, Reason.STOPPED)


def test_restart_does_not_reset_the_cap(treat, patient):
    def count_pulses(patient, cap):
        protocol = load_protocol(f"[trigger]\ncap = {cap}")
        return len(treat(patient, day(["right"] * 5), protocol=protocol, arm=True).device.pulses)

    assert [count_pulses(patient, cap) for cap in (2, 2, 3)] == [2, 0, 1]
    other_patient = Patient("P02")
    other_patient.create("right")
    assert count_pulses(other_patient, 2) == 2

    first = patient.sessions[0]
    (first / "summary.json").unlink()  # as after a kill
    log = first / "triggers.csv"
    log.write_bytes(b"\xef\xbb\xbf" + log.read_bytes().replace(b",", b";") + b"\0" * 64)
    assert count_recent_pulses(patient, hours=4) == 3
    settings = json.loads((first / "session.json").read_text())
    settings["started"] = (datetime.now(UTC) - timedelta(hours=5)).isoformat()
    (first / "session.json").write_text(json.dumps(settings))
    assert [count_recent_pulses(patient, hours) for hours in (4, 6)] == [1, 3]


def test_session_inhibits_sleep_until_it_ends(treat, patient):
    modes = []
    treat(patient, [SIGNAL, lambda therapy: modes.extend((mode, mode.active) for mode in wakepy.global_modes())])
    ((mode, was_active),) = modes
    assert (mode.name, was_active, bool(mode.active)) == ("keep.presenting", True, False)


def test_inhibit_sleep_warns_and_continues_if_the_system_refuses(monkeypatch, caplog):
    monkeypatch.delenv("WAKEPY_FAKE_SUCCESS")
    monkeypatch.setenv("WAKEPY_FORCE_FAILURE", "1")
    with inhibit_sleep():
        assert "can't be kept awake" in caplog.text
