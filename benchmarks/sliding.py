"""The cost of decoding without cues: an hour's replay, and live sessions over LSL with `riemann` and REVE-base.

The hour is one real subject's EEG, repeated. It is timed beside what a user would write: MNE's filter, and pyRiemann on
each window.
"""

import multiprocessing
import os
import tempfile
import time
from pathlib import Path

import mne
import numpy as np
import pylsl
from pyriemann.estimation import Covariances
from pyriemann.tangentspace import TangentSpace
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from bci_offline.training import train
from bci_stream.decoder.design import Design
from bci_stream.dsp.channels import CHANNEL_SETS
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.datasets import open_dataset
from bci_stream.session.opening import open_live
from bci_stream.session.replay import open_replay
from benchmarks.networks import untrained
from tests.lsl.sender import Outlet

os.environ.setdefault("LSLAPICFG", str(Path(__file__).parent.parent / "bci_stream/lsl/loopback.cfg"))
CHANNELS = CHANNEL_SETS["s22"]
RATE_HZ = 160
CHUNK = 5
LIVE_S = 25


def real_volts(seconds):
    """(channels, samples) of S007's first run, over and over."""
    run = open_dataset("eegmmidb").recordings("S007")[0].raw.get_data(list(CHANNELS))[:, : 120 * RATE_HZ]
    return np.tile(run, seconds // 120 + 1)[:, : seconds * RATE_HZ]


def an_hour(decoder, folder):
    raw = mne.io.RawArray(real_volts(3600), mne.create_info(list(CHANNELS), RATE_HZ, "eeg"))
    raw.save(folder / "hour_raw.fif")
    started_s = time.perf_counter()
    open_replay(folder / "hour_raw.fif", decoder, continuous=True, out=folder / "hour").run()
    ours_s = time.perf_counter() - started_s

    filtered = raw.filter(8, 30, method="iir", phase="forward").get_data()
    windows = np.lib.stride_tricks.sliding_window_view(filtered, 2 * RATE_HZ, axis=1)[:, ::10].swapaxes(0, 1)
    pipeline = make_pipeline(Covariances("oas"), TangentSpace(), LogisticRegression())
    pipeline.fit(windows[:2000:50], np.arange(40) % 2)
    started_s = time.perf_counter()
    for window in windows[:2000]:
        pipeline.predict_proba(window[None])
    peer_s = (time.perf_counter() - started_s) * len(windows) / 2000
    print(f"An hour at 16 windows a second: {ours_s:.1f} s against {peer_s:.0f} s; {peer_s / ours_s:.1f}x", flush=True)


def send(samples_uv):
    outlet = Outlet("sliding", "EEG", len(CHANNELS), RATE_HZ, labels=CHANNELS, unit="microvolts").open()
    outlet.wait_for_consumers(120)
    zero_s = pylsl.local_clock()
    for first in range(0, len(samples_uv), CHUNK):
        last_s = zero_s + (first + CHUNK - 1) / RATE_HZ
        time.sleep(max(0, last_s - pylsl.local_clock()))
        outlet.push_chunk(samples_uv[first : first + CHUNK], last_s)


def live(name, decoder, folder):
    samples_uv = np.ascontiguousarray(1e6 * real_volts(2 * LIVE_S).T, np.float32)
    sender = multiprocessing.get_context("spawn").Process(target=send, args=(samples_uv,), daemon=True)
    sender.start()
    runner = open_live(decoder, Setup(stream="sliding"), continuous=True, out=folder / f"live-{name}")
    moments = []
    cpu_s = time.process_time()
    runner.run(duration_s=LIVE_S, on_moment=moments.append)
    share = (time.process_time() - cpu_s) / LIVE_S
    sender.terminate()
    windows_hz = 16 / runner.use.continuous.ticks
    n_late = sum(moment.late for moment in moments)
    print(f"{name}, live: {windows_hz:g} windows a second, {n_late} skipped, {share:.1%} of a core", flush=True)


if __name__ == "__main__":
    mne.set_log_level("error")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        design = Design(model="riemann", channels="s22")
        riemann = train(design, "eegmmidb", subjects=["1", "2", "3", "4"], cv=2, out=folder / "run") / "final"
        an_hour(riemann, folder)
        live("riemann", riemann, folder)
        untrained("reve-base").save(folder / "reve")
        live("reve-base", folder / "reve", folder)
