"""Sessions in the window, run as a therapist would, against real LSL streams."""

import shutil
from pathlib import Path

import pytest
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtWidgets import QLabel

from bci_stream.display import home as home_module
from bci_stream.display.choices_form import ChoicesForm
from bci_stream.display.home import Home
from bci_stream.display.patient_forms import AddForm
from bci_stream.display.replay_page import ReplayPage, ReviewPage
from bci_stream.display.summary_form import SummaryForm
from bci_stream.display.therapy_page import TherapyPage
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.simulation import CHANNELS
from bci_stream.report.outcomes import Outcomes
from bci_stream.session.replay import open_replay
from bci_stream.therapy import patients
from bci_stream.therapy.driver import Driver, Stage
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.presenter import Phase
from bci_stream.therapy.therapy import SWAPPED
from tests.conftest import ROOT
from tests.display.conftest import QUICK, UNHURRIED
from tests.lsl.conftest import assert_replays
from tests.lsl.sender import Outlet

NAME = "<img src=x onerror=alert(1)>"


def column(table, index):
    return [table.item(row, index).text() for row in reversed(range(table.rowCount()))]


def test_from_the_empty_list_to_a_report_with_the_stimulator_pulled_mid_pulse(
    route, window, page, until, press, connect, headsets, terminal, qtbot, monkeypatch
):
    headsets()
    route.begin(None, False, UNHURRIED, Setup())
    assert "no patients yet" in page(Home).banner.text()
    page(Home).add.click()
    form = page(AddForm)
    form.id.setText(NAME)
    form.side.setCurrentText("right")
    form.go.click()
    page(Home).start.click()
    connect(stimulator=terminal)
    session = page(TherapyPage)
    bar = session.bar
    until(session.start.isEnabled)
    assert bar.hand.text() == "Affected hand: right"

    # A test pulse waits for a click, and Space stops it.
    until(lambda: session.banner.text().startswith("Triggers are not armed"))
    bar.test.click()
    press(Qt.Key.Key_Escape)
    assert (session.question.answers, session.driver.stage) == ({}, Stage.CHECK)
    bar.test.click()
    assert "right hand" in session.question.text.text()
    assert b"T" not in terminal.received
    session.question.answers["Send the pulse"].click()
    until(lambda: b"T2000\n" in terminal.received)
    press(Qt.Key.Key_Space)
    assert not session.therapy.gate.stimulating
    until(lambda: b"S\n" in terminal.received.partition(b"T")[2])

    bar.easier.click()
    assert bar.difficulty.text() == "20% of rest would pass"
    bar.arm.click()
    assert bar.arm.text() == "Armed"
    assert "The rest after a pulse is 3.9 s longer" in session.therapy.notice.text
    session.start.click()
    until(lambda: terminal.received.count(b"T") == 2)
    terminal.unplug()
    until(lambda: "stimulator was lost" in session.banner.text())
    until(lambda: session.driver.paused and "Nothing is listening" in bar.state.text())
    assert session.banner.isVisible()
    assert (bar.arm.isChecked(), bar.state.text()) == (False, f"○ Nothing is listening on {terminal.name}.")
    assert column(session.dashboard.table, 4).count("● Stimulated") == 1
    bar.arm.click()
    assert session.banner.text().startswith(f"The stimulator at {terminal.name} can't be opened. Plug it in")
    assert not bar.arm.isChecked()
    assert all(label.textFormat() == Qt.TextFormat.PlainText for label in window.findChildren(QLabel))

    press(Qt.Key.Key_Escape)
    session.question.answers["End the session"].click()
    page(SummaryForm).notes.setPlainText("<script>tired</script>")
    page(SummaryForm).go.click()
    home = page(Home)
    assert (column(home.history.session_table, 2), column(home.history.session_table, 4)) == (
        ["1"],
        ["<script>tired</script>"],
    )
    (folder,) = Patient(NAME).sessions
    assert len(Outcomes(folder).entries("test_pulse")) == 1
    assert {"cue", "imagery", "reward", "decision"} == {
        line.split(",")[0] for line in (folder / "display.csv").read_text().split()[1:]
    }
    opened = []
    monkeypatch.setattr(home_module, "open_in_browser", opened.append)
    home.report.click()
    until(lambda: opened)
    report = opened[0].read_text(encoding="utf-8")
    assert "&lt;script&gt;tired" in report
    assert NAME not in report

    # The position bar goes forward and back, and the replay leaves no file.
    before = sorted(Path().rglob("*"))
    home.replay.click()
    review = page(ReviewPage)
    slider = review.bar.slider
    qtbot.mouseClick(slider, Qt.MouseButton.LeftButton, pos=QPoint(slider.width() - 1, 5))
    until(lambda: "has ended" in review.banner.text())
    assert column(review.dashboard.table, 2).count("found") >= 1
    qtbot.mouseClick(slider, Qt.MouseButton.LeftButton, pos=QPoint(slider.width() // 4, 5))
    until(lambda: window.page is not review)
    again = page(ReviewPage).bar.slider
    until(lambda: again.value() >= again.maximum() // 4)
    assert again.value() < again.maximum()
    press(Qt.Key.Key_Escape)
    assert page(Home).name.text() == NAME
    assert sorted(Path().rglob("*")) == before

    route.home(Patient(NAME).rename("P09"))
    page(Home).report.click()
    until(lambda: len(opened) == 2)
    assert "Session of P09" in opened[1].read_text(encoding="utf-8")


def test_a_bad_electrode_a_break_a_reconnection_and_closing_the_window(
    route, window, page, until, connect, headsets, qtbot
):
    Patient("P01").create("left")
    headset = headsets()
    route.begin("p01", False, UNHURRIED, Setup())
    connect(QUICK.replace("trials = 40", "trials = 2").replace("[1.5, 1.5]", "[0.2, 0.2]"))
    session = page(TherapyPage)
    head = session.dashboard.head
    until(session.start.isEnabled)
    headset.dead = {"C4"}
    until(lambda: session.banner.text().startswith("C4:"))
    session.start.click()
    assert (session.question.text.text()[:3], session.driver.stage) == ("C4:", Stage.CHECK)
    headset.dead = set()
    session.question.answers["Drop and start"].click()
    until(lambda: tuple(head.greyed) == ("C4",) and session.dashboard.enlarged)

    until(lambda: session.title.text() == "P01: Break" and "the hand opened in" in session.banner.text())
    assert session.therapy.control in session.banner.text()
    session.screen_button.click()
    until(head.isVisible)
    qtbot.mouseClick(head, Qt.MouseButton.LeftButton, pos=head.place_of("C4").toPoint())
    session.question.answers["Restore"].click()
    until(lambda: not head.greyed)

    session.bar.arm.click()
    assert "Nothing is listening" in session.bar.state.text()
    headset.switch_off()
    until(lambda: set(head.greyed) == set(CHANNELS) and not session.start.isEnabled())
    headsets(source_id="second")
    until(lambda: "is back" in session.banner.text() and session.start.isEnabled())
    assert (session.bar.arm.isChecked(), session.bar.arm.text()) == (False, "Arm triggers")

    session.start.click()
    until(lambda: session.views[0].picture.scene.phase == Phase.IMAGERY)
    window.close()
    assert (window.isVisible(), session.driver.paused) == (True, True)
    session.question.answers["End and close"].click()
    until(lambda: not window.isVisible())
    (folder,) = Patient("P01").sessions
    assert (folder / "report.html").exists()
    assert_replays(folder)


@pytest.mark.parametrize("remembered", [{"headset": "openbci"}, {"channel_names": ",".join(reversed(CHANNELS))}])
def test_what_is_remembered_never_relabels_a_headset_silently(remembered, route, page, until, connect, headsets):
    patient = Patient("P01")
    patient.create("right")
    patient.remember_setup(Setup(**remembered))
    headsets()
    route.begin("P01", False, UNHURRIED, Setup())
    form = connect()
    if "channel_names" in remembered:
        until(lambda: form.question.answers)
        assert not patient.sessions
        form.question.answers["The headset's"].click()
    session = page(TherapyPage)
    until(lambda: session.dashboard.traces.monitor)
    assert session.dashboard.traces.monitor.channels == tuple(CHANNELS)
    assert ("not the preset's" in session.problem()) == ("headset" in remembered)


def test_a_cap_without_names_is_named_and_another_cap_leads_to_learning_afresh(route, page, until, connect, headsets):
    Patient("P01").create("right")
    first = headsets(labels=())
    route.begin("P01", False, UNHURRIED, Setup())
    form = connect()
    until(lambda: 'in order with "Electrodes"' in form.banner.text())
    form.names.setText(",".join(CHANNELS))
    form.go.click()
    page(TherapyPage).end()
    page(SummaryForm).go.click()
    first.switch_off()

    headsets(labels=[{"C3": "F3"}.get(name, name) for name in CHANNELS], source_id="second")
    page(Home).start.click()
    form = connect()
    for answer in "The headset's", "Yes, learn afresh":
        until(lambda answer=answer: answer in form.question.answers)
        form.question.answers[answer].click()
    assert "C3" not in page(TherapyPage).driver.use.card.preprocessing.channels


def test_the_window_follows_another_programs_cues_and_shows_a_warning(route, page, until, connect, headsets):
    Patient("P01").create("right")
    headset = headsets()
    markers = Outlet("cues", "Markers", dtype="string", source_id="cues").open()
    route.begin("P01", False, UNHURRIED, Setup(markers="cues"))
    connect()
    session = page(TherapyPage)
    until(lambda: session.start.isEnabled() and markers.have_consumers())
    session.start.click()
    until(lambda: "Another program gives the cues" in session.banner.text())
    until(lambda: '"resumed"' in (session.driver.results.folder / "journal.jsonl").read_text(encoding="utf-8"))
    markers.push_sample(["left"])
    until(lambda: session.views[0].picture.scene.label == "left")
    until(lambda: column(session.dashboard.table, 1) == ["left"])
    session.therapy.tell(SWAPPED, is_problem=True)
    until(lambda: session.banner.text() == SWAPPED and session.banner.property("problem"))

    # A headset that comes back may be on another head, so no cue counts until the therapist goes on.
    headset.switch_off()
    headsets(source_id="second")
    until(lambda: "Check who wears it" in session.banner.text())
    assert session.driver.paused


def test_a_rehearsal_without_cues_is_armed_by_its_own_question_and_disarmed_by_a_crash(route, window, page, until):
    route.begin(None, True, UNHURRIED, Setup())
    page(ChoicesForm).protocol.choose("self-paced")
    page(ChoicesForm).go.click()
    session = page(TherapyPage)
    session.bar.arm.click()
    assert (session.therapy.gate.armed, session.bar.arm.isChecked()) == (False, False)
    session.question.answers["Arm without cues"].click()
    assert session.therapy.gate.armed
    assert not session.bar.difficulty.isVisible()
    assert session.caveat.text() == "SIMULATED DATA"

    until(session.start.isEnabled)
    session.start.click()
    window.showMinimized()
    until(lambda: session.driver.paused)  # the patient could not see the screen
    window.showNormal()

    therapy = session.therapy
    window.fail(KeyError("a fault of ours"))
    assert not therapy.gate.armed
    assert "a fault of ours" in window.page.banner.text()
    until((therapy.driver.results.folder / "summary.json").exists)


def test_a_replay_without_cues_lists_each_activation_and_opens_the_hand(route, page, sim_data):
    runner = open_replay("sim/ID05", Path("starter"), data=sim_data, continuous=True)
    route.replay(Driver(runner, "sim/ID05"))
    replay = page(ReplayPage)
    table = replay.dashboard.table
    seen = set()

    def look(event):
        seen.add(replay.views[0].picture.scene.hit)
        if table.rowCount():
            replay.end()

    replay.on_event = look
    page(SummaryForm)
    assert replay.driver.summary["continuous"]["n_activations"] >= 1
    assert True in seen


@pytest.mark.parametrize("stored", sorted((ROOT / "tests/stored").iterdir()), ids=lambda path: path.name)
def test_a_stored_patients_session_is_listed_and_replayed(stored, route, page, until):
    shutil.copytree(stored / "patients/simulated", patients.root())
    route.home()
    home = page(Home)
    home.list.setCurrentRow(0)
    assert home.history.session_table.rowCount() == len(home.patient.sessions) > 0
    n_trials = len(Outcomes(home.history.chosen_session).trials)
    home.replay.click()
    review = page(ReviewPage)
    review.seek(review.bar.slider.maximum())
    until(lambda: "has ended" in review.banner.text())
    assert review.dashboard.table.rowCount() == n_trials


def test_a_replay_can_be_paused_and_sped_up(route, page, until, press, sim_data, sim_run, qtbot):
    runner = open_replay("sim/ID05", sim_run, data=sim_data)
    runner.source.pacer.speed = 10
    route.replay(Driver(runner, "sim/ID05"))
    replay = page(ReplayPage)
    until(lambda: replay.views[0].picture.scene.phase == Phase.FEEDBACK)
    press(Qt.Key.Key_Space)
    qtbot.wait(200)
    position_s = runner.source.pacer.position_s
    qtbot.wait(200)
    assert runner.source.pacer.position_s == position_s
    replay.bar.speed.setCurrentText("Speed max")
    press(Qt.Key.Key_Space)
    page(SummaryForm)
    assert replay.driver.summary["n_cues"] == len(replay.driver.decisions) == 36
