"""The main job on LaBraM's real weights and real EEG: train, audit, replay and decode live."""

import pandas as pd
import pytest

from bci_stream.decoder.caveats import PRETRAINING_DATA
from bci_stream.recordings.datasets import open_dataset
from tests.lsl.sender import Outlet, Script, chunks, marks


def test_replay_and_lsl_give_the_probabilities_of_cross_validation(real_data, cli, receive):
    checkpoint = real_data / "labram-base.pth"
    if not checkpoint.exists():
        pytest.skip("needs replay_data/labram-base.pth")
    model = "--model", "labram-base", "--weights", checkpoint, "--channels", "C3,Cz,C4", "--epochs", 2
    cohort = "--dataset", "eegmmidb", "--data", real_data, "--subjects", "1,2,3", "--cv", "loso", "--fold", 0
    assert cli("bci-offline", "train", *model, *cohort, "--out", "run")[0] == 0
    assert PRETRAINING_DATA in cli("bci-offline", "audit", "run")[1]
    expected = pd.read_csv("run/folds/0/predictions.csv")
    assert expected["p_left"].std() > 1e-3

    replay = "eegmmidb/S001", "--data", real_data, "--decoder", "run/folds/0", "--headless", "--out", "replay"
    assert PRETRAINING_DATA in cli("bci-replay", *replay)[1]
    replayed = pd.read_csv("replay/decisions.csv")
    assert replayed["p_left"].tolist() == pytest.approx(expected["p_left"].tolist(), abs=1e-4)

    raw = open_dataset("eegmmidb", real_data).recordings("S001")[0].raw
    outlets = {
        "eeg": Outlet("real", "EEG", 64, 160, labels=raw.ch_names),
        "markers": Outlet("cues", "Markers", dtype="string"),
    }
    cues = list(zip(expected["onset_s"][:2], expected["label"], strict=False))
    steps = chunks(raw.get_data(stop=160 * 18).T * 1e6, 160, 10) + marks(cues)
    decisions = receive(Script(outlets, steps), decoder="run/folds/0")
    live = [decision.probabilities["left"] for decision in decisions]
    assert live == pytest.approx(expected["p_left"][:2].tolist(), abs=1e-4)
    assert all(decision.latency.total_ms > 0 for decision in decisions)
