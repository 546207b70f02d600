"""From a source's own samples to chunks in microvolts, with what its counter and trigger channels say."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from bci_models.base import Array, UserError, log
from bci_stream.dsp import timing
from bci_stream.dsp.channels import columns_of, is_electrode, parse_names
from bci_stream.dsp.events import AVERAGE, Chunk, Start
from bci_stream.dsp.filters import finite_or_nan
from bci_stream.dsp.preprocessing import Preprocessing
from bci_stream.dsp.ring import Ring
from bci_stream.dsp.setup import Setup
from bci_stream.source import probe
from bci_stream.source.codes import SampleCounter, TriggerLine
from bci_stream.source.columns import Column, identify_code_columns, trigger_columns
from bci_stream.source.markers import describe_resting_code, get_cue_codes

Marker = tuple[str, float]


class Unpacker:
    """Turns a source's samples into chunks in microvolts, and its trigger channels into markers.

    `first` is a second or so of samples, by which the units are checked. With a `decoder`, only its electrodes count
    in that check. `triggers` are the numbers of the trigger columns. `code_columns` has the counters and flags too.
    `columns` are those that were given, with unnamed counters and flags identified.
    """

    def __init__(
        self,
        source: str,
        columns: Sequence[Column],
        rate_hz: float,
        first: Array,
        setup: Setup,
        decoder: Preprocessing | None,
    ) -> None:
        columns = identify_code_columns(source, columns, first)
        self.columns = columns
        self._events = setup.events
        self._reported_codes: set[int] = set()
        names = tuple(column.label for column in columns)
        electrodes = decoder.channels if decoder else list(filter(is_electrode, names))
        used = columns_of(electrodes, names, source)
        reference = _reference(source, names, setup.reference)
        self.scale_uv = _scale_uv(source, columns, used, rate_hz, first, setup.units)
        self.start = Start(source, names, rate_hz, _mains_hz(first[:, used], rate_hz, setup, decoder), reference)
        self.triggers = trigger_columns(columns)
        counters = [index for index, column in enumerate(columns) if column.is_counter]
        flags = [index for index, column in enumerate(columns) if column.good_value is not None]
        self.code_columns = [*self.triggers, *counters, *flags]
        cue_codes = get_cue_codes(setup.events)
        self._lines = {index: TriggerLine(first[:1, index], rate_hz, cue_codes) for index in self.triggers}
        self._counters = {index: SampleCounter(first[:, index]) for index in counters}
        self._good_values = {index: columns[index].good_value for index in flags}
        self._stamps = Ring(round(rate_hz), 1, np.float64)

    def __call__(self, samples: Array, stamps_s: Array, arrived_s: float) -> tuple[Chunk, list[Marker]]:
        """The next (samples, columns) as a chunk, and the markers that its trigger channels hold."""
        skipped, markers = self.read_codes(samples[:, self.code_columns], stamps_s)
        return Chunk(finite_or_nan(samples) * self.scale_uv, stamps_s, arrived_s, skipped), markers

    def read_codes(self, codes: Array, stamps_s: Array) -> tuple[Array | None, list[Marker]]:
        """Which samples follow a loss, if that shows, and the markers. `codes` holds only the `code_columns`."""
        values = dict(zip(self.code_columns, codes.T, strict=True))
        losses = [counter(values[index]) for index, counter in self._counters.items()]
        losses += [np.rint(values[index]) != good for index, good in self._good_values.items()]
        skipped = np.any(losses, axis=0) if losses else None
        if not self.triggers:
            return skipped, []
        found = [pair for index, line in self._lines.items() for pair in line(values[index])]
        self._report_ignored_codes()
        markers = self._timed(found, stamps_s) if found else []
        self._stamps.append(stamps_s[:, None])
        return skipped, markers

    def _report_ignored_codes(self) -> None:
        for index, line in self._lines.items():
            for code in line.resting_codes - self._reported_codes:
                self._reported_codes.add(code)
                notice = describe_resting_code(self.columns[index].label, code, self._events)
                if notice:
                    log.warning("%s If a bit is stuck, the other codes include it too. Check the cable.", notice)
            for code in line.ambiguous_codes - self._reported_codes:
                self._reported_codes.add(code)
                log.warning(
                    "%s has a bit that is never clear, so code %d could be another class's, and is no cue. "
                    "Check the cable, or use codes that differ in other bits.",
                    self.columns[index].label,
                    code,
                )

    def _timed(self, found: list[tuple[int, int]], stamps_s: Array) -> list[Marker]:
        """Each code with its sample's stamp. The jitter is taken out, unless samples are missing near it."""
        rate_hz = self.start.rate_hz
        second = round(rate_hz)
        before = self._stamps.latest(second)[:, 0]
        oldest = self._stamps.count - len(before)
        stamps_s = np.concatenate([before, stamps_s])

        @cache
        def zero_s(block: int) -> float | None:
            first = max(0, block - 1) * second
            near = stamps_s[first : first + 3 * second]
            return (
                None if timing.samples_lost(near, rate_hz) else timing.first_sample_s(near, rate_hz) - first / rate_hz
            )

        markers = []
        for code, sample in found:
            row = sample - oldest
            start_s = zero_s(row // second)
            markers.append((str(code), float(stamps_s[max(0, row)]) if start_s is None else start_s + row / rate_hz))
        return sorted(markers, key=lambda marker: marker[1])


def _reference(source: str, names: Sequence[str], asked: str | None) -> tuple[str, ...]:
    reference = parse_names(asked) if asked else ()
    unknown = [name for name in reference if name not in names]
    if unknown and reference != (AVERAGE,):
        raise UserError(f"{source} has no channel {unknown[0]}. --reference takes its channels, or average.")
    return reference


def _scale_uv(
    source: str, columns: Sequence[Column], used: list[int], rate_hz: float, first: Array, units: str | None
) -> Array:
    """The microvolts in one unit of each column, and 1 for a column that holds no voltage."""
    if units and not probe.microvolts_per(units):
        raise UserError(f"--units takes V, mV, uV, nV, or the size of one step such as 0.022uV, not {units!r}.")
    declared = np.array([probe.microvolts_per(units or column.unit) or 1.0 for column in columns])
    factor = probe.scale_to_microvolts(source, first[:, used], rate_hz, declared[used], units)
    is_voltage = [column.is_voltage for column in columns]
    return np.where(is_voltage, declared * factor, 1).astype(np.result_type(first, np.float32))


def _mains_hz(first: Array, rate_hz: float, setup: Setup, decoder: Preprocessing | None) -> float | None:
    """Where to put the notch: as the user says, or on the hum, or where the decoder's own was."""
    if setup.mains_hz is not None:
        return setup.mains_hz or None
    return probe.mains_hz(first, rate_hz) or (decoder.mains_hz if decoder else None)
