"""A cohort decoded without its cues."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bci_models import UserError
from bci_offline import compare, evaluate_continuous, train
from bci_stream import Design, open_replay
from tests.offline.cohorts import write_raws


def test_each_person_is_replayed_by_the_fold_that_held_them_out(memory_run, raws):
    result = evaluate_continuous(memory_run, subjects=["P0", "P1"], false_per_minute=4)
    table = result.subjects
    held_out_by = {fold.test_subjects[0]: memory_run / "folds" / str(fold.fold) for fold in memory_run.summary.folds}
    assert [Path(name) for name in table.decoder] == [held_out_by["P0"], held_out_by["P1"]]
    alone = open_replay(raws["P1"], memory_run, continuous=True, false_per_minute=4).run()["continuous"]
    assert len(pd.read_csv(result / table.folder["P1"] / "activations.csv")) == alone["n_activations"] > 0
    for name in "found", "false_per_minute", "nmcc":
        assert table[name]["P1"] == pytest.approx(alone[name])
    nmcc = result.summary.scores["nmcc"]
    assert (nmcc.low, nmcc.high) == pytest.approx(stats.ttest_1samp(table.nmcc, 0).confidence_interval())
    for folder, what in (result, "an evaluation without cues"), (result / table.folder["P1"], "a session"):
        with pytest.raises(UserError, match=f"holds {what}"):
            compare(memory_run, folder)
    with pytest.raises(UserError, match="Nobody of memory is left"):
        evaluate_continuous(memory_run / "final", {"someone": raws["P1"]})


def test_a_notice_of_a_replay_names_its_person(memory_run, raws, caplog):
    raw = raws["P3"].copy().crop(0, 40)
    raw.info["bads"] = ["C3"]
    evaluate_continuous(memory_run, {"anna": raw})
    assert any(message.startswith("anna: Decoding goes on without C3") for message in caplog.messages)


def test_an_idle_class_is_learnt_from_the_time_between_trials(raws, cli):
    people = {name: raws[name].copy().crop(0, 77.9) for name in ("P0", "P1")}
    classes = "left", "right", "idle"
    with pytest.raises(UserError, match="shorter --window"):
        train(Design(model="riemann", classes=classes), people, cv=2)
    run = train(Design(model="riemann", classes=classes, window_s=(0.5, 1.5)), write_raws(Path("people"), people), cv=2)
    trials = run.predictions.query("subject == 'P0'")
    idle_s = trials.onset_s[trials.label == "idle"].to_numpy()
    after_cues_s = idle_s[:, None] - people["P0"].annotations.onset
    assert len(idle_s) == 6
    assert np.all((after_cues_s + 0.5 >= 4.5) | (after_cues_s + 1.5 <= 0))
    status, out, _ = cli("bci-offline", "evaluate", run, "--continuous", "--out", "c")
    assert (status, "Means over 2 people" in out) == (0, True)
    assert set(pd.read_csv("c/subjects.csv").n_attempts) == {13}
