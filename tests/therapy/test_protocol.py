"""Protocol files, and the cues that a presenter gives from them."""

import random
from collections import Counter
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bci_models.base import UserError
from bci_stream.dsp.events import Cue, Reason
from bci_stream.session.continuous import Moment
from bci_stream.session.decisions import Decision
from bci_stream.therapy.order import CueOrder
from bci_stream.therapy.presenter import FollowingPresenter, Phase, ProtocolPresenter, SelfPacedPresenter
from bci_stream.therapy.protocol import Protocol, preset_names

HANDS = "left", "right"


def longest_streak(labels):
    return max(len(list(streak)) for _, streak in groupby(labels))


def present(protocol, respond, n_runs=1):
    """Gives runs to a right-sided patient, and returns when each scene was shown.

    `respond` takes the scene of a trial's imagery, and returns "reward", "miss" or "spoilt".
    """
    coming = []

    def on_imagery(scene, now_s):
        cue = Cue(now_s, now_s, scene.label)
        response = respond(scene)
        reason = Reason.ARTEFACT if response == "spoilt" else None
        decision = Decision("", cue, scene.label, reason, {}, "", rewarded=response == "reward")
        coming.extend([(now_s, cue), (now_s + (3 if decision.rewarded else 4), decision)])

    presenter = ProtocolPresenter(protocol, protocol.counts(HANDS, "right"), on_imagery)
    now_s = 1.0
    shown = []
    for _ in range(n_runs):
        presenter.start_run(now_s)
        while presenter.scene.phase != Phase.WAIT:
            if presenter.due_s is not None:
                shown.append((now_s, presenter.scene))
            presenter.shown(now_s)
            now_s += 0.125
            while coming and coming[0][0] <= now_s:
                presenter.handle(coming.pop(0)[1])
            presenter.tick(now_s)
    return shown


def cues_of(shown, practice=False):
    return [scene.label for _, scene in shown if scene.phase == Phase.CUE and scene.practice == practice]


def test_most_cues_are_for_the_affected_hand():
    protocol = Protocol.named()
    assert protocol.counts(HANDS, "left") == {"left": 18, "rest": 6, "right": 4}
    assert protocol.counts(["right", "rest"], "right") == {"right": 18, "rest": 10}
    uet175 = Protocol.named("uet175")
    assert uet175.counts(HANDS, "left") == {"left": 6, "right": 6, "rest": 0}
    assert uet175.rest_s[0] + uet175.feedback_s + uet175.cue_s + uet175.imagery_s == 8


@given(st.integers(2, 300), st.floats(0.3, 0.7), st.floats(0, 0.5), st.sampled_from([HANDS, ("right", "rest")]))
def test_a_run_has_its_counts_and_no_class_four_times_running(trials, affected_share, rest_share, classes):
    changes = {"trials": trials, "affected_share": affected_share, "rest_share": rest_share}
    counts = Protocol.named().model_copy(update=changes).counts(classes, "right")
    order = CueOrder()
    order.refill(counts)
    labels = [order.deal() for _ in range(trials)]
    assert Counter(labels) == Counter(counts)
    assert longest_streak(labels) <= 3


def test_no_place_in_a_run_gives_its_cue_away():
    random.seed(0)
    affected = Counter()
    for _ in range(200):
        order = CueOrder()
        order.refill(Protocol.named().counts(HANDS, "right"))
        affected.update(place for place in range(28) if order.deal() == "right")
    assert 0.45 < min(affected.values()) / 200 < max(affected.values()) / 200 < 0.88


def test_the_introduction_and_practice_come_once_and_the_hand_opens_with_the_decision():
    shown = present(Protocol.named(), lambda scene: "miss" if scene.label == "rest" else "reward", n_runs=2)
    assert [scene.label for _, scene in shown if scene.phase == Phase.INTRO] == ["right"]
    assert cues_of(shown, practice=True) == ["right", "rest"]
    assert len(cues_of(shown)) == 56
    (_, cue), (imagery_s, _), (feedback_s, feedback) = shown[2:5]
    assert (cue.label, feedback.hit, feedback_s - imagery_s) == ("right", True, 3)


def test_a_patient_who_is_found_half_the_time_gets_30_stimulations_in_20_minutes():
    random.seed(0)
    protocol = Protocol.named()
    found = iter(["reward", "miss"] * 100)
    shown = present(protocol, lambda scene: next(found) if scene.label == "right" else "miss", protocol.runs)
    rewards_s = [time_s for time_s, scene in shown if scene.hit and not scene.practice]
    breaks_s = 3 * 30
    assert sum(time_s < 20 * 60 - breaks_s for time_s in rewards_s) >= 30
    assert min(b - a for a, b in pairwise(rewards_s)) > protocol.trigger.refractory_s


@pytest.mark.parametrize("seed", range(5))
def test_spoilt_trials_are_given_again_and_a_run_still_ends(seed):
    random.seed(seed)
    protocol = Protocol.named().model_copy(update={"practice_trials": 0})
    spoilt = iter(["miss"] * 12 + ["spoilt"] * 6 + ["miss"] * 99)
    labels = cues_of(present(protocol, lambda scene: next(spoilt) if scene.label == "right" else "miss"))
    assert (labels.count("right"), longest_streak(labels)) == (18 + 6, 3)
    assert 28 + 14 <= len(cues_of(present(protocol, lambda scene: "spoilt"))) < 50


@pytest.mark.parametrize("name", preset_names())
def test_preset_allows_a_pulse_for_every_cue_of_the_affected_hand(name):
    protocol = Protocol.named(name)
    assert protocol.runs * protocol.counts(HANDS, "right")["right"] <= protocol.trigger.cap


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("runs = 4", []),
        ("runs = 5", ["Cues for the affected hand: 90. Pulses left: 72."]),
        ("[trigger]\nduration_s = 4", ["The rest after a pulse is 1.0 s longer than the protocol says."]),
        ("cue_s = 9\nrest_s = [0.1, 1]", ["The rest after a pulse is 0.4 s longer than the protocol says."]),
        (
            "[trigger]\nrefractory_s = 12",
            ["Pulses must be 12 s apart, and rewards can be 9 s apart, so some will get no pulse."],
        ),
    ],
)
def test_list_conflicts_names_times_and_counts_that_do_not_fit(text, expected):
    Path("mine.toml").write_text(text)
    assert Protocol.named("mine.toml").list_conflicts("right", 72, earliest_decision_s=2.5) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"reason": Reason.NO_BASELINE}, (None, True)),
        ({"evidence": None}, (None, True)),
        ({}, (False, False)),
        ({"attempt": True, "rewarded": True}, (True, False)),
    ],
)
def test_feedback_distinguishes_a_rejected_trial_from_a_missed_attempt(fields, expected):
    presenter = FollowingPresenter(Protocol.named())
    presenter.go(0)
    cue = Cue(0, 0, "right")
    presenter.handle(cue)
    presenter.handle(replace(Decision("", cue, "right", None, {}, "", attempt=False, evidence=0.2), **fields))
    assert (presenter.scene.hit, presenter.scene.rejected) == expected


def test_a_protocol_file_from_windows_and_from_the_first_release_changes_only_what_it_names():
    Path("mine.toml").write_bytes("\ufeffruns = 2\r\ncalibration_trials = 8\r\n\r\n[trigger]\r\ncap = 5\r\n".encode())
    mine = Protocol.named("mine.toml")
    assert (mine.runs, mine.imagery_s, mine.trigger.cap, mine.trigger.duration_s) == (2, 4, 5, 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("run = 2", "run: Extra"),
        ("cue_s = 2,5", "line 1"),
        ("cue_s = nan", "cue_s"),
        ("format = 2", "format"),
        ("", "empty"),
        ("rest_s = [4, 3]", r"rest_s.*minimum \(4\) is greater than the maximum \(3\)"),
        ("imagery_s = 1.5", "imagery_s.*1.75"),
        ("[trigger]\nduration_s = 10", r"refractory_s \(8\) is less than duration_s \(10\)"),
        ("[trigger]\npause_timeout_s = 3600", "pause_timeout_s"),
        ('[serial]\npulse = "ON"', "stops by itself"),
        ('[serial]\nstop = "\\u20AC"', "serial.stop"),
    ],
)
def test_a_bad_protocol_is_named_with_its_cause(text, cause):
    Path("mine.toml").write_text(text)
    with pytest.raises(UserError, match=f"mine.toml.*{cause}"):
        Protocol.named("mine.toml")


def test_a_self_paced_run_opens_only_the_affected_hand_and_its_time_stands_still_in_a_pause():
    presenter = SelfPacedPresenter(Protocol.named("self-paced"), "right", run_s=10)
    presenter.start_run(0)
    hits = []
    for label in HANDS:
        presenter.handle(Moment("", 1, 1, {}, 1.2, label, activated=True))
        hits.append(presenter.scene.hit)
    assert hits == [None, True]
    presenter.tick(4)
    presenter.hold()
    presenter.go(100)
    presenter.tick(105)
    assert presenter.scene.phase == Phase.IMAGERY
    presenter.tick(106)
    assert presenter.scene.phase == Phase.WAIT
