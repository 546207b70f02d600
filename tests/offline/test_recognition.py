"""No score is reported as held out that isn't, and none that comes from a constant answer passes as ordinary."""

import json
import logging
import shutil
from itertools import combinations
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from scipy import signal

from bci_models import UserError
from bci_offline import evaluate, train
from bci_stream import Chunk, Decoder, Design, Setup, Start, open_replay
from bci_stream.decoder.card import Person
from bci_stream.decoder.fingerprints import decode, fingerprints_of, first_match
from bci_stream.recordings.copies import Copies, person_of
from bci_stream.recordings.datasets import open_dataset
from bci_stream.recordings.standard import recording_of
from bci_stream.report.session import write_session_report
from bci_stream.session.recorded import RecordedSession
from bci_stream.therapy.patients import Patient
from tests.offline.cohorts import write_raws


def exported(raw, name):
    raw.export(name)
    return name


def as_epochs(raw):
    return mne.Epochs(raw, tmin=-1, tmax=3.9, baseline=None, preload=True)


def filter_causally(raw, band_hz, order=4, kind="bandpass"):
    sections = signal.butter(order, band_hz, kind, fs=raw.info["sfreq"], output="sos")
    return raw.apply_function(lambda volts: signal.sosfilt(sections, volts - volts[0]))


COPIES = {
    "causal 8-30 Hz": lambda raw, other: filter_causally(raw, (8, 30)),
    "causal 8 Hz high-pass, cropped": lambda raw, other: filter_causally(raw, 8, kind="highpass").crop(20, 70),
    "causal 7-35 Hz of order 6, resampled": lambda raw, other: filter_causally(raw, (7, 35), 6).resample(250),
    "minimum-phase FIR": lambda raw, other: raw.filter(8, 30, phase="minimum"),
    "inverted": lambda raw, other: raw.apply_function(np.negative),
    "cropped": lambda raw, other: raw.crop(41.3, 85),
    "joined to someone new": lambda raw, other: mne.concatenate_raws([other, raw]),
    "reordered": lambda raw, other: mne.concatenate_raws([raw.copy().crop(72), raw.crop(0, 71)]),
    "resampled": lambda raw, other: raw.resample(250),
    "filtered and referenced": lambda raw, other: raw.filter(1, 40).set_eeg_reference(),
    "fewer channels": lambda raw, other: raw.pick(["Pz", "C4", "C3"]),
    "epochs": lambda raw, other: as_epochs(raw),
    "EDF": lambda raw, other: exported(raw, "other.edf"),
    "BrainVision": lambda raw, other: exported(raw, "other.vhdr"),
}


@pytest.mark.parametrize("change", COPIES)
def test_training_eeg_is_recognised_by_its_content(change, memory_run, raws):
    copy = COPIES[change](raws["P1"].copy(), raws["P3"].copy())
    with pytest.raises(UserError, match="fitted on every subject"):
        evaluate(memory_run, copy)
    with pytest.raises(UserError, match="--allow-seen"):
        open_replay(copy, memory_run / "final")


def test_a_copy_is_replayed_by_the_fold_that_held_it_out_and_left_out_of_scores(memory_run, raws):
    copy = raws["P1"].copy().crop(30).resample(200)
    (fold,) = [fold.fold for fold in memory_run.summary.folds if "P1" in fold.test_subjects]
    summary = open_replay(copy, str(memory_run)).run()
    assert Path(summary["decoder"]) == memory_run / "folds" / str(fold)
    assert not summary["decoder_saw_subject"]
    assert list(evaluate(memory_run, {"again": copy, "new": raws["P3"]}).subjects.index) == ["new"]
    run = train("riemann", {"P0": raws["P0"], "P1": raws["P1"], "again": copy}, cv=2)
    assert run.summary.left_out == {"in a copy of another recording": len(copy.annotations)}


def test_train_drops_causally_filtered_copy(raws):
    copy = filter_causally(raws["P1"].copy(), (8, 30))
    run = train("riemann", {"P0": raws["P0"], "P1": raws["P1"], "again": copy}, cv=2)
    assert run.summary.left_out == {"in a copy of another recording": 24}


@pytest.mark.parametrize("band_hz", [(32, 6), (20, 7), (None, 7), (35, None), (8, 13), (None, 15)])
def test_band_limited_subjects_are_no_copies_but_a_duplicate_is(band_hz, real_data):
    dataset = open_dataset("eegmmidb", real_data)
    copies = Copies()
    for subject in dataset.subjects()[:12]:
        samples = dataset.recordings(subject)[0].raw.get_data(["C3", "C4"])
        raw = mne.io.RawArray(samples, mne.create_info(["C3", "C4"], 160, "eeg")).filter(*band_hz)
        assert copies.original_of(recording_of(subject, raw)) is None
    assert copies.original_of(recording_of("duplicate", raw)) == subject


@pytest.fixture
def two_days(raws):
    """The directory of one subject, with a recording on each of two days."""
    for day, raw in ("day1", raws["P0"]), ("day2", raws["P1"]):
        write_raws(Path("P01"), {day: raw})
    return "P01"


def read_replayed(directory):
    return sorted(set(pd.read_csv(Path(directory, "decisions.csv")).recording))


def test_patient_version_accepts_new_day_and_never_learns_a_day_twice(two_days, cli):
    replay = "bci-replay", two_days, "--patient", "P01", "--headless"
    assert cli(*replay, "--sessions", 1, "--out", "first")[0] == 0
    replay += "--decoder", "first/decoders/2"
    assert cli(*replay, "--sessions", 2, "--out", "second")[0] == 0
    assert cli(*replay, "--allow-seen", "--out", "both")[0] == 0
    assert read_replayed("both") == read_replayed("second") == ["day2/run_raw.fif"]
    assert Decoder.load("both/decoders/2").card.weights_sha256 == Decoder.load("second/decoders/2").card.weights_sha256
    for flags in (), ("--allow-seen",):
        status, _, error = cli(*replay, "--sessions", 1, *flags)
        assert (status, "was fitted on the EEG of P01" in error) == (2, True)


def test_subject_specific_run_refuses_its_training_eeg_with_allow_seen(two_days, raws):
    run = train("riemann", two_days, setup=Setup(sessions="1"))
    with pytest.raises(UserError, match="accepts only new recordings"):
        open_replay(raws["P0"].copy().crop(30), run, allow_seen=True)
    open_replay(two_days, run, allow_seen=True, out="both").run()
    assert read_replayed("both") == ["day2/run_raw.fif"]
    assert "say nothing about other people" in write_session_report(Path("both")).read_text(encoding="utf-8")


def test_cohort_decoder_drops_or_labels_its_training_eeg(memory_run, raws):
    options = {"decoder": memory_run / "final", "allow_seen": True}
    summary = open_replay({"P0": [raws["P0"], raws["P3"]]}, out="mixed", **options).run()
    assert (read_replayed("mixed"), summary["notice"].endswith("their EEG: P0/1.")) == (["P0/2"], True)
    assert "notice" not in open_replay({"P0": raws["P3"]}, **options).run()
    assert "these very recordings" in open_replay({"P0": raws["P0"]}, **options).run()["notice"]


def test_stored_fingerprints_match_their_eeg(sim_data):
    card = json.loads((Path(__file__).parents[1] / "stored/format-2/run/final/decoder.json").read_text())
    stored = decode(card["seen_eeg"])
    recording = open_dataset("sim", sim_data).recordings("ID01")[0]
    raw = mne.io.RawArray(recording.raw.get_data(["C3", "C4"]), mne.create_info(["C3", "C4"], 128, "eeg"))
    for copy in raw, filter_causally(raw.copy(), (8, 30)):
        assert first_match(person_of([], [recording_of("copy", copy)]).eeg, stored) is not None


def test_a_live_session_is_recognised_in_its_export(cli):
    shutil.copytree(Path(__file__).parents[1] / "stored/format-1/patients", "patients")
    (folder,) = Patient("rehearsal", simulated=True).sessions
    decoder = Decoder.load(folder / "decoders/1")
    session = Person(eeg=fingerprints_of(RecordedSession(folder).signal_events()))
    Decoder(decoder.card.having_seen(session), decoder.tensors).save(Path("learnt"))
    assert cli("bci-offline", "patient", "rehearsal", "--simulated", "--bids", "export")[0] == 0
    assert "fitted on every subject" in cli("bci-offline", "evaluate", "learnt", "--dataset", "export")[2]
    assert "--allow-seen" in cli("bci-replay", "export", "--decoder", "learnt")[2]
    assert "accepts only new recordings" in cli("bci-replay", folder, "--decoder", "learnt", "--allow-seen")[2]


def test_real_people_are_told_apart_and_found_again(real_data):
    dataset = open_dataset("eegmmidb", real_data)
    runs = [dataset.recordings(subject)[0] for subject in dataset.subjects()[:8]]
    people = [person_of([], [run]).eeg for run in runs]
    assert all(first_match(*pair) is None for pair in combinations(people, 2))
    for run, person in zip(runs, people, strict=True):
        samples_uv = mne.filter.resample(run.raw.get_data(["C3", "C4"]), 25, 16)[:, 7777:15000].T * 1e6
        copy = fingerprints_of([Start("", ("C3", "C4"), 250, None), Chunk(samples_uv.round(), np.empty(0))])
        assert first_match(copy, person) is not None


def test_hum_pulses_and_dead_signals_that_people_share_are_no_match():
    times_s = np.arange(60 * 250) / 250
    hum = 300 * np.sin(2 * np.pi * 16.7 * times_s)
    pulses = 1e5 * (times_s % 2 < 0.008)

    def fingerprints(shared, noise_uv, seed):
        samples_uv = np.random.default_rng(seed).normal(0, noise_uv, (len(times_s), 2)) + np.outer(shared, [1, 0])
        return fingerprints_of([Start("", ("C3", "C4"), 250, None), Chunk(samples_uv, times_s)], dense=True)

    for shared, noise_uv in (hum, 10), (pulses, 10), (pulses, 0), (0 * hum, 0), (np.nan * hum, 0):
        assert first_match(fingerprints(shared, noise_uv, 1), fingerprints(shared, noise_uv, 2)) is None


def test_a_smaller_cap_headlines_the_native_score(memory_run, raws):
    result = evaluate(memory_run, raws["P3"].copy().pick(["C3", "C4", "Pz"]))
    montages = result.summary.montages
    assert result.accuracy == montages["native"].accuracy > 0.6
    for name, table in ("native", result.predictions), ("padded", pd.read_csv(result / "predictions_padded.csv")):
        assert ((table.p_left > 0.5) == (table.label == "left")).mean() == pytest.approx(montages[name].accuracy)


def test_a_model_that_needs_every_electrode_headlines_the_interpolated_score(raws):
    run = train("csp", {name: raws[name] for name in ("P0", "P1")}, cv=2)
    smaller = evaluate(run, raws["P3"].copy().drop_channels("CP3"))
    dead = raws["P3"].copy()
    dead["CP3", :] = 0
    assert list(smaller.summary.montages) == ["interpolated", "padded"]
    assert list(smaller.predictions.p_left) == pytest.approx(list(evaluate(run, dead).predictions.p_left), abs=1e-4)


def test_a_constant_answer_is_labelled(memory_run, raws, cli):
    decoder = Decoder.load(memory_run / "final")
    Decoder(decoder.card, decoder.tensors | {"bias": np.array([0.0, 1000.0])}).save(Path("biased"))
    write_raws(Path("new"), {"P3": raws["P3"]})
    assert "ALWAYS ANSWERS right" in cli("bci-offline", "evaluate", "biased", "--dataset", "new", "--out", "e")[1]
    assert "ALWAYS ANSWERS right" in Path("e/report.html").read_text(encoding="utf-8")
    assert memory_run.summary.caveat == ""
    folds = [memory_run.summary.folds[0].model_copy(update={"constant": "left"}), memory_run.summary.folds[1]]
    assert memory_run.summary.model_copy(update={"folds": folds}).caveat == "ALWAYS THE SAME ANSWER FOR 1 OF 2 FOLDS"


def test_dead_channels_are_named_and_one_that_is_dead_for_everyone_is_dropped(raws, caplog):
    people = {name: raws[name].copy().set_eeg_reference(["Fz"]) for name in ("P0", "P1", "P2")}
    people["P1"]["Pz", :] = 0
    people["P2"].info["bads"] = ["CP3"]
    with caplog.at_level(logging.WARNING, "bci"):
        run = train("riemann", people, cv=3, setup=Setup(reference="average"))
    assert "left out of the decoder: Fz." in caplog.text
    assert "for P1, and so worked around: Pz." in caplog.text
    assert run.summary.bad_channels == {"P0": ("Fz",), "P1": ("Fz", "Pz"), "P2": ("Fz", "CP3")}
    assert "Fz" not in Decoder.load(run / "final").card.preprocessing.channels
    assert run.accuracy > 0.65


def test_a_decoder_remembers_its_reference_and_its_events_for_files_like_its_own(raws):
    coded = {name: raw.copy() for name, raw in raws.items()}
    for raw in coded.values():
        raw.annotations.rename({"left": "770", "right": "769"})  # the other way round from their usual meaning
    setup = Setup(events="left=770,right=769", reference="average")
    run = train(Design(model="riemann"), coded, subjects="P0,P1", cv=2, setup=setup)
    write_raws(Path("new"), {"P3": coded["P3"]})
    told = evaluate(run, "new", setup=setup).predictions
    assert list(told.label) == list(raws["P3"].annotations.description)
    pd.testing.assert_frame_equal(evaluate(run, Path("new")).predictions, told)
    open_replay(Path("new/P3"), run, out="replay").run()
    pd.testing.assert_frame_equal(pd.read_csv("replay/decisions.csv")[["label", "p_left"]], told[["label", "p_left"]])
    assert list(evaluate(run, raws["P3"]).predictions.label) == list(told.label)
    another_lab = coded["P3"].copy().drop_channels("Fz")
    assert not (evaluate(run, another_lab).predictions.label == told.label).any()


def test_a_reference_that_is_not_the_decoders_own_is_named(memory_run, raws, caplog):
    evaluate(memory_run, raws["P3"])
    assert "reference" not in caplog.text
    evaluate(memory_run, raws["P3"], setup=Setup(reference="average"))
    assert "This decoder stores no reference" in caplog.text
