"""The signals of XDF files, from LabRecorder or from our own sessions."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from bci_models.base import Array, UserError, log
from bci_stream.dsp import timing
from bci_stream.dsp.setup import NO_MARKERS, Setup
from bci_stream.recordings.damage import check_present, reading
from bci_stream.recordings.marks import BREAK
from bci_stream.recordings.samples import OnDisk, blocks
from bci_stream.recordings.signals import Signal
from bci_stream.source import streams, xdf
from bci_stream.source.interface import Origin
from bci_stream.source.unpacking import Marker
from bci_stream.source.xdf_reading import open_xdf
from bci_stream.source.xdf_streams import StoredStream

FAR_S = 60.0


class _Samples(OnDisk):
    def __init__(self, stream: StoredStream) -> None:
        self._stream = stream
        self.shape = len(stream), len(stream.columns)

    def read(self, start: int, stop: int, columns: Sequence[int]) -> Array:
        parts = [self._stream.read(part.start, part.stop)[0][:, columns] for part in blocks(start, stop, self.shape[1])]
        return np.concatenate(parts) if parts else np.empty((0, len(columns)))


@dataclass(frozen=True)
class _Eeg:
    stream: StoredStream
    stamps_s: Array


def read_xdf(path: Path, setup: Setup) -> list[Signal]:
    """The EEG of an XDF file, as one signal for each time that its sender was started."""
    with reading(path):
        check_present(path)
        file = open_xdf(path)
        found = [stream for stream in file.streams.values() if len(stream)]
        parts = _eeg_of(path, found, setup.stream)
        journal = next((stream for stream in found if stream.header.name == xdf.JOURNAL_STREAM), None)
        lines = _markers_of(journal) if journal else []
        entries = [(entry, time_s) for line, time_s in lines if (entry := parse_journal_entry(path, line))]
        markers = _all_markers(path, found, setup.markers or ("cues" if journal else None), parts)
        simulated = any(entry.get("simulated") for entry, _ in entries)
        # The journal's own stamps are on the same clock as the rest, now that all are synchronised.
        spoilt = [(t, t + entry["end_s"] - entry["start_s"]) for entry, t in entries if entry["event"] == "stimulation"]
    signals = []
    borders_s = [-math.inf, *(part.stamps_s[0] for part in parts[1:]), math.inf]
    for part, (from_s, until_s) in zip(parts, pairwise(borders_s), strict=True):
        header = part.stream.header
        rate_hz = setup.rate_hz or header.rate_hz
        timing.check_rate(str(path), part.stamps_s, rate_hz)
        zero_s = float(part.stamps_s[0])
        part.stamps_s[:] -= zero_s
        own_markers = [(text, time_s - zero_s) for text, time_s in markers if from_s <= time_s < until_s]
        breaks = [(BREAK, float(part.stamps_s[index])) for index in part.stream.resumptions]
        signal = Signal(
            part.stream.columns,
            rate_hz,
            _Samples(part.stream),
            [*own_markers, *breaks],
            (path,),
            stamps_s=part.stamps_s,
            simulated=simulated or header.origin == Origin.SIMULATION,
            spoilt=[(start_s - zero_s, end_s - zero_s) for start_s, end_s in spoilt],
            session=file.date,
        )
        signals.append(signal)
    return signals


def parse_journal_entry(path: Path, line: str) -> dict[str, Any] | None:
    """Return the entry in a `line` of the journal stream of `path`, or None, with a warning, if it is damaged."""
    with suppress(ValueError):
        entry = json.loads(line)
        if isinstance(entry, dict) and {"event", "sample"} <= entry.keys():
            return entry
    log.warning("%s is damaged: an entry of its journal is left out.", path)
    return None


def _eeg_of(path: Path, found: Sequence[StoredStream], asked: str | None) -> list[_Eeg]:
    """The one sender's streams, in time order. Streams that were sent at the same time are of different senders."""
    headers = [stream.header for stream in found]
    numbered = {f"{header.name}#{header.uid}": header for header in headers}
    chosen = [numbered[asked]] if asked in numbered else streams.eeg_among(headers, asked)
    if not chosen:
        held = "; ".join(map(str, headers)) or "empty ones"
        raise UserError(f"{path} holds no such EEG stream, only: {held}. Name the EEG's stream with --stream.")
    if len({(header.name, header.host) for header in chosen}) > 1:
        streams.only(chosen, f"of {path}'s EEG", "--stream")
    parts = [_Eeg(stream, stream.synchronised_stamps_s()) for stream in found if stream.header in chosen]
    parts.sort(key=lambda part: part.stamps_s[0])
    if any(later.stamps_s[0] < earlier.stamps_s[-1] - 1 for earlier, later in pairwise(parts)):
        choices = " or ".join(f'--stream "{name}"' for name, header in numbered.items() if header in chosen)
        raise UserError(f"{path} holds {len(parts)} EEG streams of one name at the same time. Choose with {choices}.")
    # A sender that was started and stopped at once leaves a moment of signal, which is no recording.
    return [part for part in parts if part.stamps_s[-1] - part.stamps_s[0] > 2] or parts[:1]


def _all_markers(path: Path, found: Sequence[StoredStream], asked: str | None, eeg: Sequence[_Eeg]) -> list[Marker]:
    """The markers of all marker streams, since whoever recorded the file chose them, or of the one that is named."""
    if asked == NO_MARKERS:
        return []
    chosen = [each for each in found if (each.header.answers_to(asked) if asked else each.header.is_markers)]
    markers = []
    problems = []
    for stream in chosen:
        own = _markers_of(stream)
        apart_s = min((max(eeg[0].stamps_s[0] - t, t - eeg[-1].stamps_s[-1]) for _, t in own), default=0.0)
        if apart_s > FAR_S:
            problems.append(
                f"The clocks of {path}'s EEG and of its markers {stream.header.name!r} differ: the nearest marker is "
                f"{apart_s:.3g} s from the EEG. Both programs must stamp their samples with LSL's local_clock."
            )
        else:
            markers += own
    if problems and not markers:
        raise UserError(f"{problems[0]} If the cues are in a trigger channel, give --markers none.")
    for problem in problems:
        log.warning("%s Those markers are left out.", problem)
    return markers


def _markers_of(stream: StoredStream) -> list[Marker]:
    stamps_s = stream.synchronised_stamps_s()
    reader = streams.MarkerReader(stream.header, stream.columns)
    markers = []
    for part in blocks(0, len(stream), len(stream.columns)):
        markers += reader.read_markers(stream.read(part.start, part.stop)[0], stamps_s[part])
    return markers + reader.flush_pending()
