"""What the banner tells the therapist."""

import pytest

from bci_stream.display import guidance
from bci_stream.dsp.events import Cue, Reason
from bci_stream.session.decisions import Decision
from bci_stream.therapy.driver import Driver, Stage
from tests.session.test_electrodes import play


def test_an_electrode_that_keeps_spoiling_the_signal_is_named_without_any_trial():
    driver = Driver(play(45, 12, 32), "P01")
    assert guidance.problem(driver, {}).startswith("C4: this keeps spoiling the signal.")


def test_noise_on_every_electrode_points_to_the_reference():
    driver = Driver(play(100, 12, 32, columns=slice(None)), "P01")
    assert "Check the reference" in guidance.problem(driver, {})


@pytest.mark.parametrize(("reason", "is_told"), [(Reason.LOST_SAMPLES, True), (Reason.STALLED, False)])
def test_a_headset_that_is_back_is_not_said_to_have_stopped(reason, is_told):
    driver = Driver(play(0, 0, 0), "P01")
    driver.stage = Stage.RUN
    driver.decisions.append(Decision("day", Cue(1.0, 1.0, "right"), "abstain", reason, {}, "starter"))
    assert bool(guidance.problem(driver, {})) == is_told
