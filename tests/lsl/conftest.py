import csv
import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import signal

from bci_offline.training import train
from bci_stream.decoder.card import Decoder
from bci_stream.decoder.design import Design
from bci_stream.dsp.events import Chunk, Cue, End, Start
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.simulation import CHANNELS, SimulatedPatient
from bci_stream.session.core import Session, Use
from bci_stream.session.opening import open_live
from bci_stream.session.replay import open_replay
from tests.lsl.sender import Outlet, Script, chunks, marks

MOTOR = ("C3", "Cz", "C4")


@pytest.fixture(scope="session")
def quick_decoder(sim_data, tmp_path_factory):
    """Three electrodes and half a second, so that a test in real time holds several trials."""
    design = Design(model="riemann", channels="c", window_s=(0.25, 0.75))
    return train(design, "sim", cv="2", data=sim_data, out=tmp_path_factory.mktemp("quick")) / "final"


@dataclass
class Scene:
    """EEG at C3, Cz and C4, its cues, and the probabilities that a plain replay gives for them."""

    rate_hz: float
    samples_uv: np.ndarray
    cues: list
    p_left: list

    @property
    def times_s(self):
        return np.arange(len(self.samples_uv)) / self.rate_hz

    def triggers(self, left, right, held=1):
        column = np.zeros(len(self.samples_uv))
        for time_s, label in self.cues:
            column[round(time_s * self.rate_hz) :][:held] = left if label == "left" else right
        return column

    def noise(self, n_channels):
        return np.random.default_rng(0).normal(0, 10, (len(self.samples_uv), n_channels))

    def script(self, samples=None, stamps_s=None, size=8, delay_s=0.0):
        """A tidy headset, and a stream of string markers."""
        outlets = {
            "eeg": Outlet("headset", "EEG", 3, self.rate_hz, source_id="first", labels=MOTOR, unit="microvolts"),
            "markers": Outlet("paradigm", "Markers", dtype="string"),
        }
        samples = self.samples_uv if samples is None else samples
        return Script(outlets, chunks(samples, self.rate_hz, size, stamps_s) + marks(self.cues, delay_s))

    def check(self, decisions, tolerance=2e-3):
        assert [(d.cue.label, d.reason) for d in decisions] == [(label, None) for _, label in self.cues]
        assert [d.probabilities["left"] for d in decisions] == pytest.approx(self.p_left, abs=tolerance)


@pytest.fixture
def scene(quick_decoder):
    def make(rate_hz=128, onsets_s=(0.0, 1.0, 2.0), mains_hz=None):
        seconds = int(max(onsets_s)) + 3
        samples_uv = SimulatedPatient(1, seed=9).samples_uv(128 * seconds)[:, [CHANNELS.index(c) for c in MOTOR]]
        samples_uv = signal.resample(samples_uv - 4200, rate_hz * seconds)
        cues = list(zip(onsets_s, itertools.cycle(["left", "right"])))
        session = Session(Use.of(Decoder.load(quick_decoder)))
        events = [Start("plain", MOTOR, rate_hz, mains_hz), *(Cue(t, t, label) for t, label in cues)]
        events += [Chunk(samples_uv, np.arange(len(samples_uv)) / rate_hz), End()]
        p_left = [decision.probabilities["left"] for event in events for decision in session.feed(event)]
        return Scene(rate_hz, samples_uv, cues, p_left)

    return make


@pytest.fixture
def send():
    processes = []
    yield lambda script: processes.append(script.start()) or processes[-1]
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def receive(send, quick_decoder):
    """Runs a live session until it has that many decisions, and checks that its recording replays the same."""

    def run(script, n_cues=3, *, decoder=quick_decoder, deadline_s=5.0, prepare=lambda live: None, **setup):
        if script:
            send(script)
        live = open_live(decoder, Setup(**setup), deadline_s=deadline_s, wait_s=30)
        prepare(live)
        live.summary = live.run(lambda _: len(live.results.decisions) >= n_cues and live.stop(), duration_s=60)
        assert_replays(live.results.folder)
        run.live = live
        return live.results.decisions

    return run


def rows(folder):
    with (folder / "decisions.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def assert_replays(folder, source=None):
    replay = open_replay(str(source or folder))
    replay.run()
    logged, again = rows(folder), rows(replay.results.folder)
    assert len(again) >= len(logged)
    for row, other in zip(logged, again, strict=False):
        same = ("recording", "onset_s", "label", "outcome", "reason", "decided_after_s", "bad_channels")
        assert [row[name] for name in same] == [other[name] for name in same]
        assert row.get("rewarded") == other.get("rewarded")
        for name in "p_right", "evidence":
            assert not row.get(name) or float(row[name]) == pytest.approx(float(other[name]), abs=1e-4)
    return again
