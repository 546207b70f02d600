"""A text table that has been read, and its columns as numbers or as words."""

import re
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from bci_models.base import Array, UserError
from bci_stream.recordings.text_rows import NUMBER, SAMPLED_LINES, lines_of


@dataclass(frozen=True)
class Table:
    """A text table: the text above it, its header (empty if it has none), and its cells by column number.

    A row of units below the header becomes part of it, as in `C3 (uV)`. `first_line` is the first row's line.
    """

    path: Path
    title: str
    header: list[str]
    cells: pd.DataFrame
    first_line: int
    separator: str

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def n_columns(self) -> int:
        """How many cells each row has."""
        return self.cells.shape[1]

    def find(self, *patterns: str) -> int | None:
        """The first column whose name matches the first pattern that any does, in any case."""
        for pattern in patterns:
            for column, name in enumerate(self.header):
                if re.fullmatch(pattern, name, re.IGNORECASE):
                    return column
        return None

    def texts(self, column: int, rows: Array | slice = slice(None)) -> list[str]:
        """A column's cells as text. An empty cell is an empty string."""
        codes, values = pd.factorize(self.cells[column].iloc[rows])
        texts = np.array([*(str(value).strip().removesuffix(".0") for value in values), ""], object)
        return list(texts[codes])

    def numbers(self, column: int, required: bool = False) -> Array:
        """A column's cells as numbers. An empty cell is NaN, unless a number is `required`."""
        cells = self.cells[column]
        is_wrong = np.zeros(len(cells), bool)
        if self.is_text(column):
            texts = pd.Series(self.texts(column))
            cells = pd.to_numeric(texts, errors="coerce")
            is_wrong = (cells.isna() & ~texts.str.lower().isin(["", "nan", "n/a", "na"])).to_numpy()
        numbers: Array = cells.to_numpy(float)
        if required:
            is_wrong = ~np.isfinite(numbers)
        if is_wrong.any():
            row = int(is_wrong.argmax())
            cell = self.texts(column)[row][:40]
            raise UserError(f"{self.place_of(row)}: {cell!r} is not a number. Correct that cell.")
        return numbers

    def is_text(self, column: int) -> bool:
        """Whether a column holds anything but numbers and empty cells."""
        return not pd.api.types.is_numeric_dtype(self.cells[column])

    def share_of_numbers(self, column: int) -> float:
        """Which share of a column's first filled cells are numbers."""
        texts = [text for text in self.texts(column, slice(SAMPLED_LINES)) if text]
        return sum(bool(NUMBER.fullmatch(text)) for text in texts) / max(1, len(texts))

    def changes(self, *columns: int) -> Array:
        """The first row, and each row in which one of these columns differs from the row above."""
        codes = np.column_stack([pd.factorize(self.cells[column])[0] for column in columns])
        return np.flatnonzero(np.diff(codes, axis=0, prepend=-2).any(axis=1))

    def without_empty(self, pattern: str) -> "Table":
        """The table without the rows that are empty, or say `n/a`, in that column."""
        column = self.find(pattern)
        return self if column is None else replace(self, cells=self.cells.dropna(subset=[column]))

    def place_of(self, row: int) -> str:
        """The file and line of a row, for a message. It reads the file again."""
        lines = lines_of(self.path, self.separator, self.first_line)
        return f"{self.path}, line {next(islice(lines, int(self.cells.index[row]), None)).number}"
