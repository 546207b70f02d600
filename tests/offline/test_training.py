import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score

from bci_models import adapting, riemann
from bci_models.base import UserError
from bci_models.catalog import Recipe
from bci_offline import evaluate, training
from bci_offline.folds import make_folds
from bci_stream.decoder import lookup
from bci_stream.decoder.card import Decoder
from bci_stream.decoder.design import Design
from bci_stream.recordings.cohort import cut_epochs
from bci_stream.recordings.datasets import open_dataset


@given(st.integers(5, 110), st.sampled_from(["2", "5", "loso"]), st.integers(0, 99))
def test_folds_test_everyone_once_and_share_nobody(n, cv, seed):
    subjects = [f"S{k:03d}" for k in range(n)]
    folds = make_folds(subjects, cv, seed, validate=True)
    assert sorted(subject for fold in folds for subject in fold.test_subjects) == subjects
    for fold in folds:
        assert sorted(fold.test_subjects + fold.validation_subjects + fold.train_subjects) == subjects
        assert fold.train_subjects
        assert len(fold.validation_subjects) == 2 if cv == "loso" else fold.validation_subjects


def test_shuffled_labels_leave_every_fold_at_chance(sim_data, tmp_path, monkeypatch):
    design = Design(model="eegnet", trials="all")
    trials = cut_epochs(open_dataset("sim", sim_data), [f"ID0{k}" for k in range(1, 7)], design)
    trials = replace(trials, table=trials.table.assign(label=np.random.default_rng(0).permutation(trials.table.label)))
    monkeypatch.setattr("bci_offline.cell.cut_epochs", lambda *_: trials)
    # Validation would stop before the labels are memorised, and so hide weights that carry over.
    monkeypatch.setattr(
        "bci_offline.folds.make_folds", lambda subjects, cv, seed, validate: make_folds(subjects, cv, seed, False)
    )
    recipe = Recipe(epochs=15, batch_size=32, learning_rate=0.01)
    run = training.train(design, "sim", recipe=recipe, cv="3", data=sim_data)
    assert run.folds.accuracy.between(0.35, 0.65).all()
    first = Decoder.load(run / "folds/0")  # it has memorised the trials that the next folds are tested on
    seen = trials.rows_of(run.folds.train_subjects[0])
    logits = adapting.predictor(first.card.architecture, first.tensors, "cpu")(trials.windows[seen])
    assert (logits.argmax(axis=1) == trials.labels[seen]).mean() > 0.95


def test_a_fold_alone_equals_that_fold_in_a_full_run_which_resumes_it(sim_data, small_reve, tmp_path):
    design = Design(model="reve-base", weights=str(small_reve), channels="c")
    options = {"recipe": Recipe(epochs=2), "cv": "3", "subjects": [1, 2, 3], "data": sim_data, "device": "cpu"}
    alone = training.train(design, "sim", fold=2, **options)
    assert lookup.newest_run("sim") is None
    with pytest.raises(UserError, match="neither a decoder nor a finished run"):
        lookup.open_decoder(alone)
    written = (alone / "folds/2/decoder.json").stat().st_mtime_ns
    full = training.train(design, "sim", out=tmp_path / "full", **options)
    assert (alone / "folds/2/predictions.csv").read_bytes() == (full / "folds/2/predictions.csv").read_bytes()
    assert training.train(design, "sim", **options) == alone == lookup.newest_run("sim")
    assert (alone / "folds/2/decoder.json").stat().st_mtime_ns == written
    assert (alone / "predictions.csv").read_bytes() == (full / "predictions.csv").read_bytes()
    assert all("lora_" in name or name.startswith("head.") for name in Decoder.load(full / "final").tensors)


def test_changed_data_is_never_resumed(sim_data, tmp_path):
    shutil.copytree(sim_data, tmp_path / "data")
    options = {"cv": "2", "subjects": ["1", "2"], "data": tmp_path / "data", "out": tmp_path / "run"}
    training.train(Design(model="riemann"), "sim", fold=0, **options)
    (tmp_path / "data/sim/ID02/Session1/Run1_Event timestamp.txt").write_text("600\n")
    with pytest.raises(UserError, match="other settings, data or versions"):
        training.train(Design(model="riemann"), "sim", **options)


def test_the_summary_follows_from_the_predictions(sim_run):
    summary, table = json.loads((sim_run / "summary.json").read_text()), pd.read_csv(sim_run / "predictions.csv")
    assert list(table)[:7] == ["subject", "recording", "onset_s", "fold", "label", "p_left", "p_right"]
    assert set(table.caveat) == {"SIMULATED DATA"}
    table["outcome"] = np.where(table.p_left >= table.p_right, "left", "right")
    accuracies = (table.outcome == table.label).groupby(table.fold).mean()
    assert [fold["accuracy"] for fold in summary["folds"]] == pytest.approx(accuracies.tolist())
    assert (summary["accuracy"], summary["accuracy_sd"]) == pytest.approx((accuracies.mean(), accuracies.std()))
    one = table[table.subject == "ID05"]
    assert summary["subjects"]["ID05"]["kappa"] == pytest.approx(cohen_kappa_score(one.label, one.outcome))
    assert summary["n_trials"] == len(table) == 216 - summary["left_out"]["rejected by the dataset"]


def test_four_classes_and_all_trials(cli, sim_data):
    classes = "left,right,left_foot,right_foot"
    options = "--dataset", "sim", "--data", sim_data, "--subjects", "1,3,4", "--cv", "loso", "--trials", "all"
    status, out, _ = cli("bci-offline", "train", "--model", "riemann", "--classes", classes, *options, "--out", "run")
    assert (status, "on 216 held-out trials. SIMULATED DATA" in out) == (0, True)
    np.testing.assert_allclose(pd.read_csv("run/predictions.csv").filter(like="p_").sum(axis=1), 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model resnet", "There is no model 'resnet'"),
        ("--model reve-base", "hf auth login"),
        ("--model reve-base --weights nowhere", "no single weights file"),
        ("--model eegnet --mode lora", "Leave out --mode"),
        ("--model riemann --dataset uet175", "UET175 is not in"),
        ("--model riemann --channels C3,O1", "lacks O1"),
        ("--model riemann --classes left", "two or more"),
        ("--model riemann --classes left,tongue", "no class 'tongue'"),
        ("--model riemann --window 3 1", "--window START END"),
        ("--model riemann --window nan 1", "finite"),
        ("--model riemann --band 70 90", "holds nothing above 70 Hz"),
        ("--model riemann --cv many", "--cv takes"),
        ("--model riemann --subjects 1,2", "too few for --cv 5. Add subjects, or give --cv loso"),
        ("--model eegnet --subjects 1,2", "too few for --cv 5. Add subjects, or give --cv within"),
        ("--model riemann --subjects 99", "has no ID99"),
        ("--model eegnet --epochs 0", "epochs"),
        ("--model riemann --device tpu", "no device 'tpu'"),
        ("--modle riemann", "--model"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(options, message, cli, sim_data, tmp_path):
    status, _, error = cli("bci-offline", "train", "--dataset", "sim", "--data", sim_data, *options.split())
    assert status == 2
    assert error.splitlines()[-1].startswith("error: ")
    assert message in error.splitlines()[-1]
    assert not (tmp_path / "runs").exists()


def test_a_few_more_cues_of_one_class_do_not_outweigh_weak_eeg():
    labels = np.repeat([0, 1], [14, 16])
    vectors = np.random.default_rng(0).normal(0, 0.01, (30, 6))
    vectors[:, 0] += 0.04 * (2 * labels - 1)
    assert list(riemann.logits(riemann.fit(vectors, labels), vectors).argmax(axis=1)) == list(labels)


def test_a_summary_holds_the_accuracy_of_chance(raws):
    people = {name: raw.copy().crop(0, 65.9) for name, raw in raws.items()}
    run = training.train("riemann", people, subjects=["P0", "P1", "P2"], cv=3)
    for result in run, evaluate(run, {"P3": people["P3"]}):
        commonest = result.predictions.label.value_counts(normalize=True).max()
        assert result.summary.chance == pytest.approx(commonest)
        assert commonest > 0.5
