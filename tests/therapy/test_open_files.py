"""No file is open once a session has ended. Each test keeps its session alive, so garbage collection closes nothing."""

from unittest.mock import Mock

import pytest

from bci_stream.session.replay import open_replay
from bci_stream.therapy import opening
from tests.test_storage import list_open_files
from tests.therapy.course import events_of, open_fast, simulated_day


@pytest.mark.parametrize("continuous", [False, True])
def test_therapy_session_closes_its_files(patient, treat, tmp_path, continuous):
    therapy = treat(patient, events_of(*simulated_day(["right"])), continuous=continuous)
    therapy.driver.log_display("cue", "right", None, 0.01)
    log_names = {path.name for path in therapy.driver.results.folder.glob("*.csv")}
    assert log_names >= {"decisions.csv", "triggers.csv", "display.csv"}
    assert ("activations.csv" in log_names) == continuous
    assert list_open_files(tmp_path) == []


def test_failed_session_closes_its_files(patient, treat, tmp_path):
    sessions = []

    def raise_error(therapy):
        sessions.append(therapy)
        therapy.driver.log_display("cue", "right", None, 0.01)
        raise RuntimeError("injected")

    with pytest.raises(RuntimeError, match="injected"):
        treat(patient, [*events_of(*simulated_day([])), raise_error])
    assert list_open_files(tmp_path) == []


def test_session_that_fails_to_open_closes_its_files(patient, tmp_path, monkeypatch):
    monkeypatch.setattr(opening.Gate, "arm", Mock(side_effect=RuntimeError("injected")))
    with pytest.raises(RuntimeError, match="injected") as failure:
        open_fast(patient, [], arm=True)
    assert failure.traceback  # it keeps the runner alive
    assert list_open_files(tmp_path) == []


def test_replay_closes_its_files(sim_run, sim_data, tmp_path):
    runner = open_replay("sim/ID05", sim_run, data=sim_data, out=tmp_path / "replay")
    runner.run()
    assert list_open_files(tmp_path) == []
