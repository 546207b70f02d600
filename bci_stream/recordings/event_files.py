"""Tables of events that lie beside a recording."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from bci_models.base import Array, UserError
from bci_stream.recordings.layout import natural_order
from bci_stream.recordings.marks import Mark, check_count
from bci_stream.recordings.signals import Signal
from bci_stream.recordings.text import TABLE_SUFFIXES, read_list
from bci_stream.recordings.text_table import Table

TIME = r"(times?|t|time_?stamps?|seconds|onset|latency)(?:[_ ](s|ms|sec)|\s*[(\[]\s*(s|ms|sec|seconds)\s*[)\]])?"
SAMPLE = r"sample([_ ]?(index|number))?"
LABELS = (
    "trial[_ ]?type",
    "label",
    "class",
    "marker",
    "event([_ ]?(type|name|id|code))?",
    "condition",
    "description",
    "type",
    "value",
    "identifier",
    "code",
)
_WHEN = (r"onset.*", SAMPLE, TIME)
_ENDING = r"(?i)(^|[_ .-])(events?|markers?)$"


def is_events_file(path: Path) -> bool:
    """Whether a file is named like a table of events, such as `run1_events.csv`."""
    return path.suffix.lower() in TABLE_SUFFIXES and bool(re.search(_ENDING, path.stem))


def with_events_file(path: Path, signal: Signal, zero_s: float = 0.0, first_sample: float = 0.0) -> Signal:
    """The signal with the events of the table beside it, if there is one.

    `zero_s` and `first_sample` are what the signal's own columns call its first sample.
    """
    file = _events_file(path)
    return with_events(read_events(file), signal, zero_s, first_sample) if file else signal


def read_events(path: Path) -> Table:
    """A table of events, each with a time."""
    table = read_list(path, "|".join(_WHEN), "`onset` (in seconds) or `sample`")
    check_count(path, len(table))
    return table


def with_events(table: Table, signal: Signal, zero_s: float = 0.0, first_sample: float = 0.0) -> Signal:
    """The signal with a table's events. `--events` may call an event by any of its labels, or by `type/value`."""
    when = table.find(*_WHEN)
    labels = [column for column in map(table.find, LABELS) if column is not None]
    if when is None or not labels:
        raise UserError(f"{table.path} has no column that says what each event is. Name that column `label`.")
    unit_s = 1.0
    if "sample" in table.header[when].lower():
        unit_s = 1 / signal.rate_hz
        zero_s = first_sample * unit_s
    times_s = _from_first_sample(table, seconds(table, when) * unit_s, signal, zero_s)
    duration = table.find("duration.*")
    durations_s = np.zeros(len(table)) if duration is None else seconds(table, duration, required=False) * unit_s
    rows = zip(times_s.tolist(), np.nan_to_num(durations_s).tolist(), *map(table.texts, labels), strict=True)
    marks = [_mark(time_s, duration_s, texts) for time_s, duration_s, *texts in rows if any(texts)]
    return replace(signal, markers=[*signal.markers, *marks], files=(*signal.files, table.path))


def _mark(time_s: float, duration_s: float, texts: list[str]) -> Mark:
    name, *others = filter(None, texts)
    return Mark(name, time_s, duration_s, (*others, *(f"{name}/{other}" for other in others)))


def seconds(table: Table, column: int, required: bool = True) -> Array:
    """A column of times in seconds. Its name tells if it holds milliseconds."""
    values = table.numbers(column, required)
    return values / 1000 if "ms" in re.split(r"[\W_]", table.header[column].lower()) else values


def _events_file(path: Path) -> Path | None:
    """`run1_events.csv` for `run1.csv`, or `events.csv` if that is the only table in its folder."""
    tables = [file for file in path.parent.iterdir() if file.suffix.lower() in TABLE_SUFFIXES]
    tables = [file for file in tables if not file.name.lower().startswith((".", "~", "readme"))]
    stems = {path.stem.casefold(), re.sub(r"[_ .-]eeg$", "", path.stem.casefold())}
    if [file for file in tables if not is_events_file(file)] == [path]:
        stems.add("")
    found = [file for file in tables if is_events_file(file) and re.sub(_ENDING, "", file.stem.casefold()) in stems]
    found.sort(key=lambda file: natural_order(file.name))
    if len(found) > 1:
        raise UserError(f"{path} has two files of events: {found[0].name} and {found[1].name}. Keep one.")
    return found[0] if found else None


def _from_first_sample(table: Table, times_s: Array, signal: Signal, zero_s: float) -> Array:
    """Events count from the first sample, or as the signal's own column does. Only one reading may fit."""
    readings = [times_s - zero_s]
    if abs(zero_s) > 1.5 / signal.rate_hz:
        readings.append(times_s)
    outside = [(reading < 0) | (reading > signal.duration_s + 1) for reading in readings]
    # Some notes may lie before or after the signal. That excuse can't choose between two readings.
    allowed = len(table) // 2 if len(readings) == 1 else 0
    fitting = [reading for reading, rows in zip(readings, outside, strict=True) if rows.sum() <= allowed]
    if len(fitting) > 1 and len(table):
        raise UserError(
            f"{table.path} may count from the recording's first sample, or like the recording's own column of times "
            f"or samples, which starts at {zero_s:g} s. To make it clear, let that column start at 0."
        )
    if not fitting:
        place = table.place_of(int(np.argmax(outside[-1])))
        raise UserError(
            f"{place}: that is outside the {signal.duration_s:.0f} s of the recording. Count from its start."
        )
    return fitting[0]
