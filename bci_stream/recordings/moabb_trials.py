"""What MOABB's continuous signals don't mark: the joins between trials, and the trials that their authors flagged."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bci_models.base import Array
from bci_stream.recordings.marks import BREAK, Mark

# Datasets whose trials MOABB joins with no zeros between them, and how long before its marker each trial starts.
_TRIAL_LEADS_S = {"Cho2017": 2.0, "Stieger2021": 2.0, "Beetl2021_A": 0.0, "Beetl2021_B": 0.0}
_MIN_PADDING_SAMPLES = 10
# MOABB converts these as it does BNCI2014_001, but has no option that keeps their runs' `artifacts`.
_BNCI_WITHOUT_FLAGS = ("BNCI2014_002", "BNCI2014_004", "BNCI2015_001", "BNCI2015_004")
_ARTIFACT = "BAD_artifact"


def find_joins(dataset: Any, raw: Any) -> list[Mark]:
    """Return a break at each edge of the zero padding in `raw`, and at the start of each trial that has none."""
    is_zero = np.ones(raw.n_times, bool)
    for channel in range(len(raw.ch_names)):
        is_zero &= raw.get_data([channel])[0] == 0
    spans = np.flatnonzero(np.diff(is_zero, prepend=False, append=False)).reshape(-1, 2)
    joins_s = spans[spans[:, 1] - spans[:, 0] >= _MIN_PADDING_SAMPLES].ravel() / raw.info["sfreq"]
    lead_s = _TRIAL_LEADS_S.get(type(dataset).__name__)
    if lead_s is not None:
        markers_s = _get_marker_times_s(dataset, raw)
        # Cho2017's markers come one sample less than 2 s into their trials, as the first of them shows.
        joins_s = np.append(joins_s, markers_s - markers_s.min(initial=lead_s))
    return [Mark(BREAK, time_s) for time_s in joins_s.tolist()]


def read_artifact_marks(
    dataset: Any, subject: int, sessions: Mapping[str, Mapping[str, Any]]
) -> dict[tuple[str, str], list[Mark]]:
    """Return a bad mark over the imagery of each trial that the subject's files flag, by session and run."""
    raws = {(session, run): raw for session, runs in sessions.items() for run, raw in runs.items()}
    name = type(dataset).__name__
    if name == "Cho2017":
        (raw,) = raws.values()
        flagged_s = [_read_cho_flags(dataset.data_path(subject), _get_marker_times_s(dataset, raw))]
    elif name in _BNCI_WITHOUT_FLAGS:
        flagged_s = [times_s for path in dataset.data_path(subject) for times_s in _read_bnci_flags(path)]
    else:
        return {}
    start_s, end_s = dataset.interval
    return {
        run: [Mark(_ARTIFACT, time_s + start_s, end_s - start_s) for time_s in times_s.tolist()]
        for run, times_s in zip(raws, flagged_s, strict=True)
    }


def _get_marker_times_s(dataset: Any, raw: Any) -> Array:
    """Return the times of the trials' markers. MOABB's annotations start where the dataset's `interval` does."""
    is_trial = np.isin(raw.annotations.description.tolist(), list(dataset.event_id))
    return np.asarray(raw.annotations.onset[is_trial] - raw.first_time - dataset.interval[0])


def _read_cho_flags(path: str, markers_s: Array) -> Array:
    """Return the `markers_s` of trials that are flagged for their voltage or for EMG. All left trials come first."""
    flags = _read_mat(path, "eeg").bad_trial_indices
    hands_s = markers_s.reshape(2, -1)
    flagged_s = [
        hand_s[np.atleast_1d(numbers).astype(int) - 1]  # MATLAB counts from 1
        for by_hand in (flags.bad_trial_idx_voltage, flags.bad_trial_idx_mi)
        for hand_s, numbers in zip(hands_s, by_hand, strict=True)
    ]
    return np.unique(np.concatenate(flagged_s))


def _read_bnci_flags(path: str) -> Iterator[Array]:
    """Yield the marker times of the flagged trials, for each run that has trials. MOABB leaves out the other runs."""
    for run in np.atleast_1d(_read_mat(path, "data")):
        if np.size(run.trial):
            yield (np.atleast_1d(run.trial)[np.flatnonzero(getattr(run, "artifacts", ()))] - 1.0) / run.fs


def _read_mat(path: str, variable: str) -> Any:
    from scipy.io import loadmat

    return loadmat(path, squeeze_me=True, struct_as_record=False, verify_compressed_data_integrity=False)[variable]
