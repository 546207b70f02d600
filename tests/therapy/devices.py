"""Stimulators for tests: a pseudo-terminal, and one that only keeps what it is told."""

import os
import select
import time

import pytest


def wait_until(condition, timeout_s=60):
    until_s = time.monotonic() + timeout_s
    while not condition():
        assert time.monotonic() < until_s
        time.sleep(0.01)


class Terminal:
    """The device's end of a serial port. `name` is for `--stimulator`."""

    def __init__(self):
        if not hasattr(os, "openpty"):
            pytest.skip("needs a pseudo-terminal")
        self._device, self._port = os.openpty()
        self.path = os.ttyname(self._port)
        self.name = f"serial:{self.path}"
        self._received = b""

    @property
    def received(self):
        while select.select([self._device], [], [], 0)[0]:
            self._received += os.read(self._device, 4096)
        return self._received

    def unplug(self):
        if self._device is not None:
            os.close(self._device)
            os.close(self._port)
            self._device = None


class Listener:
    """Keeps the pulses, and the time and reason of each stop."""

    name = "listener"
    connected = True
    listening = True

    def __init__(self, now_s):
        self.now_s = now_s
        self.pulses = []
        self.stops = []

    def connect(self):
        pass

    def pulse(self, pulse):
        self.pulses.append(pulse)
        return True

    def stop(self, reason):
        self.stops.append((self.now_s(), reason))

    def heartbeat(self, armed):
        pass

    def close(self):
        pass
