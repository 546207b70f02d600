"""How the workers of a study share a host."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pandas as pd

from bci_offline import run_study
from tests.offline.cohorts import write_cohort

WORKER = """
from bci_offline.studies import workers
workers.gpu_count = lambda: 2
print(*(workers.choose_worker_device(device) for device in ("auto", "cuda", "cuda:1", "cpu")), flush=True)
input()
"""


def test_worker_processes_on_one_host_spread_over_its_gpus():
    with ExitStack() as stack:
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        processes = [stack.enter_context(subprocess.Popen([sys.executable, "-c", WORKER], **options)) for _ in range(2)]
        devices = sorted(process.stdout.readline().split() for process in processes)
    assert devices == [["cuda:0", "cuda:0", "cuda:1", "cpu"], ["cuda:1", "cuda:1", "cuda:1", "cpu"]]


def test_dask_worker_with_several_threads_gives_the_serial_results(tmp_path, monkeypatch):
    from distributed import LocalCluster

    cohort = write_cohort(tmp_path / "cohort", "erd", 0, n_subjects=4, n_trials=16)
    study = tmp_path / "mine.toml"
    study.write_text(f"[[analysis]]\nname = 'mine'\ndataset = '{cohort}'\nmodel = 'eegnet'\ncv = 4\nepochs = 6")

    def compute_predictions(directory, **options):
        (tmp_path / directory).mkdir()
        monkeypatch.chdir(tmp_path / directory)
        run_study(study, device="cpu", **options)
        return pd.read_csv(next(Path("runs/cells").glob("*/predictions.csv")))

    expected = compute_predictions("serial", jobs=1)
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=4, processes=False, **options) as cluster:
        pd.testing.assert_frame_equal(compute_predictions("cluster", cluster=cluster.scheduler_address), expected)
