"""BCI2000's `.dat` files. MNE's reader leaves out the electrodes' names and gains, and the cursor task's cues."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from bci_models.base import Array, log
from bci_stream.recordings.damage import cut_short
from bci_stream.recordings.samples import OnDisk, blocks, read_frames
from bci_stream.recordings.signals import Signal
from bci_stream.source.columns import Column

_TYPES = {"int16": "<i2", "int32": "<i4", "float32": "<f4"}
_CUE_STATES = ("StimulusCode", "TargetCode")
_QUANTITY = re.compile(r"([-+]?[\d.]+(?:[eE][-+]?\d+)?)(.*)")


@dataclass(frozen=True)
class _State:
    """A number that is stored with each sample, at some bits of the state vector."""

    first_bit: int
    n_bits: int

    def values(self, vectors: Array) -> Array:
        """Its value in each of the (samples, bytes) vectors."""
        bits = np.unpackbits(vectors, axis=1, bitorder="little")[:, self.first_bit : self.first_bit + self.n_bits]
        return np.asarray(bits @ 2.0 ** np.arange(self.n_bits))


class _Samples(OnDisk):
    """The channels, and after them the state that holds the cues. A frame is one sample with its state vector."""

    def __init__(self, path: Path, header: str) -> None:
        first_line = dict(re.findall(r"(\w+)=\s*(\S+)", header.partition("\n")[0]))
        n_channels = int(first_line["SourceCh"])
        self._path = path
        self._start = len(header)
        self._type = np.dtype(_TYPES[first_line.get("DataFormat", "int16")])
        self._vector_at = n_channels * self._type.itemsize
        self._size = self._vector_at + int(first_line.get("StatevectorLen") or first_line["StateVectorLength"])
        n_samples, n_left_over = divmod(path.stat().st_size - self._start, self._size)
        if n_left_over:
            log.warning("%s ends within a sample, so it may be cut short. It is read up to there.", path)
        self.shape = (n_samples, n_channels + 1)
        self._gains, units = _quantities(header, "SourceChGain", n_channels, "1")
        self._offsets, _ = _quantities(header, "SourceChOffset", n_channels, "0")
        self._cues = next((state for state in _cue_states(header) if self._is_used(state)), _State(0, 0))
        names = [*_list(header, "ChannelNames"), *[""] * n_channels]
        self.columns = [Column(names[k], unit=unit.replace("mu", "u") or "uV") for k, unit in enumerate(units)]
        self.columns.append(Column("Trigger"))

    def read(self, start: int, stop: int, columns: Sequence[int]) -> Array:
        parts = []
        for part in blocks(start, stop, self.shape[1]):
            frames = self._frames(part)
            channels = (frames[:, : self._vector_at].view(self._type) - self._offsets) * self._gains
            parts.append(np.column_stack([channels, self._cues.values(frames[:, self._vector_at :])])[:, columns])
        return np.concatenate(parts)

    def _frames(self, part: slice) -> Array:
        return read_frames(self._path, self._start, self._size, part)

    def _is_used(self, state: _State) -> bool:
        parts = blocks(0, len(self), self.shape[1])
        return any(state.values(self._frames(part)[:, self._vector_at :]).any() for part in parts)


def is_bci2000(path: Path) -> bool:
    """Whether a file begins as BCI2000's do. Other programs name their files `.dat` too."""
    return _header_size(path) is not None


def read_bci2000(path: Path) -> Signal:
    """A BCI2000 run. Its markers are the changes in `StimulusCode` or, where that stays 0, in `TargetCode`."""
    size = _header_size(path) or 0
    if path.stat().st_size < size:
        raise cut_short(path, "it ends within its header")
    with path.open("rb") as stream:
        header = stream.read(size).decode("latin-1")
    rate = re.search(r"\sSamplingRate=\s*([\d.]+)(k?)", header)
    if not rate:
        raise ValueError("its header has no SamplingRate")
    samples = _Samples(path, header)
    return Signal(samples.columns, float(rate[1]) * (1000 if rate[2] else 1), samples, [], (path,))


def _header_size(path: Path) -> int | None:
    with path.open("rb") as stream:
        match = re.match(rb"(?:BCI2000V=\s*\S+\s+)?HeaderLen=\s*(\d+)", stream.read(64))
    return int(match[1]) if match else None


def _list(header: str, name: str) -> list[str]:
    """A parameter's values. They follow their number or their labels in braces, and are URL-encoded."""
    match = re.search(rf"\s{name}=\s*(?:(\d+)|\{{(.*?)\}})(.*)", header)
    if not match:
        return []
    count = int(match[1]) if match[1] else len(match[2].split())
    return [unquote(value).strip("%") for value in match[3].split()[:count]]


def _quantities(header: str, name: str, n_channels: int, default: str) -> tuple[Array, list[str]]:
    """Each channel's number and unit, from values such as `0.1` or `0.1muV`."""
    values = (_list(header, name) or [default] * n_channels)[:n_channels]
    matches = [match for match in map(_QUANTITY.match, values) if match]
    if len(matches) < n_channels:
        raise ValueError(f"its {name} lacks a number for each of its {n_channels} channels")
    return np.array([float(match[1]) for match in matches]), [match[2] for match in matches]


def _cue_states(header: str) -> list[_State]:
    """A state's line gives its name, length, first value, byte and bit."""
    lines = (re.search(rf"(?m)^{name}\s+(\d+)\s+\d+\s+(\d+)\s+(\d+)", header) for name in _CUE_STATES)
    return [_State(8 * int(line[2]) + int(line[3]), int(line[1])) for line in lines if line]
