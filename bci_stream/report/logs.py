"""Reading a session's files for a report. What is missing or damaged is left out, and never stops the report."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import pandas as pd
from pydantic import BaseModel, ValidationError

from bci_stream.session.recorded import Entry

M = TypeVar("M", bound=BaseModel)


class Logs:
    """The files in one folder. `damaged` collects the names of those that could not be read whole."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.damaged: set[str] = set()

    def text(self, name: str) -> str | None:
        """A file's text, or None if there is no such file."""
        try:
            return (self.folder / name).read_text(encoding="utf-8-sig", errors="replace")
        except FileNotFoundError:
            return None
        except OSError:
            self.damaged.add(name)
            return None

    def table(self, name: str, required: Sequence[str]) -> pd.DataFrame:
        """The whole rows of a CSV log, as text. It has no row unless it has the `required` columns."""
        text = self.text(name)
        rows = [_cells(line) for line in (text or "").splitlines() if line.strip()]
        header = rows[0] if rows else []
        if not set(required) <= set(header) or len(set(header)) < len(header):
            if text is not None:
                self.damaged.add(name)
            return pd.DataFrame(columns=list(required), dtype=str)
        whole = [row for row in rows[1:] if len(row) == len(header)]
        if len(whole) < len(rows) - 1:
            self.damaged.add(name)
        return pd.DataFrame(whole, columns=header, dtype=str)

    def series(self, name: str, texts: Sequence[str], numbers: Sequence[str]) -> pd.DataFrame:
        """Those columns of a CSV log. A cell that should hold a number and doesn't is NaN."""
        table = self.table(name, [*texts, *numbers])
        return table[list(texts)].assign(**{each: pd.to_numeric(table[each], errors="coerce") for each in numbers})

    def entries(self, name: str) -> list[Entry]:
        """The whole entries of a journal, which has one on each line."""
        entries = []
        for line in filter(None, (self.text(name) or "").split("\n")):
            try:
                entry = json.loads(line)
            except ValueError:
                entry = None
            if isinstance(entry, dict) and "event" in entry and "clock_s" in entry:
                entries.append(entry)
            else:
                self.damaged.add(name)
        return entries

    def fields(self, name: str, model: type[M]) -> M:
        """The fields of a JSON file that `model` names, or else the model's defaults."""
        text = self.text(name)
        try:
            return model() if text is None else model.model_validate_json(text)
        except ValidationError:
            self.damaged.add(name)
            return model()


def _cells(line: str) -> list[str]:
    """Each line is parsed alone, so that a stray quotation mark can't swallow the lines after it."""
    try:
        return [cell.strip() for cell in next(csv.reader([line]))]
    except csv.Error:
        return []
