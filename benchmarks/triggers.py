"""How often the starter rewards people who do nothing, while every cue says that they try. The stated rate is 0.15."""

from dataclasses import replace

import mne
import numpy as np
from scipy import signal

from benchmarks import people
from benchmarks.people import HAND_AND_REST, decide, passed, print_rows, rewarded

CAPS = {"C3, Cz and C4": ("C3", "Cz", "C4"), "a Unicorn": ("Fz", "C3", "Cz", "C4", "Pz")}


def cued_every(run, period_s):
    times_s = np.arange(4, run.duration_s - 4, period_s)
    return replace(run, cues=[(time_s, people.HANDS[number % 2]) for number, time_s in enumerate(times_s)])


def with_gain_changes(run):
    """The gain halves or doubles every 20 s."""
    times_s = np.arange(len(run.samples_uv)) / run.start.rate_hz
    return replace(run, samples_uv=run.samples_uv * np.where(times_s // 20 % 2, 0.5, 1)[:, None])


def with_fading_gain(run):
    """The gain halves every 40 s."""
    times_s = np.arange(len(run.samples_uv)) / run.start.rate_hz
    centred_uv = run.samples_uv - run.samples_uv.mean(axis=0)
    return replace(run, samples_uv=centred_uv * 0.5 ** (times_s[:, None] / 40))


def tensing(run, rms_uv):
    """Noise like that of muscles is added to every electrode during each cue's imagery."""
    times_s = np.arange(len(run.samples_uv)) / run.start.rate_hz
    is_tense = np.any([(times_s > time_s) & (times_s < time_s + 4) for time_s, _ in run.cues], axis=0)
    noise_uv = np.random.default_rng(0).normal(0, rms_uv, run.samples_uv.shape)
    high_pass = signal.butter(2, 20, "highpass", fs=run.start.rate_hz, output="sos")
    return replace(run, samples_uv=run.samples_uv + is_tense[:, None] * signal.sosfilt(high_pass, noise_uv, axis=0))


def drowsy(eyes_open, eyes_closed, period_s):
    """One minute that swings between the two. Each sample is used once, or the detector would learn it by heart."""
    n_samples = min(len(eyes_open.samples_uv), len(eyes_closed.samples_uv))
    angles = np.pi * np.arange(n_samples)[:, None] / eyes_open.start.rate_hz / period_s
    open_uv = eyes_open.samples_uv[:n_samples] * np.abs(np.cos(angles))
    closed_uv = eyes_closed.samples_uv[:n_samples] * np.abs(np.sin(angles))
    return replace(eyes_open, samples_uv=open_uv + closed_uv)


def idle(name, eyes_open, eyes_closed):
    both = eyes_open.then(eyes_closed)
    trials = {
        "from the first second, eyes open and then closed": decide(name, [both]),
        "  closed and then open": decide(name, [eyes_closed.then(eyes_open)]),
        "  without learning": decide(name, [both], learning=False),
        "  with --early": decide(name, [both], early=True),
        "  cued every 4 s": decide(name, [cued_every(both, 4)]),
        "  cued every 13 s, 2 s ahead": decide(name, [cued_every(both, 13)], cue_lead_s=2),
        "  3 s of imagery every 5 s": decide(name, [cued_every(both, 5)], imagery_s=3),
        "  with a gain that changes every 20 s": decide(name, [with_gain_changes(both)]),
        "  with a gain that halves every 40 s": decide(name, [with_fading_gain(both)]),
        "  swinging between open and closed every 11 s": decide(name, [drowsy(eyes_open, eyes_closed, 11)]),
        "  every 17 s": decide(name, [drowsy(eyes_open, eyes_closed, 17)]),
        "  every 25 s": decide(name, [drowsy(eyes_open, eyes_closed, 25)]),
        "  with 3 µV of muscle noise at each cue": decide(name, [tensing(both, 3)]),
        "  with 15 µV": decide(name, [tensing(both, 15)]),
        "  at a stated rate of 0.05": decide(name, [both], false_rate=0.05),
    }
    trials |= {f"  on {cap}": decide(name, [both.on(channels)]) for cap, channels in CAPS.items()}
    return {title: rewarded(decisions) for title, decisions in trials.items()}


def sparse(name, runs):
    """What those caps pass of real attempts, since a detector that passes nothing would hold any rate."""
    return {f"on {cap}": passed(decide(name, [run.on(channels) for run in runs])) for cap, channels in CAPS.items()}


def as_attempts(run, every):
    """A run's cues to rest alone, each called a cue to move, except one in `every`."""
    times_s = [time_s for time_s, label in run.cues if label == "rest"]
    labels = ["rest" if every and number % every == 2 else "right" for number in range(len(times_s))]
    return replace(run, cues=list(zip(times_s, labels, strict=True)))


def watching(name, runs):
    """Only the trials of cued rest, which hold the response to the cross, the beep and the cue, but no imagery."""
    never, seldom = ([as_attempts(run, every) for run in runs] for every in (0, 5))
    decisions = decide(name, never, HAND_AND_REST)
    trials = {
        "none is cued as rest": decisions,
        "  in the first 20 trials": decisions[:20],
        "  without learning": decide(name, never, HAND_AND_REST, learning=False),
        "  as if the cue were shown 3 s ahead": decide(name, never, HAND_AND_REST, cue_lead_s=3),
        "one in five is cued as rest": decide(name, seldom, HAND_AND_REST),
        "  as if the cue were shown 1.5 s ahead": decide(name, seldom, HAND_AND_REST, cue_lead_s=1.5),
    }
    return {title: rewarded(decisions) for title, decisions in trials.items()}


if __name__ == "__main__":
    mne.set_log_level("error")
    print("EEGMMIDB's idle minutes, rewarded")
    print_rows([idle(name, *minutes) for name, minutes in people.idle_minutes().items()])
    print("ds003810's rest trials cued as attempts, rewarded")
    print_rows([watching(*each) for each in people.ds003810().items()])
    print("EEGMMIDB's real attempts, passed")
    print_rows([sparse(*each) for each in people.eegmmidb().items()])
