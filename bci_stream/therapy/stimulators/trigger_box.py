"""Triggers as levels on the output lines of a box that latches each byte."""

from bci_stream.therapy.stimulators.interface import Pulse
from bci_stream.therapy.stimulators.port import PortConnection


class TriggerBox(PortConnection):
    """A `Stimulator` for a name such as `triggerbox:COM3`. It writes only the protocol's `code`, and zero.

    The box has no timer, so its lines stay high if this process is killed during a pulse.
    """

    idle_data = b"\0"

    def pulse(self, pulse: Pulse) -> bool:
        """Write the code, and zero after the pulse's duration."""
        return self._send_pulse(bytes([self._settings.code]), pulse.expiry_s, hold_s=pulse.duration_s)

    def stop(self, reason: str) -> None:
        """Write zero."""
        self._send_command(self.idle_data)

    def heartbeat(self, armed: bool) -> None:
        """Write nothing, since any byte would set the lines."""
