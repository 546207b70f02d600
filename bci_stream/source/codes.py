"""Columns that hold codes and not voltages: a device's counter of samples, and its trigger channels."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bci_models.base import Array

SETTLED_S = 0.025
PULSE_S = 1.0
IDLE = 0
_BITS = 0xFFFF  # BioSemi keeps its status above these. All set is the -1 that others send when idle.
_MAX_UNSETTLED = 64


class SampleCounter:
    """Finds lost samples in a device's count of them.

    The count may wrap from any value to any other. Samples that are lost at a wrap make it shorter than the wraps
    before it. Some devices count packets of two samples, and so repeat each value. A column that doesn't rise in
    `first` is no counter, and shows no losses.
    """

    def __init__(self, first: Array) -> None:
        steps = np.diff(first.astype(np.float64))
        self._counts = (steps > 0).mean() > 0.4 and (steps < 0).mean() < 0.25
        self._step = float(np.quantile(steps[steps > 0], 0.2, method="lower")) if self._counts else 0.0
        self._repeats = bool((steps == 0).mean() > 0.2)
        self._last = float(first[0]) - self._step
        self._wraps = deque(-steps[steps < 0], maxlen=4)

    def __call__(self, counts: Array) -> Array:
        """For each of the next counts, whether samples were lost just before it."""
        if not self._counts:
            return np.zeros(len(counts), bool)
        steps = np.diff(counts.astype(np.float64), prepend=self._last)
        self._last = float(counts[-1])
        expected = (np.abs(steps - self._step) < self._step / 4) | ((steps == 0) & self._repeats)
        skipped: Array = ~expected & (counts < 2**24)  # beyond that, float32 can't count
        rows = np.flatnonzero(steps < 0)
        for row, wrap in zip(rows.tolist(), (-steps[rows]).tolist(), strict=True):
            self._wraps.append(wrap)
            skipped[row] = wrap < max(self._wraps) - self._step / 2
        return skipped


@dataclass(slots=True)
class _Run:
    """Consecutive samples with one code. `first` counts from the start of the signal."""

    code: int
    first: int
    length: int


class TriggerLine:
    """Finds the codes on one trigger channel, each once it has settled.

    A channel that was filtered, or a port whose pins don't switch together, passes through other codes on the way
    to the one that is meant. Those don't count. A clean pulse counts even if it lasts for one sample.

    A channel may rest at another level than 0. The return to it is no code, and the level joins `resting_codes`.
    If the bits of the first level have never been clear, they may be stuck, and turn one of `cue_codes` into another
    class's. That code is not returned, and joins `ambiguous_codes`.
    """

    def __init__(self, first_value: Array, rate_hz: float, cue_codes: Mapping[int, str]) -> None:
        self._settled_length = max(3, round(SETTLED_S * rate_hz))
        self._level = int(_codes(first_value)[0])  # a code that is held already is of unknown age
        self._unsettled: list[_Run] = []
        self._count = 0
        self.resting_codes: set[int] = set()
        self._pulse_length = round(PULSE_S * rate_hz)
        self._first_level = self._constant_bits = self._level
        self._cue_codes = cue_codes
        self.ambiguous_codes: set[int] = set()
        self._history = deque([_Run(self._level, -self._pulse_length, 1)], maxlen=2)

    def __call__(self, values: Array) -> list[tuple[int, int]]:
        """The codes that have settled in the next values, each with the number of the sample at which it began."""
        codes = _codes(values)
        firsts = np.flatnonzero(np.diff(codes, prepend=-1) != 0)
        lengths = np.diff(firsts, append=len(codes))
        found = []
        for run in map(_Run, codes[firsts].tolist(), (self._count + firsts).tolist(), lengths.tolist()):
            found += self._follow(run)
        self._count += len(codes)
        return [
            (run.code, run.first)
            for run in found
            if not (self._check_return_to_rest(run) or self._check_ambiguity(run.code))
        ]

    def _check_ambiguity(self, code: int) -> bool:
        """Return whether stuck bits could have made the cue `code` from the code of another class."""
        if code not in self._cue_codes or self._constant_bits != self._first_level:
            return False
        names = {
            name for other, name in self._cue_codes.items() if other | self._constant_bits == code and other != IDLE
        }
        if len(names) > 1:
            self.ambiguous_codes.add(code)
        return len(names) > 1

    def _check_return_to_rest(self, run: _Run) -> bool:
        """Take the next settled run, and return whether the channel only goes back to its resting level with it.

        That level is 0, or bits that have never been clear, or a level that was held until a brief pulse.
        """
        before, last = self._history[0], self._history[-1]
        self._history.append(run)
        is_stuck = run.code == self._constant_bits
        self._constant_bits &= run.code
        ends_pulse = run.code == before.code and last.code != IDLE
        was_held = last.first - before.first >= self._pulse_length or run.code in self.resting_codes
        ends_pulse &= was_held and run.first - last.first < self._pulse_length
        if run.code != IDLE and (is_stuck or ends_pulse):
            self.resting_codes.add(run.code)
            return True
        return run.code == IDLE or not run.length

    def _follow(self, run: _Run) -> list[_Run]:
        runs = self._unsettled
        if not runs and run.code == self._level:
            return []
        if runs and run.code == runs[-1].code:  # it goes on from the last chunk
            runs[-1].length += run.length
        else:
            runs.append(run)
        if not self._has_settled(runs):
            return []
        meant = _meant(self._level, runs)
        if meant[-1].code != run.code:  # a brief pulse has ended, and the level that goes on is no new code
            meant.append(_Run(run.code, runs[-1].first, length=0))
        self._level = run.code
        self._unsettled = []
        return meant

    def _has_settled(self, runs: list[_Run]) -> bool:
        """A slow slope holds a code for a while too, but it gets there in steps of one."""
        last = runs[-1]
        if last.length >= self._settled_length or len(runs) >= _MAX_UNSETTLED:
            return True
        before = runs[-2].code if len(runs) > 1 else self._level
        return last.length >= 3 and _distance(before, last.code) > 1


def _meant(level: int, runs: list[_Run]) -> list[_Run]:
    """The codes that were meant, among the runs that lead from one settled level to the next."""
    codes = [level, *(run.code for run in runs)]
    if not any(codes[::2]) or not any(codes[1::2]):  # clean pulses, with idle between them
        return runs
    meant = runs[-1].code
    if meant == level:  # one brief pulse, with blurred edges
        height = max(_distance(level, run.code) for run in runs)
        top = [run for run in runs if _distance(level, run.code) > height / 2]
        meant = max(top, key=lambda run: (run.length, _distance(level, run.code))).code
    halfway = next(run for run in runs if _distance(run.code, meant) <= _distance(run.code, level))
    return [_Run(meant, halfway.first, 1)]


def _codes(values: Array) -> Array:
    codes: Array = np.rint(np.where(np.abs(values) < 2**32, values, 0)).astype(np.int64) & _BITS
    codes[codes == _BITS] = IDLE
    return codes


def _distance(code: int, other: int) -> int:
    """How far apart two codes are. A filter's undershoot below 0 shows as a code near the top."""
    return min((code - other) & _BITS, (other - code) & _BITS)
