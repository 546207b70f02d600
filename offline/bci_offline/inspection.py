"""What is understood of a source, how good its signal is, and what to pass if something is missing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

import numpy as np

from bci_stream.dsp.events import HANDS, Chunk, Reason
from bci_stream.dsp.monitor import GOOD, JUDGED_S, Contact, Monitor
from bci_stream.dsp.setup import Setup
from bci_stream.recordings import datasets, usability
from bci_stream.recordings.files import Files, readable
from bci_stream.recordings.recording import Recording, events_hint

N_STRETCHES = 20


class ChannelQuality(TypedDict):
    """One electrode in one recording. `state` is good, or the fault that it has for more than a quarter of the time.

    `rms_uv` is its usual amplitude at 8-30 Hz, and None if it has no numbers.
    """

    state: str
    rms_uv: float | None


class RecordingFacts(TypedDict):
    """What was understood of one recording.

    `cues` counts them by class. `usable` is how many would get a class, and `unusable` counts the others by reason.
    """

    subject: str
    session: str
    name: str
    channels: tuple[str, ...]
    cues: dict[str, int]
    usable: int
    unusable: dict[str, int]
    quality: dict[str, ChannelQuality]
    simulated: bool
    rate_hz: float
    duration_s: float
    mains_hz: float | None


class Inspection(TypedDict):
    """What was understood of a source. `channels` are in every recording, and the duration and counts are totals.

    `unreadable` has the problem with each file that was left out.
    """

    subjects: list[str]
    channels: list[str]
    rate_hz: float
    duration_s: float
    cues: dict[str, int]
    usable: int
    unusable: dict[str, int]
    unmapped: dict[str, int]
    unreadable: dict[str, str]
    simulated: bool
    advice: list[str]
    recordings: list[RecordingFacts]


def inspect(source: datasets.Data, data: str | Path = datasets.DATA, setup: Setup | None = None) -> Inspection:
    """Read a file, a folder, a dataset, one of its subjects or MNE objects, and say what is in it."""
    data = Path(data)
    if isinstance(source, str) and "/" in source and not Path(source).exists():
        dataset, subject = datasets.open_subject(source, data, setup)
        subjects = [subject]
    else:
        dataset = datasets.open_dataset(source, data, setup)
        subjects = dataset.subjects()
    found = []
    advice: list[str] = []
    unmapped = Counter[str]()
    for subject, recordings in readable(dataset, subjects):
        for recording in recordings:
            facts, problem = _examine(subject, recording)
            found.append(facts)
            unmapped.update(recording.unmapped)
            if problem and len(advice) < 3:
                advice.append(f"{recording.name} has no usable trial. {problem}")
    cues = sum((Counter(each["cues"]) for each in found), Counter[str]())
    channels = [name for name in found[0]["channels"] if all(name in each["channels"] for each in found)]
    if any(len(each["channels"]) > len(channels) for each in found):
        advice.append("The recordings differ in their electrodes. Train with --channels that all of them have.")
    return Inspection(
        subjects=list(dict.fromkeys(each["subject"] for each in found)),
        channels=channels,
        rate_hz=found[0]["rate_hz"],
        duration_s=sum(each["duration_s"] for each in found),
        cues=dict(cues),
        usable=sum(each["usable"] for each in found),
        unusable=dict(sum((Counter(each["unusable"]) for each in found), Counter[str]())),
        unmapped=dict(unmapped),
        unreadable=dataset.unreadable if isinstance(dataset, Files) else {},
        simulated=any(each["simulated"] for each in found),
        advice=_advice_on_classes(list(cues), unmapped) + advice,
        recordings=found,
    )


def _advice_on_classes(classes: Sequence[str], unmapped: Counter[str]) -> list[str]:
    if set(HANDS) <= set(classes):
        return []
    if len(classes) >= 2:
        return [f"There are no cues of both left and right. Train with --classes {','.join(classes)}."]
    return [f"There are no cues of both left and right. {events_hint(unmapped)}"]


def _examine(subject: str, recording: Recording) -> tuple[RecordingFacts, str]:
    """A recording's facts and, if none of its trials is usable, the cause."""
    start = recording.start
    cues = Counter(cue.label for cue in recording.cues)
    preprocessing = usability.usual_preprocessing(start)
    trials = usability.trials_of([recording], preprocessing, cues) if cues else ()
    unusable = [replace(trial, window=None) for trial in trials if trial.reason_to_abstain]
    facts = RecordingFacts(
        subject=subject,
        session=recording.session,
        name=recording.name,
        channels=start.channels,
        cues=dict(cues),
        usable=cues.total() - len(unusable),
        unusable=dict(Counter(str(trial.reason_to_abstain) for trial in unusable)),
        quality=_quality(recording),
        simulated=recording.simulated,
        rate_hz=start.rate_hz,
        duration_s=float(recording.raw.n_times / start.rate_hz),
        mains_hz=start.mains_hz,
    )
    return facts, "" if facts["usable"] else usability.why_none_is_usable(unusable, preprocessing.channels)


def _quality(recording: Recording) -> dict[str, ChannelQuality]:
    """Each electrode, as the live window would show it, in stretches that are spread over the recording."""
    start = recording.start
    length = round(JUDGED_S * start.rate_hz)
    n_stretches = min(N_STRETCHES, recording.raw.n_times // length)
    contacts: dict[str, list[Contact]] = {}
    for first in np.linspace(0, recording.raw.n_times - length, n_stretches, dtype=int):
        monitor = Monitor(start)
        samples_uv = recording.raw.get_data(start=first, stop=first + length).T * 1e6
        monitor.feed(Chunk(samples_uv, np.arange(length) / start.rate_hz))
        for name, contact in monitor.contacts().items():
            contacts.setdefault(name, []).append(contact)
    return {name: _summary(own, name in start.bad_channels) for name, own in contacts.items()}


def _summary(contacts: Sequence[Contact], marked_bad: bool) -> ChannelQuality:
    faults = Counter(contact.state for contact in contacts if contact.state != GOOD)
    state = faults.most_common(1)[0][0] if faults.total() > len(contacts) / 4 else GOOD
    amplitudes_uv = [contact.rms_uv for contact in contacts if np.isfinite(contact.rms_uv)]
    return ChannelQuality(
        state=str(Reason.MARKED_BAD) if marked_bad else state,
        rms_uv=float(np.median(amplitudes_uv)) if amplitudes_uv else None,
    )
