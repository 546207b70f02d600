"""The station: the name of one treatment place, which keeps its triggers apart from those of other rooms."""

import re
import socket
from pathlib import Path

from bci_models.base import UserError
from bci_stream import storage
from bci_stream.therapy.patients import root

SIMULATED = "simulated"
_in_use: dict[Path, str] = {}


def current_station() -> str:
    """The station that was last chosen on this computer, or else the computer's name.

    A program that is running keeps its own, whatever another program on this computer chooses later.
    """
    file = _file()
    if file not in _in_use:
        _in_use[file] = _checked(storage.read_text(file)) if file.exists() else _computer()
    return _in_use[file]


def remember_station(name: str) -> None:
    """Make that the station of this program, and of those that start later on this computer."""
    name = _checked(name)
    _file().parent.mkdir(parents=True, exist_ok=True)
    storage.write_whole(_file(), name)
    _in_use[_file()] = name


def outlet_name(station: str, simulated: bool) -> str:
    """The name of a station's outlet of triggers. A rehearsal has its own, so that no real device follows it."""
    name = f"bci-triggers-{_checked(station)}"
    return f"{name}-{SIMULATED}" if simulated else name


def _checked(name: str) -> str:
    name = name.strip()
    if not re.fullmatch(r"[\w.-]{1,64}", name) or name.endswith(SIMULATED):
        raise UserError(
            f"{name!r} can't be a station. Use up to 64 letters, digits, dots and hyphens that don't end "
            f"in {SIMULATED!r}."
        )
    return name


def _computer() -> str:
    return re.sub(r"[^\w-]", "-", socket.gethostname().partition(".")[0])


def _file() -> Path:
    """Several computers may share one folder of patients, so each has a file of its own."""
    return root().with_name(f"station-of-{_computer()}.txt")
