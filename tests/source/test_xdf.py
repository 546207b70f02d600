"""XDF files, as LabRecorder and headsets' programs leave them."""

import struct
from pathlib import Path

import numpy as np
import pytest
import pyxdf

from bci_models.base import UserError
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.datasets import open_subject
from bci_stream.source import xdf
from bci_stream.source.columns import Column
from bci_stream.source.xdf_reading import open_xdf

EEG_UV = np.random.default_rng(0).normal(0, 20, (3200, 2)).astype(np.float32)
STAMPS_S = 1000 + np.arange(3200) / 160
CUES = [(2.0, "left"), (12.0, "right")]


def eeg(number=1, rows=slice(None), rate_hz=160, stamps_s=STAMPS_S, kind="EEG"):
    stream = xdf.StreamChunks(number)
    header = stream.header("amp", kind, [Column("C3", "EEG", "uV"), Column("C4", "EEG", "uV")], rate_hz, "float32")
    return header + b"".join(map(stream.samples, np.array_split(EEG_UV[rows], 40), np.array_split(stamps_s[rows], 40)))


def cues(zero_s=1000, number=9):
    stream = xdf.StreamChunks(number)
    header = stream.header("cues", "Markers", [Column()], 0, "string")
    return header + b"".join(stream.text(label, zero_s + time_s) for time_s, label in CUES)


def read(*streams, **setup):
    Path("r.xdf").write_bytes(b"".join([xdf.file_header(), *streams]))
    dataset, subject = open_subject("r.xdf", setup=Setup(**setup))
    return dataset.recordings(subject)


def assert_clean(recordings):
    (recording,) = recordings
    assert [(cue.time_s, cue.label) for cue in recording.cues] == CUES
    assert recording.start.rate_hz == 160
    np.testing.assert_allclose(recording.raw.get_data().T * 1e6, EEG_UV, rtol=1e-6)


@pytest.mark.parametrize("stated_hz", [0, 128, 250])
def test_a_wrong_rate_is_refused_with_advice_that_works(stated_hz):
    with pytest.raises(UserError, match=r"give --rate 160\."):
        read(eeg(rate_hz=stated_hz), cues())
    with pytest.raises(UserError, match=r"give --rate 160\."):
        read(eeg(rate_hz=stated_hz), cues(), rate_hz=200)
    assert_clean(read(eeg(rate_hz=stated_hz), cues(), rate_hz=160))


@pytest.mark.parametrize(("eeg_s", "cues_s"), [(1.7e9, 1000), (0, 1.7e9), (0, 5000)])
def test_clocks_that_differ_are_refused(eeg_s, cues_s):
    streams = eeg(stamps_s=STAMPS_S + eeg_s), cues(cues_s)
    with pytest.raises(UserError, match=r"clocks.*differ"):
        read(*streams)
    assert read(*streams, markers="none")[0].cues == ()


def test_one_marker_stream_on_another_clock_is_left_out(caplog):
    assert_clean(read(eeg(), cues(), cues(1.7e9, number=8)))
    assert "Those markers are left out" in caplog.text


def test_a_sender_that_restarted_gives_two_recordings():
    first, second = read(eeg(2, slice(1600, None)), eeg(1, slice(1600)), cues())
    assert (first.name, second.name) == ("r.xdf#1", "r.xdf#2")
    assert [(cue.time_s, cue.label) for cue in first.cues + second.cues] == [(2.0, "left"), (2.0, "right")]


def test_two_headsets_of_one_name_are_never_joined():
    streams = eeg(1, slice(2000)), eeg(2), cues()
    with pytest.raises(UserError, match='--stream "amp#1" or --stream "amp#2"'):
        read(*streams)
    assert_clean(read(*streams, stream="amp#2"))


def test_emotivs_three_column_markers():
    stream = xdf.StreamChunks(9)
    columns = list(map(Column, ["MarkerTime", "MarkerValue", "CurrentTime"]))
    rows = np.array([(1.7e9, 769, 1.7e9), (1.7e9, 770, 1.7e9)])
    markers = stream.header("e", "Markers", columns, 0, "float64") + stream.samples(rows, np.array([1002.0, 1012.0]))
    assert_clean(read(eeg(), markers))


def test_another_streams_broken_header_does_not_cost_the_eeg(caplog):
    assert_clean(read(cues(number=8).replace(b"<name>cues", b"<name>R&D "), eeg(), cues()))
    assert "stream 8" in caplog.text


def test_a_recorded_simulation_says_so():
    assert read(eeg(kind="SimulatedEEG"), cues(), stream="amp")[0].simulated


@pytest.mark.parametrize("reset_s", [0, -900, 500], ids=["one clock", "restarted", "stepped forward"])
def test_stamps_that_are_left_out_and_drifting_clocks_read_as_in_pyxdf(reset_s):
    """LabRecorder leaves out a stamp that follows from the one before."""
    stream = xdf.StreamChunks(1)
    parts = [xdf.file_header(), stream.header("amp", "EEG", [Column(), Column()], 160, "float32")]
    steps_s = reset_s * (STAMPS_S >= 1010)
    for first in range(0, 3200, 50):
        rows = [
            (b"\0" if row % 20 else struct.pack("<Bd", 8, STAMPS_S[row] + steps_s[row])) + EEG_UV[row].tobytes()
            for row in range(first, first + 50)
        ]
        body = struct.pack("<HIBB", xdf.SAMPLES, 1, 1, 50) + b"".join(rows)
        parts += [struct.pack("<BI", 4, len(body)), body]
    true_s = STAMPS_S + 40 + 1e-4 * (STAMPS_S - 1000)
    for row in range(80, 3200, 160):
        slow_answer_s = 3.0 if row == 400 else 0.0
        own_s = STAMPS_S[row] + steps_s[row]
        parts.append(stream.clock_offset(own_s, true_s[row] - own_s + slow_answer_s))
    Path("r.xdf").write_bytes(b"".join(parts))
    ours = open_xdf(Path("r.xdf")).streams[1]
    np.testing.assert_allclose(ours.synchronised_stamps_s(), true_s, rtol=0, atol=1e-6)
    (theirs,) = pyxdf.load_xdf("r.xdf", synchronize_clocks=False, dejitter_timestamps=False)[0]
    np.testing.assert_array_equal(ours.read(73, 2777)[0], theirs["time_series"][73:2777])
    ours.clock_offsets.clear()
    np.testing.assert_allclose(ours.synchronised_stamps_s(), theirs["time_stamps"], rtol=0, atol=1e-6)


def test_a_file_that_is_cut_short_is_read_to_its_last_whole_chunk(caplog):
    (recording,) = read(cues(), eeg()[:-5])
    assert recording.raw.n_times == 3120
    assert "cut short" in caplog.text
