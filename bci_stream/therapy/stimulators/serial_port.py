"""Triggers as commands on a serial port, for a device that times its own pulses."""

from bci_stream.therapy.stimulators.interface import Pulse
from bci_stream.therapy.stimulators.port import PortConnection


class SerialStimulator(PortConnection):
    """A `Stimulator` for a name such as `serial:COM3`. It writes the protocol's `pulse`, `stop` and `heartbeat`."""

    def pulse(self, pulse: Pulse) -> bool:
        """Write the command for a pulse, which holds its duration."""
        return self._send_pulse(self._settings.pulse_of(pulse.duration_s), pulse.expiry_s)

    def stop(self, reason: str) -> None:
        """Write the command to stop."""
        self._send_command(self._settings.stop.encode("latin-1"))

    def heartbeat(self, armed: bool) -> None:
        """Write the heartbeat."""
        self._send_command(self._settings.heartbeat.encode("latin-1"))
