"""A real serial port and real LSL outlets."""

import re
import subprocess
import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import pytest

from bci_models.base import UserError
from bci_stream.therapy.protocol import Protocol
from bci_stream.therapy.station import current_station, outlet_name, remember_station
from bci_stream.therapy.stimulators.interface import Pulse
from bci_stream.therapy.stimulators.kinds import stimulator_named
from bci_stream.therapy.stimulators.outlet import OutletStimulator
from tests.conftest import ROOT
from tests.therapy.devices import wait_until

PULSE = Pulse("a", "right", duration_s=2.0, expiry_s=60, onset_s=1.0)
MANUAL = (ROOT / "docs/triggers.md").read_text(encoding="utf-8")


def example(language):
    return re.search(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)[1]


@pytest.mark.parametrize(
    ("protocol", "expected"),
    [("[serial]", b"H\nT2000\nS\n"), (example("toml"), b"\x01\x07\xd0\x00")],
    ids=["ours", "own"],
)
def test_a_port_gets_each_pulse_with_its_duration_and_none_that_has_expired(protocol, expected, terminal):
    Path("mine.toml").write_text(protocol.replace("[serial]", "[serial]\nstartup_s = 0"))
    with closing(stimulator_named(terminal.name, Protocol.named("mine.toml"))) as stimulator:
        assert not stimulator.pulse(PULSE)
        stimulator.connect()
        stimulator.heartbeat(armed=True)
        assert not stimulator.pulse(replace(PULSE, expiry_s=-1))
        assert stimulator.pulse(PULSE)
        stimulator.stop("paused")
    wait_until(lambda: len(terminal.received) >= len(expected))
    assert terminal.received == expected


def test_a_port_has_one_session_and_its_loss_is_noticed(terminal):
    first = stimulator_named(terminal.name, Protocol.named())
    first.connect()
    with pytest.raises(UserError, match="any other program"):
        stimulator_named(terminal.name, Protocol.named()).connect()
    wait_until(lambda: first.listening)
    terminal.unplug()
    first.heartbeat(armed=True)
    wait_until(lambda: not first.connected)
    with pytest.raises(UserError, match="Plug it in"):
        first.connect()


def test_a_device_that_stops_reading_holds_nothing_up_and_counts_as_lost(terminal):
    stimulator = stimulator_named(terminal.name, Protocol.named())
    stimulator.connect()
    wait_until(lambda: stimulator.listening)
    assert not all(stimulator.pulse(PULSE) for _ in range(20_000))
    wait_until(lambda: not stimulator.connected)


@pytest.mark.parametrize("name", ["COM3", "serial:", "usb:1", "triggerbox:"])
def test_an_unknown_stimulator_is_refused(name):
    with pytest.raises(UserError, match="serial:COM3"):
        stimulator_named(name, Protocol.named())


def test_the_station_is_remembered_and_can_never_be_a_rehearsals():
    assert outlet_name(current_station(), simulated=False).startswith("bci-triggers-")
    remember_station("phòng-1")
    for name in "", "simulated", "room1-simulated", "a' or name='b":
        with pytest.raises(UserError, match="can't be a station"):
            remember_station(name)
    assert outlet_name(current_station(), simulated=True) == "bci-triggers-phòng-1-simulated"


def test_a_running_program_keeps_its_station_when_another_chooses_one():
    remember_station("room1")
    other = "from bci_stream.therapy.station import *; print(current_station()); remember_station('room2')"
    assert subprocess.check_output([sys.executable, "-c", other], text=True).strip() == "room1"
    assert current_station() == "room1"


def test_a_second_session_cannot_have_the_same_station():
    with closing(OutletStimulator("bci-triggers-a", "first")) as first:
        first.connect()
        with closing(OutletStimulator("bci-triggers-a", "second")) as second:
            wait_until(second._namesakes.results)
            with pytest.raises(UserError, match="its own station"):
                second.connect()
            first.connect()
            assert (first.connected, second.connected) == (True, False)


def test_sessions_that_take_a_station_at_the_same_moment_both_lose_it():
    first, second = (OutletStimulator("bci-triggers-b", session) for session in "12")
    with closing(first), closing(second):
        first.connect()
        with patch.object(second, "_rivals", list):  # it has not seen the first yet
            second.connect()
        wait_until(lambda: not (first.connected or second.connected))
        with pytest.raises(UserError, match="its own station"):
            first.connect()


def test_the_documented_consumer_obeys_its_own_station_and_switches_off_on_stop_and_on_silence():
    long_pulse = replace(PULSE, duration_s=600)
    command = sys.executable, "-uc", example("python"), "room1", "right"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as consumer, ExitStack() as held:
        held.callback(consumer.kill)
        rooms = [OutletStimulator(outlet_name(name, simulated=False), name) for name in ("room1", "room2")]
        for room in rooms:
            held.enter_context(closing(room)).connect()
        ours, theirs = rooms
        wait_until(lambda: ours.listening)
        theirs.pulse(replace(long_pulse, id="theirs"))
        ours.pulse(replace(long_pulse, id="old", expiry_s=-1))
        ours.pulse(long_pulse)
        ours.stop("paused")
        ours.pulse(replace(long_pulse, id="b"))
        assert [consumer.stdout.readline().strip() for _ in range(4)] == ["on", "off", "on", "off"]
        assert not theirs.listening
