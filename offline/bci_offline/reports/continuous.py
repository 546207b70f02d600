"""The report of a cohort that was decoded without cues."""

from pathlib import Path

from bci_models.base import UserError
from bci_offline.continuous import ContinuousResult
from bci_stream.decoder.pseudo_online import ATTEMPT_S, REFRACTORY_S
from bci_stream.report import wording
from bci_stream.report.continuous import ContinuousScores
from bci_stream.report.outcomes import Outcomes
from bci_stream.report.page import REPORT, Page


def scores_of(result: ContinuousResult) -> ContinuousScores:
    """Each person's scores, from the folder of their replay."""
    people = {}
    for subject, folder in result.subjects["folder"].items():
        scores = Outcomes(result / folder).summary.continuous
        if scores is None:
            raise UserError(f"The summary in {result / folder} is missing or damaged. Run `evaluate` again.")
        people[str(subject)] = scores
    return ContinuousScores(people, "people")


def write_continuous_report(result: ContinuousResult) -> Path:
    """Write `report.html` and `figures/` into the folder of an evaluation without cues, and return the report."""
    summary = result.summary
    scores = scores_of(result)
    subjects = wording.counted(summary.n_subjects, "subject")
    detector = "The starter" if summary.detector == "starter" else summary.model
    page = Page(f"{detector} on {summary.dataset}, without cues", summary.caveat, f"Means over {subjects}")
    page.text("", summary.describe_detector())
    page.tiles(*scores.tiles())
    scores.add_result(page)
    page.text(
        "Methods",
        f"The recordings of {subjects} were decoded pseudo-online, each by a decoder that had not seen that person."
        f" The threshold was set from earlier signal alone, for {summary.false_per_minute:g} false activations a"
        f" minute. A refractory period of {REFRACTORY_S:g} s followed each activation. Cues served only for scoring. An"
        f" attempt counted as found if an activation came {ATTEMPT_S[0]:g} to {ATTEMPT_S[1]:g} s after its cue. All"
        " other time was idle, cued rest included. Intervals are 95% t-intervals over subjects.",
    )
    scores.add_table(page)
    return page.save(Path(result) / REPORT)
