"""Whole sessions of a simulated patient, recorded and learnt from, at full speed."""

import csv
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bci_models.base import UserError
from bci_offline.bids import export_bids
from bci_offline.calibration import RecordedDay, calibrate
from bci_offline.inspection import inspect
from bci_offline.narrowing import narrowed
from bci_stream.decoder.card import Decoder
from bci_stream.dsp.events import Chunk, Cue, End, Reason
from bci_stream.personal.cohort import Cohort, load_shipped_cohort
from bci_stream.personal.confounds import Confound
from bci_stream.report.outcomes import Outcomes
from bci_stream.report.progress import write_progress_report
from bci_stream.source.interface import Origin
from bci_stream.therapy import learning
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.protocol import Protocol
from bci_stream.therapy.therapy import CONFOUND_NOTICES, SWAPPED
from tests.conftest import ROOT
from tests.lsl.conftest import assert_replays, rows
from tests.therapy.course import LEAD_S, RATE_HZ, SIGNAL, TRIAL_S, FastHeadset, events_of, simulated_day

HANDS = "left", "right"
SHORT = ["right", "left", "right", "rest"]


def day(labels=SHORT, **options):
    return events_of(*simulated_day(labels, **options))


def with_events(events, at_s):
    """Adds the events or functions that a dictionary gives for whole seconds."""
    for event in events:
        if isinstance(event, Chunk):
            yield from at_s.get(event.stamps_s[0], ())
        yield event


def journal(therapy, event):
    lines = (therapy.driver.results.folder / "journal.jsonl").read_text().splitlines()
    return [entry for entry in map(json.loads, lines) if entry["event"] == event]


def weights(history, number):
    return (history.folder / str(number) / "weights.safetensors").read_bytes()


def test_a_new_patient_gets_feedback_at_once_and_each_reward_is_a_trigger(treat, patient):
    therapy = treat(patient, day(SHORT * 3), arm=True)
    decisions = therapy.driver.decisions
    assert [(each.decoder, each.reason) for each in decisions] == [("version 1", None)] * 12
    rewarded = [each for each in decisions if each.rewarded and each.cue.label == "right"]
    assert [pulse.onset_s for pulse in therapy.device.pulses] == [each.cue.onset_s for each in rewarded]
    fired_s = [span["start_s"] for span in journal(therapy, "stimulation")]
    assert fired_s == pytest.approx([each.cue.time_s + each.decided_after_s for each in rewarded], abs=0.26)
    assert (len(fired_s) >= 3, fired_s[0] < 60) == (True, True)
    assert re.search(r"of 9 attempts earned a reward, and \d of 3 rests passed", therapy.control)
    assert patient.history(HANDS).index.current == 2
    assert_replays(therapy.driver.results.folder)


def test_freezing_rolling_back_and_recalibrating(treat, patient, cli):
    def session(**options):
        return treat(patient, day(["right"]), **options).driver.decisions[0].decoder

    assert [session(), session()] == ["version 1", "version 2"]
    assert "Version 2 (current, frozen)" in cli("bci-offline", "patient", "P01", "--rollback", 2, "--freeze")[1]
    assert [session(), session()] == ["version 2", "version 2"]
    assert "frozen" in cli("bci-offline", "calibrate", "P01")[2]
    assert cli("bci-offline", "patient", "P01", "--unfreeze")[0] == 0
    assert session(recalibrate=True) == "version 4"
    history = patient.history(HANDS)
    assert weights(history, 4) == weights(history, 1) != weights(history, 2)
    assert (history.index.current, history.current.origin) == (5, "version 4 after learning from 1 trial")


def test_a_session_that_was_killed_loses_nothing(treat, patient, monkeypatch):
    with monkeypatch.context() as killed:
        killed.setattr(learning, "keep", lambda *arguments: None)
        first = treat(patient, day(), arm=True)
    history = patient.history(HANDS)
    assert history.index.current == 1
    assert treat(patient, day(["right"], seed=1)).driver.decisions[0].decoder == "version 2"
    learnt = first.driver.runner.learner.decoder()
    for name, tensor in learnt.tensors.items():
        np.testing.assert_allclose(history.decoder(2).tensors[name], tensor, atol=1e-9)
    assert not np.allclose(history.decoder(1).tensors["weight"], learnt.tensors["weight"])


def test_an_older_history_overwrites_nothing_and_a_missing_one_is_named(treat, patient, cli):
    history = patient.history(HANDS)
    treat(patient, day(["right"]))
    older = (history.folder / "history.json").read_bytes()
    treat(patient, day(["right"], seed=1))
    third = weights(history, 3)
    (history.folder / "history.json").write_bytes(older)
    treat(patient, day(["right"], seed=2))
    assert (weights(history, 3), history.index.current) == (third, 4)
    (history.folder / "history.json").unlink()
    with pytest.raises(UserError, match=r"history\.json is missing"):
        treat(patient, day(["right"]))
    assert "Version 3 (current)" in cli("bci-offline", "patient", "P01", "--rollback", 3)[1]


def test_a_version_that_is_neither_listed_nor_whole_keeps_its_weights(patient, sim_run):
    history = patient.history(HANDS)
    (history.folder / "1").mkdir(parents=True)
    (history.folder / "1/weights.safetensors").write_bytes(b"kept")
    assert history.add(Decoder.load(sim_run / "final"), "a test") == 2
    assert weights(history, 1) == b"kept"


def test_a_damaged_version_does_not_block_the_session(treat, patient):
    treat(patient, day(["right"]))
    (patient.history(HANDS).folder / "2/weights.safetensors").write_bytes(b"")
    therapy = treat(patient, day(["right"]))
    assert "Version 2 of the decoder is damaged" in therapy.first_notice.text
    assert therapy.driver.decisions[0].decoder == "version 1"


def test_a_format_1_patient_carries_on_from_their_own_decoder(treat):
    shutil.copytree(ROOT / "tests/stored/format-1/patients/simulated", "patients/real")
    patient = Patient("rehearsal")
    history = patient.history(HANDS)
    (history.folder / "detectors/1").mkdir(parents=True)  # a damaged one, which used to block the session
    before = weights(history, 1)
    decisions = treat(patient, day()).driver.decisions
    assert {(each.decoder, each.reason, each.evidence is None) for each in decisions} == {("version 1", None, False)}
    assert (history.index.current, weights(history, 1), len(patient.sessions)) == (3, before, 2)
    assert history.decoder(3).card.architecture.model == "riemann"
    assert "head refitted on 12 trials" in history.describe()[1]


def test_a_format_2_patient_keeps_their_electrodes_and_trials_and_is_still_rewarded(treat):
    shutil.copytree(ROOT / "tests/stored/format-2/patients/simulated", "patients/real")
    patient = Patient("rehearsal")
    history = patient.history(HANDS)
    before = history.decoder(2)
    decisions = treat(patient, day(SHORT * 2)).driver.decisions
    assert {(each.decoder, each.reason) for each in decisions} == {("version 2", None)}
    moved = [each for each in decisions if each.cue.label != "rest"]
    assert sum(each.rewarded and each.outcome == each.cue.label for each in moved) >= 4
    after = history.decoder(3)
    assert after.card.preprocessing.channels == before.card.preprocessing.channels
    remembered = before.learnt["head.features"]
    np.testing.assert_array_equal(after.learnt["head.features"][: -len(moved)], remembered)


def test_cues_of_one_hand_alone_are_not_called_too_few(treat, patient, cli):
    folder = treat(patient, day(["right"] * 6, imagined={"right": None})).driver.results.folder
    assert "All had the same cue" in Outcomes(folder).verdict
    assert "all had the same cue" in cli("bci-replay", folder, "--headless")[1]


def test_a_cohorts_decoder_learns_and_naming_it_again_keeps_that(treat, patient, sim_run):
    def session(decoder):
        return treat(patient, day(["right"]), decoder=decoder).driver.decisions[0].decoder

    assert [session(each) for each in (sim_run, Path("starter"), sim_run)] == ["version 1", "version 3", "version 2"]
    cohort = Decoder.load(sim_run / "final")
    history = patient.history(HANDS)
    history.start_from(replace(cohort, card=cohort.card.model_copy(update={"verdict": "confounded"})), "audited")
    with pytest.raises(UserError, match="confounded"):
        session(None)


def test_a_dropped_electrode_is_done_without_until_it_is_restored(treat, patient):
    samples_uv, cues = simulated_day(["right"] * 3)
    samples_uv[LEAD_S * RATE_HZ : (LEAD_S + 15) * RATE_HZ, SIGNAL.channels.index("FC3")] *= 1000
    actions = {LEAD_S + 6: [lambda therapy: therapy.drop("FC3")], LEAD_S + 17: [lambda therapy: therapy.restore("FC3")]}
    therapy = treat(patient, with_events(events_of(samples_uv, cues), actions))
    trials = [(bool(each.reason), each.bad_channels, each.decoder) for each in therapy.driver.decisions]
    assert trials == [(True, ("FC3",), "version 1"), (False, ("FC3",), "version 1"), (False, (), "version 1")]


def test_a_stranger_on_a_headset_that_came_back_is_not_stimulated(treat, patient):
    back = [End(Reason.DISCONNECTED), replace(SIGNAL, session="connection 2")]
    therapy = treat(patient, with_events(day(["right"] * 4), {1: back}), arm=True)
    assert any(each.rewarded for each in therapy.driver.decisions)
    assert (therapy.device.pulses, len(journal(therapy, "reconnected"))) == ([], 1)
    assert "headset was lost" in therapy.gate.disarmed_because


def test_a_replayed_stream_does_not_change_a_real_patients_decoder(treat, patient, monkeypatch):
    monkeypatch.setattr(FastHeadset, "origin", Origin.REPLAY)
    therapy = treat(patient, day())
    index = patient.history(HANDS).index
    assert len(therapy.driver.decisions) == len(SHORT)
    assert (index.current, len(index.versions), index.unfinished) == (1, 1, None)
    assert "is not kept" in therapy.first_notice.text


def test_a_replayed_stream_counts_neither_as_progress_nor_for_calibrating(treat, patient, monkeypatch):
    monkeypatch.setattr(FastHeadset, "origin", Origin.REPLAY)
    treat(patient, day(["left", "right"] * 16))
    with pytest.raises(UserError, match="fewer than 30"):
        calibrate(patient)
    page = write_progress_report(patient).read_text()
    assert "1 session on a replayed or simulated stream" in page
    assert "Trends" not in page


@pytest.mark.parametrize(
    ("session", "is_attended", "n_trials"),
    [(SIGNAL.session, False, 4), ("connection 2", False, 2), ("connection 2", True, 4)],
    ids=["a short stall", "a new connection", "a new connection that someone checks"],
)
def test_learning_reports_and_export_count_the_same_trials_after(treat, patient, session, is_attended, n_trials):
    back = [End(Reason.STALLED), replace(SIGNAL, session=session)]
    actions = {1: [lambda therapy: setattr(therapy, "is_attended", is_attended)], LEAD_S + 15: back}
    therapy = treat(patient, with_events(day(["right", "left"] * 2), actions))
    history = patient.history(HANDS)
    assert f"from {n_trials} trials" in history.current.origin
    outcomes = Outcomes(therapy.driver.results.folder)
    assert_replays(outcomes.folder)
    assert (len(outcomes.trials), outcomes.attempts.total) == (n_trials, n_trials / 2)
    assert outcomes.erd["n_trials"].max() == n_trials / 2
    assert ("Left out: 2 trials" in write_progress_report(patient).read_text()) == (n_trials == 2)
    assert export_bids(patient, Path("bids")) == n_trials / 2
    assert sum(inspect("bids")["cues"].values()) == n_trials
    events = RecordedDay(0, therapy.driver.results.folder).events()
    assert sum(isinstance(event, Cue) for event in events) == n_trials
    history.make_current(1)  # as if it had been killed
    history.expect(therapy.driver.runner.id)
    learning.recover(patient, history)
    assert history.current.origin == f"version 1 after learning from {n_trials} trials"


def test_calibrating_keeps_to_a_clinics_own_starter(treat, patient, monkeypatch):
    shipped = load_shipped_cohort()
    about = shipped.about.model_copy(update={"members": shipped.about.members[:3]})
    rows = shipped.member_indices < 3
    Cohort(about, shipped.covariances[rows], shipped.labels[rows], shipped.member_indices[rows]).save(
        Path("clinic.safetensors")
    )
    treat(patient, day(["left", "right"] * 16), decoder=Path("clinic.safetensors"))
    monkeypatch.setattr("bci_offline.calibration._logged", lambda days, keys, classes: np.full((len(keys), 2), 0.5))
    assert "Version 3" in calibrate(patient)
    history = patient.history(HANDS)
    np.testing.assert_array_equal(history.decoder(3).learnt["patterns"], history.decoder(1).learnt["patterns"])


def test_a_marker_that_is_sent_four_times_is_one_trial(treat, patient):
    samples_uv, cues = simulated_day(["rest", "right"])
    cues = [replace(cue, time_s=cue.time_s + n / 4, number=4 * cue.number + n) for cue in cues for n in range(4)]
    eight_trials = Protocol.named().model_copy(update={"trials": len(cues)})
    therapy = treat(patient, events_of(samples_uv, cues), protocol=eight_trials)
    counts = therapy.driver.summary["attempts"]
    assert (counts["n_rest"], counts["n_movement"], counts["n_rewarded"]) == (1, 1, 1)
    assert Outcomes(therapy.driver.results.folder).counts() == counts
    run = therapy.last_run
    assert (run.rest, run.cued, run.rewarded, run.spoilt) == (1, 1, 1, 6)


def test_an_artefact_that_outlasts_the_washout_does_not_make_rest_trigger(treat, patient):
    samples_uv, cues = simulated_day(["rest"] * 3 + ["right"] * 14, imagined={"right": None})
    spoilt = slice((LEAD_S + 3) * RATE_HZ, (LEAD_S + 3 * TRIAL_S - 4) * RATE_HZ)
    samples_uv[spoilt] += np.random.default_rng(0).normal(0, 15, samples_uv[spoilt].shape)
    events = with_events(events_of(samples_uv, cues), {LEAD_S + 3: [lambda therapy: therapy.gate.test_pulse()]})
    therapy = treat(patient, events, arm=True)
    assert len(journal(therapy, "test_pulse")) == 1
    assert therapy.gate.stimulations <= 3


def test_an_artefact_that_lasts_until_the_next_cue_does_not_make_each_pulse_cause_another(treat, patient):
    samples_uv, cues = simulated_day(["right"] * 14, imagined={"right": None})

    def add_artefact(cue_s):
        def call(therapy):
            if cue_s == LEAD_S and not therapy.gate.stimulating:
                therapy.gate.test_pulse()
            if therapy.gate.stimulating:
                spoilt = slice((cue_s + 5) * RATE_HZ, (cue_s + TRIAL_S) * RATE_HZ)
                samples_uv[spoilt] += np.random.default_rng(cue_s).normal(0, 8, samples_uv[spoilt].shape)

        return [call]

    actions = {cue.time_s + 4.25: add_artefact(int(cue.time_s)) for cue in cues}
    therapy = treat(patient, with_events(events_of(samples_uv, cues), actions), arm=True)
    assert therapy.gate.stimulations <= 4


def test_the_difficulty_takes_effect_and_is_remembered(treat, patient):
    def evidence(false_rate):
        events = with_events(day(["rest"]), {1: [lambda therapy: therapy.set_false_rate(false_rate)]})
        return treat(patient, events, recalibrate=True).driver.decisions[0].evidence

    assert abs(evidence(0.3)) > abs(evidence(0.02))
    assert patient.record.choices.false_rate == 0.02


def test_swapped_hands_are_told_once_and_calibrate_keeps_only_what_is_better(treat, patient, cli):
    samples_uv, cues = simulated_day(["left", "right"] * 16, imagined={"left": "right", "right": "left"})
    small = replace(SIGNAL, channels=("C3", "Cz", "C4", "Pz"))
    columns = [SIGNAL.channels.index(name) for name in small.channels]
    therapy = treat(patient, events_of(samples_uv[:, columns], cues, small), small)
    notices = [entry["notice"] for entry in journal(therapy, "learning")]
    assert sorted(notices) == sorted([SWAPPED, CONFOUND_NOTICES[Confound.OTHER_HAND]])
    status, out, err = cli("bci-offline", "calibrate", "P01")
    assert status == 0
    assert "At the time" in err
    assert "the starter on 3 electrodes" in err
    at_the_time, *tried = map(float, re.findall(r"Brier score ([\d.]+)", err))
    stays = patient.history(HANDS).index.current == 2
    assert stays == ("stays" in out)
    assert min(tried) >= at_the_time if stays else min(tried) <= at_the_time


def test_a_replay_learns_as_the_session_did_and_leaves_the_record_alone(treat, patient, cli):
    live = treat(patient, day()).driver.results.folder
    assert cli("bci-replay", live, "--patient", "P02", "--out", "again")[0] == 0
    for column in "p_left", "evidence":
        logged, again = ([float(row[column]) for row in rows(folder)] for folder in (live, Path("again")))
        assert again == pytest.approx(logged, abs=1e-6)
    assert json.loads(Path("again/decoders/history.json").read_text())["current"] == 2
    assert not Patient("P02").folder.exists()
    assert "was fitted on" in cli("bci-replay", live, "--patient", "P01")[2]


def test_a_replay_learns_from_every_trial_of_runs_whose_onsets_are_the_same(cli, sim_data):
    assert cli("bci-replay", "sim/ID01", "--data", sim_data, "--patient", "P02", "--out", "again")[0] == 0
    clean = [row["onset_s"] for row in rows(Path("again")) if not row["reason"]]
    assert len(set(clean)) < len(clean)
    assert f"from {len(clean)} trials" in Path("again/decoders/history.json").read_text()


def test_a_self_paced_session_needs_its_own_arming_and_stimulates_activations_but_not_in_a_pause(treat, patient):
    protocol = Protocol.named("self-paced")
    with pytest.raises(UserError, match="--arm-self-paced"):
        treat(patient, [], protocol=protocol, arm=True)

    def arm(therapy):
        with pytest.raises(UserError, match="their own arming"):
            therapy.gate.arm()
        therapy.gate.arm(self_paced=True)

    samples_uv, _ = simulated_day(["rest", "rest", "rest", "right", "rest", "right", "rest", "right"])
    pause_s = LEAD_S + 7 * TRIAL_S - 1
    events = with_events(events_of(samples_uv, []), {1: [arm], pause_s: [lambda therapy: therapy.pause()]})
    # At the default rate, a false pulse may come by chance, and its refractory period then hides an attempt.
    therapy = treat(patient, events, protocol=protocol, classes=("right", "rest"), false_per_minute=0.5)
    with (therapy.driver.results.folder / "activations.csv").open(newline="") as file:
        times_s = [float(row["time_s"]) for row in csv.DictReader(file)]
    fired_s = [round(pulse.onset_s, 6) for pulse in therapy.device.pulses]
    assert max(times_s) > pause_s > max(fired_s)
    assert set(fired_s) <= set(times_s)
    assert all(any(0 < time_s - (LEAD_S + n * TRIAL_S) < 5 for time_s in fired_s) for n in (3, 5))


def test_without_cues_evidence_that_began_in_a_pause_is_not_stimulated(treat, patient):
    samples_uv, _ = simulated_day(["rest", "rest", "rest", "right", "rest", "right"])
    resumed_s = LEAD_S + 3 * TRIAL_S
    actions = {1: [lambda therapy: therapy.pause()], resumed_s: [lambda therapy: therapy.resume()]}
    events = with_events(events_of(samples_uv, []), actions)
    therapy = treat(patient, events, continuous=True, classes=("right", "rest"), arm_self_paced=True)
    with (therapy.driver.results.folder / "triggers.csv").open(newline="") as file:
        withheld = [row["withheld"] for row in csv.DictReader(file)]
    assert (withheld[0], withheld[-1]) == ("the trial was interrupted", "")


def test_an_activation_reaches_back_as_far_as_its_decoders_window(treat, patient, sim_run):
    decoder = narrowed(Decoder.load(sim_run / "final"), ("C3", "C4"), (0.5, 4.0))
    decoder.save(Path("long"))
    therapy = treat(
        patient, events_of(simulated_day(["rest", "right"] * 2)[0], []), continuous=True, decoder=Path("long")
    )
    assert {each.decided_after_s for each in therapy.driver.decisions} == {3.5 + 1}


def test_without_cues_a_lasting_artefact_does_not_make_each_pulse_cause_another(treat, patient):
    samples_uv, _ = simulated_day(["rest"] * 18, seed=1)
    spoilt_after = set()

    def add_artefact(therapy):
        for pulse in set(therapy.device.pulses) - spoilt_after:
            spoilt_after.add(pulse)
            first = round((therapy.driver.now_s() + 0.25) * RATE_HZ)
            spoilt = samples_uv[first : first + 9 * RATE_HZ]
            spoilt += np.random.default_rng(first).normal(0, 5, spoilt.shape)

    actions = {quarter / 4: [add_artefact] for quarter in range(800)} | {25: [lambda each: each.gate.test_pulse()]}
    events = with_events(events_of(samples_uv, []), actions)
    therapy = treat(patient, events, continuous=True, classes=("right", "rest"), arm_self_paced=True)
    assert spoilt_after
    assert therapy.gate.stimulations <= 6  # two a minute


def test_cues_teach_a_continuous_session_afterwards(treat, patient):
    therapy = treat(patient, day(), continuous=True)
    assert therapy.driver.summary["continuous"]["n_attempts"] == 3
    assert "from 3 trials" in patient.history(HANDS).current.origin
