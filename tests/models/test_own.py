"""Users' own networks and estimators, and the baseline that they compare with."""

import importlib
import os
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from mne import use_log_level
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from bci_models import estimators
from bci_models.adapting import predictor
from bci_models.base import UserError
from bci_models.catalog import Recipe
from bci_models.engines import softmax, start_engine
from bci_models.families.interface import Progress
from bci_models.families.neural import PROBE
from bci_stream.decoder.card import Decoder
from bci_stream.decoder.design import Design
from bci_stream.decoder.fitting import Fitter
from bci_stream.dsp.events import Start
from bci_stream.recordings.cohort import cut_epochs
from bci_stream.recordings.datasets import open_dataset
from bci_stream.session.replay import open_replay
from tests.models.own import mne_csp

WINDOWS = np.random.default_rng(0).standard_normal((30, 3, 800), dtype=np.float32)
LABELS = np.arange(30) % 2
NETWORK = """
from torch import nn
def make(n_channels, n_samples, n_classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(n_channels * n_samples, 4), nn.ReLU(), nn.Linear(4, n_classes))
"""
PIPELINE = """
import numpy as np
from mne.decoding import CSP, Scaler, Vectorizer
from pyriemann.classification import MDM
from pyriemann.estimation import Covariances
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
def power(x):
    return np.log(x.var(axis=-1))
class Power(TransformerMixin, BaseEstimator):
    def fit(self, x, y):
        return self
    def transform(self, x):
        return power(x)
def make():
    return make_pipeline(STEPS)
"""


def write(source):
    """Writes `mine.py` into the working folder, for a process that has not imported it yet."""
    Path("mine.py").write_text(source)
    sys.modules.pop("mine", None)
    importlib.invalidate_caches()


@pytest.fixture(autouse=True)
def _own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    sys.modules.pop("mine", None)


def fitted(source):
    """The architecture and tensors of `mine:make`, after a trip to the disk."""
    write(source)
    card = Design(model="mine:make").card(Start("test", ("C3", "Cz", "C4"), 200, None), (1, 40))
    built = card.architecture
    trainer = built.family.trainer(built, Recipe(epochs=1), {None: WINDOWS}, LABELS, "cpu")
    Decoder(card, trainer.fit(np.arange(30), np.arange(0), Progress()).tensors).save(Path("decoder"))
    decoder = Decoder.load(Path("decoder"))
    return decoder.card.architecture, decoder.tensors


def test_csp_equals_mnes_on_real_eeg(real_data):
    dataset = open_dataset("eegmmidb", real_data)
    epochs = cut_epochs(dataset, ["S001", "S002", "S007"], Design(model="csp", channels="s22"))
    train, test = epochs.rows_of(["S001", "S002"]), epochs.rows_of(["S007"])
    fit = Fitter(epochs).fit(["S001", "S002"], test=["S007"])
    with use_log_level("error"):
        theirs = mne_csp(22, 400, 2).fit(epochs.windows[train].astype(float), epochs.labels[train])
    expected = theirs.predict_proba(epochs.windows[test].astype(float))
    np.testing.assert_allclose(fit.probabilities, expected, atol=1e-9)
    engine = start_engine(fit.decoder.card.architecture, fit.decoder.tensors)
    np.testing.assert_allclose([softmax(engine.logits(each)) for each in epochs.windows[test]], expected, atol=1e-9)


def test_a_pipeline_trains_and_replays_like_our_models(cli, sim_data):
    options = (
        "--dataset",
        "sim",
        "--data",
        sim_data,
        "--subjects",
        "1,2,3",
        "--cv",
        3,
        "--band",
        8,
        30,
        "--window",
        0.5,
        2.5,
    )
    for model, out in ("tests.models.own:mne_csp", "theirs"), ("csp", "ours"):
        assert cli("bci-offline", "train", "--model", model, *options, "--out", out)[0] == 0
    decisions = {"theirs": [], "ours": []}
    for run, each in decisions.items():
        open_replay("sim/ID01", Path(run), data=sim_data).run(each.append)
    theirs, ours = ([d.probabilities["left"] for d in each if not d.reason] for each in decisions.values())
    assert np.std(theirs) > 0.01
    np.testing.assert_allclose(theirs, ours, atol=1e-6)


@pytest.mark.parametrize(
    "steps",
    [
        "Covariances(), MDM()",
        "CSP(2), GridSearchCV(SVC(), {'C': [1, 2]}, cv=2, scoring='accuracy')",
        "Scaler(scalings='mean'), Vectorizer(), SelectKBest(), RandomForestClassifier(3)",
        "FunctionTransformer(power), KNeighborsClassifier()",
        "Power(), CalibratedClassifierCV(SVC(), cv=2)",
    ],
)
def test_a_stored_estimator_predicts_as_it_did(steps):
    built, tensors = fitted(PIPELINE.replace("STEPS", steps))
    original = sys.modules["mine"].make()
    original.set_params(**{name: 42 for name in original.get_params() if name.endswith("random_state")})
    with use_log_level("error"):
        expected = original.fit(WINDOWS.astype(float), LABELS).predict(1.1 * WINDOWS[::-1].astype(float))
    write("" if "ower" not in steps else "# edited\n" + PIPELINE)
    np.testing.assert_array_equal(predictor(built, tensors)(1.1 * WINDOWS[::-1]).argmax(axis=1), expected)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("FunctionTransformer(lambda x: x.var(axis=-1)), SVC()", "<lambda>, which is not safe to store"),
        ("SVC()", r"estimator of mine:make failed \(Found array with dim 3"),
        ("missing", r"mine:make failed \(name 'missing'"),
    ],
)
def test_an_estimator_that_cannot_work_is_refused_at_its_first_fit(steps, message):
    with pytest.raises(UserError, match=message):
        fitted(PIPELINE.replace("STEPS", steps))


@pytest.mark.parametrize("function", [os.mkdir, os.makedirs, np.save, estimators.to_array])
def test_a_stored_estimator_cannot_call_other_code(function):
    built, tensors = fitted(PIPELINE.replace("STEPS", "Covariances(), MDM()"))
    tensors["estimator"] = estimators.to_array(make_pipeline(FunctionTransformer(function)))
    for module in "mine", function.__module__:
        with pytest.raises(UserError, match="not safe to store or open"):
            start_engine(built.model_copy(update={"model": f"{module}:make"}), tensors)


def test_a_window_that_an_estimator_refuses_gets_no_answer():
    engine = start_engine(*fitted(PIPELINE.replace("STEPS", "Power(), SVC()")))
    with np.errstate(divide="ignore"):
        assert np.isnan(engine.logits(np.zeros((3, 800), np.float32))).all()


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        (NETWORK, "ReLU", "Tanh"),
        (NETWORK, "4", "5"),
        (PIPELINE.replace("STEPS", "Power(), SVC()"), "np.log", "np.sqrt"),
    ],
    ids=["activation", "width", "step"],
)
def test_an_edit_is_refused_only_if_it_changes_the_result(source, old, new):
    built, tensors = fitted(source)
    expected = predictor(built, tensors)(WINDOWS)
    write(f"# A comment.\n{source}\ndef another(): pass")
    np.testing.assert_array_equal(predictor(built, tensors)(WINDOWS), expected)
    write(source.replace(old, new))
    with pytest.raises(UserError, match=r"no longer.*Restore"):
        start_engine(built, tensors)


def test_a_pipeline_that_has_changed_does_not_resume_the_old_run(monkeypatch):
    def card(penalty):
        notebook = ModuleType("notebook")
        notebook.make = lambda: make_pipeline(FunctionTransformer(lambda x: x), SVC(C=penalty))
        monkeypatch.setitem(sys.modules, "notebook", notebook)
        return Design(model="notebook:make").card(Start("test", ("C3", "C4"), 200, None), (1, 40))

    assert card(1) == card(1) != card(2)


def test_a_network_of_format_1_opens_while_its_file_is_unchanged():
    built, tensors = fitted(NETWORK)
    expected = predictor(built, tensors)(WINDOWS)
    del tensors[PROBE]
    np.testing.assert_array_equal(predictor(built, tensors)(WINDOWS), expected)
    write(NETWORK.replace("ReLU", "Tanh"))
    with pytest.raises(UserError, match="has changed"):
        predictor(built, tensors)
