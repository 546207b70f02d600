"""Which electrode each column is."""

import pytest

from bci_models.base import UserError
from bci_stream.dsp.channels import CHANNEL_SETS
from bci_stream.dsp.setup import Setup
from bci_stream.source.columns import Column, LabelConflict, name_columns

OWN = ["Fp1", "F3", "Fp2", "F4", "C3", "C4", "Cz", "Pz"]


def named(labels, setup=None, **options):
    return [column.label for column in name_columns("cap", list(map(Column, labels)), setup or Setup(**options))]


@pytest.mark.parametrize("headset", ["openbci", "unicorn", "biosemi32"])
def test_a_preset_never_relabels_a_stream_that_names_its_electrodes(headset, caplog):
    assert named(OWN, headset=headset) == OWN
    assert "names its own electrodes" in caplog.text


def test_a_preset_skips_columns_that_are_not_eeg():
    assert named(["Counter", *[""] * 8], headset="openbci")[:4] == ["Counter", "Fp1", "Fp2", "C3"]


def test_remembered_names_relabel_only_once_they_are_confirmed():
    stored = Setup(channel_names="Fp1,Fp2,C3,C4,P7,P8,O1,O2")
    remembered = stored.overridden_by(Setup(mains_hz=50))
    with pytest.raises(LabelConflict, match="F3 as Fp2"):
        named(OWN, remembered)
    assert named(OWN, stored.overridden_by(Setup.given(channel_names=""))) == OWN
    for setup in remembered.confirmed(), stored.overridden_by(stored):
        assert named(OWN, setup)[2] == "C3"
    assert named([""] * 8, remembered)[2] == "C3"
    assert Setup.model_validate_json(remembered.model_dump_json()).channel_names == stored.channel_names


@pytest.mark.parametrize(
    "form", ["EEG {}-A1", "{}-M2", "{}:A1A2", "{}-A1+A2", "{}_avg", "{} (Ref)", "EEG {}-FCz", "{}-CPz", "eeg.{}/a2"]
)
def test_a_label_may_end_with_the_common_reference(form):
    assert named([*map(form.format, ["C3", "Cz", "T4"]), "ECG"]) == ["C3", "Cz", "T8", "ECG"]


def test_differences_between_electrodes_are_not_taken_for_electrodes():
    with pytest.raises(UserError, match="differences between electrodes, such as F3-C3"):
        named(["F3-C3", "C3-P3", "F4-C4", "C4-P4"])
    assert named(["C3", "C4", "Cz", "Fp1-Fp2", "A1", "FT7-A2"]) == ["C3", "C4", "Cz", "Fp1-Fp2", "A1", "FT7"]


def test_the_competitions_numbered_channels_are_in_the_papers_order():
    numbers = iter(range(17))
    labels = [f"EEG-{n if n in ('Fz', 'C3', 'Cz', 'C4', 'Pz') else next(numbers)}" for n in CHANNEL_SETS["s22"]]
    assert named([*labels, "EOG-left"]) == [*CHANNEL_SETS["s22"], "EOG-left"]
    assert named(labels[::-1])[0] == "EEG-16"
