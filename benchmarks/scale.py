"""How reading and the commands scale: `python -m benchmarks.scale [readers] [markers] [memory] [commands] [cohort]`."""

import contextlib
import io
import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import psutil
import pyxdf

from bci_models.base import UserError
from bci_stream.decoder.design import Design
from bci_stream.recordings.cohort import cut_epochs
from bci_stream.recordings.datasets import open_dataset
from tests.offline.cohorts import write_cohort
from tests.recordings import test_files as formats
from tests.recordings import writers

ROUNDS = 3
LONG_MINUTES = [int(minutes) for minutes in os.environ.get("MINUTES", "12,120").split(",")]


@contextlib.contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield


def seconds(work):
    started_s = time.perf_counter()
    work()
    return time.perf_counter() - started_s


def run(line):
    """A command's seconds, and its peak memory in MB. That is sampled, as a child inherits its parent's peak."""
    name, *args = line.split()
    started_s = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen([Path(sys.executable).with_name(name), *args], stdout=log, stderr=log)
        peak_bytes = 0
        while process.poll() is None:
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            time.sleep(0.01)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{line} failed:\n{log.read().decode()}")
    return time.perf_counter() - started_s, peak_bytes / 1e6


def cues(minutes):
    onsets_s = np.arange(4, 60 * minutes - 8, 8)
    return list(zip(onsets_s.tolist(), np.resize(["left", "right"], len(onsets_s)).tolist(), strict=True))


def read_all(path, setup):
    """Opening a recording leaves its samples on the disk, and the libraries load theirs."""
    formats.read(path, **setup).raw.get_data()


def readers():
    """Each reader beside its bare library, on 8 channels at 160 Hz."""
    bare_mne = partial(mne.io.read_raw, preload=True)
    kinds = dict.fromkeys(("r.edf", "r_raw.fif", "r.vhdr", "r.set"), (formats.save_standard, bare_mne))
    kinds["r.xdf"] = (formats.save_xdf, pyxdf.load_xdf)
    kinds["r.csv"] = (formats.save_table, pd.read_csv)
    kinds["r.txt"] = (formats.save_openbci, partial(pd.read_csv, comment="%"))
    kinds["e.csv"] = (formats.save_emotiv, partial(pd.read_csv, skiprows=1))
    for name, (save, bare) in kinds.items():
        line = f"{name:10}"
        for minutes in 10, 100:
            samples_uv = np.random.default_rng(minutes).normal(0, 20, (8, 160 * 60 * minutes))
            with scratch(), contextlib.redirect_stderr(io.StringIO()):
                path, setup = save(writers.made_raw(samples_uv, formats.NAMES, cues(minutes)), name)
                works = (partial(read_all, path, setup), partial(bare, path))
                ours_s, bare_s = np.median([[seconds(work) for work in works] for _ in range(ROUNDS)], axis=0)
            line += f"{minutes:5} min: {ours_s:5.2f} s, {ours_s / bare_s:4.1f}x the library's"
        print(line, flush=True)


def refuse(path):
    try:
        formats.read(path)
    except UserError as error:
        if "markers" in str(error):
            return
    sys.exit(f"{path} was not refused for its markers.")


def markers():
    """Refusing a million and one markers, from a table of events, a table's column and a trigger channel."""
    n = 1_000_001
    with scratch():
        writers.write_edf("r.edf", notes=None)
        pd.DataFrame({"onset": np.linspace(0, 39, n), "label": "left"}).to_csv("r_events.csv", index=False)
        eeg = np.random.default_rng(0).normal(0, 20, (2, n + 100)).round()
        codes = 1 + np.arange(n + 100) % 2
        table = pd.DataFrame({"time": np.arange(n + 100) / 160, "C3": eeg[0], "C4": eeg[1], "marker": codes})
        table.to_csv("t.csv", index=False)
        writers.write_brainvision("b.vhdr", (), [*eeg, codes], ["C3", "C4", "Trigger"], cues=())
        for path in "r.edf", "t.csv", "b.vhdr":
            print(f"A million and one markers with {path}: refused in {seconds(partial(refuse, path)):.1f} s")


def write_long(name, minutes, seed):
    """64 channels at 1 kHz in BrainVision's format, written a minute at a time."""
    names = mne.channels.make_standard_montage("biosemi64").ch_names
    writers.write_brainvision(name, (), np.zeros((64, 0)), names, cues=cues(minutes), rate=1000)
    minute = np.random.default_rng(seed).normal(0, 30, (60_000, 64)).astype("<i2")
    with Path(name).with_suffix(".eeg").open("ab") as file:
        for _ in range(minutes):
            minute.tofile(file)


def memory():
    """Replay and `inspect` of a long recording. MINUTES in the environment gives other lengths."""
    with scratch():
        Path("c").mkdir()
        for number in range(1, 5):
            write_long(f"c/sub-0{number}.vhdr", 2, number)
        run("bci-offline train --model riemann --channels s22 --dataset c --cv 2 --out r")
        for minutes in LONG_MINUTES:
            write_long("long.vhdr", minutes, 0)
            for line in (
                f"bci-replay long.vhdr --headless --decoder r --out s{minutes}",
                "bci-offline inspect long.vhdr",
            ):
                taken_s, peak_mb = run(line)
                print(
                    f"{minutes} min of 64 channels at 1 kHz: {line[:19]}: {peak_mb:.0f} MB, {taken_s:.0f} s", flush=True
                )


def commands():
    """Each command on a usual cohort, and on one ten times the size."""
    lines = (
        "bci-offline train --model riemann --dataset c --out r",
        "bci-offline audit r",
        "bci-replay c/P0 --headless --out s --decoder r",
        "bci-offline report s",
    )
    for n_trials in 45, 450:
        with scratch():
            write_cohort(Path("c"), "erd", 0, 10, n_trials)
            for line in lines:
                taken_s, peak_mb = run(line)
                name = " ".join(line.split()[:2])
                print(f"10 people, {n_trials} trials each: {name} {taken_s:.1f} s, {peak_mb:.0f} MB", flush=True)


def cohort():
    """Cutting as many files as the whole of EEGMMIDB has."""
    dataset = open_dataset("eegmmidb")
    subjects = np.resize(dataset.subjects(), 109).tolist()
    taken_s = sum(seconds(partial(cut_epochs, dataset, [subject], Design(model="eegnet"))) for subject in subjects)
    print(f"109 subjects' files cut, 64 channels: {taken_s:.0f} s")


if __name__ == "__main__":
    mne.set_log_level("error")
    for part in readers, markers, memory, commands, cohort:
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
