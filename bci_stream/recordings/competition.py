"""BCI Competition IV's datasets 2a and 2b, as they are downloaded."""

from dataclasses import replace
from pathlib import Path

from scipy.io import loadmat

from bci_models.base import UserError, log
from bci_stream.recordings.damage import reading
from bci_stream.recordings.marks import Mark
from bci_stream.recordings.signals import Signal

_CUES = {"769": "left", "770": "right", "771": "feet", "772": "tongue"}
_UNLABELLED = "783"


def with_classes(path: Path, signal: Signal) -> Signal:
    """The signal with each of GDF's cues named by its class. `--events` can still call it by its code."""
    signal = _with_true_labels(path, signal)
    marks = [
        mark._replace(text=_CUES[mark.text], aliases=(mark.text,)) if mark.text in _CUES else mark
        for mark in signal.marks
    ]
    return replace(signal, markers=marks)


def _with_true_labels(path: Path, signal: Signal) -> Signal:
    """The evaluation files don't say which class was cued. That is a second download, with a `.mat` for each."""
    marks = signal.marks
    unlabelled = [index for index, mark in enumerate(marks) if mark.text == _UNLABELLED]
    if not unlabelled:
        return signal
    name = f"{path.stem}.mat"
    places = [
        path.parent / name,
        path.parent / "true_labels" / name,
        path.absolute().parent.parent / "true_labels" / name,
    ]
    file = next(filter(Path.exists, places), None)
    if file is None:
        log.warning("%s's cues have no labels. Put the competition's true labels, %s, beside it.", path, name)
        return signal
    with reading(file):
        labels = loadmat(file).get("classlabel")
    if labels is None or labels.size != len(unlabelled) or not set(labels.flat) <= {1, 2, 3, 4}:
        raise UserError(
            f"{file} lacks a classlabel from 1 to 4 for each of {path.name}'s {len(unlabelled)} cues. Put the file "
            "from the competition's true labels in its place."
        )
    for index, label in zip(unlabelled, labels.flat, strict=True):
        marks[index] = Mark(list(_CUES)[int(label) - 1], marks[index].time_s)
    return replace(signal, markers=marks, files=(*signal.files, file))
