"""EMG channels on the arms."""

from dataclasses import replace

import mne
import numpy as np
import pandas as pd
import pytest

from bci_stream.dsp.emg import find_emg_side
from bci_stream.personal.learner import Settings
from bci_stream.session.replay import open_replay
from tests.personal.days import CAP, RATE, SIGNAL, day, decisions_of, events, session_of


@pytest.mark.parametrize(
    ("name", "side"),
    [("EMG_L", "left"), ("emg right FDS", "right"), ("LeftEMG", "left"), ("REMG2", "right")]
    + [(name, None) for name in ("EMG1", "EMG flexor", "EMG L-R", "EOG_L")],
)
def test_find_emg_side(name, side):
    assert find_emg_side(name) == side


def test_other_arm_withholds_reward_and_cued_arm_is_recorded(tmp_path):
    samples, cues = day(["right"] * 10)
    times_s = np.arange(len(samples)) / RATE
    gains = np.ones((len(samples), 3))
    for index, cue in enumerate(cues):
        gains[(times_s > cue.time_s + 0.5) & (times_s < cue.time_s + 4), index % 2] = 6
    emg_uv = gains * np.random.default_rng(0).normal(0, 5, gains.shape)
    emg_uv[:, 2] = 0
    info = mne.create_info([*CAP, "EMG left", "EMG right", "EMG left 2"], RATE, ["eeg"] * len(CAP) + ["emg"] * 3)
    raw = mne.io.RawArray(np.hstack([samples, emg_uv]).T * 1e-6, info)
    raw.set_annotations(mne.Annotations([cue.time_s for cue in cues], 0, "right"))
    runner = open_replay(raw, "starter", personal=Settings(learning=True, other_hand_still=True), out=tmp_path / "out")
    runner.run()
    table = pd.read_csv(tmp_path / "out/decisions.csv")
    other_arm, cued_arm = table[::2], table[1::2]
    assert not other_arm.rewarded.any()
    assert set(other_arm.confound[other_arm.attempt]) == {"other_arm_emg"}
    assert cued_arm.rewarded.sum() >= 3
    assert cued_arm.emg_right.between(4, 8).all()
    assert cued_arm.emg_left.between(0.8, 1.5).all()
    assert runner.learner.control.n_trials == 5


@pytest.mark.parametrize(("resting_rms_uv", "has_nan"), [(2000, False), (5, True)], ids=["high gain", "lost samples"])
def test_emg_ratio_is_independent_of_gain_and_lost_samples(resting_rms_uv, has_nan):
    samples, cues = day(["right"] * 4)
    emg_uv = np.random.default_rng(0).normal(0, resting_rms_uv, len(samples))
    for cue in cues:
        contraction = emg_uv[round((cue.time_s + 0.5) * RATE) : round((cue.time_s + 4) * RATE)]
        contraction *= 6
        if has_nan:
            contraction[:: RATE // 2] = np.nan
    signal = replace(SIGNAL, channels=(*CAP, "EMG_L"))
    decisions = decisions_of(session_of(), events(np.column_stack([samples, emg_uv]), cues, signal=signal))
    assert [each.emg_ratios["left"] for each in decisions] == pytest.approx([6] * 4, abs=1.5)
    assert not any(each.rewarded for each in decisions)
