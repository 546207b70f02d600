"""A serial port that one thread writes and drains, so that a stuck device blocks no other thread for long."""

import errno
import math
import queue
import sys
import threading
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field

import serial
from serial.tools import list_ports

from bci_models.base import UserError, log
from bci_stream.therapy.protocol import SerialCommands

WRITE_TIMEOUT_S = 0.5
DRAIN_INTERVAL_S = 0.02
DRAIN_BYTE_COUNT = 65536


def list_serial_ports() -> list[str]:
    """List this computer's serial ports, such as `COM3`."""
    return sorted(port.device for port in list_ports.comports())


@dataclass(frozen=True)
class _Command:
    data: bytes
    deadline_s: float = math.inf
    hold_s: float = math.inf
    is_written: Future[bool] = field(default_factory=Future)


class PortConnection:
    """The connection of a `Stimulator` whose `name` is `KIND:PORT`.

    No command is written for `settings.startup_s` after the port opens, since opening it resets many boards.
    `idle_data` is written when the port opens, after that time, after a command's `hold_s`, and on closing.
    A port that fails, or stops taking bytes, is disconnected, and what was waiting for it is never sent. Only
    `idle_data` is retried, until it is written or `close` is called, so that a device that recovers is switched off.
    """

    idle_data = b""

    def __init__(self, name: str, settings: SerialCommands) -> None:
        self.name = name
        self._settings = settings
        self._commands: queue.SimpleQueue[_Command | None] = queue.SimpleQueue()
        self._writer: threading.Thread | None = None
        self._ready_s = math.inf
        self._is_lost = False
        self._is_closing = False

    @property
    def connected(self) -> bool:
        """Whether the port is open."""
        return self._writer is not None and self._writer.is_alive() and not self._is_lost

    @property
    def listening(self) -> bool:
        """Whether the port is open, and the device has had time to start. Its replies are not interpreted."""
        return self.connected and time.monotonic() >= self._ready_s

    def connect(self) -> None:
        """Open the port, for this session alone."""
        if self.connected:
            return
        self.close()
        device = self.name.partition(":")[2]
        try:
            port = serial.Serial(device, self._settings.baud, timeout=0, write_timeout=WRITE_TIMEOUT_S, exclusive=True)
        except (OSError, ValueError) as error:
            raise UserError(f"The stimulator at {self.name} can't be opened. {_get_advice(error)}") from error
        _set_exclusive_mode(port, True)
        self._commands = queue.SimpleQueue()
        self._is_lost = self._is_closing = False
        self._ready_s = time.monotonic() + self._settings.startup_s
        self._writer = threading.Thread(target=self._serve_port, args=(port,), name="stimulator", daemon=True)
        self._writer.start()

    def close(self) -> None:
        """Write what is waiting, and close the port."""
        if self._writer:
            self._is_closing = True
            self._commands.put(None)
            self._writer.join()

    def _send_command(self, data: bytes) -> None:
        if self.listening:
            self._commands.put(_Command(data))

    def _send_pulse(self, data: bytes, expiry_s: float, hold_s: float = math.inf) -> bool:
        """Wait until `data` is written, and return whether it was. After `expiry_s` no write begins."""
        if not self.listening:
            return False
        command = _Command(data, time.monotonic() + expiry_s, hold_s)
        self._commands.put(command)
        wait([command.is_written], min(expiry_s, WRITE_TIMEOUT_S))
        return not command.is_written.cancel() and command.is_written.result()

    def _serve_port(self, port: serial.Serial) -> None:
        with port:
            try:
                _write_data(port, self.idle_data)
                self._write_commands(port)
            except OSError as error:
                self._is_lost = True
                log.warning("The stimulator at %s was lost (%s).", self.name, error)
                with suppress(Exception):  # a port that has gone raises an error of its system's own
                    port.reset_output_buffer()
            finally:
                with suppress(OSError):
                    self._write_final_idle_data(port)
                _set_exclusive_mode(port, False)

    def _write_final_idle_data(self, port: serial.Serial) -> None:
        while True:
            try:
                return _write_data(port, self.idle_data)
            except serial.SerialTimeoutException:
                if self._is_closing:
                    raise
                port.read(DRAIN_BYTE_COUNT)

    def _write_commands(self, port: serial.Serial) -> None:
        idle_due_s = self._ready_s
        while True:
            port.read(DRAIN_BYTE_COUNT)  # firmware may block once its replies have filled the input buffer
            if time.monotonic() >= idle_due_s:
                idle_due_s = math.inf
                _write_data(port, self.idle_data)
            try:
                command = self._commands.get(timeout=max(0.0, min(DRAIN_INTERVAL_S, idle_due_s - time.monotonic())))
            except queue.Empty:
                continue
            if command is None:
                return
            if _write_command(port, command):
                idle_due_s = time.monotonic() + command.hold_s


def _write_command(port: serial.Serial, command: _Command) -> bool:
    """Write a command unless it is cancelled or has expired, and report the result to whoever waits for it."""
    if not command.is_written.set_running_or_notify_cancel():
        return False
    is_written = False
    try:
        if time.monotonic() < command.deadline_s:
            _write_data(port, command.data)
            is_written = True
    finally:
        command.is_written.set_result(is_written)
    return is_written


def _write_data(port: serial.Serial, data: bytes) -> None:
    """Return once the bytes have left this computer, so that none can wait in a buffer and start a pulse later."""
    deadline_s = time.monotonic() + WRITE_TIMEOUT_S
    port.write(data)
    while port.out_waiting:
        if time.monotonic() > deadline_s:
            raise serial.SerialTimeoutException("it takes no more bytes")
        time.sleep(0.001)


def _set_exclusive_mode(port: serial.Serial, is_exclusive: bool) -> None:
    """Have the kernel refuse other programs. pyserial's lock is only advisory, and Windows is always exclusive."""
    if sys.platform != "win32":
        import fcntl
        import termios

        with suppress(OSError):  # the port has gone
            fcntl.ioctl(port.fileno(), termios.TIOCEXCL if is_exclusive else termios.TIOCNXCL)


def _get_advice(error: OSError | ValueError) -> str:
    """Return what to do about a port that can't be opened."""
    if isinstance(error, ValueError):
        return "It doesn't take the protocol's baud. Correct that."
    if error.errno == errno.EACCES:
        return "Ask whoever looks after this computer to let you use its serial ports."
    ports = ", ".join(list_serial_ports()) or "none"
    return f"Plug it in, and close any other program that uses it. This computer's ports: {ports}."
