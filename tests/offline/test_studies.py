import json
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bci_models.base import UserError
from bci_models.catalog import Recipe
from bci_offline.asr import clean
from bci_offline.comparison import compare
from bci_offline.studies import results, workers
from bci_offline.studies.grid import Overrides, entries, read_study
from bci_offline.studies.running import Work
from bci_offline.studies.study import run_study
from bci_offline.summary import Summary
from bci_offline.training import train
from bci_stream.decoder.card import Decoder
from bci_stream.decoder.design import Design
from bci_stream.recordings.datasets import open_dataset
from tests.offline.cohorts import write_cohort

OWN = """
from torch import nn

def tiny(n_channels, n_samples, n_classes):
    return nn.Sequential(nn.AvgPool1d(100), nn.Flatten(), nn.Linear(n_channels * (n_samples // 100), n_classes))
"""


@pytest.fixture
def cohort(tmp_path):
    return str(write_cohort(tmp_path / "cohort", "erd", 0, n_subjects=4, n_trials=16))


def study_file(cohort, model="riemann", more=""):
    text = f"[[analysis]]\nname = 'mine'\ndataset = '{cohort}'\nmodel = '{model}'\ncv = 4\n{more}"
    Path("mine.toml").write_text(text)
    return "mine.toml"


def fitted_at():
    return {path: path.stat().st_mtime_ns for path in Path("runs/cells").glob("**/decoder.json")}


def test_the_paper_study_runs_on_another_dataset_and_model(cli, sim_data, real_data):
    for subject in "ID01", "ID03", "ID05":
        for file in (sim_data / "sim" / subject).glob("**/*"):
            if file.name.startswith(("Run1", "Info")) and "Session2" not in file.parts:
                (target := Path("data") / file.relative_to(sim_data)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, target)
    shutil.copytree(real_data / "eegmmidb/S008", "data/eegmmidb/S008")
    Path("three.toml").write_text("include = ['loso', 'channels', 'windows']")
    options = "--dataset", "sim", "--model", "riemann", "--data", "data", "--jobs", 1
    status, _, err = cli("bci-offline", "study", "three.toml", *options, "--dry-run")
    assert (status, err.count("3 folds to fit"), Path("runs").exists()) == (0, 7, False)
    assert cli("bci-offline", "study", "three.toml", *options, "--out", "s")[0] == 0
    assert len(list(Path("runs/cells").iterdir())) == 7
    table = pd.read_csv("s/channels.csv")
    assert table["channels"].tolist() == ["s22", "fc+c", "c"]
    assert table["difference"][2] == pytest.approx(table["accuracy"][2] - table["accuracy"][0])
    assert "paper" not in table
    report = Path("s/report.html").read_text(encoding="utf-8")
    assert all(f"figure {n}" in report for n in range(1, 7))
    assert "SIMULATED DATA" in report


def test_a_dry_run_gives_each_fix_once_and_no_time_for_what_cannot_run(cli):
    _, _, err = cli("bci-offline", "study", "channels", "--model", "riemann", "--data", "nowhere", "--dry-run")
    assert (err.count("can't run: UET175 is not in"), err.count("Download it")) == (3, 1)
    assert "whose time is not known: 3." in err
    assert "should take" not in err


def test_the_papers_figures_stand_only_beside_the_same_experiment():
    def shown(given, whole=True):
        target = Summary.model_construct(simulated=False, dataset="uet175", subjects=range(30))
        return [
            results._paper(
                entry,
                Work(entry.cell, is_papers_cohort=whole),
                "padded" if entry.analysis.evaluate_on else None,
                target,
            )
            for entry in entries(read_study("paper"), given)
        ]

    assert set(shown(Overrides())) == set(results.PAPER.values())
    for given in Overrides(weights="random"), Overrides(epochs=3), Overrides(model="eegnet"):
        assert not any(shown(given))
    assert not any(shown(Overrides(), whole=False))


def test_finished_folds_are_kept_and_changes_are_never_served_from_the_cache(cohort, tmp_path, monkeypatch):
    name, fit = study_file(cohort, more="seed = [1, 2]"), workers.fit
    with monkeypatch.context() as patch:
        patch.setattr(
            workers, "fit", lambda *args: 1 / 0 if args[3].fold == 2 and args[0].recipe.seed == 1 else fit(*args)
        )
        with pytest.raises(UserError, match=r"1 of 2 cells failed.*Fold 2"):
            run_study(name, jobs=1)
    first = fitted_at()
    assert len(first) == 7
    assert "seed_sd" in pd.read_csv(run_study(name, jobs=1) / "mine.csv")
    assert first.items() < fitted_at().items()
    (write_cohort(tmp_path / "other", "erd", 50, 1, 16) / "P0/run_raw.fif").replace(Path(cohort, "P0/run_raw.fif"))
    run_study(name, jobs=1)
    assert len(fitted_at()) == 16


def test_processes_and_a_cluster_that_loses_a_worker_give_the_serial_results(cohort, tmp_path, monkeypatch):
    from distributed import Client, LocalCluster

    name = str(Path(study_file(cohort, "eegnet", "epochs = 40\nchannels = 'C3,C4'")).absolute())

    def predictions(where, **options):
        (tmp_path / where).mkdir()
        monkeypatch.chdir(tmp_path / where)
        run_study(name, **options)
        return pd.read_csv(next(Path("runs/cells").glob("*/predictions.csv")))

    def kill_one_midway():
        while not list(tmp_path.glob("cluster/runs/cells/*/folds/*/checkpoint.pt")):
            time.sleep(0.01)
        busy = [address for address, keys in client.processing().items() if keys]
        killed.append(client.run(lambda: __import__("os").getpid(), workers=busy[:1])[busy[0]])
        next(process for process in processes if process.pid == killed[0]).kill()

    serial, killed = predictions("serial", jobs=1), []
    pd.testing.assert_frame_equal(predictions("processes", jobs=2), serial)
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=0, **local) as cluster, Client(cluster) as client:
        command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            cluster.scheduler_address,
            "--host",
            "127.0.0.1",
        ]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        processes = [subprocess.Popen(command) for _ in range(2)]
        try:
            client.wait_for_workers(2)
            threading.Thread(target=kill_one_midway, daemon=True).start()
            pd.testing.assert_frame_equal(predictions("cluster", cluster=cluster.scheduler_address), serial)
        finally:
            for process in processes:
                process.kill()
                process.wait()
    assert killed


def test_transfer_pads_missing_electrodes_and_also_uses_the_native_montage(cli, sim_run, sim_data, cohort):
    assert cli("bci-offline", "evaluate", sim_run, "--dataset", cohort, "--out", "e")[0] == 0
    summary = json.loads(Path("e/summary.json").read_text())
    assert (len(summary["missing_channels"]), summary["n_trials"], summary["simulated"]) == (14, 64, True)
    assert summary["montages"]["native"]["accuracy"] > 0.6
    assert "every subject" in cli("bci-offline", "evaluate", sim_run, "--dataset", "sim", "--data", sim_data)[2]
    name = study_file(cohort, more="evaluate_on = 'sim'")
    table = pd.read_csv(run_study(name, Overrides(data=sim_data), jobs=1) / "mine.csv")
    assert table["all_trials"].notna().all()
    evaluations = sorted(Path("runs").glob("*/mine-0")) * 2
    summary = Summary.read(evaluations[0])
    assert compare(*evaluations).n_trials[0] == summary.n_trials < summary.all_trials.n_trials
    assert compare(*evaluations).accuracy[0] == pytest.approx(summary.accuracy)
    assert len(pd.read_csv(evaluations[0] / "rejected.csv")) == summary.all_trials.n_trials - summary.n_trials


def test_a_study_of_one_person_is_tested_over_their_trials_and_not_over_their_folds(cohort):
    name = study_file(f"{cohort}/P0", "csp", "channels = ['Fz,Pz', 'C3,C4']\ncompare = 'channels'")
    table = pd.read_csv(run_study(name, Overrides(), jobs=1) / "mine.csv")
    expected = compare(*(Path("runs/cells", run) for run in table.runs)).loc[1]
    assert (table.difference[1], table.p[1]) == pytest.approx((expected.difference, expected.p))
    assert expected.p < 1
    assert "low" not in table


def test_asr_removes_a_burst_and_a_dead_channel_and_its_decoder_is_for_offline_use(cli, real_data, cohort):
    recording = open_dataset("eegmmidb", real_data).recordings("S007")[0]
    raw = recording.raw.pick(range(21)).crop(0, 60).load_data(verbose="error")
    truth = raw.get_data()
    raw[3, :], raw[:8, 4000:4080] = 0, truth[:8, 4000:4080] + 2e-3 * np.sin(np.arange(80))
    cleaned = clean(recording).raw.get_data()
    assert np.abs(cleaned[:, 4000:4080]).max() < 5e-4
    assert np.corrcoef(np.diff(cleaned[3]), np.diff(truth[3]))[0, 1] > 0.6
    run = train(Design(model="riemann", asr=True), cohort, cv="2")
    assert Decoder.load(run / "final").card.preprocessing.scale_uv == 40
    assert "offline comparison" in cli("bci-replay", Path(cohort, "P0"), "--decoder", run)[2]


def test_a_researchers_own_network_trains_and_replays(cli, cohort, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_nets.py").write_text(OWN)
    run = train(Design(model="my_nets:tiny"), cohort, cv="2", recipe=Recipe(epochs=1))
    assert cli("bci-replay", Path(cohort, "P0"), "--decoder", run)[0] == 0


def test_full_fine_tuning_changes_the_backbone_afresh_in_each_fold(cohort, small_reve):
    design = Design(model="reve-base", weights=str(small_reve), mode="full", channels="C3,C4")
    whole, alone = (
        train(design, cohort, cv="2", recipe=Recipe(epochs=1), fold=fold, out=Path(f"r{fold}")) for fold in (None, 1)
    )
    first, second, again = (
        Decoder.load(path).tensors["backbone.cls_query_token"]
        for path in (whole / "folds/0", whole / "folds/1", alone / "folds/1")
    )
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(second, again)


def test_analyses_that_share_a_table_keep_their_own_rows(sim_data):
    block = "[[analysis]]\nname = 'both'\ndataset = 'sim'\nmodel = 'riemann'\ncv = 2\n"
    Path("two.toml").write_text(block + block + "classes = ['left', 'left_foot']")
    folder = run_study("two.toml", Overrides(data=sim_data, subjects=("1", "3")), jobs=1)
    assert pd.read_csv(folder / "both.csv")["classes"].tolist() == ["left,right", "left,left_foot"]
