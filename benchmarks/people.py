"""Real people as the starter's benchmarks play them: each through a `Session`, as a replay or a live session does."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from bci_stream.decoder.card import Person
from bci_stream.decoder.scores import mean_interval
from bci_stream.dsp.events import HANDS, Chunk, Cue, End, Start
from bci_stream.dsp.setup import Setup
from bci_stream.personal.learner import Settings
from bci_stream.personal.rhythms import electrodes_among
from bci_stream.personal.starter import starter_for
from bci_stream.recordings.datasets import DATA, open_dataset
from bci_stream.recordings.eegmmidb import Eegmmidb
from bci_stream.session.core import Session, Use

HAND_AND_REST = ("right", "rest")
IDLE_CUES_S = np.arange(3, 57, 6.0)


@dataclass(frozen=True)
class Run:
    """A recording in memory: (samples, channels) in µV, and its cues as (time, label)."""

    start: Start
    samples_uv: np.ndarray
    cues: list

    @property
    def duration_s(self):
        return len(self.samples_uv) / self.start.rate_hz

    def events(self):
        yield self.start
        yield from (Cue(time_s, time_s, label) for time_s, label in self.cues)
        yield Chunk(self.samples_uv, np.arange(len(self.samples_uv)) / self.start.rate_hz)
        yield End()

    def then(self, other):
        """This and another with no break between them."""
        cues = [(time_s + self.duration_s, label) for time_s, label in other.cues]
        return Run(self.start, np.vstack([self.samples_uv, other.samples_uv]), self.cues + cues)

    def on(self, channels):
        columns = [self.start.channels.index(name) for name in channels]
        return Run(replace(self.start, channels=tuple(channels)), self.samples_uv[:, columns], self.cues)


def in_memory(recording, classes):
    samples_uv = recording.raw.get_data().T * 1e6
    samples_uv = samples_uv[: np.flatnonzero(samples_uv.any(axis=1))[-1] + 1]  # EEGMMIDB pads its files with zeros
    cues = [(cue.time_s, cue.label) for cue in recording.cues if cue.label in classes]
    return Run(replace(recording.start, session=""), samples_uv, cues)


@cache
def eegmmidb():
    """Each subject's three runs of imagery."""
    dataset = Eegmmidb(DATA)
    return {name: [in_memory(each, HANDS) for each in dataset.recordings(name)] for name in dataset.subjects()}


@cache
def idle_minutes():
    """Some subjects' minutes with the eyes open and closed, cued every 6 s as if they were trying."""
    dataset = Eegmmidb(DATA, runs=(1, 2))
    cues = [(time_s, HANDS[number % 2]) for number, time_s in enumerate(IDLE_CUES_S)]
    return {
        name: [replace(in_memory(each, ()), cues=cues) for each in dataset.recordings(name)]
        for name in dataset.subjects()
    }


@cache
def ds003810():
    """Each person's four runs of imagery against rest."""
    dataset = open_dataset(
        DATA / "ds003810", setup=Setup(runs="1,2,3,4", events="right=OVTK_GDF_Right,rest=OVTK_GDF_Tongue")
    )
    return {name: [in_memory(each, HAND_AND_REST) for each in dataset.recordings(name)] for name in dataset.subjects()}


def decide(name, runs, classes=HANDS, learning=True, early=False, use=None, **settings):
    """The decisions on one person of `use`, or else of the starter. They are left out of the starter's cohort."""
    runs = [run.on(electrodes_among(run.start.channels)) for run in runs]
    person = Person([f"eegmmidb/{name}"])
    use = use or Use.of(starter_for(runs[0].start, classes, person), early=early)
    session = Session(replace(use, personal=Settings(learning=learning, **settings), person=person))
    return [decision for run in runs for event in run.events() for decision in session.feed(event)]


def imagery_then_idle(name, **options):
    """The decisions on a subject's imagery, and on their two idle minutes if those follow it without a break."""
    *earlier, last = eegmmidb()[name]
    n_imagery = sum(len(run.cues) for run in eegmmidb()[name])
    for minute in idle_minutes().get(name, ()):
        last = last.then(minute)
    decisions = decide(name, [*earlier, last], **options)
    n_open = n_imagery + len(IDLE_CUES_S)
    return decisions[:n_imagery], decisions[n_imagery:n_open], decisions[n_open:]


def accuracy(decisions):
    """Of the trials that were decided, as in a replay's summary."""
    return np.mean([each.outcome == each.cue.label for each in decisions if not each.reason])


def passed(decisions, label=None):
    """The share that were taken for attempts, of all decisions or of those on one cue. Abstentions count."""
    chosen = [each.attempt for each in decisions if label in (None, each.cue.label)]
    return np.mean(chosen) if chosen else np.nan


def rewarded(decisions):
    """The share of cued movements that were rewarded."""
    return np.mean([each.rewarded for each in decisions if each.cue.label != "rest"])


def print_rows(people):
    """Print each figure of some people's: its mean, its 95% interval over those who have it, and its range."""
    for name in dict.fromkeys(name for figures in people for name in figures):
        values = np.array([figures.get(name, np.nan) for figures in people], float)
        values = values[np.isfinite(values)]
        low, high = mean_interval(values)
        spread = f"{len(values)} people, {values.min():.2f} to {values.max():.2f}"
        print(f"  {name:58}{values.mean():.3f} ({low:.2f} to {high:.2f}); {spread}", flush=True)
