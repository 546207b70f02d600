"""The inputs and the measuring that both sides share."""

import time

import numpy as np
import psutil

_22 = "Fz FC3 FC1 FCz FC2 FC4 C5 C3 C1 Cz C2 C4 C6 CP3 CP1 CPz CP2 CP4 P1 Pz P2 POz"
_42 = (
    "FC5 FC6 CP5 CP6 Fp1 Fpz Fp2 AF7 AF3 AFz AF4 AF8 F7 F5 F3 F1 F2 F4 F6 F8 FT7 FT8 T7 T8 T9 T10 TP7 TP8 P7 P5 P3 P4 "
    "P6 P8 PO7 PO3 PO4 PO8 O1 Oz O2 Iz"
)
CHANNELS = {22: _22.split(), 64: f"{_22} {_42}".split()}
STREAM = "versus"
N_CUES = 3
CUE_EVERY_S = 6
N_EPOCHS = 4


def trials(n_trials, n_channels=22):
    """Windows of noise, and their labels."""
    windows = 0.3 * np.random.default_rng(0).standard_normal((n_trials, n_channels, 800), np.float32)
    return windows, np.arange(n_trials) % 2


def epoch_times(fit):
    """Times `fit(on_epoch)`. The first epoch includes building the network, and any recording of CUDA graphs."""
    stamps_s = [time.perf_counter()]
    fit(lambda *_: stamps_s.append(time.perf_counter()))
    first_ms, *later_ms = 1000 * np.diff(stamps_s)
    return {"ms an epoch": float(np.median(later_ms)), "ms to the end of the first": float(first_ms)}


def median_ms(work, repeats):
    """The median time of a call, after one to warm up."""
    times_s = []
    for _ in range(repeats + 1):
        started_s = time.perf_counter()
        work()
        times_s.append(time.perf_counter() - started_s)
    return 1000 * float(np.median(times_s[1:]))


class Meter:
    """Measures a stream, from when the model is ready. Cues come at multiples of `CUE_EVERY_S` on LSL's clock."""

    def __init__(self, launched_s):
        self.ready_s = time.time() - launched_s
        self.after_s = []

    def begin(self):
        self._cpu_s = time.process_time()
        self._wall_s = time.perf_counter()

    def decided(self, clock_s):
        self.after_s.append(clock_s % CUE_EVERY_S)

    def result(self):
        return {
            "s from onset to decision": float(np.median(self.after_s)),
            "% of a core": 100 * (time.process_time() - self._cpu_s) / (time.perf_counter() - self._wall_s),
            "s from start to ready": self.ready_s,
            "MB": psutil.Process().memory_info().rss / 1e6,
        }
