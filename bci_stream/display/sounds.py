"""Soft tones. The one for imagery is the same for every class, and a miss has none."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PyQt6.QtCore import QLoggingCategory, QUrl
from scipy.io import wavfile

from bci_models.base import log
from bci_stream.therapy.presenter import Phase, Scene

RATE_HZ = 44_100
NOTE_S = 0.16
_NOTES_HZ = {Phase.CUE: (440,), Phase.IMAGERY: (587,), Phase.FEEDBACK: (523, 659, 784)}


class Sounds:
    """The tones of a trial. A computer without sound gets a warning, and the session goes on in silence."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._effects = {}
        QLoggingCategory.setFilterRules("qt.multimedia*=false")
        try:
            from PyQt6.QtMultimedia import QMediaDevices, QSoundEffect
        except ImportError as error:
            log.warning("There will be no sound (%s).", error)
            return
        if not QMediaDevices.audioOutputs():
            log.warning("There will be no sound, as this computer has no audio output.")
            return
        for phase, notes_hz in _NOTES_HZ.items():
            file = Path(self._folder.name, f"{phase.name}.wav")
            _write_tune(file, notes_hz)
            self._effects[phase] = QSoundEffect()
            self._effects[phase].setSource(QUrl.fromLocalFile(str(file)))

    def play(self, scene: Scene) -> None:
        """Play the tone with which this scene begins, if it has one."""
        is_miss = scene.phase == Phase.FEEDBACK and not scene.hit
        if scene.phase in self._effects and not is_miss:
            self._effects[scene.phase].play()

    def close(self) -> None:
        """Let go of the audio device, and delete the tones' files."""
        self._effects.clear()
        self._folder.cleanup()


def _write_tune(file: Path, notes_hz: Sequence[float]) -> None:
    time_s = np.arange(round(NOTE_S * RATE_HZ)) / RATE_HZ
    tones = [np.hanning(len(time_s)) * np.sin(2 * np.pi * hz * time_s) for hz in notes_hz]
    wavfile.write(file, RATE_HZ, (12_000 * np.concatenate(tones)).astype(np.int16))
