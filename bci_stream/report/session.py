"""The report of one session: a page for the therapist, with the engineer's detail folded below it."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path, PureWindowsPath

import pandas as pd

from bci_stream.dsp.erd import TASK_S
from bci_stream.report import continuous, erd_plots, tiles, trials, wording
from bci_stream.report.incidents import find_incidents
from bci_stream.report.outcomes import Outcomes
from bci_stream.report.page import REPORT, Page
from bci_stream.session.moments import CUES, PROBABILITIES
from bci_stream.session.recorded import RECORDING
from bci_stream.session.use import describe_detector
from bci_stream.therapy.patients import find_session_owner
from bci_stream.therapy.record import KEY_PATTERN

DETAILS = "Details for the engineer"
_CHANGES = {
    "learning": "{notice}",
    "electrode_dropped": "Electrode {electrode} was dropped.",
    "electrode_restored": "Electrode {electrode} was restored.",
    "difficulty": "The difficulty was set so that {false_rate:.0%} of rest would pass.",
    "test_pulse": "A test pulse was sent.",
    "armed": "Stimulation was armed.",
    "disarmed": "Stimulation was disarmed.",
    "auto_paused": "The run was paused automatically ({reason}).",
    "markers_lost": "The stream of cues was lost.",
}


def write_session_report(folder: Path) -> Path:
    """Write `report.html` into a live or replayed session's folder, and return its path."""
    outcomes = Outcomes(folder)
    page = Page(_title(outcomes), outcomes.caveat, _subtitle(outcomes))
    if outcomes.is_continuous:
        _fill_without_cues(page, outcomes)
    else:
        _fill_with_cues(page, outcomes)
    return page.save(folder / REPORT)


def damage_warning(names: set[str]) -> str:
    """A sentence about the files that could not be read whole, if there are any."""
    if not names:
        return ""
    return f"Part of the record is empty or damaged ({wording.listed(sorted(names))}), so the counts may be too low."


def unconfirmed_warning(n_trials: int) -> str:
    """A sentence about the trials that may be another person's, if there are any."""
    if not n_trials:
        return ""
    trials_after = f"{wording.counted(n_trials, 'trial')} after the headset was connected again"
    return f"Left out: {trials_after}, as it may have been on another person."


def _fill_with_cues(page: Page, outcomes: Outcomes) -> None:
    latency = trials.latency(outcomes)
    page.tiles(*tiles.of_session(outcomes))
    page.warn(*_warnings(outcomes))
    has_attempts = outcomes.trials["attempt"].count() > 0
    if has_attempts:
        trials.add_attempts(page, outcomes)
    else:
        trials.add_decoding(page, outcomes)
    _add_erd(page, outcomes)
    _end_page(page, outcomes)
    if has_attempts:
        trials.add_decoding(page, outcomes)
    if len(latency):
        page.text("Latency", "In milliseconds, from the last sample that a decision needed.", table=latency)


def _fill_without_cues(page: Page, outcomes: Outcomes) -> None:
    moments = outcomes.logs.series(PROBABILITIES, ["recording"], ["time_s", "evidence"])
    cues = outcomes.logs.series(CUES, ["recording", "label"], ["onset_s"])
    whole = outcomes.summary.continuous
    scored = continuous.ContinuousScores(whole["recordings"], "runs", whole) if whole and whole["n_attempts"] else None
    page.tiles(*tiles.of_activations(outcomes, scored))
    page.warn(*_warnings(outcomes))
    if scored:
        scored.add_result(page)
    elif whole or cues.empty:
        page.text("", "No movement was cued, so the report can't tell which activations were meant.")
    else:
        page.text("", "The session ended before it was scored. `bci-replay` on its folder gives the scores.")
    side = outcomes.settings.affected_side
    withheld = outcomes.triggers[(outcomes.triggers["trigger"] == "") & (outcomes.triggers["outcome"] == side)]
    page.text("", trials.unstimulated(withheld["withheld"], "activation"))
    if len(moments):
        caption = "An activation comes when the evidence reaches the threshold. A gap is signal that could not be used."
        page.figure("Evidence over time", continuous.timeline(moments, outcomes.activations, cues), caption)
    _end_page(page, outcomes)
    if scored:
        scored.add_table(page)


def _end_page(page: Page, outcomes: Outcomes) -> None:
    """The notes end the therapist's page, and the settings begin the engineer's."""
    if outcomes.notes:
        page.text("Notes", outcomes.notes)
    page.fold(DETAILS)
    page.text("Decoder and settings", _decoders(outcomes), trials.pace(outcomes), table=_changes(outcomes))


def _title(outcomes: Outcomes) -> str:
    if outcomes.summary.source:
        source = PureWindowsPath(outcomes.summary.source)  # which splits at both kinds of slash
        is_subject = len(source.parts) == 2 and not source.anchor
        return f"Replay of {source.as_posix() if is_subject else source.name}"
    patient_id = find_session_owner(outcomes.folder, outcomes.settings.id)
    if not (patient_id or KEY_PATTERN.match(outcomes.settings.patient)):
        patient_id = outcomes.settings.patient  # an older session that is apart from its record
    return f"Session of {patient_id}" if patient_id else "Session"


def _subtitle(outcomes: Outcomes) -> str:
    if outcomes.summary.source:
        return _decoders(outcomes)
    settings = outcomes.settings
    parts = []
    if settings.started:
        parts.append(f"{settings.started:%Y-%m-%d %H:%M}")
    if outcomes.journal:
        parts.append(wording.counted(outcomes.minute_of(outcomes.journal[-1]), "minute"))
    if settings.affected_side:
        parts.append(f"Affected side: {settings.affected_side}")
    return " · ".join(parts)


def _warnings(outcomes: Outcomes) -> list[str]:
    warnings = [incident.sentence for incident in find_incidents(outcomes)]
    warnings += [outcomes.summary.notice, outcomes.faulty_electrodes, *_interruptions(outcomes)]
    warnings.append(unconfirmed_warning(outcomes.n_unconfirmed))
    if outcomes.summary.decoder_saw_subject:
        warnings.append("The decoder was trained on this person, so these figures say nothing about other people.")
    return [*warnings, damage_warning(outcomes.logs.damaged)]


def _interruptions(outcomes: Outcomes) -> Iterator[str]:
    """The times at which the signal came back. After a short stall it belongs to the same `session` as before."""
    stalls: dict[str, None] = {}
    reconnections: dict[str, None] = {}
    for before, start in pairwise(outcomes.entries("start")):
        is_stall = start.get("session") and start["session"] == before.get("session")
        minutes = stalls if is_stall else reconnections
        minutes[str(outcomes.minute_of(start))] = None
    if stalls:
        yield f"The headset stopped sending for less than a minute, and came back in minute {wording.listed(stalls)}."
    if reconnections:
        yield (
            f"The headset was lost and connected again, in minute {wording.listed(reconnections)}. Check that it was"
            " the same headset, on the same person."
        )


def _add_erd(page: Page, outcomes: Outcomes) -> None:
    heading = "Brain response (ERD)"
    if outcomes.erd is not None and outcomes.erd_baseline_s:
        start_s, end_s = map(abs, outcomes.erd_baseline_s)
        caption = (
            f"The change in power between a baseline {start_s:g} to {end_s:g} s before imagery and {TASK_S[0]:g} to"
            f" {TASK_S[1]:g} s into it, with 95% intervals."
            " C3 lies over the left side of the brain, and C4 over the right."
            f" {erd_plots.COLOURS_EXPLAINED}"
        )
        page.figure(heading, erd_plots.erd_strip(outcomes.erd), caption)
    elif (outcomes.folder / RECORDING).exists():
        page.text(heading, "It could not be measured. It needs C3, Cz or C4, and clean trials of at least 2.5 s.")


def _decoders(outcomes: Outcomes) -> str:
    """The decoders that were used, without their paths, and what detected the attempts."""
    names = []
    for text in dict.fromkeys(filter(None, [*outcomes.trials["decoder"]] or [outcomes.summary.decoder])):
        match PureWindowsPath(text).parts:
            case *_, run, "folds", fold:
                names.append(f"fold {fold} of the run {run}")
            case *_, run, "final":
                names.append(f"the final decoder of the run {run}")
            case *_, name:
                names.append(name)
    model = f" ({outcomes.summary.model})" if outcomes.summary.model not in ("", *names) else ""
    sentences = [f"Decoded with {wording.listed(names)}{model}."] if names else []
    if outcomes.summary.detector and outcomes.summary.model:
        sentences.append(describe_detector(outcomes.summary.detector, outcomes.summary.model))
    elif outcomes.summary.detector:  # a live session does not store the name of its model
        sentences.append(f"The attempts were detected by the {outcomes.summary.detector}.")
    return " ".join(sentences)


def _changes(outcomes: Outcomes) -> pd.DataFrame:
    entries = outcomes.entries(*_CHANGES)
    rows = [(outcomes.minute_of(entry), _CHANGES[entry["event"]].format_map(entry)) for entry in entries]
    return pd.DataFrame(rows, columns=["Minute", "Change"])
