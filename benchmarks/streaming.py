"""64 channels at 1,000 Hz: `python -m benchmarks.streaming soak [MINUTES [CUE_S]] | core [HOURS] | xdf [MINUTES]`.

`soak` runs a session over LSL, `core` feeds the core alone, and `xdf` gives the memory that `inspect` takes for a file.
"""

import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import mne
import numpy as np
import psutil
import pylsl

from bci_models import riemann
from bci_offline.inspection import inspect
from bci_stream.decoder.card import Decoder
from bci_stream.decoder.design import Design
from bci_stream.dsp.events import Chunk, Cue, Start
from bci_stream.dsp.setup import Setup
from bci_stream.session.core import Session, Use
from bci_stream.session.opening import open_live
from bci_stream.source import xdf
from bci_stream.source.columns import Column
from tests.lsl.sender import Outlet

os.environ.setdefault("LSLAPICFG", str(Path(__file__).parent.parent / "bci_stream/lsl/loopback.cfg"))
RATE_HZ = 1000
CHUNK = 10
CUE_EVERY_S = 5
START = Start("soak", tuple(mne.channels.make_standard_montage("biosemi64").ch_names), RATE_HZ, 50.0)
NOISE_UV = np.random.default_rng(0).normal(0, 20, (7 * RATE_HZ, 64)).astype(np.float32)


def decoder():
    """A cheap model on the window that the networks read: all 64 channels for 4 s, not aligned."""
    card = Design(model="riemann", window_s=(0, 4)).card(START, (8, 30))
    card = card.model_copy(update={"preprocessing": card.preprocessing.model_copy(update={"aligned": False})})
    vectors = riemann.tangent_vectors(NOISE_UV.T.reshape(64, 10, -1).swapaxes(0, 1))
    return Decoder(card, riemann.fit(vectors, np.arange(10) % 2))


def send(seconds, cue_every_s):
    eeg = Outlet("soak", "EEG", 64, RATE_HZ, labels=START.channels, unit="microvolts").open()
    cues = Outlet("soak cues", "Markers", dtype="string").open()
    eeg.wait_for_consumers(60)
    zero_s = pylsl.local_clock()
    for first in range(0, (seconds + 30) * RATE_HZ, CHUNK):
        last_s = zero_s + (first + CHUNK - 1) / RATE_HZ
        time.sleep(max(0, last_s - pylsl.local_clock()))
        eeg.push_chunk(NOISE_UV[first % len(NOISE_UV) :][:CHUNK], last_s)
        if first % round(cue_every_s * RATE_HZ) == 0 and first < seconds * RATE_HZ:
            cues.push_sample(["left"], zero_s + first / RATE_HZ)


def soak(minutes=30, cue_every_s=CUE_EVERY_S):
    seconds = round(60 * minutes)
    process = psutil.Process()
    megabytes = []
    multiprocessing.get_context("spawn").Process(target=send, args=(seconds, cue_every_s), daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        decoder().save(Path(scratch, "decoder"))
        live = open_live(Path(scratch, "decoder"), Setup(stream="soak", markers="soak cues"), out=Path(scratch, "out"))
        cpu_s = time.process_time()
        wall_s = time.perf_counter()
        summary = live.run(lambda _: megabytes.append(process.memory_info().rss / 1e6), duration_s=seconds + 5)
        share = (time.process_time() - cpu_s) / (time.perf_counter() - wall_s)
    latencies = [d.latency for d in live.results.decisions if d.latency]
    ours_ms = np.percentile([each.prepare_ms + each.queue_ms for each in latencies], [50, 99])
    print(
        f"{summary['n_decided']} of {np.ceil(seconds / cue_every_s):.0f} cues decided; abstentions"
        f" {summary['abstentions']}"
    )
    print(f"memory {megabytes[len(megabytes) // 10]:.0f} MB after a tenth, {megabytes[-1]:.0f} MB at the end")
    print(f"apart from inference: median {ours_ms[0]:.2f} ms, p99 {ours_ms[1]:.2f} ms; {share:.1%} of a core")


def core(hours=8):
    session = Session(Use.of(decoder()))
    reasons = Counter()
    megabytes = []
    session.feed(START)
    started_s = time.perf_counter()
    for second in range(round(hours * 3600)):
        events = [] if second % CUE_EVERY_S else [Cue(second, second, "left")]
        events += [Chunk(NOISE_UV[second % 7 * RATE_HZ :][:RATE_HZ], second + np.arange(RATE_HZ) / RATE_HZ)]
        reasons.update(str(d.reason or "decided") for event in events for d in session.feed(event))
        if second % 60 == 59:
            megabytes.append(psutil.Process().memory_info().rss / 1e6)
    speed = hours * 3600 / (time.perf_counter() - started_s)
    print(f"{dict(reasons)} at {speed:.0f} times real time; memory {megabytes[4]:.0f} MB, then {megabytes[-1]:.0f} MB")


def long_xdf(minutes=120):
    eeg = xdf.StreamChunks(1)
    cues = xdf.StreamChunks(2)
    columns = [Column(name, "EEG", "uV") for name in START.channels]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "long.xdf")
        with path.open("wb") as file:
            file.write(xdf.file_header() + eeg.header("long", "EEG", columns, RATE_HZ, "float32"))
            file.write(cues.header("cues", "Markers", [Column()], 0, "string"))
            for first in range(0, round(60 * minutes * RATE_HZ), 25):  # the chunks of a session's recording
                file.write(eeg.samples(NOISE_UV[first % len(NOISE_UV) :][:25], (first + np.arange(25)) / RATE_HZ))
                if first % (CUE_EVERY_S * RATE_HZ) == 0:
                    file.write(cues.text("left", first / RATE_HZ))
        usable = inspect(str(path))["usable"]
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{path.stat().st_size / 1e6:.0f} MB of XDF, {usable} usable trials: peak memory {peak_mb:.0f} MB")


if __name__ == "__main__":
    {"soak": soak, "core": core, "xdf": long_xdf}[sys.argv[1]](*map(float, sys.argv[2:]))
