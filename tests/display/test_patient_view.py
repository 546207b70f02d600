"""What the patient sees, measured in pixels."""

import numpy as np
import pytest
from PyQt6.QtGui import QImage

from bci_stream.display import patient
from bci_stream.display.language import Words
from bci_stream.display.patient import PatientView, Picture, Result
from bci_stream.therapy.presenter import Phase, Scene

LABELS = ("left", "right", "rest")


@pytest.fixture
def look(qtbot, monkeypatch):
    """Shows a picture for so long at 125 ticks a second, and gives the light above the background's."""
    view = PatientView(Words.load())
    qtbot.addWidget(view)
    view.resize(640, 400)
    clock = type("Clock", (), {"now_s": 0.0, "perf_counter": lambda self: self.now_s})()
    monkeypatch.setattr(patient, "time", clock)

    def show(scene, seconds=1.0, **rest):
        for _ in range(round(seconds / 0.008)):
            clock.now_s += 0.008
            view.present(Picture(scene, **rest))
        image = view.grab().toImage().convertToFormat(QImage.Format.Format_RGB888)
        pixels = np.frombuffer(image.bits().asstring(image.sizeInBytes()), np.uint8).reshape(400, 640, 3)
        light = (pixels / 255) ** 2.2 @ [0.2126, 0.7152, 0.0722]
        return light - light[0, 0]

    return show


@pytest.mark.parametrize("label", LABELS)
def test_during_imagery_the_light_is_centred_and_nothing_moves_to_one_side(label, look):
    low = look(Scene(Phase.IMAGERY, label, evidence=0.1), progress=(3, 20))
    high = look(Scene(Phase.IMAGERY, label, evidence=0.9), progress=(3, 20))
    moved = high - low
    assert moved.sum() > 0.3 * low.sum()
    assert np.abs(moved - moved[:, ::-1]).sum() < 0.02 * moved.sum()
    assert np.average(np.arange(640), weights=low.sum(axis=0)) == pytest.approx(319.5, abs=1.5)


def test_the_cued_hand_stays_visible_and_rest_gives_the_eyes_as_much(look):
    left, right, rest = (look(Scene(Phase.IMAGERY, label, evidence=0.5)) for label in LABELS)
    assert rest.sum() == pytest.approx(right.sum(), rel=0.1)
    assert left.sum() == pytest.approx(right.sum(), rel=0.1)
    middle = np.s_[150:250, 255:385]
    left, right, rest = (light[middle] > 0.2 for light in (left, right, rest))
    assert (left != right[:, ::-1]).mean() < 0.02
    assert (left != right).mean() > 0.04
    assert (rest != right).mean() > 0.2


def test_evidence_that_comes_in_steps_glides_at_more_than_30_frames_a_second(look):
    look(Scene(Phase.IMAGERY, "right"))
    frames = [look(Scene(Phase.IMAGERY, "right", evidence=1.0), seconds=0.008).sum() for _ in range(31)]
    steps = np.diff(frames)
    assert (steps > 0).sum() >= 8  # in a quarter of a second
    assert steps.min() >= 0
    assert steps.max() < 0.3 * steps.sum()


def test_a_reward_shows_in_its_first_frame_and_the_hand_goes_on_opening(look):
    def hand_height(light):
        is_dark = light[110:290, 290:350] < 0.05
        return is_dark.any(axis=1).sum()

    closed = look(Scene(Phase.IMAGERY, "right", evidence=0.5))
    first = look(Scene(Phase.FEEDBACK, "right", hit=True), seconds=0.008)
    opened = look(Scene(Phase.FEEDBACK, "right", hit=True))
    assert first[100:300].sum() > 1.3 * closed[100:300].sum()
    assert hand_height(opened) > 1.2 * hand_height(first)


@pytest.mark.parametrize("label", LABELS)
def test_rejected_trial_shares_almost_no_pixel_with_unrewarded_feedback(label, look):
    unrewarded = look(Scene(Phase.FEEDBACK, label), seconds=0.01) > 0.1
    rejected = look(Scene(Phase.FEEDBACK, label, rejected=True), seconds=0.01) > 0.1
    assert rejected.sum() > 2000
    assert (rejected & unrewarded).sum() < 0.2 * (rejected | unrewarded).sum()


def test_progress_and_the_result_grow_with_their_counts(look):
    miss = Scene(Phase.FEEDBACK, "left", hit=False)
    assert look(miss, progress=(2, 20))[:70].sum() < 0.5 * look(miss, progress=(18, 20))[:70].sum()
    few, many = (look(Scene(), result=Result("left", rewarded, 10))[:335].sum() for rewarded in (1, 9))
    assert many > 1.2 * few


def test_the_introduction_moves_and_has_no_words(look):
    early = look(Scene(Phase.INTRO, "right"), seconds=0.5)
    late = look(Scene(Phase.INTRO, "right"), seconds=5)
    assert late.sum() > 1.2 * early.sum()
    assert not late[:50].any()
    assert not late[350:].any()
