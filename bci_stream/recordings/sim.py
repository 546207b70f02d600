"""A seeded cohort of simulated patients, written in UET175's own files and read by its reader."""

import json
from functools import cached_property
from pathlib import Path

import numpy as np
from filelock import FileLock

from bci_models.base import log
from bci_stream.recordings import uet175
from bci_stream.recordings.simulation import CHANNELS, SimulatedPatient

N_PATIENTS = 12
N_SESSIONS = 2
N_RUNS = 3
REJECTED = 0.04


class Sim(uet175.Uet175):
    """The simulated patients. Their files are written on first use."""

    name = "sim"
    paper_trials = paper_subjects = None

    @cached_property
    def _folders(self) -> dict[str, Path]:
        root = self._data / self.name
        if not root.exists():
            self._data.mkdir(parents=True, exist_ok=True)
            with FileLock(self._data / ".sim.lock"):
                if not root.exists():
                    log.info("Writing %d simulated patients into %s. This happens once.", N_PATIENTS, root)
                    for number in range(1, N_PATIENTS + 1):
                        write_patient(self._data / ".sim.partial" / f"ID{number:02d}", number)
                    (self._data / ".sim.partial").rename(root)
        return {folder.name: folder for folder in root.glob("ID*")}


def write_patient(folder: Path, number: int) -> None:
    """Write one patient's files. Odd-numbered patients get numbers for a header, as the recorder writes."""
    patient = SimulatedPatient(number)
    random = np.random.default_rng(number)
    header = map(str, range(len(CHANNELS))) if number % 2 else CHANNELS
    row = ",".join(["%.2f"] * len(CHANNELS)) + "\n"
    heading = ",".join(header) + "\n"
    phases = [phase for action in 3 * list(uet175.LABELS) for phase in (uet175.REST, uet175.CUE, action)]
    lengths = [round(seconds * uet175.RATE_HZ) for seconds in uet175.PHASES_S.values()]
    setup = {name: {"duration": seconds} for name, seconds in uet175.PHASES_S.items()}
    for session, run in np.ndindex(N_SESSIONS, N_RUNS):
        parts = []
        for index, phase in enumerate(phases):
            patient.imagine(uet175.LABELS.get(phase))
            parts.append(patient.samples_uv(lengths[index % 3]))
        samples = np.concatenate(parts)
        accepted = np.flatnonzero(random.random(len(phases) // 3) > REJECTED)
        stamps = accepted * sum(lengths) + sum(lengths[:2]) + random.integers(lengths[2], size=len(accepted))
        contents = {
            uet175.SIGNALS: heading + (row * len(samples)) % tuple(samples.ravel().tolist()),
            uet175.ACTIONS: "".join(f"{phase}\n" for phase in phases),
            uet175.STAMPS: "".join(f"{stamp}\n" for stamp in stamps),
            uet175.SETUP: json.dumps(setup),
        }
        runs = folder / f"Session{session + 1}"
        runs.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            (runs / f"Run{run + 1}_{name}").write_bytes(content.encode())
    (folder / "Info.json").write_text(json.dumps({"Simulated": True}), encoding="utf-8")
