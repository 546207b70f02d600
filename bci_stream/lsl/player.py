"""Playing recordings onto LSL with mne-lsl's player, and receiving them as a headset would be."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import mne
import numpy as np

from bci_models.base import UserError
from bci_stream.decoder.card import Card
from bci_stream.dsp.events import BadSpan, Chunk, Cue, End, Event, Start
from bci_stream.dsp.setup import Setup
from bci_stream.lsl.discovery import keep_discovery_local
from bci_stream.lsl.receiver import Receiver
from bci_stream.recordings.recording import Recording
from bci_stream.source.interface import Note, Origin
from bci_stream.source.played import REPLAY_CHUNK_S

# The player starts before anyone listens, and drops its last chunk. So each recording is padded, and gets a counter
# by which the padding is taken off again.
LEAD_S = 6.0
TAIL_S = 1.0


class PlayedReceiver(Receiver):
    """A source that plays recordings onto LSL, one after another. Cues get back their recording's name and onset."""

    ends_are_faults = False

    def __init__(self, recordings: Sequence[Recording], card: Card) -> None:
        self._recordings = list(recordings)
        self._card = card
        self._early_cues: list[Cue] | None = []  # None once the recording's first sample has come
        keep_discovery_local()
        super().__init__(self._play_next(), card)

    @property
    def origin(self) -> Origin:
        return Origin.REPLAY

    def close(self) -> None:
        super().close()
        if self._player.running:
            self._player.stop()

    def poll(self, samples_wanted: int | None = None) -> Iterator[Event | Note]:
        if self.finished:
            return
        for event in super().poll(samples_wanted):
            yield from self._as_recorded(event)
        if self._player.running:
            return
        if self._expected:
            raise UserError("This computer was too busy to receive every cue. Close other programs, and retry.")
        yield End()
        self.finished = not self._recordings
        if self._recordings:
            self.connector.close()
            self._search(self._play_next())

    def _as_recorded(self, event: Event | Note) -> Iterator[Event | Note]:
        if isinstance(event, Start):
            own = self._recording.start
            yield replace(event, recording=own.recording, bad_channels=own.bad_channels, session=own.session)
        elif isinstance(event, Chunk):
            yield from self._without_padding(event)
        elif isinstance(event, Cue):
            known = self._expected.pop(0)
            cue = replace(event, onset_s=known.onset_s, accepted=known.accepted)
            if self._early_cues is None:
                yield cue
            else:
                self._early_cues.append(cue)
        else:
            yield event

    def _without_padding(self, chunk: Chunk) -> Iterator[Event]:
        """The recording's own samples. Its bad spans, and the cues that came early, follow the first of them."""
        numbers = chunk.samples_uv[:, -1]
        own = np.flatnonzero((numbers >= 0) & (numbers < self._recording.raw.n_times))
        if not len(own):
            return
        skipped = None if chunk.skipped is None else chunk.skipped[own]
        yield Chunk(chunk.samples_uv[own], chunk.stamps_s[own], chunk.arrived_s, skipped)
        if self._early_cues is not None:
            zero_s = float(chunk.stamps_s[own[0]] - numbers[own[0]] / self._recording.start.rate_hz)
            yield from (BadSpan(zero_s + span.start_s, zero_s + span.end_s) for span in self._recording.bad_spans)
            yield from self._early_cues
            self._early_cues = None

    def _play_next(self) -> Setup:
        """Start a player, and return the setup that receives it."""
        from mne_lsl.player import PlayerLSL

        recording = self._recordings.pop(0)
        self._recording = recording
        self._early_cues = []
        self._expected = [cue for cue in recording.cues if cue.label in self._card.classes]
        if recording.stamps_s is not None or (recording.skipped is not None and recording.skipped.any()):
            raise UserError(f"The player would hide the gaps in {recording.name}'s timestamps. Leave out --lsl.")
        name = f"bci-replay-{uuid.uuid4().hex[:8]}"
        chunk_samples = round(REPLAY_CHUNK_S * recording.start.rate_hz)
        raw = _padded(recording, self._expected)
        self._player: Any = PlayerLSL(raw, chunk_samples, n_repeat=1, name=name).start()
        return Setup.model_validate(
            {
                "stream": name,
                "markers": f"{name}-annotations",
                "mains_hz": recording.mains_hz or 0,
                "units": "V",
                "reference": ",".join(recording.reference) or None,
            }
        )


def _padded(recording: Recording, cues: Sequence[Cue]) -> Any:
    """The recording with its edge samples held before and after it, a counter, and those cues as its annotations."""
    rate_hz = recording.start.rate_hz
    lead = round(LEAD_S * rate_hz)
    tail = round(TAIL_S * rate_hz)
    if (lead + recording.raw.n_times + tail) % round(REPLAY_CHUNK_S * rate_hz) == 0:
        tail += 1  # the player warns of a last chunk that is empty
    samples = np.pad(recording.raw.get_data(), [(0, 0), (lead, tail)], mode="edge")
    counter = np.arange(samples.shape[1]) - lead
    info = mne.create_info([*recording.raw.ch_names, "Counter"], rate_hz, "eeg")
    raw = mne.io.RawArray(np.vstack([samples, counter]), info, verbose="error")
    onsets_s = [cue.time_s + lead / rate_hz for cue in cues]
    return raw.set_annotations(mne.Annotations(onsets_s, 0, [cue.label for cue in cues]), verbose="error")
