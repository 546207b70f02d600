"""A patient whose EEG points to the other hand, and the therapist's confirmation that it is still."""

import pytest

from bci_stream.personal.confounds import ARTEFACTS, Confound
from bci_stream.session.continuous import Moment
from bci_stream.therapy.presenter import SelfPacedPresenter
from bci_stream.therapy.protocol import Protocol
from bci_stream.therapy.therapy import CONFOUND_NOTICES, Therapy
from tests.lsl.conftest import assert_replays, rows
from tests.therapy.course import LEAD_S, TRIAL_S, events_of, simulated_day
from tests.therapy.test_sessions import day, journal, with_events

ONE_HAND = ("right", "rest")


def test_pulses_are_withheld_until_confirmation_which_is_recorded(treat, patient):
    confirmation_s = LEAD_S + 4 * TRIAL_S - 2
    events = day(["right"] * 7, imagined={"right": "left"})
    therapy = treat(
        patient, with_events(events, {confirmation_s: [Therapy.confirm_other_hand_still]}), arm=True, classes=ONE_HAND
    )
    directory = therapy.driver.results.folder
    assert {row["confound"] for row in rows(directory)[:4] if row["attempt"] == "True"} == {"other_hand"}
    assert min(pulse.onset_s for pulse in therapy.device.pulses) > confirmation_s
    assert CONFOUND_NOTICES[Confound.OTHER_HAND] in [entry.get("notice") for entry in journal(therapy, "learning")]
    assert [entry["confirmed"] for entry in journal(therapy, "other_hand_still")] == [True]
    assert_replays(directory)

    assert patient.record.choices.other_hand_still
    next_day = day(["right"] * 2, seed=1, imagined={"right": "left"})
    assert any(each.rewarded for each in treat(patient, next_day, classes=ONE_HAND).driver.decisions)


@pytest.mark.parametrize("confound", [None, Confound.OTHER_HAND, Confound.OTHER_ARM_EMG])
def test_self_paced_hand_opens_only_without_confound(confound):
    presenter = SelfPacedPresenter(Protocol.named("self-paced"), "right")
    presenter.start_run(0)
    presenter.handle(Moment("", 1, 1, {}, 1.2, "right", activated=True, confound=confound))
    assert presenter.scene.hit is (None if confound else True)


@pytest.mark.parametrize("confound", ARTEFACTS)
def test_self_paced_artefact_is_reported_once(treat, patient, confound):
    moment = Moment("day", 1, 1, {}, 1.2, "left", confound=confound)
    actions = {1: [lambda therapy: therapy.driver.post(moment)] * 2}
    therapy = treat(patient, with_events(events_of(simulated_day([])[0], []), actions), continuous=True)
    assert [entry["notice"] for entry in journal(therapy, "learning")] == [CONFOUND_NOTICES[confound]]


def test_change_of_affected_side_withdraws_confirmation(patient):
    patient.remember(other_hand_still=True, false_rate=0.1)
    patient.change_side("right")
    assert patient.record.choices.other_hand_still
    patient.change_side("left")
    assert (patient.record.choices.other_hand_still, patient.record.choices.false_rate) == (False, 0.1)
