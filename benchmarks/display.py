"""How soon the patient's hand opens after the stimulator's command, and how smoothly both windows move.

It runs a rehearsal with a pseudo-terminal as the stimulator, once for each layout of the window. It takes about
five minutes and needs a screen. On a server:

    xvfb-run -s "-screen 0 1920x1080x24" python -m benchmarks.display
"""

import os
import tempfile
import threading
import time
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bci_stream.display.app import run_windows
from bci_stream.dsp.setup import Setup
from bci_stream.therapy.opening import open_therapy
from bci_stream.therapy.options import Options
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.presenter import Phase
from bci_stream.therapy.protocol import Protocol

FRAME_MS = 1000 / 60
LAYOUTS = ("patient's screen alone", "beside the signal")
SHORT = {"intro_s": 0.0, "practice_trials": 0, "rest_s": (1.5, 2.0), "cue_s": 0.5, "feedback_s": 1.0, "trials": 24}
BRIEF_PULSE = {"duration_s": 0.5, "washout_s": 0.0, "refractory_s": 1.0}


@dataclass
class Frames:
    """When frames of each kind went to the window system, in one layout."""

    rewards_s: list[float] = field(default_factory=list)
    halo_s: list[float] = field(default_factory=list)
    traces_s: list[float] = field(default_factory=list)


def watch(page, frames: list[Frames]) -> None:
    """Note each frame under the layout of its run."""
    therapy = page.therapy
    view = page.views[0]
    repaint = view.repaint
    draw_traces = page.dashboard.traces._draw

    def current() -> Frames:
        return frames[min(therapy.runs_done, len(frames) - 1)]

    def note_patient_frame(*part) -> None:
        repaint(*part)
        scene = view.picture.scene
        if scene.hit and not part:
            current().rewards_s.append(time.perf_counter())
        elif scene.phase == Phase.IMAGERY:
            current().halo_s.append(time.perf_counter())

    def note_traces(*arguments) -> None:
        draw_traces(*arguments)
        if page.driver.can_pause:
            current().traces_s.append(time.perf_counter())

    view.repaint = note_patient_frame
    page.dashboard.traces._draw = note_traces


def lead(page) -> None:
    """Start each run in its layout, and close the window after the last."""
    tick = page.tick

    def tick_and_lead() -> None:
        tick()
        if page.start.isEnabled():
            page.start.click()
        if page.therapy.runs_done and page.dashboard.enlarged:
            page.enlarge(False)
        if page.therapy.runs_done == len(LAYOUTS):
            page.window().quit()

    page.tick = tick_and_lead


def note_pulses(device: int, pulses_s: list[float]) -> None:
    """Note when each command for a pulse arrives at the stimulator's end of the port."""
    with open(device, "rb") as lines:
        for line in lines:
            if line.startswith(b"T"):
                pulses_s.append(time.perf_counter())


def report(layout: str, frames: Frames, pulses_s: list[float]) -> None:
    """Print one layout's figures. A reward of the other hand has no pulse, and is left out."""
    rewards_s = np.array(frames.rewards_s)
    lags_ms = 1000 * np.array([min(rewards_s - pulse_s, key=abs) for pulse_s in pulses_s])
    lags_ms = lags_ms[np.abs(lags_ms) < 1500]  # the others belong to the other layout's run
    print(f"{layout}:")
    print(
        f"  hand drawn after the serial write, {len(lags_ms)} pulses: median {np.median(lags_ms):.1f} ms, longest"
        f" {lags_ms.max():.1f} ms, which is {lags_ms.max() / FRAME_MS:.2f} frames at 60 Hz (target: 2)"
    )
    print(f"  the halo moves {1 / np.median(np.diff(frames.halo_s)):.0f} times a second (target: 15)")
    if layout == LAYOUTS[1]:
        gaps_ms = 1000 * np.diff(frames.traces_s)
        print(
            f"  the EEG moves {1000 / gaps_ms.mean():.0f} times a second; gap p99 {np.percentile(gaps_ms, 99):.0f} ms"
        )


def main() -> None:
    device, port = os.openpty()
    pulses_s: list[float] = []
    threading.Thread(target=note_pulses, args=(device, pulses_s), daemon=True).start()
    patient = Patient("timing", simulated=True)
    patient.create("right")
    standard = Protocol.named()
    trigger = standard.trigger.model_copy(update=BRIEF_PULSE)
    protocol = standard.model_copy(update=SHORT | {"runs": len(LAYOUTS), "trigger": trigger})
    options = Options.of(patient, protocol=protocol, stimulator=f"serial:{os.ttyname(port)}", arm=True)
    therapy = open_therapy(patient, options, Setup(), own_cues=True)
    frames = [Frames() for _ in LAYOUTS]

    def begin(route) -> None:
        route.window.setGeometry(route.window.screen().geometry())  # without a window manager, nothing maximises it
        route.treat(therapy)
        watch(route.window.page, frames)
        lead(route.window.page)

    run_windows(None, begin)
    for layout, each in zip(LAYOUTS, frames, strict=True):
        report(layout, each, pulses_s)
    delays = pd.read_csv(therapy.driver.results.folder / "display.csv")
    print("Delay to the screen, in ms:")
    print(delays.groupby("shown")["delay_ms"].agg(["count", "median", "max"]).round(1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BCI_PATIENTS_DIR"] = scratch
        main()
