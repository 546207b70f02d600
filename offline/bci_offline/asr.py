"""The paper's ablation: bad channels are interpolated, and meegkit's ASR repairs the rest. It is not causal."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import mne
import numpy as np

from bci_models.base import Array, UserError
from bci_stream.dsp.channels import MONTAGE, is_electrode
from bci_stream.recordings.recording import Dataset, Recording

CUTOFF = 20  # standard deviations, as in EEGLAB's clean_rawdata
FLAT_S = 5
MIN_CORRELATION = 0.4


class Cleaned(Dataset):
    """Another dataset, whose recordings are cleaned as they are read."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        for name in "name", "classes", "band_hz", "cue_lead_s", "imagery_s", "paper_trials", "paper_subjects":
            setattr(self, name, getattr(dataset, name))

    def subjects(self, named: Sequence[str] = ()) -> list[str]:
        """The subjects of the other dataset."""
        return self._dataset.subjects(named)

    def recordings(self, subject: str) -> list[Recording]:
        """One subject's recordings, cleaned."""
        return [clean(recording) for recording in self._dataset.recordings(subject)]

    def clinical(self, subject: str) -> dict[str, str]:
        """What the other dataset says of the person."""
        return self._dataset.clinical(subject)


def clean(recording: Recording) -> Recording:
    """The recording's electrodes, with bursts repaired and bad channels interpolated. Missing samples stay missing."""
    names = [name for name in recording.raw.ch_names if is_electrode(name)]
    rate_hz = recording.raw.info["sfreq"]
    samples = recording.raw.get_data(names)
    missing = np.isnan(samples)
    samples = np.where(missing, np.median(np.nan_to_num(samples), axis=1, keepdims=True), samples)
    flat = _is_ever_flat(samples, round(rate_hz))
    with mne.use_log_level("error"), warnings.catch_warnings(action="ignore"):
        raw = mne.io.RawArray(samples, mne.create_info(names, rate_hz, "eeg")).filter(0.5, None)
        likeness = np.abs(np.nan_to_num(np.corrcoef(raw.get_data())) - np.eye(len(names))).max(axis=1)
        bad = flat | ((likeness < MIN_CORRELATION) & (len(names) > 8))
        if bad.mean() > 0.5:
            raise UserError(
                f"Most of {recording.name}'s channels are flat or noisy, so ASR can't clean it. Leave it out."
            )
        raw[np.flatnonzero(~bad), :] = _repair(raw.get_data()[~bad] * 1e6, round(rate_hz)) * 1e-6
        raw.info["bads"] = np.array(names)[bad].tolist()
        raw.set_montage(MONTAGE).interpolate_bads(origin=(0, 0, 0.04))
        raw[:, :] = np.where(missing, np.nan, raw.get_data())
    return replace(recording, raw=raw, reference=())


def _is_ever_flat(samples: Array, rate_hz: int) -> Array:
    length = FLAT_S * rate_hz
    n_whole = samples.shape[1] // length * length
    stretches = samples[:, :n_whole].reshape(len(samples), -1, length)
    return np.asarray((np.ptp(stretches, axis=2) < 1e-8).any(axis=1))


def _repair(samples_uv: Array, rate_hz: int) -> Array:
    """meegkit's own `transform` only looks back, and lets short bursts through. As in EEGLAB, this looks ahead."""
    try:
        from meegkit.asr import ASR, asr_process
        from meegkit.utils.asr import yulewalk_filter
    except ImportError as error:
        raise UserError('ASR needs meegkit. Run: pip install "bci-stream-decoder[asr]"') from error
    asr = ASR(sfreq=rate_hz, cutoff=CUTOFF)
    asr.fit(samples_uv)
    shaped, _ = yulewalk_filter(samples_uv, rate_hz, ab=asr.ab_)
    step = rate_hz // 4
    parts = []
    for first in range(0, samples_uv.shape[1], step):
        around = shaped[:, first : first + 2 * step]
        covariance = around @ around.T / around.shape[1]
        repaired, _ = asr_process(samples_uv[:, first : first + step], around, asr.state_, covariance, method="euclid")
        parts.append(repaired)
    return np.concatenate(parts, axis=1).real
