"""Building a starter from a dataset: in each recording, the mean covariances before and during each hand's trials."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from bci_models.base import Array, UserError, log
from bci_models.catalog import MOTOR_BAND_HZ, MOTOR_WINDOW_S
from bci_offline.cell import names_of
from bci_stream.decoder import fingerprints
from bci_stream.decoder.design import Design
from bci_stream.dsp.cutter import Cutter
from bci_stream.dsp.events import HANDS
from bci_stream.dsp.frames import FRAME_S, Frame, Framing
from bci_stream.dsp.setup import Setup
from bci_stream.personal import rhythms
from bci_stream.personal.attempts import BASELINE_S
from bci_stream.personal.cohort import EYE_OPENING, LABELS, About, Cohort, Member, mirror_electrode
from bci_stream.recordings.datasets import DATA, Data, open_dataset
from bci_stream.recordings.eegmmidb import Eegmmidb
from bci_stream.recordings.recording import Dataset, Recording

IMAGERY_S = 4.0
IMAGINED_AND_REAL_RUNS = (3, 4, 7, 8, 11, 12)
EYES_CLOSED_AND_OPEN_RUNS = (2, 1)
EYE_EXAMPLE_COUNT = 2
EEGMMIDB_CREDIT = (
    "Healthy people of the EEG Motor Movement/Imagery Dataset 1.0.0: Schalk (2009), doi:10.13026/C28G6P; Schalk et al. "
    "(2004); PhysioNet, Goldberger et al. (2000). Open Data Commons Attribution License 1.0."
)


def build_starter(
    source: Data, out: Path, subjects: Sequence[str | int] = (), data: Path = DATA, setup: Setup | None = None
) -> Cohort:
    """Write a starter's file from a dataset. Of EEGMMIDB, it also reads the real movements and the idle minutes."""
    if out.exists() or not out.parent.is_dir():
        raise UserError(f"{out} exists already, or its folder does not. Choose a new file for --out.")
    dataset = open_dataset(source, data, setup)
    credit = dataset.name
    if isinstance(dataset, Eegmmidb):
        dataset = Eegmmidb(data, IMAGINED_AND_REAL_RUNS)
        credit = EEGMMIDB_CREDIT
    cohort = _build_cohort(dataset, dataset.subjects(names_of(subjects)), credit, data)
    cohort.save(out)
    return cohort


def _build_cohort(dataset: Dataset, subjects: Sequence[str], credit: str, data: Path) -> Cohort:
    electrodes: tuple[str, ...] = ()
    members: list[Member] = []
    examples: list[tuple[Array, int, int]] = []
    simulated = False
    for subject in subjects:
        recordings = dataset.recordings(subject)
        electrodes = electrodes or _paired_electrodes(recordings[0])
        timing_s = dataset.cue_lead_s, dataset.imagery_s or IMAGERY_S
        pairs = [pair for each in recordings for pair in _compute_hand_pairs(each, electrodes, *timing_s)]
        if not pairs:
            log.warning("%s is left out, for having no trial of a hand on which every electrode is clean.", subject)
            continue
        if isinstance(dataset, Eegmmidb):
            pairs += _compute_eye_pairs(data, subject, electrodes)
        examples += [(pair, LABELS.index(label), len(members)) for pair, label in pairs]
        events = (event for recording in recordings for event in recording.events((), recording.raw.n_times))
        eeg = fingerprints.encode(fingerprints.fingerprints_of(events))
        members.append(Member(name=f"{dataset.name}/{subject}", eeg=eeg))
        simulated |= any(recording.simulated for recording in recordings)
    if not members:
        raise UserError(
            f"{dataset.name} has no clean trial of left or right. Check its cues with `bci-offline inspect`."
        )
    about = About(credit=credit, simulated=simulated, electrodes=electrodes, members=tuple(members))
    return Cohort(about, *map(np.array, zip(*examples, strict=True)))


def _paired_electrodes(recording: Recording) -> tuple[str, ...]:
    channels = set(recording.start.channels)
    electrodes = tuple(name for name in rhythms.ELECTRODES if {name, mirror_electrode(name)} <= channels)
    if len(electrodes) < rhythms.MIN_ELECTRODES:
        raise UserError(
            f"A starter needs a pair of electrodes near the motor cortex, such as C3 and C4, and {recording.name} has "
            "none. Correct any wrong labels with --channel-names."
        )
    return electrodes


def _compute_hand_pairs(
    recording: Recording, electrodes: tuple[str, ...], lead_s: float, imagery_s: float
) -> Iterator[tuple[Array, str]]:
    """Yield each hand's mean covariances before and during its trials, as (2, bands, electrodes, electrodes)."""
    times_s, covariances = _compute_frame_covariances(recording, electrodes)
    for hand in HANDS:
        cues_s = [cue.time_s for cue in recording.cues if cue.label == hand and cue.accepted]
        elapsed_s = times_s[:, None] - np.array(cues_s)
        is_before = ((elapsed_s >= FRAME_S - BASELINE_S - lead_s) & (elapsed_s <= -lead_s)).any(axis=1)
        is_during = ((elapsed_s >= MOTOR_WINDOW_S[0] + FRAME_S) & (elapsed_s <= imagery_s)).any(axis=1)
        if is_before.any() and is_during.any():
            yield np.array([rhythms.average_covariances(covariances[rows]) for rows in (is_before, is_during)]), hand


def _compute_eye_pairs(data: Path, subject: str, electrodes: tuple[str, ...]) -> list[tuple[Array, str]]:
    """Pair each part of an EEGMMIDB subject's minute with closed eyes with that part of the minute with open eyes."""
    means = []
    for run in EYES_CLOSED_AND_OPEN_RUNS:
        (recording,) = Eegmmidb(data, (run,)).recordings(subject)
        _, covariances = _compute_frame_covariances(recording, electrodes)
        if len(covariances) < EYE_EXAMPLE_COUNT:
            return []
        means.append([rhythms.average_covariances(part) for part in np.array_split(covariances, EYE_EXAMPLE_COUNT)])
    return [(np.array(pair), EYE_OPENING) for pair in zip(*means, strict=True)]


def _compute_frame_covariances(recording: Recording, electrodes: tuple[str, ...]) -> tuple[Array, Array]:
    """Compute the end times and the covariances of the frames in which all `electrodes` are clean."""
    times_s = []
    covariances = []
    for frame in _frames(recording, Framing(electrodes, rhythms.BANDS_HZ)):
        if frame.signal is not None and not frame.missing:
            times_s.append(frame.time_s)
            covariances.append(rhythms.covariances_of(frame.signal))
    return np.array(times_s), np.array(covariances)


def _frames(recording: Recording, framing: Framing) -> Iterator[Frame]:
    if not set(framing.channels) <= set(recording.start.channels):
        return
    design = Design(model="riemann", channels=",".join(framing.channels))
    preprocessing = design.card(recording.start, MOTOR_BAND_HZ).preprocessing
    cutter = Cutter(preprocessing)
    cutter.change(preprocessing, framing)
    for event in recording.events((), recording.raw.n_times, framing.channels):
        yield from (each for each in cutter.cut(event) if isinstance(each, Frame))
