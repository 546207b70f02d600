"""Each supported source, with what is awkward about it."""

import subprocess
import sys

import mne
import numpy as np
import pytest

from bci_models.base import UserError
from bci_stream.dsp.events import Reason
from tests.lsl.conftest import MOTOR, rows
from tests.lsl.sender import Outlet, Script, chunks, marks


def test_emotiv(scene, receive, send):
    eeg = scene(onsets_s=(0.5, 1.5, 2.5, 3.5))
    count = np.arange(len(eeg.samples_uv))
    interpolated = count == 4 * 128
    columns = [1.8e9 + eeg.times_s, count % 128, interpolated, eeg.samples_uv + 4200, 0 * count, eeg.triggers(4, 3)]
    labels = ["Timestamp", "Counter", "Interpolate", *MOTOR, "HardwareMarker", "Markers"]

    def headset(serial, steps):
        return Script({"eeg": Outlet("EmotivDataStream-EEG", "EEG", 8, 128, "double64", serial, labels)}, steps)

    send(headset("ours", chunks(np.column_stack(columns), 128, 256)))
    send(headset("next door", []))
    with pytest.raises(UserError, match=r"2 EEG streams.*next door.*ours.*--stream"):
        receive(None, stream="EmotivDataStream-EEG")
    *clean, made_up = receive(None, 4, stream="ours", events="left=4,right=3")
    assert made_up.reason == Reason.LOST_SAMPLES
    eeg.cues, eeg.p_left = eeg.cues[:3], eeg.p_left[:3]
    eeg.check(clean)


def test_three_column_markers_a_counter_from_one_a_wrong_rate_and_a_preset_that_is_not_needed(scene, receive):
    eeg = scene(onsets_s=(0.5, 1.5, 2.5))
    samples = np.column_stack([eeg.samples_uv, eeg.noise(5), np.arange(len(eeg.times_s)) % 255 + 1])
    labels = [*MOTOR, "Fp1", "Fp2", "O1", "O2", "Pz", "Counter"]
    about = ["MarkerTime", "MarkerValue", "CurrentTime"]
    outlets = {
        "eeg": Outlet("cap", "EEG", 9, 256, labels=labels),
        "markers": Outlet("EmotivDataStream-Markers", "Markers", 3, 0, "double64", labels=about),
    }
    steps = [(t, "markers", [[1.7e9, 769 + (label == "right"), 1.7e9]], [t]) for t, label in eeg.cues]
    eeg.check(receive(Script(outlets, chunks(samples, 128, 8) + steps), headset="openbci", rate_hz=128))


def test_openbci(scene, receive, send):
    eeg = scene(125, onsets_s=(0.4, 1.2, 2.0))
    railed = np.full((len(eeg.samples_uv), 5), -187_500.0)
    uneven_s = eeg.times_s + np.random.default_rng(0).uniform(-0.01, 0.01, len(railed))
    steps = chunks(np.hstack([railed, eeg.samples_uv]), 125, 5, uneven_s)
    steps += chunks(eeg.triggers(1, 2, held=3)[:, None], 125, 5, key="markers")
    script = Script({"eeg": Outlet("obci_eeg1", "EEG", 8, 125), "markers": Outlet("obci", "Marker", 1, 125)}, steps)
    process = send(script)
    with pytest.raises(UserError, match=r"doesn't name its electrodes.*--channel-names.*--headset"):
        receive(None)
    process.kill()
    eeg.check(receive(script, channel_names="Fp1,Fp2,O1,O2,T3,c3,cz,c4", events="left=1,right=2"))


def test_unicorn(scene, receive):
    eeg = scene(250, onsets_s=(0.2, 1.0, 2.0, 3.0, 4.0))
    samples = eeg.noise(17)
    samples[:, 1:4] = eeg.samples_uv + 120_000
    samples[:, 15], samples[:, 16] = np.arange(len(samples)) + 1, 1
    samples[875:, 15] += 1  # one sample is lost, which the stamps don't show
    samples[1125, 16] = 0
    pushed_s = eeg.times_s + np.random.default_rng(0).uniform(0, 0.002, len(samples))
    script = eeg.script(samples, pushed_s)
    script.outlets["eeg"] = Outlet("UN-2021.05.36", "Data", 17, 250)
    decisions = receive(script, 5, headset="unicorn")
    assert [d.reason for d in decisions[3:]] == [Reason.LOST_SAMPLES] * 2
    eeg.cues, eeg.p_left = eeg.cues[:3], eeg.p_left[:3]
    eeg.check(decisions[:3])


def test_brain_products(scene, receive):
    eeg = scene(500)
    count = np.arange(len(eeg.samples_uv))
    stamps_s = eeg.times_s - 0.015 * (count // 10 % 7 == 3)
    script = eeg.script(np.column_stack([eeg.samples_uv, eeg.noise(3), count, -1 + 0 * count]), stamps_s, size=10)
    labels = [*MOTOR, "ACC_X", "ACC_Y", "ACC_Z", "SampleCounter", "DeviceTrigger"]
    script.outlets["eeg"] = Outlet("LiveAmpSN-054206-0127", "EEG", 8, 500, labels=labels, unit="microvolts")
    script.steps[-3:] = marks([(t, {"left": "S  1", "right": "S  2"}[label]) for t, label in eeg.cues])
    eeg.check(receive(script, events="left=S1,right=S 2"))


def test_biosemi(scene, receive, send):
    eeg = scene(2048, onsets_s=(0.5, 1.0, 2.0))
    cap = mne.channels.make_standard_montage("biosemi32").ch_names
    samples = eeg.noise(35)
    samples[:, [1 + cap.index(name) for name in MOTOR]], samples[:, 33:] = eeg.samples_uv, 0
    samples += 20_000 + 900 * np.sin(2 * np.pi * 11 * eeg.times_s)[:, None]  # what a reference removes
    samples[:, 0] = 0x1C0000 + eeg.triggers(10, 20, held=16)
    labels = ["Trig1", *(f"A{n}" for n in range(1, 33)), "EX1", "EX2"]
    outlet = Outlet("BioSemi", "EEG", 35, 2048, labels=labels, unit="microvolts")
    process = send(script := Script({"eeg": outlet}, chunks(samples, 2048, 64)))
    with pytest.raises(UserError, match="doesn't name its electrodes"):
        receive(None)
    process.kill()
    eeg.check(receive(script, headset="biosemi32", reference="EX1,EX2", events="left=10,right=20"))


def test_eego_says_microvolts_and_sends_volts(scene, receive, caplog):
    eeg = scene(500)
    script = eeg.script(eeg.samples_uv * 1e-6)
    script.outlets["eeg"] = Outlet("eegoSports 000123", "EEG", 3, 500, labels=["0", "1", "2"], unit="microvolts")
    eeg.check(receive(script, channel_names="C3,Cz,C4"))
    assert "sends volts" in caplog.text


def test_mne_lsls_player_loses_no_cue_at_either_end(cli, one_run, quick_decoder, tmp_path):
    for run in "Run1", "Run2":
        signal = (one_run / "Run1_Raw Signals.csv").read_text().splitlines(keepends=True)
        (one_run / f"{run}_Raw Signals.csv").write_text("".join(signal[: 1 + 128 + 32 + 112]))
        (one_run / f"{run}_Action label.txt").write_text("1\n2\n3\n1\n2\n4\n")
        (one_run / f"{run}_Event timestamp.txt").write_text("10\n")
        phases = '{"Action.R": {"duration": 0.125}, "Action.C": {"duration": 0.125}, "Action.RH": {"duration": 0.75}}'
        (one_run / f"{run}_Session setup.json").write_text(phases)
    names = "Fz,FC3,FC1,C5,C3,C1,Cz,CP3,CP1,P1,Pz,FCz,FC2,FC4,C2,C4,C6,CP4,CP2,CPz,P2,POz"
    command = "bci-replay", "uet175/ID01", "--data", one_run.parents[3], "--decoder", quick_decoder
    assert cli(*command, "--channel-names", names, "--out", "plain")[0] == 0
    # In a process of its own, since liblsl is configured only once.
    python = sys.executable, "-c", "from bci_stream.commands.replay import main; main()"
    subprocess.run([*python, *command[1:], "--channel-names", names, "--out", "played", "--lsl"], check=True)
    plain, played = rows(tmp_path / "plain"), rows(tmp_path / "played")
    assert len(plain) == 4
    for row, other in zip(plain, played, strict=True):
        assert all(row[name] == other[name] for name in ("recording", "onset_s", "label", "outcome", "accepted"))
        assert float(row["p_left"]) == pytest.approx(float(other["p_left"]), abs=1e-4)


def test_openvibe_on_its_own_clock(scene, receive):
    eeg = scene(512)
    script = eeg.script()
    script.outlets = {
        "eeg": Outlet("openvibeSignal", "signal", 3, 512, labels=MOTOR, unit="unknown"),
        "markers": Outlet("openvibeMarkers", "Markers", dtype="int32"),
    }
    script.steps[-3:] = marks([(0.5, 786), (1.5, 786), *((t, 769 + (label == "right")) for t, label in eeg.cues)])
    script.epochs = {"eeg": 1.0, "markers": 1.0}
    eeg.check(receive(script))
    assert receive.live.summary["unknown_markers"] == {"786": 2}
