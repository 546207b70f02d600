"""`bci-live` in real time, with real LSL streams and a pseudo-terminal. Nothing here has to be on time."""

import csv
import json
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pylsl
import pytest

from bci_offline.inspection import inspect
from bci_stream.dsp.setup import Setup
from bci_stream.therapy.headless import run_unattended
from bci_stream.therapy.opening import open_therapy
from bci_stream.therapy.options import Options
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.station import current_station
from tests.lsl.conftest import assert_replays, rows
from tests.lsl.sender import Outlet, Script, chunks, marks
from tests.therapy.course import RATE_HZ, SIGNAL, simulated_day

LIVE = "import sys\nfrom bci_stream.commands.live import main\ntry: main()\nfinally: assert 'PyQt6' not in sys.modules"


def next_message(inlet, kind):
    while True:
        (text,), _ = inlet.pull_sample(timeout=120)
        if json.loads(text)["type"] == kind:
            return json.loads(text)


def test_trigger_fires_after_a_delay_without_loss_and_then_stops(terminal, patient):
    samples_uv, cues = simulated_day(["right"] * 15)
    outlets = {
        "eeg": Outlet("cap", "EEG", len(SIGNAL.channels), RATE_HZ, labels=SIGNAL.channels, unit="microvolts"),
        "markers": Outlet("paradigm", "Markers", dtype="string"),
    }
    script = Script(outlets, chunks(samples_uv, RATE_HZ, 8) + marks([(cue.time_s, cue.label) for cue in cues]))
    # No sample is lost, but those from 4 s to 8 s all come at 8 s, which is before the first cue.
    script.steps = [(8.0 if 4 < due_s < 8 else due_s, *step) for due_s, *step in script.steps]
    options = "--patient", "P01", "--station", "room1", "--stimulator", terminal.name, "--arm", "--deadline", "60"
    with ExitStack() as held:
        for process in script.start(), subprocess.Popen([sys.executable, "-c", LIVE, *options]):
            held.enter_context(process)
            held.callback(process.kill)
        (stream,) = pylsl.resolve_byprop("name", "bci-triggers-room1", timeout=120)
        inlet = pylsl.StreamInlet(stream, recover=False)
        trigger = next_message(inlet, "trigger")
        process.send_signal(signal.SIGINT)
        assert next_message(inlet, "stop")["reason"] == "stopped"
        assert process.wait() == 0
    (folder,) = patient.sessions
    assert trigger["session"] == json.loads((folder / "session.json").read_text())["id"]
    with (folder / "triggers.csv").open(newline="") as file:
        assert trigger["id"] in [row["trigger"] for row in csv.DictReader(file)]
    commands = [line for line in terminal.received.split() if line != b"H"]
    assert (b"T2000" in commands, commands[-1]) == (True, b"S")
    assert (current_station(), patient.record.choices.stimulator) == ("room1", terminal.name)
    assert patient.histories[0].index.current == 2
    assert_replays(folder)


@pytest.mark.parametrize(
    ("classes", "other", "veto"), [(("left", "right"), "rest", None), (("right", "rest"), "left", "no_decoder")]
)
def test_a_marker_that_is_none_of_the_classes_still_ends_the_trial_before_it(classes, other, veto, patient):
    samples_uv, _ = simulated_day([])
    outlets = {
        "eeg": Outlet("cap", "EEG", len(SIGNAL.channels), RATE_HZ, labels=SIGNAL.channels, unit="microvolts"),
        "markers": Outlet("paradigm", "Markers", dtype="string"),
    }
    script = Script(outlets, chunks(samples_uv, RATE_HZ, 8) + marks([(2, "right"), (3, other)]))
    with script.start() as sender, ExitStack() as held:
        held.callback(sender.kill)
        options = Options.of(patient, classes=classes, deadline_s=60, duration_s=60)
        therapy = open_therapy(patient, options, Setup(), own_cues=False)
        run_unattended(therapy, on_decision=lambda decision: decision.cue.label == "right" and therapy.stop())
    decisions = therapy.driver.decisions
    assert sorted((each.cue.label, each.cue.veto) for each in decisions) == sorted([("right", None), (other, veto)])
    assert [each.evidence for each in decisions] == [None, None]


def test_an_unattended_rehearsal_gives_feedback_from_its_first_trial_and_never_imports_qt(cli):
    Path("quick.toml").write_text(
        "intro_s=2.0\npractice_trials=1\nrest_s=[0.1,0.1]\ncue_s=0.1\nimagery_s=2.75\nfeedback_s=0.1\ntrials=2\nruns=1"
    )
    options = "--stream", "sim", "--protocol", "quick.toml", "--classes", "right,rest", "--deadline", "60"
    subprocess.run([sys.executable, "-c", LIVE, *options], check=True)
    patient = Patient("rehearsal", simulated=True)
    (folder,) = patient.sessions
    assert [(row["decoder"], row["reason"], row["caveat"]) for row in rows(folder)] == [
        ("version 1", "", "SIMULATED DATA")
    ] * 3
    assert_replays(folder)
    for report in folder / "report.html", patient.folder / "progress.html":
        assert "SIMULATED DATA" in report.read_text(encoding="utf-8")
    history = patient.histories[0]
    assert history.decoder(2).card.simulated
    assert cli("bci-offline", "patient", "rehearsal", "--simulated", "--bids", "export")[0] == 0
    assert inspect("export")["cues"] == {"right": 2, "rest": 1}
    assert not any("rehearsal" in path.name for path in Path("export").rglob("*"))
