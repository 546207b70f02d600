"""One stream of an XDF file: its chunks, its samples, and its stamps on the recorder's clock."""

import math
import struct
from array import array
from bisect import bisect_left, bisect_right
from io import BytesIO
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree

import numpy as np
from scipy import ndimage

from bci_models.base import Array
from bci_stream.source.streams import Stream, columns_in

_DTYPES = {"float32": "<f4", "double64": "<f8", "int8": "i1", "int16": "<i2", "int32": "<i4", "int64": "<i8"}
_NO_STAMP = struct.pack("<Bd", 8, math.nan)
_BLOCK_BYTES = 2**23
LENGTH_WIDTHS = (1, 4, 8)
MAX_STAMP_S = 1e15
_RESET_S = 1.0  # a clock's offset never drifts this far between two measurements


class StoredStream:
    """One stream of an XDF file. Its text is in memory, and its numbers stay on the disk until they are read.

    `resumptions` has the index and the stamp of each sample that follows damage. `text_offsets` has the file offset
    of each text's chunk.
    """

    def __init__(self, path: Path, number: int, header_xml: str) -> None:
        info = ElementTree.fromstring(header_xml)
        form = info.findtext("channel_format", "").strip()
        self.header = Stream(
            name=info.findtext("name", "").strip(),
            kind=info.findtext("type", "").strip(),
            n_channels=int(info.findtext("channel_count", "")),
            rate_hz=float(info.findtext("nominal_srate", "")),
            is_text=form == "string",
            source_id=info.findtext("source_id", "").strip(),
            host=info.findtext("hostname", "").strip(),
            uid=str(number),
            info=None,
        )
        if not (0 < self.header.n_channels < 2**20 and 0 <= self.header.rate_hz < math.inf):
            raise ValueError("an impossible header")
        self.columns = columns_in(header_xml, self.header.n_channels)
        self.clock_offsets: list[tuple[float, float]] = []
        self.resumptions: dict[int, float] = {}
        self.text_offsets: list[int] = []
        self._follows_damage = False
        self._period_s = 1 / self.header.rate_hz if self.header.rate_hz else 0.0
        self._path = path
        values = (object if self.header.is_text else _DTYPES[form], (self.header.n_channels,))
        self._row = np.dtype([("stamp_bytes", "u1"), ("stamp", "<f8"), ("values", *values)])
        self._texts: list[tuple[int, float, list[str]]] = []
        # Of each chunk of numbers: its first sample's number, and where its samples start and stop in the file.
        self._firsts = array("q", [0])
        self._starts = array("q")
        self._stops = array("q")

    def __len__(self) -> int:
        return len(self._texts) + self._firsts[-1]

    def read(self, start: int, stop: int) -> tuple[Array, Array]:
        """These samples, as (samples, columns), and their stamps. A stamp that the recorder left out is NaN."""
        if self.header.is_text:
            rows = np.array(self._texts[start:stop], self._row)
        else:
            chunks = range(bisect_right(self._firsts, start) - 1, bisect_left(self._firsts, min(stop, len(self))))
            with self._path.open("rb") as file:
                rows = np.frombuffer(b"".join(self._read_rows(file, chunk, start, stop) for chunk in chunks), self._row)
        return rows["values"].copy(), rows["stamp"].copy()

    def synchronised_stamps_s(self) -> Array:
        """Every sample's stamp, on the clock of the computer that recorded the file."""
        stamps_s = np.empty(len(self))
        size = max(1, _BLOCK_BYTES // self._row.itemsize)
        for first in range(0, len(self), size):
            block = np.append(stamps_s[first - 1] if first else 0.0, self.read(first, first + size)[1])
            for index, stamp_s in self.resumptions.items():
                if first <= index < first + size:
                    block[1 + index - first] = stamp_s
            rows = np.arange(len(block))
            stamped = np.maximum.accumulate(np.where(np.isnan(block), 0, rows))
            stamps_s[first : first + size] = (block[stamped] + (rows - stamped) * self._period_s)[1:]
        offsets = np.array(self.clock_offsets).reshape(-1, 2)
        if len(offsets):
            _synchronise(stamps_s, offsets)
        return stamps_s

    def count_samples_before(self, offset: int) -> int:
        """Return the number of numeric samples that the file holds before byte `offset`."""
        return self._firsts[bisect_left(self._starts, offset)]

    def add_chunk(self, file: BinaryIO, end: int) -> bool:
        """Take note of the chunk of samples that the file is at, and return False if its samples are unusable.

        Raise `ValueError` if the chunk can't end at byte `end`.
        """
        count = read_length(file)
        start = file.tell()
        if self.header.is_text:
            chunk = BytesIO(file.read(max(0, end - start)))
            texts = [self._read_text_row(chunk) for _ in range(count)]
            if chunk.tell() != end - start:
                raise ValueError("the texts don't fill their chunk")
            if any(abs(stamp_s) >= MAX_STAMP_S for _, stamp_s, _ in texts):
                return False
            self._texts += texts
            self.text_offsets += [start] * count
            return True
        stamps_left_out, odd_bytes = divmod(count * self._row.itemsize - (end - start), 8)
        if odd_bytes or not 0 <= stamps_left_out <= count:
            raise ValueError("the samples don't fill their chunk")
        if not count:
            return True
        if not self._check_stamps(self._expand_rows(file.read(end - start), count), count):
            self._follows_damage = True
            return False
        self._firsts.append(self._firsts[-1] + count)
        self._starts.append(start)
        self._stops.append(end)
        return True

    def _check_stamps(self, rows: bytes, count: int) -> bool:
        """Whether `rows` are `count` samples with possible stamps. After damage, one of them must give the time."""
        size = self._row.itemsize
        if len(rows) != count * size or rows[::size].count(8) != count:
            return False
        stamps_s = np.frombuffer(rows, self._row)["stamp"]
        if any(abs(stamp_s) >= MAX_STAMP_S for stamp_s in stamps_s.tolist()):
            return False
        if self._follows_damage:
            stamped = np.flatnonzero(~np.isnan(stamps_s))
            if not len(stamped):
                return False
            self.resumptions[len(self)] = stamps_s[stamped[0]] - stamped[0] * self._period_s
            self._follows_damage = False
        return True

    def mark_damage(self, offset: int, may_start_earlier: bool) -> None:
        """Note damage at byte `offset`. If it `may_start_earlier`, drop the numeric chunk that ends there."""
        self._follows_damage = True
        if may_start_earlier and self._stops and self._stops[-1] == offset:
            for chunks in self._firsts, self._starts, self._stops:
                chunks.pop()
            self.resumptions.pop(len(self), None)

    def _read_text_row(self, chunk: BinaryIO) -> tuple[int, float, list[str]]:
        stamp_s = struct.unpack("<d", chunk.read(8))[0] if chunk.read(1)[0] else math.nan
        return 8, stamp_s, [chunk.read(read_length(chunk)).decode(errors="replace") for _ in self.columns]

    def _read_rows(self, file: BinaryIO, chunk: int, start: int, stop: int) -> bytes:
        """The samples of one chunk that lie between `start` and `stop`, each with a stamp."""
        size = self._row.itemsize
        first = self._firsts[chunk]
        count = self._firsts[chunk + 1] - first
        row_range = range(max(0, start - first), min(count, stop - first))
        length = self._stops[chunk] - self._starts[chunk]
        if length == count * size:
            file.seek(self._starts[chunk] + row_range.start * size)
            return file.read(len(row_range) * size)
        file.seek(self._starts[chunk])
        return self._expand_rows(file.read(length), count)[row_range.start * size : row_range.stop * size]

    def _expand_rows(self, data: bytes, count: int) -> bytes:
        """Return the `count` samples in a chunk's `data`, with NaN for each stamp that the recorder left out."""
        size = self._row.itemsize
        if len(data) == count * size:
            return data
        rows = []
        at = 0
        while at < len(data):
            end = at + (size if data[at] else size - 8)
            rows.append(data[at:end] if data[at] else _NO_STAMP + data[at + 1 : end])
            at = end
        return b"".join(rows)


def read_length(file: BinaryIO) -> int:
    """Read a variable-length integer, which starts with its width in bytes."""
    width = file.read(1)[0]
    if width not in LENGTH_WIDTHS:
        raise ValueError("no length")
    return int.from_bytes(file.read(width), "little")


def _synchronise(stamps_s: Array, offsets: Array) -> None:
    """Add the measured (time, offset) pairs to the stamps, as one line for each stretch between clock resets."""
    steady_s = ndimage.median_filter(offsets[:, 1], 3, mode="nearest")  # one slow answer is no reset
    stretches = np.split(offsets, 1 + np.flatnonzero(np.abs(np.diff(steady_s)) > _RESET_S))
    for stretch, following in zip(stretches, [*stretches[1:], None], strict=True):
        count = len(stamps_s) if following is None else _count_before_reset(stamps_s, stretch[-1, 0], following[0, 0])
        times_s, offsets_s = stretch.T
        half = len(stretch) // 2
        spans_s = times_s[half:] - times_s[: len(stretch) - half]
        rises_s = offsets_s[half:] - offsets_s[: len(stretch) - half]
        drift = np.median(rises_s[spans_s > 0] / spans_s[spans_s > 0]) if (spans_s > 0).any() else 0.0
        at_first_s = np.median(offsets_s - drift * (times_s - times_s[0]))
        stamps_s[:count] += at_first_s + drift * (stamps_s[:count] - times_s[0])
        stamps_s = stamps_s[count:]


def _count_before_reset(stamps_s: Array, last_s: float, next_s: float) -> int:
    """How many stamps were taken before a reset, which lies between two measurements at these times."""
    if next_s < last_s:
        steps_back = np.flatnonzero(np.diff(stamps_s) < -_RESET_S)
        if len(steps_back):
            return int(steps_back[0]) + 1
    is_after = np.abs(stamps_s - next_s) < np.abs(stamps_s - last_s)
    return int(is_after.argmax()) if is_after.any() else len(stamps_s)
