"""Working from a notebook: data in memory, results as objects, and the usual evaluations."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bci_models import UserError
from bci_offline import Result, audit, compare, evaluate, inspect, train
from bci_offline.cell import cohort_of
from bci_offline.cli import app
from bci_offline.runs import Run
from bci_stream import Decoder, Design, Setup, open_replay
from tests.offline.cohorts import write_raws


def in_runs(raw, n_runs):
    length_s = raw.duration / n_runs
    return [raw.copy().crop(k * length_s, (k + 1) * length_s - 1 / 128) for k in range(n_runs)]


def test_the_everyday_names_are_imported_only_when_they_are_used():
    program = (
        "import sys, bci_models, bci_offline, bci_stream; assert 'numpy' not in sys.modules;"
        "assert {'Classifier', 'train', 'audit'} <= set(dir(bci_offline)) and 'open_live' in dir(bci_stream)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    import bci_offline.audit

    assert bci_offline.audit.audit is audit


def test_the_manuals_programs_run(sim_data, capsys):
    for subject in "ID01", "ID03", "ID05":
        shutil.copytree(sim_data / "sim" / subject, f"replay_data/sim/{subject}", ignore=shutil.ignore_patterns("*n2"))
    manual = (Path(__file__).parents[2] / "docs/api.md").read_text(encoding="utf-8")
    first, *_, own_source = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    names = {}
    exec(first + own_source, names)
    assert f"{names['run'].accuracy} motor" in capsys.readouterr().out
    assert sum(names["decision"].probabilities.values()) == pytest.approx(1)


def test_objects_in_memory_give_what_their_files_give(memory_run, raws):
    on_disk = train("riemann", write_raws(Path("people"), raws), subjects=["P0", "P1", "P2"], cv="3")
    np.testing.assert_allclose(memory_run.predictions.p_left, on_disk.predictions.p_left, atol=1e-4)
    assert memory_run.subjects.accuracy.mean() == pytest.approx(memory_run.accuracy)
    assert len(memory_run.folds) == 3
    assert f"accuracy {memory_run.accuracy:.3f}" in repr(Result(str(memory_run)))
    assert type(memory_run / "final") is type(Path())
    assert inspect(Path("people/P0"))["cues"] == inspect(raws["P0"])["cues"] == {"left": 12, "right": 12}
    assert memory_run.figures.subjects().axes


def test_a_run_of_format_1_finds_its_people_in_folders_that_now_need_a_layout(raws):
    people = write_raws(Path("people"), {"001": raws["P0"], "002": raws["P1"]})
    plan = Run.finished(train("csp", people, cv=2, setup=Setup(layout="{subject}/*"))).plan
    assert cohort_of(plan.model_copy(update={"format": 1, "setup": Setup()})).subjects() == ["001", "002"]


def test_stored_run_keeps_subjects_of_directories_that_now_need_a_layout(raws):
    cohort = write_raws(Path("cohort"), {"le_an_day1": raws["P0"], "le_an_day2": raws["P1"], "vu_chi_day1": raws["P2"]})
    plan = Run.finished(train("csp", cohort, cv=2, setup=Setup(layout="{subject}_day*/*"))).plan
    dataset = cohort_of(plan.model_copy(update={"setup": Setup()}))
    assert {name: len(dataset.recordings(name)) for name in dataset.subjects()} == {"le_an": 2, "vu_chi": 1}


def test_epochs_train_and_are_audited_with_the_same_objects(raws):
    epochs = {name: mne.Epochs(raws[name], tmin=-1, tmax=3.99, baseline=None) for name in ("P0", "P1")}
    run = train(Design(model="riemann", channels=["C3", "C4"]), epochs, cv=2)
    assert run.accuracy > 0.65
    assert audit(run).accuracy == pytest.approx(run.accuracy, abs=0.01)
    with pytest.raises(UserError, match="Give the same ones again"):
        audit(str(run))
    with pytest.raises(UserError, match="data has changed"):
        audit(str(run), data={"P0": raws["P0"], "P1": raws["P1"]})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((3, 4)), "ndarray holds no EEG"),
        ([], "list holds no EEG"),
        ({}, "no subject"),
        ({"a": "a.edf"}, "a.edf is a path"),
        (Path("nowhere"), "no file or folder"),
    ],
)
def test_other_data_is_refused_in_one_line(data, message):
    with pytest.raises(UserError, match=message):
        train("riemann", data)


def test_a_class_that_is_never_cued_is_named_with_the_markers_that_there_are(memory_run, raws, caplog):
    raw = raws["P3"].copy()
    raw.annotations.rename({"left": "T1"})
    with pytest.raises(UserError, match=r"no cue of left. Its markers are 'T1' \(12\)"):
        train("riemann", raw, cv="within")
    evaluate(memory_run, raw)
    assert "has no cue of left" in caplog.text


def test_within_tests_each_persons_later_trials_on_a_fit_to_their_earlier_ones(raws):
    people = {name: raws[name] for name in ("P0", "P1")}
    run = train("riemann", people, cv="within", curve=[8, 16])
    for name, raw in people.items():
        assert list(run.predictions.onset_s[run.predictions.subject == name]) == list(raw.annotations.onset[16:])
    assert [fold.train_subjects for fold in run.summary.folds] == [("P0#earlier",), ("P1#earlier",)]
    assert Decoder.load(run / "folds/1").card.seen == ("memory/P1",)
    assert list(run.curve.query("size == 16").accuracy) == list(run.subjects.accuracy)
    with pytest.raises(UserError, match="--allow-seen"):  # never with a fold that was fitted on somebody else
        open_replay(raws["P0"], run)
    with pytest.raises(UserError, match="at most 16 trials"):
        train("riemann", people, cv="within", curve=[17])


def test_runs_and_sessions_are_each_tested_on_the_same_persons_others(raws, caplog):
    first, second, third = in_runs(raws["P0"], 3)
    people = {"P0": {"monday": [first, second], "friday": third}, "P1": in_runs(raws["P1"], 2)}
    by_run = train("riemann", people, cv="runs")
    assert (len(by_run.folds), by_run.summary.n_trials) == (5, 48)
    assert by_run.accuracy == pytest.approx(by_run.subjects.accuracy.mean())
    by_session = train("riemann", people, cv="session")
    sides = [(fold.train_subjects, fold.test_subjects) for fold in by_session.summary.folds]
    assert sides == [(("P0#friday",), ("P0#monday",)), (("P0#monday",), ("P0#friday",))]
    assert "lack two sessions with every class: P1" in caplog.text
    with pytest.raises(UserError, match="needs two sessions"):
        train("riemann", raws["P0"], cv="session")


def test_compare_pairs_subjects_and_a_curve_over_people_ends_at_the_runs_score(memory_run, raws, cli):
    other = train(Design(model="riemann", channels="Fz,Pz"), raws, cv="loso", curve=[1, 3])
    assert list(other.curve.query("size == 3").accuracy) == list(other.subjects.accuracy)
    row = compare(memory_run, str(other), memory_run).loc[1]
    test = stats.ttest_rel(other.subjects.accuracy[:3], memory_run.subjects.accuracy)
    assert (row.n_subjects, row.n_trials) == (3, 72)
    assert (row.p, row.low, row.high) == pytest.approx((test.pvalue, *test.confidence_interval()))
    assert row.p_holm == pytest.approx(min(1, 2 * test.pvalue))
    assert f"{row.difference:.3f}" in cli("bci-offline", "compare", memory_run, other)[1]
    assert "two or more runs" in cli("bci-offline", "compare", memory_run)[2]


def test_one_persons_runs_are_compared_over_trials_and_not_over_their_folds(raws, cli):
    runs = [train(Design(model="csp", channels=names), raws["P0"], cv=3) for names in ("Fz,Pz", "C3,C4")]
    poor, good = ((run.predictions.p_left > 0.5) == (run.predictions.label == "left") for run in runs)
    row = compare(*runs).loc[1]
    assert (row.n_subjects, row.n_trials) == (1, 24)
    assert row.difference == pytest.approx(good.mean() - poor.mean())
    assert row.p == pytest.approx(2 * stats.binom.cdf((poor & ~good).sum(), (poor != good).sum(), 0.5))
    assert "McNemar" in cli("bci-offline", "compare", *runs)[1]


def test_a_grid_takes_the_recipes_settings_prints_its_scores_and_keeps_the_losses(raws, cli):
    write_raws(Path("people"), {name: raws[name] for name in ("P0", "P1", "P2")})
    settings = "model = 'eegnet'\nchannels = 'C3,C4'\ncv = 3\nepochs = 2\nlearning_rate = [1e-2, 1e-4]"
    Path("s.toml").write_text(f"[[analysis]]\nname='rates'\ndataset='people'\n{settings}\ncompare='learning_rate'")
    status, out, _ = cli("bci-offline", "study", "s.toml", "--jobs", 1, "--out", "study")
    table = pd.read_csv("study/rates.csv")
    assert (status, list(table.learning_rate)) == (0, [1e-2, 1e-4])
    assert re.search(rf"1\.0e-04 +{table.accuracy[1]:.3f}", out)
    history = Result("runs/cells", table.runs[0]).history
    assert list(history.epoch) == [1, 2] * 3
    assert history[["train_loss", "validation_loss"]].gt(0).all(axis=None)
    assert Run.finished(Path("runs/cells", table.runs[1])).plan.recipe.learning_rate == 1e-4


def test_each_commands_help_has_an_example_and_a_whole_summary(cli):
    overview = " ".join(cli("bci-offline", "--help")[1].partition("Commands:")[2].split())
    for command in app.registered_commands:
        name = command.callback.__name__
        assert command.callback.__doc__.splitlines()[0] in overview
        assert re.search(rf"Examples?:\n +bci-offline {name} ", cli("bci-offline", name, "--help")[1]), name
