"""The changes of setting between a patient's sessions, across which their results can't be compared."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby, pairwise
from typing import TypeVar

from bci_stream.dsp.channels import is_electrode
from bci_stream.report.outcomes import Outcomes

T = TypeVar("T")


@dataclass(frozen=True)
class ConditionChange:
    """A change of setting. `session_start` is that of the first session with the new value."""

    session_start: datetime
    description: str

    @property
    def sentence(self) -> str:
        """The change with its date."""
        return f"On {self.session_start:%Y-%m-%d}, {self.description}."


def list_false_rates(session: Outcomes) -> list[float]:
    """Return the difficulties under which the session's cues were given, in order."""
    false_rate = None
    cue_rates = []
    for entry in session.entries("use", "difficulty", "cue"):
        if entry["event"] != "cue":
            false_rate = (entry.get("personal") or entry).get("false_rate", false_rate)
        elif false_rate is not None and not entry.get("veto"):
            cue_rates.append(false_rate)
    return [rate for rate, _ in groupby(cue_rates)]


def format_false_rate(false_rate: float) -> str:
    """Return a difficulty in percent, without rounding two of them to the same text."""
    return f"{100 * false_rate:g}%"


def find_condition_changes(sessions: Sequence[Outcomes], include_erd: bool = False) -> list[ConditionChange]:
    """Return each change of side, difficulty, cap or pulse limit, oldest first. `include_erd` adds ERD's baseline."""
    changes = []
    for start, _, side in _find_value_changes(sessions, _list_affected_sides):
        changes.append(ConditionChange(start, f"training began for the {side} hand"))
    for start, old_rate, new_rate in _find_value_changes(sessions, list_false_rates):
        rates = f"from {format_false_rate(old_rate)} to {format_false_rate(new_rate)}"
        changes.append(ConditionChange(start, f"the difficulty was changed {rates} of rest passing"))
    for start, _, (electrodes, rate_hz) in _find_value_changes(sessions, _list_caps):
        cap = f"{len(electrodes)} electrodes at {rate_hz:g} Hz"
        changes.append(ConditionChange(start, f"the cap was changed to one with {cap}"))
    for start, old_limit, new_limit in _find_value_changes(sessions, _list_pulse_limits):
        changes.append(ConditionChange(start, f"the limit of stimulations was changed from {old_limit} to {new_limit}"))
    for start, _, baseline_s in _find_value_changes(sessions if include_erd else (), _list_erd_baselines):
        changes.append(ConditionChange(start, "the baseline of ERD became {:g} to {:g} s".format(*baseline_s)))
    return sorted(changes, key=lambda change: change.session_start)


def find_change_boundaries(sessions: Sequence[Outcomes], changes: Sequence[ConditionChange]) -> list[datetime]:
    """Return the time midway before each session with a change, or its start if it is the first."""
    starts = sorted(each.settings.started for each in sessions if each.settings.started)
    midpoints = {start: start - (start - previous) / 2 for previous, start in pairwise(starts)}
    return sorted({midpoints.get(change.session_start, change.session_start) for change in changes})


def _find_value_changes(
    sessions: Sequence[Outcomes], list_values: Callable[[Outcomes], Sequence[T]]
) -> Iterator[tuple[datetime, T, T]]:
    """Yield the session's start, the old value and the new one. A session that doesn't state a value is skipped."""
    values = [
        (each.settings.started, value) for each in sessions for value in list_values(each) if each.settings.started
    ]
    return ((start, old, new) for (_, old), (start, new) in pairwise(values) if old != new)


def _list_affected_sides(session: Outcomes) -> list[str]:
    return [session.settings.affected_side] if session.settings.affected_side else []


def _list_caps(session: Outcomes) -> list[tuple[frozenset[str], float]]:
    """Only the first connection counts, because a later one may be another person's."""
    starts = session.entries("start")[:1]
    return [(frozenset(filter(is_electrode, start["channels"])), start["rate_hz"]) for start in starts]


def _list_pulse_limits(session: Outcomes) -> list[int]:
    return [session.settings.protocol.trigger.cap] if session.settings.protocol else []


def _list_erd_baselines(session: Outcomes) -> list[tuple[float, float]]:
    return [session.erd_baseline_s] if session.erd_baseline_s else []
