"""The labels that must go with a score."""

import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from bci_models import Recipe, UserError
from bci_models.families import FAMILIES
from bci_offline import Result, audit, compare, evaluate, run_study, train
from bci_offline.continuous import ContinuousResult
from bci_stream import Decoder, Design, open_replay
from bci_stream.decoder.caveats import PRETRAINING_DATA, list_model_caveats
from bci_stream.report.session import write_session_report
from tests.offline.cohorts import make_raws, write_cohort, write_raws
from tests.report.sessions import read

GAZE_RECIPE = Recipe(epochs=5, warmup_epochs=1, learning_rate=1e-2, batch_size=16)


@pytest.fixture(scope="module")
def gaze_cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("gaze") / "cohort", "gaze", 0, 6)


def test_confounded_verdict_reaches_every_output_with_a_score(gaze_cohort):
    run = train("eegnet", gaze_cohort, cv=2, recipe=GAZE_RECIPE)
    assert run.summary.caveat == f"CONTROL BELOW 4 HZ SCORES {run.summary.slow_control:.2f}"
    stored = (run / "summary.json").read_bytes()
    assert "CONFOUNDED" in audit(run).caveat
    assert (run / "summary.json").read_bytes() == stored
    assert "CONFOUNDED" in run.summary.caveat
    assert "CONFOUNDED" in repr(run)
    assert "CONFOUNDED" in run.methods
    table = compare(train("riemann", gaze_cohort, cv=2), run)
    assert table["verdict"].tolist() == ["not audited", "confounded"]
    assert table["caveat"].str.contains("CONFOUNDED").tolist() == [False, True]
    assert table["slow_control"].tolist() == pytest.approx([run.summary.slow_control] * 2)
    new_subject = {"new": make_raws("gaze", 9, 1, 12)["P0"]}
    assert "CONFOUNDED" in evaluate(run, new_subject).summary.caveat
    assert "CONFOUNDED" in open_replay(new_subject, run, out="replay").run()["caveat"]
    assert set(pd.read_csv("replay/decisions.csv")["caveat"]) == {"CONFOUNDED"}


def test_study_table_has_the_control_and_the_verdict_of_an_audited_cell(gaze_cohort):
    settings = "model = 'eegnet'\ncv = 2\nepochs = 5\nlearning_rate = 1e-2\nbatch_size = 16"
    Path("mine.toml").write_text(f"[[analysis]]\nname = 'mine'\ndataset = '{gaze_cohort}'\n{settings}")
    (row,) = run_study("mine.toml", jobs=1).tables["mine"].itertuples()
    assert row.caveat == f"CONTROL BELOW 4 HZ SCORES {row.slow_control:.2f}"
    assert audit(Path("runs/cells", row.runs)).controls["slow activity below 4 Hz"] == pytest.approx(row.slow_control)
    study = run_study("mine.toml", jobs=1)
    (row,) = study.tables["mine"].itertuples()
    assert (row.verdict, "CONFOUNDED" in row.caveat) == ("confounded", True)
    assert "CONFOUNDED" in read(study / "report.html")


def test_trial_order_is_a_caveat_also_in_a_summary_that_did_not_store_it():
    run = train("riemann", make_raws("order", 0, 3, 24), cv=3)
    stored = json.loads((run / "summary.json").read_text())
    assert stored.pop("order_shortcut") == ["previous label", 1.0]
    assert "TRIAL ORDER SCORES 1.00" in run.summary.caveat
    (run / "summary.json").write_text(json.dumps(stored))
    assert "TRIAL ORDER SCORES 1.00" in Result(run).summary.caveat
    (run / "predictions.csv").unlink()
    assert Result(run).accuracy == stored["accuracy"]


def test_confounded_verdict_of_one_fold_applies_to_folds_that_are_fitted_later(gaze_cohort, cli):
    options = {"cv": 2, "recipe": GAZE_RECIPE, "out": "run"}
    train("eegnet", gaze_cohort, fold=1, **options)
    status, output, _ = cli("bci-offline", "audit", "run")
    assert (status, "Verdict: confounded" in output, "Only 1 of the run's 2 folds" in output) == (0, True, True)
    run = train("eegnet", gaze_cohort, **options)
    assert "CONFOUNDED" in run.summary.caveat
    assert Decoder.load(run / "final").card.verdict == "confounded"
    assert audit(run).fold_counts is None


def test_motor_verdict_of_one_fold_does_not_apply_to_the_others():
    cohort = write_cohort(Path("cohort"), "erd", 0, 4)
    run = train("riemann", cohort, cv=2, fold=0, out="run")
    findings = audit(run)
    assert (findings.verdict, findings.fold_counts) == ("motor", (1, 2))
    assert set(findings.subjects) == set(pd.read_csv(run / "folds/0/predictions.csv")["subject"])
    train("riemann", cohort, cv=2, out="run")
    assert run.summary.verdict is None
    assert [Decoder.load(run / name).card.verdict for name in ("folds/0", "folds/1", "final")] == ["motor", None, None]
    audit(run)
    assert (run.summary.verdict, run.summary.caveat) == ("motor", "")


def test_audit_does_not_cover_folds_that_are_fitted_while_it_runs(monkeypatch):
    cohort = write_cohort(Path("cohort"), "erd", 0, 4)
    run = train("riemann", cohort, cv=2, fold=0, out="run")
    module = sys.modules["bci_offline.audit"]
    compute_losses = module._losses

    def finish_run_and_compute_losses(tested):
        train("riemann", cohort, cv=2, out="run")
        return compute_losses(tested)

    monkeypatch.setattr(module, "_losses", finish_run_and_compute_losses)
    assert audit(run).fold_counts == (1, 2)
    assert run.summary.verdict is None
    assert [Decoder.load(run / name).card.verdict for name in ("folds/0", "folds/1", "final")] == ["motor", None, None]


def test_audit_refuses_a_run_without_a_fitted_fold(memory_run):
    Path("run").mkdir()
    shutil.copy(memory_run / "run.json", "run")
    with pytest.raises(UserError, match="No fold of run is fitted yet"):
        audit("run")


@pytest.mark.parametrize(
    ("model", "dataset", "is_flagged"),
    [
        ("labram-base", "eegmmidb", True),
        ("labram-base", "moabb:PhysionetMI", True),
        ("labram-base", "/data/eeg-motor-movementimagery-dataset-1.0.0/files", True),
        ("reve-base", "/home/lee/2019/study", False),
        ("labram-base", "eyes", True),
        ("labram-base", "eyes_study/P01", False),
        ("labram-base", "moabb:Liu2024", False),
        ("reve-large-flat", "liu2024-filtered/sub-01", True),
        ("reve-base", "moabb:BNCI2014_004", True),
        ("reve-base", "moabb:BNCI2014_001", False),
        ("reve-base", "eegmmidb", False),
        ("eegnet", "eegmmidb", False),
        ("mine:make", "eegmmidb", False),
    ],
)
def test_pretraining_dataset_is_a_caveat_unless_the_weights_are_random(model, dataset, is_flagged):
    assert list_model_caveats(model, False, None, dataset) == [PRETRAINING_DATA] * is_flagged
    assert list_model_caveats(model, True, None, dataset) == []


def test_pretraining_dataset_is_recognised_in_any_part_of_its_path(monkeypatch, caplog):
    monkeypatch.setattr(FAMILIES["riemann"], "pretraining_datasets", ("eegmmidb",))
    cohort = write_cohort(Path("eegmmidb/1.0.0"), "erd", 0, 3, 24)
    with caplog.at_level("INFO", logger="bci"):
        train("riemann", cohort, cv=2, subjects="P0,P1", fold=0, out="run")
    assert PRETRAINING_DATA in caplog.text
    run = train("riemann", cohort, cv=2, subjects="P0,P1", out="run")
    assert PRETRAINING_DATA in run.summary.caveat
    assert PRETRAINING_DATA in evaluate(run, cohort / "P2").summary.caveat
    assert PRETRAINING_DATA not in evaluate(run, shutil.move(cohort, "other")).summary.caveat


@pytest.mark.parametrize("is_symlink", [False, True])
def test_replays_name_their_detector_and_a_pretraining_dataset(monkeypatch, raws, cli, is_symlink):
    monkeypatch.setattr(FAMILIES["riemann"], "pretraining_datasets", ("eegmmidb",))
    cohort = write_raws(Path("eegmmidb/1.0.0"), {name: raws[name].copy().crop(0, 77.9) for name in ("P0", "P1")})
    if is_symlink:
        Path("link").symlink_to(cohort)
        cohort = Path("link")
    run = train(Design(model="riemann", window_s=(0.5, 1.5)), cohort, cv=2)
    assert PRETRAINING_DATA in run.summary.caveat
    _, output, _ = cli("bci-offline", "evaluate", run, "--continuous", "--subjects", "P0", "--out", "result")
    assert PRETRAINING_DATA in output
    assert PRETRAINING_DATA in ContinuousResult("result").summary.caveat
    (replay_summary,) = Path("result").glob("subjects/*/summary.json")
    assert PRETRAINING_DATA in json.loads(replay_summary.read_text())["caveat"]
    _, output, _ = cli("bci-replay", cohort / "P0", "--decoder", run, "--continuous", "--headless")
    assert "The attempts were detected by the starter" in output
    assert PRETRAINING_DATA in output


@pytest.mark.parametrize(
    ("classes", "detector"), [(("left", "right"), "starter"), (("left", "right", "idle"), "model")]
)
def test_continuous_evaluation_names_its_detector(classes, detector, raws, cli):
    cohort = write_raws(Path("cohort"), {name: raws[name].copy().crop(0, 77.9) for name in ("P0", "P1")})
    run = train(Design(model="riemann", classes=classes, window_s=(0.5, 1.5)), cohort, cv=2)
    _, output, _ = cli("bci-offline", "evaluate", run, "--continuous", "--subjects", "P0", "--out", "result")
    sentence = f"detected by {'riemann' if detector == 'model' else 'the starter, not by riemann'}"
    assert sentence in output
    assert sentence in read(Path("result/report.html"))
    (replay_summary,) = Path("result").glob("subjects/*/summary.json")
    assert json.loads(replay_summary.read_text())["detector"] == detector
    assert sentence in read(write_session_report(replay_summary.parent))
    assert set(pd.read_csv("result/subjects.csv")["detector"]) == {detector}
    stored = json.loads(Path("result/summary.json").read_text())
    assert stored.pop("detector") == detector
    Path("result/summary.json").write_text(json.dumps(stored))
    assert ContinuousResult("result").summary.detector == detector
