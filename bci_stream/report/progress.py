"""The report that follows a patient across sessions: a page for the therapist, with the detail folded below it."""

from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from functools import partial
from pathlib import Path
from typing import Final

import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bci_models.base import UserError
from bci_stream.personal.control import Control, RewardCounts
from bci_stream.report import plots, tiles, wording
from bci_stream.report.conditions import (
    ConditionChange,
    find_change_boundaries,
    find_condition_changes,
    format_false_rate,
    list_false_rates,
)
from bci_stream.report.incidents import find_incidents
from bci_stream.report.outcomes import Outcomes, Share
from bci_stream.report.page import Page, Tile
from bci_stream.report.session import DETAILS, damage_warning, unconfirmed_warning
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.record import Score
from bci_stream.therapy.scores import is_in_range

PROGRESS = "progress.html"
_REWARD_COUNT_NAMES: Final = ("n_movement", "n_rewarded", "n_rest", "n_false")
_SESSIONS_ON_PAGE = 8
_CHANGES_ON_PAGE = 4


def write_progress_report(patient: Patient) -> Path:
    """Write `progress.html` into a patient's folder, and return its path. Only their own sessions count."""
    record = patient.record
    readable = _read(patient.own_sessions)
    sessions = [each for each in readable if each.settings.started and (len(each.trials) or each.is_continuous)]
    table = _table(sessions)
    changes = find_condition_changes(sessions, include_erd=True)
    scores = list(filter(is_in_range, record.scores))
    caveat = max((each.caveat for each in sessions), key=len, default="")
    page = Page(f"Progress of {record.id}", caveat, f"Affected side: {record.affected_side}")
    page.tiles(*_tiles(sessions, record.affected_side))
    page.warn(
        _left_out(len(patient.lost_sessions) + len(patient.own_sessions) - len(readable)),
        _played(len(patient.sessions) - len(patient.own_sessions)),
        unconfirmed_warning(sum(each.n_unconfirmed for each in readable)),
        damage_warning({name for each in readable for name in each.logs.damaged}),
        *(f"The affected side was changed from {c.old} to {c.new} on {c.time:%Y-%m-%d}." for c in record.side_changes),
        *(
            f"Left out: the impossible {s.scale} score {s.value:g} of {s.date}."
            for s in record.scores
            if s not in scores
        ),
    )
    control = _pooled_control(sessions)
    if control.tests_rewards:
        page.text("", control.sentence)
    elif control.shown:
        page.text("", "The patient is in control: over all sessions, the decoder follows the cues better than chance.")
    elif any(len(each.scored) for each in sessions):
        page.text("", "Control is not shown yet: over all sessions, the decoder's answers could still be chance.")
    if sessions or scores:
        caption = "Bars are 95% intervals. Imagery takes ERD below zero. A hollow point could be chance, or like rest."
        page.figure(
            "Trends",
            _trends(sessions, scores, changes),
            caption if any(each.attempts.total or each.hand_erd for each in sessions) else "",
        )
    if changes:
        page.warn(_describe_changes(changes))
    if sessions:
        heading = "Sessions" if len(table) <= _SESSIONS_ON_PAGE else f"The last {_SESSIONS_ON_PAGE} sessions"
        page.text(heading, table=table.tail(_SESSIONS_ON_PAGE))
    page.fold(DETAILS)
    if len(changes) > _CHANGES_ON_PAGE:
        page.text("All changes of setting", *(change.sentence for change in changes))
    _add_details(page, patient, sessions, table, changes)
    return page.save(patient.folder / PROGRESS)


def _describe_changes(changes: Sequence[ConditionChange]) -> str:
    sentences = ["A dotted line marks a change of setting. Results before and after it can't be compared."]
    sentences += [change.sentence for change in changes[-_CHANGES_ON_PAGE:]]
    if len(changes) > _CHANGES_ON_PAGE:
        sentences.append("Earlier changes are among the details.")
    return " ".join(sentences)


def _pooled_control(sessions: Sequence[Outcomes]) -> Control:
    """The test that the therapist sees in each break, over all sessions. Each brings its own level of chance."""
    parts = [each.control for each in sessions if len(each.scored)]
    n_trials = sum(each.n_trials for each in parts)
    chance = sum(each.chance * each.n_trials for each in parts) / max(n_trials, 1)
    counts = [each.counts() for each in sessions]
    rewards = RewardCounts(*(sum(each[name] for each in counts) for name in _REWARD_COUNT_NAMES))
    return Control(sum(each.hits for each in parts), n_trials, chance, swapped=False, rewards=rewards)


def _read(folders: Sequence[Path]) -> list[Outcomes]:
    sessions = []
    for folder in folders:
        try:
            sessions.append(Outcomes(folder))
        except UserError:
            continue  # it is counted among those left out
    return sessions


def _left_out(count: int) -> str:
    if not count:
        return ""
    return f"Left out: {wording.counted(count, 'session')} whose folder is missing, or holds another person's session."


def _played(count: int) -> str:
    return f"Left out: {wording.counted(count, 'session')} on a replayed or simulated stream." if count else ""


def _tiles(sessions: Sequence[Outcomes], side: str) -> list[Tile]:
    days = sorted(_started(each).date() for each in sessions)
    span = " to ".join(map(str, dict.fromkeys(days[:1] + days[-1:])))
    attempts = sum((each.attempts for each in sessions if each.settings.affected_side == side), Share())
    false_attempts = sum((each.false_attempts for each in sessions), Share())
    stimulations = sum(each.stimulations for each in sessions)
    return [
        Tile("Sessions", str(len(sessions)), span),
        *tiles.of_attempts(attempts, stimulations, false_attempts, side),
    ]


def _table(sessions: Sequence[Outcomes]) -> pd.DataFrame:
    rows = []
    for each in sessions:
        erd = each.hand_erd
        change = f"{wording.signed(erd.percent)}%" if erd else ""
        if erd and not erd.clear:
            change += ", not clear"
        started = f"{_started(each):%Y-%m-%d %H:%M}"
        difficulty = " to ".join(map(format_false_rate, list_false_rates(each)))
        notes = " ".join([*(f"{incident.summary}." for incident in find_incidents(each)), each.notes]).strip()
        rows.append(
            (started, str(each.attempts), each.stimulations, str(each.false_attempts), difficulty, change, notes)
        )
    columns = ["Date", "Attempts found", "Stimulations", "False rate", "Difficulty", "ERD", "Notes"]
    return pd.DataFrame(rows, columns=columns)


def _add_details(
    page: Page, patient: Patient, sessions: Sequence[Outcomes], table: pd.DataFrame, changes: Sequence[ConditionChange]
) -> None:
    page.text(
        "The test of control",
        _pooled_control(sessions).sentence,
        "It is one test of all sessions together, at the 5% level. It stays valid however often the report is read, and"
        " counts only what was decided at the time.",
    )
    if any(each.hits.n_trials for each in sessions):
        caption = "Which class the decoder chose, with 95% intervals. Chance is the share of the commonest cue."
        page.figure(
            "Accuracy by session", _over_days(sessions, (), [partial(_draw_accuracy, sessions)], changes), caption
        )
    if len(table) > _SESSIONS_ON_PAGE:
        page.text("All sessions", table=table)
    clinical = [(str(each.date), each.scale, f"{each.value:g}") for each in patient.record.scores]
    if clinical:
        page.text("Clinical scores", table=pd.DataFrame(sorted(clinical), columns=["Date", "Scale", "Score"]))
    for history in patient.histories:
        heading = f"Decoders for {history.folder.name}"
        try:
            page.text(heading, *history.describe())
        except UserError:
            page.text(heading, "Their list is damaged or missing. `bci-offline patient` says what to restore.")


def _trends(sessions: Sequence[Outcomes], clinical: Sequence[Score], changes: Sequence[ConditionChange]) -> Figure:
    """A panel for each thing that was measured."""
    drawers: list[Callable[[Axes], None]] = []
    if any(each.attempts.total for each in sessions):
        drawers.append(partial(_draw_attempts, sessions))
    if sessions:
        drawers.append(partial(_draw_stimulations, sessions))
    if any(each.hand_erd for each in sessions):
        drawers.append(partial(_draw_erd, sessions))
    for scale in dict.fromkeys(each.scale for each in clinical):
        drawers.append(partial(_draw_scores, [each for each in clinical if each.scale == scale]))
    return _over_days(sessions, clinical, drawers, changes)


def _over_days(
    sessions: Sequence[Outcomes],
    clinical: Sequence[Score],
    drawers: Sequence[Callable[[Axes], None]],
    changes: Sequence[ConditionChange],
) -> Figure:
    """Panels that all span the same days, two to a row. The last are the clinical scales, which no change affects."""
    n_rows = -(-len(drawers) // 2)
    figure, grid = plots.panels(plots.PAGE_WIDTH, 0.3 + 1.65 * n_rows, n_rows, min(len(drawers), 2))
    moments = [*map(_started, sessions), *(_noon(each.date) for each in clinical)]
    margin = max(timedelta(days=1.6), (max(moments) - min(moments)) / 25)
    boundaries = find_change_boundaries(sessions, changes)
    session_panel_count = len(drawers) - len({each.scale for each in clinical})
    for index, (axes, draw) in enumerate(zip(grid.flat, drawers, strict=False)):
        draw(axes)
        for boundary in boundaries if index < session_panel_count else ():
            axes.axvline(dates.date2num(boundary.replace(tzinfo=None)), color=plots.GREY, linestyle=":", linewidth=1.2)  # type: ignore[no-untyped-call]
        axes.set_title(axes.get_title(), loc="left", size=10, weight="bold")
        axes.set(title="", xlim=(min(moments) - margin, max(moments) + margin))
        axes.xaxis.set_major_locator(dates.AutoDateLocator(minticks=3, maxticks=7, interval_multiples=False))  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(dates.DateFormatter("%d %b"))  # type: ignore[no-untyped-call]
        axes.tick_params(labelsize=9)
    for axes in grid.flat[len(drawers) :]:
        axes.remove()
    if any(axes.get_legend_handles_labels()[1] for axes in figure.axes):
        plots.legend_above(figure)
    return figure


def _draw_attempts(sessions: Sequence[Outcomes], axes: Axes) -> None:
    _draw_shares(axes, sessions, [each.attempts for each in sessions], "Attempts found", plots.BLUE)
    _draw_shares(axes, sessions, [each.false_attempts for each in sessions], "False rate", plots.ORANGE)
    axes.set_title("Attempts found, and false rate")


def _draw_accuracy(sessions: Sequence[Outcomes], axes: Axes) -> None:
    decoded = [each for each in sessions if each.hits.n_trials]
    shares = [Share(each.hits.n_correct, each.hits.n_trials) for each in decoded]
    _draw_shares(axes, decoded, shares, "Accuracy", plots.BLUE)
    chances = [each.hits.chance for each in decoded]
    axes.plot(_starts(decoded), chances, marker="_", label="Chance", **plots.CHANCE_LINE)


def _draw_shares(axes: Axes, sessions: Sequence[Outcomes], shares: Sequence[Share], name: str, colour: str) -> None:
    estimates = zip(*(share.estimate for share in shares), strict=True)
    plots.draw_intervals(axes, _starts(sessions), *estimates, fmt="o-", color=colour, label=name)
    axes.set_ylim(-0.03, 1.03)
    axes.yaxis.set_major_formatter("{x:.0%}")


def _draw_stimulations(sessions: Sequence[Outcomes], axes: Axes) -> None:
    counts = [each.stimulations for each in sessions]
    axes.plot(_starts(sessions), counts, "o-", color=plots.BLUE, markersize=4.5, clip_on=False)
    axes.set(title="Stimulations", ylim=(0, 1.1 * max(*counts, 5)))
    axes.locator_params("y", integer=True, nbins=4)


def _draw_erd(sessions: Sequence[Outcomes], axes: Axes) -> None:
    for each in sessions:
        erd = each.hand_erd
        if erd:
            colour = plots.BLUE if erd.percent < 0 else plots.COLOURS[-1]
            style = {"color": colour} if erd.clear else {"color": plots.GREY, "mfc": "white"}
            plots.draw_intervals(axes, [_started(each)], [erd.percent], [erd.low], [erd.high], **style)
    axes.axhline(0, **plots.CHANCE_LINE)
    axes.set(title="Brain response (ERD) to the affected hand", ylim=(-100, min(axes.get_ylim()[1], 150)))
    axes.yaxis.set_major_formatter("{x:.0f}%")


def _draw_scores(clinical: Sequence[Score], axes: Axes) -> None:
    points = sorted((_noon(each.date), each.value) for each in clinical)
    axes.plot(*zip(*points, strict=True), "s-", color=plots.COLOURS[2], markersize=4.5)
    axes.set(title=plots.as_text(clinical[0].scale), ymargin=0.2)


def _started(session: Outcomes) -> datetime:
    """The time on the clinic's clock."""
    assert session.settings.started
    return session.settings.started.replace(tzinfo=None)


def _starts(sessions: Sequence[Outcomes]) -> pd.Series:
    return pd.Series([_started(each) for each in sessions])


def _noon(day: date) -> datetime:
    return datetime.combine(day, time(12))
