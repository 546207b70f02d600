"""The reports and figures of runs and studies."""

import shutil
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from bci_offline.reports.figures import RunFigures
from bci_offline.reports.run import headline, write_run_report
from bci_offline.studies.study import run_study
from bci_offline.training import train
from bci_offline.trial_order import POSITION, PREVIOUS, find_order_shortcut
from bci_stream.decoder.design import Design
from bci_stream.decoder.scores import paired_test
from bci_stream.report.page import Page
from tests.offline.cohorts import write_cohort
from tests.report.sessions import read


@pytest.fixture
def stored_run(tmp_path):
    return shutil.copytree(Path(__file__).parent.parent / "stored/format-1/run", tmp_path / "run")


def test_a_run_gets_figures_and_methods_that_follow_from_its_predictions(sim_run):
    page = read(write_run_report(sim_run))
    predictions = pd.read_csv(sim_run / "predictions.csv")
    aucs = [roc_auc_score(own["label"] == "right", own["p_right"]) for _, own in predictions.groupby("subject")]
    assert f"AUC {np.mean(aucs):.2f} Mean over subjects, 95% interval" in page
    methods = (sim_run / "methods.txt").read_text(encoding="utf-8").strip()
    assert methods in page
    assert all(fact in methods for fact in ("6 subjects", "8-30 Hz", "0.5 to 2.5 s", "3-fold", "SIMULATED DATA"))
    names = {path.stem for path in sim_run.glob("figures/*.svg")}
    assert names >= {"subjects", "confusion", "roc", "patterns", "electrodes"}
    assert "SIMULATED DATA" in (sim_run / "figures/roc.svg").read_text(encoding="utf-8")
    misses = ((predictions["label"] == "left") & (predictions["p_right"] > 0.5)).sum()
    assert RunFigures(sim_run).confusion().axes[0].texts[1].get_text().endswith(f"({misses})")
    patterns = pd.read_csv(sim_run / "patterns.csv").query("label == 'right' and activity == 'Mu power'")
    ranked = patterns.sort_values("r")["electrode"].tolist()
    assert (ranked[0], ranked[-1]) == ("C3", "C4")


def test_unequal_classes_move_chance_and_a_constant_answer_is_no_score(stored_run):
    predictions = pd.read_csv(stored_run / "predictions.csv").groupby("subject").head(20)
    predictions = predictions.assign(label=np.resize(["left", "right", "right", "right"], 40), p_left=0.2, p_right=0.8)
    predictions.to_csv(stored_run / "predictions.csv", index=False)
    (chance,) = (each for each in RunFigures(stored_run).subjects().axes[0].patches if each.get_label() == "Chance")
    assert chance.get_data().values.tolist() == [0.75, 0.75]
    printed = " ".join(headline(stored_run))
    assert "Chance is 0.750" in printed
    assert "always answered 'right' for every subject" in printed


def test_a_run_of_format_1_gets_its_report_with_a_warning_of_its_fixed_order(stored_run):
    assert "The order of this dataset's trials predicts their labels" in read(write_run_report(stored_run))


def test_only_an_order_that_predicts_the_labels_is_warned_of():
    def shortcut(runs):
        rows = [(number, onset, label) for number, run in enumerate(runs) for onset, label in enumerate(run)]
        return find_order_shortcut(pd.DataFrame(rows, columns=["recording", "onset_s", "label"]), ["L", "R"])

    random = np.random.default_rng(0)
    assert shortcut(["LR" * 20]) == (PREVIOUS, pytest.approx(1, abs=0.03))
    assert shortcut(["L" * 50 + "R" * 50]) == (PREVIOUS, pytest.approx(1, abs=0.03))
    assert shortcut(["LLRLRRRLRL"] * 8) == (POSITION, 1)
    for labels, n_runs in ("LR" * 8, 40), ("LRRR" * 5, 2), ("LR" * 6, 1):
        assert not any(shortcut([random.permutation(list(labels)) for _ in range(n_runs)]) for _ in range(5))


def test_dead_electrodes_are_named_and_each_class_has_its_row_of_patterns(tmp_path):
    classes = ("left", "right", "feet")
    raws = {}
    for file in sorted(write_cohort(tmp_path / "cohort", "erd", 0, 2, 12).glob("*/*.fif")):
        raw = mne.io.read_raw_fif(file, preload=True, verbose="error").apply_function(lambda x: 0 * x, "Fz")
        raws[file.parent.name] = raw.set_annotations(mne.Annotations(raw.annotations.onset, 0, classes * 4))
    run = train(Design(model="riemann", classes=classes), raws, cv=2)
    assert "There was no usable signal at Fz for every subject" in " ".join(headline(run))
    titles = [axes.get_title() for axes in run.figures.patterns().axes[:3]]
    assert titles == ["Mu power and 'feet'", "Beta power and 'feet'", "Mu power and 'left'"]


def test_a_study_compares_models_whose_default_windows_differ(tmp_path):
    cohort = write_cohort(tmp_path / "cohort", "erd", 0, 4, 12)
    models = "model = ['riemann', 'tests.models.own:mne_csp']\ncompare = 'model'"
    Path("mine.toml").write_text(f"[[analysis]]\nname = 'mine'\ndataset = '{cohort}'\ncv = 2\n{models}")
    folder = run_study("mine.toml", jobs=1)
    table = pd.read_csv(folder / "mine.csv")
    assert table["window"].tolist() == ["0.5-2.5", "0-4"]
    assert table["difference"][1] == pytest.approx(table["accuracy"][1] - table["accuracy"][0])
    assert 0 < table["p"][1] <= 1
    assert (folder / "figures/mine.svg").exists()


def test_tables_hold_no_rounding_error_and_no_p_of_zero(tmp_path):
    tie = paired_test(np.array([0.1 + 0.2, 0.7]), np.array([0.3, 0.7]))
    assert tie == {"difference": 0, "low": 0, "high": 0, "p": 1}
    page = Page("Numbers")
    page.text("", table=pd.DataFrame({"difference": [-7e-18, 0.25], "p": [0.5, 1e-9]}))
    assert "difference p 0.000 0.500 0.250 < 0.001" in read(page.save(tmp_path / "page.html"))
