"""Us beside the peer, turn about: `PEER_PYTHON [ROUNDS [WORD...]]`. Words pick rows. Any GPU is used."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from bci_models.devices import choose_device
from bci_models.engines import start_engine
from bci_stream.dsp.channels import positions_m
from benchmarks.networks import untrained
from benchmarks.versus.common import CHANNELS, CUE_EVERY_S, STREAM

os.environ.setdefault("LSLAPICFG", str(Path(__file__).parents[2] / "bci_stream/lsl/loopback.cfg"))
WINDOWS = [f"window {model}" for model in ("reve-base 22", "reve-base 64", "labram-base 22", "eegnet 22")]
CPU_EPOCHS = ["epoch reve-base 16", "epoch reve-base 16 autocast", "epoch labram-base 64", "epoch eegnet 810"]
GPU_EPOCHS = ["epoch reve-base 810", "epoch labram-base 810", "epoch eegnet 810"]


def send():
    """Sends 128 Hz in chunks of 4 for ever, with the cues in a trigger channel."""
    import pylsl

    info = pylsl.StreamInfo(STREAM, "EEG", 23, 128, pylsl.cf_float32, STREAM)
    info.set_channel_labels([*CHANNELS[22], "STI"])
    info.set_channel_types(["eeg"] * 22 + ["stim"])
    info.set_channel_units(["microvolts"] * 23)
    outlet = pylsl.StreamOutlet(info)
    random = np.random.default_rng(0)
    sample = round(pylsl.local_clock() * 32) * 4
    while True:
        time.sleep(max(0, (sample + 3) / 128 - pylsl.local_clock()))
        chunk = random.normal(0, 20, (4, 23)).astype(np.float32)
        chunk[:, 22] = 0
        if sample % (128 * CUE_EVERY_S) == 0:
            chunk[0, 22] = 769
        outlet.push_chunk(chunk, (sample + 3) / 128)
        sample += 4


def start_stream(folder):
    """Saves a decoder there, warms the cache with it, and starts the sender."""
    decoder = untrained("reve-base")
    decoder.save(folder)
    start_engine(decoder.card.architecture, decoder.tensors)
    threading.Thread(target=send, daemon=True).start()


def measure(python, side, work, decoder):
    """One side's figures for one row, from a process of its own."""
    arguments = work.split()
    if work == "stream":
        arguments += [decoder, str(time.time())]
    output = subprocess.run([python, "-m", f"benchmarks.versus.{side}", *arguments], stdout=subprocess.PIPE, check=True)
    return json.loads(output.stdout.splitlines()[-1])


def compare(work, peer, rounds, folder):
    """Prints each figure of a row: ours, the peer's, and the median and range of the rounds' ratios."""
    sides = (sys.executable, "ours"), (peer, "peer")
    pairs = [[measure(*side, work, folder) for side in sides] for _ in range(rounds)]
    for unit in pairs[0][0]:
        ours, theirs = np.array([[each[unit] for each in pair] for pair in pairs]).T
        ratios = theirs / ours
        print(
            f"{work}: {np.median(ours):.4g} against {np.median(theirs):.4g} {unit}; {np.median(ratios):.2f}x"
            f" ({ratios.min():.2f} to {ratios.max():.2f})",
            flush=True,
        )


def main(peer, rounds="3", *words):
    epochs = CPU_EPOCHS if choose_device() == "cpu" else GPU_EPOCHS
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["REVE_POSITIONS_PATH"] = scratch  # braindecode would download them
        positions = dict(zip(CHANNELS[64], positions_m(CHANNELS[64]), strict=True))
        Path(scratch, "reve_positions.json").write_text(json.dumps(positions))
        for work in *WINDOWS, *epochs, "head 10 10", "stream":
            if words and not any(word in work for word in words):
                continue
            if work == "stream":
                start_stream(Path(scratch))
            compare(work, peer, int(rounds), scratch)


if __name__ == "__main__":
    main(*sys.argv[1:])
