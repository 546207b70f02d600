"""Counting attempts, in one way for the summary, the therapist's breaks and the reports."""

from collections.abc import Iterable
from typing import NamedTuple, TypedDict

from bci_stream.dsp.events import REST
from bci_stream.session.decisions import Decision


class Finding(NamedTuple):
    """What was found in one trial. `attempt` is None where the trial could not be judged."""

    label: str
    attempt: bool | None
    rewarded: bool

    @classmethod
    def of(cls, decision: Decision) -> "Finding":
        """A decision's finding. It was judged if it has evidence."""
        attempt = None if decision.evidence is None else decision.attempt
        return cls(decision.cue.label, attempt, decision.rewarded)


class AttemptCounts(TypedDict):
    """Of the trials that could be judged: those that cued a movement or rest, and how many were taken for attempts."""

    n_movement: int
    n_found: int
    n_rewarded: int
    n_rest: int
    n_false: int


def count_attempts(findings: Iterable[Finding]) -> AttemptCounts:
    """Count the attempts that were found after a cue to move, and after a cue to rest."""
    judged = [finding for finding in findings if finding.attempt is not None]
    movement = [finding for finding in judged if finding.label != REST]
    rest = [finding for finding in judged if finding.label == REST]
    return AttemptCounts(
        n_movement=len(movement),
        n_found=sum(bool(finding.attempt) for finding in movement),
        n_rewarded=sum(finding.rewarded for finding in movement),
        n_rest=len(rest),
        n_false=sum(bool(finding.attempt) for finding in rest),
    )
