"""A headset for the window to talk to, over real LSL."""

import threading

import numpy as np
import pylsl

from bci_stream.recordings.simulation import CHANNELS, SimulatedPatient
from bci_stream.therapy.presenter import Phase
from tests.lsl.sender import Outlet

RATE_HZ = 128
CHUNK = 4


class Headset:
    """A simulated patient on a stream that passes for a real headset's. They do what `window` shows them."""

    def __init__(self, window, labels=CHANNELS, source_id="first"):
        self.dead = set()
        self._window = window
        self._off = threading.Event()
        outlet = Outlet("cap", "EEG", len(CHANNELS), RATE_HZ, source_id=source_id, labels=list(labels))
        self._thread = threading.Thread(target=self._send, args=(outlet,), daemon=True)
        self._thread.start()

    def switch_off(self):
        self._off.set()
        self._thread.join()

    def _imagined(self):
        views = getattr(self._window.page, "views", None)
        scene = views[0].picture.scene if views else None
        return scene.label if scene and scene.phase == Phase.IMAGERY else None

    def _send(self, described):
        outlet = described.open()
        patient = SimulatedPatient(5, seed=1)
        imagined = None
        stamp_s = pylsl.local_clock()
        while not self._off.wait(max(0.0, stamp_s - pylsl.local_clock())):
            if imagined != self._imagined():
                imagined = self._imagined()
                patient.imagine(imagined)
            samples_uv = patient.samples_uv(CHUNK).astype(np.float32)
            samples_uv[:, [CHANNELS.index(name) for name in self.dead]] = 0
            outlet.push_chunk(samples_uv, stamp_s)
            stamp_s += CHUNK / RATE_HZ
