"""What cut a session's pulses or the session itself short, read from its journal."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from bci_stream.decoder.lookup import SUMMARY
from bci_stream.dsp.events import Reason
from bci_stream.report import wording
from bci_stream.report.outcomes import Outcomes
from bci_stream.session.recorded import Entry

_IMPLICIT_STOPS = ("interrupt", "disarmed", "end")
"""Events that end a running pulse. Older sessions have only these, and no `pulse_stopped`."""
_JOURNAL_DELAY_S = 0.25
"""The most by which a pulse that ran to its end can look shorter in the journal."""
_STOP_REASONS: dict[str, str] = {
    Reason.PAUSED: "paused",
    Reason.STOPPED: "session ended",
    "ended": "session ended",
    "next_cue": "another cue began",
    "reconnected": "headset lost",
    "markers_lost": "cues lost",
    "window_timeout": "window froze",
}


@dataclass(frozen=True)
class Incident:
    """A `summary` of a few words for a table of sessions, and a `sentence` for the session's own report."""

    summary: str
    sentence: str


def find_incidents(outcomes: Outcomes) -> list[Incident]:
    """Return the stopped pulses, a lost stimulator and an early end, where there were any."""
    incidents = []
    test_pulse_ids = {entry["id"] for entry in outcomes.entries("test_pulse") if "id" in entry}
    stops = [
        f"{outcomes.minute_of(entry)} ({_describe_stop(entry, entry.get('id') in test_pulse_ids)})"
        for entry in _find_pulse_stops(outcomes)
    ]
    if stops:
        summary = f"{wording.counted(len(stops), 'pulse')} stopped early"
        incidents.append(Incident(summary, f"{summary}, in minute {wording.listed(stops)}."))
    losses = [each for each in outcomes.entries("disarmed", "auto_paused") if each.get("reason") == "stimulator_lost"]
    unstoppable = outcomes.entries("pulse_unstoppable")
    if losses or unstoppable:
        sentence = f"The stimulator was lost in minute {_list_minutes(outcomes, [*losses, *unstoppable])}."
        if unstoppable:
            sentence += f" {wording.counted(len(unstoppable), 'pulse')} had begun, and could not be stopped from here."
        incidents.append(Incident("Stimulator lost", sentence))
    early_end = _describe_early_end(outcomes)
    return [*incidents, Incident("Ended early", early_end)] if early_end else incidents


def _list_minutes(outcomes: Outcomes, entries: list[Entry]) -> str:
    return wording.listed([str(minute) for minute in sorted(set(map(outcomes.minute_of, entries)))])


def _describe_stop(entry: Entry, is_test_pulse: bool) -> str:
    reason = str(entry.get("reason") or entry["event"])
    description = _STOP_REASONS.get(reason, reason.replace("_", " "))
    return f"a test pulse, {description}" if is_test_pulse else description


def _find_pulse_stops(outcomes: Outcomes) -> Iterator[Entry]:
    """Yield the entry that ended each pulse early. Time is counted in samples, which stop if the headset does."""
    protocol = outcomes.settings.protocol
    min_duration_s = protocol.trigger.duration_s - _JOURNAL_DELAY_S if protocol else 0.0
    rate_hz = 0.0
    end_sample = None
    for entry in outcomes.entries("start", "stimulation", "pulse_stopped", "pulse_unstoppable", *_IMPLICIT_STOPS):
        if entry["event"] == "start":
            rate_hz = entry["rate_hz"]
        elif entry["event"] == "stimulation":
            end_sample = entry["sample"] + min_duration_s * rate_hz
        elif entry["event"] == "pulse_unstoppable":
            end_sample = None
        elif end_sample is not None and (entry["event"] == "pulse_stopped" or entry["sample"] < end_sample):
            end_sample = None
            yield entry


def _describe_early_end(outcomes: Outcomes) -> str:
    if outcomes.settings.started and not (outcomes.folder / SUMMARY).exists():
        return "The session did not end normally, or is still running. This is what was recorded."
    protocol = outcomes.settings.cue_protocol
    if not (protocol and outcomes.journal):
        return ""
    finished_run_count = len(outcomes.entries("run_ended"))
    if finished_run_count >= protocol.runs:
        return ""
    if outcomes.is_continuous:
        starts = [*outcomes.entries("run"), outcomes.journal[-1]]
        elapsed_run_count = sum(
            end["clock_s"] - start["clock_s"] >= protocol.run_s - _JOURNAL_DELAY_S for start, end in pairwise(starts)
        )
        done_count = finished_run_count or elapsed_run_count
        is_early = done_count < protocol.runs
        progress = f"{done_count} of {wording.counted(protocol.runs, 'planned run')}"
    else:
        planned_count = protocol.runs * protocol.trials + protocol.practice_trials
        done_count = sum(each["reason"] not in (Reason.PAUSED, Reason.STOPPED) for each in outcomes.entries("decision"))
        is_early = finished_run_count > 0 or done_count < planned_count  # older sessions have no `run_ended`
        progress = f"{wording.counted(done_count, 'trial')} of {planned_count} planned"
    return f"The session ended early, after {progress}." if is_early else ""
