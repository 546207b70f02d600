import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from bci_stream.dsp import filters
from bci_stream.dsp.channels import canonical
from bci_stream.dsp.monitor import RHYTHMS_HZ, rhythm_power
from bci_stream.dsp.preprocessing import Preprocessing
from bci_stream.dsp.resampling import Resampler
from bci_stream.dsp.ring import Ring


@pytest.mark.parametrize("rate_hz", [100, 125, 128, 160, 200, 250, 333.3, 1000, 2048])
def test_resampling_keeps_a_rhythm_and_its_timing(rate_hz):
    resampler = Resampler(rate_hz, 800)
    times_s = np.arange(-resampler.margin, resampler.length + resampler.margin) / rate_hz
    signal = np.sin(2 * np.pi * 23 * times_s) + (rate_hz > 400) * np.sin(2 * np.pi * 170 * times_s)
    np.testing.assert_allclose(resampler(signal), np.sin(2 * np.pi * 23 * np.arange(800) / 200), atol=0.005)


@pytest.mark.parametrize(("frequency_hz", "gain"), [(1, 1), (10, 1), (40, 1), (60, 0), (79, 0)])
def test_the_papers_filter(frequency_hz, gain):
    wave = np.sin(2 * np.pi * frequency_hz * np.arange(16000) / 160)[:, None]
    filtered = filters.CausalFilter(filters.design((0.1, 75), 60, 160), 1)(4200 + wave)
    assert filtered[-1600:].std() / wave.std() == pytest.approx(gain, abs=0.01)


def test_an_offset_causes_no_transient():
    filtered = filters.CausalFilter(filters.design((0.1, None), None, 128), 2)(np.full((500, 2), 4200.0))
    assert np.abs(filtered).max() < 1e-6


@given(st.lists(st.integers(1, 599), max_size=20), st.integers(0, 599))
def test_chunks_and_nans_leave_no_trace_in_the_filter(cuts, hole):
    signal = np.random.default_rng(0).normal(4200, 20, (600, 2))
    signal[hole, 0] = np.nan
    whole, pieces = (filters.CausalFilter(filters.design((0.1, 40), 50, 128), 2) for _ in range(2))
    chunked = np.concatenate([pieces(part) for part in np.split(signal, sorted(set(cuts)))])
    np.testing.assert_array_equal(chunked, whole(signal))
    assert np.isnan(chunked).sum() == 1


@given(st.lists(st.integers(1, 25), min_size=1, max_size=12))
def test_the_ring_keeps_the_latest_samples(sizes):
    ring = Ring(10, 1)
    for size in sizes:
        ring.append(np.arange(ring.count, ring.count + size)[:, None])
    assert ring.latest(99)[:, 0].tolist() == list(range(sum(sizes)))[-10:]


@pytest.mark.parametrize(
    ("band_hz", "rate_hz", "expected_hz"), [((0.1, 75), 160, 75), ((0.1, 75), 100, 47.5), ((0.1, None), 1000, 76)]
)
def test_the_band_stays_below_nyquist(band_hz, rate_hz, expected_hz):
    settings = Preprocessing(channels=("C3",), band_hz=band_hz, window_s=(0, 4), n_samples=800, rate_hz=160)
    assert settings.band_at(rate_hz) == (0.1, expected_hz)


def test_labels_become_10_05_names():
    labels = ["Fc5.", "C3..", "EEG Cz-REF", "eeg.poz", " FP1", "T3", "t6", "EEG.Counter"]
    assert [canonical(label) for label in labels] == ["FC5", "C3", "Cz", "POz", "Fp1", "T7", "P8", "EEG.Counter"]


@pytest.mark.parametrize(("rate_hz", "shape"), [(200, (100, 5, 3)), (200, (800, 3)), (250, (501, 2)), (128, (40, 2))])
def test_the_power_of_the_rhythms_is_welchs(rate_hz, shape):
    samples = np.random.default_rng(0).normal(300, 10, shape)
    hz, power = scipy.signal.welch(samples, rate_hz, nperseg=min(shape[0], rate_hz // 2), nfft=rate_hz, axis=0)
    expected = [power[(hz >= low) & (hz < high)].sum(axis=0) for low, high in RHYTHMS_HZ.values()]
    np.testing.assert_allclose(rhythm_power(samples, rate_hz), expected)
