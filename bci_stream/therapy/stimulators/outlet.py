"""Triggers as messages on a station's LSL outlet. docs/triggers.md describes them."""

import time
from dataclasses import asdict

import pylsl

from bci_models.base import UserError
from bci_stream.lsl.discovery import SCAN_S
from bci_stream.lsl.outlet import JsonOutlet
from bci_stream.source.streams import TRIGGERS_TYPE
from bci_stream.therapy.stimulators.interface import Pulse


class OutletStimulator:
    """A `Stimulator` for the programs that read the outlet of that name. Only one session at a time can have it."""

    def __init__(self, name: str, session_id: str) -> None:
        self.name = name
        self._session_id = session_id
        self._outlet: JsonOutlet | None = None
        self._namesakes = pylsl.ContinuousResolver("name", name)
        self._scanned_s = time.monotonic() + SCAN_S

    @property
    def connected(self) -> bool:
        """Whether the outlet is open, and the only one of its name. Another may have opened at the same moment."""
        return self._outlet is not None and not self._rivals()

    @property
    def listening(self) -> bool:
        """Whether any program reads the outlet."""
        outlet = self._outlet
        return outlet is not None and outlet.has_consumers

    def connect(self) -> None:
        """Open the outlet, unless another session on the network has one of the same name."""
        time.sleep(max(0.0, self._scanned_s - time.monotonic()))
        for rival in self._rivals():
            raise UserError(
                f"Another session, on {rival.hostname()}, has the outlet {self.name}. "
                "End that session, or give each room its own station."
            )
        self._outlet = self._outlet or JsonOutlet(self.name, TRIGGERS_TYPE, self._session_id)

    def pulse(self, pulse: Pulse) -> bool:
        """Send a `trigger` message, and return whether any program reads it."""
        is_listening = self.listening
        self._send("trigger", **asdict(pulse))
        return is_listening

    def stop(self, reason: str) -> None:
        """Send a `stop` message."""
        self._send("stop", reason=reason)

    def heartbeat(self, armed: bool) -> None:
        """Send a `heartbeat` message."""
        self._send("heartbeat", armed=armed)

    def close(self) -> None:
        """Close the outlet, which frees the station."""
        outlet = self._outlet
        self._outlet = None
        del self._namesakes
        if outlet:
            outlet.close()

    def _rivals(self) -> list[pylsl.StreamInfo]:
        return [other for other in self._namesakes.results() if other.source_id() != self._session_id]

    def _send(self, kind: str, **fields: object) -> None:
        outlet = self._outlet
        if outlet:
            outlet.send({"type": kind, "session": self._session_id} | fields)
