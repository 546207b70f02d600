"""Reading XDF files a stretch at a time, with their stamps as they were recorded.

pyxdf holds a whole file in memory, and its dejitter hides lost samples. The tests compare this reader with it.
"""

import mmap
import re
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree

from bci_models.base import UserError, log
from bci_stream.source import xdf
from bci_stream.source.xdf_streams import LENGTH_WIDTHS, MAX_STAMP_S, StoredStream, read_length

_CHUNK_START = re.compile(rb"(?s)(?:\x01.|\x04.{4}|\x08.{8})[\x02-\x05]\x00")  # a length, and a tag from 2 to 5


@dataclass
class XdfFile:
    """The streams of an XDF file by their numbers, and the day of its recording if it says that.

    `damaged` has the byte ranges that were left out, and `unreadable_streams` the numbers that have no usable header.
    """

    streams: dict[int, StoredStream] = field(default_factory=dict)
    date: str = ""
    damaged: list[range] = field(default_factory=list)
    unreadable_streams: set[int] = field(default_factory=set)

    def add_damage(self, start: int, stop: int) -> None:
        """Record that the bytes from `start` to `stop` were left out."""
        is_continued = self.damaged and self.damaged[-1].stop == start
        self.damaged.append(range(self.damaged.pop().start if is_continued else start, stop))


def open_xdf(path: Path) -> XdfFile:
    """Find a file's streams. After damage, reading goes on at the next boundary chunk or other valid chunk."""
    found = XdfFile()
    size = path.stat().st_size
    with path.open("rb") as file:
        if file.read(len(xdf.MAGIC)) != xdf.MAGIC:
            raise UserError(f"{path} is not an XDF file. Restore it from a copy.")
        offset = file.tell()
        while offset < size:
            try:
                offset = file.seek(_read_chunk(file, path, size, found))
            except (ValueError, LookupError, OverflowError, struct.error, ElementTree.ParseError):
                offset = file.seek(_skip_damage(file, offset, size, found))
    _report_damage(path, size, found.damaged)
    return found


def _skip_damage(file: BinaryIO, offset: int, size: int, found: XdfFile) -> int:
    """Record that no valid chunk starts at `offset`, and return the next offset at which one may start."""
    with mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ) as content:
        for stream in found.streams.values():
            stream.mark_damage(offset, may_start_earlier=content[offset] not in LENGTH_WIDTHS)
        match = _CHUNK_START.search(content, offset + 1)
        stop = match.start() if match else size
    found.add_damage(offset, stop)
    return stop


def _report_damage(path: Path, size: int, damaged: list[range]) -> None:
    inner = [span for span in damaged if span.stop < size]
    if inner:
        log.warning(
            "%s is damaged: %d bytes from byte %d on are left out, with any markers in them. The signal has a break "
            "wherever it may lack samples. Damaged ranges: %d.",
            *(path, sum(map(len, inner)), inner[0].start, len(inner)),
        )
    if len(inner) < len(damaged):
        log.warning("%s is cut short or damaged: its last %d bytes are left out.", path, len(damaged[-1]))


def _read_chunk(file: BinaryIO, path: Path, size: int, found: XdfFile) -> int:
    """Add the next chunk to what has been found, and return where it ends. Raise `ValueError` if it is damaged."""
    start = file.tell()
    length = read_length(file)
    end = file.tell() + length
    if length < 6 or end > size:
        raise ValueError("a chunk that is not whole")
    (tag,) = struct.unpack("<H", file.read(2))
    if tag == xdf.FILE_HEADER:
        found.date = ElementTree.fromstring(_read_xml(file, end)).findtext("datetime", "")[:10]
        return end
    if tag == xdf.BOUNDARY and length == 18 and file.read(16) == xdf.BOUNDARY_SIGNATURE:
        return end
    (number,) = struct.unpack("<I", file.read(4))
    is_usable = True
    if tag == xdf.STREAM_HEADER:
        _add_stream(path, number, _read_xml(file, end), found)
    elif tag == xdf.STREAM_FOOTER:
        _read_xml(file, end)
    elif tag != xdf.SAMPLES and (tag, length) != (xdf.CLOCK_OFFSET, 22):
        raise ValueError("an unknown tag")
    elif number not in found.streams:
        _skip_unknown_stream(number, found)
    elif tag == xdf.SAMPLES:
        is_usable = found.streams[number].add_chunk(file, end)
    else:
        time_s, offset_s = struct.unpack("<dd", file.read(16))
        is_usable = abs(time_s) + abs(offset_s) < MAX_STAMP_S
        found.streams[number].clock_offsets += [(time_s, offset_s)] if is_usable else []
    if not is_usable:
        found.add_damage(start, end)
    return end


def _read_xml(file: BinaryIO, end: int) -> str:
    """Return the XML up to byte `end`. It holds no zero byte, unlike the chunks that a wrong length spans."""
    text = file.read(end - file.tell()).rstrip(b"\0").decode("utf-8-sig", errors="replace")
    if not text.lstrip().startswith("<") or "\0" in text:
        raise ValueError("no XML")
    return text


def _add_stream(path: Path, number: int, header_xml: str, found: XdfFile) -> None:
    """Another device's faulty header must not cost the EEG."""
    try:
        found.streams[number] = StoredStream(path, number, header_xml)
    except (ValueError, KeyError, ElementTree.ParseError):
        found.unreadable_streams.add(number)
        log.warning("The header of stream %d in %s can't be read, so that stream is left out.", number, path)


def _skip_unknown_stream(number: int, found: XdfFile) -> None:
    """An unknown `number` is damage when it first comes. If it comes again, it is a stream whose header was lost."""
    if number not in found.unreadable_streams:
        found.unreadable_streams.add(number)
        raise ValueError("an unknown stream")
