"""Each family of model narrowed and trained further, and its early looks."""

import json
from pathlib import Path

import numpy as np
import pytest

from bci_models import adapting
from bci_models.catalog import Recipe
from bci_models.engines import softmax
from bci_offline.calibration import calibrate
from bci_offline.narrowing import narrowed
from bci_offline.training import train
from bci_stream.decoder.card import Decoder
from bci_stream.decoder.design import Design
from bci_stream.decoder.scores import brier, in_control
from bci_stream.recordings.datasets import open_dataset
from bci_stream.session.core import Session, Use
from tests.therapy.course import events_of, simulated_day


def test_guessing_is_seldom_called_control_however_often_the_report_is_read():
    hits = np.random.default_rng(0).binomial(60, 0.5, (300, 20)).cumsum(axis=1)
    assert np.mean([any(in_control(k, 60 * (n + 1), 0.5) for n, k in enumerate(course)) for course in hits]) <= 0.05
    assert in_control(130, 200, 0.5)


@pytest.fixture(scope="module", params=["riemann", "eegnet", "eegnetv1", "eeginception", "reve-base"])
def early_run(request, sim_data, small_reve, tmp_path_factory):
    weights = str(small_reve) if request.param == "reve-base" else None
    design = Design(
        model=request.param, weights=weights, channels="fc+c", early=True, aligned=request.param == "eegnet"
    )
    out = tmp_path_factory.mktemp("early")
    return train(design, "sim", recipe=Recipe(epochs=1), cv="2", subjects=["1", "3", "4", "5"], data=sim_data, out=out)


def test_every_model_can_be_narrowed_to_motor_rhythms_and_trained_further(early_run):
    narrow = narrowed(Decoder.load(early_run / "final"), ("C4", "C3"))
    settings = narrow.card.preprocessing
    assert (settings.band_hz, settings.window_s[0], settings.channels) == ((8, 30), 0.5, ("C4", "C3"))
    labels = np.arange(16) % 2
    windows = np.random.default_rng(0).normal(size=(16, 2, settings.n_samples)).astype(np.float32)
    windows[np.arange(16), labels] *= 0.3
    architecture = narrow.card.architecture
    tuned = adapting.fine_tune(architecture, narrow.tensors, windows, labels, "cpu")
    before, after = (softmax(adapting.predictor(architecture, each)(windows)) for each in (narrow.tensors, tuned))
    assert brier(after, labels).mean() < brier(before, labels).mean()
    changed = [name for name, value in tuned.items() if not np.array_equal(value, narrow.tensors[name])]
    assert len(changed) > 2 or architecture.model == "riemann"


def test_calibrating_retrains_a_cohorts_decoder_in_the_order_of_the_record(treat, patient, sim_run):
    cohort = narrowed(Decoder.load(sim_run / "final"), ("C3", "C4"))
    cohort.save(Path("cohort"))
    patient.history(["left", "right"]).freeze(True)
    for seed in range(2):
        day = simulated_day(["left", "right"] * 8, seed, imagined={"left": "right", "right": "left"})
        treat(patient, events_of(*day), decoder=Path("cohort"))
    settings = patient.sessions[1] / "session.json"  # as if the clock had been set back
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"started": "2001-01-01T00:00:00+00:00"}))
    history = patient.history(["left", "right"])
    history.freeze(False)
    assert "Version 2" in calibrate(patient)
    assert "fitted again on 32 trials" in history.current.origin
    assert sum(name.startswith("session/") for name in history.decoder(2).card.seen) == 2
    (decision,) = treat(patient, events_of(*simulated_day(["right"], 2))).driver.decisions
    assert (decision.decoder, decision.reason) == ("version 2", None)


def test_looks_give_cross_validations_logits_and_one_decision_a_cue(early_run, sim_data):
    decoder, logits = Decoder.load(early_run / "folds/0"), np.load(early_run / "folds/0/logits.npy")
    subject = min({"ID01", "ID03", "ID04", "ID05"} - {name[4:] for name in decoder.card.seen})
    events = list(open_dataset("sim", sim_data).recordings(subject)[0].events(["left", "right"]))
    use, evidence = Use.of(decoder), []
    watched = Session(use, evidence.append)
    whole = [decision for event in events for decision in watched.feed(event)]
    plain = Session(use)
    assert [d.probabilities for d in whole] == [d.probabilities for event in events for d in plain.feed(event)]
    first = next(decision.cue for decision in whole if decision.cue.accepted)
    odds = [np.log(e.probabilities["right"] / e.probabilities["left"]) for e in evidence if e.cue == first]
    rule = decoder.card.early
    np.testing.assert_allclose(odds, np.diff(logits[:-1, 0]).ravel() * rule.gains[:-1], atol=1e-3)
    second_look = decoder.card.model_copy(
        update={"early": rule.model_copy(update={"stop_at": rule.looks[1], "confidence": None})}
    )
    hasty = Session(Use("early", second_look, use.engine, early=True))
    decisions = [decision for event in events for decision in hasty.feed(event)]
    assert [d.cue for d in decisions] == [d.cue for d in whole]
    assert decisions[0].decided_after_s == pytest.approx(
        decoder.card.preprocessing.window_s[0] + rule.looks[1] / 200, abs=0.08
    )
    assert not hasty._answerer._answered_early  # a long session must not collect its cues
