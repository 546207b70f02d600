import json
import pickle

import mne
import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.model_selection import LeaveOneGroupOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils import check_array
from sklearn.utils.estimator_checks import estimator_checks_generator

from bci_models import Recipe, UserError
from bci_offline import Classifier, train
from bci_stream import Decoder, open_replay


def epochs_of(raw, tmin=-1, tmax=3.9):
    epochs = mne.Epochs(raw, tmin=tmin, tmax=tmax, baseline=None, preload=True)
    return epochs, np.array(["left", "right"])[epochs.events[:, 2] - 1]


class OnTables(Classifier):
    """scikit-learn's checks give tables, so each row becomes an epoch whose channels' power follows its numbers."""

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = True
        return tags

    def _read(self, X):
        table = check_array(X, dtype=float)
        table = np.column_stack([table, np.zeros(len(table))])
        noise = np.random.default_rng(0).normal(0, 20, (table.shape[1], 50))
        return super()._read(np.exp(np.arcsinh(table) / 2)[..., None] * noise)


def test_scikit_learns_checks():
    # The first two count and swap a table's columns, and the last needs another array library.
    not_for_epochs = ("check_n_features_in", "check_classifiers_train", "check_array_api")
    names = set()
    for estimator, check in estimator_checks_generator(OnTables("csp", sfreq=100, window_s=(0, 0.5))):
        if not check.func.__name__.startswith(not_for_epochs):
            check(estimator)
            names.add(check.func.__name__)
    assert {"check_methods_subset_invariance", "check_estimators_pickle", "check_fit_idempotent"} <= names


def test_epochs_their_list_and_their_array_give_the_same_answers(raws):
    epochs, y = epochs_of(raws["P0"])
    expected = Classifier("csp").fit(epochs, y).predict_proba(epochs)
    listed = [epochs[k] for k in range(len(epochs))]
    np.testing.assert_array_equal(Classifier("csp").fit(listed, y).predict_proba(listed), expected)
    on_arrays = Classifier("csp", ch_names=epochs.ch_names, sfreq=128, tmin=-1)
    for X in epochs.get_data(), epochs.get_data(units="uV"):
        np.testing.assert_allclose(on_arrays.fit(X, y).predict_proba(X), expected, atol=1e-4)
    assert cross_val_score(Classifier("csp", channels=["C3", "C4"]), epochs, y, cv=2).mean() > 0.65


def test_a_saved_classifier_decodes_a_stream_as_it_does_epochs_and_knows_its_training_eeg(raws):
    (first, y_first), (second, y_second), (new, y_new) = (epochs_of(raws[name]) for name in ("P0", "P1", "P3"))
    numbers = np.concatenate([y_first, y_second]) == "right"
    fitted = Classifier().fit([first, second], numbers.astype(int), groups=np.repeat([0, 1], 24))
    fitted = pickle.loads(pickle.dumps(fitted))
    with pytest.raises(UserError, match="Name the cue"):
        fitted.save("decoder")
    folder = fitted.save("decoder", classes=("left", "right"))
    open_replay(raws["P3"], folder, out="replay").run()
    assert (
        np.corrcoef(pd.read_csv("replay/decisions.csv").p_right, fitted.predict_proba(new, [3] * 24)[:, 1])[0, 1] > 0.9
    )
    one_by_one = np.concatenate([fitted.predict(new[k]) for k in range(len(new))])
    assert (one_by_one == (y_new == "right")).mean() > 0.65
    with pytest.raises(UserError, match="--allow-seen"):
        open_replay(raws["P1"], folder)


@pytest.mark.parametrize("fit_groups", [None, np.zeros(24)])
def test_prediction_without_a_subject_does_not_depend_on_the_other_epochs(raws, fit_groups):
    fitted = Classifier().fit(*epochs_of(raws["P0"]), groups=fit_groups)
    epochs, y = epochs_of(raws["P1"])
    together = fitted.predict_proba(epochs)
    np.testing.assert_allclose(np.vstack([fitted.predict_proba(epochs[k]) for k in range(24)]), together, atol=1e-6)
    assert fitted.score(epochs, y) > 0.65


def test_groups_that_reach_only_fit_give_the_predictions_of_no_groups(raws, caplog):
    parts, labels = zip(*(epochs_of(raws[name]) for name in ("P0", "P1", "P2")), strict=True)
    training = list(parts[:2]), np.concatenate(labels[:2])
    expected = Classifier().fit(*training).predict_proba(parts[2])
    assert "predict was not" not in caplog.text
    fitted = Classifier().fit(*training, groups=np.repeat(["a", "b"], 24))
    np.testing.assert_allclose(fitted.predict_proba(parts[2]), expected, atol=1e-6)
    assert "predict was not" in caplog.text


def test_subjects_from_groups_routing_and_metadata_give_the_same_scores(raws):
    """Each subject's electrodes have other gains, which only their own alignment removes."""
    parts, labels = zip(*(epochs_of(raws[name]) for name in ("P0", "P1", "P2")), strict=True)
    gains = np.exp(np.random.default_rng(0).normal(0, 0.8, (3, 1, 8, 1)))
    samples = np.concatenate([part.get_data() * gain for part, gain in zip(parts, gains, strict=True)])
    y, groups = np.concatenate(labels), np.repeat(["a", "b", "c"], 24)
    splits = list(LeaveOneGroupOut().split(samples, y, groups))
    on_arrays = Classifier(ch_names=parts[0].ch_names, sfreq=128, tmin=-1)
    expected = [
        on_arrays.fit(samples[fit], y[fit], groups[fit]).score(samples[test], y[test], groups=groups[test])
        for fit, test in splits
    ]
    with config_context(enable_metadata_routing=True):
        assert cross_val_score(on_arrays, samples, y, cv=splits, params={"groups": groups}).tolist() == expected
    epochs = mne.EpochsArray(samples, parts[0].info, tmin=-1, metadata=pd.DataFrame({"subject": groups}))
    assert cross_val_score(Classifier(), epochs, y, cv=splits, scoring="accuracy").tolist() == expected
    assert np.mean(expected) > cross_val_score(on_arrays, samples, y, cv=splits).mean() + 0.1


def test_unset_fields_of_a_recipe_keep_the_defaults_of_the_model(raws):
    epochs, y = epochs_of(raws["P0"])
    complete = Recipe(epochs=2, batch_size=32, learning_rate=1e-3, weight_decay=0.01)
    expected = Classifier("eegnet", recipe=complete).fit(epochs, y).predict_proba(epochs)
    fitted = Classifier("eegnet", recipe=Recipe(epochs=2)).fit(epochs, y)
    np.testing.assert_array_equal(fitted.predict_proba(epochs), expected)
    run = train("eegnet", raws, recipe=Recipe(epochs=2, batch_size=64), cv=2, fold=0)
    assert json.loads((run / "run.json").read_text())["recipe"] == complete.model_dump() | {"batch_size": 64}


def test_a_pretrained_model_fits_epochs_that_are_shorter_than_its_window(raws, small_reve):
    epochs, y = epochs_of(raws["P0"], 0, 2)
    fitted = Classifier("reve-base", weights=small_reve, channels="C3,C4", recipe=Recipe(epochs=1)).fit(epochs, y)
    assert fitted.decoder_.card.preprocessing.window_s == pytest.approx((0, 2), abs=0.01)
    np.testing.assert_allclose(fitted.predict_proba(epochs).sum(axis=1), 1)


def test_epochs_that_begin_after_the_default_window_need_tmin_or_a_window(raws):
    epochs, y = epochs_of(raws["P0"], 0, 3.9)
    late = epochs.copy().shift_time(2)
    with pytest.raises(UserError, match=r"begin at 2 s.*give tmin=0.*give a window_s"):
        Classifier("csp").fit(late, y)
    assert Classifier("csp", window_s=(2, 4)).fit(late, y).decoder_.card.preprocessing.window_s == (2, 4)
    from_cue = Classifier("csp", tmin=0).fit(late, y)
    assert from_cue.decoder_.card.preprocessing.window_s == (0.5, 2.5)
    np.testing.assert_array_equal(from_cue.predict_proba(late), Classifier("csp").fit(epochs, y).predict_proba(epochs))


def test_a_decoder_of_simulated_epochs_says_so(raws):
    epochs, y = epochs_of(raws["P0"])
    assert not Classifier().fit(epochs, y).decoder_.card.simulated
    epochs.info["description"] = "SIMULATED"
    assert Decoder.load(Classifier().fit(epochs, y).save("decoder")).card.simulated


def test_a_raw_in_place_of_epochs_is_named(raws):
    with pytest.raises(UserError, match="continuous Raw"):
        Classifier().fit(raws["P0"], [0, 1])


def test_a_pipeline_in_place_of_a_name_is_told_how_to_be_named(raws):
    pipeline = make_pipeline(Classifier())
    with pytest.raises(UserError, match=r"not as a Pipeline.*__main__:function"):
        Classifier(pipeline).fit(*epochs_of(raws["P0"]))
    with pytest.raises(UserError, match="not as a Pipeline"):
        train(pipeline, raws)


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({}, (8, 2, 400), "no sampling rate"),
        ({"sfreq": 100}, (8, 400), "Give .epochs, channels, samples."),
        ({"sfreq": 100, "ch_names": ["C3"]}, (8, 2, 400), "ch_names has 1"),
        ({"sfreq": 100, "window_s": (0, 5)}, (8, 2, 400), "epochs cover 0 to 4 s"),
        ({"sfreq": 100}, (8, 2, 60), "usually reads 0.5 to 2.5 s"),
    ],
)
def test_mistakes_are_named(options, shape, message):
    with pytest.raises(ValueError, match=message):
        Classifier(**options).fit(np.random.default_rng(0).normal(size=shape), [0, 1] * 4)


@pytest.mark.filterwarnings("ignore")
def test_it_runs_in_moabbs_evaluations(tmp_path, monkeypatch):
    monkeypatch.setenv("MNE_DATA", str(tmp_path))
    monkeypatch.setenv("_MNE_FAKE_HOME_DIR", str(tmp_path))
    from moabb.datasets.fake import FakeDataset
    from moabb.evaluations import CrossSessionEvaluation
    from moabb.paradigms import LeftRightImagery

    dataset = FakeDataset(["left_hand", "right_hand"], n_subjects=1, n_runs=1, n_events=16, duration=60, seed=0)
    for return_epochs, options in (True, {}), (False, {"sfreq": 128}):
        evaluation = CrossSessionEvaluation(
            LeftRightImagery(), [dataset], return_epochs=return_epochs, overwrite=True, hdf5_path=str(tmp_path)
        )
        results = evaluation.process({"ours": make_pipeline(Classifier("riemann", **options))})
        assert sorted(results["session"]) == ["0", "1"]
        assert results["score"].between(0, 1).all()
