"""A decoder with a rest or idle class gives the evidence for an attempt itself."""

import json
from dataclasses import replace

import mne
import numpy as np
import pytest

from bci_models.base import UserError
from bci_stream.decoder.card import Decoder
from bci_stream.decoder.design import Design
from bci_stream.decoder.fitting import Fitter
from bci_stream.personal.learner import Settings
from bci_stream.recordings.cohort import cut_epochs
from bci_stream.recordings.datasets import open_dataset
from bci_stream.session.core import Session
from bci_stream.session.loading import Loader
from tests.personal.days import CAP, RATE, day, decisions_of, events, rewarded, shuffled


@pytest.fixture(scope="module")
def decoder():
    samples, cues = day(shuffled(("left", "right"), 40), seed=1, trial_s=9)
    raw = mne.io.RawArray(samples.T * 1e-6, mne.create_info(list(CAP), RATE, "eeg"))
    raw.set_annotations(mne.Annotations([cue.time_s for cue in cues], 0, [cue.label for cue in cues]))
    design = Design(model="riemann", classes=("left", "right", "idle"), window_s=(1.0, 2.5))
    return Fitter(cut_epochs(open_dataset({"one": raw}), ["one"], design)).fit(["one"]).decoder


@pytest.fixture(scope="module")
def played():
    return events(*day(shuffled(("left", "right", "rest"), 18)))


def decide(decoder, played, detector=None, **options):
    use = Loader(personal=Settings(learning=True), detector=detector).start(decoder, "model")
    return decisions_of(Session(use, **options), played)


def test_model_evidence_rewards_attempts_and_not_rest(decoder, played):
    decisions = decide(decoder, played)
    assert rewarded([each for each in decisions if each.cue.label != "rest"]) >= 0.65
    assert sum(each.attempt for each in decisions if each.cue.label == "rest") <= 1  # of six
    assert decide(decoder, played, watch=lambda evidence: None) == decisions


def test_model_that_always_answers_rest_earns_no_reward_unless_starter_is_chosen(decoder):
    resting = replace(decoder, tensors={"weight": 0 * decoder.tensors["weight"], "bias": np.array([0, 0, 5.0])})
    played = events(*day(["right"] * 8))
    assert [each.evidence for each in decide(resting, played)] == [0] * 8
    assert rewarded(decide(resting, played, "starter")) >= 0.65


def test_model_detector_needs_a_rest_class(sim_run):
    with pytest.raises(UserError, match="needs a decoder with the class rest or idle"):
        Loader(detector="model").start(Decoder.load(sim_run / "final"), "model")
    with pytest.raises(UserError, match="must be 'starter' or 'model'"):
        Loader(detector="both")


@pytest.mark.parametrize("detector", ["starter", "model"])
def test_replay_option_chooses_the_detector(detector, decoder, cli, sim_data, tmp_path):
    decoder.save(tmp_path / "decoder")
    options = "--data", sim_data, "--decoder", "decoder", "--detector", detector, "--out", "out"
    assert cli("bci-replay", "sim/ID05", *options)[0] == 0
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert summary["detector"] == detector
    assert summary["attempts"]["n_found"] > 0
