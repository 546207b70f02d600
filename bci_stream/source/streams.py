"""What an LSL stream says about itself, live or in an XDF file, and which streams hold EEG or markers."""

import math
import re
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from xml.etree import ElementTree

import numpy as np

from bci_models.base import Array, UserError
from bci_stream.source.codes import PULSE_S
from bci_stream.source.columns import Column
from bci_stream.source.interface import Origin
from bci_stream.source.unpacking import Marker

SIMULATED_TYPE = "SimulatedEEG"
PLAYER_SOURCE_ID = "MNE-LSL"  # of mne-lsl's player, ours included
OUTCOMES_TYPE = "Outcomes"
TRIGGERS_TYPE = "StimulatorCommands"
HELD_INTERVAL_RANGE_S = (0.5, 1.5)
_VAGUE_TYPES = ("data", "signal", "")
_MARKER_WORDS = re.compile(r"(?i)mark|trig|event|annot|stim")
_VALUE_LABELS = (r"(?i).*(value|code).*", r"(?i)(?!.*(time|index|duration)).*")


@dataclass(frozen=True)
class Stream:
    """The header of one LSL stream.

    `uid` is new each time an outlet opens. `source_id` is the device's own id, if it has one. `info` is pylsl's
    handle for connecting, and is None for a stream in a file.
    """

    name: str
    kind: str
    n_channels: int
    rate_hz: float
    is_text: bool
    source_id: str
    host: str
    uid: str
    info: Any = field(compare=False, repr=False)

    @property
    def is_markers(self) -> bool:
        """Whether it carries markers. Its rate doesn't tell, as OpenBCI's marker stream claims the EEG's rate."""
        if self.kind in (OUTCOMES_TYPE, TRIGGERS_TYPE):
            return False
        if self.is_annotations or _MARKER_WORDS.search(self.kind):
            return True
        is_irregular = self.is_text or not self.rate_hz
        if _MARKER_WORDS.search(self.name) and (self.n_channels == 1 or (is_irregular and not self._says_eeg)):
            return True
        return self.n_channels == 1 and is_irregular

    @property
    def is_annotations(self) -> bool:
        """Whether it has the layout of mne-lsl's annotations: one channel for each description."""
        return self.kind == "annotations"

    @property
    def is_eeg(self) -> bool:
        """Whether it is taken for EEG without being asked for by name."""
        if self.is_text or self.is_markers:
            return False
        return self._says_eeg or (self.kind.lower() in _VAGUE_TYPES and self.rate_hz > 0)

    @property
    def _says_eeg(self) -> bool:
        return self.kind.lower() in ("eeg", "exg")

    @property
    def origin(self) -> Origin:
        """Whether it comes from a person, as its description says. Its name says nothing of that."""
        if self.kind == SIMULATED_TYPE:
            return Origin.SIMULATION
        return Origin.REPLAY if self.source_id == PLAYER_SOURCE_ID else Origin.HEADSET

    def answers_to(self, text: str) -> bool:
        """Whether `--stream` or `--markers` with this text means this stream."""
        return text in (self.name, self.source_id, f"{self.name}@{self.host}")

    def __str__(self) -> str:
        channels = "1 channel" if self.n_channels == 1 else f"{self.n_channels} channels"
        if self.rate_hz:
            channels += f" at {self.rate_hz:g} Hz"
        facts = [self.kind or "no type", channels]
        if self.source_id:
            facts.append(f"source id {self.source_id!r}")
        facts.append(f"on {self.host}")
        return f"{self.name!r} ({', '.join(facts)})"


def columns_in(header_xml: str, n_channels: int) -> list[Column]:
    """The columns that a stream's full header describes."""
    nodes = ElementTree.fromstring(header_xml).findall("desc/channels/channel")
    columns = []
    for node in nodes:
        label = node.findtext("label") or node.findtext("name", "")
        columns.append(Column(label.strip(), node.findtext("type", "").strip(), node.findtext("unit", "").strip()))
    if len(columns) != n_channels:  # then no label can be trusted to be at its index
        return [Column(unmatched_labels=tuple(column.label for column in columns))] * n_channels
    return columns


def eeg_among(streams: Sequence[Stream], asked: str | None) -> list[Stream]:
    """The streams that could be the EEG. One that is asked for by name may have any type."""
    if asked is None:
        return [stream for stream in streams if stream.is_eeg]
    named = [stream for stream in streams if stream.answers_to(asked) and not (stream.is_markers or stream.is_text)]
    return [stream for stream in named if stream.is_eeg] or named


def markers_among(streams: Sequence[Stream], asked: str | None, eeg: Stream) -> list[Stream]:
    """The streams that could hold the cues for `eeg`. A player's annotations belong to that player alone."""
    if asked is not None:
        return [stream for stream in streams if stream.answers_to(asked) and stream.uid != eeg.uid]
    own = [stream for stream in streams if stream.name == f"{eeg.name}-annotations"]
    return own or [stream for stream in streams if stream.is_markers and not stream.name.endswith("-annotations")]


def belongs_to_amplifier(markers: Stream, eeg: Stream) -> bool:
    """Whether the amplifier's own program sends a marker stream, as its computer and its name show."""
    device_name = re.sub(r"(?i)[-_ ]*e[ex]g\d*$", "", eeg.name)
    return markers.host == eeg.host and bool(device_name) and markers.name.startswith(device_name)


def only(streams: Sequence[Stream], what: str, option: str) -> Stream | None:
    """The one stream in the list, or None. If there are several, the user is asked to choose with `option`."""
    if len(streams) > 1:
        raise UserError(
            f"There are {len(streams)} {what} streams: {'; '.join(map(str, streams))}. Choose one with {option} "
            "and its name, its source id, or NAME@HOST."
        )
    return streams[0] if streams else None


@dataclass
class _Level:
    """A value of a numeric marker stream, from its first sample. `is_held` says that it has repeated."""

    code: str
    start_s: float
    is_held: bool


class MarkerReader:
    """Turns a marker stream's samples into markers, chunk by chunk.

    A stream that states a rate may send a level all the time, or only events. So a value that repeats within
    `held_interval_s` counts once. `resting_codes` are no markers: a 0 that repeats so, or else a number that was held
    before a brief pulse and returns after it. Nor is a first number that repeats, since its onset is unknown.
    """

    def __init__(self, stream: Stream, columns: Sequence[Column]) -> None:
        self._stream = stream
        self._columns = columns
        self._value_index = _value_column(columns)
        self.held_interval_s = float(np.clip(2.5 / stream.rate_hz, *HELD_INTERVAL_RANGE_S)) if stream.rate_hz else 0.0
        self.resting_codes: set[str] = set()
        self._levels: deque[_Level] = deque(maxlen=3)
        self._last_value: object = None
        self._last_stamp_s = -math.inf
        self.pending: list[Marker] = []

    def read_markers(self, samples: Array, stamps_s: Array) -> list[Marker]:
        """Return the markers in the next (samples, columns).

        A final marker that a repeat would cancel stays `pending` until the next call, or `flush_pending`.
        """
        if not len(stamps_s):
            return []
        if self._stream.is_annotations and not self._stream.is_text:
            return [(self._columns[column].label, float(stamps_s[row])) for row, column in np.argwhere(samples)]
        if self._stream.is_text:
            texts = (row[self._value_index] for row in samples)
            values = np.array(
                [text if isinstance(text, str) else text.decode(errors="replace") for text in texts], object
            )
        else:
            values = samples[:, self._value_index]
        is_repeat = np.append(values[0] == self._last_value, values[1:] == values[:-1])
        is_repeat &= np.abs(np.diff(stamps_s, prepend=self._last_stamp_s)) < self.held_interval_s
        self._last_value, self._last_stamp_s = values[-1], float(stamps_s[-1])
        rows = np.flatnonzero(~is_repeat & (values != "" if self._stream.is_text else ~np.isnan(values)))
        suffix = "" if self._stream.is_text else ".0"
        markers = [(str(values[row]).removesuffix(suffix), float(stamps_s[row])) for row in rows]
        if self._stream.is_text or not self.held_interval_s:
            return markers
        if (is_repeat & (values == 0)).any():
            self.resting_codes.add("0")
        if is_repeat[0]:
            self._levels[-1].is_held = True
            self.pending = []
        kept = self.flush_pending()
        for row, marker in zip(rows, markers, strict=True):
            is_first, is_final = not self._levels, row == len(values) - 1
            level = _Level(*marker, is_held=not is_final and is_repeat[row + 1])
            self._add_level(level)
            if level.code not in self.resting_codes and not (is_first and level.is_held):
                (self.pending if is_final and (is_first or level.code == "0") else kept).append(marker)
        return kept

    def _add_level(self, level: _Level) -> None:
        """Append `level`, and add it to `resting_codes` if it returns after a pulse of under `PULSE_S`."""
        if len(self._levels) > 1 and not self.resting_codes:
            before, pulse = self._levels[-2], self._levels[-1]
            was_held = before.is_held and (len(self._levels) == 2 or pulse.start_s - before.start_s >= PULSE_S)
            is_brief = pulse.code not in ("0", level.code) and level.start_s - pulse.start_s < PULSE_S
            if was_held and is_brief and level.code == before.code:
                self.resting_codes.add(level.code)
        self._levels.append(level)

    def flush_pending(self) -> list[Marker]:
        """Return the `pending` marker, if any. Call it once no repeat can follow."""
        markers, self.pending = self.pending, []
        return markers


def _value_column(columns: Sequence[Column]) -> int:
    """The column with the marker itself. Emotiv's columns are MarkerTime, MarkerValue and CurrentTime."""
    for pattern in _VALUE_LABELS:
        for index, column in enumerate(columns):
            if re.fullmatch(pattern, column.label):
                return index
    return 0
