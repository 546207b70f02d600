"""Reading a text file as people and spreadsheets save it: finding its title, its header and its first row."""

import re
from dataclasses import replace
from itertools import islice, pairwise, zip_longest
from pathlib import Path

import pandas as pd

from bci_models.base import UserError
from bci_stream.dsp.channels import canonical, is_electrode
from bci_stream.recordings.text_rows import BLANK, NUMBER, SAMPLED_LINES, cells_of, lines_of, read_cells, separator_of
from bci_stream.recordings.text_table import Table
from bci_stream.storage import read_text

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
MAX_BYTES = 2_000_000_000
_UNIT = re.compile(r"(?i)[(\[]?((?:[uµμmn]|micro|milli)?v(?:olts?)?|m?s|sec|seconds)[)\]]?")


def read_integers(path: Path) -> list[int]:
    """The whole numbers of a file that has one on each line. Blank lines are skipped."""
    values = []
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        cell = line.strip(BLANK + "\xa0")
        if not cell:
            continue
        match = re.fullmatch(r'"?(\d{1,12})([.,]0{1,2}|\.0{4,})?"?', cell)
        if not match:
            raise UserError(f"{path}, line {number}: {cell[:40]!r} is not a whole number. Give one on each line.")
        values.append(int(match[1]))
    return values


def read_samples(path: Path) -> Table:
    """A table that is mostly numbers, with or without a header. An empty row amid it is a sample that is missing."""
    head = _Head(path)
    first = next((index for index, row in enumerate(head.rows) if _is_sample(row)), None)
    if first is None:
        raise UserError(f"{path} holds no samples. Check that it is a table of them.")
    if first > 0:
        head.rows[first - 1] = _uncommented(head.rows[first - 1], len(head.rows[first]))
    above = _header_above(head.rows, first)
    if above and _names_units(head.rows[above]):
        above = _header_above(head.rows, above)
    if above is None and _counts_columns(head.rows[first]):
        above = first
        first += 1
    if first == len(head.rows):
        raise UserError(f"{path} holds no samples, only a header. Export it again.")
    table = head.table(above, first)
    cells = table.cells
    return replace(table, cells=cells.loc[: cells.last_valid_index()]) if cells.iloc[-1].isna().all() else table


def read_list(path: Path, key: str, key_words: str) -> Table:
    """A table of events or channels, whose header names a column as the pattern `key` does. Empty rows are skipped.

    `key_words` is what a message calls that column.
    """
    head = _Head(path)
    headers = [index for index, row in enumerate(head.rows) if _is_header(row, key)]
    if not headers:
        raise UserError(f"{path} has no header with {key_words}. Put one just above its rows.")
    above = headers[-1]
    below = [index for index in range(above + 1, len(head.rows)) if any(head.rows[index])]
    first = next((index for index in below if not _names_units(head.rows[index])), None)
    if first is None:
        header = head.rows[above]
        return Table(path, "", header, pd.DataFrame(columns=range(len(header))), 0, head.separator)
    table = head.table(above, first)
    return replace(table, cells=table.cells.dropna(how="all"))


class _Head:
    """The first lines of a table, split into cells, in which its header is looked for."""

    def __init__(self, path: Path) -> None:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(
                f"{path} is larger than {MAX_BYTES / 1e9:g} GB, the limit for text. Split it, or save it as EDF."
            )
        self._path = path
        self.separator = separator_of(path)
        self._lines = list(islice(lines_of(path, self.separator), SAMPLED_LINES))
        self.rows = [cells_of(line.text, self.separator) for line in self._lines]

    def table(self, header_row: int | None, first_row: int) -> Table:
        """The whole table, whose header and first row of values are those rows."""
        header = [] if header_row is None else self.rows[header_row]
        for units in filter(_names_units, self.rows[(header_row or 0) + 1 : first_row]):
            header = [_with_unit(*pair) for pair in zip_longest(header, units[: len(header)], fillvalue="")]
        title = "\n".join(line.text for line in self._lines[: first_row if header_row is None else header_row])
        first_line = self._lines[first_row].number
        cells = read_cells(self._path, first_line, self.separator, len(header or self.rows[first_row]))
        return Table(self._path, title, header, cells, first_line, self.separator)


def _is_sample(row: list[str]) -> bool:
    """Whether most of its filled cells are numbers."""
    filled = [cell for cell in row if cell]
    return 1 < len(filled) <= 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in filled)


def _is_header(row: list[str], key: str) -> bool:
    has_key = any(re.fullmatch(key, cell, re.IGNORECASE) for cell in row)
    return has_key and sum(map(bool, row)) > 1 and not any(map(NUMBER.fullmatch, row))


def _uncommented(row: list[str], width: int) -> list[str]:
    """A header without the `#` that numpy's `savetxt` puts before it. Any other row stays as it is."""
    if not row[0].startswith(("%", "#")):
        return row
    first_name = row[0].lstrip("%# ")
    names = [first_name, *row[1:]] if first_name else row[1:]
    if len(names) != width or re.search("[:=]", names[0]):  # as in `# channels: C3 Cz C4`
        return row
    are_electrodes = [is_electrode(canonical(name)) for name in names]
    return names if any(map(all, pairwise(are_electrodes))) else row


def _header_above(rows: list[list[str]], first: int) -> int | None:
    """The nearest filled row above the data, unless it is a comment or a title."""
    above = next((index for index in reversed(range(first)) if any(rows[index])), None)
    if above is None or rows[above][0].startswith(("%", "#")) or sum(map(bool, rows[above])) < 2:
        return None
    return above


def _names_units(row: list[str]) -> bool:
    """Whether it has no number, and more than half of its filled cells are units: `uV`, `[ms]`, or `-` for none."""
    filled = [cell for cell in row if cell]
    n_units = sum(cell == "-" or bool(_UNIT.fullmatch(cell)) for cell in filled)
    return len(filled) < 2 * n_units and not any(map(NUMBER.fullmatch, filled))


def _with_unit(name: str, cell: str) -> str:
    unit = _UNIT.fullmatch(cell)
    return f"{name} ({unit[1]})" if name and unit else name


def _counts_columns(row: list[str]) -> bool:
    return row in ([str(first + k) for k in range(len(row))] for first in (0, 1))
