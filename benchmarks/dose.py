"""How many stimulations the standard protocol gives a new, simulated patient, in a closed loop at full speed.

All of a session runs, except that the headset is not on LSL. Breaks take 30 s. Simulated EEG shows only that the
protocol allows the dose: how often a real person's attempts are found is measured in `benchmarks/personal.py`.
"""

import os
import random
import tempfile
from itertools import count

import numpy as np

from bci_stream.dsp.events import Chunk
from bci_stream.recordings.simulation import SimulatedPatient
from bci_stream.therapy.driver import Stage
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.presenter import Phase
from tests.therapy.course import RATE_HZ, SIGNAL, open_fast

CHUNK = 16
CHECK_S = 10
BREAK_S = 30


def pulses_s(number, tries):
    """When each stimulated trial began, counted from Start."""
    random.seed(number)
    person = SimulatedPatient(number, seed=3)
    patient = Patient(f"{number} {tries}")
    patient.create("right")

    def events():
        yield SIGNAL
        driver = therapy.driver
        wait_s = CHECK_S
        imagined = None
        for first in count(0, CHUNK):
            therapy.tick()
            driver.shown()
            if driver.stage == Stage.ENDING:
                return
            if therapy.can_start:
                wait_s -= CHUNK / RATE_HZ
            if wait_s <= 0:
                therapy.start_run()
                wait_s = BREAK_S
            scene = driver.presenter.scene
            asked = scene.label if tries and scene.phase == Phase.IMAGERY else None
            if asked != imagined:
                imagined = asked
                person.imagine(asked)
            yield Chunk(person.samples_uv(CHUNK), np.arange(first, first + CHUNK) / RATE_HZ)

    therapy = open_fast(patient, events(), own_cues=True, arm=True)
    therapy.begin()
    therapy.driver._running.result()
    return np.array([pulse.onset_s - CHECK_S for pulse in therapy.device.pulses])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BCI_PATIENTS_DIR"] = scratch
        for number, tries in (1, True), (4, True), (5, True), (5, False):
            onsets_s = pulses_s(number, tries)
            first = f", the first in the trial at {onsets_s[0]:.0f} s" if len(onsets_s) else ""
            who = f"Patient {number}, who {'tries' if tries else 'rests'}"
            print(f"{who}: {(onsets_s < 20 * 60).sum()} stimulations in 20 minutes{first}")
