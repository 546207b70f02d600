"""A file's contents as it gives them, and their reading by the rules that live streams follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from bci_models.base import Array, UserError, log
from bci_stream.dsp.channels import columns_of, is_electrode
from bci_stream.dsp.emg import select_arm_channels
from bci_stream.dsp.events import AVERAGE, Cue, Reason
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.marks import BREAK, Mark, bad_spans, check_count, cues_of
from bci_stream.recordings.recording import Recording
from bci_stream.recordings.samples import Electrodes, Samples, blocks, times_s
from bci_stream.source.columns import Column, check_limits, name_columns
from bci_stream.source.probe import microvolts_per
from bci_stream.source.unpacking import Marker, Unpacker

MAX_VALUES = 2_000_000_000
PROBE_S = 20


@dataclass(frozen=True)
class Signal:
    """A file's contents as it gives them.

    `samples` is (samples, columns), in the units that the columns name. Times count from the first sample. `spoilt`
    are spans of stimulation, and `bad_columns` those that the file marks as bad. `session` is the day on which it
    was recorded, or another name for that visit.
    """

    columns: Sequence[Column]
    rate_hz: float
    samples: Samples
    markers: Sequence[Mark | Marker]
    files: tuple[Path, ...]
    stamps_s: Array | None = None
    mains_hz: float | None = None
    simulated: bool = False
    spoilt: Sequence[tuple[float, float]] = ()
    bad_columns: Sequence[int] = ()
    session: str = ""

    @property
    def duration_s(self) -> float:
        """How long it lasts, with any pauses."""
        return len(self.samples) / self.rate_hz if self.stamps_s is None else float(self.stamps_s[-1])

    @property
    def marks(self) -> list[Mark]:
        """Its markers, each as a `Mark`."""
        return [Mark(*marker) for marker in self.markers]


def with_pauses(signal: Signal, resumed: Array, pauses_s: Array) -> Signal:
    """The signal of a recorder that paused for so long just before each of those samples. Each pause is a break."""
    if not len(resumed):
        return signal
    stamps_s = np.zeros(len(signal.samples))
    stamps_s[resumed] = pauses_s
    np.cumsum(stamps_s, out=stamps_s)
    stamps_s += np.arange(len(stamps_s)) / signal.rate_hz
    breaks = [Mark(BREAK, time_s) for time_s in stamps_s[resumed].tolist()]
    return replace(signal, stamps_s=stamps_s, markers=[*signal.markers, *breaks])


def at_rate(signal: Signal, rate_hz: float) -> Signal:
    """The signal of a file whose header states the wrong rate. Its markers stay on their samples."""
    stretch = signal.rate_hz / rate_hz
    if stretch == 1:
        return signal
    log.warning("%s states %g Hz, but is read at the %g Hz of --rate.", signal.files[0], signal.rate_hz, rate_hz)
    marks = [mark._replace(time_s=mark.time_s * stretch, duration_s=mark.duration_s * stretch) for mark in signal.marks]
    stamps_s = None if signal.stamps_s is None else signal.stamps_s * stretch
    return replace(signal, rate_hz=rate_hz, markers=marks, stamps_s=stamps_s)


def check_size(name: str, rate_hz: float, n_channels: int, n_samples: int) -> None:
    """Refuse a recording that is beyond the limits, or too short to hold anything."""
    check_limits(name, rate_hz, n_channels)
    if n_channels * n_samples > MAX_VALUES:
        raise UserError(f"{name} has more than {MAX_VALUES:,} values (channels × samples). Split it into runs.")
    if n_samples < rate_hz:
        raise UserError(f"{name} holds less than a second of signal, which is too little for a trial. Leave it out.")


def understand(name: str, signal: Signal, setup: Setup) -> Recording:
    """The recording that a signal holds: its electrodes and arm EMG in volts, and its cues, breaks and bad spans."""
    samples = signal.samples
    check_size(name, signal.rate_hz, samples.shape[1], len(samples))
    columns = name_columns(name, signal.columns, setup)
    first = samples[: round(PROBE_S * signal.rate_hz), list(range(len(columns)))]
    unpacker = Unpacker(name, columns, signal.rate_hz, first, setup, None)
    start = unpacker.start
    arm_channels = (name for name in select_arm_channels(start.channels) if start.channels.count(name) == 1)
    other_channels = {*start.reference, *arm_channels} - {AVERAGE}
    names = [name for name in start.channels if is_electrode(name) or name in other_channels]
    kept = columns_of(names, start.channels, name)
    _check_marker_count(name, signal, unpacker.triggers)
    skipped, triggers = _read_codes(signal, unpacker)
    marks = sorted([*signal.marks, *(Mark(*trigger) for trigger in triggers)], key=lambda mark: mark.time_s)
    skipped[_samples_after(signal, [mark.time_s for mark in marks if mark.is_break])] = True
    cues, unmapped, imagery_s = cues_of(marks, setup)
    bad = [*signal.bad_columns, *([] if setup.units else _in_other_units(name, columns))]
    return Recording(
        name,
        Electrodes(samples, kept, unpacker.scale_uv[kept].astype(np.float64) * 1e-6, names, signal.rate_hz),
        tuple(_unless_spoilt(cue, signal.spoilt) for cue in cues),
        signal.files,
        mains_hz=start.mains_hz if setup.mains_hz is not None else signal.mains_hz or start.mains_hz,
        simulated=signal.simulated,
        reference=start.reference,
        stamps_s=signal.stamps_s,
        skipped=skipped if skipped.any() else None,
        unmapped=unmapped,
        session=signal.session,
        bad_channels=tuple(start.channels[column] for column in kept if column in bad),
        bad_spans=bad_spans(marks, signal.duration_s),
        imagery_s=imagery_s,
    )


def _in_other_units(name: str, columns: Sequence[Column]) -> list[int]:
    """The electrodes whose unit is no voltage, although that of most is. A sensor may have had their socket."""
    units = {index: column.unit for index, column in enumerate(columns) if is_electrode(column.label) and column.unit}
    odd = [index for index, unit in units.items() if not microvolts_per(unit)]
    if not odd or len(odd) >= len(units) / 2:
        return []
    labels = ", ".join(columns[index].label for index in odd)
    log.warning("%s has %s in a unit that is no voltage, so they count as bad.", name, labels)
    return odd


def _check_marker_count(name: str, signal: Signal, triggers: list[int]) -> None:
    """Counting the steps in the trigger columns is quick, and following each until it has settled is not."""
    count = len(signal.markers)
    check_count(name, count)
    for part in blocks(0, len(signal.samples), len(signal.columns)) if triggers else ():
        codes = np.nan_to_num(np.rint(signal.samples[part, triggers]))
        count += int(np.count_nonzero((codes[1:] != codes[:-1]) & (codes[1:] != 0)))
        check_count(name, count)


def _read_codes(signal: Signal, unpacker: Unpacker) -> tuple[Array, list[Marker]]:
    """Which samples follow a loss, and the markers in the trigger columns. No voltage is read for that."""
    skipped = np.zeros(len(signal.samples), bool)
    markers: list[Marker] = []
    for part in blocks(0, len(skipped), len(signal.columns)) if unpacker.code_columns else ():
        stamps_s = times_s(part, signal.rate_hz, signal.stamps_s)
        losses, found = unpacker.read_codes(signal.samples[part, unpacker.code_columns], stamps_s)
        markers += found
        if losses is not None:
            skipped[part.start + np.flatnonzero(losses)] = True
    return skipped, markers


def _samples_after(signal: Signal, breaks_s: list[float]) -> Array:
    """The first sample at or after each time, unless that is the recording's first or lies past its end."""
    early_s = np.array(breaks_s) - 0.25 / signal.rate_hz  # EEGLAB puts a break between two samples; others round
    rows = np.ceil(early_s * signal.rate_hz) if signal.stamps_s is None else np.searchsorted(signal.stamps_s, early_s)
    return np.asarray(rows[(rows > 0) & (rows < len(signal.samples))], int)


def _unless_spoilt(cue: Cue, spans_s: Sequence[tuple[float, float]]) -> Cue:
    touched = any(start_s < cue.time_s + 4 and cue.time_s < end_s for start_s, end_s in spans_s)
    return replace(cue, veto=Reason.STIMULATION) if touched else cue
