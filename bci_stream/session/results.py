"""A session's `decisions.csv` and `summary.json`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict, cast

import numpy as np

from bci_stream import storage
from bci_stream.decoder.card import Card
from bci_stream.decoder.caveats import list_decoder_caveats
from bci_stream.decoder.lookup import SUMMARY
from bci_stream.decoder.pseudo_online import Scores
from bci_stream.decoder.scores import brier, count_hits
from bci_stream.dsp.events import HANDS, Cue
from bci_stream.dsp.preprocessing import Band
from bci_stream.session.counts import AttemptCounts, Finding, count_attempts
from bci_stream.session.decisions import ABSTAIN, Decision, Latency
from bci_stream.session.use import Detector

DECISIONS = "decisions.csv"
STAGES = tuple(stage.name for stage in fields(Latency))


class Tally(TypedDict):
    """The counts and scores of some decisions. Only decided cues that ask for a class are scored, so rest is not."""

    n_cues: int
    n_decided: int
    n_scored: int
    n_correct: int
    accuracy: float | None
    chance: float
    coverage: float | None
    brier: float | None
    chance_threshold: float | None
    abstentions: dict[str, int]


class ContinuousSummary(Scores):
    """The scores of a session without cues: of all its recordings together, and of each one."""

    recordings: dict[str, Scores]


class Percentiles(TypedDict):
    """The spread of one stage of the latency, in milliseconds."""

    p50: float
    p95: float
    p99: float
    max: float


class Details(TypedDict, total=False):
    """What is known of a session besides its decisions. It goes into `session.json` and `summary.json`."""

    source: str
    model: str
    decoder: str
    detector: Detector
    decoder_saw_subject: bool
    notice: str
    patient: str
    affected_side: str
    protocol: dict[str, Any]
    band_hz: Band
    band_capped: bool
    mains_hz: float | None
    unknown_markers: dict[str, int]
    repeated_markers: int
    continuous: ContinuousSummary


class Summary(Tally, Details):
    """A session's `summary.json`. `accepted` leaves out the trials that the dataset rejected, if there are any."""

    format: Literal[2]
    kind: Literal["session"]
    classes: list[str]
    simulated: bool
    random_weights: bool
    caveat: str
    accepted: NotRequired[Tally]
    attempts: NotRequired[AttemptCounts]
    latency_ms: NotRequired[Percentiles]
    prepare_ms: NotRequired[Percentiles]
    queue_ms: NotRequired[Percentiles]
    inference_ms: NotRequired[Percentiles]


class Results:
    """A session's decisions and their files. Each decision reaches `decisions.csv` at once."""

    def __init__(self, folder: Path, classes: Sequence[str]) -> None:
        self.folder = folder
        self.classes = classes
        self.decisions: list[Decision] = []
        self.simulated = False
        self.random_weights = False
        self._decoder_caveats: set[str] = set()
        self._logs: list[storage.CsvLog] = []
        self._closed = False
        header = self._row(Decision("", Cue(0, 0, ""), ABSTAIN, None, {}, ""))
        self._log = self.open_log(DECISIONS, *header)

    @property
    def caveat(self) -> str:
        """The labels that must go with these results, or an empty string."""
        labels = storage.caveats(self.simulated, self.random_weights), *sorted(self._decoder_caveats)
        return "; ".join(filter(None, labels))

    def open_log(self, file_name: str, *header: str) -> storage.CsvLog:
        """Create a CSV log in the session's directory, which `close` closes with the others."""
        log = storage.CsvLog(self.folder / file_name, *header)
        self._logs.append(log)
        if self._closed:
            log.close()
        return log

    def close(self) -> None:
        """Close all of the session's CSV logs."""
        self._closed = True
        for log in self._logs:
            log.close()

    def label_as(self, card: Card, source: str) -> None:
        """Take on the caveats of a decoder that the session uses. `source` names a replay's recordings."""
        self._decoder_caveats = self._decoder_caveats.union(list_decoder_caveats(card, source))
        self.simulated |= card.simulated
        self.random_weights |= card.random_weights

    def add(self, decision: Decision) -> None:
        """Append a decision to the file."""
        self._log.add(*self._row(decision).values())
        self.decisions.append(decision)

    def finish(self, details: Details) -> Summary:
        """Write `summary.json`, and return it."""
        summary: dict[str, object] = {"format": 2, "kind": "session", "classes": list(self.classes)}
        summary |= tally(self.decisions, self.classes)
        accepted = [decision for decision in self.decisions if decision.cue.accepted]
        if len(accepted) < len(self.decisions):
            summary["accepted"] = tally(accepted, self.classes)
        if any(decision.attempt is not None for decision in self.decisions):
            summary["attempts"] = count_attempts(map(Finding.of, self.decisions))
        summary |= latency_percentiles(self.decisions)
        summary |= {"simulated": self.simulated, "random_weights": self.random_weights, "caveat": self.caveat}
        summary |= details
        storage.write_json(self.folder / SUMMARY, summary)
        return cast(Summary, summary)

    def _row(self, decision: Decision) -> dict[str, object]:
        """The cells of a decision's row, by column."""
        times_ms = _times_ms(decision.latency) if decision.latency else {}
        return {
            "recording": decision.recording,
            "onset_s": rounded(decision.cue.onset_s, 6),
            "label": decision.cue.label,
            "outcome": decision.outcome,
            "reason": decision.reason,
            **{f"p_{name}": decision.probabilities.get(name) for name in self.classes},
            "decided_after_s": rounded(decision.decided_after_s, 6),
            **{name: rounded(times_ms.get(name), 3) for name in ("latency_ms", *STAGES)},
            "bad_channels": " ".join(decision.bad_channels),
            "accepted": decision.cue.accepted,
            "decoder": decision.decoder,
            "caveat": self.caveat,
            "attempt": decision.attempt,
            "evidence": rounded(decision.evidence, 6),
            "rewarded": None if decision.attempt is None else decision.rewarded,
            "confound": decision.confound,
            **{f"emg_{side}": rounded(decision.emg_ratios.get(side), 3) for side in HANDS},
        }


def tally(decisions: Sequence[Decision], classes: Sequence[str]) -> Tally:
    """Count and score decisions."""
    decided = [decision for decision in decisions if decision.outcome != ABSTAIN]
    scored = [decision for decision in decided if decision.cue.label in classes]
    labels = [decision.cue.label for decision in scored]
    hits = count_hits(labels, [decision.outcome for decision in scored], len(classes))
    mean_brier = None
    if scored:
        probabilities = np.array([[decision.probabilities[name] for name in classes] for decision in scored])
        mean_brier = float(brier(probabilities, np.array([classes.index(label) for label in labels])).mean())
    return Tally(
        n_cues=len(decisions),
        n_decided=len(decided),
        n_scored=len(scored),
        n_correct=hits.n_correct,
        accuracy=hits.accuracy,
        chance=hits.chance,
        coverage=len(decided) / len(decisions) if decisions else None,
        brier=mean_brier,
        chance_threshold=hits.threshold,
        abstentions=dict(Counter(str(decision.reason) for decision in decisions if decision.reason)),
    )


def latency_percentiles(decisions: Sequence[Decision]) -> dict[str, Percentiles]:
    """The spread of the whole latency and of each stage, over the decisions for which the model ran."""
    rows = [_times_ms(decision.latency) for decision in decisions if decision.latency]
    if not rows:
        return {}
    return {name: _percentiles([row[name] for row in rows]) for name in rows[0]}


def _percentiles(times_ms: Sequence[float]) -> Percentiles:
    p50, p95, p99, longest = np.percentile(times_ms, [50, 95, 99, 100]).round(3).tolist()
    return Percentiles(p50=p50, p95=p95, p99=p99, max=longest)


def _times_ms(latency: Latency) -> dict[str, float]:
    return {"latency_ms": latency.total_ms, **asdict(latency)}


def rounded(value: float | None, digits: int) -> float | None:
    """A number for a table, or None for an empty cell."""
    return None if value is None else round(value, digits)
