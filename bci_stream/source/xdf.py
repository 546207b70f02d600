"""Writing XDF files (github.com/sccn/xdf) that are valid after every append."""

import math
import struct
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np

from bci_models.base import Array
from bci_stream.source.columns import Column

MAGIC = b"XDF:"
JOURNAL_STREAM = "bci-journal"
FILE_HEADER = 1
STREAM_HEADER = 2
SAMPLES = 3
CLOCK_OFFSET = 4
BOUNDARY = 5
STREAM_FOOTER = 6
BOUNDARY_SIGNATURE = bytes.fromhex("43a546dccbf5410fb30ed5467383cbe4")
BOUNDARY_INTERVAL_S = 1.0
"""After a damaged chunk, pyxdf goes on at the next boundary chunk, so it loses about this much signal."""
_FORMATS = {"float32": "float32", "float64": "double64", "string": "string"}


def file_header() -> bytes:
    """The bytes with which an XDF file starts."""
    return MAGIC + _chunk(FILE_HEADER, _xml(_info(version="1.0")))


class StreamChunks:
    """Makes the chunks of one stream. The caller appends them to the file."""

    def __init__(self, number: int) -> None:
        self._id = struct.pack("<I", number)
        self.count = 0
        self._first_s = self._last_s = 0.0
        self._boundary_s = -math.inf

    def header(self, name: str, kind: str, columns: Sequence[Column], rate_hz: float, dtype: str) -> bytes:
        """The chunk that describes the stream. It comes before the stream's other chunks."""
        info = _info(
            name=name, type=kind, channel_count=len(columns), nominal_srate=rate_hz, channel_format=_FORMATS[dtype]
        )
        channels = SubElement(SubElement(info, "desc"), "channels")
        channels.extend(_info("channel", label=each.label, type=each.kind, unit=each.unit) for each in columns)
        return _chunk(STREAM_HEADER, self._id + _xml(info))

    def samples(self, values: Array, stamps_s: Array) -> bytes:
        """A chunk of (samples, columns) numbers."""
        rows = np.empty(len(values), [("size", "u1"), ("stamp", "<f8"), ("values", values.dtype, values.shape[1:])])
        rows["size"] = 8
        rows["stamp"] = stamps_s
        rows["values"] = values
        return self._samples(rows.tobytes(), stamps_s)

    def text(self, text: str, stamp_s: float) -> bytes:
        """A chunk with one string."""
        data = text.encode()
        return self._samples(struct.pack("<Bd", 8, stamp_s) + _length(len(data)) + data, [stamp_s])

    def clock_offset(self, stamp_s: float, offset_s: float) -> bytes:
        """A chunk that says what to add to the stream's stamps to get the recorder's time."""
        return _chunk(CLOCK_OFFSET, self._id + struct.pack("<dd", stamp_s, offset_s))

    def footer(self) -> bytes:
        """The chunk that ends the stream."""
        info = _info(first_timestamp=self._first_s, last_timestamp=self._last_s, sample_count=self.count)
        return _chunk(STREAM_FOOTER, self._id + _xml(info))

    def _samples(self, rows: bytes, stamps_s: Array | list[float]) -> bytes:
        if not self.count:
            self._first_s = float(stamps_s[0])
        self._last_s = float(stamps_s[-1])
        self.count += len(stamps_s)
        chunk = _chunk(SAMPLES, self._id + _length(len(stamps_s)) + rows)
        if abs(self._last_s - self._boundary_s) < BOUNDARY_INTERVAL_S:
            return chunk
        self._boundary_s = self._last_s
        return _chunk(BOUNDARY, BOUNDARY_SIGNATURE) + chunk


def _chunk(tag: int, content: bytes) -> bytes:
    return _length(len(content) + 2) + struct.pack("<H", tag) + content


def _length(value: int) -> bytes:
    return struct.pack("<BI", 4, value)


def _info(tag: str = "info", **fields: object) -> Element:
    element = Element(tag)
    for name, value in fields.items():
        SubElement(element, name).text = "".join(filter(str.isprintable, str(value)))
    return element


def _xml(element: Element) -> bytes:
    return tostring(element, encoding="unicode").encode()
