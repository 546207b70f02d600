"""`bci-live` as users run it: what it prints, records and publishes."""

import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import pyxdf

from bci_offline.training import train
from bci_stream.decoder.card import Decoder
from bci_stream.decoder.design import Design
from bci_stream.dsp.events import Reason
from bci_stream.recordings.datasets import open_dataset
from bci_stream.session.core import Session, Use
from tests.conftest import ROOT
from tests.lsl.conftest import assert_replays, rows
from tests.lsl.sender import Outlet, Script, chunks, marks

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


def live_process(*args, before=""):
    code = f"{before}\nfrom bci_stream.commands.live import main; main()"
    command = [sys.executable, "-c", code, "--headless", *map(str, args)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_live_agrees_with_replay_on_real_eeg_in_volts_reordered_offset_and_jittered(real_data, receive, tmp_path):
    from bci_models.catalog import Recipe

    design, subjects = Design(model="eegnet", channels="s22"), ["S001", "S002", "S003"]
    run = train(design, "eegmmidb", recipe=Recipe(epochs=3), cv="loso", fold=0, subjects=subjects, data=real_data)
    recording = open_dataset("eegmmidb", real_data).recordings("S001")[0]
    session = Session(Use.of(Decoder.load(run / "folds/0")))
    expected = [d for event in recording.events(["left", "right"]) for d in session.feed(event)][:3]
    random = np.random.default_rng(0)
    order = random.permutation(64)
    volts = recording.raw.get_data(stop=160 * 27).T[:, order] + 4200e-6
    stamps_s = np.arange(len(volts)) / 160 + random.uniform(-0.008, 0.008, len(volts))
    labels = [recording.raw.ch_names[index] for index in order]
    outlets = {
        "eeg": Outlet("real", "EEG", 64, 160, labels=labels),
        "markers": Outlet("cues", "Markers", dtype="string"),
    }
    steps = chunks(volts, 160, 10, stamps_s) + marks([(d.cue.time_s, d.cue.label) for d in expected])
    decisions = receive(Script(outlets, steps), decoder=run / "folds/0")
    assert [d.outcome for d in decisions] == [d.outcome for d in expected]
    for live, replayed in zip(decisions, expected, strict=True):
        assert live.probabilities == pytest.approx(replayed.probabilities, abs=1e-4)


@posix
def test_a_session_is_recorded_published_and_private(scene, send, quick_decoder, tmp_path):
    eeg = scene(onsets_s=(2.0, 3.0, 4.0))
    script = eeg.script()
    script.steps += marks([(1.0, "=1+1")])
    send(script)
    example = re.search(r"```python\n(import json\n.*?)```", (ROOT / "docs/outputs.md").read_text(), re.DOTALL)[1]
    with (
        subprocess.Popen([sys.executable, "-uc", example], stdout=subprocess.PIPE, text=True) as consumer,
        live_process("--decoder", quick_decoder, "--publish", "--duration", 6, "--out", "s", "--deadline", 5) as live,
    ):
        out, err = live.communicate()
        published = consumer.communicate(timeout=30)[0]
    assert live.returncode == 0, err
    assert "Unknown markers: 1 of '=1+1'" in out
    folder = tmp_path / "s"
    assert folder.stat().st_mode & 0o777 == 0o700
    assert [line.split()[0] for line in published.splitlines()] == [row["outcome"] for row in rows(folder)]
    assert len(rows(folder)) == 3
    streams = {stream["info"]["name"][0]: stream for stream in pyxdf.load_xdf(folder / "recording.xdf")[0]}
    recorded = streams["headset"]["time_series"]
    np.testing.assert_array_equal(recorded, eeg.samples_uv[: len(recorded)].astype(np.float32))
    assert len(recorded) > 5 * 128
    assert streams["cues"]["time_series"] == [["left"], ["right"], ["left"]]
    onsets_s = streams["cues"]["time_stamps"] - streams["headset"]["time_stamps"][0]
    assert onsets_s == pytest.approx([2, 3, 4], abs=0.005)
    assert json.loads((folder / "session.json").read_text())["format"] == 2
    assert_replays(folder, shutil.copy(folder / "recording.xdf", tmp_path / "moved.xdf"))


@posix
def test_a_killed_session_keeps_its_eeg_and_decisions_and_replays(scene, send, quick_decoder, tmp_path):
    send(scene(onsets_s=range(20)).script())
    with live_process("--decoder", quick_decoder, "--out", "s", "--deadline", 5) as live:
        printed = [live.stdout.readline() for _ in range(4)]
        live.kill()
    file = tmp_path / "s/recording.xdf"
    assert len(rows(file.parent)) >= len(printed) - 1
    assert len(pyxdf.load_xdf(file)[0][-1]["time_series"]) >= 2.75 * 128
    assert_replays(file.parent)
    with file.open("ab") as cut_short:
        cut_short.write(b"\x04\xff\x00\x00\x00\x03\x00\x04\x00\x00\x00\x01\x09\x08")
    assert_replays(file.parent)


@posix
def test_a_full_disk_ends_the_session_at_once(scene, send, quick_decoder, tmp_path):
    send(scene(1000, onsets_s=range(60)).script())
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (80_000, 80_000))"
    started_s = time.monotonic()
    with live_process("--decoder", quick_decoder, "--out", "s", "--deadline", 5, before=limit) as live:
        err = live.communicate()[1]
    assert live.returncode == 2
    assert "Is the disk full?" in err.splitlines()[-1]
    assert time.monotonic() - started_s < 50
    assert rows(tmp_path / "s")
    assert_replays(tmp_path / "s")


def test_with_no_stream_it_waits_and_mentions_the_firewall(cli, tmp_path):
    status, _, err = cli("bci-live", "--headless", "--duration", 1)
    assert status == 2
    assert re.search(r"Waiting for an EEG stream.*firewall", err)
    assert not (tmp_path / "runs").exists()


def test_check_shows_the_rate_the_mapping_and_the_quality(scene, send, cli, quick_decoder):
    eeg = scene(250, onsets_s=(9,))
    hum = 30 * np.sin(2 * np.pi * 50 * eeg.times_s)[:, None]
    script = eeg.script(np.column_stack([eeg.samples_uv + hum, 0 * hum]) * 1e-6, eeg.times_s * 1.004)
    script.outlets["eeg"] = Outlet("cap", "EEG", 4, 250, labels=["c3", "Cz", "C4", "T3"], unit="volts")
    send(script)
    status, out, _ = cli("bci-live", "--check", "--decoder", quick_decoder)
    assert status == 0
    for line in (
        "'paradigm'",
        r"249\.0\d Hz measured",
        "notch: 50 Hz",
        r"c3 +C3 +1e\+06 .* good",
        "T7 .* flat .not used",
        r"Usable trials: ([1-9]) of \1 ",
    ):
        assert re.search(line, out)


@pytest.mark.parametrize(("stated_hz", "gain", "advice"), [(200, 1, "give --rate 250."), (250, 150, "raw counts")])
def test_check_fails_and_says_why_when_no_trial_is_usable(stated_hz, gain, advice, scene, send, cli):
    eeg = scene(250, onsets_s=[30])
    script = eeg.script(eeg.samples_uv * gain)
    script.outlets["eeg"].rate_hz = stated_hz
    send(script)
    status, out, err = cli("bci-live", "--check")
    assert (status, "Usable trials: 0 of" in out) == (2, True)
    assert advice in err.splitlines()[-1]


def test_without_a_decoder_it_records_and_pausing_abstains(scene, receive):
    def pause_for_the_second(live):
        def decided(decision, add=live.results.add):
            add(decision)
            (live.pause if len(live.results.decisions) == 1 else live.resume)()

        live.results.add = decided

    decisions = receive(scene(onsets_s=(0.0, 2.0, 4.0)).script(), decoder=None, prepare=pause_for_the_second)
    assert [d.reason for d in decisions] == [Reason.NO_DECODER, Reason.PAUSED, Reason.NO_DECODER]


def test_a_band_above_nyquist_is_capped_and_recorded(sim_data, scene, receive):
    design = Design(model="riemann", channels="c", window_s=(0.25, 0.75), band_hz=(8, 60))
    receive(scene(100).script(), 1, decoder=train(design, "sim", cv="2", data=sim_data), mains_hz=60)
    summary = json.loads(Path(receive.live.results.folder, "summary.json").read_text())
    assert (summary["band_hz"], summary["band_capped"], summary["mains_hz"]) == ([8, 47.5], True, 60)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--events", "up=1"], "CLASS=MARKER"),
        (["--events", "left=1,right=1"], "two classes"),
        (["--mains", "55"], "0, 50 or 60"),
        (["--out", "."], "nothing is overwritten"),
    ],
)
def test_a_mistake_is_refused_before_any_waiting(options, message, cli):
    Path("precious").touch()
    status, _, err = cli("bci-live", "--headless", *options)
    assert (status, len(err.splitlines())) == (2, 1)
    assert message in err
