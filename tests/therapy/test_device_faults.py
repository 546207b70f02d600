"""Trigger boxes, boards that reset or reply, and pulses that can't be written, on a pseudo-terminal."""

import csv
import os
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace

import pytest

from bci_models.base import UserError
from bci_stream.dsp.events import End, Reason
from bci_stream.therapy.protocol import Protocol
from bci_stream.therapy.rulings import Withheld
from bci_stream.therapy.stimulators.kinds import stimulator_named
from bci_stream.therapy.stimulators.port import WRITE_TIMEOUT_S
from tests.therapy.course import SIGNAL
from tests.therapy.devices import wait_until
from tests.therapy.test_gate import Bench
from tests.therapy.test_stimulators import PULSE

LONG_PULSE = replace(PULSE, duration_s=600)
LINUX_TIOCGEXCL = 0x80045440


def open_stimulator(terminal, kind="serial", startup_s=0, **settings):
    standard = Protocol.named()
    serial = standard.serial.model_copy(update=settings | {"startup_s": startup_s})
    stimulator = stimulator_named(f"{kind}:{terminal.path}", standard.model_copy(update={"serial": serial}))
    stimulator.connect()
    return closing(stimulator)


def build_bench(directory, stimulator):
    """An armed gate whose patient is on `stimulator`. Its `device` stands for the station's outlet."""
    bench = Bench(directory)
    bench.gate._stimulators.append(stimulator)
    return bench


def test_trigger_box_gets_only_zeros_while_unarmed(terminal, tmp_path):
    with open_stimulator(terminal, "triggerbox") as box:
        bench = build_bench(tmp_path, box)
        bench.gate.disarm()
        assert bench.trial() == Withheld.NOT_ARMED
    assert set(terminal.received) == {0}


def test_trigger_box_holds_its_code_for_the_duration(terminal):
    with open_stimulator(terminal, "triggerbox", code=8) as box:
        started_s = time.monotonic()
        assert box.pulse(replace(PULSE, duration_s=0.3))
        box.heartbeat(armed=True)
        wait_until(lambda: terminal.received.lstrip(b"\0") == b"\x08\0")
        assert time.monotonic() - started_s >= 0.3


@pytest.mark.parametrize("end_pulse", [lambda box: box.stop("paused"), lambda box: box.close()], ids=["stop", "close"])
def test_trigger_box_gets_zero_when_a_pulse_is_ended_early(terminal, end_pulse):
    with open_stimulator(terminal, "triggerbox") as box:
        assert box.pulse(LONG_PULSE)
        wait_until(lambda: terminal.received.endswith(b"\x01"))
        end_pulse(box)
        wait_until(lambda: terminal.received.lstrip(b"\0") == b"\x01\0")


def test_trigger_box_that_stalls_during_a_pulse_gets_zero_when_it_recovers(terminal):
    import termios

    with open_stimulator(terminal, "triggerbox") as box:
        assert box.pulse(LONG_PULSE)
        wait_until(lambda: terminal.received.endswith(b"\x01"))
        termios.tcflow(terminal._port, termios.TCOOFF)
        box.stop("paused")
        wait_until(lambda: not box.connected)
        time.sleep(1.5 * WRITE_TIMEOUT_S)  # so that the first retry fails too
        termios.tcflow(terminal._port, termios.TCOON)
        wait_until(lambda: terminal.received.lstrip(b"\0") == b"\x01\0")
        assert not box.connected
        box.connect()
        assert box.pulse(LONG_PULSE)


def test_trigger_box_that_never_recovers_can_be_closed(terminal):
    import termios

    with open_stimulator(terminal, "triggerbox") as box:
        termios.tcflow(terminal._port, termios.TCOOFF)
        assert not box.pulse(PULSE)
    assert not box._writer.is_alive()


def test_board_gets_nothing_until_it_has_started(terminal, tmp_path):
    opened_s = time.monotonic()
    with open_stimulator(terminal, startup_s=Protocol.named().serial.startup_s) as board:
        bench = build_bench(tmp_path, board)
        with pytest.raises(UserError, match="No stimulator is listening"):
            bench.gate.test_pulse()
        assert (bench.trial(), terminal.received) == (Withheld.NOBODY_LISTENING, b"")
        wait_until(lambda: board.listening)
        assert time.monotonic() - opened_s >= 3
        bench.gate.test_pulse()
        wait_until(lambda: terminal.received == b"T2000\n")


@pytest.mark.parametrize("kind", ["serial", "triggerbox"])
def test_replies_are_drained(terminal, kind):
    os.set_blocking(terminal._device, False)
    byte_counts = []

    def has_written_all_replies():
        with suppress(BlockingIOError):
            byte_counts.append(os.write(terminal._device, b"current_ma=0.00 ok\r\n" * 200))
        return sum(byte_counts) > 200_000

    with open_stimulator(terminal, kind) as board:
        wait_until(has_written_all_replies)
        assert board.pulse(PULSE)


def test_unplugged_trigger_box_is_noticed_without_a_write(terminal):
    with open_stimulator(terminal, "triggerbox") as box:
        wait_until(lambda: terminal.received == b"\0\0")
        terminal.unplug()
        wait_until(lambda: not box.connected)


@pytest.mark.skipif(sys.platform != "linux", reason="reads a Linux terminal flag")
def test_port_is_in_exclusive_mode_while_open(terminal):
    import fcntl

    def is_exclusive():
        return any(fcntl.ioctl(terminal._port, LINUX_TIOCGEXCL, bytes(4)))

    with open_stimulator(terminal):
        assert is_exclusive()
    assert not is_exclusive()


@pytest.mark.parametrize("is_test_pulse", [False, True])
def test_pulse_that_is_not_written_is_not_stimulated(terminal, tmp_path, is_test_pulse):
    import termios

    with open_stimulator(terminal, heartbeat="") as board:
        bench = build_bench(tmp_path, board)
        cue = bench.cue()
        bench.wait(2.5)
        termios.tcflow(terminal._port, termios.TCOOFF)
        if is_test_pulse:
            with pytest.raises(UserError, match="did not take the command"):
                bench.gate.test_pulse()
        else:
            assert bench.rule(cue) == Withheld.NOT_WRITTEN
            with (tmp_path / "triggers.csv").open(newline="") as file:
                assert [(row["trigger"], row["withheld"]) for row in csv.DictReader(file)] == [
                    ("", Withheld.NOT_WRITTEN)
                ]
        termios.tcflow(terminal._port, termios.TCOON)
    assert (bench.gate.stimulations, bench.gate.stimulating, bench.device.pulses) == (0, False, [])
    assert b"T" not in terminal.received


@pytest.mark.parametrize("is_continuation", [True, False])
def test_stall_disarms_unless_the_signal_is_continuous(tmp_path, is_continuation):
    bench = Bench(tmp_path)
    bench.gate.handle(End(Reason.STALLED))
    bench.gate.handle(replace(SIGNAL, is_continuation=is_continuation))
    bench.wait(1)
    assert bench.trial() == (None if is_continuation else Withheld.NOT_ARMED)
