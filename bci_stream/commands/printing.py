"""Decisions and summaries as lines on a terminal."""

from contextlib import suppress
from pathlib import Path

from bci_stream.decoder.pseudo_online import Scores
from bci_stream.session.continuous import Moment
from bci_stream.session.decisions import Decision
from bci_stream.session.results import Summary, Tally


def print_decision(decision: Decision) -> None:
    """Print one line for a cue."""
    cue = decision.cue
    columns = [f"{decision.recording} {cue.onset_s:7.2f} s", f"{cue.label:>5} -> {decision.outcome:<7}"]
    columns += [f"p_{name} {p:.2f}" for name, p in decision.probabilities.items()]
    if decision.latency:
        columns.append(f"{decision.latency.total_ms:6.1f} ms")
    if decision.evidence is not None:
        columns.append(f"evidence {decision.evidence:5.2f} {_attempt(decision):<10}")
    _say("  ".join([*columns, _verdict(decision)]))


def print_moment(moment: Moment) -> None:
    """Print one line for a moment that activates."""
    if moment.activated:
        _say(f"{moment.recording} {moment.time_s:7.2f} s  {moment.label:>5}  evidence {moment.evidence:5.2f}")


def print_summary(summary: Summary, caveat: str, folder: Path) -> None:
    """Print a session's scores, and where its results are."""
    prefix = f"{caveat}: " if caveat else ""
    if "detector" in summary:
        _say(f"The attempts were detected by the {summary['detector']}.")
    _say(prefix + (_continuous(summary["continuous"]) if "continuous" in summary else _score("All trials", summary)))
    if "accepted" in summary:
        _say(prefix + _score("Accepted trials", summary["accepted"]))
    if "attempts" in summary:
        counts = summary["attempts"]
        line = f"Attempts: found after {counts['n_found']} of {counts['n_movement']} cues to move"
        if counts["n_rest"]:
            line += f", and after {counts['n_false']} of {counts['n_rest']} cues to rest"
        _say(prefix + line)
    if summary["abstentions"]:
        _say("Abstentions:", ", ".join(f"{count} {reason}" for reason, count in summary["abstentions"].items()))
    unknown = summary.get("unknown_markers")
    if unknown:
        _say("Unknown markers:", ", ".join(f"{count} of {marker!r}" for marker, count in unknown.items()))
    latency = summary.get("latency_ms")
    if latency:
        _say(f"Latency: median {latency['p50']:.1f} ms, 99th percentile {latency['p99']:.1f} ms")
    _say(f"Results are in {folder}")


def _attempt(decision: Decision) -> str:
    if decision.rewarded:
        return "rewarded"
    if decision.confound:
        return decision.confound
    return "attempt" if decision.attempt else "no attempt"


def _verdict(decision: Decision) -> str:
    if decision.reason:
        return " ".join([decision.reason, *decision.bad_channels])
    if decision.outcome == decision.cue.label:
        return "hit"
    return "miss" if decision.cue.label in decision.probabilities else ""


def _continuous(scores: Scores) -> str:
    sentences = [f"{scores['n_activations']} activations."]
    if scores["found"] is not None:
        sentences.append(f"{scores['found']:.0%} of {scores['n_attempts']} cued attempts were found.")
        if scores["found_at_random"] is not None:
            sentences.append(f"Firing at random would find {scores['found_at_random']:.0%}.")
        if scores["delay_s"] is not None:
            sentences.append(f"The median delay was {scores['delay_s']:.1f} s.")
        if scores["false_per_minute"] is not None:
            sentences.append(f"Idle time had {scores['false_per_minute']:.1f} false activations a minute.")
    return " ".join(sentences)


def _score(title: str, tally: Tally) -> str:
    line = f"{title}: {tally['n_decided']} of {tally['n_cues']} decided"
    if tally["accuracy"] is not None:
        line += f", accuracy {tally['accuracy']:.3f} ({_against_chance(tally)})"
    return line


def _against_chance(tally: Tally) -> str:
    if tally["chance_threshold"]:
        return f"beating chance takes {tally['chance_threshold']:.3f}"
    return "all had the same cue, so chance can't be beaten" if tally["chance"] == 1 else "too few to beat chance"


def _say(*words: str) -> None:
    with suppress(OSError):  # a session outlives its terminal
        print(*words, flush=True)
