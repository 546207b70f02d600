"""From a signal's columns to a decoder's electrodes: the reference, and working around electrodes that are missing."""

from collections.abc import Collection, Sequence

import numpy as np

from bci_models.base import Array, UserError
from bci_stream.dsp.channels import columns_of, is_electrode, positions_m
from bci_stream.dsp.events import AVERAGE, Start
from bci_stream.dsp.preprocessing import Preprocessing

NEIGHBOURS = 4


class Montage:
    """The columns that a decoder reads. `inputs` names its `channels`, and then any others of its reference."""

    def __init__(self, preprocessing: Preprocessing, start: Start) -> None:
        self.channels = preprocessing.channels
        self.reference = preprocessing.reference or start.reference
        self.inputs = preprocessing.inputs(start.reference)
        lacking = [name for name in self.inputs[len(self.channels) :] if name not in start.channels]
        if lacking:
            raise UserError(
                f"{start.recording} lacks {', '.join(lacking)}, which the decoder uses as its reference. Record it "
                "too, or train a decoder with --reference average."
            )
        self.columns = columns_of(self.inputs, start.channels, start.recording)

    def referenced(self, samples: Array, present: Array) -> Array:
        """(..., inputs) to (..., channels), less the reference. Inputs that are not `present` count as zero."""
        if not present.all():
            samples = np.where(present, samples, 0)
        own = samples[..., : len(self.channels)]
        if not self.reference:
            return own
        if self.reference == (AVERAGE,):
            weights = present / max(present.sum(), 1)
        else:  # a named reference may be the one that the amplifier used, which is all zeros
            weights = np.isin(self.inputs, self.reference) / len(self.reference)
        referenced: Array = (own - (samples @ weights)[..., None]) * present[: len(self.channels)]
        return referenced


def interpolated(signal: Array, channels: Sequence[str], missing: Collection[str]) -> Array:
    """A (channels, samples) signal in which each missing electrode is the mean of its neighbours, by their nearness."""
    if not missing:
        return signal
    donors = [name for name in channels if name not in missing and is_electrode(name)]
    if not donors:
        return signal
    filled = signal.copy()
    for name in filter(is_electrode, missing):
        distances_m = np.linalg.norm(np.subtract(positions_m(donors), positions_m([name])), axis=1)
        nearest = distances_m.argsort()[:NEIGHBOURS]
        weights = distances_m[nearest] ** -2
        filled[channels.index(name)] = weights / weights.sum() @ signal[[channels.index(donors[i]) for i in nearest]]
    return filled
