"""Decoding without cues on real people: attempts found and false activations, beside a sliding CSP+LDA."""

from dataclasses import replace

import mne
import numpy as np
from scipy import signal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

from bci_stream.decoder.card import Person
from bci_stream.decoder.design import Design
from bci_stream.decoder.fitting import Fitter
from bci_stream.decoder.pseudo_online import IDLE, Trace, score
from bci_stream.dsp.frames import STEP_S
from bci_stream.personal.learner import Settings
from bci_stream.personal.rhythms import electrodes_among
from bci_stream.personal.starter import starter_for
from bci_stream.recordings.cohort import cut_epochs
from bci_stream.recordings.datasets import open_dataset
from bci_stream.session.core import Session
from bci_stream.session.loading import Loader
from benchmarks import people
from benchmarks.people import HAND_AND_REST, HANDS, print_rows

WINDOW_S = 2.0


def trace_of(run, times_s, evidence, activated):
    cues = [cue for cue in run.cues if cue[1] != "rest"]
    labels = np.full(len(times_s), "right", object)
    return Trace(STEP_S, np.array(times_s), np.array(evidence), labels, np.array(activated, bool), cues)


def traces(name, runs, classes=HANDS, learning=True, decoder=None):
    """One trace for each run. It reads only the windows that can activate, four a second."""
    person = Person([f"eegmmidb/{name}"])
    decoder = decoder or starter_for(runs[0].start, classes, person)
    loader = Loader(continuous=True, windows_hz=4, personal=Settings(learning=learning))
    moments = []
    session = Session(loader.start(decoder, "decoder", person), on_moment=moments.append)
    for run in runs:
        moments.clear()
        for event in run.events():
            session.feed(event)
        weighed = [each for each in moments if each.kept and each.evidence is not None]
        yield trace_of(run, *zip(*((each.stamp_s, each.evidence, each.activated) for each in weighed), strict=True))


def sliding_csp_lda(fitted_on, tested_on, false_per_minute):
    """The most that it finds at that false rate. Its threshold is chosen with hindsight, which favours it."""

    def windows(run):
        run = run.on(electrodes_among(run.start.channels))
        rate_hz = run.start.rate_hz
        sections = signal.butter(4, (8, 30), "bandpass", fs=rate_hz, output="sos")
        filtered = signal.sosfilt(sections, run.samples_uv - run.samples_uv[0], axis=0).T
        ends_s = np.arange(WINDOW_S, run.duration_s, STEP_S)
        length = round(WINDOW_S * rate_hz)
        return ends_s, np.array([filtered[:, end - length : end] for end in (ends_s * rate_hz).astype(int)])

    x = []
    y = []
    for run in fitted_on:
        ends_s, samples = windows(run)
        since_s = ends_s[:, None] - [time_s for time_s, label in run.cues if label != "rest"]
        trying = ((since_s >= 0.5 + WINDOW_S) & (since_s <= 4)).any(axis=1)
        idle = ~((since_s > 0) & (since_s < 4 + WINDOW_S)).any(axis=1) & (ends_s % 1 == 0)
        x.append(samples[trying | idle])
        y.append(trying[trying | idle])
    model = make_pipeline(mne.decoding.CSP(4, reg=0.01), LinearDiscriminantAnalysis())
    model.fit(np.concatenate(x), np.concatenate(y))
    tested = []
    for run in tested_on:
        ends_s, samples = windows(run)
        tested.append(trace_of(run, ends_s, model.decision_function(samples), []))
    found = [0.0]
    for threshold in np.quantile(np.concatenate([each.evidence for each in tested]), np.arange(0.8, 1, 0.004)):
        scores = score([replace(each, activated=each.at_threshold(threshold)) for each in tested])
        if scores["false_per_minute"] <= false_per_minute:
            found.append(scores["found"])
    return max(found)


def taught_by(runs):
    """The starter after a cued session of those runs."""
    starter = starter_for(runs[0].start, HAND_AND_REST)
    session = Session(Loader(personal=Settings(learning=True)).start(starter, "starter"))
    for run in runs:
        for event in run.events():
            session.feed(event)
    return session.learner.decoder()


def cues_unseen(name, runs):
    """Runs 3 and 4 as a self-paced session has them: no cue shows afterwards which of the signal was rest."""
    figures = {}
    for title, decoder in {"after two cued runs": taught_by(runs[:2]), "never taught": None}.items():
        scores = score(list(traces(name, runs[2:], HAND_AND_REST, learning=False, decoder=decoder)))
        figures |= {f"with no cue seen, {title}: {key}": scores[key] for key in ("found", "false_per_minute")}
    return figures


def self_paced(name, runs):
    scores = score(list(traces(name, runs, HAND_AND_REST))[2:])
    peer = sliding_csp_lda(runs[:2], runs[2:], scores["false_per_minute"])
    return {name: scores[name] for name in ("found", "false_per_minute", "found_at_random", "delay_s")} | {
        "found by CSP+LDA at that person's false rate": peer,
        "  the starter, less that": scores["found"] - peer,
        **cues_unseen(name, runs),
    }


def false_rate(trace, from_s=0.0, minutes=np.inf):
    """Activations a minute of clean signal. It is NaN with less than half a minute of that."""
    counted = (trace.times_s >= from_s) & (trace.times_s < from_s + 60 * minutes)
    clean_minutes = counted.sum() * STEP_S / 60
    return trace.activated[counted].sum() / clean_minutes if clean_minutes >= 0.5 else np.nan


def idle(name, minutes, with_idle_class):
    both = replace(minutes[0].then(minutes[1]), cues=[])
    *earlier, last = people.eegmmidb()[name]
    *imagery, after = traces(name, [*earlier, last.then(both)])
    own = list(traces(name, [*earlier, both], learning=False, decoder=with_idle_class))
    return {
        "the starter, learning: eyes open, straight after imagery": false_rate(after, last.duration_s, 1),
        "  then eyes closed": false_rate(after, last.duration_s + 60, 1),
        "  its share found, in the first two runs": score(imagery)["found"],
        "the starter from the first second, with no cue": false_rate(*traces(name, [both], learning=False)),
        "riemann with an idle class, fitted on others": false_rate(own[-1]),
        "  the share that it finds, in the first two runs": score(own[:-1])["found"],
    }


if __name__ == "__main__":
    mne.set_log_level("error")
    print("ds003810's runs 3 and 4, with the starter, having learnt from the earlier trials")
    print_rows([self_paced(*each) for each in people.ds003810().items()])
    print("EEGMMIDB's idle minutes: false activations a minute")
    others = sorted(set(people.eegmmidb()) - set(people.idle_minutes()))
    design = Design(model="riemann", channels="s22", classes=(*HANDS, IDLE))
    decoder = Fitter(cut_epochs(open_dataset("eegmmidb"), others, design)).fit(others).decoder
    print_rows([idle(name, minutes, decoder) for name, minutes in people.idle_minutes().items()])
