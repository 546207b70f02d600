"""The starter's cohort, its prior for any cap, and the command that rebuilds it."""

import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy

from bci_models.base import UserError
from bci_models.riemann import whitener
from bci_stream.decoder.card import Person
from bci_stream.personal.cohort import LABELS, SHIPPED, Cohort, load_shipped_cohort
from bci_stream.personal.rhythms import ELECTRODES
from bci_stream.personal.starter import starter_for
from bci_stream.recordings.copies import person_of
from bci_stream.recordings.eegmmidb import Eegmmidb
from tests.personal.days import SIGNAL


def test_the_shipped_cohort_is_small_and_credited():
    assert SHIPPED.stat().st_size < 10e6
    assert len(load_shipped_cohort().about.members) == 73
    assert "Healthy people" in load_shipped_cohort().about.credit
    assert "10.13026/C28G6P" in load_shipped_cohort().about.credit


@pytest.mark.parametrize(
    ("cap", "used"),
    [
        ("Fz C3 Cz C4 Pz PO7 Oz PO8", "C3 Cz C4 Fz Pz"),
        ("Fp1 Fp2 C3 C4 P7 P8 O1 O2", "C3 C4"),
        ("F7 F3 C3 Cz C4 T7", "C3 Cz C4 F3"),
    ],
)
def test_any_cap_gets_a_prior_that_knows_the_sides_and_leaves_out_the_eyes(cap, used):
    decoder = starter_for(replace(SIGNAL, channels=tuple(cap.split())))
    channels = decoder.card.preprocessing.channels
    assert channels == tuple(used.split())
    rows, columns = np.triu_indices(len(channels))
    powers = np.diff(decoder.tensors["weight"], axis=0).reshape(3, -1)[:, rows == columns].sum(axis=0)
    assert powers[channels.index("C3")] < 0 < powers[channels.index("C4")]  # the right hand quietens the left side


def test_a_dense_cap_keeps_the_row_behind_the_motor_strip_and_not_the_one_before_it():
    channels = starter_for(replace(SIGNAL, channels=ELECTRODES)).card.preprocessing.channels
    assert set(ELECTRODES) - set(channels) == {"F3", "F1", "Fz", "F2", "F4"}


def test_what_it_cannot_do_is_refused():
    with pytest.raises(UserError, match="near the motor cortex"):
        starter_for(replace(SIGNAL, channels=("Fp1", "Fp2", "Cz")))
    with pytest.raises(UserError, match="can't tell left from feet"):
        starter_for(SIGNAL, ("left", "feet"))


def test_a_member_is_left_out_by_name():
    without = starter_for(SIGNAL, person=Person(["eegmmidb/S007"]))
    assert set(starter_for(SIGNAL).card.seen) - set(without.card.seen) == {"eegmmidb/S007"}
    assert not np.allclose(without.tensors["weight"], starter_for(SIGNAL).tensors["weight"])


def test_a_member_is_left_out_by_their_eeg(real_data):
    person = person_of(["a copy"], Eegmmidb(real_data).recordings("S007")[:1])
    assert set(starter_for(SIGNAL).card.seen) - set(starter_for(SIGNAL, person=person).card.seen) == {"eegmmidb/S007"}


def test_format_1_file_with_one_hand_gives_a_starter_for_both(tmp_path):
    cohort = load_shipped_cohort()
    is_right = cohort.labels == LABELS.index("right")
    means = np.full((len(cohort.about.members), 3, *cohort.covariances.shape[2:]), np.nan, np.float32)
    for index, member_means in enumerate(means):
        member_means[[2, 1]] = cohort.covariances[is_right & (cohort.member_indices == index)].mean(axis=0)
    upper = np.ascontiguousarray(means[..., *np.triu_indices(len(ELECTRODES))])
    about = cohort.about.model_copy(update={"format": 1}).model_dump_json()
    safetensors.numpy.save_file({"covariances": upper}, tmp_path / "old.safetensors", {"about": about})
    old, shipped = starter_for(SIGNAL, file=tmp_path / "old.safetensors"), starter_for(SIGNAL)
    assert np.corrcoef(old.learnt["patterns"][0], shipped.learnt["patterns"][0])[0, 1] > 0.8
    assert np.corrcoef(old.tensors["weight"][0], shipped.tensors["weight"][0])[0, 1] > 0.6


def test_cohort_file_keeps_covariances(tmp_path):
    shipped = load_shipped_cohort()
    cohort = Cohort(shipped.about, 1.7 * shipped.covariances[:4], shipped.labels[:4], shipped.member_indices[:4])
    cohort.save(tmp_path / "cohort.safetensors")
    loaded = Cohort.load(tmp_path / "cohort.safetensors")
    whitening = whitener(cohort.covariances.astype(float))
    assert np.abs(whitening @ loaded.covariances @ whitening - np.eye(len(ELECTRODES))).max() < 0.02


def test_a_clinic_builds_its_own(cli, sim_data, tmp_path):
    build = "bci-offline", "starter", "sim", "--subjects", "ID01", "--data", sim_data, "--out", "own.safetensors"
    status, printed, _ = cli(*build)
    assert (status, "SIMULATED DATA" in printed) == (0, True)
    assert "exists already" in cli(*build)[2]
    replay = "--data", sim_data, "--decoder", "own.safetensors"
    assert "this person alone" in cli("bci-replay", "sim/ID01", *replay)[2]
    assert cli("bci-replay", "sim/ID05", *replay, "--out", "out")[0] == 0
    assert json.loads((tmp_path / "out/summary.json").read_text())["accuracy"] > 0.7
    (tmp_path / "own.safetensors").write_bytes(b"damaged")
    assert "is not a starter" in cli("bci-replay", "sim/ID05", *replay)[2]
