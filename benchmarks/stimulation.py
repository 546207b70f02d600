"""The time from a sufficient sample to the serial write, in a rehearsal over real LSL with a pseudo-terminal.

`python -m benchmarks.stimulation [MINUTES]` runs in real time, and needs an idle computer that is not Windows.
"""

import os
import sys
import tempfile
import threading
import time

import numpy as np
import serial

from bci_stream.dsp.setup import Setup
from bci_stream.therapy.headless import run_unattended
from bci_stream.therapy.opening import open_therapy
from bci_stream.therapy.options import Options
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.protocol import Protocol

BRISK = {"intro_s": 0, "practice_trials": 0, "rest_s": (1, 1), "cue_s": 0.5, "feedback_s": 0.5, "trials": 1000}
BRIEF = {"duration_s": 0.1, "washout_s": 0, "expiry_s": 0.1, "refractory_s": 1, "cap": 1000}


def device():
    """A port's name, and a list that gets the time at which each pulse is read from its other end."""
    ours, theirs = os.openpty()
    heard_s = []

    def listen():
        while True:
            if b"T" in os.read(ours, 4096):
                heard_s.append(time.perf_counter())

    threading.Thread(target=listen, daemon=True).start()
    return os.ttyname(theirs), heard_s


def through_a_session(minutes):
    """Each pulse's whole delay, and the part of it that was inference, in milliseconds."""
    port, heard_s = device()
    standard = Protocol.named()
    protocol = standard.model_copy(update=BRISK | {"trigger": standard.trigger.model_copy(update=BRIEF)})
    options = Options(protocol=protocol, arm=True, stimulator=f"serial:{port}", false_rate=0.4, duration_s=60 * minutes)
    patient = Patient("timing", simulated=True)
    patient.create("right")
    therapy = open_therapy(patient, options, Setup(), own_cues=True)
    run_unattended(therapy)
    made_s = np.array([decision.made_s for decision in therapy.driver.decisions])
    delays_ms = []
    for time_s in heard_s:
        decision = therapy.driver.decisions[np.searchsorted(made_s, time_s) - 1]
        delays_ms.append((decision.latency.total_ms + 1000 * (time_s - decision.made_s), decision.latency.inference_ms))
    return np.transpose(delays_ms)


def bare_writes(n_writes):
    """The delay of pyserial alone, in milliseconds."""
    port, heard_s = device()
    written_s = []
    with serial.Serial(port) as opened:
        for _ in range(n_writes):
            written_s.append(time.perf_counter())
            opened.write(b"T100\n")
            time.sleep(0.05)
    return 1000 * (np.array(heard_s) - written_s)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BCI_PATIENTS_DIR"] = scratch
        whole_ms, inference_ms = through_a_session(float(sys.argv[1]) if sys.argv[1:] else 15)
    rows = {
        "Sample to serial write": whole_ms,
        "The same, apart from inference": whole_ms - inference_ms,
        "A bare write with pyserial": bare_writes(len(whole_ms)),
    }
    print(f"{len(whole_ms)} pulses, from the arrival of the last sample that each needed")
    for name, delays_ms in rows.items():
        print(f"{name}: median {np.median(delays_ms):.2f} ms, p99 {np.percentile(delays_ms, 99):.2f} ms")
