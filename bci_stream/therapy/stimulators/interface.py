"""What the gate asks of a stimulator."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Pulse:
    """A command to stimulate one side for `duration_s`. It is void if it can't start within `expiry_s`.

    `onset_s` is the start of the trial's imagery, as in `decisions.csv`. A pulse without a cue has none.
    """

    id: str
    side: str
    duration_s: float
    expiry_s: float
    onset_s: float | None


class Stimulator(Protocol):
    """A way to a device. Until it is connected, it sends nothing.

    `connect` and `close` may wait, and `pulse` until its write ends. The rest never waits.
    """

    name: str

    @property
    def connected(self) -> bool:
        """Whether the way is open. When this turns false, the gate disarms."""

    @property
    def listening(self) -> bool:
        """Whether a command would reach anything."""

    def connect(self) -> None:
        """Open the way, unless it is open. A `UserError` says why that can't be done."""

    def pulse(self, pulse: Pulse) -> bool:
        """Stimulate for the pulse's duration, and return whether the command was sent. If not, it never will be."""

    def stop(self, reason: str) -> None:
        """End any pulse at once."""

    def heartbeat(self, armed: bool) -> None:
        """Say that the session is alive and that EEG is arriving."""

    def close(self) -> None:
        """Deliver what is still to be sent, and let go of the device."""
