"""EDF, EDF+, BDF and BDF+.

MNE's reader joins the stretches of a paused recording, drops the notes that then lie past its end, and scales and
resamples marker channels as if they were voltages. The tests compare the two on files that have none of that.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bci_models.base import Array, UserError, log
from bci_stream.dsp.channels import canonical, is_electrode
from bci_stream.recordings.damage import cut_short
from bci_stream.recordings.marks import Mark, check_count
from bci_stream.recordings.samples import OnDisk, blocks, read_frames
from bci_stream.recordings.signals import Signal, with_pauses
from bci_stream.source.columns import Column

_HEAD = 256
"""The bytes in the header's first part, and in each channel's."""
_FIELD_SIZES = (16, 80, 8, 8, 8, 8, 8, 80, 8)
_NOTE_LABELS = ("EDF Annotations", "BDF Annotations")
_NOTES = re.compile(rb"([+-]\d+\.?\d*)(?:\x15(\d+\.?\d*))?\x14([^\0]*)")


@dataclass(frozen=True)
class _Channel:
    """One signal: its bytes in a data record, its samples in them, and their scale."""

    column: Column
    place: slice
    count: int
    gain: float
    offset: float

    def digital(self, records: Array) -> Array:
        """Its (records, samples) integers, which have 16 bits in EDF and 24 in BDF."""
        packed = records[:, self.place]
        if packed.shape[1] == 2 * self.count:
            return packed.view("<i2")
        low, middle, high = np.moveaxis(packed.reshape(len(records), -1, 3), 2, 0)
        return np.asarray(high.view(np.int8).astype(np.int32) << 16 | middle.astype(np.int32) << 8 | low)


@dataclass(frozen=True)
class _File:
    """What the header says. The samples come in data records, each with a stretch of every channel."""

    path: Path
    channels: list[_Channel]
    n_records: int
    record_s: float
    may_pause: bool
    date: str

    def records(self, start: int, stop: int) -> Iterator[Array]:
        """Those records as (records, bytes), a few at a time."""
        size = self.channels[-1].place.stop
        for part in blocks(start, stop, max(1, size // 2)):
            yield read_frames(self.path, _HEAD * (1 + len(self.channels)), size, part)


class _Samples(OnDisk):
    """The channels at `count` samples a record. One at another rate has its values held, so that codes stay codes."""

    def __init__(self, file: _File, channels: list[_Channel], count: int) -> None:
        self._file = file
        self._channels = channels
        self._count = count
        self.shape = (file.n_records * count, len(channels))

    def read(self, start: int, stop: int, columns: Sequence[int]) -> Array:
        first = start // self._count
        last = -(-stop // self._count)
        values = np.empty((len(columns), last - first, self._count))
        done = 0
        for records in self._file.records(first, last):
            for row, column in enumerate(columns):
                channel = self._channels[column]
                digital = channel.digital(records)
                if channel.count != self._count:
                    digital = np.maximum.reduceat(digital, np.arange(self._count) * channel.count // self._count, 1)
                values[row, done : done + len(records)] = digital * channel.gain + channel.offset
            done += len(records)
        return values.reshape(len(columns), -1)[:, start - first * self._count : stop - first * self._count].T


def read_edf(path: Path) -> Signal:
    """An EDF or BDF file, at the rate of its EEG."""
    file = _read_header(path)
    channels = [_as_codes(file, each) for each in file.channels if each.column.label not in _NOTE_LABELS]
    channels = _numbered_if_repeated(path, channels)
    electrodes = [each for each in channels if is_electrode(canonical(each.column.label))]
    eeg = electrodes or [each for each in channels if each.column.is_voltage]
    if not eeg or file.record_s <= 0:
        raise UserError(f"{path} holds notes or markers, but no EEG. Give the file that has the signal.")
    ((count, _),) = Counter(each.count for each in eeg).most_common(1)
    rate_hz = round(count / file.record_s, 9)
    odd = [each for each in electrodes if each.count != count]
    if odd:
        labels = ", ".join(each.column.label for each in odd)
        log.warning("%s has %s at another rate than its other electrodes, so they count as bad.", path, labels)
    marks, starts_s = _read_notes(file)
    # A counter at another rate doesn't count the EEG's samples.
    columns = [Column() if each.column.is_counter and each.count != count else each.column for each in channels]
    bad_columns = [channels.index(each) for each in odd]
    samples = _Samples(file, channels, count)
    signal = Signal(columns, rate_hz, samples, marks, (path,), bad_columns=bad_columns, session=file.date)
    if not file.may_pause:
        return signal
    pauses_s = np.diff(starts_s) - file.record_s
    before = np.flatnonzero(np.abs(pauses_s) > max(0.75 / rate_hz, 0.001))
    return with_pauses(signal, (before + 1) * count, pauses_s[before])


def _numbered_if_repeated(path: Path, channels: list[_Channel]) -> list[_Channel]:
    """Of two channels with one electrode's name, neither can be taken for it. The rest of the file is still good."""
    names = [canonical(channel.column.label) for channel in channels]
    repeated = sorted({name for name in names if is_electrode(name) and names.count(name) > 1})
    if repeated:
        log.warning("%s has %s twice. Neither is used, unless --channel-names names it.", path, ", ".join(repeated))
    return [
        replace(channel, column=replace(channel.column, label=f"{name}#{number}")) if name in repeated else channel
        for number, (name, channel) in enumerate(zip(names, channels, strict=True), 1)
    ]


def _text(field: bytes) -> str:
    """The standard asks for ASCII in the header and UTF-8 in notes, but Windows programs write Latin-1."""
    field = field.split(b"\0")[0]
    try:
        return field.decode().strip()
    except UnicodeDecodeError:
        return field.decode("latin-1").strip()


def _number(field: bytes) -> float:
    return float(_text(field).replace(",", "."))


def _read_header(path: Path) -> _File:
    with path.open("rb") as stream:
        head = stream.read(_HEAD)
        if not (head.startswith((b"0", b"\xff")) or _text(head[252:]).isdigit()):
            raise ValueError("it doesn't begin as one")
        n_channels = int(_number(head[252:])) if len(head) == _HEAD else 0
        table = stream.read(_HEAD * max(0, n_channels))
    if len(head + table) < _HEAD * (1 + n_channels):
        raise cut_short(path, "it ends within its header")
    if _number(head[184:192]) != len(head + table):
        raise ValueError(f"its header states a size of {_text(head[184:192])} bytes, but has {len(head + table)}")
    is_bdf = head.startswith(b"\xff") or b"BIOSEMI" in head[:8] or head[192:195] in (b"24B", b"BDF")
    channels = _channels(table, n_channels, width=3 if is_bdf else 2)
    record_s = _number(head[244:252])
    n_records = (path.stat().st_size - len(head + table)) // channels[-1].place.stop
    promised = _number(head[236:244].strip(b" \0") or b"0")  # -1, 0 or blank if the recorder was never stopped
    if n_records < promised:
        raise cut_short(path, f"it holds {n_records * record_s:g} s, and its header says {promised * record_s:g} s")
    return _File(path, channels, n_records, record_s, head[195:197] == b"+D", _date(_text(head[168:176])))


def _date(field: str) -> str:
    """`04.01.21` is 2021-01-04. The standard's years run from 1985."""
    match = re.fullmatch(r"(\d\d)\.(\d\d)\.(\d\d)", field)
    return f"{1985 + (int(match[3]) - 85) % 100}-{match[2]}-{match[1]}" if match else ""


def _channels(table: bytes, n_channels: int, width: int) -> list[_Channel]:
    """The header lists each field for all channels, and then the next field."""
    fields = []
    for index, size in enumerate(_FIELD_SIZES):
        start = n_channels * sum(_FIELD_SIZES[:index])
        fields.append([table[first : first + size] for first in range(start, start + n_channels * size, size)])
    channels = []
    taken = 0
    for label, _, unit, *limits, _, samples in zip(*fields, strict=True):
        lowest, highest, digital_lowest, digital_highest = map(_number, limits)
        gain = ((highest - lowest) or 1) / ((digital_highest - digital_lowest) or 1)
        if not abs(gain) < 1e30:  # its samples are then missing, and the other channels stay usable
            gain = np.nan
        count = int(_number(samples))
        if count < 1:
            raise ValueError(f"its channel {_text(label)} has {count} samples in a record")
        place = slice(taken, taken + count * width)
        channels.append(
            _Channel(Column(_text(label), unit=_text(unit)), place, count, gain, lowest - digital_lowest * gain)
        )
        taken = place.stop
    return channels


def _as_codes(file: _File, channel: _Channel) -> _Channel:
    """Many programs give a trigger or counter the EEG's scale. The scale counts only if it yields whole codes."""
    if not channel.column.is_code or channel.gain == 1:
        return channel
    digital = np.zeros(0)
    for records in file.records(0, file.n_records):
        digital = np.union1d(digital, channel.digital(records))
    scaled = digital * channel.gain + channel.offset
    codes = np.rint(scaled)
    is_whole = np.allclose(scaled, codes, rtol=0, atol=abs(channel.gain) if abs(channel.gain) < 1 else 0.01)
    return channel if is_whole and len(np.unique(codes)) == len(codes) else replace(channel, gain=1.0, offset=0.0)


def _read_notes(file: _File) -> tuple[list[Mark], Array]:
    """The annotations, timed from the first sample, and when each record starts, which its first note says."""
    places = [channel.place for channel in file.channels if channel.column.label in _NOTE_LABELS]
    marks = []
    starts_s = []
    for records in file.records(0, file.n_records) if places else ():
        for record in records:
            notes = _NOTES.findall(b"\0".join(record[place].tobytes() for place in places))
            if notes and notes[0][2].startswith(b"\x14"):
                starts_s.append(float(notes[0][0]))
            zero_s = starts_s[0] if starts_s else 0.0
            for onset, duration, texts in notes:
                time_s = float(onset) - zero_s
                marks += [Mark(_text(text), time_s, float(duration or 0)) for text in texts.split(b"\x14") if text]
            check_count(file.path, len(marks))
    if file.may_pause and len(starts_s) < file.n_records:
        raise ValueError("it is marked as having pauses, but doesn't say when each record starts")
    return marks, np.array(starts_s)
