"""Trigger channels and counters."""

import numpy as np
import pytest
from scipy import signal

from bci_models.base import UserError
from bci_stream.dsp.setup import Setup
from bci_stream.source.columns import Column
from bci_stream.source.unpacking import Unpacker

RATE_HZ = 256


def read(codes, chunk=None, rate_hz=RATE_HZ, events=None):
    """The samples that follow a loss, and the markers as (code, sample), of columns that all claim to be microvolts."""
    n = len(next(iter(codes.values())))
    samples = np.column_stack([np.random.default_rng(0).normal(0, 2e-5, n), *codes.values()])
    columns = [Column("C3", "EEG", "V"), *(Column(label, "EEG", "uV") for label in codes)]
    unpacker = Unpacker("cap", columns, rate_hz, samples[: rate_hz // 3], Setup(events=events), None)
    lost, markers = [], []
    for rows in np.array_split(np.arange(n), n // (chunk or n)):
        found, triggers = unpacker(samples[rows], rows / rate_hz, 0.0)
        lost += [] if found.skipped is None else rows[found.skipped].tolist()
        markers += [(int(code), round(time_s * rate_hz)) for code, time_s in triggers]
    return lost, markers


def pulses(codes, width, apart=200):
    line = np.zeros(apart * (len(codes) + 1))
    for number, code in enumerate(codes, 1):
        line[number * apart :][:width] = code
    return line


@pytest.mark.parametrize("label", ["TRG", "Digital IOs", "Trig1", "Status", "MarkerValueInt", "STI 014", "TTL"])
def test_trigger_channels_are_known_by_their_names(label):
    assert read({label: pulses([2, 1], 1)})[1] == [(2, 200), (1, 400)]


@pytest.mark.parametrize("chunk", [1, 7, None])
@pytest.mark.parametrize("width", [1, 2, 3, 50, 200])
def test_clean_codes_count_however_short_they_are(width, chunk):
    assert read({"TRG": pulses([2, 1, 200], width)}, chunk)[1] == [(2, 200), (1, 400), (200, 600)]


@pytest.mark.parametrize("whole_numbers", [False, True])
@pytest.mark.parametrize(("rate_hz", "width"), [(256, 12), (256, 100), (2048, 20)])
@pytest.mark.parametrize(
    "blur",
    [
        lambda line: np.convolve(line, np.ones(3) / 3, "same"),
        lambda line: np.convolve(line, np.hanning(9) / 4, "same"),
        lambda line: signal.filtfilt(*signal.butter(4, 0.6), line),
        lambda line: signal.lfilter(*signal.butter(2, 0.4), line),
    ],
)
def test_a_filtered_code_counts_once_it_has_settled(blur, rate_hz, width, whole_numbers):
    codes = [2, 1, 3, 10]
    line = 0x1C0000 + blur(pulses(codes, width))
    found = read({"Trig1": line.round() if whole_numbers else line}, 16, rate_hz)[1]
    assert [code for code, _ in found] == codes
    assert [sample for _, sample in found] == pytest.approx([200, 400, 600, 800], abs=2)


def test_pins_that_switch_late_give_no_code_of_their_own():
    line = pulses([3], 40)
    line[200], line[240] = 1, 2
    assert [code for code, _ in read({"Status": line})[1]] == [3]


def test_brief_codes_close_together_all_count():
    line = np.zeros(2000)
    line[500:505], line[510:515], line[900:910], line[910:920] = 100, 1, 100, 2
    assert read({"Status": line}, rate_hz=1000)[1] == [(100, 500), (1, 510), (100, 900), (2, 910)]


def test_columns_about_a_marker_are_no_triggers():
    emotiv = {"MarkerIndex": pulses([1, 2], 1), "MarkerType": pulses([1, 1], 1), "MarkerValueInt": pulses([22, 21], 1)}
    assert read(emotiv)[1] == [(22, 200), (21, 400)]
    assert read({"STI 001": pulses([5, 0], 9), "STI 014": pulses([1, 2], 9)})[1] == [(1, 200), (2, 400)]


@pytest.mark.parametrize("chunk", [1, 50])
@pytest.mark.parametrize(
    "count",
    [
        lambda n: n % 255 + 1,
        lambda n: 2 * n % 256,
        lambda n: (n + 100) % 256 - 128,
        lambda n: n % 156 + 100,
        lambda n: np.where(n, (n - 1) % 255 + 1, 0),
        lambda n: (n % 201 + 1) // 2,
        lambda n: n + 5000,
    ],
    ids=["from 1", "in twos", "signed", "from 100", "0 only once", "in pairs", "never wraps"],
)
def test_a_counter_may_wrap_to_any_value(count, chunk):
    counts = count(np.arange(1000))
    assert read({"Counter": counts}, chunk)[0] == []
    assert read({"Counter": np.delete(counts, range(700, 704))}, chunk)[0] == [700]


def test_a_loss_at_the_wrap_and_steady_losses_are_seen():
    counts = np.arange(1000) % 255 + 1
    assert read({"Sample Index": np.delete(counts, [510])}, 10)[0] == [510]
    assert len(read({"Counter": counts[np.arange(1000) % 3 > 0]})[0]) > 300


def test_emotivs_made_up_samples_count_as_lost():
    assert read({"INTERPOLATED": pulses([1], 2)})[0] == [200, 201]


@pytest.mark.parametrize("chunk", [7, None])
@pytest.mark.parametrize(
    ("levels", "expected"),
    [
        ([(1, 300), (3, 25), (1, 300), (3, 1), (1, 300)], [3, 3]),
        ([(1, 300), (3, 900), (1, 300), (5, 900), (1, 300)], [3, 5]),
        ([(255, 300), (1, 25), (255, 100), (2, 25), (255, 300)], [1, 2]),
        ([(0, 300), (1, 600), (9, 25), (1, 300), (0, 300)], [1, 9]),
        ([(0, 300), (1, 60), (9, 1), (1, 60), (0, 300)], [1, 9]),
        ([(0, 300), (1, 600), (3, 600), (1, 600), (2, 600), (1, 600)], [1, 3, 1, 2, 1]),
        ([(1, 600), (2, 600), (1, 600), (0, 25), (1, 600)], [2, 1, 1]),
    ],
    ids=[
        "stuck bit",
        "held over a stuck bit",
        "idle high",
        "pulse within a code",
        "glitch",
        "latched",
        "held at the start",
    ],
)
def test_return_to_the_resting_level_is_no_marker(levels, expected, chunk):
    line = np.repeat(*np.transpose(levels))
    assert [code for code, _ in read({"Status": line}, chunk)[1]] == expected


@pytest.mark.parametrize("chunk", [7, None])
@pytest.mark.parametrize(
    ("levels", "events", "expected"),
    [
        ([1, 3, 1, 3, 1], "left=2,right=3", []),
        ([4, 5, 4, 6, 4], "left=1,rest=5,right=6", [6]),
        ([1, 3, 1, 5, 1], "left=3,right=5", [3, 5]),
        ([1, 2, 1, 3, 1], "left=2,right=3", [2, 3]),
        ([255, 3, 255, 2, 255], "left=2,right=3", [3, 2]),
        ([0, 3, 0, 2, 0], "left=2,right=3", [3, 2]),
    ],
)
def test_code_that_a_stuck_bit_makes_ambiguous_is_no_marker(levels, events, expected, chunk, caplog):
    line = np.repeat(levels, [300, 25, 300, 25, 300])
    assert [code for code, _ in read({"Status": line}, chunk, events=events)[1]] == expected
    assert caplog.text.count("could be another class's") == (len(expected) < 2)


def test_unnamed_counter_is_found_by_its_values():
    assert read({"Column2": np.full(996, 93.0), "Column3": np.delete(np.arange(1000), range(700, 704))})[0] == [700]


@pytest.mark.parametrize("step", [1, 2])
def test_counter_with_an_electrodes_name_is_refused(step):
    with pytest.raises(UserError, match="Column 2 of cap counts samples, but is named Cz"):
        read({"Cz": step * np.arange(1000) % 256})
