"""Saying why a file can't be read."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mne

from bci_models.base import UserError

# How other libraries say that a file ends too soon. MNE only warns, and reads on.
_CUT_SHORT = (
    r"Number of records|Invalid tag|Incorrect number of samples|could not read bytes|.*truncated|.*ended before"
)
_POINTER = rb"version https://git-lfs|[./]*(git/)?annex/objects/"


def cut_short(path: Path, evidence: str) -> UserError:
    """The error for a file that is truly incomplete."""
    return UserError(f"{path} is cut short ({evidence}). Copy it again from its source.")


def check_present(path: Path) -> None:
    """Refuse a file that is empty, or that only stands for one that was never fetched."""
    if path.is_dir():
        return
    if path.is_symlink() and not path.exists():
        raise UserError(f"{path} is a link to a file that isn't there. Fetch it, for example with `datalad get`.")
    with path.open("rb") as file:
        head = file.read(64)
    if not head:
        raise cut_short(path, "it is empty")
    if re.match(_POINTER, head):
        raise UserError(f"{path} only points to the recording. Fetch that with `git lfs pull` or `datalad get`.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns any failure to read a file into a message that names the file and the cause."""
    try:
        with warnings.catch_warnings(action="ignore"), mne.use_log_level("warning"):
            warnings.filterwarnings("error", _CUT_SHORT)
            yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        raise _explained(path, error) from error


def _explained(path: Path, error: Exception) -> UserError:
    cause = " ".join(str(error).split()) or type(error).__name__
    if isinstance(error, FileNotFoundError):
        return UserError(f"{path} needs a file that is missing ({cause}). Copy all files of the recording together.")
    if isinstance(error, PermissionError):
        return UserError(f"You have no permission to read {error.filename or path}. Ask its owner.")
    if isinstance(error, ImportError):
        return UserError(f"Reading {path} needs another package ({cause[:160]}). Install it with pip.")
    if re.match(_CUT_SHORT, cause):
        return cut_short(path, cause[:160])
    return UserError(
        f"{path} can't be read as a {path.suffix} recording ({cause[:160]}). If the program that wrote it can open "
        "it, export it again as EDF or BrainVision."
    )
