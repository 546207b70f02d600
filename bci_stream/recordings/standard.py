"""MNE's continuous and epoched data, whether a file holds it or a program has it in memory."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import mne
import numpy as np

from bci_models.base import Array, log
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.damage import reading
from bci_stream.recordings.marks import BREAK, CLASSES, Mark
from bci_stream.recordings.recording import Recording
from bci_stream.recordings.samples import OnDisk, blocks
from bci_stream.recordings.signals import Signal, check_size, understand
from bci_stream.source.columns import Column

_VOLTAGES = ("eeg", "eog", "ecg", "emg", "seeg", "ecog", "misc")
_UNITS = {1.0: "V", 1e-3: "mV", 1e-6: "uV", 1e-9: "nV"}


class _Samples(OnDisk):
    """The samples of an `mne.io.Raw`, divided by what MNE multiplied the file's numbers by."""

    def __init__(self, raw: Any, name: str, factors: Array) -> None:
        self._raw = raw
        self._name = name
        self._factors = factors
        self.shape = (int(raw.n_times), len(factors))

    def read(self, start: int, stop: int, columns: Sequence[int]) -> Array:
        with reading(Path(self._name)):
            return np.asarray(self._raw.get_data(list(columns), start, stop).T / self._factors[columns])


def recording_of(name: str, data: Any, setup: Setup | None = None) -> Recording:
    """An `mne.io.Raw` or `mne.Epochs` as a recording, by the same rules as a file. `data` is not changed."""
    is_epoched = isinstance(data, mne.BaseEpochs)
    signal = signal_of_epochs(data, name, ()) if is_epoched else signal_of(data, name, ())
    return understand(name, signal, setup or Setup())


def marks_of(annotations: Any, zero_s: float = 0.0) -> list[Mark]:
    """MNE's annotations, with times from `zero_s`."""
    durations_s = np.nan_to_num(annotations.duration).tolist()
    return list(map(Mark, annotations.description.tolist(), (annotations.onset - zero_s).tolist(), durations_s))


def signal_of(raw: Any, name: str, files: tuple[Path, ...], factors: float | Sequence[float] = 1.0) -> Signal:
    """The contents of an `mne.io.Raw`.

    MNE multiplied a file's numbers by `factors` to get volts. That is undone, since the file's unit may be wrong, and
    since a trigger or a counter has none.
    """
    rate_hz = float(raw.info["sfreq"])
    check_size(name, rate_hz, len(raw.ch_names), raw.n_times)
    scales = np.full(len(raw.ch_names), factors)
    columns = []
    for index, (label, kind) in enumerate(zip(raw.ch_names, raw.get_channel_types(), strict=True)):
        column = Column(label, kind, _UNITS.get(scales[index], "") if kind in _VOLTAGES else "")
        if column.is_code:
            scales[index] = _scale_of_codes(raw, index, scales[index])
        columns.append(column)
    date = raw.info["meas_date"]
    return Signal(
        columns,
        rate_hz,
        _Samples(raw, name, scales),
        marks_of(raw.annotations, raw.first_time),
        files,
        mains_hz=raw.info["line_freq"],
        bad_columns=[raw.ch_names.index(label) for label in raw.info["bads"]],
        session=date.date().isoformat() if date else "",
    )


def _scale_of_codes(raw: Any, index: int, factor: float) -> float:
    """What MNE's values of a trigger or counter must be divided by. Codes are whole numbers.

    A program may have taken them for microvolts and made volts of them. MNE's exporters do the reverse.
    """
    is_whole = True
    is_tiny = True
    for part in blocks(0, raw.n_times, len(raw.ch_names)):
        values = np.nan_to_num(raw.get_data([index], part.start, part.stop))
        is_whole &= np.allclose(values, np.rint(values), rtol=1e-7, atol=0)
        is_tiny &= bool((np.abs(values) <= 0.5).all())
    if is_whole:
        return 1.0
    return 1e-6 if factor == 1 and is_tiny else factor


def signal_of_epochs(
    epochs: Any, name: str, files: tuple[Path, ...], factor: float = 1.0, marks: Sequence[Mark] | None = None
) -> Signal:
    """The contents of an `mne.Epochs`: one epoch after the other, with a break between them.

    `marks` replace the epochs' own events, and are timed as the result is.
    """
    epochs = epochs.copy()
    with mne.use_log_level("error"):
        epochs.load_data()
        # What a trigger or counter says of one epoch is told by its event.
        kinds = zip(epochs.ch_names, epochs.get_channel_types(), strict=True)
        epochs.pick([label for label, kind in kinds if Column(label, kind).is_voltage])
        raw = mne.io.RawArray(np.hstack(epochs.get_data(copy=False)), epochs.info)
    length_s = len(epochs.times) / epochs.info["sfreq"]
    starts_s = np.arange(len(epochs)) * length_s
    marks = _marks_in_epochs(epochs, starts_s, length_s) if marks is None else marks
    end_s = epochs.tmin + length_s
    if epochs.tmin > 0 or round(end_s, 3) < 4:
        log.warning(
            "%s's epochs cover %g to %.3g s after their events. A decoder's --window must lie within that.",
            *(name, epochs.tmin, end_s),
        )
    breaks = [Mark(BREAK, time_s) for time_s in starts_s.tolist()]
    return replace(signal_of(raw, name, files, factor), markers=[*marks, *breaks])


def _marks_in_epochs(epochs: Any, starts_s: Array, length_s: float) -> list[Mark]:
    """Each epoch's event, and the bad marks and breaks within it. An event named `imagery/left` is `left`."""
    names = {code: name for name, code in epochs.event_id.items()}
    marks = []
    for start_s, code, notes in zip(starts_s, epochs.events[:, 2], epochs.get_annotations_per_epoch(), strict=True):
        zero_s = float(start_s - epochs.tmin)
        tags = names[code].split("/")
        classes = [tag for tag in tags if tag.casefold() in CLASSES]
        marks.append(Mark(classes[0] if len(classes) == 1 else names[code], zero_s, 0, (names[code], *tags, str(code))))
        for onset_s, duration_s, text in notes:
            first_s = max(zero_s + onset_s, start_s)
            mark = Mark(text, first_s, min(zero_s + onset_s + duration_s, start_s + length_s) - first_s)
            if mark.is_bad or mark.is_break:
                marks.append(mark)
    return marks
