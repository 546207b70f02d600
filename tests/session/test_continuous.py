"""Decoding without cues."""

import threading
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pylsl
import pytest

from bci_stream.decoder.card import Decoder
from bci_stream.decoder.pseudo_online import Activator, Trace, score
from bci_stream.dsp.events import Chunk, Cue, Start, Stimulation
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.simulation import CHANNELS, SimulatedPatient
from bci_stream.session.core import Session
from bci_stream.session.loading import Loader
from bci_stream.session.opening import open_live
from bci_stream.session.replay import open_replay
from tests.lsl.sender import Outlet, Script, chunks

RATE = 128
START = Start("test", CHANNELS, RATE, None)
ATTEMPTS = [(20 + 25 * k, ("right", "left")[k % 2]) for k in range(4)]


@pytest.fixture(scope="module")
def samples():
    patient, parts = SimulatedPatient(5, seed=3), []
    for second in range(102):
        if second in dict(ATTEMPTS) or second - 4 in dict(ATTEMPTS):
            patient.imagine(dict(ATTEMPTS).get(second))
        parts.append(patient.samples_uv(RATE))
    return np.vstack(parts).astype(np.float32)


@pytest.fixture(scope="module", params=["starter", "riemann"])
def use(request, sim_run):
    loader = Loader(continuous=True)
    return loader.starter("starter", START) if request.param == "starter" else loader.open(sim_run / "final")


def moments_of(use, samples, size=640, before=()):
    moments, stamps = [], np.arange(len(samples)) / RATE
    session = Session(use, on_moment=moments.append)
    for event in [START, *before, *(Chunk(samples[k:][:size], stamps[k:][:size]) for k in range(0, len(stamps), size))]:
        assert session.feed(event) == []
    return moments


def activations(moments):
    return [(moment.time_s, moment.label) for moment in moments if moment.activated]


def test_attempts_are_found_and_neither_chunks_nor_cues_change_anything(use, samples):
    moments = moments_of(use, samples)
    found = [label for time_s, label in activations(moments) for cue_s, _ in ATTEMPTS if 0.5 < time_s - cue_s < 4.5]
    assert len(found) >= 3
    assert len(activations(moments)) - len(found) <= 2
    assert np.diff([moment.time_s for moment in moments]) == pytest.approx(1 / 16)
    assert len({moment.probabilities["left"] for moment in moments[-16:]}) == 16
    cued = moments_of(use, samples[: 50 * RATE], 11, [Cue(t, t, label) for t, label in ATTEMPTS])
    assert cued == moments[: len(cued)]


@pytest.mark.parametrize("spoil", [np.nan, 0.0, 3000 * np.hanning(5 * RATE), "stimulation"])
def test_bad_signal_gives_no_activation(use, samples, spoil):
    samples, before = samples[: 40 * RATE].copy(), []
    time_s, _ = activations(moments_of(use, samples))[0]
    start_s = int(time_s) - 2
    if isinstance(spoil, str):
        before = [Stimulation(start_s, start_s + 5)]
    else:
        samples[start_s * RATE :][: 5 * RATE, CHANNELS.index("C3")] = spoil
    spoilt = [m for m in moments_of(use, samples, before=before) if start_s + 1.5 < m.time_s < start_s + 5]
    assert not any(moment.activated or moment.probabilities or moment.evidence for moment in spoilt)


def test_a_sliding_window_is_the_window_that_a_cue_would_have_cut(sim_run, samples):
    (decision,) = [
        decision
        for session in [Session(Loader().open(sim_run / "final"))]
        for event in (START, Cue(20, 20, "left"), Chunk(samples, np.arange(len(samples)) / RATE))
        for decision in session.feed(event)
    ]
    moments = moments_of(Loader(continuous=True).open(sim_run / "final"), samples[: 30 * RATE])
    (moment,) = [each for each in moments if each.time_s == pytest.approx(20 + decision.decided_after_s, abs=0.02)]
    assert moment.probabilities == pytest.approx(decision.probabilities, abs=1e-6)


def test_an_activation_needs_the_evidence_to_fall_and_the_refractory_period_to_pass():
    evidence = [0, 1, 2, 0, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1]
    assert np.flatnonzero(list(map(Activator(), evidence, range(14)))).tolist() == [1, 5, 13]


def test_the_scores_of_a_worked_example():
    times_s = np.arange(0.125, 60, 0.25)
    active = ((times_s > 12) & (times_s < 14)) | ((times_s > 33) & (times_s < 34)) | ((times_s > 50) & (times_s < 51))
    trace = Trace(0.25, times_s, 1.1 * active, np.full(240, "left", object), active, [])
    trace = replace(trace, activated=trace.at_threshold(1), cues=[(10, "left"), (20, "left"), (30, "right")])
    scores = score([trace])
    assert (scores["n_activations"], scores["n_false"], scores["idle_minutes"]) == (3, 1, 0.8)
    assert (scores["found"], scores["right_label"], scores["false_per_minute"]) == (2 / 3, 0.5, 1.25)
    assert (scores["delay_s"], scores["found_at_random"]) == (2.625, pytest.approx(1.25 * 4 / 60))
    from sklearn.metrics import matthews_corrcoef, mutual_info_score

    truth = np.select([abs(times_s - t - 2.5) < 2 for t, _ in trace.cues], [name for _, name in trace.cues], "idle")
    assert scores["nmcc"] == pytest.approx((matthews_corrcoef(truth, np.where(active, "left", "idle")) + 1) / 2)
    nats = mutual_info_score(None, None, contingency=np.array([[11, 1], [1, 1], [0, 1]]))
    assert scores["bits_per_minute"] == pytest.approx(15 * nats / np.log(2))
    assert [point["found"] for point in scores["trade_off"]][-4:] == [2 / 3, 0, 0, 0]


def test_an_idle_class_gives_no_evidence_until_the_aftermath_of_a_pulse_is_over(sim_run, samples):
    decoder = Decoder.load(sim_run / "final")
    decoder = replace(decoder, card=decoder.card.model_copy(update={"classes": ("rest", "right")}))
    use = Loader(continuous=True, windows_hz=4).start(decoder, "idle")
    moments = moments_of(use, samples[: 50 * RATE], before=[Stimulation(20, 23)])
    times_s = [moment.time_s for moment in moments if moment.evidence is not None and moment.time_s > 21]
    start_s, end_s = decoder.card.preprocessing.window_s
    assert 23 + 8 <= times_s[0] - (end_s - start_s) <= 23 + 10


def test_a_recording_without_cues_is_replayed(cli, samples, tmp_path):
    pd.DataFrame(samples[: 40 * RATE], columns=CHANNELS).to_csv("free.csv", index=False)
    runner = open_replay("free.csv", "starter", setup=Setup(rate_hz=RATE), continuous=True, out="out")
    scores = runner.run()["continuous"]
    table = pd.read_csv("out/activations.csv")
    assert list(table)[:4] == ["recording", "time_s", "label", "evidence"]
    assert (scores["n_activations"], scores["found"]) == (len(table), None)
    assert table.time_s.between(20.5, 24.5).any()
    assert len(pd.read_csv("out/probabilities.csv")) == 39 * 16 + 1


def test_a_live_session_publishes_its_probabilities_and_replays_to_the_same_activations(sim_run, samples):
    outlets = {"eeg": Outlet("free", "EEG", len(CHANNELS), RATE, labels=CHANNELS, unit="microvolts")}
    steps = [(min(time_s, 1 + time_s / 8), *rest) for time_s, *rest in chunks(samples[: 40 * RATE], RATE, 32)]
    sender = Script(outlets, steps).start()
    try:
        live = open_live(sim_run / "final", Setup(stream="free"), continuous=True, publish=True, wait_s=30, out="live")
        engine, heard = live.use.engine, []

        def sometimes_slow(windows, extract=engine.extract):
            time.sleep(0.7 * (len(heard) == 100))
            return extract(windows)

        object.__setattr__(engine, "extract", sometimes_slow)

        def listen():
            (stream,) = pylsl.resolve_byprop("name", "bci-probabilities", timeout=30)
            inlet = pylsl.StreamInlet(stream, recover=False)
            published.append((inlet.info().get_channel_labels(), stream.nominal_srate(), inlet.pull_sample(30)[0]))

        published, listener = [], threading.Thread(target=listen)
        listener.start()
        live.run(duration_s=60, on_moment=lambda m: (heard.append(m), m.time_s > 38 and published and live.stop()))
        listener.join()
    finally:
        sender.kill()
        sender.wait()
    assert (published[0][0], len(published[0][2])) == (["left", "right", "evidence"], 3)
    assert published[0][1] == pytest.approx(1 / (heard[1].time_s - heard[0].time_s), rel=0.1)
    assert any(moment.late for moment in heard)
    open_replay("live", out="again").run()
    for name in "activations.csv", "probabilities.csv":
        pd.testing.assert_frame_equal(pd.read_csv(f"live/{name}"), pd.read_csv(f"again/{name}"), atol=1e-5)
    assert len(pd.read_csv("live/activations.csv"))
