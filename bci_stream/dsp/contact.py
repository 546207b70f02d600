"""Which of a decoder's electrodes have contact with the scalp, and which of the others can be worked around."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress

import numpy as np

from bci_models.base import Array
from bci_stream.dsp import quality
from bci_stream.dsp.detachment import find_unattached_channels
from bci_stream.dsp.events import Reason, Start
from bci_stream.dsp.exclusions import Exclusions
from bci_stream.dsp.montage import Montage


@dataclass(frozen=True)
class Contact:
    """Which inputs are `present` in a stretch, and the `faults` of those that can't be worked around."""

    present: Array
    faults: dict[str, Reason]


class ContactCheck:
    """The check of a montage's inputs in one recording.

    An electrode is worked around if it was dropped, is marked bad, or is not `alive`: it has had no signal in this
    recording. One that fails after it worked is a fault, and so are too many dead ones.
    """

    def __init__(self, montage: Montage, start: Start, exclusions: Exclusions) -> None:
        self._montage = montage
        self._rate_hz = start.rate_hz
        self._exclusions = exclusions
        self._marked_bad = {name: Reason.FLAT for name in start.bad_channels if name in montage.channels}
        self._swing_limits_uv = quality.swing_limits_uv(montage.channels)

    def __call__(self, raw_uv: Array, alive: frozenset[str]) -> Contact:
        """The contact in a (samples, inputs) stretch."""
        found = dict(zip(self._montage.inputs, quality.contact_faults(raw_uv, self._rate_hz), strict=True))
        found |= self._marked_bad
        found |= dict.fromkeys(self._floating(raw_uv, found, alive), Reason.ARTEFACT)
        found |= dict.fromkeys(self._find_never_attached(raw_uv, found, alive), Reason.DETACHED)
        dropped = self._exclusions.dropped
        present = np.array([not fault and name not in dropped for name, fault in found.items()])
        lost = {name: fault for name, fault in found.items() if fault and name not in dropped}
        return Contact(present, self._faults(lost, present, alive) if lost else {})

    def is_settled(self, flags: Array, alive: frozenset[str]) -> bool:
        """Whether every stretch with those `quality.contact_flags` has the same contact, and brings no input alive."""
        with_signal = set(compress(self._montage.inputs, flags.sum(axis=0) == 0))
        return with_signal - self._marked_bad.keys() <= alive

    def _faults(self, lost: Mapping[str, Reason], present: Array, alive: frozenset[str]) -> dict[str, Reason]:
        channels = self._montage.channels
        too_many = sum(name in channels for name in lost) >= present[: len(channels)].sum()

        def is_fault(name: str) -> bool:
            if name in alive:
                return True
            if name in self._montage.reference and lost[name] != Reason.FLAT:  # flat may be the amplifier's own
                return True
            return too_many and name in channels

        return {name: lost[name] for name in lost if is_fault(name)}

    def _find_never_attached(
        self, raw_uv: Array, found: Mapping[str, Reason | None], alive: frozenset[str]
    ) -> list[str]:
        """Find the inputs that have not worked yet and carry no EEG. `ContactHistory` checks those that have."""
        inputs = self._montage.inputs
        has_signal = np.array([not found[name] for name in inputs])
        if alive.issuperset(compress(inputs, has_signal)):
            return []
        is_unattached = find_unattached_channels(raw_uv, self._rate_hz, inputs, has_signal)
        return [name for name in compress(inputs, is_unattached) if name not in alive]

    def _floating(self, raw_uv: Array, found: Mapping[str, Reason | None], alive: frozenset[str]) -> list[str]:
        """The electrodes that have not worked yet, and that pick up something far larger than EEG."""
        channels = self._montage.channels
        names = [name for name in channels if not found[name]]
        if alive.issuperset(names):
            return []
        columns = [channels.index(name) for name in names]
        floats = quality.Amplitudes.of(raw_uv[:, columns], self._rate_hz).floats(self._swing_limits_uv[columns])
        return [name for name in compress(names, floats) if name not in alive]
