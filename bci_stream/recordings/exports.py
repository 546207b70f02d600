"""The text tables that headsets' own programs export."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from bci_models.base import Array, UserError
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.event_files import with_events_file
from bci_stream.recordings.marks import Mark
from bci_stream.recordings.samples import Columns
from bci_stream.recordings.signals import Signal, with_pauses
from bci_stream.recordings.tables import counts_samples, is_remark, read_plain
from bci_stream.recordings.text import read_samples
from bci_stream.recordings.text_table import Table
from bci_stream.source.columns import MIN_RATE_HZ, Column

PAUSE_S = 1.0
"""A longer step in the computer's timestamps is a pause. Shorter ones are bursts from the radio."""
RATE_TOLERANCE = 0.1
_SPAN_STEP = 23  # a prime, so that the stretches start at every place in a burst
_EEG = Column(unit="uV")
# By the number of the timestamp's column: the Ganglion, the Cyton, and the Cyton with a Daisy.
_BRAINFLOW_CHANNELS = {13: 4, 22: 8, 30: 16}
_BRAINFLOW_UNICORN = 17
_OPENVIBE_OTHERS = r"(?i)Time:|Epoch$|Event |$"


def read_export(path: Path, setup: Setup) -> Signal:
    """A table of samples, read as the program that wrote it meant it."""
    table = read_samples(path)
    if re.search(r"(?im)^\W*%OpenBCI", table.title):
        return _openbci(table, setup)
    if table.find(r"EEG\..*") is not None:
        return _emotiv(table, setup)
    clock = table.find(r"Time:[\d.]+Hz")
    if clock is not None:
        return _openvibe(table, clock, setup)
    clock = _unix_clock(table)
    if clock and table.cells.iloc[:, clock + 2 :].isna().all(axis=None) and all(map(str.isdigit, table.header)):
        return _brainflow(table, clock, setup)
    return read_plain(table, setup)


def _openbci(table: Table, setup: Setup) -> Signal:
    count = re.search(r"(?i)Number of channels = (\d+)", table.title)
    eeg = [index for index, name in enumerate(table.header) if name.lower().startswith("exg")]
    eeg = eeg or list(range(1, min(1 + int(count[1] if count else 8), table.n_columns)))
    columns = dict.fromkeys(eeg, _EEG) | {0: Column("Counter")}
    marker = table.find("marker.*")
    clock = table.find("timestamp")
    if marker is None and clock is not None and table.header[clock + 1 : clock + 2] == ["Other"]:  # as in GUI 5.1
        marker = clock + 1
    if marker is not None:
        columns[marker] = Column("Marker")
    return _signal(table, columns, setup.rate_hz or _stated_hz(r"Sample Rate = ([\d.]*\d)", table.title))


def _emotiv(table: Table, setup: Setup) -> Signal:
    columns = {
        index: Column(re.sub(r"(?i)^EEG\.", "", name), unit="uV")
        for index, name in enumerate(table.header)
        if re.fullmatch(r"(?i)EEG\.(?!RawCq|Battery|MarkerHardware).*|MarkerValueInt", name)
    }
    return _signal(table, columns, setup.rate_hz or _stated_hz(r"sampling(?: rate)?\s*:\s*(?:eeg_)?(\d+)", table.title))


def _brainflow(table: Table, clock: int, setup: Setup) -> Signal:
    """It has no header: a counter, the EEG, other sensors, the time and the markers. The Unicorn's EEG comes first."""
    if clock == _BRAINFLOW_UNICORN:
        columns = dict.fromkeys(range(8), _EEG) | {15: Column("Counter")}
    elif counts_samples(table):
        columns = dict.fromkeys(range(1, 1 + _BRAINFLOW_CHANNELS.get(clock, clock - 1)), _EEG) | {0: Column("Counter")}
    else:
        columns = dict.fromkeys(range(clock), _EEG)
    if clock + 1 < table.n_columns:
        columns[clock + 1] = Column("Marker")
    return _signal(table, columns, setup.rate_hz)


def _openvibe(table: Table, clock: int, setup: Setup) -> Signal:
    """A row may hold several events, with colons between them. Each has its own time."""
    codes = table.find("Event Id")
    dates = table.find("Event Date")
    if codes is None or dates is None:
        raise UserError(f"{table.path} lacks OpenViBE's columns Event Id and Event Date. Give the file as it wrote it.")
    stated_hz = _stated_hz(r"([\d.]*\d)Hz", table.header[clock]) or 1
    eeg = {
        index: Column(name)
        for index, name in enumerate(table.header)
        if not (re.match(_OPENVIBE_OTHERS, name) or is_remark(table, index, name))
    }
    signal = _signal(table, eeg, setup.rate_hz or stated_hz)
    times_s = table.numbers(clock, required=True)
    stretch = stated_hz / signal.rate_hz  # OpenViBE's times count samples at the rate that it states
    marks = []
    for row, (names, times) in enumerate(zip(table.texts(codes), table.texts(dates), strict=True)):
        if not names:
            continue
        try:
            pairs = zip(names.split(":"), map(float, times.split(":")), strict=True)
            marks += [Mark(name, (time_s - times_s[0]) * stretch) for name, time_s in pairs]
        except ValueError as error:
            raise UserError(f"{table.place_of(row)}: each Event Id needs its Event Date. Correct that.") from error
    has_gaps = np.abs(np.diff(times_s) * stated_hz - 1).max(initial=0) > 0.9
    stamps_s = (times_s - times_s[0]) * stretch if has_gaps else None
    return replace(signal, markers=[*signal.markers, *marks], stamps_s=stamps_s)


def _stated_hz(pattern: str, text: str) -> float | None:
    match = re.search(pattern, text, re.IGNORECASE)
    return float(match[1]) if match and match[1].count(".") < 2 else None


def _signal(table: Table, columns: dict[int, Column], rate_hz: float | None) -> Signal:
    """Those columns, once the computer's timestamps have confirmed the rate. A pause in them is a break."""
    clock = _unix_clock(table)
    stamps_s = np.zeros(1) if clock is None else table.numbers(clock)
    if np.isnan(stamps_s).any():
        stamps_s = pd.Series(stamps_s).ffill().bfill().to_numpy()
    if stamps_s[0] > 1e11:
        stamps_s = stamps_s / 1000
    rate_hz = _confirmed_hz(table.path, rate_hz, stamps_s)
    signal = Signal(list(columns.values()), rate_hz, Columns(list(map(table.numbers, columns))), [], (table.path,))
    pauses_s = np.diff(stamps_s) - 1 / rate_hz
    before = np.flatnonzero(pauses_s > PAUSE_S)
    return with_events_file(table.path, with_pauses(signal, before + 1, pauses_s[before]), float(stamps_s[0]))


def _unix_clock(table: Table) -> int | None:
    """The last column that counts the seconds or milliseconds since 1970, and was not rounded to a standstill."""
    for column in reversed(range(table.n_columns)):
        values = table.cells[column].to_numpy()
        if values.dtype.kind not in "fiu":
            continue
        first = np.fmin.reduce(values[:9])  # one cell may be empty
        last = np.fmax.reduce(values[-9:])
        if any(1e9 * unit < first < last < first + 1e6 * unit < 1e10 * unit for unit in (1, 1000)):
            return column
    return None


def _confirmed_hz(path: Path, rate_hz: float | None, stamps_s: Array) -> float:
    """Over most stretches of some seconds, the samples must have come at about that rate."""
    size = round(5 * (rate_hz or 250))
    spans_s = stamps_s[size::_SPAN_STEP] - stamps_s[:-size:_SPAN_STEP] if 0 < size < len(stamps_s) // 2 else np.zeros(1)
    span_s = float(np.median(spans_s))
    found_hz = size / span_s if span_s > 0 else None
    if not rate_hz:
        hint = f" Its timestamps show about {found_hz:.0f} Hz." if found_hz else ""
        raise UserError(f"{path} doesn't state its sampling rate.{hint} Give the rate with --rate.")
    if found_hz and abs(found_hz / rate_hz - 1) > RATE_TOLERANCE:
        fix = f"If the headset ran at that rate, give --rate {found_hz:.0f}. Otherwise samples"
        raise UserError(
            f"{path}'s timestamps show {found_hz:.0f} Hz, not {rate_hz:g} Hz. "
            f"{fix if found_hz >= MIN_RATE_HZ else 'Samples'} were lost: move the receiver nearer, and record again."
        )
    return rate_hz
