"""Finding the EEG and marker streams, and finding them again. It blocks, so it has a thread of its own."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from bci_models.base import UserError, log
from bci_stream.dsp.preprocessing import Preprocessing
from bci_stream.dsp.setup import NO_MARKERS, Setup
from bci_stream.lsl.discovery import NO_STREAM, SCAN_S, Identity, scan
from bci_stream.lsl.headset import Headset
from bci_stream.lsl.inlet import Inlet, MarkerInlet, NoAnswer
from bci_stream.source import streams
from bci_stream.source.streams import Stream


class Connector:
    """Searches for the streams, and keeps `headset` and `markers` connected to them.

    `connecting` is true while a headset is being checked, and `seen` holds the last scan.
    A mistake found on the first connection is an `error`. Later it is a `problem`, and the search goes on.
    The caller sets `has_cues` once any cue has come, also from a trigger channel. `marker_notice` names any
    other marker stream that has appeared.
    """

    def __init__(self, setup: Setup, decoder: Preprocessing | None) -> None:
        self.setup = setup
        self.decoder = decoder
        self.headset: Headset | None = None
        self.markers: MarkerInlet | None = None
        self.seen: Sequence[Stream] = ()
        self.connecting = False
        self.problem = ""
        self.error: Exception | None = None
        self.has_cues = False
        self.marker_notice = ""
        self._replaced_markers: list[Stream] = []
        self._eeg: Identity | None = None
        self._cues: Identity | None = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="connector")
        self._thread.start()

    def close(self) -> None:
        """Stop searching, and let go of the streams."""
        self._closed.set()

    def _run(self) -> None:
        while not self._closed.is_set() and threading.main_thread().is_alive():
            try:
                self.seen = scan()
                if not self._closed.is_set():
                    self._connect()
            except Exception as error:
                may_pass = isinstance(error, UserError if self.headset else NoAnswer)
                if not may_pass:
                    self.error = error
                    break
                self._report(str(error))
            finally:
                self.connecting = False
        self.headset = self.markers = None

    def _connect(self) -> None:
        if not (self._eeg and self.headset):
            self._connect_first()
            return
        try:
            if not (self.headset.inlet.lost or self.headset.stalled):
                self._eeg.watch(self.seen)
                return
            stream = self._returned(self._eeg, self.headset.inlet)
            if stream:
                self.connecting = True
                self.headset = Headset(stream, self.setup, self.decoder)
                self._eeg.stream = stream
                self.problem = ""
        finally:
            self.connecting = False
            self._connect_markers(self._eeg.stream)

    def _connect_first(self) -> None:
        stream = streams.only(streams.eeg_among(self.seen, self.setup.stream), "EEG", "--stream")
        if stream is None:
            named = f" named {self.setup.stream!r}" if self.setup.stream else ""
            others = f" Found only: {'; '.join(map(str, self.seen))}." if self.seen else ""
            self._report(f"Waiting for an EEG stream{named}. {NO_STREAM}{others}")
            return
        self.connecting = True
        with suppress(NoAnswer):  # the next scan tries again
            self._connect_markers(stream)  # first, so that a cue sent with the first sample is not missed
        self.headset = Headset(stream, self.setup, self.decoder)
        self._eeg = Identity(stream, self.seen, self.setup.stream)
        self.problem = ""

    def _connect_markers(self, eeg: Stream) -> None:
        if self.setup.markers == NO_MARKERS:
            return
        if self._cues and self.markers:
            # A sender whose computer was unplugged never closes its stream, but it is no longer listed.
            if not self.markers.lost and self.markers.stream in self.seen:
                self._cues.watch(self.seen)
                stream = self._find_late_markers(self.markers.stream, eeg)
                if stream:
                    self._replace_markers(self.markers.stream, stream)
                return
            stream = self._returned(self._cues, self.markers)
        else:
            stream = streams.only(streams.markers_among(self.seen, self.setup.markers, eeg), "marker", "--markers")
        if stream:
            markers = _open_markers(stream)
            self._cues = self._cues or Identity(stream, self.seen, self.setup.markers)
            self._cues.stream = stream
            self.markers = markers
            self.problem = ""

    def _replace_markers(self, current: Stream, stream: Stream) -> None:
        self.markers = _open_markers(stream)
        self._cues = Identity(stream, self.seen)
        self._replaced_markers.append(current)
        log.warning("%r has given no cue, so cues now come from %r. Choose with --markers.", current.name, stream.name)

    def _find_late_markers(self, current: Stream, eeg: Stream) -> Stream | None:
        """Return a stream that appeared later and replaces the amplifier's own, if no cue has come yet.

        Any other stream may be another room's, so it is only named.
        """
        candidates = [] if self.setup.markers else streams.markers_among(self.seen, None, eeg)
        others = [stream for stream in candidates if stream not in (current, *self._replaced_markers)]
        if len(others) == 1 and not self.has_cues and streams.belongs_to_amplifier(current, eeg):
            return others[0]
        notice = ""
        if others:
            names = ", ".join(repr(stream.name) for stream in others)
            notice = f"Cues come from {current.name!r}, and not from {names}. To change that, give --markers."
        if notice and notice != self.marker_notice:
            log.warning("%s", notice)
        self.marker_notice = notice
        return None

    def _returned(self, identity: Identity, inlet: Inlet) -> Stream | None:
        """The stream that takes the place of a lost one.

        After a network fault it may be the very same outlet. Only a scan that began after the loss shows that.
        """
        is_back = inlet.lost_s < time.monotonic() - 2 * SCAN_S and identity.stream in self.seen
        return identity.stream if is_back else identity.successor(self.seen)

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            log.warning("%s", problem)
        self.problem = problem


def _open_markers(stream: Stream) -> MarkerInlet:
    markers = MarkerInlet(stream)
    markers.synchronise()
    return markers
