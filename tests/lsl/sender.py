"""A stand-in for a headset's program, in a process of its own: real liblsl outlets that follow a script."""

import pickle
import subprocess
import sys
import time
from dataclasses import dataclass, field

import numpy as np
import pylsl


@dataclass
class Outlet:
    name: str
    kind: str
    n_channels: int = 1
    rate_hz: float = 0.0
    dtype: str = "float32"
    source_id: str = ""
    labels: list = field(default_factory=list)
    unit: str = ""
    awaited: bool = True

    def open(self):
        info = pylsl.StreamInfo(self.name, self.kind, self.n_channels, self.rate_hz, self.dtype, self.source_id)
        channels = info.desc().append_child("channels")
        for label in self.labels:
            channel = channels.append_child("channel")
            for key, value in ("label", label), ("unit", self.unit), ("type", self.kind):
                channel.append_child_value(key, value)
        return pylsl.StreamOutlet(info)


@dataclass
class Script:
    """`steps` are (time, outlet, samples, stamps) in seconds from the start, which waits for the consumers.

    Samples of None close the outlet, and an `Outlet` replaces it. `epochs` gives outlets a clock of their own.
    """

    outlets: dict
    steps: list
    epochs: dict = field(default_factory=dict)

    def start(self):
        process = subprocess.Popen([sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        with process.stdin as pipe:
            pickle.dump(self, pipe)
        with process.stdout as pipe:
            assert pipe.readline().strip() == b"open"
        return process

    def play(self):
        outlets = {key: outlet.open() for key, outlet in self.outlets.items()}
        print("open", flush=True)
        for key, outlet in self.outlets.items():
            while outlet.awaited and not outlets[key].wait_for_consumers(0.01):
                pass
        zero_s = pylsl.local_clock()
        for time_s, key, samples, stamps_s in sorted(self.steps, key=lambda step: step[0]):
            time.sleep(max(0.0, zero_s + time_s - pylsl.local_clock()))
            if samples is None:
                del outlets[key]
            elif hasattr(samples, "open"):
                outlets[key] = samples.open()
            else:
                outlets[key].push_chunk(samples, (self.epochs.get(key, zero_s) + np.asarray(stamps_s)).tolist())
        time.sleep(600)


def chunks(samples, rate_hz, size, stamps_s=None, key="eeg"):
    """Each chunk is sent when its last sample has been taken."""
    times_s = np.arange(len(samples)) / rate_hz
    stamps_s = times_s if stamps_s is None else stamps_s
    parts = [slice(first, first + size) for first in range(0, len(samples), size)]
    return [(times_s[part][-1], key, np.ascontiguousarray(samples[part]), stamps_s[part]) for part in parts]


def marks(markers, delay_s=0.0, key="markers"):
    return [(max(0.0, time_s + delay_s), key, [[marker]], [time_s]) for time_s, marker in markers]


if __name__ == "__main__":
    sys.path.insert(0, __file__.rsplit("tests", 1)[0])
    pickle.load(sys.stdin.buffer).play()
