"""The reports of decoding without cues."""

import pandas as pd
import pytest

from bci_offline.continuous import evaluate_continuous
from bci_stream.dsp.events import Cue, Reason
from bci_stream.report.session import write_session_report
from bci_stream.session.continuous import Moment
from bci_stream.session.moments import MomentLog
from bci_stream.session.results import Results
from tests.offline.cohorts import write_cohort
from tests.report.sessions import read


def write_minute(folder, cues):
    """Activations at 12, 33 and 50 s. The signal's clock is far from the recording's, as after it has stepped."""
    results = Results(folder, ("left", "right"))
    log = MomentLog(results)
    for cue in cues:
        log.add_cue("run", cue)
    for step in range(240):
        time_s = step / 4
        activated = time_s in (12, 33, 50)
        log.add(Moment("run", time_s, 900 + time_s, {"left": 0.7, "right": 0.3}, 1.1 * activated, "left", activated))
    results.finish({"continuous": log.summary()})
    return folder


def test_a_session_is_scored_by_its_cues_against_a_random_detector(tmp_path):
    cues = [Cue(910, 3, "left"), Cue(920, 13, "left"), Cue(930, 23, "right"), Cue(940, 33, "left", veto=Reason.PAUSED)]
    page = read(write_session_report(write_minute(tmp_path, cues)))
    assert "found 67% of the attempts, with 1.2 false activations" in page
    assert "at random, would find 8%" in page
    assert "2.5 s after the cue. It named the cued movement in 50%" in page
    assert (tmp_path / "figures/trade_off.svg").exists()
    (tmp_path / "summary.json").unlink()
    assert "ended before it was scored" in read(write_session_report(tmp_path))


def test_without_cues_no_activation_is_called_false(tmp_path):
    page = read(write_session_report(write_minute(tmp_path, [])))
    assert "Activations 3 Left hand: 3" in page
    assert "false" not in page.lower()


def test_a_cohorts_page_has_the_means_and_intervals_over_its_people(tmp_path):
    result = evaluate_continuous("starter", write_cohort(tmp_path / "cohort", "erd", 0, 2, 8), false_per_minute=4)
    found = result.summary.scores["found"]
    page = read(result.report())
    assert f"Attempts found {found.mean:.0%} 95% interval {max(found.low, 0):.0%}" in page
    assert "for 4 false activations a minute" in page
    (ran,) = (line for line in result.figure().axes[0].lines if line.get_label() == "As it ran")
    assert ran.get_ydata()[0] == pytest.approx(pd.read_csv(result / "subjects.csv")["found"].mean())
