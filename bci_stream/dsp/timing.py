"""Reading raw timestamps: where a cue falls among the samples, and whether any are missing.

A sample's residual is its stamp less the time that its number implies. Jitter moves residuals up and down
alike, but lost samples only move them up. Each window is judged on its own stamps, so dejittering starts
afresh after any gap.
"""

import numpy as np

from bci_models.base import Array, UserError

CLOCK_JUMP_S = 0.5
RATE_TOLERANCE = 0.02
BURST_DELAY_S = 0.02
LONG_BURST_S = 0.1
MIN_BURST_JITTER_S = 0.01
JITTER_HISTORY_S = 8.0
_SPAN_S = 4.0
_N_SPANS = 30


def residuals_s(stamps_s: Array, rate_hz: float) -> Array:
    """The samples' residuals. Of a burst stamped on arrival only the last sample counts, as it waited least."""
    ends_burst = np.abs(np.diff(stamps_s)) > 0.1 / rate_hz
    residuals: Array = (stamps_s - np.arange(len(stamps_s)) / rate_hz)[:-1]
    return residuals[ends_burst] if ends_burst.any() else residuals


def first_sample_s(stamps_s: Array, rate_hz: float) -> float:
    """When the first of these samples was taken, with the jitter of their stamps taken out."""
    residuals = residuals_s(stamps_s, rate_hz)
    return float(residuals.min()) if _are_delayed_bursts(residuals, rate_hz) else _median(residuals)


def position(time_s: float, stamps_s: Array, rate_hz: float) -> int:
    """The sample at `time_s`, counted from the first of these stamps."""
    return round((time_s - first_sample_s(stamps_s, rate_hz)) * rate_hz)


def has_long_arrival_bursts(stamps_s: Array, rate_hz: float) -> bool:
    """Whether the samples come in bursts of `LONG_BURST_S` or more, and are stamped on arrival."""
    steps = np.diff(stamps_s) * rate_hz
    return bool(np.count_nonzero(np.abs(steps) > 0.5) * LONG_BURST_S * rate_hz < len(steps))


def backdate_bursts(stamps_s: Array, rate_hz: float) -> Array:
    """Date each burst's samples back from its last stamp, at `rate_hz`. The last burst must be complete."""
    indices = np.arange(len(stamps_s))
    last_indices = np.flatnonzero(np.abs(np.diff(stamps_s, append=np.inf)) > LONG_BURST_S / 2)
    last_indices = last_indices[np.searchsorted(last_indices, indices)]
    return np.asarray(stamps_s[last_indices] - (last_indices - indices) / rate_hz)


def estimate_burst_jitter_s(stamps_s: Array, rate_hz: float) -> float:
    """Estimate how far the delay of long, backdated bursts varies. It is 0 for any other stamps.

    Lost samples only raise residuals, so only their falls count. The largest is left out, as it may follow a stall.
    Before there are two falls, jitter still shows in steps that are no whole number of samples.
    """
    steps = np.diff(stamps_s) * rate_hz - 1
    steps = np.sort(steps[np.abs(steps) > 0.01])
    if len(steps) * LONG_BURST_S * rate_hz > len(stamps_s) or np.allclose(steps, steps.round(), atol=0.01):
        return 0.0
    return float(np.max(-steps[1:] / rate_hz, initial=MIN_BURST_JITTER_S))


def samples_lost(stamps_s: Array, rate_hz: float, burst_jitter_s: float = 0.0) -> bool:
    """True for a gap that stands out from the jitter, or a rate that is off by more than the tolerance.

    A stretch with only a few bursts can't show their jitter. `burst_jitter_s` gives it, from a longer stretch.
    """
    residuals = residuals_s(stamps_s, rate_hz)
    if len(residuals) < 4:
        return True
    if residuals.max() - residuals.min() < 1e-4:  # stamps that were computed, as those of most files are
        return False
    period_s = 1 / rate_hz
    drift_s = RATE_TOLERANCE * len(stamps_s) / rate_hz
    jitter_s = max(burst_jitter_s, (np.maximum.accumulate(residuals) - residuals).max())
    rise_s = max(0.0, np.diff(residuals).max())
    # Delayed bursts rise at once and fall slowly, so a few of them can look like a trend.
    bursts_s = min(jitter_s, rise_s) if _are_delayed_bursts(residuals, rate_hz) else 0.0
    bursts_s = max(bursts_s, 2 * burst_jitter_s)
    quarter = len(residuals) // 4
    shift_s = _median(residuals[-quarter:]) - _median(residuals[:quarter])
    fast = -shift_s > drift_s + 0.05 + bursts_s  # or the stamps stepped back
    gap = rise_s > 2 * jitter_s + max(0.6 * period_s, 0.003)
    slow = shift_s > max(jitter_s / 2, bursts_s) + 0.75 * drift_s
    return bool(gap or fast or slow)


def measured_rate_hz(stamps_s: Array) -> float | None:
    """The steady rate at which most of these samples came. None if they came at no steady rate."""
    if len(stamps_s) < 8 or not stamps_s[-1] > stamps_s[0]:
        return None
    overall_hz = (len(stamps_s) - 1) / float(stamps_s[-1] - stamps_s[0])
    spans = _spans(stamps_s, overall_hz)
    between_pauses_hz = 1 / max(float(np.median([np.diff(span).mean() for span in spans])), 1e-9)
    # The whole gives the more exact figure, unless there were pauses in it.
    rate_hz = overall_hz if abs(overall_hz / between_pauses_hz - 1) < 0.1 else between_pauses_hz
    for candidate_hz in rate_hz, between_pauses_hz:
        if _share_unbroken(stamps_s, candidate_hz) > 0.5:
            return _rounded(candidate_hz)
    return None


def check_rate(source: str, stamps_s: Array, rate_hz: float) -> None:
    """Refuse a source whose stamps show another rate than `rate_hz`, which is 0 if it states none."""
    if rate_hz and _share_unbroken(stamps_s, rate_hz) > 0.2:
        return
    true_hz = measured_rate_hz(stamps_s)
    if true_hz and abs(true_hz - rate_hz) > RATE_TOLERANCE * rate_hz / 2:
        stated = f"is said to have {rate_hz:g} Hz" if rate_hz else "states no sampling rate"
        doubt = " Either samples were lost all along, or that is its true rate." if true_hz < rate_hz else ""
        raise UserError(
            f"{source} {stated}, but its timestamps show {true_hz:g} Hz.{doubt} If it is the true rate, give "
            f"--rate {true_hz:g}."
        )
    if not rate_hz:
        raise UserError(f"{source} states no sampling rate, and its timestamps show none. Give it with --rate.")


def _are_delayed_bursts(residuals: Array, rate_hz: float) -> bool:
    """Whether the sender stamps each burst as it passes it on, and dates its samples back at the nominal rate.

    OpenBCI's program does that. Each burst then has one residual, its delay, and the least delay is nearest the truth.
    """
    is_even = np.abs(np.diff(residuals)) < 0.01 / rate_hz
    if len(residuals) < 4 or is_even.all() or is_even.mean() < 0.45:
        return False
    usual_s = _median(residuals)
    mostly_on_time = (np.abs(residuals - usual_s) < 0.25 / rate_hz).mean() > 0.6  # the others are strays
    return bool(usual_s - residuals.min() > BURST_DELAY_S and not mostly_on_time)


def _median(values: Array) -> float:
    """The same as numpy's, which takes five times as long on a window's stamps."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def _spans(stamps_s: Array, rate_hz: float) -> list[Array]:
    """Stretches of a few seconds, spread over all of the stamps."""
    length = min(len(stamps_s), max(8, round(_SPAN_S * rate_hz)))
    firsts = np.unique(np.linspace(0, len(stamps_s) - length, _N_SPANS).astype(int))
    return [stamps_s[first : first + length] for first in firsts]


def _share_unbroken(stamps_s: Array, rate_hz: float) -> float:
    return float(np.mean([not samples_lost(span, rate_hz) for span in _spans(stamps_s, rate_hz)]))


def _rounded(rate_hz: float) -> float:
    """Amplifiers' rates are nearly always whole numbers."""
    return float(round(rate_hz)) if abs(rate_hz - round(rate_hz)) < 0.002 * rate_hz else round(rate_hz, 1)
