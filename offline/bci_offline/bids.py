"""A patient's sessions as a BIDS dataset, under a label that doesn't give their ID away.

Samples go to the disk as they are read, so a long session needs no more memory than a short one.
"""

import json
import shutil
import tempfile
import uuid
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import mne
import mne_bids
import numpy as np
import pybv  # type: ignore[import-untyped]

from bci_models.base import Array, UserError, log
from bci_stream import storage
from bci_stream.dsp.channels import is_electrode
from bci_stream.dsp.events import REST, Chunk, Cue, Event, Start, Stimulation
from bci_stream.dsp.timing import CLOCK_JUMP_S
from bci_stream.recordings.marks import Mark
from bci_stream.session.recorded import RecordedSession, confirmed
from bci_stream.therapy.patients import Patient

STIMULATION = "BAD_stimulation"
EVENT_CODES = {"left": 1, "right": 2, REST: 3, STIMULATION: 4}
"""The `value` of each event in every export. Other events, such as paused cues, are numbered on for each export."""
FIRST_OTHER_CODE = 101


@dataclass
class _Stretch:
    """An unbroken stretch of signal, in scratch files. All stretches of one connection share their `marks`.

    Those are its cues and stimulations, on the signal's clock.
    """

    stem: Path
    start: Start
    marks: list[Mark]
    n_samples: int = 0
    last_stamp_s: float = -np.inf
    names: list[str] = field(init=False)

    def __post_init__(self) -> None:
        start = self.start
        self.names = [name for name in dict.fromkeys(start.channels) if is_electrode(name) or name in start.reference]
        # Only the header of this BrainVision set is kept. Its samples are float32 in µV, one row after another.
        pybv.write_brainvision(
            data=np.zeros((len(self.names), 1)),
            sfreq=start.rate_hz,
            ch_names=self.names,
            fname_base=self.stem.name,
            folder_out=self.stem.parent,
            resolution=1,
        )
        self.stem.with_suffix(".eeg").unlink()

    def append(self, samples_uv: Array, stamps_s: Array) -> None:
        columns = [self.start.channels.index(name) for name in self.names]
        rising_s = np.maximum(np.maximum.accumulate(stamps_s), self.last_stamp_s)
        with self.stem.with_suffix(".eeg").open("ab") as samples, self.stem.with_suffix(".stamps").open("ab") as stamps:
            samples.write(samples_uv[:, columns].astype("<f4").tobytes())
            stamps.write(rising_s.astype(float).tobytes())
        self.n_samples += len(stamps_s)
        self.last_stamp_s = rising_s[-1]

    def as_raw(self) -> mne.io.BaseRaw:
        """The stretch with its marks. The samples stay on the disk."""
        rate_hz = self.start.rate_hz
        stamps_s = np.memmap(self.stem.with_suffix(".stamps"), float, "r")
        marks = [mark for mark in self.marks if stamps_s[0] <= mark.time_s <= stamps_s[-1]]
        samples = np.searchsorted(stamps_s, [mark.time_s - 0.5 / rate_hz for mark in marks])
        with self.stem.with_suffix(".vmrk").open("a", encoding="utf-8") as file:
            for number, (mark, sample) in enumerate(zip(marks, samples, strict=True), 1):
                length = max(1, round(mark.duration_s * rate_hz))
                file.write(f"Mk{number}=Comment,{mark.text},{sample + 1},{length},0\n")
        raw = mne.io.read_raw_brainvision(self.stem.with_suffix(".vhdr"), ignore_marker_types=True)
        raw.info["line_freq"] = self.start.mains_hz
        return raw


def export_bids(patient: Patient, out: Path) -> int:
    """Export the EEG that is known to be the patient's. Each unbroken stretch is a run. Returns their number."""
    sessions = patient.own_sessions
    for folder in patient.lost_sessions:
        log.warning("%s is left out: it is missing, or holds another person's session.", folder)
    out_existed = out.exists()
    storage.new_folder(out, "bids")
    try:
        run_count = _export_sessions(sessions, out)
        if not run_count:
            raise UserError(f"{patient.id} has no recorded session to export.")
        name = "Motor imagery sessions (SIMULATED DATA)" if patient.simulated else "Motor imagery sessions"
        mne_bids.make_dataset_description(path=out, name=name, overwrite=True, verbose="error")
    except BaseException:
        shutil.rmtree(out, ignore_errors=True)  # it was empty, and part of a dataset would pass for all of it
        if out_existed:
            out.mkdir(exist_ok=True, mode=0o700)
        raise
    return run_count


def _export_sessions(sessions: Iterable[Path], out: Path) -> int:
    label = uuid.uuid4().hex[:8]
    event_codes = dict(EVENT_CODES)
    run_count = 0
    for number, directory in enumerate(sessions, 1):
        try:
            path = mne_bids.BIDSPath(label, f"{number:02d}", "imagery", root=out, datatype="eeg")
            run_count += _export_session(directory, path, event_codes)
        except UserError as error:
            log.warning("A session is left out: %s", error)
    return run_count


def _export_session(directory: Path, path: mne_bids.BIDSPath, event_codes: dict[str, int]) -> int:
    """The scratch files lie inside the export, which only its owner can read, and which has room for them."""
    with tempfile.TemporaryDirectory(dir=path.root, prefix=".") as scratch, warnings.catch_warnings(action="ignore"):
        stretches = _stretches(confirmed(RecordedSession(directory).signal_events()), Path(scratch))
        runs = [each for each in stretches if each.n_samples >= each.start.rate_hz]
        for number, stretch in enumerate(runs, 1):
            with mne.use_log_level("error"):
                _write_run(stretch.as_raw(), path.copy().update(run=number), event_codes)
    return len(runs)


def _write_run(raw: mne.io.BaseRaw, path: mne_bids.BIDSPath, event_codes: dict[str, int]) -> None:
    """Write one run, and add its new kinds of event to `event_codes`."""
    descriptions = sorted(set(raw.annotations.description))
    for description in descriptions:
        event_codes.setdefault(description, FIRST_OTHER_CODE + len(event_codes) - len(EVENT_CODES))
    mne_bids.write_raw_bids(raw, path, event_id={name: event_codes[name] for name in descriptions} or None)
    # MNE-BIDS infers an amplifier from the file format. A stream doesn't reliably name its maker.
    sidecar_path = path.copy().update(suffix="eeg", extension=".json").fpath
    sidecar = json.loads(sidecar_path.read_text(encoding="utf-8-sig"))
    storage.write_json(sidecar_path, sidecar | {"Manufacturer": "n/a"})


def _stretches(events: Iterable[Event], scratch: Path) -> list[_Stretch]:
    """A stretch ends with its connection, and where the clock jumps."""
    stretches: list[_Stretch] = []
    marks: list[Mark] = []

    def begin(start: Start) -> None:
        stretches.append(_Stretch(scratch / str(len(stretches)), start, marks))

    for event in events:
        match event:
            case Start():
                marks = []
                begin(event)
            case Cue():
                text = f"{event.veto} {event.label}" if event.veto else event.label
                marks.append(Mark(text, event.time_s))
            case Stimulation():
                marks.append(Mark(STIMULATION, event.start_s, event.end_s - event.start_s))
            case Chunk():
                before_s = stretches[-1].last_stamp_s if stretches[-1].n_samples else event.stamps_s[0]
                jumps = np.flatnonzero(np.abs(np.diff(event.stamps_s, prepend=before_s)) > CLOCK_JUMP_S).tolist()
                for first, stop in pairwise(sorted({0, *jumps, len(event.stamps_s)})):
                    if first in jumps:
                        begin(stretches[-1].start)
                    stretches[-1].append(event.samples_uv[first:stop], event.stamps_s[first:stop])
    return stretches
