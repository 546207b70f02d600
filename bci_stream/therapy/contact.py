"""Noticing that an electrode has failed while a pulse is running."""

from collections.abc import Collection

import numpy as np

from bci_stream.dsp import quality
from bci_stream.dsp.events import Chunk, Reason, Start


class ContactWatch:
    """Keeps the last quarter of a second of some electrodes' raw signal, and compares it with a marked moment."""

    def __init__(self, signal: Start, electrodes: Collection[str]) -> None:
        self._rate_hz = signal.rate_hz
        self._columns = [index for index, name in enumerate(signal.channels) if name in electrodes]
        self._recent_uv = np.zeros((0, len(self._columns)))
        self._marked_uv = self._recent_uv

    def add(self, chunk: Chunk) -> None:
        """Take the next samples. All of a longer chunk is kept, so that no sample goes unseen."""
        n_earlier = round(quality.FLAT_S * self._rate_hz)
        self._recent_uv = np.concatenate([self._recent_uv[-n_earlier:], chunk.samples_uv[:, self._columns]])

    def mark(self) -> None:
        """Excuse the electrodes that have a fault now. They are dead or dropped, and the decoder does without."""
        self._marked_uv = self._recent_uv

    def new_fault(self) -> Reason | None:
        """The worst fault of an electrode that was good at the mark: NaN, railed or flat."""
        if not len(self._marked_uv):
            return None
        before = quality.contact_faults(self._marked_uv, self._rate_hz)
        now = quality.contact_faults(self._recent_uv, self._rate_hz)
        return quality.worst(fault for fault, excused in zip(now, before, strict=True) if not excused)
