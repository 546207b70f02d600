"""The question about the other hand."""

from bci_stream.display.choices_form import ChoicesForm
from bci_stream.display.language import Words
from bci_stream.display.therapy_page import TherapyPage
from bci_stream.dsp.setup import Setup
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.therapy import CONFOUND_NOTICES
from tests.display.conftest import UNHURRIED


def test_question_waits_for_a_pause_and_answer_is_remembered(route, page, until, connect, headsets):
    Patient("P01").create("right")
    headsets()
    route.begin("P01", False, UNHURRIED, Setup())
    connect()
    session = page(TherapyPage)
    until(session.start.isEnabled)
    session.start.click()
    session.therapy.needs_other_hand_check = True
    session.tick()
    assert not session.question.answers
    session.handle_space()
    until(lambda: session.question.answers)
    session.question.answers["Yes, I watched it"].click()
    assert Patient("P01").record.choices.other_hand_still


def test_confirmation_can_be_withdrawn(route, page):
    Patient("P01").create("right")
    Patient("P01").remember(other_hand_still=True)
    route.begin("P01", False, UNHURRIED, Setup())
    form = page(ChoicesForm)
    assert form.other_hand.currentData()
    form.other_hand.setCurrentIndex(0)
    form.go.click()
    assert not Patient("P01").record.choices.other_hand_still


def test_confound_notices_are_translated():
    assert set(CONFOUND_NOTICES.values()) <= set(Words.load(language="vi").therapist)
