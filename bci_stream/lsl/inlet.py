"""One open stream. Every call has a time-out, since a frozen sender raises nothing."""

import time
from contextlib import suppress

import numpy as np
import pylsl
from pylsl.util import LostError, TimeoutError

from bci_models.base import Array, UserError
from bci_stream.source.columns import Column
from bci_stream.source.streams import MarkerReader, Stream, columns_in

TIMEOUT_S = 4.0
BUFFER_S = 120
MAX_MARKER_PULLS = 32  # at once, so that a cue does not wait behind a backlog, nor the EEG behind a flood


class NoAnswer(UserError):
    """A stream is listed, but can't be read. A later try may work."""

    def __init__(self, stream: Stream, what: str = "doesn't answer") -> None:
        super().__init__(f"{stream.name!r} is listed but {what}. Check its program, and the firewall.")


class Inlet:
    """A connection to one stream. `description` is the stream's full header, as XML.

    Stamps are raw and recovery is off: liblsl's dejitter hides lost samples, and its recovery a dead outlet.
    """

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.lost_s = float("inf")
        self._inlet = pylsl.StreamInlet(stream.info, BUFFER_S, recover=False, as_numpy=True)
        try:
            self.description: str = self._inlet.info(TIMEOUT_S).as_xml()
            self._inlet.open_stream(TIMEOUT_S)
        except (LostError, TimeoutError) as error:
            raise NoAnswer(stream) from error
        self._correction_s = 0.0
        self._largest_pull = max(256, round(stream.rate_hz))
        self.correction_s()  # starts the measurement

    @property
    def lost(self) -> bool:
        """Whether the sender has closed the stream."""
        return self.lost_s < float("inf")

    @property
    def columns(self) -> list[Column]:
        """The columns, as the stream itself describes them."""
        return columns_in(self.description, self.stream.n_channels)

    def synchronise(self) -> None:
        """Wait for the first measurement of the sender's clock."""
        try:
            self._correction_s = self._inlet.time_correction(TIMEOUT_S)
        except (LostError, TimeoutError) as error:
            raise NoAnswer(self.stream, "its clock can't be read") from error

    def correction_s(self) -> float:
        """What to add to the sender's LSL clock to get ours, as last measured."""
        with suppress(LostError, TimeoutError):
            self._correction_s = self._inlet.time_correction(0.0)
        return self._correction_s

    def pull(self, timeout_s: float = 0.0, enough: int = 1) -> tuple[Array, Array]:
        """The samples and stamps that are here once `enough` are, or the time is up."""
        most = max(enough, self._largest_pull)
        try:
            samples, stamps_s = self._inlet.pull_chunk(timeout_s, most, min_samples=enough)
        except LostError:
            self.lost_s = time.monotonic()
            return np.empty((0, self.stream.n_channels)), np.empty(0)
        return samples, stamps_s


class MarkerInlet(Inlet):
    """A connection to a marker stream."""

    def __init__(self, stream: Stream) -> None:
        super().__init__(stream)
        self.reader = MarkerReader(stream, self.columns)
        self.uses_known_clock = False
        """Whether a marker's stamp has been near its arrival, on LSL's clock or the EEG's."""
        self.pull_interval_s = 0.0
        """The time between the last two pulls, for which a marker may have waited in the inlet."""
        self._pulled_s = pylsl.local_clock()
        self._received_s = self._pulled_s

    def markers(self) -> list[tuple[str, float, float]]:
        """The markers that have come since the last call, each with its stamp and its arrival on our LSL clock."""
        arrivals_s = dict.fromkeys(self.reader.pending, self._received_s)
        markers = []
        for _ in range(MAX_MARKER_PULLS):
            samples, stamps_s = self.pull()
            if len(stamps_s):
                self._received_s = pylsl.local_clock()
            markers += self.reader.read_markers(samples, stamps_s)
            if len(stamps_s) < self._largest_pull:
                break
        now_s = pylsl.local_clock()
        self.pull_interval_s = now_s - self._pulled_s
        self._pulled_s = now_s
        if now_s - self._received_s > self.reader.held_interval_s:
            markers += self.reader.flush_pending()
        return [(*marker, arrivals_s.get(marker, now_s)) for marker in markers]
