"""The kinds of device that `--stimulator KIND:ADDRESS` can name."""

from collections.abc import Callable

from bci_models.base import UserError
from bci_stream.therapy.protocol import Protocol
from bci_stream.therapy.stimulators.interface import Stimulator
from bci_stream.therapy.stimulators.serial_port import SerialStimulator
from bci_stream.therapy.stimulators.trigger_box import TriggerBox

KINDS: dict[str, Callable[[str, Protocol], Stimulator]] = {
    "serial": lambda name, protocol: SerialStimulator(name, protocol.serial),
    "triggerbox": lambda name, protocol: TriggerBox(name, protocol.serial),
}


def stimulator_named(name: str, protocol: Protocol) -> Stimulator:
    """The stimulator that a name such as `serial:COM3` means. It is not connected yet."""
    kind, _, address = name.partition(":")
    if kind not in KINDS or not address:
        raise UserError(
            f"--stimulator can't be {name!r}. Give serial:PORT for a device that reads commands, such as serial:COM3, "
            "triggerbox:PORT for a box that puts each byte on its output lines, or none."
        )
    return KINDS[kind](name, protocol)
