"""Days of a simulated patient, and a headset that sends them as fast as a session takes them."""

from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from bci_stream.dsp.events import Chunk, Cue, Start
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.simulation import CHANNELS, SimulatedPatient
from bci_stream.source.interface import Origin, Source, Status
from bci_stream.therapy import opening
from bci_stream.therapy.options import Options
from tests.therapy.devices import Listener

RATE_HZ = 128
SIGNAL = Start("day", CHANNELS, RATE_HZ, None)
LEAD_S = 12
TRIAL_S = 10
CHUNK = 32


def simulated_day(labels, seed=0, imagined=None):
    """The samples and the cues of a day. `imagined` maps a cue to what the patient really does."""
    person = SimulatedPatient(6, seed=100 + seed)
    person._erd[:] = 0.7  # stronger than most, so that no test hangs on how sensitive the detector is
    parts = [person.samples_uv(LEAD_S * RATE_HZ)]
    cues = []
    for number, label in enumerate(labels):
        onset_s = float(LEAD_S + TRIAL_S * number)
        cues.append(Cue(onset_s, onset_s, label, number=number + 1))
        for doing, seconds in ((imagined or {}).get(label, label), 4), (None, TRIAL_S - 4):
            person.imagine(doing)
            parts.append(person.samples_uv(seconds * RATE_HZ))
    return np.concatenate(parts), cues


def events_of(samples_uv, cues, signal=SIGNAL):
    """A day's events, with each cue just before its samples. The samples are read only as they are sent."""
    yield signal
    for first in range(0, len(samples_uv), CHUNK):
        stamps_s = np.arange(first, first + CHUNK) / RATE_HZ
        yield from (cue for cue in cues if first <= cue.time_s * RATE_HZ < first + CHUNK)
        yield Chunk(samples_uv[first : first + CHUNK].copy(), stamps_s)


class FastHeadset(Source):
    """Stands in for a `Receiver`. Its clocks are its last sample's stamp, so that load makes nothing late."""

    origin = Origin.HEADSET
    status = Status()

    def __init__(self, events, signal=SIGNAL):
        self.events = iter(events)
        self.signal = signal
        self.stamp_s = 0.0
        self.settle = lambda: None

    def wait(self, timeout_s):
        return SimpleNamespace(unpacker=SimpleNamespace(start=self.signal))

    def poll(self, samples_wanted=None):
        event = next(self.events, None)
        self.finished = event is None
        if isinstance(event, Chunk):
            self.stamp_s = float(event.stamps_s[-1])
            event = replace(event, arrived_s=1e12)
        if event:
            yield event
        self.settle()

    def now_s(self):
        return self.stamp_s

    local_clock_s = now_s

    def cue_at(self, label, clock_s):
        return Cue(clock_s, clock_s, label)

    def close(self):
        pass


def open_fast(patient, events, signal=SIGNAL, own_cues=False, **options):
    """A patient's session on a `FastHeadset`. Its `device` is what is stimulated."""
    headset = FastHeadset(events, signal)
    device = Listener(headset.now_s)
    with patch.multiple(opening, Receiver=lambda *_: headset, OutletStimulator=lambda *_: device):
        therapy = opening.open_therapy(patient, Options.of(patient, **options), Setup(), own_cues)
    therapy.device = device
    runner = therapy.driver.runner
    runner.watch(None)
    headset.settle = lambda: runner._decider._thread.submit(lambda: None).result()
    return therapy
