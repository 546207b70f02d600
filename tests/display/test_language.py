"""Both windows in another language."""

from pathlib import Path

import pytest

from bci_models.base import UserError
from bci_stream.decoder.caveats import CONFOUNDED, PRETRAINING_DATA
from bci_stream.display.home import Home
from bci_stream.display.language import Words, retell, speak, tr
from bci_stream.display.route import Route
from bci_stream.personal.control import Control
from bci_stream.storage import caveats
from bci_stream.therapy.advice import CAUSES
from bci_stream.therapy.gate import DISARMED_BECAUSE
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.rulings import Withheld
from bci_stream.therapy.therapy import PAUSED_BECAUSE
from tests.display.texts import marked_texts


def test_a_words_file_of_the_first_release_still_works():
    Path("old.toml").write_text('left = "Main gauche"\nhit = ""', encoding="utf-8-sig")
    words = Words.load(Path("old.toml"))
    assert (words.left, words.hit, words.rest) == ("Main gauche", "", "Rest")
    assert Words.load(Path("old.toml"), "vi").rest == "Nghỉ"


def test_a_translation_that_loses_a_value_is_refused():
    Path("own.toml").write_text('[therapist]\n"Affected hand: {side}" = "Main atteinte : {côté}"', encoding="utf-8")
    with pytest.raises(UserError, match=r"own\.toml.*Affected hand.*same names"):
        Words.load(Path("own.toml"))


def test_vietnamese_has_every_text_of_the_window_and_every_piece_of_advice():
    advice = [*CAUSES.values(), *DISARMED_BECAUSE.values(), *PAUSED_BECAUSE.values()]
    advice += [reason.sentence for reason in Withheld]
    assert {*marked_texts(), *advice} - set(Words.load(language="vi").therapist) == set()


def test_a_finished_sentence_is_translated_by_its_pattern_and_values_stay_text(route):
    speak(Words.load(language="vi"))
    Patient("{id}").create("left")
    with Patient("{id}").lock(), pytest.raises(UserError) as refusal:
        Patient("{id}").change_side("right")
    assert retell(str(refusal.value)).startswith("{id} đang trong buổi tập")
    assert retell("Something that nobody has translated {x}.") == "Something that nobody has translated {x}."
    assert tr("Rename {id}", id=r"{id} \1") == r"Đổi mã của {id} \1"


def test_each_label_of_a_caveat_is_translated(route):
    speak(Words.load(language="vi"))
    labels = [*caveats(simulated=True, random_weights=True).split("; "), CONFOUNDED, PRETRAINING_DATA]
    translated = retell("; ".join(labels)).split("; ")
    assert (len(translated), set(translated) & set(labels)) == (4, set())


@pytest.mark.parametrize("hits", [10, 38])
def test_the_test_of_control_is_told_in_vietnamese(hits, route):
    speak(Words.load(language="vi"))
    told = retell(Control(hits, 40, 0.5, swapped=True).sentence)
    assert f"đúng {hits}/40 lượt, mức may rủi là 50%. Trái và phải" in told


def test_the_therapists_language_is_chosen_in_the_window_and_remembered(route, window, page):
    route.home()
    chooser = page(Home).language
    chooser.choose("vi")
    assert "model-translated" in chooser.currentText()
    chooser.activated.emit(chooser.currentIndex())
    assert page(Home).add.text() == "Thêm bệnh nhân"
    speak(Words.load())
    Route(window).home()
    assert page(Home).add.text() == "Thêm bệnh nhân"
