"""Files with the traits that labs' files really have. Each gives the result of a clean one, or names its fault."""

import shutil
from pathlib import Path

import mne
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from bci_models.base import UserError
from bci_offline.training import train
from bci_stream.decoder.design import Design
from bci_stream.dsp.events import BadSpan, Chunk
from bci_stream.dsp.setup import Setup
from bci_stream.recordings import marks, samples
from bci_stream.recordings.cohort import cut_epochs
from bci_stream.recordings.datasets import open_dataset, open_subject
from bci_stream.recordings.formats import is_signal_file
from bci_stream.recordings.standard import recording_of
from bci_stream.session.replay import open_replay
from tests.recordings import writers as w
from tests.recordings.writers import CUES, EEG, NAMES, RATE, SECONDS, N

SIXTEEN = ",".join(NAMES[1:17])
CODES = {"events": "left=1,right=2"}
CYTON = CODES | {"channel_names": SIXTEEN}
THIRD_S = CUES[2][0]
CUE_AT = {round(time_s * RATE): side for time_s, side in CUES}
EVENTS = [(time_s, 0, side, 1 + (side == "right")) for time_s, side in CUES]
COMPETITION = [f"EEG-{name}" if name in ("Fz", "C3", "Cz", "C4", "Pz") else "EEG" for name in NAMES] + ["EOG-left"]


def read(path, **setup):
    dataset, subject = open_subject(path, setup=Setup(**setup))
    (recording,) = dataset.recordings(subject)
    return recording


@pytest.fixture(scope="module")
def decide(tmp_path_factory):
    """Replays a file with a decoder of the 16 electrodes that every case has."""
    folder = tmp_path_factory.mktemp("cases")
    for number in range(1, 5):
        w.write_edf(str(folder / f"sub-0{number}.edf"), w.made_eeg(number))
    run = train(
        Design(model="riemann", channels=SIXTEEN),
        str(folder),
        cv="2",
        out=tmp_path_factory.mktemp("run"),
    )

    def replay(path, **setup):
        decisions = []
        open_replay(path, run, setup=Setup(**setup), out=tmp_path_factory.mktemp("replay")).run(decisions.append)
        return decisions

    return replay


@pytest.fixture(scope="module")
def clean(decide, tmp_path_factory):
    decisions = decide(w.write_edf(str(tmp_path_factory.mktemp("clean") / "clean.edf")))
    assert [decision.reason for decision in decisions] == [None] * len(CUES)
    assert np.ptp([decision.probabilities["left"] for decision in decisions]) > 0.01
    return decisions


def assert_as_clean(decisions, clean, tolerance=1e-4):
    assert [decision.cue.label for decision in decisions] == [side for _, side in CUES]
    for decision, expected in zip(decisions, clean, strict=True):
        assert decision.probabilities == pytest.approx(expected.probabilities, abs=tolerance)


def with_marker(row, name="r.edf", label="Marker", unit="", gain=1):
    """Beside the markers there is an ECG at twice the EEG's rate."""
    rows = [*EEG, 300 * np.sin(np.arange(2 * N) / 50), row]
    return w.write_edf(name, rows, [*NAMES, "ECG", label], None, units=["uV"] * 23 + [unit], gains=[1] * 23 + [gain])


def emotiv_edf(left, right, unit):
    number = np.arange(N)
    index = np.cumsum(w.pulses() > 0) * (w.pulses() > 0)
    extra = {"TIME_STAMP_s": number // RATE, "COUNTER": number % RATE, "INTERPOLATED": 0 * number}
    extra |= {"MarkerIndex": index, "MarkerType": index > 0, "MarkerValueInt": w.pulses(left, right)}
    return w.write_edf(
        "r.edf", [*(EEG + 4200), *extra.values()], [*NAMES, *extra], None, units=["uV"] * 22 + [unit] * 6
    )


def competition_evaluation():
    Path("true_labels").mkdir()
    savemat("true_labels/A01E.mat", {"classlabel": np.array([[1 + (side == "right")] for _, side in CUES], np.uint8)})
    return w.write_gdf("A01E.gdf", w.graz_events(783, 783), COMPETITION)


def copied_brainvision():
    """The header still names the files of another recording, which lie beside it."""
    w.write_brainvision("first.vhdr", rows=w.made_eeg(9), cues=CUES[:2])
    return w.write_brainvision("second.vhdr", inner="first")


def openvibe():
    def events(k):
        return f"786:{769 + (CUE_AT[k] == 'right')},{k / RATE + 7:.5f}:{k / RATE + 7:.5f},0:0" if k in CUE_AT else ",,"

    header = f"Time:{RATE}Hz,Epoch,{','.join(NAMES)},Event Id,Event Date,Event Duration"
    return w.write_lines("r.csv", header, lambda k: f"{k / RATE + 7:.5f},{k // 32}", events)


def table_with_units():
    header = f"time,{','.join(NAMES)},marker\nms,{'mV,' * 22}-"
    rows = np.vstack([np.arange(N) * 1000 / RATE, EEG / 1000, w.pulses()]).T
    return w.write_table("r.csv", rows, header)


def table_with_text():
    header = f"time,{','.join(NAMES)},operator,marker,clock"
    return w.write_lines("r.csv", header, lambda k: k / RATE, lambda k: f"Anna,{CUE_AT.get(k, '')},10:00:{k // RATE}")


def with_late_note():
    rows = "".join(f"{time_s},{side}\n" for time_s, side in [*CUES, (SECONDS + 9, "cap off")])
    Path("r_events.csv").write_text(f"onset,label\n{rows}")
    return w.write_edf("r.edf", notes=None)


def brainflow_from_a_spreadsheet():
    w.write_table("r.csv", w.cyton_rows(), "", ";")
    return changed("r.csv", lambda content: content.replace(b".", b",").replace(b"\n", b";\r\n"))


def counter_without_a_header():
    with_an_events_file()
    Path("r.edf").unlink()
    return w.write_table("r.csv", w.cyton_rows()[:, :17])


def bids_from_a_spreadsheet():
    root = w.write_bids(EVENTS)
    for file in Path(root).rglob("*.tsv"):
        changed(file, lambda content: b"My study;\n" + content.replace(b"\t", b";").replace(b"trial_t", b"Trial T"))
    return root


def bids_in_millivolts():
    root = w.write_bids(EVENTS, lambda name: w.write_edf(name, units=["n/a"] * 22, gains=[0.001] * 22))
    changed(next(Path(root).rglob("*channels.tsv")), lambda content: content.replace(b"uV", b"mV"))
    return root


def with_offset():
    return w.write_fif(w.made_raw(EEG - 300_000 * (np.array(NAMES) == "C3")[:, None]))


def exported_with_a_trigger(name):
    """MNE's exporters take a trigger channel for volts, and write 2 as 2,000,000 microvolts."""
    rows = np.vstack([EEG, w.pulses() * 1e6])
    if name.endswith(".set"):
        return w.write_set(name, rows, [], [*NAMES, "STI 014"])
    w.write_brainvision(name, (), rows * 0, [*NAMES, "STI 014"], cues=())
    rows.T.astype("<f4").tofile("r.eeg")
    return changed(name, lambda content: content.replace(b"INT_16", b"IEEE_FLOAT_32"))


def edf_with(place, field, name="r.edf"):
    return changed(w.write_edf(name), lambda content: content[:place] + field + content[place + len(field) :])


def brainvision_codes():
    stimuli = [(time_s, "Stimulus", f"S  {code}", 1) for time_s, _, _, code in EVENTS]
    return w.write_brainvision("r.vhdr", stimuli, cues=())


def table_in_unnamed_milliseconds():
    header = f"timestamp,{','.join(f'{name}_mV' for name in NAMES)},marker"
    return w.write_table("r.csv", np.vstack([1.7e12 + np.arange(N) * 1000 / RATE, EEG / 1000, w.pulses()]).T, header)


def openbci_counter_from_one():
    rows = w.cyton_rows()
    rows[:, 0] = np.arange(N) % 255 + 1
    return w.write_openbci(rows)


def in_capitals(name):
    for file in list(Path().glob("r.*")):
        file.rename(file.name.upper())
    return name.upper()


def continuous_set():
    return w.write_set("r.set", EEG, [(side, time_s * RATE + 1, 0.0, 1.0) for time_s, side in CUES])


AS_CLEAN = {
    "brainvision_in_capitals": (lambda: in_capitals(w.write_brainvision("r.vhdr")), {}),
    "eeglab_in_capitals": (lambda: in_capitals(continuous_set()), {}),
    "fif_in_capitals": (lambda: in_capitals(w.write_fif(w.made_raw(), "r.fif")), {}),
    "brainvision_greek_mu": (lambda: w.write_brainvision("r.vhdr", unit="\N{GREEK SMALL LETTER MU}V"), {}),
    "brainvision_without_any_unit": (lambda: w.write_brainvision("r.vhdr", unit="n/a"), {}),
    "openbci_counter_from_one": (openbci_counter_from_one, CYTON),
    "edf_repeated_label": (lambda: w.write_edf("r.edf", [*EEG, *EEG[:2]], [*NAMES, "A1", "A1"]), {}),
    "table_in_unnamed_milliseconds": (table_in_unnamed_milliseconds, CODES | {"rate_hz": RATE}),
    "brainvision_trigger_exported_by_mne": (lambda: exported_with_a_trigger("r.vhdr"), CODES),
    "eeglab_trigger_exported_by_mne": (lambda: exported_with_a_trigger("r.set"), CODES),
    "edf_blank_version": (lambda: edf_with(0, b" " * 8), {}),
    "bdf_with_edfs_version": (lambda: edf_with(0, b"0".ljust(8), "r.bdf"), {}),
    "edf_blank_record_count": (lambda: edf_with(236, b" " * 8), {}),
    "edf_reference_is_no_electrode": (lambda: w.write_edf("r.edf", labels=[f"EEG {name}-Nose" for name in NAMES]), {}),
    "edf_markers_with_commas": (
        lambda: w.write_edf("r.edf", notes=[(time_s, f"cue,{code}") for time_s, _, _, code in EVENTS]),
        {"events": 'left="cue,1",right="cue,2"'},
    ),
    "brainvision_codes_by_number": (brainvision_codes, CODES),
    "brainvision_wrong_rate": (
        lambda: changed(w.write_brainvision("r.vhdr"), lambda content: content.replace(b"=6250", b"=4000")),
        {"rate_hz": RATE},
    ),
    "edf_mixed_rates_marker": (lambda: with_marker(w.pulses(width=16)), CODES),
    "edf_slower_marker": (lambda: with_marker(w.pulses(rate=8)), CODES),
    "edf_faster_marker": (lambda: with_marker(np.roll(w.pulses(rate=4 * RATE), 3)), CODES),
    "edf_marker_with_the_eegs_scale": (lambda: with_marker(w.pulses(), unit="uV", gain=0.1), CODES),
    "edf_marker_with_its_own_scale": (lambda: with_marker(w.pulses(100, 200), gain=0.01), CODES),
    "bdf_status": (lambda: with_marker(w.pulses() + 0x1C0000, "r.bdf", "Status", "uV", 1 / 32), CODES),
    "emotiv_edf_three_marker_channels": (lambda: emotiv_edf(1, 2, ""), CODES),
    "emotiv_edf_all_in_uv": (lambda: emotiv_edf(21, 22, "uV"), {"events": "left=21,right=22"}),
    "brainvision_trigger_in_uv": (
        lambda: w.write_brainvision("r.vhdr", (), [*EEG, w.pulses()], [*NAMES, "TRIGGER"], cues=()),
        CODES,
    ),
    "eeglab_trigger": (lambda: w.write_set("r.set", np.vstack([EEG, w.pulses()]), [], [*NAMES, "TRG"]), CODES),
    "fif_marker_typed_eeg": (lambda: w.write_fif(w.made_raw([*EEG, w.pulses()], [*NAMES, "Marker"], [])), CODES),
    "edf_note_after_end": (lambda: w.write_edf("r.edf", notes=[*CUES, (SECONDS + 0.5, "Recording ends")]), {}),
    "edf_latin1_note": (lambda: w.write_edf("r.edf", notes=[(1, "geöffnet"), *CUES], encoding="latin-1"), {}),
    "edf_unknown_record_count": (lambda: w.write_edf("r.edf", records=-1), {}),
    "edf_d_without_a_pause": (lambda: w.write_paused("r.edf", w.PAUSE_AT, 0), {}),
    "edf_reference_in_labels": (lambda: w.write_edf("r.edf", labels=[f"EEG {name}-A1" for name in NAMES]), {}),
    "edf_unit_mv_but_uv": (lambda: w.write_edf("r.edf", units=["mV"] * 22), {"units": "uV"}),
    "brainvision_unit_mv_but_uv": (lambda: w.write_brainvision("r.vhdr", unit="mV"), {"units": "uV"}),
    "gdf_unit_mv_but_uv": (lambda: w.write_gdf("r.gdf", w.graz_events(), unit=4274), {"units": "uV"}),
    "brainvision_renamed": (lambda: w.write_brainvision("patient1.vhdr", inner="Untitled0001"), {}),
    "brainvision_copied": (copied_brainvision, {}),
    "brainvision_note_after_end": (lambda: w.write_brainvision("r.vhdr", [(SECONDS + 5, "Comment", "end", 1)]), {}),
    "events_file_note_after_end": (with_late_note, {}),
    "gdf_competition_2a": (lambda: w.write_gdf("A01T.gdf", w.graz_events(), COMPETITION), {}),
    "gdf_competition_true_labels": (competition_evaluation, {}),
    "bids_side_with_two_values": (lambda: w.write_bids([(t, 0, side, t // 20) for t, side in CUES]), {}),
    "bids_codes_in_value": (lambda: w.write_bids([(t, 0, "stimulus", code) for t, _, _, code in EVENTS]), CODES),
    "bids_other_events_name_a_side": (lambda: w.write_bids([*EVENTS, (8, 0, "response", "left")]), {}),
    "bids_event_without_a_time": (lambda: w.write_bids([("n/a", "n/a", "note", "n/a"), *EVENTS]), {}),
    "bids_unit_only_in_the_sidecar": (bids_in_millivolts, {}),
    "bids_without_events": (lambda: w.write_bids(None, w.write_edf), {}),
    "bids_with_empty_events": (lambda: w.write_bids([], w.write_edf), {}),
    "bci2000_dat": (lambda: w.write_bci2000("r.dat"), {"events": "left=41,right=42"}),
    "bci2000_cursor_task": (
        lambda: w.write_bci2000("r.dat", "TargetCode", "0.0001mV", 10, 500),
        {"events": "left=41,right=42"},
    ),
    "openvibe_csv": (openvibe, {}),
    "openbci_marker_called_other": (lambda: w.write_openbci(w.cyton_rows(), "Other"), CYTON),
    "openbci_wrong_rate": (lambda: w.write_openbci(w.cyton_rows(), rate=250), CYTON | {"rate_hz": RATE}),
    "brainflow_no_header": (lambda: w.write_table("r.csv", w.cyton_rows(), "", "\t"), CYTON | {"rate_hz": RATE}),
    "brainflow_from_a_spreadsheet": (brainflow_from_a_spreadsheet, CYTON | {"rate_hz": RATE}),
    "table_with_a_counter_and_no_header": (counter_without_a_header, {"channel_names": SIXTEEN, "rate_hz": RATE}),
    "bids_from_a_spreadsheet": (bids_from_a_spreadsheet, {}),
    "table_with_a_row_of_units": (table_with_units, CODES),
    "table_with_columns_of_text": (table_with_text, {}),
    "fif_large_offset": (with_offset, {}),
}


@pytest.mark.parametrize("case", AS_CLEAN)
def test_a_file_with_a_quirk_is_decoded_as_a_clean_one(case, decide, clean):
    write, setup = AS_CLEAN[case]
    path = write()
    decisions = decide(path, **setup)
    assert [decision.cue.onset_s for decision in decisions] == pytest.approx([time_s for time_s, _ in CUES], abs=1e-4)
    assert_as_clean(decisions, clean)
    raw = read(path, **setup).raw
    assert raw.ch_names == (NAMES[1:17] if "channel_names" in setup else NAMES)
    expected = EEG[[NAMES.index(name) for name in raw.ch_names]]
    np.testing.assert_allclose(np.diff(raw.get_data()) * 1e6, np.diff(expected), atol=0.01)


@pytest.mark.parametrize(("name", "pause_s"), [("r.edf", 2), ("r.bdf", 600.3)])
def test_cues_after_a_pause_stay_on_their_samples(name, pause_s, decide, clean):
    decisions = decide(w.write_paused(name, w.PAUSE_AT, pause_s))
    assert [each.cue.onset_s for each in decisions] == pytest.approx([t + pause_s * (t > w.PAUSE_AT) for t, _ in CUES])
    assert_as_clean(decisions, clean, 1e-3)  # alignment does without the seconds around the pause


def joined():
    raw = w.made_raw()
    parts = [raw.copy().crop(0, THIRD_S + 1, include_tmax=False), raw.copy().crop(THIRD_S + 1.5)]
    return w.write_fif(mne.concatenate_raws(parts, verbose="error"))


def eeglab_boundary(kind):
    events = [(side, time_s * RATE + 1, 0.0, 1.0) for time_s, side in CUES]
    return w.write_set("r.set", EEG, [*events, (kind, (THIRD_S + 1) * RATE + 0.5, 9.0 * RATE, 1.0)])


def paused_openbci():
    rows = w.cyton_rows()
    rows[round((THIRD_S + 1) * RATE) :, 30] += 60
    return w.write_openbci(rows)


def table_without_some_rows():
    rows = np.vstack([np.arange(N), EEG, w.pulses()]).T
    return w.write_table("r.csv", np.delete(rows, round((THIRD_S + 1) * RATE), 0), f"sample,{','.join(NAMES)},marker")


def bad_raw():
    raw = w.made_raw()
    raw.annotations.append(THIRD_S, 4, "BAD_movement")
    return raw


LOST = "lost_samples"
BAD = "marked_bad"
THIRD_IS_UNUSABLE = {
    "edf_d_pause_in_trial": (lambda: w.write_paused("r.edf", 17, 2), {}, LOST),
    "fif_joined_in_trial": (joined, {}, LOST),
    "eeglab_boundary_in_trial": (lambda: eeglab_boundary("boundary"), {}, LOST),
    "eeglab_numeric_boundary": (lambda: eeglab_boundary(-99.0), {}, LOST),
    "brainvision_new_segment": (lambda: w.write_brainvision("r.vhdr", [(THIRD_S + 1, "New Segment", "", 1)]), {}, LOST),
    "gdf_new_run": (lambda: w.write_gdf("r.gdf", [*w.graz_events(), (THIRD_S + 1, 32766, 0)]), {}, LOST),
    "bids_boundary": (lambda: w.write_bids([*EVENTS, (THIRD_S + 1, 9, "n/a", "boundary")]), {}, LOST),
    "openbci_paused": (paused_openbci, CYTON, LOST),
    "table_without_a_row": (table_without_some_rows, CODES | {"rate_hz": RATE}, LOST),
    "fif_bad_span": (lambda: w.write_fif(bad_raw()), {}, BAD),
    "epochs_bad_span": (lambda: w.write_fif(w.made_epochs(bad_raw()), "r-epo.fif"), {}, BAD),
    "edf_bad_span": (lambda: w.write_edf("r.edf", notes=[*CUES, (THIRD_S - 1, "bad blink", 2.5)]), {}, BAD),
    "brainvision_bad_interval": (
        lambda: w.write_brainvision("r.vhdr", [(THIRD_S - 1, "Bad Interval", "Userdefined", 2 * RATE)]),
        {},
        BAD,
    ),
    "gdf_rejected_trial": (lambda: w.write_gdf("r.gdf", [*w.graz_events(), (THIRD_S - 1, 1023, 5.5)]), {}, BAD),
    "gdf_rejected_without_length": (lambda: w.write_gdf("r.gdf", [*w.graz_events(), (THIRD_S - 1, 1023, 0)]), {}, BAD),
    "bids_bad_span": (lambda: w.write_bids([*EVENTS, (THIRD_S - 1, 2, "BAD_eye", 9)]), {}, BAD),
}


@pytest.mark.parametrize("case", THIRD_IS_UNUSABLE)
def test_a_trial_with_a_break_or_a_bad_mark_abstains_and_is_not_trained_on(case, decide):
    write, setup, reason = THIRD_IS_UNUSABLE[case]
    path = write()
    assert [decision.reason for decision in decide(path, **setup)] == [None, None, reason, None, None, None]
    dataset = open_dataset(path, setup=Setup(**setup))
    assert len(cut_epochs(dataset, dataset.subjects(), Design(model="riemann", channels="c")).labels) == 5


def with_bad_c3():
    raw = w.made_raw()
    raw.info["bads"] = ["C3"]
    return w.write_fif(raw)


def with_slower_c3():
    return w.write_edf("r.edf", [row[::2] if name == "C3" else row for name, row in zip(NAMES, EEG, strict=True)])


@pytest.mark.parametrize("write", [with_bad_c3, with_slower_c3, lambda: w.write_bids(EVENTS, bad=["C3"])])
def test_an_electrode_that_is_marked_bad_is_treated_as_dead(write, decide, caplog):
    decisions = decide(write())
    assert "C3" in caplog.text
    dead = decide(w.write_edf("dead.edf", EEG * (np.array(NAMES) != "C3")[:, None]))
    assert_as_clean(decisions, dead)


def test_a_reference_that_is_kept_as_zeros_is_decoded(decide):
    path = w.write_edf("r.edf", EEG - EEG[NAMES.index("Cz")])
    decisions = decide(path, reference="average")
    assert [decision.reason for decision in decisions] == [None] * len(CUES)
    assert np.ptp([decision.probabilities["left"] for decision in decisions]) > 0.01


def test_training_names_a_reference_of_zeros_and_goes_on_without_it(caplog):
    Path("cohort").mkdir()
    for number in range(1, 5):
        eeg = w.made_eeg(number)
        w.write_edf(f"cohort/sub-0{number}.edf", eeg - eeg[NAMES.index("Cz")])
    run = train(Design(model="riemann", channels="fc+c"), "cohort", cv="2", setup=Setup(reference="average"))
    assert "Cz" in caplog.text
    predictions = pd.read_csv(run / "predictions.csv")
    assert len(predictions) == 4 * len(CUES)
    assert predictions["p_left"].nunique() == len(predictions)


def epochs_as_a_table():
    w.made_epochs(w.made_raw()).to_data_frame(verbose="error").to_csv("r.csv", float_format="%.8g")
    Path("r.csv").write_text(Path("r.csv").read_text().replace("imagery/", ""))
    return "r.csv"


@pytest.mark.parametrize(
    "write",
    [
        lambda: w.write_epoched_set("r.set", -2.0, 5.0),
        lambda: in_capitals(w.write_epoched_set("r.set", -2.0, 5.0)),
        lambda: w.write_epoched_set("r.set", -2.0, 12.0),  # each holds the next one's cue
        lambda: w.write_fif(w.made_epochs(w.made_raw()), "r-epo.fif"),
        lambda: w.write_fif(w.made_epochs(w.made_raw()), "any name.fif"),
        epochs_as_a_table,
    ],
)
def test_each_epoch_is_one_trial(write, decide):
    path = write()
    assert [(each.cue.label, each.reason) for each in decide(path)] == [(side, None) for _, side in CUES]
    recording = read(path)
    for cue, (time_s, _) in zip(recording.cues, CUES, strict=True):
        window = recording.raw.get_data(start=round(cue.time_s * RATE))[:, : 4 * RATE]
        np.testing.assert_allclose(window * 1e6, EEG[:, round(time_s * RATE) :][:, : 4 * RATE], atol=1e-3)


def test_epochs_that_are_shorter_than_the_window_say_so(decide, caplog):
    recording = read(w.write_fif(w.made_epochs(w.made_raw(), 0, 3), "r-epo.fif"))
    assert "cover 0 to 3.01 s" in caplog.text
    assert np.flatnonzero(recording.skipped).tolist() == [k * (3 * RATE + 1) for k in range(1, len(CUES))]


def test_data_in_memory_is_read_as_a_file_is_and_is_not_changed():
    raw = bad_raw().crop(1)
    raw.info["bads"] = ["C3"]
    recording = recording_of("mine", raw)
    assert [(cue.onset_s + 1, cue.label) for cue in recording.cues] == CUES
    assert (recording.bad_channels, recording.bad_spans) == (("C3",), (BadSpan(THIRD_S - 1, THIRD_S + 3),))
    epochs = w.made_epochs(w.made_raw())
    cues = recording_of("mine", epochs, Setup(events="feet=1,right=imagery/right")).cues
    assert [cue.label for cue in cues] == [side.replace("left", "feet") for _, side in CUES]
    assert not epochs.preload


@pytest.mark.parametrize("name", ["r.edf", "r.bdf"])
def test_edf_is_read_as_mne_reads_it(name):
    w.write_edf(name, units=["uV"] * 11 + ["mV"] * 11, gains=[0.37] * 11 + [0.0004] * 11)
    theirs = mne.io.read_raw(name, verbose="error")
    ours = read(name)
    np.testing.assert_allclose(ours.raw.get_data([20, 3], 77, 4001), theirs.get_data([20, 3], 77, 4001), atol=1e-15)
    assert [cue.onset_s for cue in ours.cues] == theirs.annotations.onset.tolist()
    assert ours.session == theirs.info["meas_date"].date().isoformat()


def test_a_recording_streams_the_channels_asked_for_whatever_the_blocks(monkeypatch):
    monkeypatch.setattr(samples, "BLOCK_VALUES", 1000)
    recording = read(with_marker(w.pulses(width=400)), reference="Pz", **CODES)
    start, *events = recording.events(["left", "right"], 7, channels=["C4", "C3"])
    assert start.channels == ("C3", "C4", "Pz")
    streamed = np.concatenate([event.samples_uv for event in events if isinstance(event, Chunk)])
    np.testing.assert_allclose(streamed.T, EEG[[7, 11, 19]], atol=1e-9)
    assert [(round(cue.onset_s, 6), cue.label) for cue in recording.cues] == CUES


def test_brainflows_table_of_a_unicorn_has_its_eeg_first():
    rows = np.vstack([EEG[:8], np.zeros((7, N)), np.arange(N), np.ones(N), 1.7e9 + np.arange(N) / RATE, w.pulses()])
    recording = read(w.write_table("r.csv", rows.T, "", "\t"), headset="unicorn", rate_hz=RATE, **CODES)
    assert recording.raw.ch_names[:4] == ["Fz", "C3", "Cz", "C4"]
    np.testing.assert_allclose(recording.raw.get_data() * 1e6, EEG[:8], atol=1e-9)
    assert [(round(cue.onset_s, 6), cue.label) for cue in recording.cues] == CUES


def test_the_competitions_other_classes_and_its_unlabelled_cues(caplog):
    assert {cue.label for cue in read(w.write_gdf("A01T.gdf", w.graz_events(771, 772))).cues} == {"feet", "tongue"}
    assert {cue.label for cue in read("A01T.gdf", events="rest=772").cues} == {"feet", "rest"}
    assert not read(w.write_gdf("A01E.gdf", w.graz_events(783, 783))).cues
    assert "A01E.mat" in caplog.text


def changed(path, change):
    Path(path).write_bytes(change(Path(path).read_bytes()))
    return path


def without_samples():
    Path(w.write_brainvision("r.vhdr")).with_suffix(".eeg").unlink()
    return "r.vhdr"


@pytest.mark.parametrize(
    ("write", "setup", "message"),
    [
        (lambda: changed(w.write_edf("r.edf"), lambda bytes_: bytes_[:-1]), {}, "39 s, and its header says 40 s"),
        (lambda: changed(w.write_edf("r.edf"), lambda _: b"<html>Sign in</html>"), {}, "can't be read as a .edf"),
        (lambda: changed(w.write_edf("r.edf"), lambda _: b"version https://git-lfs.gith"), {}, "git lfs pull"),
        (lambda: changed(w.write_gdf("r.gdf", w.graz_events()), lambda bytes_: bytes_[:90_000]), {}, "cut short"),
        (without_samples, {}, r"needs r\.eeg"),
        (lambda: w.write_brainvision("r.vhdr") and "r.eeg", {}, r"Give .*r\.vhdr"),
        (lambda: w.write_openbci(w.cyton_rows()[::2]), CYTON, "show 80 Hz, not 160 Hz. Samples were lost"),
        (lambda: w.write_openbci(w.cyton_rows(), rate=250), CYTON, "give --rate 1[56]\\d"),
        (lambda: w.write_table("r.csv", w.cyton_rows(), "", "\t"), CYTON, "about 1[56]\\d Hz.*--rate"),
        (lambda: changed(table_with_text(), lambda bytes_: bytes_.replace(b"\n1.0,", b"\n1.0,x")), {}, "line 162"),
    ],
)
def test_a_refusal_names_the_real_cause(write, setup, message):
    with pytest.raises(UserError, match=message) as refusal:
        read(write(), **setup)
    assert ("Copy it again" in str(refusal.value)) == ("cut short" in str(refusal.value))


def with_an_events_file():
    pd.DataFrame(CUES, columns=["onset", "label"]).to_csv("r_events.csv")
    return w.write_edf("r.edf", notes=None)


@pytest.mark.parametrize(
    "write",
    [lambda: w.write_edf("r.edf"), lambda: with_marker(w.pulses()), table_with_text, with_an_events_file],
)
def test_too_many_markers_are_refused(write, monkeypatch):
    monkeypatch.setattr(marks, "MAX_MARKERS", 5)
    with pytest.raises(UserError, match="more than 5 markers"):
        read(write())


def test_only_files_of_signals_count_as_recordings():
    Path("other.dat").write_bytes(b"\0" * 99)
    names = [w.write_bci2000("r.dat"), "other.dat", "r_raw.fif.gz", "r.tar.gz", "r-epo.fif", "r-ica.fif", "R.EDF"]
    assert [name for name in names if is_signal_file(Path(name))] == ["r.dat", "r_raw.fif.gz", "r-epo.fif", "R.EDF"]


@pytest.mark.parametrize(
    "write",
    [lambda: w.write_edf("r.edf", [*EEG[:2], w.pulses()], [*NAMES[:2], "Marker"]), lambda: w.write_bci2000("r.dat")],
)
@given(st.integers(0, 1300), st.binary(max_size=8) | st.sampled_from([b"nan ", b"-1  ", b"0   ", b"9e99", b"+D"]))
def test_a_damaged_header_gives_a_recording_or_a_clear_error(write, place, junk):
    path = changed(write(), lambda content: content[:place] + junk + content[place + len(junk) :])
    try:
        events = list(read(path).events(["left", "right"], N))
    except UserError as error:
        assert path in str(error)  # noqa: PT017
    else:
        assert sum(len(event.stamps_s) for event in events if isinstance(event, Chunk)) > RATE


@pytest.mark.parametrize("flat", [False, True])
def test_sidecars_count_also_when_a_person_is_copied_out_of_their_dataset(flat):
    root = Path(w.write_bids(EVENTS, bad=["C3"]))
    folder = next(root.rglob("*channels.tsv")).parent if flat else next(root.glob("sub-*"))
    copy = shutil.copytree(folder, root.absolute().parent / "elsewhere" / ("anna" if flat else folder.name))
    shutil.rmtree(root)
    recording = read(copy)
    assert recording.bad_channels == ("C3",)
    assert [(cue.time_s, cue.label) for cue in recording.cues] == CUES


@pytest.mark.parametrize("name", ["r.mat", "r.zip"])
def test_a_format_that_is_not_read_is_called_so(name):
    savemat(name, {"eeg": EEG}, appendmat=False)
    with pytest.raises(UserError, match="in no format that is read here"):
        read(name)


def test_an_edf_header_of_another_size_than_it_states_is_not_read_askew():
    with pytest.raises(UserError, match="states a size of 6400 bytes, but has 6144"):
        read(edf_with(184, b"6400"))


def test_times_that_look_like_milliseconds_get_the_rate_to_give():
    with pytest.raises(UserError, match=f"or give --rate {RATE}"):
        read(table_in_unnamed_milliseconds())


def test_a_bci2000_file_that_ends_within_a_sample_is_named(caplog):
    assert read(changed(w.write_bci2000("r.dat"), lambda content: content[:-3])).raw.n_times == N - 1
    assert "r.dat ends within a sample" in caplog.text


@pytest.mark.parametrize("edge", [0, -1])
def test_a_window_at_the_very_edge_of_a_recording_is_not_taken_for_clipped(edge, decide):
    rows = EEG[:, : 5 * RATE].copy()
    rows[NAMES.index("C3"), edge] = rows.max() + 1
    epochs = mne.EpochsArray(rows[None] * 1e-6, mne.create_info(NAMES, RATE, "eeg"), event_id={"left": 1})
    epochs.shift_time(-2.5 if edge else 0.5).save("r-epo.fif", verbose="error")
    assert [decision.reason for decision in decide("r-epo.fif")] == [None]


@pytest.mark.parametrize(("from_s", "to_s"), [(0.5, 4.5), (-1, 4)])
def test_a_set_that_mne_exported_has_the_cues_of_its_epochs(from_s, to_s):
    epochs = w.made_epochs(w.made_raw(), from_s, to_s).load_data()
    epochs.event_id = {"left": 1, "right": 2}
    epochs.export("r.set", verbose="error")
    cues = read("r.set").cues
    assert [cue.label for cue in cues] == [side for _, side in CUES]
    assert [cue.time_s for cue in cues] == pytest.approx([cue.time_s for cue in recording_of("r", epochs).cues])


def test_the_parts_of_a_split_file_are_one_recording_and_other_numbered_files_are_not():
    Path("anna").mkdir()
    raw = w.made_raw()
    parts = raw.save("anna/x_raw.fif", split_size="1.25MB", verbose="error")
    assert len(parts) > 2
    recording = read("anna")
    assert (recording.raw.n_times, [(cue.time_s, cue.label) for cue in recording.cues]) == (N, CUES)
    assert all(is_signal_file(Path(w.write_fif(raw, name))) for name in ("run.fif", "run-1.fif", "run-2.fif"))


@pytest.mark.parametrize("unit", ["µS", "BS", "C"])
def test_an_electrode_whose_unit_is_no_voltage_is_named_and_worked_around(unit, decide, caplog):
    path = changed(
        w.write_brainvision("r.vhdr"), lambda text: text.replace("=C3,,1,µV".encode(), f"=C3,,1,{unit}".encode())
    )
    assert read(path).bad_channels == ("C3",)
    assert "C3 in a unit that is no voltage" in caplog.text
    assert {(each.reason, each.bad_channels) for each in decide(path)} == {(None, ("C3",))}


@pytest.mark.parametrize("stem", ["my_data/sub-01_task-mi", "my-data/sub-01_day1", "sub-01/eeg/sub-01_day1"])
def test_a_recording_that_was_copied_with_only_its_channels_table_is_read_in_any_folder(stem):
    Path(stem).parent.mkdir(parents=True)
    rows = [f"{name}\t{'bad' if name == 'C3' else 'good'}" for name in NAMES]
    Path(f"{stem}_channels.tsv").write_text("\n".join(["name\tstatus", *rows]))
    recording = read(w.write_edf(f"{stem}_eeg.edf"))
    assert (recording.bad_channels, [(cue.time_s, cue.label) for cue in recording.cues]) == (("C3",), CUES)
