"""The list of patients and its forms, used as a therapist would."""

import datetime
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pyqtgraph as pg
import pytest
from PyQt6.QtCore import QPoint, QPointF, Qt
from PyQt6.QtGui import QWheelEvent
from PyQt6.QtWidgets import (
    QApplication,
    QComboBox,
    QDateEdit,
    QFileDialog,
    QInputDialog,
    QLabel,
    QLineEdit,
    QPushButton,
)

from bci_stream.display import launcher
from bci_stream.display.choices_form import ChoicesForm
from bci_stream.display.home import Home
from bci_stream.display.language import remember_language
from bci_stream.display.patient_forms import AddForm, RenameForm, ScoreForm
from bci_stream.display.stream_form import StreamForm
from bci_stream.dsp.setup import Setup
from bci_stream.lsl.simulated import SimulatedHeadset
from bci_stream.therapy.patients import Patient, known_ids
from bci_stream.therapy.record import Choices, Score
from bci_stream.therapy.station import current_station
from tests.conftest import ROOT
from tests.report.sessions import trial, write_session


@pytest.fixture
def patient(route):
    """P01, who is chosen in a list of two."""
    Patient("P02").create("left")
    Patient("P01").create("right")
    route.home(Patient("P01"))
    return Patient("P01")


def test_adding_needs_a_side_and_an_id_that_is_free(patient, page):
    page(Home).add.click()
    form = page(AddForm)
    form.id.setText("P03")
    assert not form.go.isEnabled()
    assert "Did you mean" in form.banner.text()
    form.side.setCurrentText("left")
    form.id.setText(" p01 ")
    assert not form.go.isEnabled()
    assert form.banner.text().startswith("P01 is in the list already")
    form.id.setText("<b>Trần</b>")
    form.go.click()
    home = page(Home)
    assert (home.name.text(), home.side.text()) == ("<b>Trần</b>", "Affected hand: left")
    assert all(label.textFormat() == Qt.TextFormat.PlainText for label in home.findChildren(QLabel))


def test_an_unknown_id_on_the_command_line_makes_no_patient_by_itself(patient, route, page):
    route.begin("P1", False, {}, Setup())
    page(AddForm).back.click()
    assert page(Home).patient is None
    assert known_ids() == ["P01", "P02"]


def test_the_mouse_wheel_changes_nothing_on_any_form(patient, route, page):
    def turn_wheel_over_all(form):
        fields = [*form.findChildren(QComboBox), *form.findChildren(QDateEdit)]
        assert fields
        for field in fields:
            before = field.text() if isinstance(field, QDateEdit) else field.currentText()
            field.setFocus()
            for notch in -120, -120, 120:
                for target in field, *field.findChildren(QLineEdit):
                    no_key = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase
                    turn = QWheelEvent(QPointF(5, 5), QPointF(5, 5), QPoint(), QPoint(0, notch), *no_key, False)
                    QApplication.sendEvent(target, turn)
                    assert before == (field.text() if isinstance(field, QDateEdit) else field.currentText())

    turn_wheel_over_all(page(Home))
    for opener, kind in ("add", AddForm), ("add_score", ScoreForm), ("start", ChoicesForm):
        route.home(patient)
        getattr(page(Home), opener).click()
        turn_wheel_over_all(page(kind))
    page(ChoicesForm).go.click()
    turn_wheel_over_all(page(StreamForm))
    assert (patient.record.affected_side, patient.record.choices) == ("right", Choices())


def test_changing_the_affected_hand_is_confirmed_and_recorded(patient, page, press):
    home = page(Home)
    home.change_side.click()
    assert "of P01 to left?" in home.question.text.text()
    press(Qt.Key.Key_Return)
    home.list.setCurrentRow(1)  # a question about one patient is never answered for the next
    assert not home.question.answers
    assert patient.record.affected_side == "right"

    home.list.setCurrentRow(0)
    home.change_side.click()
    home.question.answers["Change hand"].click()
    (change,) = patient.record.side_changes
    assert (change.old, change.new, patient.record.affected_side) == ("right", "left", "left")
    assert "changed from right to left" in home.banner.text()


def test_renaming_exporting_and_deleting(patient, page, monkeypatch):
    page(Home).rename.click()
    form = page(RenameForm)
    form.id.setText("p02")
    form.go.click()
    assert "already" in page(RenameForm).banner.text()
    form.id.setText("Q7")
    form.go.click()
    home = page(Home)
    assert (home.name.text(), known_ids()) == ("Q7", ["P02", "Q7"])

    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: ("Q7", ""))
    home.export.click()
    assert "Exported" in page(Home).banner.text()
    with zipfile.ZipFile("Q7.zip") as archive:
        assert archive.namelist() == [f"{Patient('Q7').folder.name}/patient.json"]

    home.delete.click()
    home.question.answers["Cancel"].click()
    assert known_ids() == ["P02", "Q7"]
    home.delete.click()
    home.question.answers["Delete for good"].click()
    assert (known_ids(), home.list.count(), home.patient) == (["P02"], 1, None)


def test_a_score_is_entered_with_its_date_plotted_and_removed(patient, page):
    page(Home).add_score.click()
    form = page(ScoreForm)
    form.date.setText("2024-03-05")
    for mistake in "", "many", "nan", "3_1", "1,000":
        form.value.setText(mistake)
        form.go.click()
        assert "as a number" in form.banner.text()
    form.value.setText("31,5")
    form.go.click()
    assert patient.record.scores == (Score(date=datetime.date(2024, 3, 5), scale="Fugl-Meyer (arm)", value=31.5),)
    home = page(Home)
    (line,) = home.history.score_trend.listDataItems()
    assert (*line.xData, *line.yData) == (datetime.datetime(2024, 3, 5, 12).timestamp(), 31.5)
    home.remove_score.click()
    home.question.answers["Remove"].click()
    assert patient.record.scores == ()


@pytest.mark.parametrize(
    ("typed_date", "typed_value", "expected_message"),
    [
        ("2024-02-30", "30", "date that exists"),
        ("2024-13-01", "30", "date that exists"),
        ("05/03/2024", "30", "year-month-day"),
        ("24-03-05", "30", "year-month-day"),
        ("2999-01-01", "30", "in the future"),
        ("1024-03-05", "30", "too long ago"),
        ("2024-03-05", "99", "from 0 to 66, not 99"),
    ],
)
def test_score_form_refuses_an_impossible_date_or_value(
    patient, page, qtbot, typed_date, typed_value, expected_message
):
    page(Home).add_score.click()
    form = page(ScoreForm)
    form.date.selectAll()
    qtbot.keyClicks(form.date, typed_date)
    form.value.setText(typed_value)
    form.go.click()
    assert expected_message in form.banner.text()
    assert (form.date.text(), patient.record.scores) == (typed_date, ())


def test_history_marks_a_change_of_difficulty_in_the_therapists_language(patient, route, page):
    for day, false_rate in (2, 0.15), (4, 0.3):
        write_session(patient, [trial("right", True)], started=f"2026-03-0{day}T10:00:00+07:00", false_rate=false_rate)
    remember_language("vi")
    route.home(patient)
    history = page(Home).history
    assert "độ khó đã được đổi từ 15% sang 30%" in history.change_label.text()
    (marker,) = (item for item in history.eeg_trend.items() if isinstance(item, pg.InfiniteLine))
    assert marker.value() == datetime.datetime.fromisoformat("2026-03-03T10:00:00+07:00").timestamp()


def test_todays_choices_are_remembered_and_each_form_names_the_patient_and_goes_back(patient, page):
    page(Home).start.click()
    form = page(ChoicesForm)
    form.protocol.choose("missing.toml")
    form.go.click()
    assert "There is no protocol" in form.banner.text()
    form.protocol.choose("uet175")
    form.hands.choose(False)
    form.language.choose("vi")
    form.go.click()
    assert patient.record.choices == Choices(protocol="uet175", both_hands=False, language="vi")
    assert page(StreamForm).title.text().startswith("P01")
    page(StreamForm).back.click()
    form = page(ChoicesForm)
    assert (form.title.text()[:3], form.protocol.currentText()) == ("P01", "uet175")
    form.back.click()
    assert page(Home).name.text() == "P01"


@pytest.mark.skipif(sys.platform != "linux", reason="a desktop entry is Linux's")
def test_the_launcher_starts_bci_live_on_the_same_patients(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in "XDG_DATA_HOME", "XDG_CONFIG_HOME", "XDG_DESKTOP_DIR":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("BCI_PATIENTS_DIR", 'room "2" costs $5, 100%')
    status, printed, _ = cli("bci-live", "--install-launcher")
    entry = tmp_path / "Desktop/bci-therapy.desktop"
    assert (status, str(entry) in printed, os.access(entry, os.X_OK)) == (0, True, True)
    assert entry.read_text() == (tmp_path / ".local/share/applications" / entry.name).read_text()

    fields = dict(line.split("=", 1) for line in entry.read_text().splitlines()[1:])
    assert Path(fields["Icon"]) == launcher.ICON
    assert launcher.ICON.exists()
    # Once the file's own escapes are undone, the specification's quoting is the shell's.
    command = fields["Exec"].replace("\\\\", "\\").replace("%%", "%")
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {command}"], text=True).splitlines()
    assert 'BCI_PATIENTS_DIR=room "2" costs $5, 100%' in words
    assert (Path(words[-1]).name, os.access(words[-1], os.X_OK)) == ("bci-live", True)


def test_options_for_one_patient_never_carry_over_to_another(patient, route, page):
    def fixed_choices():
        return [label.text() for label in page(ChoicesForm).findChildren(QLabel)].count("As given on the command line")

    route.begin("P01", False, {"arm": True, "stimulator": "serial:COM3"}, Setup())
    assert fixed_choices() == 1
    page(ChoicesForm).back.click()
    page(Home).list.setCurrentRow(1)
    page(Home).start.click()
    assert fixed_choices() == 0


def test_choices_offer_each_port_as_both_kinds_and_preselect_neither(patient, page, monkeypatch):
    monkeypatch.setattr("bci_stream.display.choices_form.list_serial_ports", lambda: ["COM3"])
    page(Home).start.click()
    choice = page(ChoicesForm).stimulator
    assert [choice.itemData(index) for index in range(choice.count())] == [None, "serial:COM3", "triggerbox:COM3"]
    assert choice.currentData() is None


@pytest.mark.parametrize(("kind_index", "expected"), [(0, None), (1, "serial:COM7"), (2, "triggerbox:COM7")])
def test_the_station_and_a_port_that_is_not_listed_are_set_among_todays_choices(
    patient, page, monkeypatch, kind_index, expected
):
    monkeypatch.setattr(QInputDialog, "getItem", lambda *arguments, **_: (arguments[3][kind_index], True))
    page(Home).start.click()
    form = page(ChoicesForm)
    monkeypatch.setattr(QInputDialog, "getText", lambda *_: (" COM7 ", True))
    [each for each in form.findChildren(QPushButton) if each.text() == "Other…"][-1].click()
    form.station.setText("room 2")
    form.go.click()
    assert "can't be a station" in page(ChoicesForm).banner.text()
    form.station.setText("room2")
    form.go.click()
    page(StreamForm)
    assert (current_station(), Patient("P01").record.choices.stimulator) == ("room2", expected)


def test_a_form_can_be_typed_into_at_once(patient, window, page, until):
    window.activateWindow()
    until(window.isActiveWindow)
    page(Home).add.setFocus()
    page(Home).add.click()
    until(page(AddForm).id.isVisible)
    assert page(AddForm).id.hasFocus()


def test_a_simulated_patient_leaves_the_users_own_settings_for_lsl_alone():
    own = os.environ["LSLAPICFG"]
    SimulatedHeadset().close()
    assert os.environ["LSLAPICFG"] == own


def test_a_rehearsal_from_the_list_does_not_hide_the_networks_headsets():
    """liblsl reads its settings once. Those of these tests name a session of their own, which shows whose it has."""
    program = """
import pylsl
from bci_stream.lsl import discovery
discovery.settle_discovery()
discovery.keep_discovery_local()
print(pylsl.StreamOutlet(pylsl.StreamInfo(source_id="probe")).get_info().session_id())
"""
    session = subprocess.check_output([sys.executable, "-c", program], text=True, cwd=ROOT).strip()
    assert session == f"test{os.getpid()}"
