"""Event-related desynchronisation (ERD): the change in a rhythm's power from a baseline to imagery, in percent.

Power varies much from second to second, so a person at rest often shows a large change by chance. A change counts as
`clear` only if its interval leaves out zero, and if it is larger than the change in the person's rest trials.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product

import numpy as np
import pandas as pd
from scipy import stats

from bci_models.base import Array, UserError
from bci_models.catalog import MOTOR_WINDOW_S, RATE_HZ
from bci_stream.dsp.channels import CHANNEL_SETS
from bci_stream.dsp.cutter import Cutter
from bci_stream.dsp.events import REST, Cue, Event, Start, Trial
from bci_stream.dsp.monitor import RHYTHMS_HZ, rhythm_power
from bci_stream.dsp.preprocessing import Preprocessing, window_samples

Span = tuple[float, float]
TASK_S = MOTOR_WINDOW_S
"""It starts after the cue's evoked response, and ends before the rhythm recovers or a trigger is sent."""
BASELINE_S = (-3.0, -1.0)
"""It ends before the last second, in which a subject who expects the cue already desynchronises."""
PAPER_TASK_S = (0.0, 4.0)
PAPER_BASELINE_S = (-1.0, 0.0)
REBOUND_S = 1.0
"""How long after imagery the power is kept out of a default baseline."""
SPAN_COLUMNS = ["baseline_start_s", "baseline_end_s", "window_start_s", "window_end_s"]
CENTRAL = CHANNEL_SETS["c"]
OPPOSITE = {"right": "C3", "left": "C4"}
"""The electrode over each hand's motor cortex."""
CELL = ["label", "rhythm", "electrode"]
ERD_FILE = "erd.csv"
ALPHA = 0.05
MIN_TRIALS = 3
_SEGMENT = RATE_HZ // 2
_STEP = RATE_HZ // 10


@dataclass(frozen=True)
class _Change:
    """The logarithm of a ratio of mean powers, with its jackknife standard error over trials."""

    log_ratio: Array
    error: Array
    n_trials: int

    @classmethod
    def between(cls, baseline: Array, task: Array) -> "_Change":
        """The first axis is trials. Powers are averaged first: a mean of single trials' ratios is biased upward."""
        log_ratio = np.log(task.sum(axis=0) / baseline.sum(axis=0))
        if len(task) < MIN_TRIALS:
            return cls(log_ratio, np.full_like(log_ratio, np.nan), len(task))
        without_each = np.log((task.sum(axis=0) - task) / (baseline.sum(axis=0) - baseline))
        return cls(log_ratio, np.sqrt(len(task) - 1) * without_each.std(axis=0), len(task))

    @property
    def percent(self) -> Array:
        return np.asarray(100 * np.expm1(self.log_ratio))

    def interval(self, alpha: float) -> tuple[Array, Array]:
        half = stats.t.ppf(1 - alpha / 2, self.n_trials - 1) * self.error
        return 100 * np.expm1(self.log_ratio - half), 100 * np.expm1(self.log_ratio + half)

    def exceeds(self, other: "_Change", alpha: float) -> Array:
        """Whether it goes further than the other in its own direction, by Welch's one-sided test."""
        sign = np.sign(self.log_ratio)
        sides = [(sign * each.log_ratio, each.error * np.sqrt(each.n_trials), each.n_trials) for each in (self, other)]
        test = stats.ttest_ind_from_stats(*sides[0], *sides[1], equal_var=False, alternative="greater")
        return np.asarray(test.pvalue < alpha)


@dataclass(frozen=True)
class Erd:
    """One person's power in each clean trial. An electrode without a signal has NaN.

    `baseline` and `task` are (trials, rhythms, channels). `course` is (trials, rhythms, times, channels), of
    half-second segments whose middles are at `times_s`.
    """

    channels: tuple[str, ...]
    labels: Array
    baseline: Array
    task: Array
    course: Array
    times_s: Array
    task_s: Span
    baseline_s: Span

    @property
    def cues(self) -> list[str]:
        """The labels that have a trial: the right hand first, and rest last."""
        places = {"right": 0, "left": 1, REST: 3}
        return sorted(set(self.labels.tolist()), key=lambda label: (places.get(label, 2), label))

    def percent(self, label: str) -> Array:
        """The ERD of one label's trials, as (rhythms, channels)."""
        return self._change(label).percent

    def over_time(self, label: str) -> tuple[Array, Array, Array]:
        """The ERD at each time and the two ends of its 95% interval, as (rhythms, times, channels) each."""
        theirs = self.labels == label
        change = _Change.between(self.baseline[theirs][:, :, None], self.course[theirs])
        return change.percent, *change.interval(ALPHA)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each `label`, `rhythm` and `electrode`, with `percent`, `low`, `high`, `n_trials` and `clear`.

        The intervals hold for all the imagery's rows together at 95%, so that rest alone seldom makes any row clear.
        Rest is what the others are compared with, and is never clear itself. `SPAN_COLUMNS` state what was compared.
        """
        alpha = joint_alpha(self.cues, self.channels)
        rest = self._change(REST) if (self.labels == REST).sum() >= MIN_TRIALS else None
        parts = []
        for label in self.cues:
            change = self._change(label)
            low, high = change.interval(alpha)
            clear = (low * high > 0) & (label != REST)
            if rest:
                clear &= change.exceeds(rest, alpha)
            part = pd.DataFrame(product([label], RHYTHMS_HZ, self.channels), columns=CELL)
            values = {"percent": change.percent.ravel(), "low": low.ravel(), "high": high.ravel()}
            parts.append(part.assign(**values, n_trials=change.n_trials, clear=clear.ravel()))
        return add_span_columns(pd.concat(parts, ignore_index=True), self.task_s, self.baseline_s)

    @property
    def hands_differ_p(self) -> float | None:
        """Welch's t-test that the balance of power between C3 and C4 differs between the hands."""
        if not {"C3", "C4"} <= set(self.channels):
            return None
        logs = np.log(self.task).mean(axis=1)
        balance = logs[:, self.channels.index("C3")] - logs[:, self.channels.index("C4")]
        hands = [balance[self.labels == hand] for hand in OPPOSITE]
        if min(map(len, hands)) < MIN_TRIALS or np.isnan(balance).any():
            return None
        return float(stats.ttest_ind(*hands, equal_var=False).pvalue)

    def _change(self, label: str) -> _Change:
        theirs = self.labels == label
        return _Change.between(self.baseline[theirs], self.task[theirs])


def joint_alpha(labels: Collection[str], electrodes: Collection[str]) -> float:
    """The level at which each cell of an ERD table is tested, so that all of them together keep 5% (Bonferroni)."""
    n_cells = len(set(labels) - {REST}) * len(RHYTHMS_HZ) * len(set(electrodes))
    return ALPHA / max(n_cells, 1)


def add_span_columns(table: pd.DataFrame, task_s: Span, baseline_s: Span) -> pd.DataFrame:
    """Return `table` with the `SPAN_COLUMNS`."""
    return table.assign(**dict(zip(SPAN_COLUMNS, (*baseline_s, *task_s), strict=True)))


def describe_spans(task_s: Span, baseline_s: Span) -> str:
    """Return sentences that state the window and the baseline, with a caveat if the baseline is the paper's."""
    text = "The window is {:g} to {:g} s and the baseline {:g} to {:g} s".format(*task_s, *baseline_s)
    text += ", from the start of imagery."
    if (task_s, baseline_s) == (PAPER_TASK_S, PAPER_BASELINE_S):
        text += " These are the paper's."
    if baseline_s[0] >= PAPER_BASELINE_S[0]:
        text += " Power may already have changed in so late a baseline, which can hide or reverse a fall."
    return text


def choose_baseline(idle_s: float) -> Span:
    """Return `BASELINE_S`, or a later baseline of 1 s or more if only the last `idle_s` before imagery are idle."""
    start_s = float(np.clip(-np.floor(2 * round(idle_s, 1)) / 2, BASELINE_S[0], PAPER_BASELINE_S[0]))
    return start_s, max(BASELINE_S[1], start_s + 1)


def estimate_idle_s(cue_sequences: Iterable[Sequence[Cue]], imagery_s: float | None = None) -> float:
    """Return the median time from the end of one movement's rebound to the next cue of a movement.

    `cue_sequences` has each recording's cues in time order. `imagery_s` defaults to the paper's 4 s.
    """
    intervals_s = [
        following.time_s - previous.time_s
        for cues in cue_sequences
        for previous, following in pairwise(cue for cue in cues if cue.label != REST)
    ]
    return float(np.median(intervals_s or [np.inf])) - (imagery_s or PAPER_TASK_S[1]) - REBOUND_S


def measure_erd(
    events: Iterable[Event],
    task_s: Span = TASK_S,
    baseline_s: Span = BASELINE_S,
    electrodes: Sequence[str] | None = CENTRAL,
) -> Erd | None:
    """One person's ERD at those of the `electrodes` that the signal has, or at all of them for None.

    Times count from the start of imagery. The result is None without such an electrode, or without a clean trial.
    A rest trial whose baseline overlaps the previous movement's window is left out: it would measure the rebound.
    """
    check_spans(task_s, baseline_s)
    window_s = baseline_s[0], task_s[1]
    cutter = None
    trials = []
    movement_onsets_s: list[float] = []

    def is_usable(trial: Trial) -> bool:
        elapsed_s = trial.cue.time_s - np.array(movement_onsets_s)
        overlaps_movement = ((elapsed_s > 0) & (elapsed_s < task_s[1] - baseline_s[0])).any()
        return trial.clean_window is not None and not (trial.cue.label == REST and overlaps_movement)

    for event in events:
        if isinstance(event, Start):
            movement_onsets_s.clear()
        elif isinstance(event, Cue) and event.label != REST:
            movement_onsets_s.append(event.time_s)
        if isinstance(event, Start) and not cutter:
            cutter = _cutter_for(event, window_s, electrodes)
        if cutter:
            channels = cutter.preprocessing.channels
            clean = filter(is_usable, cutter.feed(event))
            trials += [(trial.cue.label, *_powers(trial, channels, task_s, baseline_s)) for trial in clean]
    if not trials:
        return None
    labels, baseline, task, course = map(np.array, zip(*trials, strict=True))
    times_s = window_s[0] + (np.arange(course.shape[2]) * _STEP + _SEGMENT / 2) / RATE_HZ
    return Erd(channels, labels, baseline, task, course, times_s, task_s, baseline_s)


def check_spans(task_s: Span, baseline_s: Span) -> None:
    """Refuse a window or a baseline in which ERD can't be measured."""
    if not 0 <= task_s[0] <= task_s[1] - 0.5 <= 29.5:
        raise UserError("--window START END must lie within 0 to 30 s, and span at least 0.5 s.")
    if not -10 <= baseline_s[0] <= baseline_s[1] - 0.5 <= task_s[0] - 0.5:
        raise UserError(
            "--baseline START END must lie between -10 s and the start of --window, and span at least 0.5 s."
            " For example: --baseline -2 -1."
        )


def _cutter_for(start: Start, window_s: Span, electrodes: Sequence[str] | None) -> Cutter | None:
    wanted = electrodes or start.electrodes
    channels = tuple(name for name in wanted if name in start.channels)
    if not channels:
        return None
    size = window_samples(window_s)
    return Cutter(
        Preprocessing(channels=channels, band_hz=(0.5, None), window_s=window_s, n_samples=size, rate_hz=start.rate_hz)
    )


def _powers(trial: Trial, channels: Sequence[str], task_s: Span, baseline_s: Span) -> tuple[Array, Array, Array]:
    """A trial's power in the baseline, in the task and over time. Its window starts with the baseline."""
    assert trial.window is not None
    samples = np.where(np.isin(channels, trial.worked_around), np.nan, trial.window.T)
    baseline = samples[: window_samples(baseline_s)]
    task = samples[window_samples((baseline_s[0], task_s[0])) :]
    segments = samples[np.add.outer(np.arange(_SEGMENT), np.arange(0, len(samples) - _SEGMENT + 1, _STEP))]
    return rhythm_power(baseline, RATE_HZ), rhythm_power(task, RATE_HZ), rhythm_power(segments, RATE_HZ)
