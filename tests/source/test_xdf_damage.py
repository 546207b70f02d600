"""XDF files with damaged chunks: little is lost, the loss is reported, and it is a break in the signal."""

import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import pyxdf

from bci_models.base import UserError
from bci_stream.dsp.events import Chunk, Cue, Start
from bci_stream.session.recorded import RecordedSession
from bci_stream.session.recorder import Recorder
from bci_stream.source import xdf
from bci_stream.source.columns import Column
from bci_stream.source.xdf_reading import open_xdf
from tests.source.test_xdf import CUES, EEG_UV, STAMPS_S, cues, eeg, read

BOUNDARY_CHUNK = struct.pack("<BIH", 4, 18, xdf.BOUNDARY) + xdf.BOUNDARY_SIGNATURE
CHUNK_HEADER_BYTES = 25  # from the start of a chunk to the values of its first sample
# Each is an offset from the start of a chunk, and the bytes that are written there.
DAMAGE = {
    "width of the length": (0, b"\x07"),
    "length beyond the file": (4, b"\x7f"),
    "length within the file": (2, b"\x20"),
    "unknown tag": (5, b"\x63"),
    "tag of a stream header": (5, b"\x02"),
    "tag of a footer": (5, b"\x06"),
    "stream number": (7, b"\x2a"),
    "sample count": (12, b"\x11"),
    "stamp": (24, b"\x7e"),
    "zeros within the samples": (100, bytes(64)),
    "zeros from the previous chunk's last value on": (-4, bytes(512)),
    "noise over several chunks": (-300, np.random.default_rng(0).bytes(3000)),
}


def overwrite(content, first_values, offset, replacement):
    """Return `content` with `replacement` at `offset` from the start of the chunk that begins with those values."""
    start = content.index(first_values.tobytes()) - CHUNK_HEADER_BYTES + offset
    return content[:start] + replacement + content[start + len(replacement) :]


def assert_resumed(recording, max_lost_count):
    indices = np.rint(recording.stamps_s * 160).astype(int)
    np.testing.assert_allclose(recording.raw.get_data().T * 1e6, EEG_UV[indices], rtol=1e-6)
    assert 0 < len(EEG_UV) - len(indices) <= max_lost_count
    assert np.flatnonzero(recording.skipped).tolist() == (1 + np.flatnonzero(np.diff(indices) > 1)).tolist()
    assert [(cue.time_s, cue.label) for cue in recording.cues] == CUES


@pytest.mark.parametrize("has_boundaries", [True, False])
@pytest.mark.parametrize("damage", DAMAGE)
def test_reading_resumes_after_damage(damage, has_boundaries, caplog):
    content = eeg() if has_boundaries else eeg().replace(BOUNDARY_CHUNK, b"")
    (recording,) = read(overwrite(content, EEG_UV[880], *DAMAGE[damage]), cues())
    assert_resumed(recording, max_lost_count=240)
    assert "r.xdf is damaged" in caplog.text


def test_pyxdf_resumes_at_our_boundaries_with_no_more_samples_than_ours():
    (recording,) = read(overwrite(eeg(), EEG_UV[800], 0, b"\x07"), cues())
    theirs, _ = pyxdf.load_xdf("r.xdf", synchronize_clocks=False, dejitter_timestamps=False)[0]
    assert len(EEG_UV) - len(theirs["time_stamps"]) == 160 * xdf.BOUNDARY_INTERVAL_S
    np.testing.assert_array_equal(theirs["time_series"][-2000:], EEG_UV[-2000:])
    assert set(theirs["time_stamps"] - 1000) < set(recording.stamps_s)


def test_samples_without_stamps_keep_their_times_after_damage():
    chunks = [xdf.StreamChunks(1).header("amp", "EEG", [Column("C3", "EEG", "uV"), Column("C4")], 160, "float32")]
    for first in range(0, 3200, 50):
        rows = [
            (b"\0" if row % 120 else struct.pack("<Bd", 8, STAMPS_S[row])) + EEG_UV[row].tobytes()
            for row in range(first, first + 50)
        ]
        body = struct.pack("<HIBB", xdf.SAMPLES, 1, 1, 49 if first == 600 else 50) + b"".join(rows)
        chunks += [struct.pack("<BI", 4, len(body)), body]
    assert_resumed(*read(*chunks, cues()), max_lost_count=100)


@pytest.mark.parametrize(("has_header", "stamp_s", "breaks"), [(False, 1000.0, [800]), (True, 1.7e18, [])])
def test_unusable_stream_does_not_fragment_the_eeg(has_header, stamp_s, breaks, caplog):
    other = xdf.StreamChunks(5)
    content = other.header("notes", "Notes", [Column()], 0, "string") * has_header + eeg()
    for row in 800, 1600, 2400:
        start = content.index(EEG_UV[row].tobytes()) - CHUNK_HEADER_BYTES
        content = content[:start] + other.text("note", stamp_s) + content[start:]
    (recording,) = read(content, cues())
    assert (recording.raw.n_times, np.flatnonzero(recording.skipped).tolist()) == (3200, breaks)
    assert "is damaged" in caplog.text


def test_session_events_keep_their_samples_after_damage():
    recorder = Recorder(Path())
    recorder.settings(id="1")
    for first in range(0, 3200, 40):
        if first in (0, 2400):
            recorder.record(Start("amp", ("C3", "C4"), 160, None))
        if first == 1600:
            recorder.record(Cue(STAMPS_S[first], 10.0, "left"))
        rows = np.arange(first, first + 40)
        recorder.record(Chunk(EEG_UV[rows], STAMPS_S[rows], skipped=rows == 2000))
    recorder.close()
    file = Path("recording.xdf")
    file.write_bytes(overwrite(file.read_bytes(), EEG_UV[800], 12, b"\x11"))
    events = list(RecordedSession(file).events())
    first_stamps_s = [events[index + 1].stamps_s[0] for index, each in enumerate(events) if type(each) in (Start, Cue)]
    assert first_stamps_s == STAMPS_S[[0, 1600, 2400]].tolist()
    skipped_s = np.concatenate([each.stamps_s[each.skipped] for each in events if isinstance(each, Chunk)])
    assert skipped_s.tolist() == STAMPS_S[[840, 2000]].tolist()


@pytest.mark.parametrize("seed", range(12))
def test_stored_session_survives_an_overwritten_sector(seed):
    stored = next((Path(__file__).parents[1] / "stored/format-2").rglob("recording.xdf"))
    content = bytearray(stored.read_bytes())
    random = np.random.default_rng(seed)
    start = random.integers(len(content) // 3, len(content) - 2000)
    content[start : start + 512] = random.bytes(512) if seed % 2 else bytes(512)
    Path("recording.xdf").write_bytes(content)

    def read_samples(path):
        chunks = [event for event in RecordedSession(path).events() if isinstance(event, Chunk)]
        return {row.tobytes() for chunk in chunks for row in np.c_[chunk.stamps_s, chunk.samples_uv]}

    survivors = read_samples(Path("recording.xdf"))
    assert survivors <= read_samples(stored)
    assert len(survivors) > 0.95 * len(read_samples(stored))


def test_session_without_its_settings_is_refused():
    shutil.copyfile(next((Path(__file__).parents[1] / "stored/format-2").rglob("recording.xdf")), "recording.xdf")
    file = Path("recording.xdf")
    file.write_bytes(file.read_bytes().replace(b'{"event": "settings"', bytes(20)))
    assert not open_xdf(file).damaged
    with pytest.raises(UserError, match="damaged journal"):
        RecordedSession(file)
