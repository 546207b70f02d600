"""The large figures at the top of a therapist's page."""

from bci_stream.report import continuous, wording
from bci_stream.report.outcomes import HandErd, Outcomes, Share
from bci_stream.report.page import Tile


def of_session(outcomes: Outcomes) -> list[Tile]:
    """Those of a session with cues. One without a patient has its accuracy in place of stimulations and ERD."""
    side = outcomes.settings.affected_side
    if side:
        tiles = of_attempts(outcomes.attempts, outcomes.stimulations, outcomes.false_attempts, side)
        return [*tiles, _erd(outcomes.hand_erd)]
    if outcomes.trials["attempt"].count():
        return [*of_attempts(outcomes.attempts, None, outcomes.false_attempts, side), _accuracy(outcomes)]
    return [_accuracy(outcomes)]


def of_activations(outcomes: Outcomes, scored: continuous.ContinuousScores | None) -> list[Tile]:
    """Those of a session without cues."""
    labels = outcomes.activations["label"]
    counts = ", ".join(f"{wording.cue_name(str(label))}: {count}" for label, count in labels.value_counts().items())
    tiles = scored.tiles() if scored else [Tile("Activations", str(len(labels)), counts)]
    whole = outcomes.summary.continuous
    if whole and not scored and whole["false_per_minute"] is not None:
        tiles.append(Tile("A minute", f"{whole['false_per_minute']:.1f}", "Activations in a minute of usable signal"))
    if outcomes.settings.affected_side:
        tiles.append(_stimulations(outcomes.stimulations))
    return tiles


def of_attempts(attempts: Share, stimulations: int | None, false_attempts: Share, hand: str) -> list[Tile]:
    """Those that a session shares with a patient's progress."""
    found = Tile("Attempts found", "Not known", "No cue was judged", faint=True)
    if attempts.total:
        cues = f"Of the {hand} hand's judged cues" if hand else "Of the judged cues"
        found = Tile(found.title, str(attempts), f"{cues}: {attempts.with_interval}")
    false = Tile("False rate", "Not known", "No rest trial was judged", faint=True)
    if false_attempts.total:
        false = Tile(false.title, str(false_attempts), f"Rest taken for an attempt: {false_attempts.with_interval}")
    if stimulations is None:
        return [found, false]
    return [found, _stimulations(stimulations), false]


def _stimulations(count: int) -> Tile:
    return Tile("Stimulations", str(count), "Triggers sent to the stimulator")


def _accuracy(outcomes: Outcomes) -> Tile:
    hits = outcomes.hits
    if hits.accuracy is None:
        return Tile("Accuracy", "Not known", "No trial was decoded", faint=True)
    note = f"{Share(hits.n_correct, hits.n_trials)} decoded trials. Chance is {hits.chance:.0%}"
    return Tile(
        "Accuracy", f"{hits.accuracy:.0%}", note, faint=hits.threshold is None or hits.accuracy < hits.threshold
    )


def _erd(erd: HandErd | None) -> Tile:
    title = "Brain response (ERD)"
    if not erd:
        return Tile(title, "Not known", "It needs three clean trials of the affected hand", faint=True)
    if erd.clear:
        finding = "A clear fall" if erd.percent < 0 else "A clear rise"
    else:
        finding = "Not clearly more than at rest" if erd.low * erd.high > 0 else "Not clear"
    note = f"{finding}. Mu power at {erd.electrode}, interval: {wording.change_interval(erd.low, erd.high)}"
    return Tile(title, f"{wording.signed(erd.percent)}%", note, faint=not erd.clear)
