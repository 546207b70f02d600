"""The icon on the desktop that opens the list of patients."""

import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

import platformdirs

from bci_models.base import UserError

NAME = "BCI therapy"
ICON = Path(__file__).with_name("icon.png")
_ENTRY = """[Desktop Entry]
Type=Application
Name={name}
Comment=Motor imagery therapy with EEG
Exec={command}
Icon={icon}
Terminal=false
Categories=Science;MedicalSoftware;
"""


def install() -> Path:
    """Put a launcher on this user's desktop, and on Linux in the menu too. Returns the one on the desktop."""
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    program = shutil.which("bci-live", path=folders)
    if not program:
        raise UserError("The program bci-live was not found. Install this package with pip, and try again.")
    desktop = platformdirs.user_desktop_path()
    desktop.mkdir(parents=True, exist_ok=True)
    if sys.platform in ("win32", "darwin"):
        return _link(program, desktop)
    _write_entry(program, platformdirs.user_data_path("applications"))
    return _write_entry(program, desktop)


def _link(program: str, folder: Path) -> Path:
    from PyQt6.QtCore import QFile

    link = folder / (f"{NAME}.lnk" if sys.platform == "win32" else NAME)
    link.unlink(missing_ok=True)
    if not QFile.link(program, str(link)):
        raise UserError(f"{link} could not be made. Make a shortcut to {program} by hand.")
    return link


def _write_entry(program: str, folder: Path) -> Path:
    # An icon doesn't get the terminal's variables, and without them it would open another list of patients.
    variables = [f"{name}={value}" for name, value in os.environ.items() if re.fullmatch(r"BCI_\w+|LSLAPICFG", name)]
    command = " ".join(["env", *map(_quoted, [*variables, program])])
    folder.mkdir(parents=True, exist_ok=True)
    entry = folder / "bci-therapy.desktop"
    entry.write_text(_ENTRY.format(name=NAME, command=command, icon=ICON), encoding="utf-8")
    entry.chmod(0o755)
    return entry


def _quoted(argument: str) -> str:
    """An argument as the Desktop Entry Specification has it: escaped for the command, and again for the file."""
    escaped = re.sub(r'(["`$\\])', r"\\\1", argument)
    return '"' + escaped.replace("\\", "\\\\").replace("%", "%%") + '"'
