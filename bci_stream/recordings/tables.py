"""Plain tables of samples: a column for each electrode, and perhaps times and markers."""

import re
from dataclasses import replace

import numpy as np

from bci_models.base import Array, UserError
from bci_stream.dsp.channels import canonical, is_electrode
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.event_files import LABELS, SAMPLE, TIME, seconds, with_events_file
from bci_stream.recordings.marks import BREAK, Mark, check_count
from bci_stream.recordings.samples import Columns
from bci_stream.recordings.signals import Signal
from bci_stream.recordings.text_table import Table
from bci_stream.source.columns import MAX_CHANNELS, Column

_UNIT = r"(?i)\s*[(\[]\s*(\w+)\s*[)\]]|[_ ]([uµμmn]?V)$"
_WORDS = r"(?i)notes?$|comments?$|subject|session|date$|sampling rate$"


def read_plain(table: Table, setup: Setup) -> Signal:
    """A table that no known program wrote, with its file of events."""
    if table.n_columns > max(len(table), MAX_CHANNELS):
        raise UserError(
            f"{table.path} has {table.n_columns:,} columns, so each of its rows seems to be a channel. Transpose it: "
            "save one row for each sample, and one column for each electrode."
        )
    clock = table.find(TIME)
    if clock is not None and is_remark(table, clock, ""):  # the time of day, say
        clock = None
    counter = 0 if not table.header and counts_samples(table) else table.find(f"{SAMPLE}|index")
    trial = table.find(r"(trial|epoch)([_ ]?(id|number))?")
    stamps_s = None if clock is None else _stamps_s(table, clock, setup.rate_hz)
    rate_hz = _rate_hz(table, stamps_s, setup.rate_hz)
    times_s = np.arange(len(table)) / rate_hz
    columns, labels = _sort_columns(table, others=(clock, counter, trial))
    if counter is not None:
        columns[counter] = Column("Counter")
    signal = Signal(list(columns.values()), rate_hz, Columns(list(map(table.numbers, columns))), [], (table.path,))
    if stamps_s is not None and trial is not None and (np.diff(stamps_s) < -0.5).any():
        return _as_epochs(table, signal, labels, trial, stamps_s)
    zero_s = 0.0 if stamps_s is None else float(stamps_s[0])
    # Times that were rounded for printing are no evidence of jitter, but a gap in them is one of loss.
    if stamps_s is not None and np.abs(stamps_s - zero_s - times_s).max() >= max(1 / rate_hz, 0.006):
        times_s = stamps_s - zero_s
        signal = replace(signal, stamps_s=times_s)
    marks = [mark for column in labels for mark in _marks(table, column, trial, times_s)]
    first_sample = 0.0 if counter is None else float(np.nan_to_num(table.numbers(counter)[0]))
    return with_events_file(table.path, replace(signal, markers=marks), zero_s, first_sample)


def counts_samples(table: Table) -> bool:
    """Whether the first column rises in even steps, as a counter does and EEG never does."""
    steps = np.zeros(0) if table.is_text(0) else np.diff(table.numbers(0))
    return bool(np.isin(steps, (0, 1, 2)).sum() > 0.9 * len(table) and (steps > 0).sum() > 0.4 * len(table))


def _sort_columns(table: Table, others: tuple[int | None, ...]) -> tuple[dict[int, Column], list[int]]:
    """The columns of samples, and those of markers. Any other column of text is left out."""
    columns = {}
    labels = []
    for index, name in enumerate(table.header or [""] * table.n_columns):
        unit = re.search(_UNIT, name)
        column = Column(re.sub(_UNIT, "", name), unit=(unit[1] or unit[2]) if unit else "")
        if column.is_trigger or re.fullmatch("|".join(LABELS), column.label, re.IGNORECASE):
            labels.append(index)
        elif index not in others and (name or not table.header) and not is_remark(table, index, column.label):
            columns[index] = column
    if not columns:
        raise UserError(
            f"{table.path} has no column of EEG. If it lists the events of run.csv, name it run_events.csv."
        )
    return columns, labels


def is_remark(table: Table, column: int, name: str) -> bool:
    """Whether a column holds words for people to read.

    One of numbers with a faulty cell doesn't count: leaving it out would shift `--channel-names`.
    """
    if re.match(_WORDS, name):
        return True
    return table.is_text(column) and not is_electrode(canonical(name)) and table.share_of_numbers(column) < 0.5


def _marks(table: Table, column: int, trial: int | None, times_s: Array) -> list[Mark]:
    """One wherever the column changes or a new trial starts, unless the cell is empty or 0."""
    rows = table.changes(column) if trial is None else table.changes(column, trial)
    durations_s = np.diff(times_s[rows], append=times_s[-1])
    texts = table.texts(column, rows)
    blanks = {text for text in set(texts) if re.fullmatch(r"(0(\.0*)?)?", text)}
    filled = [index for index, text in enumerate(texts) if text not in blanks]
    check_count(table.path, len(filled))
    return [Mark(texts[index], float(times_s[rows[index]]), float(durations_s[index])) for index in filled]


def _as_epochs(table: Table, signal: Signal, labels: list[int], trial: int, stamps_s: Array) -> Signal:
    """The times start again in each trial, as MNE exports epochs. A label that fills a trial is its cue at time 0."""
    starts = table.changes(trial)
    times_s = np.arange(len(table)) / signal.rate_hz
    leads_s = dict(zip(times_s[starts].tolist(), np.maximum(0, -stamps_s[starts]).tolist(), strict=True))
    marks = [mark for column in labels for mark in _marks(table, column, trial, times_s)]
    marks = [mark._replace(time_s=mark.time_s + leads_s.get(mark.time_s, 0)) for mark in marks]
    return replace(signal, markers=[*marks, *(Mark(BREAK, time_s) for time_s in leads_s)])


def _stamps_s(table: Table, clock: int, asked_hz: float | None) -> Array:
    """The times are milliseconds if their column's name says so, or if they then fit the user's rate."""
    stamps = seconds(table, clock)
    is_in_ms = asked_hz and len(stamps) > 1 and 500 < np.abs(np.diff(stamps[:100])).mean() * asked_hz < 2000
    return stamps / 1000 if is_in_ms else stamps


def _rate_hz(table: Table, stamps_s: Array | None, asked_hz: float | None) -> float:
    if stamps_s is None or len(stamps_s) < 2 or not stamps_s[-1] > stamps_s[0]:
        if asked_hz:
            return asked_hz
        raise UserError(
            f"{table.path} has no header with a column of seconds just above its samples, which start on line "
            f"{table.first_line}. Name that column time, or give the sampling rate with --rate."
        )
    steps_s = np.diff(stamps_s)
    steps_s = steps_s[steps_s > -0.5]  # times may start again in each trial
    usual_s = steps_s[steps_s < 3 * abs(steps_s.mean()) + 0.011].mean()
    rate_hz = float(1 / max(usual_s, 1e-9))
    if rate_hz < 21:
        raise UserError(
            f"{table.path}'s times, read as seconds, give {rate_hz:.4g} Hz. If they are milliseconds, name their "
            f"column time_ms, or give --rate {1000 * rate_hz:.0f}."
        )
    if asked_hz and abs(rate_hz / asked_hz - 1) > 0.02:
        raise UserError(
            f"{table.path}'s times give {rate_hz:.4g} Hz, not the {asked_hz:g} Hz of --rate. Leave out --rate or, if "
            "the times are wrong, remove their column."
        )
    is_whole = abs(rate_hz - round(rate_hz)) < 0.001 * rate_hz
    return asked_hz or (float(round(rate_hz)) if is_whole else rate_hz)
