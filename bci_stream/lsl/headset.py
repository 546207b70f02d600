"""A connection to one EEG stream, as events for the core."""

import time

import numpy as np
import pylsl

from bci_models.base import Array, UserError, log
from bci_stream.dsp import timing
from bci_stream.dsp.events import Chunk
from bci_stream.dsp.preprocessing import Preprocessing
from bci_stream.dsp.setup import Setup
from bci_stream.lsl.clock import Clock
from bci_stream.lsl.inlet import TIMEOUT_S, Inlet, NoAnswer
from bci_stream.source.columns import MAX_RATE_HZ, check_limits, name_columns
from bci_stream.source.streams import Stream
from bci_stream.source.unpacking import Marker, Unpacker

POLL_S = 0.025
BURST_END_S = 0.015
MAX_BURST_WAIT_S = 0.1
RATE_CHECK_S = 6.0
STALL_S = 3.0  # Emotiv's largest chunks are 2 s apart


class Headset:
    """An open EEG stream, with its columns named, its units checked and its clock measured.

    Connecting takes a second of signal, to check it. That second is the first chunk, so nothing is lost.
    """

    def __init__(self, stream: Stream, setup: Setup, decoder: Preprocessing | None) -> None:
        self.stream = stream
        self.rate_hz = setup.rate_hz or stream.rate_hz
        rate_hz = self.rate_hz
        if not rate_hz:  # this always refuses it, with the rate that its stamps show
            timing.check_rate(stream.name, Inlet(stream).pull(TIMEOUT_S, MAX_RATE_HZ)[1], rate_hz)
        check_limits(stream.name, rate_hz, stream.n_channels)
        self.inlet = Inlet(stream)
        columns = name_columns(stream.name, self.inlet.columns, setup)
        self.inlet.synchronise()
        samples, stamps_s = self.inlet.pull(TIMEOUT_S, round(rate_hz))
        self._heard_s = time.perf_counter()
        if len(samples) < rate_hz / 4:
            raise NoAnswer(stream, "sends no samples")
        self._has_arrival_stamps = timing.has_long_arrival_bursts(stamps_s, rate_hz)
        samples, stamps_s = self._complete_burst(samples, stamps_s)
        self.clock = Clock(stamps_s, pylsl.local_clock(), self.inlet.correction_s(), rate_hz)
        self.unpacker = Unpacker(stream.name, columns, rate_hz, samples, setup, decoder)
        self._first: tuple[Chunk, list[Marker]] | None = self.unpacker(samples, stamps_s, self._heard_s)
        self._early_stamps_s: list[float] | None = []
        if stream.name.startswith("BioSemi") and not setup.reference:
            log.warning("BioSemi sends unreferenced EEG. Give the reference of the training data with --reference.")

    @property
    def stalled(self) -> bool:
        """Whether no sample has come for too long."""
        return time.perf_counter() - self._heard_s > STALL_S

    def pull(self, samples_wanted: int | None) -> tuple[Chunk, list[Marker]] | None:
        """The next chunk and its triggers, or None if no sample has come.

        It gathers samples for a moment, which saves CPU time, but returns as soon as it has `samples_wanted`.
        """
        first = self._first
        if first:
            self._first = None
            self._heard_s = time.perf_counter()
            return first
        usual = int(np.ceil(POLL_S * self.rate_hz))
        samples, stamps_s = self.inlet.pull(POLL_S, min(usual, samples_wanted or usual))
        if not len(stamps_s):
            return None
        self._heard_s = time.perf_counter()
        samples, stamps_s = self._complete_burst(samples, stamps_s)
        self.clock.see(stamps_s, pylsl.local_clock())
        self._watch_rate(stamps_s)
        return self.unpacker(samples, stamps_s, self._heard_s)

    def _complete_burst(self, samples: Array, stamps_s: Array) -> tuple[Array, Array]:
        """Pull the rest of a burst that is stamped on arrival, and date its samples back from the last one."""
        if not self._has_arrival_stamps:
            return samples, stamps_s
        deadline_s = time.perf_counter() + MAX_BURST_WAIT_S
        pulls = [(samples, stamps_s)]
        while len(pulls[-1][1]) and time.perf_counter() < deadline_s:
            pulls.append(self.inlet.pull(BURST_END_S))
        samples, stamps_s = map(np.concatenate, zip(*(pull for pull in pulls if len(pull[1])), strict=True))
        return samples, timing.backdate_bursts(stamps_s, self.rate_hz)

    def _watch_rate(self, stamps_s: Array) -> None:
        """Say once, soon after connecting, if the stream's stated rate is wrong. Every cue abstains then."""
        early_s = self._early_stamps_s
        if early_s is None:
            return
        early_s += stamps_s.tolist()
        if len(early_s) > RATE_CHECK_S * self.rate_hz:
            self._early_stamps_s = None
            try:
                timing.check_rate(self.stream.name, np.array(early_s), self.rate_hz)
            except UserError as error:
                log.warning("%s", error)
