"""Whose each file in a folder is, and choosing among them."""

import re
from pathlib import Path

import mne
import numpy as np
import pytest

from bci_models.base import UserError
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.datasets import open_dataset, open_subject
from bci_stream.recordings.layout import select
from bci_stream.recordings.people import place_files


def people(paths, layout=None, folder="d"):
    return [place.subject for place in place_files(folder, paths.split(), layout, one_person=False).values()]


def save(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        samples = np.random.default_rng(0).normal(0, 2e-5, (2, 400))
        raw = mne.io.RawArray(samples, mne.create_info(["C3", "C4"], 200, "eeg"), verbose="error")
        raw.save(name, verbose="error")


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("VP01_run1.vhdr VP01_run2.vhdr VP02_run1.vhdr", "VP01 VP01 VP02"),
        ("A01E.gdf A01T.gdf A02T.gdf", "A01 A01 A02"),
        ("B0101T.gdf B0104E.gdf B0201T.gdf", "B01 B01 B02"),
        ("annaS001R01.dat annaS002R01.dat bobS001R01.dat", "anna anna bob"),
        ("S007R04.edf S007R08.edf S008R04.edf", "S007 S007 S008"),
        ("day1/P01.edf day1/P02.edf day2/p1.edf", "P01 P02 P01"),
        ("mi_subject3.edf mi_subject4.edf", "subject3 subject4"),
        ("P01_anna/a.edf P02_bob/a.edf", "P01_anna P02_bob"),
        ("sub-ab/ses-S001/x.xdf sub-cd/ses-S001/x.xdf", "sub-ab sub-cd"),
        ("P01/S1/a.edf P01/S2/a.edf P02/S1/a.edf", "P01 P01 P02"),
        ("pre/run1.edf post/run1.edf post/run2.edf", "d d d"),
        ("OpenBCI-RAW-2024-01-05_10-00-00.txt OpenBCI-RAW-2024-01-06_11-30-12.txt", "d d"),
    ],
)
def test_names_that_leave_no_doubt(paths, expected):
    assert people(paths) == expected.split()


@pytest.mark.parametrize(
    ("paths", "several"),
    [
        ("001/a.edf 002/a.edf", "001 002"),
        ("raw/T0/eeg/a.edf raw/T1/eeg/a.edf", "T0 T1"),
        ("01.edf 02.edf", "01 02"),
        ("anna_run1.edf anna_run2.edf bob_run1.edf", "anna anna bob"),
        ("run1_anna.edf run2_bob.edf", "anna bob"),
        ("MI_S01.edf MI_S02.edf", "S01 S02"),
        ("day1/anna.edf day1/bob.edf day2/anna.edf", "anna bob anna"),
        ("K3b.gdf L1b.gdf", "K3b L1b"),
        ("anna_S1.edf anna_S2.edf bob_S1.edf", "anna anna bob"),
        ("R01/run1.edf R02/run1.edf", "R01 R02"),
        ("part01_run1.edf part01_run2.edf part02_run1.edf", "part01 part01 part02"),
        ("S1_P01.edf S1_P02.edf", "P01 P02"),
        ("session_a/a.edf session_b/a.edf", "a b"),
        ("january/run1.edf february/run1.edf", "january february"),
        ("original/run1.edf filtered/run1.edf", "original filtered"),
        ("noisy/run1.edf quiet/run1.edf", "noisy quiet"),
        ("Gel/run1.edf Graphene/run1.edf", "Gel Graphene"),
        ("NoMusic/run1.edf Mozart/run1.edf", "NoMusic Mozart"),
        ("pretest/run1.edf posttest/run1.edf", "pretest posttest"),
        ("LeftHand/run1.edf RightHand/run1.edf", "LeftHand RightHand"),
        ("condA/run1.edf condB/run1.edf", "condA condB"),
        ("vorher/run1.edf nachher/run1.edf", "vorher nachher"),
        ("左手/run1.edf 右手/run1.edf", "左手 右手"),
        ("anna/run1.edf anna_b/run1.edf", "anna anna_b"),
        ("ann_hue/a.edf ann_hanoi/a.edf bob_hue/a.edf bob_hanoi/a.edf", "ann ann bob bob"),
        ("cycling/run1.edf meditation/run1.edf", "cycling meditation"),
        ("ipsi/run1.edf contra/run1.edf", "ipsi contra"),
        ("klinik/run1.edf zuhause/run1.edf", "klinik zuhause"),
        ("calibration.edf feedback.edf", "calibration feedback"),
        ("train/run1.edf test/run1.edf", "train test"),
        ("anna_day1/a.edf anna_day2/b.edf bob_day1/a.edf", "anna anna bob"),
        ("anna/001.edf anna/002.edf bob/001.edf", "anna anna bob"),
        ("anna/day1/a.edf anna/day2/a.edf bob/day1/a.edf", "anna anna bob"),
        ("anna/anna_grip.edf anna/anna_tap.edf bob/bob_grip.edf", "anna anna bob"),
        ("raw/anna/a.edf raw/bob/a.edf", "anna bob"),
        ("José/a.edf María/a.edf Miłosz/a.edf", "José María Miłosz"),
        ("Mi\u0301a/a.edf Bob/a.edf", "Mi\u0301a Bob"),
        ("tra\u0301i/a.edf pha\u0309i/a.edf", "tra\u0301i pha\u0309i"),
    ],
)
def test_doubt_is_a_question_whose_two_answers_work(paths, several):
    with pytest.raises(UserError, match="not clear whose") as asked:
        people(paths)
    assert f"the subjects are {', '.join(dict.fromkeys(several.split()))}," in str(asked.value)
    of_several, of_one = re.findall(r'--layout "(.*?)"', str(asked.value))[:2]
    assert people(paths, of_several) == several.split()
    assert set(people(paths, of_one)) in ({"d"}, {"raw"})


@pytest.mark.parametrize("suffix", [".edf", "_run1.edf", "/a.edf"])
@pytest.mark.parametrize("template", ["{}/{}", "raw/{}/{}", "{}/rec_{}"])
def test_codes_that_repeat_across_directories_are_offered_layouts_by_code(template, suffix):
    paths = " ".join(template.format(group, code) + suffix for group in ("ipsi", "contra") for code in ("P01", "P02"))
    with pytest.raises(UserError, match="not clear whose") as refusal:
        people(paths)
    same_layout, group_layout, single_layout = re.findall(r'--layout "(.*?)"', str(refusal.value))
    assert people(paths, same_layout) == ["P01", "P02", "P01", "P02"]
    assert people(paths, group_layout) == ["ipsi-P01", "ipsi-P02", "contra-P01", "contra-P02"]
    assert people(paths, single_layout) == ["raw" if template.startswith("raw") else "d"] * 4


def test_people_who_share_their_names_are_offered_a_layout_that_keeps_them_apart():
    paths = "le_an/a.edf le_binh/a.edf vu_an/a.edf vu_binh/a.edf"
    with pytest.raises(UserError, match="each folder is another person") as asked:
        people(paths)
    layout = re.findall(r'--layout "(.*?)"', str(asked.value))[-1]
    assert people(paths, layout) == ["le_an", "le_binh", "vu_an", "vu_binh"]


@pytest.mark.parametrize(
    ("paths", "layout", "expected"),
    [
        ("healthy/S01/a.edf stroke/S01/a.edf", "{group}/{subject}", "healthy-S01 stroke-S01"),
        ("hanoi/anna/a.edf hanoi/bob/a.edf hue/cy/a.edf", "*/{subject}/*", "anna bob cy"),
        ("hanoi/anna.edf hanoi/bob.edf hue/cy.edf", "*/{subject}", "anna bob cy"),
        ("anna/a.edf anna_backup/a.edf bob/a.edf", "{subject:3}*/*", "ann ann bob"),
        ("anna/a.edf anna_again/a.edf bob/a.edf", "{subject:3}*/*", "ann ann bob"),
        ("ann_dry/a.edf ann_wet/a.edf bob/a.edf cyd/a.edf eve/a.edf", "{subject:3}*/*", "ann ann bob cyd eve"),
        ("S1/P01.edf S2/P01.edf", "{session}/{subject}.edf", "P01 P01"),
        ("X01a.edf X01b.edf X12a.edf", "{subject}{session}.edf", "X01 X01 X12"),
        ("0101.edf 0102.edf 0201.edf", "{subject:2}{run}", "01 01 02"),
        ("P01/a.edf spare.edf", "{subject}/*.edf", "P01"),
    ],
)
def test_a_layout_settles_what_the_names_do_not(paths, layout, expected):
    with pytest.raises(UserError, match="--layout"):
        people(paths)
    assert people(paths, layout) == expected.split()


def test_conditions_are_not_trained_on_as_people_but_are_replayed_as_one(cli):
    save("me/ipsi/run1_raw.fif", "me/contra/run1_raw.fif")
    status, _, message = cli("bci-offline", "train", "--model", "riemann", "--dataset", "me")
    assert (bool(status), "not clear whose" in message) == (True, True)
    dataset, subject = open_subject("me")
    assert (subject, len(dataset.recordings(subject))) == ("me", 2)


def test_a_folder_named_as_a_person_holds_one():
    assert people("001/a.edf 002/b.edf", folder="sub-02") == ["sub-02"] * 2
    with pytest.raises(UserError, match="not clear whose"):
        people("S1.edf S2.edf", folder="P01")


@pytest.mark.parametrize(
    ("layout", "cause"), [("{person}.edf", "but not {person}"), ("{subject}.gdf", "One of them is")]
)
def test_a_layout_that_fits_nothing_is_refused(layout, cause):
    with pytest.raises(UserError, match=cause):
        people("a.edf", layout)


def test_tasks_sessions_and_runs_are_chosen_and_put_in_time_order():
    paths = [f"sub-1_ses-{s}_task-{t}_run-0{r}_eeg.edf" for s in ("post", "pre") for t in ("mi", "p3") for r in (0, 1)]
    places = place_files("d", paths, None, one_person=False)

    def chosen(**options):
        return [(place.session, place.run) for place in select("d", places, Setup(**options)).values()]

    with pytest.raises(UserError, match=r"holds the tasks mi, p3. Choose one with --task mi"):
        chosen()
    assert chosen(task="MI", runs="1") == [("pre", "01"), ("post", "01")]
    assert len(chosen(task="mi,p3", sessions="ses-post")) == 4
    with pytest.raises(UserError, match=r"no run 2. Give --runs from these: 00, 01"):
        chosen(task="mi", runs="1,2")


def test_options_that_choose_files_are_not_stored_unless_given():
    assert "runs" not in Setup(mains_hz=50).model_dump()
    assert Setup.model_validate_json(Setup(runs="1,2").model_dump_json()).runs == "1,2"


def test_a_plain_folder_named_like_bids_is_one_person():
    save("sub-02/a_raw.fif", "sub-02/b_raw.fif")
    dataset, subject = open_subject("sub-02")
    assert (subject, len(dataset.recordings(subject))) == ("sub-02", 2)


def test_someone_who_lacks_the_chosen_runs_is_named(caplog):
    save("d/P1_run1_raw.fif", "d/P2_run2_raw.fif")
    assert open_dataset("d", setup=Setup(runs="2")).subjects() == ["P2"]
    assert "chosen task, sessions or runs: P1" in caplog.text


def test_stray_tables_are_not_recordings(caplog):
    samples = "time,C3\n" + "".join(f"{n / 200},{n * n % 17}\n" for n in range(400))
    save("fif/P01/raw.fif", "fif/P02/raw.fif")
    for name in "csv/P01/run1.csv", "csv/P02/run1.csv", "fif/scores.csv":
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(samples)
    for folder in "fif", "csv":
        Path(folder, "MANIFEST.tsv").write_text("file\tsha256\n" + "P01/raw.fif\t01234567abcdef\n" * 300)
        Path(folder, "P01/ages.csv").write_text("id,age\n1,60\n2,71\n")
        dataset = open_dataset(folder)
        assert [len(dataset.recordings(subject)) for subject in dataset.subjects()] == [1, 1]
    assert "MANIFEST.tsv" in caplog.text


def test_one_bad_file_is_named_and_left_out(caplog):
    save("me/run1_raw.fif")
    Path("me/run2_raw.fif").write_bytes(b"not a recording")
    assert [recording.name for recording in open_dataset("me").recordings("me")] == ["run1_raw.fif"]
    assert "run2_raw.fif is left out" in caplog.text
