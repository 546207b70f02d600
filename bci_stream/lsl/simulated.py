"""A simulated patient behind a real LSL outlet, for rehearsing without a headset."""

import os
import random
import threading
import uuid

import numpy as np
import pylsl

from bci_stream.lsl.discovery import keep_discovery_local
from bci_stream.recordings.simulation import CHANNELS, SimulatedPatient
from bci_stream.recordings.uet175 import RATE_HZ
from bci_stream.source.streams import SIMULATED_TYPE

PATIENT = 5
CHUNK = 4


class SimulatedHeadset:
    """Sends a simulated patient's EEG in real time. Its type is not EEG, so no other session takes it by mistake."""

    def __init__(self) -> None:
        if "LSLAPICFG" not in os.environ:  # the signal is nobody's, so a user's own settings may hold
            keep_discovery_local()
        self.name = f"simulated-patient-{uuid.uuid4().hex[:6]}"
        self.patient = SimulatedPatient(PATIENT, seed=random.randrange(2**32))
        self._closed = threading.Event()
        threading.Thread(target=self._send, name="simulated headset", daemon=True).start()

    def close(self) -> None:
        """Stop sending."""
        self._closed.set()

    def _send(self) -> None:
        info = pylsl.StreamInfo(self.name, SIMULATED_TYPE, len(CHANNELS), RATE_HZ, pylsl.cf_float32, self.name)
        info.set_channel_labels(list(CHANNELS))
        outlet = pylsl.StreamOutlet(info)
        stamp_s = pylsl.local_clock() + CHUNK / RATE_HZ
        while not self._closed.wait(max(0.0, stamp_s - pylsl.local_clock())):
            outlet.push_chunk(self.patient.samples_uv(CHUNK).astype(np.float32), stamp_s)
            stamp_s += CHUNK / RATE_HZ
