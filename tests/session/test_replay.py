import json
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from bci_models.catalog import Recipe
from bci_offline.narrowing import narrowed
from bci_offline.training import train
from bci_stream.decoder.card import Decoder, Person
from bci_stream.decoder.design import Design
from bci_stream.decoder.lookup import open_decoder
from bci_stream.decoder.scores import chance_threshold
from bci_stream.dsp.events import Chunk, Cue, Reason, Start, Stimulation
from bci_stream.recordings.datasets import open_dataset
from bci_stream.session.core import Session, Use
from bci_stream.session.decisions import Decision
from bci_stream.session.results import Results
from bci_stream.session.runner import Runner
from bci_stream.source.played import Played

DESIGNS = {
    "riemann": {"model": "riemann"},
    "eegnet": {"model": "eegnet", "window_s": (0.3, 2.5)},
    "reve-lora": {"model": "reve-base", "weights": "small"},
    "reve-head": {"model": "reve-large", "weights": "small", "mode": "head"},
    "labram-lora": {"model": "labram-base", "weights": "random", "channels": "c"},
}


@pytest.fixture(scope="module", params=DESIGNS)
def trained(request, sim_data, small_reve, tmp_path_factory):
    """The held-out predictions for ID01, that fold's decoder, and ID01's recordings."""
    options = DESIGNS[request.param]
    design = Design(**options | ({"weights": str(small_reve)} if options.get("weights") == "small" else {}))
    run = train(
        design,
        "sim",
        recipe=Recipe(epochs=2, batch_size=8, learning_rate=2e-3),
        cv="loso",
        fold=0,
        subjects=["1", "3", "4"],
        data=sim_data,
        device="cpu",
        out=tmp_path_factory.mktemp("run"),
    )
    use = Use.of(open_decoder(run / "folds/0", Person(["sim/ID01"]))[0], device="cpu")
    return pd.read_csv(run / "folds/0/predictions.csv"), use, open_dataset("sim", sim_data).recordings("ID01")


def decide(use, events):
    session = Session(use)
    return [decision for event in events for decision in session.feed(event)]


@settings(max_examples=5)
@given(st.one_of(st.integers(1, 40), st.integers(41, 20_000)))
def test_replay_gives_cross_validations_probabilities_for_any_chunk_size(trained, size):
    predictions, use, recordings = trained
    recordings = recordings[: 1 if size < 16 else None]
    decisions = decide(use, (event for recording in recordings for event in recording.events(use.card.classes, size)))
    replayed = [decision.probabilities["left"] for decision in decisions if decision.cue.accepted]
    expected = predictions[predictions.recording.isin([recording.name for recording in recordings])].p_left
    assert expected.std() > 1e-3
    np.testing.assert_allclose(replayed, expected, atol=1e-4)


def test_later_samples_never_change_a_decision(trained):
    _, use, (recording, *_) = trained
    third = decide(use, recording.events(use.card.classes))[2]
    used = round((third.cue.onset_s + third.decided_after_s) * 128)

    def third_after_changing_from(sample):
        raw = recording.raw.copy()
        raw[:, sample:] = raw.get_data(start=sample) + 3e-4
        return decide(use, replace(recording, raw=raw).events(use.card.classes, 1000))[2].probabilities

    assert third_after_changing_from(used) == third.probabilities
    assert third_after_changing_from(used - 12) != third.probabilities
    reads_s = {"riemann": 2.5, "eegnet": 2.5, "labram-base": 4.0}.get(use.card.architecture.model, 3.7)
    assert reads_s < third.decided_after_s < reads_s + 0.07


def test_the_two_commands_on_real_eeg_and_a_warm_start_without_torch_or_sockets(cli, real_data, small_reve):
    data = "--data", real_data
    design = "--model", "reve-base", "--weights", small_reve, "--channels", "s22", "--epochs", 2, "--cv", 2
    assert cli("bci-offline", "train", *design, "--dataset", "eegmmidb", "--subjects", "1,2,3,4", *data)[0] == 0
    status, out, _ = cli("bci-replay", "eegmmidb/S003", *data, "--headless", "--device", "cpu", "--out", "cold")
    assert (status, out.count(" -> ")) == (0, 45)
    program = """if True:
        import atexit, sys
        sys.addaudithook(lambda event, args: event == "socket.connect" and sys.exit("opened a socket"))
        atexit.register(lambda: print("loaded:", sorted({"torch", "peft", "PyQt6", "pylsl"} & set(sys.modules))))
        from bci_stream.commands.replay import main
        main()"""
    options = "eegmmidb/S003", *map(str, data), "--headless", "--device", "cpu", "--out", "warm"
    warm = subprocess.run([sys.executable, "-c", program, *options], capture_output=True, text=True, check=True)
    assert warm.stdout.endswith("loaded: []\n")
    run = read_json("warm/summary.json")["decoder"]
    expected = pd.read_csv(f"{run}/predictions.csv").query("subject == 'S003'")
    np.testing.assert_allclose(pd.read_csv("warm/decisions.csv").p_left, expected.p_left, atol=1e-4)


def test_a_change_of_decoder_forgets_no_stimulation_and_a_dead_electrode_is_named(sim_run, caplog):
    whole = Decoder.load(sim_run / "final")
    channels = whole.card.preprocessing.channels
    samples = np.random.default_rng(0).normal(0, 10, (2500, len(channels)))
    samples[:, channels.index("POz")] = 0
    signal = Chunk(samples, np.arange(2500) / 128)
    events = [Start("test", channels, 128, None), signal.part(0, 1000), Stimulation(8, 11)]
    events += [Use.of(narrowed(whole, channels[1:])), Cue(9, 9, "left"), Cue(15, 15, "left"), signal.part(1000, 2500)]
    runner = Runner(Played("test", events, 20), Use.of(whole), Path())
    runner.run()
    assert [(each.reason, each.bad_channels) for each in runner.results.decisions] == [
        (Reason.STIMULATION, ()),
        (None, ("POz",)),
    ]
    assert caplog.text.count("goes on without POz") == 1


def read_json(name):
    return json.loads(Path(name).read_text())


def test_without_a_run_riemann_is_fitted_on_the_others_and_all_trials_are_reported(cli, sim_data, sim_run):
    shutil.copytree(sim_run, "runs/random")
    summary = read_json("runs/random/summary.json")
    Path("runs/random/summary.json").write_text(json.dumps(summary | {"random_weights": True}))
    status, out, notices = cli("bci-replay", "sim/id1", "--data", sim_data, "--headless", "--out", "out")
    assert (status, "fitted on the 5 other subjects" in notices) == (0, True)
    assert "SIMULATED DATA: Accepted trials" in out
    summary, table = read_json("out/summary.json"), pd.read_csv("out/decisions.csv")
    assert summary["accepted"]["n_cues"] == table.accepted.sum() < summary["n_cues"] == len(table) == 36
    assert summary["accuracy"] == (table.outcome == table.label)[table.outcome != "abstain"].mean()
    np.testing.assert_allclose(table.latency_ms, table.prepare_ms + table.queue_ms + table.inference_ms, atol=0.01)
    assert "sim/ID01" not in read_json("out/decoder/decoder.json")["seen"]


def test_a_refusal_names_the_run_that_was_chosen_unasked(cli, sim_data, sim_run):
    shutil.copytree(sim_run, "runs/mine")
    (recording, *_) = open_dataset("sim", sim_data).recordings("ID01")
    Path("sim/ID01").mkdir(parents=True)
    recording.raw.copy().pick(["C3", "C4"]).save("sim/ID01/a_raw.fif", verbose="error")
    options = "sim/ID01/a_raw.fif", "--headless"
    status, _, error = cli("bci-replay", *options)
    assert (status, "lacks" in error) == (2, True)
    assert f"was tried: {Path('runs/mine')}" in error
    assert "was tried" not in cli("bci-replay", *options, "--decoder", "runs/mine")[2]


def test_a_decoder_that_saw_the_subject_is_refused_and_nothing_is_overwritten(cli, sim_data, sim_run):
    options = "sim/ID05", "--data", sim_data, "--decoder", sim_run / "final", "--headless", "--out", "out"
    status, _, error = cli("bci-replay", *options)
    assert (status, "was fitted on sim/ID05" in error) == (2, True)
    assert cli("bci-replay", *options, "--allow-seen")[0] == 0
    assert "nothing is overwritten" in cli("bci-replay", *options, "--allow-seen")[2]


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("weights.safetensors", lambda content: content[:-9], "is damaged"),
        ("decoder.json", lambda content: content[:-9], "is damaged"),
        ("decoder.json", lambda content: content.replace(b'"format": 2', b'"format": 3'), "newer format"),
    ],
)
def test_a_damaged_decoder_is_named(file, change, message, cli, sim_data, sim_run, tmp_path):
    copy = shutil.copytree(sim_run / "final", tmp_path / "copy")
    (copy / file).write_bytes(change((copy / file).read_bytes()))
    status, _, error = cli("bci-replay", "sim/ID05", "--data", sim_data, "--decoder", copy, "--allow-seen")
    assert (status, file in error, message in error) == (2, True, True)


def test_folder_names_stay_text_in_spreadsheets(tmp_path):
    Results(tmp_path, ["left"]).add(Decision('=HYPERLINK("a,b")', Cue(1, 1, "left"), "left", None, {}, "@d"))
    row = pd.read_csv(tmp_path / "decisions.csv").iloc[0]
    assert (row.recording, row.decoder) == ('\'=HYPERLINK("a,b")', "'@d")


def test_the_pacer_never_runs_ahead_of_its_speed():
    chunks = [Chunk(np.zeros((10, 1)), np.zeros(10))] * 10
    started = time.perf_counter()
    source, played = Played("test", [Start("test", ("C3",), 100, None), *chunks], 1.0), []
    source.pacer.speed = 5
    while not source.finished:
        played += source.poll()
    assert sum(len(chunk.stamps_s) for chunk in played[1:]) == 100
    assert played[-1].arrived_s - started > 0.18


@pytest.mark.parametrize("n", [5, 20, 45, 1000])
def test_the_chance_threshold_is_the_binomial_tests(n):
    hits = round(chance_threshold(n, 0.5) * n)
    assert stats.binom.sf(hits - 1, n, 0.5) <= 0.05 < stats.binom.sf(hits - 2, n, 0.5)
    assert chance_threshold(4, 0.5) is None
