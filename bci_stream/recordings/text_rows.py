"""A text table's lines and cells, whatever separates them, and the faults in its rows."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd

from bci_models.base import UserError
from bci_stream.storage import open_text

SAMPLED_LINES = 200
NUMBER = re.compile(r"(?i)[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan")
BLANK = " \t,;"  # spreadsheets save an empty row as its separators
_PIECE_BYTES = 2**18
_SPACES = r"\s+"


class Line(NamedTuple):
    """A line of a file, and its number from 1."""

    number: int
    text: str


class _Rows(io.StringIO):
    """A table's rows as pandas takes them, a piece at a time: with decimal points and ordinary spaces."""

    def __init__(self, file: TextIO, first_line: int, separator: str) -> None:
        super().__init__()
        self._file = file
        self._separator = separator
        self.has_quotes = False
        for _ in range(first_line - 1):
            file.readline()

    def read(self, size: int | None = -1) -> str:
        text = self._file.read(size or -1).replace("\xa0", " ")
        self.has_quotes |= '"' in text
        return text if self._separator == "," else text.replace(",", ".")


def lines_of(path: Path, separator: str, first_line: int = 1) -> Iterator[Line]:
    """The lines that aren't blank, from that one on."""
    with open_text(path) as file:
        for number, text in islice(enumerate(file, start=1), first_line - 1, None):
            if separator in text or not text.isspace():
                yield Line(number, text.rstrip("\n").replace("\xa0", " "))


def separator_of(path: Path) -> str:
    """The tab, semicolon or comma that most lines have, or else spaces. Beside any but the comma, a comma is decimal.

    It is judged by the last lines, since a title may come first.
    """
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _PIECE_BYTES))
        lines = [line for line in file.read().splitlines() if line.strip()][-SAMPLED_LINES:]
    for sign in "\t;,":
        if 2 * sum(sign.encode() in line for line in lines) >= len(lines):
            return sign
    return _SPACES


def cells_of(line: str, separator: str) -> list[str]:
    """One line's cells, without the spaces around them."""
    if separator == _SPACES:
        line = " ".join(line.split())
        separator = " "
    if '"' not in line:
        return [cell.strip() for cell in line.split(separator)]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def read_cells(path: Path, first_line: int, separator: str, width: int) -> pd.DataFrame:
    """pandas reads the rows. They are gone through one by one only if it shows signs of a faulty one."""
    # It fills a short row with NaN, and lets a quotation run over several lines. It reads in pieces, and only warns
    # if a column is numbers in one piece and text in the next.
    with (
        suppress(ValueError, pd.errors.DtypeWarning),
        warnings.catch_warnings(action="error", category=pd.errors.DtypeWarning),
    ):
        read = _read_plain if _is_plain(path, separator) else _read_csv
        cells, has_quotes = read(path, first_line, separator)
        may_be_short = cells.iloc[:, -1].hasnans
        is_short = may_be_short and _count_separators(path, first_line, separator) != len(cells) * (width - 1)
        if cells.shape[1] == width and not (is_short or has_quotes):
            return cells
    n_rows = _count_rows(path, first_line, separator, width)
    try:
        cells, _ = _read_csv(path, first_line, separator, usecols=range(width), skipinitialspace=True, low_memory=False)
    except ValueError as error:
        raise UserError(f"{path} is not a table ({str(error).strip()}). Save it as plain CSV.") from error
    if cells.shape != (n_rows, width):
        raise UserError(f"{path} has a quotation mark that isn't closed on its line. Remove it.")
    return cells


def _is_plain(path: Path, separator: str) -> bool:
    """Whether it has nothing that `_Rows` would change or note, and no line that ends in a carriage return alone."""
    signs = b'"\xa0' if separator == "," else b'"\xa0,'
    with path.open("rb") as file:
        for piece in iter(partial(file.read, _PIECE_BYTES), b""):
            if any(sign in piece for sign in signs):
                return False
            if b"\r" in piece:
                values = np.frombuffer(piece + file.peek(1)[:1], np.uint8)
                if ((values[:-1] == ord("\r")) & (values[1:] != ord("\n"))).any():
                    return False
    return True


def _read_plain(path: Path, first_line: int, separator: str) -> tuple[pd.DataFrame, bool]:
    """What `_read_csv` gives, but several times as fast: pandas reads on all cores only if it opens the file itself."""
    return pd.read_csv(path.absolute(), sep=separator, header=None, skiprows=first_line - 1), False


def _read_csv(path: Path, first_line: int, separator: str, **options: Any) -> tuple[pd.DataFrame, bool]:
    """The cells, and whether any is quoted."""
    with open_text(path) as file:
        rows = _Rows(file, first_line, separator)
        return pd.read_csv(rows, sep=separator, header=None, **options), rows.has_quotes


def _count_separators(path: Path, first_line: int, separator: str) -> int:
    with open_text(path) as file:
        rows = _Rows(file, first_line, separator)
        return sum(piece.count(separator) for piece in iter(partial(rows.read, _PIECE_BYTES), ""))


def _count_rows(path: Path, first_line: int, separator: str, width: int) -> int:
    """How many rows there are. One of another width is an error, unless it is empty."""
    n_rows = 0
    for number, text in lines_of(path, separator, first_line):
        n_rows += 1
        if text.count(separator) + 1 == width or not text.strip(BLANK):
            continue
        found = len(cells_of(text, separator))
        if found != width:
            raise UserError(
                f"{path}, line {number}: expected {width} columns, but found {found}. Keep one header line and the "
                "rows, and nothing below them."
            )
    return n_rows
