"""The parts of a session's report that tell of its cued trials."""

from collections import Counter

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bci_stream.decoder import scores
from bci_stream.dsp.events import REST
from bci_stream.report import plots, wording
from bci_stream.report.outcomes import Outcomes
from bci_stream.report.page import Page
from bci_stream.session.decisions import ABSTAIN
from bci_stream.session.results import STAGES
from bci_stream.therapy.advice import CAUSES, EXPECTED
from bci_stream.therapy.driver import DISPLAY_LOG

_STAGE_NAMES = ("Cutting the window", "Waiting for the model", "The model")


def add_attempts(page: Page, outcomes: Outcomes) -> None:
    """Add an account of every cue: whether it was judged, had an attempt and was stimulated, and if not, why."""
    trials = outcomes.trials
    found = trials[(trials["label"] == outcomes.settings.affected_side) & (trials["attempt"] == 1)]
    page.text("Trials", table=_attempt_counts(outcomes))
    page.text("", *_unjudged(outcomes), unstimulated(found["withheld"][~found["stimulated"]], "attempt"))
    page.figure("", _timeline(trials, _cues(outcomes)))


def add_decoding(page: Page, outcomes: Outcomes) -> None:
    """Which class the decoder chose. That is another question than whether there was an attempt."""
    trials = outcomes.trials
    rows = []
    for label in _cues(outcomes):
        answers = trials["outcome"][trials["label"] == label]
        row = {"Cue": wording.cue_name(label), "Given": len(answers), "Not decoded": (answers == ABSTAIN).sum()}
        rows.append(row | {f"Answered '{name}'": (answers == name).sum() for name in outcomes.classes})
    causes = _causes(trials["reason"][trials["outcome"] == ABSTAIN])
    undecoded = [f"{wording.counted(count, 'cue')} not decoded: {cause}" for cause, count in causes.items()]
    page.text("The decoder's answers", outcomes.verdict, table=pd.DataFrame(rows))
    page.text("", *undecoded)
    if len(outcomes.scored):
        page.figure("", _running_accuracy(outcomes), "Chance is the share of the commonest cue.")


def unstimulated(withheld: pd.Series, noun: str) -> str:
    """Why those attempts or activations of the affected hand were not stimulated."""
    if withheld.empty:
        return ""
    reasons = withheld.replace("", "no reason was recorded").value_counts()
    counts = "; ".join(f"{reason} ({count})" for reason, count in reasons.items())
    return f"{wording.counted(len(withheld), noun)} of the affected hand got no stimulation: {counts}."


def pace(outcomes: Outcomes) -> str:
    """The share of cues that were decoded, the time to a decision, and the information transfer rate."""
    trials = outcomes.trials
    if outcomes.scored.empty:
        return ""
    asked = trials[trials["label"].isin(outcomes.classes) & ~trials["reason"].isin(list(map(str, EXPECTED)))]
    coverage = len(outcomes.scored) / len(asked)
    # An abstention took the whole window.
    after_s = asked["decided_after_s"].where(asked["outcome"] != ABSTAIN, asked["decided_after_s"].max())
    line = f"Of the cues that a decoder was there for, {coverage:.0%} were decoded."
    line += f" An answer took {after_s.mean():.1f} s of signal on average."
    gaps_s = trials["onset_s"].diff()
    if (gaps_s > 0).any():
        # With unequal cues, plain accuracy would give information to a decoder that always answers the same.
        balanced = (
            (outcomes.scored["label"] == outcomes.scored["outcome"]).groupby(outcomes.scored["label"]).mean().mean()
        )
        bits = scores.bits_per_decision(balanced, len(outcomes.classes)) * coverage
        line += f" The information transfer rate was {60 * bits / gaps_s[gaps_s > 0].median():.2f} bits a minute."
    return line


def latency(outcomes: Outcomes) -> pd.DataFrame:
    """The median and the 99th percentile of each stage, in milliseconds."""
    times_ms = {name: outcomes.trials[stage] for name, stage in zip(_STAGE_NAMES, STAGES, strict=True)}
    times_ms["In all"] = outcomes.trials["latency_ms"]
    for shown, drawn in outcomes.logs.table(DISPLAY_LOG, ("shown", "delay_ms")).groupby("shown"):
        times_ms[f"Drawing the {shown}"] = pd.to_numeric(drawn["delay_ms"], errors="coerce")
    rows = [(name, *each.quantile([0.5, 0.99])) for name, each in times_ms.items() if each.count()]
    return pd.DataFrame(rows, columns=["Stage", "Median", "99th percentile"])


def _cues(outcomes: Outcomes) -> list[str]:
    """The labels that were cued: the affected hand first, and rest last."""
    side = outcomes.settings.affected_side
    return sorted(set(outcomes.trials["label"]), key=lambda label: (label != side, label == REST, label))


def _attempt_counts(outcomes: Outcomes) -> pd.DataFrame:
    """In each row, the judged and the unjudged cues add up to those given."""
    rows = []
    for label in _cues(outcomes):
        own = outcomes.trials[outcomes.trials["label"] == label]
        counts = outcomes.counts(label)
        n_judged = counts["n_movement"] + counts["n_rest"]
        row = {
            "Cue": wording.cue_name(label),
            "Given": len(own),
            "Not judged": len(own) - n_judged,
            "Judged": n_judged,
            "Attempt found": counts["n_found"] + counts["n_false"],
        }
        if outcomes.settings.affected_side:
            row["Stimulated"] = own["stimulated"].sum()
        rows.append(row)
    return pd.DataFrame(rows)


def _unjudged(outcomes: Outcomes) -> list[str]:
    reasons = outcomes.trials["reason"][outcomes.trials["attempt"].isna()]
    return [f"{wording.counted(count, 'cue')} not judged: {cause}" for cause, count in _causes(reasons).items()]


def _causes(reasons: pd.Series) -> dict[str, int]:
    """How often each reason occurs, with the commonest first. Its advice is left out, as the session is over."""
    unexplained = "There was no clean rest before the cue to compare with."
    causes = (CAUSES.get(reason, reason.replace("_", " ")) or unexplained for reason in reasons)
    return dict(Counter(cause.partition(". ")[0].removesuffix(".") + "." for cause in causes).most_common())


def _timeline(trials: pd.DataFrame, labels: list[str]) -> Figure:
    """A mark for each trial, in a row for each cue."""
    figure, grid = plots.panels(plots.PAGE_WIDTH, 0.8 + 0.22 * len(labels))
    axes = grid[0, 0]
    attempts = trials["attempt"]
    kinds = {
        "Attempt, stimulated": (trials["stimulated"], "D", plots.ORANGE, plots.ORANGE),
        "Attempt": ((attempts == 1) & ~trials["stimulated"], "o", plots.BLUE, plots.BLUE),
        "No attempt": (attempts == 0, "o", plots.GREY, "none"),
        "Not judged": (attempts.isna(), "x", plots.GREY, "none"),
    }
    size = min(5.5, max(2.5, 700 / len(trials)))
    for name, (chosen, marker, edge, face) in kinds.items():
        if chosen.any():
            rows = [labels.index(label) for label in trials["label"][chosen]]
            axes.plot(np.flatnonzero(chosen) + 1, rows, marker, color=edge, mfc=face, markersize=size, label=name)
    axes.set_yticks(range(len(labels)), [plots.as_text(wording.cue_name(label)) for label in labels])
    axes.set(ylim=(len(labels) - 0.4, -0.6), xlim=(0, len(trials) + 1), xlabel="Trial")
    axes.locator_params("x", integer=True)
    plots.legend_above(figure)
    return figure


def _running_accuracy(outcomes: Outcomes) -> Figure:
    scored = outcomes.scored
    chance = outcomes.hits.chance
    counts = np.arange(1, len(scored) + 1)
    needed = [scores.chance_threshold(count, chance) or np.nan for count in counts.tolist()]
    figure, axes = plots.accuracy_axes(height=2.3)
    axes.plot(counts, (scored["label"] == scored["outcome"]).cumsum() / counts, color=plots.BLUE, label="So far")
    axes.plot(counts, needed, color=plots.ORANGE, label="Needed to beat chance")
    axes.axhline(chance, label="Chance", **plots.CHANCE_LINE)
    axes.set_xlabel("Decoded trials")
    axes.locator_params("x", integer=True)
    plots.legend_above(figure)
    return figure
