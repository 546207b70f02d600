"""What happened in a session, read from the logs that are written as it runs. So a killed session has it too."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import dropwhile
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel

from bci_models.base import UserError, log
from bci_stream import storage
from bci_stream.decoder import scores
from bci_stream.decoder.lookup import SUMMARY
from bci_stream.dsp.erd import (
    CELL,
    ERD_FILE,
    OPPOSITE,
    PAPER_BASELINE_S,
    REBOUND_S,
    SPAN_COLUMNS,
    TASK_S,
    Span,
    add_span_columns,
    choose_baseline,
    estimate_idle_s,
    measure_erd,
)
from bci_stream.dsp.events import Cue
from bci_stream.dsp.setup import NO_MARKERS
from bci_stream.personal.control import Control
from bci_stream.report import wording
from bci_stream.report.logs import Logs
from bci_stream.session.counts import AttemptCounts, Finding, count_attempts
from bci_stream.session.decisions import ABSTAIN
from bci_stream.session.moments import ACTIVATIONS
from bci_stream.session.recorded import JOURNAL, RECORDING, SETTINGS, Entry, RecordedSession, confirmed
from bci_stream.session.results import DECISIONS, STAGES, ContinuousSummary
from bci_stream.session.use import Detector
from bci_stream.therapy.gate import TRIGGER_LOG

NOTES = "notes.txt"
_TEXTS = ("label", "outcome", "reason", "bad_channels", "decoder", "caveat")
_NUMBERS = ("onset_s", "decided_after_s", "latency_ms", *STAGES)
_ERD_TYPES = dict.fromkeys(CELL, "str") | {
    "percent": float,
    "low": float,
    "high": float,
    "n_trials": int,
    "clear": bool,
}


@dataclass(frozen=True)
class Share:
    """So many trials out of so many."""

    count: int = 0
    total: int = 0

    def __add__(self, other: "Share") -> "Share":
        return Share(self.count + other.count, self.total + other.total)

    def __str__(self) -> str:
        return f"{self.count} of {self.total}" if self.total else ""

    @property
    def estimate(self) -> tuple[float, float, float]:
        """The share and the two ends of its 95% interval. Without a trial they are NaN."""
        if not self.total:
            return np.nan, np.nan, np.nan
        return self.count / self.total, *scores.accuracy_interval(self.count, self.total)

    @property
    def with_interval(self) -> str:
        """The estimate in words."""
        return "{:.0%} (95% interval {:.0%} to {:.0%})".format(*self.estimate)


@dataclass(frozen=True)
class HandErd:
    """The mu rhythm's ERD over the affected hand's motor cortex, in percent, as in a row of `Erd.table`."""

    electrode: str
    percent: float
    low: float
    high: float
    clear: bool


class _TriggerSettings(BaseModel):
    duration_s: float
    washout_s: float
    expiry_s: float
    cap: int


class _ProtocolSettings(BaseModel):
    """The keys of a stored protocol that a report reads. Today's limits don't apply to a past session."""

    rest_s: tuple[float, float]
    cue_s: float
    feedback_s: float
    trials: int
    runs: int
    practice_trials: int = 0
    run_s: float = 0.0
    trigger: _TriggerSettings

    @property
    def idle_s(self) -> float:
        """The shortest time from the end of a trial's rebound and stimulation to the next imagery."""
        stimulation_s = self.trigger.expiry_s + self.trigger.duration_s + self.trigger.washout_s
        return self.feedback_s + min(self.rest_s) + self.cue_s - max(REBOUND_S, stimulation_s)


class _SetupSettings(BaseModel):
    markers: str | None = None


class Settings(BaseModel):
    """What a report takes from a live session's settings."""

    id: str = ""
    patient: str = ""
    affected_side: str = ""
    started: datetime | None = None
    simulated: bool = False
    protocol: _ProtocolSettings | None = None
    setup: _SetupSettings = _SetupSettings()

    @property
    def cue_protocol(self) -> _ProtocolSettings | None:
        """The protocol, unless another program gave the cues."""
        return self.protocol if self.setup.markers == NO_MARKERS else None


class Summary(BaseModel):
    """What a report takes from a session's summary. A killed session has none, and only a replay has a `source`."""

    source: str = ""
    model: str = ""
    detector: Detector | None = None
    decoder_saw_subject: bool = False
    notice: str = ""
    decoder: str = ""
    simulated: bool = False
    random_weights: bool = False
    continuous: ContinuousSummary | None = None


class Outcomes:
    """One session's results. Only what was decided at the time counts, and only on EEG known to be the patient's."""

    def __init__(self, folder: Path) -> None:
        if not any((folder / name).exists() for name in (DECISIONS, SETTINGS, JOURNAL)):
            raise UserError(f"{folder} holds no session's {DECISIONS}. Give a folder that a session wrote.")
        self.folder = folder
        self.logs = Logs(folder)
        self.settings = self.logs.fields(SETTINGS, Settings)
        self.summary = self.logs.fields(SUMMARY, Summary)
        self.notes = (self.logs.text(NOTES) or "").strip()
        decisions = self.logs.table(DECISIONS, ("onset_s", "label", "outcome", "reason"))
        self.triggers = self.logs.table(TRIGGER_LOG, ("onset_s", "outcome", "imagery", "trigger", "withheld"))
        self.classes = [name.removeprefix("p_") for name in decisions.columns if name.startswith("p_")]
        is_unconfirmed = _onsets(decisions).isin(self._unconfirmed_onsets_s())
        self.n_unconfirmed = int(is_unconfirmed.sum())
        """How many trials are left out, because the headset may have been on another person by then."""
        self.trials = _trials(decisions[~is_unconfirmed], self.triggers)
        """A row a cue. `attempt` is 1, 0, or NaN where it wasn't judged. `rewarded` and `stimulated` are booleans."""
        self.is_continuous = (folder / ACTIVATIONS).exists()
        """Whether it was decoded without cues. Then it has `activations` in place of trials."""
        self.activations = self.logs.series(ACTIVATIONS, ("recording", "label", "caveat"), ("time_s",))

    @cached_property
    def journal(self) -> list[Entry]:
        """A live session's connections, cues and notes, in order."""
        return self.logs.entries(JOURNAL)

    def entries(self, *events: str) -> list[Entry]:
        """The journal's entries of those kinds."""
        return [entry for entry in self.journal if entry["event"] in events]

    def minute_of(self, entry: Entry) -> int:
        """The minute of the session in which an entry was made, counted from 1."""
        return 1 + int((entry["clock_s"] - self.journal[0]["clock_s"]) // 60)

    @property
    def caveat(self) -> str:
        """The label of figures that say nothing about real decoding. It is empty for the others."""
        stated = storage.caveats(self.settings.simulated or self.summary.simulated, self.summary.random_weights)
        return max([stated, *self.trials["caveat"], *self.activations["caveat"]], key=len)

    @property
    def attempts(self) -> Share:
        """The attempts that were found, of the affected hand's cues that could be judged.

        A session without a patient has no affected hand, so there every cue but rest counts.
        """
        counts = self.counts(self.settings.affected_side)
        return Share(counts["n_found"], counts["n_movement"])

    @property
    def false_attempts(self) -> Share:
        """The rest trials that were taken for an attempt, of those that could be judged."""
        counts = self.counts()
        return Share(counts["n_false"], counts["n_rest"])

    def counts(self, label: str = "") -> AttemptCounts:
        """The counts that a session's summary has, of one cue's trials or else of all."""
        trials = self.trials[self.trials["label"] == label] if label else self.trials
        rows = trials[list(Finding._fields)].itertuples(index=False)
        return count_attempts(
            Finding(cue, None if np.isnan(attempt) else bool(attempt), rewarded) for cue, attempt, rewarded in rows
        )

    @property
    def stimulations(self) -> int:
        """How many triggers were sent. Test pulses don't count."""
        return int((self.triggers["trigger"] != "").sum())

    @cached_property
    def scored(self) -> pd.DataFrame:
        """The trials that asked for one of the decoder's classes, and got a class."""
        return self.trials[self.trials["label"].isin(self.classes) & (self.trials["outcome"] != ABSTAIN)]

    @property
    def hits(self) -> scores.Hits:
        """How many of the `scored` trials were right."""
        n_classes = max(len(self.classes), 2)
        return scores.count_hits(self.scored["label"].tolist(), self.scored["outcome"].tolist(), n_classes)

    @property
    def control(self) -> Control:
        """Whether the `scored` trials show that the patient is in control."""
        return Control.of(scores.confusion(self.scored["label"], self.scored["outcome"], self.classes), np.zeros(2))

    @property
    def verdict(self) -> str:
        """The decoder's accuracy against chance, in a sentence or two."""
        hits = self.hits
        if hits.accuracy is None:
            return "No trial was decoded, so there is no accuracy."
        constant = scores.constant_answer(self.scored["label"].tolist(), self.scored["outcome"].tolist())
        if constant:
            return f"The decoder answered '{constant}' on all {hits.n_trials} trials, so its accuracy means nothing."
        share = Share(hits.n_correct, hits.n_trials)
        result = f"{share} decoded trials were right: {share.with_interval}."
        if hits.chance == 1:
            return f"{result} All had the same cue, so that can't be told from chance."
        if hits.threshold is None:
            return f"{result} That is too few trials to tell from chance."
        finding = "beats" if hits.accuracy >= hits.threshold else "does not beat"
        return f"{result} That {finding} chance, which takes {hits.threshold:.0%}."

    @property
    def faulty_electrodes(self) -> str:
        """A sentence that names the electrodes that were unusable in half of the trials or more, if any were."""
        counts = Counter(name for names in self.trials["bad_channels"] for name in names.split())
        faulty = [name for name, count in counts.items() if count >= len(self.trials) / 2]
        return (
            f"There was no usable signal at {wording.listed(faulty)} in half of the trials or more." if faulty else ""
        )

    @cached_property
    def erd(self) -> pd.DataFrame | None:
        """The session's `Erd.table`, or None where it can't be measured. A finished session's is stored once."""
        if not (self.folder / RECORDING).exists():
            return None
        kept = self.folder / ERD_FILE
        with suppress(OSError, ValueError, KeyError):  # it is measured again
            table = pd.read_csv(kept, usecols=lambda name: name in (*_ERD_TYPES, *SPAN_COLUMNS)).astype(_ERD_TYPES)
            if not set(SPAN_COLUMNS) <= set(table):  # older sessions had one baseline, and did not state it
                table = add_span_columns(table, TASK_S, PAPER_BASELINE_S)
            if len(table):
                return table
        is_finished = (self.folder / SUMMARY).exists()
        try:
            events = confirmed(RecordedSession(self.folder).signal_events())
            erd = measure_erd(events, TASK_S, self._choose_baseline())
        except Exception as error:  # damage can show as any error, and must not cost the rest of the report
            log.warning("The ERD of %s can't be measured: %s", self.folder, error)
            self.logs.damaged.add(RECORDING)
            return None
        if not erd:
            return None
        if is_finished:
            with suppress(OSError):  # an old session may be on a disk that can only be read
                storage.write_table(kept, erd.table.assign(caveat=self.caveat))
        return erd.table

    @property
    def erd_baseline_s(self) -> Span | None:
        """The baseline with which `erd` was measured."""
        return None if self.erd is None else (self.erd["baseline_start_s"][0], self.erd["baseline_end_s"][0])

    @property
    def hand_erd(self) -> HandErd | None:
        """The one figure of ERD that is followed from session to session, if there are trials enough for it."""
        side = self.settings.affected_side
        if side not in OPPOSITE or self.erd is None:
            return None
        cells = self.erd[(self.erd[CELL] == [side, "mu", OPPOSITE[side]]).all(axis="columns")].dropna()
        return HandErd(*cells[["electrode", "percent", "low", "high", "clear"]].iloc[0]) if len(cells) else None

    def _choose_baseline(self) -> Span:
        if self.settings.cue_protocol:
            return choose_baseline(self.settings.cue_protocol.idle_s)
        cues = [Cue(entry["time_s"], entry["onset_s"], entry["label"]) for entry in self.entries("cue")]
        return choose_baseline(estimate_idle_s([cues]))

    def _unconfirmed_onsets_s(self) -> pd.Series:
        later = dropwhile(lambda entry: entry["event"] == "cue", self.entries("cue", "unconfirmed"))
        return _onsets(pd.DataFrame(later, columns=["onset_s"])).dropna()


def _trials(decisions: pd.DataFrame, triggers: pd.DataFrame) -> pd.DataFrame:
    """The two logs as one table. In a session of format 1, only the triggers' log says what was an attempt."""
    rulings = triggers[["imagery", "trigger", "withheld"]].set_axis(_onsets(triggers))
    rulings = rulings[rulings.index.notna() & ~rulings.index.duplicated()]
    joined = decisions.assign(onset_s=_onsets(decisions)).join(rulings, on="onset_s")
    trials = joined.reindex(columns=[*_TEXTS, "withheld"]).astype(object).fillna("")
    for name in _NUMBERS:
        trials[name] = pd.to_numeric(joined[name], errors="coerce") if name in joined else np.nan
    attempts = joined["imagery"]
    if {"attempt", "evidence"} <= set(joined):
        attempts = joined["attempt"].where(joined["evidence"] != "")
    trials["attempt"] = attempts.fillna("").str.lower().map({"true": 1, "false": 0}).astype(float)
    trials["rewarded"] = joined["rewarded"].str.lower() == "true" if "rewarded" in joined else False
    trials["stimulated"] = joined["trigger"].fillna("") != ""
    return trials


def _onsets(log: pd.DataFrame) -> pd.Series:
    """As numbers, since a spreadsheet that saves one of the logs may write them in another way."""
    return pd.to_numeric(log["onset_s"], errors="coerce").astype(float).round(3)
