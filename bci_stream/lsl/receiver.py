"""The EEG and marker streams as one sequence of events, through stalls and reconnections."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pylsl

from bci_models.base import UserError, log
from bci_stream.decoder.card import Card
from bci_stream.dsp.events import HANDS, REST, Chunk, Cue, End, Event, Reason
from bci_stream.dsp.setup import NO_MARKERS, Setup
from bci_stream.lsl.connector import Connector
from bci_stream.lsl.headset import POLL_S, STALL_S, Headset
from bci_stream.lsl.inlet import MarkerInlet
from bci_stream.source.interface import Note, Origin, Source, Status
from bci_stream.source.markers import MarkerMap, describe_resting_code

CLOCK_EVERY_S = 5.0
FAR_MARKER_S = 60.0
MAX_ARRIVAL_ERROR_S = 1.0
CONTINUITY_S = 0.5
SAME_WEARER_S = 60.0  # a shorter silence leaves no time to fit the cap on someone else


@dataclass(frozen=True)
class _ChunkTimes:
    """When a chunk was pulled, on two clocks, with its last stamp and `Clock.stepped_s` at that time.

    Only the wall clock is sure to advance while a computer sleeps.
    """

    wall_s: float
    monotonic_s: float
    stamp_s: float
    stepped_s: float


class Receiver(Source[Event | Note]):
    """A headset's LSL stream and its markers, as a source. It starts to search at once.

    `fault` says why there is no signal, and is None while there is one. `other_cues` are taken although they are none
    of the classes: rest is a trial like any other, and a movement abstains.
    """

    ends_are_faults = True
    """False where the streams are expected to end."""
    takes_cues = True
    """False when the caller gives the cues. Markers are then only recorded."""

    def __init__(
        self,
        setup: Setup,
        card: Card | None = None,
        classes: Sequence[str] = HANDS,
        other_cues: Sequence[str] = (),
    ) -> None:
        self._classes = card.classes if card else classes
        self.marker_map = MarkerMap((*self._classes, *other_cues), setup.events)
        self._decoder = card.preprocessing if card else None
        self._began_s: float | None = None
        self._cue_count = 0
        self._n_fittings = 0
        self._last_uid: str | None = None
        self._last_chunk = _ChunkTimes(0.0, 0.0, 0.0, 0.0)
        self._checked_resting_codes: set[str] = set()
        self._origin_s = 0.0
        self._clock_noted_s = 0.0
        self._heard: list[tuple[str, float, float, float]] = []
        self._warned_of_clocks = False
        self._search(setup)

    @property
    def origin(self) -> Origin:
        headset = self.headset or self.connector.headset
        return headset.stream.origin if headset else Origin.HEADSET

    @property
    def status(self) -> Status:
        headset = self.headset
        markers = self.markers
        expects_cues = self.takes_cues and self.ends_are_faults
        return Status(
            name=headset.stream.name if headset else "",
            rate_hz=headset.rate_hz if headset else None,
            fault=self.fault if self.ends_are_faults else None,
            problem=self.connector.problem,
            markers_lost=expects_cues and markers is not None and markers.lost,
            lack_of_cues=self._lack_of_cues() if expects_cues else "",
            unknown_markers=dict(self.marker_map.unknown),
            repeated_markers=self.marker_map.repeats,
        )

    def _search(self, setup: Setup) -> None:
        self.setup = setup
        self.connector = Connector(setup, self._decoder)
        self.headset: Headset | None = None
        self.markers: MarkerInlet | None = None
        self.fault: Reason | None = Reason.NO_SIGNAL

    def wait(self, timeout_s: float | None = None) -> Headset:
        """Block until the first connection to the headset, and return it."""
        until_s = math.inf if timeout_s is None else time.monotonic() + timeout_s
        connector = self.connector
        try:
            while connector.headset is None:
                if connector.error:
                    raise connector.error
                if time.monotonic() > until_s and connector.problem and not connector.connecting:
                    raise UserError(f"No EEG came in {timeout_s:g} s. {connector.problem}")
                time.sleep(POLL_S)
        except BaseException:
            self.close()
            raise
        return connector.headset

    def poll(self, samples_wanted: int | None = None) -> Iterator[Event | Note]:
        if self.connector.error:
            raise self.connector.error
        connecting = self.connector.connecting  # read first: once it is false, the headset is there to take
        headset = self.connector.headset
        if headset and headset is not self.headset:
            yield from self._lose(Reason.DISCONNECTED)
            yield self._adopt(headset)
        if self.headset and not self.headset.inlet.lost:
            yield from self._signal(self.headset, samples_wanted)
        else:
            time.sleep(POLL_S)
        yield from self._pull_markers()
        if self.markers and self.headset and not connecting:  # else they wait for the samples that they belong to
            yield from self._place_markers(self.markers, self.headset)

    def now_s(self) -> float:
        return self.local_clock_s() - self._offset_s

    def local_clock_s(self) -> float:
        return float(pylsl.local_clock())

    def cue_at(self, label: str, clock_s: float) -> Cue:
        return self._cue(label, clock_s - self._offset_s)

    def close(self) -> None:
        self.connector.close()

    @property
    def _offset_s(self) -> float:
        """What to add to a sample's stamp to get the time on this computer's LSL clock."""
        return self.headset.clock.offset_s if self.headset else 0.0

    def _lack_of_cues(self) -> str:
        headset = self.connector.headset
        name = self.setup.markers
        has_trigger_channel = headset and headset.unpacker.triggers and name in (None, NO_MARKERS)
        if self.connector.markers or has_trigger_channel:
            return "" if self._cue_count else self.connector.marker_notice
        if name == NO_MARKERS:
            return "There is no trigger channel and --markers is none, so no cue can come."
        stream = f"marker stream named {name!r}" if name else "marker stream"
        notice = f"There is no {stream} yet. Cues are taken from it once it appears."
        found = "; ".join(str(stream) for stream in self.connector.seen if stream.is_markers)
        return f"{notice} Found only: {found}." if found else notice

    def _adopt(self, headset: Headset) -> Note:
        self.headset = headset
        clock = headset.clock
        self._began_s = self._began_s or clock.first_s + clock.offset_s
        self._origin_s = self._began_s - clock.offset_s
        self._clock_noted_s = 0.0
        log.info("Receiving %s.", headset.stream)
        if headset.unpacker.triggers and not self.connector.markers:
            self._warn_of_resting_code("A trigger channel", "0")
        details = {
            "microvolts_per_unit": headset.unpacker.scale_uv.tolist(),
            "own_clock": bool(clock.is_own),
            "stream": headset.inlet.description,
        }
        return Note("connected", details)

    def _signal(self, headset: Headset, samples_wanted: int | None) -> Iterator[Event | Note]:
        pulled = headset.pull(samples_wanted)
        if pulled is None:
            if headset.inlet.lost:
                yield from self._lose(Reason.DISCONNECTED)
            elif headset.stalled:
                yield from self._lose(Reason.STALLED)
            return
        chunk, triggers = pulled
        has_stepped = headset.clock.stepped_s != self._last_chunk.stepped_s
        gap_indices = 1 + np.flatnonzero((np.diff(chunk.stamps_s) > STALL_S) & (not has_stepped))
        for start, stop in pairwise([0, *gap_indices.tolist(), len(chunk.stamps_s)]):
            part = chunk.part(start, stop)
            yield from self._check_continuity(headset, part)
            yield part
        for marker, time_s in triggers:
            yield from self._marker(marker, time_s)
        if chunk.arrived_s > self._clock_noted_s + CLOCK_EVERY_S:
            self._clock_noted_s = chunk.arrived_s
            headset.clock.correction_s = headset.inlet.correction_s()
            yield Note("clock", {"stamp_s": float(chunk.stamps_s[-1]), "offset_s": self._offset_s})

    def _check_continuity(self, headset: Headset, chunk: Chunk) -> Iterator[Event]:
        """Yield the events that must precede a chunk, if the signal or this process has stood still before it.

        An empty pull can't be relied on to show that, since samples may be waiting when the process wakes.
        """
        last = self._last_chunk
        now = _ChunkTimes(time.time(), time.monotonic(), float(chunk.stamps_s[-1]), headset.clock.stepped_s)
        self._last_chunk = now
        silence_s = max(now.wall_s - last.wall_s, now.monotonic_s - last.monotonic_s)
        sleep_s = silence_s - (now.monotonic_s - last.monotonic_s)
        gap_s = max(sleep_s, float(chunk.stamps_s[0]) - last.stamp_s if now.stepped_s == last.stepped_s else silence_s)
        is_same_wearer = headset.stream.uid == self._last_uid and max(silence_s, gap_s) < SAME_WEARER_S
        self._last_uid = headset.stream.uid
        if not self.fault and (gap_s > STALL_S or not is_same_wearer):
            yield from self._lose(Reason.STALLED)
        if not self.fault:
            return
        has_counted_loss = chunk.skipped is not None and chunk.skipped.any()
        is_continuation = (
            is_same_wearer and self.fault == Reason.STALLED and gap_s < CONTINUITY_S and not has_counted_loss
        )
        if self.fault == Reason.STALLED:
            log.info("The headset is sending again.")
        self.fault = None
        if not is_same_wearer:
            self._n_fittings += 1  # nothing that was known of the signal carries over
        yield replace(headset.unpacker.start, session=f"connection {self._n_fittings}", is_continuation=is_continuation)

    def _lose(self, reason: Reason) -> Iterator[Event]:
        if self.headset and self.fault not in (reason, Reason.DISCONNECTED):
            if self.ends_are_faults:
                log.warning("The headset is %s. Cues abstain until it is back.", reason)
            self.fault = reason
            yield End(reason)

    def _pull_markers(self) -> Iterator[Note]:
        markers = self.connector.markers
        if markers and markers is not self.markers:
            self.markers = markers
            log.info("Taking cues from %s.", markers.stream)
            yield Note("markers_connected", {"stream": markers.description})
        if self.markers and not self.markers.lost:
            pulled = self.markers.markers()
            self._heard += [(*marker, self.markers.pull_interval_s) for marker in pulled]
            for code in self.markers.reader.resting_codes:
                self._warn_of_resting_code(repr(self.markers.stream.name), code)
            if self.markers.lost and self.ends_are_faults:
                log.warning("The marker stream has closed. Waiting for it to return.")
                yield Note("markers_lost", {})

    def _warn_of_resting_code(self, source: str, code: str) -> None:
        if code in self._checked_resting_codes or not code.isdecimal():
            return
        self._checked_resting_codes.add(code)
        if notice := describe_resting_code(source, int(code), self.setup.events):
            log.warning("%s", notice)

    def _place_markers(self, markers: MarkerInlet, headset: Headset) -> Iterator[Event | Note]:
        """Put the markers that have been heard on the signal's clock."""
        heard = self._heard
        self._heard = []
        for marker, stamp_s, heard_s, pull_interval_s in heard:
            if markers.stream.name == f"{headset.stream.name}-annotations":
                yield from self._marker(marker, stamp_s + 1 / headset.rate_hz)  # mne-lsl is one sample early
                continue
            arrival_s = heard_s - self._offset_s
            marker_s = stamp_s + markers.correction_s()
            age_s = headset.clock.measure_marker_age_s(marker_s, heard_s)
            markers.uses_known_clock |= age_s < FAR_MARKER_S
            if markers.uses_known_clock:
                time_s = headset.clock.place(marker_s, heard_s)
            else:  # such as the time since its program started
                time_s = arrival_s if pull_interval_s < MAX_ARRIVAL_ERROR_S else None
            self._warn_of_clocks(math.inf if time_s is None else time_s - arrival_s, pull_interval_s)
            if time_s is None:
                yield from self._marker(marker, arrival_s, Reason.CLOCK_JUMP)
            else:
                yield from self._marker(marker, time_s)

    def _warn_of_clocks(self, lead_s: float, pull_interval_s: float) -> None:
        """Warn once of a marker that is stamped `lead_s` after its arrival, or before it if that is negative.

        A marker that is sent early or late on purpose is identical to one from a clock that is off by as much.
        """
        if self._warned_of_clocks or -MAX_ARRIVAL_ERROR_S - pull_interval_s < lead_s < MAX_ARRIVAL_ERROR_S:
            return
        self._warned_of_clocks = True
        if abs(lead_s) > FAR_MARKER_S:
            log.warning("Markers and EEG seem to be on different clocks. Stamp both with LSL's local_clock.")
            return
        log.warning(
            "A marker is stamped %.1f s %s its arrival, and is placed by its stamp. Unless it was sent %s on purpose, "
            "its clock is off and the wrong EEG is decoded. Stamp markers with LSL's local_clock.",
            abs(lead_s),
            *(("after", "early") if lead_s > 0 else ("before", "late")),
        )

    def _marker(self, marker: str, time_s: float, veto: Reason | None = None) -> Iterator[Event | Note]:
        yield Note("marker", {"marker": marker, "time_s": time_s})
        label = self.marker_map(marker, time_s) if self.takes_cues else None
        if label is None:
            return
        if label not in (*self._classes, REST):
            veto = Reason.NO_DECODER
        yield self._cue(label, time_s + self.setup.cue_offset_s, veto)

    def _cue(self, label: str, time_s: float, veto: Reason | None = None) -> Cue:
        self._cue_count += 1
        self.connector.has_cues = True
        onset_s = time_s - self._origin_s - self.headset.clock.stepped_s if self.headset else 0.0
        return Cue(time_s, onset_s, label, number=self._cue_count, veto=veto)
