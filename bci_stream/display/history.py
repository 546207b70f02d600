"""A patient's past: the sessions and the clinical scores, as tables and over time."""

from collections.abc import Sequence
from datetime import datetime, time
from pathlib import Path

from PyQt6.QtWidgets import QGridLayout, QPushButton, QVBoxLayout, QWidget

from bci_stream.display.language import retell, tr
from bci_stream.display.plots import Points, Trend
from bci_stream.display.widgets import Table, card, label, row, shrinkable
from bci_stream.report.conditions import find_change_boundaries, find_condition_changes
from bci_stream.report.outcomes import Outcomes, Share
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.record import Score
from bci_stream.therapy.scores import is_in_range

_SHOWN_CHANGE_COUNT = 3


def share_text(share: Share) -> str:
    """So many out of so many trials, with the percentage. A dash stands for no trials."""
    if not share.total:
        return "-"
    return tr("{count} of {total} ({share})", count=share.count, total=share.total, share=f"{share.estimate[0]:.0%}")


def attempts_text(session: Outcomes) -> str:
    """The attempts that were found. Without cues, nobody knows how many there were to find."""
    return str(len(session.activations)) if session.is_continuous else share_text(session.attempts)


class History(QWidget):
    """The EEG's results beside the clinical scores. The buttons go under the table that they act on."""

    def __init__(self, for_sessions: Sequence[QPushButton], for_scores: Sequence[QPushButton]) -> None:
        super().__init__()
        self.eeg_trend = Trend(top=1.0)
        self.change_label = shrinkable(label(role="faint"))
        self.score_trend = Trend()
        titles = [tr("Date"), tr("Attempts found"), tr("Stimulations"), tr("False alarms"), tr("Notes")]
        self.session_table = Table(titles, widths=(140, 130, 104, 116))
        self.score_table = Table([tr("Date"), tr("Score"), tr("Scale")], widths=(90, 56))
        self._sessions: list[Path] = []
        self._scores: list[Score] = []

        eeg_panel = QWidget()
        eeg_column = QVBoxLayout(eeg_panel)
        eeg_column.setContentsMargins(0, 0, 0, 0)
        eeg_column.addWidget(self.eeg_trend, 1)
        eeg_column.addWidget(self.change_label)

        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.addWidget(card(tr("Attempts found for the affected hand, and false alarms at rest"), eeg_panel), 0, 0)
        grid.addWidget(card(tr("Clinical scores over time"), self.score_trend), 0, 1)
        grid.addWidget(card(tr("Sessions"), _over(self.session_table, for_sessions)), 1, 0)
        grid.addWidget(card(tr("Clinical scores"), _over(self.score_table, for_scores)), 1, 1)
        grid.setColumnStretch(0, 5)
        grid.setColumnStretch(1, 3)
        grid.setRowStretch(0, 1)
        grid.setRowStretch(1, 1)

    @property
    def chosen_session(self) -> Path:
        """The folder of the session whose row is chosen."""
        return self._sessions[-1 - self.session_table.currentRow()]

    @property
    def chosen_score(self) -> Score:
        """The score whose row is chosen."""
        return self._scores[-1 - self.score_table.currentRow()]

    def show_patient(self, patient: Patient) -> None:
        """Show this patient's past in place of the last one's. The newest row of each table is chosen."""
        self._sessions = patient.sessions
        self._scores = list(patient.record.scores)
        sessions = [Outcomes(folder) for folder in self._sessions]
        self.session_table.set_rows([_session_cells(session) for session in sessions])
        self.score_table.set_rows([[str(score.date), f"{score.value:g}", score.scale] for score in self._scores])

        own = patient.own_sessions
        plotted = [session for session in sessions if session.folder in own and len(session.trials)]
        eeg = _eeg_lines(plotted)
        scores = _score_lines(list(filter(is_in_range, self._scores)))
        dates = [when for points in [*eeg.values(), *scores.values()] for when, _ in points]
        self.eeg_trend.show_lines(eeg, dates)
        self.score_trend.show_lines(scores, dates)

        changes = find_condition_changes(plotted)
        self.eeg_trend.mark_times(find_change_boundaries(plotted, changes))
        sentences = [retell(change.sentence) for change in changes[-_SHOWN_CHANGE_COUNT:]]
        self.change_label.setText("\n".join([tr("Results across a dotted line can't be compared."), *sentences]))
        self.change_label.setVisible(bool(changes))


def _over(table: Table, buttons: Sequence[QPushButton]) -> QWidget:
    table.allow_choice()
    panel = QWidget()
    column = QVBoxLayout(panel)
    column.setContentsMargins(0, 0, 0, 0)
    column.addWidget(table, 1)
    column.addLayout(row(*buttons, None))
    return panel


def _session_cells(session: Outcomes) -> list[str]:
    started = session.settings.started
    return [
        f"{started.astimezone():%Y-%m-%d %H:%M}" if started else "",
        attempts_text(session),
        str(session.stimulations),
        share_text(session.false_attempts),
        " ".join(session.notes.split()),
    ]


def _eeg_lines(sessions: Sequence[Outcomes]) -> dict[str, Points]:
    lines: dict[str, Points] = {}
    for session in sessions:
        for name, share in (tr("Attempts found"), session.attempts), (tr("False alarms"), session.false_attempts):
            if share.total and session.settings.started:
                lines.setdefault(name, []).append((session.settings.started, share.count / share.total))
    return lines


def _score_lines(scores: Sequence[Score]) -> dict[str, Points]:
    lines: dict[str, Points] = {}
    for score in scores:
        lines.setdefault(score.scale, []).append((datetime.combine(score.date, time(12)).astimezone(), score.value))
    return lines
