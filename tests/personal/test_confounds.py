"""Changes that resemble an attempt earn no reward."""

from dataclasses import replace

import pytest

from bci_stream.dsp.events import OtherHandStill
from bci_stream.personal.confounds import Confound
from benchmarks import false_attempts, people
from tests.personal.days import RATE, TYPICAL, day, decisions_of, events, rewarded, run, session_of

OTHER_HAND = {"right": TYPICAL["left"]}


@pytest.mark.parametrize("classes", [("left", "right"), ("right", "rest")])
def test_other_hand_is_not_rewarded_however_long_it_is_learnt(classes):
    decisions, _ = run(*day(["right"] * 20, OTHER_HAND), classes=classes)
    assert sum(each.attempt for each in decisions) >= 14
    assert {each.confound for each in decisions if each.attempt} == {Confound.OTHER_HAND}
    assert rewarded(decisions) == 0


def test_confirmation_restores_rewards():
    samples, cues = day(["right"] * 12, OTHER_HAND)
    played = events(samples, cues, size=RATE)
    played.insert(1 + len(cues) + round(cues[6].time_s), OtherHandStill(confirmed=True))
    decisions = decisions_of(session_of(classes=("right", "rest")), played)
    assert rewarded(decisions[:6]) == 0
    assert rewarded(decisions[6:]) >= 0.65


@pytest.mark.parametrize(
    ("build_case", "confound"),
    [
        (false_attempts.build_emg_decrease, Confound.SCALP_EMG),
        (false_attempts.build_eye_opening, Confound.EYE_OPENING),
    ],
)
def test_real_rest_with_confound_is_seldom_rewarded(build_case, confound, real_data):
    decisions = []
    for subject in "S001", "S003":
        case = build_case(real_data, subject)
        case = replace(case, samples_uv=case.samples_uv[: 165 * false_attempts.RATE_HZ], cues=case.cues[:15])
        decisions += people.decide(subject, [case], other_hand_still=True)
    assert rewarded(decisions, "right") <= 0.15
    found = [each for each in decisions if each.confound == confound]
    assert len(found) >= 3
    assert not any(each.attempt for each in found)
