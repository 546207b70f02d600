"""Writing results so that nothing is overwritten or half-written, and reading them back."""

import csv
import io
import json
import os
import re
import secrets
import threading
import time
import tomllib
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TextIO, TypeVar

from pydantic import BaseModel, ValidationError

from bci_models.base import UserError

if TYPE_CHECKING:
    import pandas as pd

RUNS = Path("runs")
PARTIAL_SUFFIX = ".partial"
REPLACE_TIMEOUT_S = 5.0
M = TypeVar("M", bound=BaseModel)


def require_unused(out: Path | None) -> None:
    """Refuse an `--out` that already holds something."""
    if out and out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UserError(f"{out} already holds something, and nothing is overwritten. Choose another --out.")


def new_folder(out: Path | None, label: str, parent: Path = RUNS) -> Path:
    """A folder for results, which only its owner can read: `out` if it is new or empty, or a dated one in `parent`."""
    if out is not None:
        require_unused(out)
        out.mkdir(parents=True, exist_ok=True, mode=0o700)
        out.chmod(0o700)
        return out
    parent.mkdir(parents=True, exist_ok=True)
    safe_label = re.sub(r"[^A-Za-z0-9_-]+", "_", label)[:80]
    stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{safe_label}"
    folder = parent / stem
    for attempt in count(2):
        try:
            folder.mkdir(mode=0o700)
            break
        except FileExistsError:
            folder = parent / f"{stem}-{attempt}"
    return folder


def cannot_record(folder: Path, error: OSError) -> UserError:
    """The error for a session whose files can't be written."""
    return UserError(
        f"The session stopped because it can't be written to {folder} ({error.strerror}). Is the disk full? "
        "What was recorded is safe. Free some space, and start again."
    )


def replace_path(source: Path, target: Path) -> None:
    """Rename a file or directory as `os.replace` does, and retry for up to `REPLACE_TIMEOUT_S` while that is denied.

    Windows denies it while any process, such as a virus scanner, has `target` or a file under `source` open.
    """
    deadline_s = time.monotonic() + REPLACE_TIMEOUT_S
    while True:
        try:
            return os.replace(source, target)
        except PermissionError:
            if time.monotonic() > deadline_s:
                raise
            time.sleep(0.02)


@contextmanager
def open_atomic(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Open a temporary file with the permissions `mode`. It replaces `path` on success, and is deleted on an error.

    Each writer has its own. One that a killed process leaves is visible, and ends in `PARTIAL_SUFFIX`.
    """
    temporary_path = path.with_name(f"{path.name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    try:
        with open(temporary_path, "xb", opener=partial(os.open, mode=mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        replace_path(temporary_path, path)
    except OSError as error:
        if error.filename in (None, str(temporary_path)):
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def write_whole(path: Path, content: str | bytes) -> None:
    """Write a file so that it appears complete or not at all."""
    with open_atomic(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, content: BaseModel | Mapping[str, object]) -> None:
    """Write a model or plain data as a whole JSON file."""
    plain = content.model_dump(mode="json") if isinstance(content, BaseModel) else content
    write_whole(path, json.dumps(plain, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_json(path: Path, model: type[M]) -> M:
    """Read a stored JSON file, and name it if it is damaged or of a newer format."""
    try:
        return model.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        if any(problem["loc"] == ("format",) for problem in error.errors()):
            raise UserError(f"{path} is in a newer format. Upgrade bci-stream-decoder.") from error
        raise UserError(f"{path} is damaged ({first_problem(error)}). Restore it from a copy.") from error


def first_problem(error: ValidationError) -> str:
    """The first thing that is wrong, as `key: problem`."""
    problem = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))


def as_text(cell: str) -> str:
    """A CSV cell that a spreadsheet won't run as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_table(path: Path, table: "pd.DataFrame") -> None:
    """Write a whole CSV file in which text stays text."""
    write_whole(path, table.map(lambda cell: as_text(cell) if isinstance(cell, str) else cell).to_csv(index=False))


class CsvLog:
    """A CSV file that each row reaches at once. Any thread may call it.

    It stays open until `close`, so that a spreadsheet on Windows can't lock it. A later row opens it only briefly.
    """

    def __init__(self, path: Path, *header: str) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._file = self._open_file()
        weakref.finalize(self, self._file.close)  # for a session that is created and never run
        self.add(*header)

    def add(self, *cells: object) -> None:
        """Append one row."""
        line = io.StringIO()
        csv.writer(line).writerow([as_text(cell) if isinstance(cell, str) else cell for cell in cells])
        unwritten = line.getvalue().encode()
        with self._lock, self._open_file() if self._file.closed else nullcontext(self._file) as file:
            while unwritten:
                unwritten = unwritten[file.write(unwritten) :]

    def close(self) -> None:
        """Close the file, so that Windows lets its directory be renamed or deleted."""
        with self._lock:
            self._file.close()

    def _open_file(self) -> io.FileIO:
        return io.FileIO(self._path, "a", opener=partial(os.open, mode=0o600))


def caveats(simulated: bool, random_weights: bool) -> str:
    """The label that every output carries when its figures say nothing about real decoding."""
    labels = {"SIMULATED DATA": simulated, "RANDOM WEIGHTS": random_weights}
    return "; ".join(label for label, applies in labels.items() if applies)


def preset_or_file(name: str, presets: Path, what: str) -> Path:
    """The TOML file of that name in the folder `presets`, or else the user's own file."""
    known = {path.stem: path for path in sorted(presets.glob("*.toml"))}
    path = known.get(name.lower(), Path(name))
    if not path.is_file():
        raise UserError(f"There is no {what} {name!r}. Give a TOML file, or one of {', '.join(known)}.")
    return path


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """A file of text that a user wrote, open for reading."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_text(path: Path) -> str:
    """The text of a file that a user wrote."""
    with open_text(path) as file:
        return file.read()


def read_toml(path: Path) -> dict[str, Any]:
    """The keys and values of a TOML file that a user wrote."""
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not TOML: {error}.") from error


def settings(path: Path, model: type[M], content: dict[str, Any]) -> M:
    """What a user wrote in that file, checked."""
    try:
        return model.model_validate(content)
    except ValidationError as error:
        raise UserError(f"{path}: {first_problem(error)}. Correct or remove that key.") from error


def our_version() -> str:
    """The version of this package, which each session stores."""
    return metadata.version("bci-stream-decoder")
