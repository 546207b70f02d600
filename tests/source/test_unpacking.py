"""Columns, units, mains and markers, without the transport."""

import numpy as np
import pytest
from scipy import signal

from bci_models.base import UserError
from bci_stream.dsp.setup import Setup
from bci_stream.lsl.clock import Clock
from bci_stream.lsl.discovery import Identity
from bci_stream.source import probe
from bci_stream.source.columns import Column, name_columns
from bci_stream.source.markers import MarkerMap
from bci_stream.source.streams import Stream
from bci_stream.source.unpacking import Unpacker

EEG_UV = np.random.default_rng(0).normal(4200, 20, (250, 2))


def unpacker(samples, labels=("C3", "C4"), unit="", **setup):
    return Unpacker("cap", [Column(label, "EEG", unit) for label in labels], 250, samples, Setup(**setup), None)


@pytest.mark.parametrize(
    ("unit", "truth_uv"),
    [
        ("µV", 1),
        ("μV", 1),
        ("", 1),
        ("unknown", 1),
        ("-6", 1),
        ("0", 1e6),
        ("Volts", 1e6),
        ("millivolts", 1e3),
        ("nV", 1e-3),
        ("", 1e6),
        ("uV", 1e6),
        ("V", 1),
    ],
)
def test_samples_become_microvolts(unit, truth_uv):
    chunk, _ = unpacker(EEG_UV / truth_uv, unit=unit)(EEG_UV / truth_uv, np.arange(250) / 250, 0)
    np.testing.assert_allclose(chunk.samples_uv, EEG_UV)


@pytest.mark.parametrize(("truth_uv", "units"), [(1e3, None), (1e-3, None), (1e6, "uV"), (1, "furlongs")])
def test_units_that_cannot_be_right_are_refused(truth_uv, units):
    with pytest.raises(UserError, match="--units"):
        unpacker(EEG_UV / truth_uv, units=units)


@pytest.mark.parametrize(("truth_uv", "advice"), [(1e3, "mV"), (1e-3, "nV"), (0.00002235, "0.02235nV")])
def test_the_advice_on_units_works(truth_uv, advice):
    with pytest.raises(UserError, match="raw counts" if advice[0] == "0" else f"give --units {advice}"):
        unpacker(EEG_UV / truth_uv, unit="uV")
    chunk, _ = unpacker(EEG_UV / truth_uv, unit="uV", units=advice)(EEG_UV / truth_uv, np.arange(250) / 250, 0)
    np.testing.assert_allclose(chunk.samples_uv, EEG_UV)


@pytest.mark.parametrize(("hum_hz", "found_hz"), [(50, 50), (60, 60), (0, None), (40, None)])
def test_mains_is_found_from_its_hum_unless_it_is_given(hum_hz, found_hz):
    samples = EEG_UV + 30 * np.sin(2 * np.pi * hum_hz * np.arange(250) / 250)[:, None]
    assert probe.mains_hz(samples, 250) == found_hz
    assert unpacker(samples, mains_hz=0).start.mains_hz is None


@pytest.mark.parametrize("n_samples", [250, 249])
def test_the_probes_spectrum_is_scipys_periodogram(n_samples):
    samples = EEG_UV[:n_samples] + np.linspace(4000, 4300, n_samples)[:, None]
    frequencies_hz, power = probe._spectrum(samples, 250)
    expected_hz, expected = signal.periodogram(samples, 250, "hann", detrend="linear", axis=0)
    np.testing.assert_allclose(frequencies_hz, expected_hz)
    np.testing.assert_allclose(power[1:-1], expected[1:-1], rtol=1e-6)  # nothing reads the first and the last


def test_a_counter_shows_a_loss_across_its_wrap():
    counts = np.delete(np.arange(600) % 128, [254, 255, 400])
    samples = np.column_stack([np.resize(EEG_UV[:, 0], len(counts)), counts])
    unpack = unpacker(samples[:250], ("C3", "Counter"))
    skipped = np.concatenate([unpack(part, np.zeros(len(part)), 0)[0].skipped for part in np.array_split(samples, 9)])
    assert np.flatnonzero(skipped).tolist() == [254, 398]


def test_channel_names_may_leave_out_what_is_not_eeg():
    columns = [Column(label) for label in ("Counter", "1", "2", "Trigger")]
    named = name_columns("cap", columns, Setup(channel_names="c3,T4"))
    assert [column.label for column in named] == ["Counter", "C3", "T8", "Trigger"]
    with pytest.raises(UserError, match="3 names, but cap has 2"):
        name_columns("cap", columns, Setup(channel_names="C3,C4,Cz"))
    assert name_columns("cap", [Column()] * 8, Setup(headset="openbci"))[2].label == "C3"


def test_usual_markers_work_unasked_until_their_class_is_mapped():
    markers = ["LEFT", "left_hand", "Left Hand", "769.0", "OVTK_GDF_Right", "right-hand", "R", "left_foot", "T1"]
    usual, mapped = MarkerMap(["left", "right"]), MarkerMap(["left", "right"], "Left = T1")
    assert [usual(marker, n) for n, marker in enumerate(markers)] == ["left"] * 4 + ["right"] * 2 + [None] * 3
    assert [mapped(marker, n) for n, marker in enumerate(markers)] == [None] * 4 + ["right"] * 2 + [None, None, "left"]


def clock_after(stamp_of, lag_of=lambda now_s: 0.01, seconds=100, correction_s=0.0):
    """A clock that has seen a 100 Hz stream in chunks of 10, from time 1000 on."""
    chunks = 1000 + np.arange(100 * seconds).reshape(-1, 10) / 100
    clock = Clock(stamp_of(chunks[0]), chunks[0, -1] + lag_of(1000), correction_s, 100)
    for times_s in chunks[1:]:
        clock.see(stamp_of(times_s), times_s[-1] + lag_of(times_s[-1]))
    return clock


def test_markers_from_another_computer_are_put_on_the_headsets_clock():
    clock = clock_after(lambda t: t + 4900, correction_s=-4900)
    assert clock.place(marker_s=1099.5, now_s=1100) == pytest.approx(5999.5)
    assert clock.place(marker_s=1020.0, now_s=1100) == pytest.approx(5920)  # stale, so never taken for now


@pytest.mark.parametrize("stray_s", [1050.0, 1050.09])
def test_one_stray_stamp_neither_hides_a_backlog_nor_moves_later_cues(stray_s):
    clock = clock_after(lambda t: t - 0.6 * np.isclose(t, stray_s, rtol=0), lambda now_s: 3.0)
    assert (clock.offset_s, clock.stepped_s) == (0, 0)


@pytest.mark.parametrize("step_s", [-0.9, 0.9, -5, 5])
@pytest.mark.parametrize("markers_step_too", [False, True])
def test_cues_stay_in_place_after_the_clock_steps(step_s, markers_step_too):
    clock = clock_after(lambda t: t + step_s * (t >= 1050))
    assert clock.place(1120.0, now_s=1100) is None  # sent ahead of time, so it can't show its clock
    assert clock.place(1100 + step_s * markers_step_too, now_s=1100.01) == pytest.approx(1100 + step_s, abs=0.02)


def test_a_backlog_on_a_senders_own_clock_is_not_forgotten():
    clock = clock_after(lambda t: t + 1.8e9, lambda now_s: 3.0 * (now_s > 1010))
    assert clock.offset_s == pytest.approx(-1.8e9, abs=0.1)


def test_another_persons_headset_never_succeeds_ours():
    def stream(uid, source_id, host="ward"):
        return Stream("Emotiv", "EEG", 8, 128, False, source_id, host, uid, None)

    ours, twin = stream("1", "ours"), stream("2", "theirs")
    assert Identity(ours, [ours]).successor([stream("3", "new")]).uid == "3"
    assert Identity(ours, [ours]).successor([stream("3", "new", host="next door")]) is None
    assert Identity(ours, [ours, twin]).successor([twin]) is None
    assert Identity(ours, [ours, twin]).successor([twin, stream("3", "ours")]).uid == "3"
    assert Identity(ours, [ours], asked="ours").successor([stream("3", "new")]) is None
    assert Identity(ours, [ours, stream("2", "ours")]).successor([stream("2", "ours")]) is None
