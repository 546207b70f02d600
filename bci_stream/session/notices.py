"""Telling the user, once each, where a session's signal is not what its decoder was trained on."""

import math
from collections.abc import Collection

from bci_models.base import log
from bci_stream.dsp.emg import find_emg_side
from bci_stream.dsp.events import Chunk, Start, Trial
from bci_stream.dsp.frames import Frame
from bci_stream.session.core import Job
from bci_stream.session.electrodes import WATCHED_S, WIDESPREAD, FirstLook, Spoilers, is_widespread
from bci_stream.session.use import Use


class Notices:
    """The warnings of one session."""

    def __init__(self) -> None:
        self._given: set[str] = set()
        self._signal: Start | None = None
        self._first_look: FirstLook | None = None
        self._widespread_s = -math.inf
        self.spoilers = Spoilers()

    def of_signal(self, use: Use, signal: Start) -> None:
        """Warn of a rate that narrows the decoder's band, and of a reference that is not its own."""
        if signal is not self._signal:
            self._first_look = FirstLook(signal)
        self._signal = signal
        sideless = [name for name in signal.channels if "emg" in name.lower() and not find_emg_side(name)]
        if sideless and use.personal:
            self._once("emg", f"{', '.join(sideless)} names no arm, so it is not read. Name it as EMG_L or EMG_R.")
        settings = use.card.preprocessing
        if settings.is_capped_at(signal.rate_hz):
            high_hz = settings.band_at(signal.rate_hz)[1]
            self._once("band", f"At {signal.rate_hz:g} Hz, the decoder's band is capped at {high_hz:g} Hz.")
        notice = settings.reference_notice(signal.reference)
        if notice and (settings.reference or use.engine):  # frames are the same under any reference
            self._once("reference", notice)

    def of_samples(self, use: Use, chunk: Chunk) -> None:
        """Name each of the decoder's electrodes that is noisy from the start."""
        noisy = self._first_look.feed(chunk) if self._first_look else []
        channels = use.card.preprocessing.channels
        if is_widespread(noisy, channels):
            self._once("widespread", WIDESPREAD)
        else:
            self._name([name for name in noisy if name in channels], "is noisy, which makes decoding worse")

    def of_job(self, job: Job) -> None:
        """Name each electrode that is worked around, or that keeps spoiling the frames."""
        missing: Collection[str] = ()
        if isinstance(job.item, Trial):
            missing = job.item.worked_around
        elif isinstance(job.item, Frame):
            missing = job.item.missing
            self._of_frame(job.use, job.item)
        for name in missing:
            self._once(f"electrode {name}", f"Decoding goes on without {name}, which is dead, marked bad or dropped.")

    def of_delay(self, age_s: float) -> None:
        """Warn of a trial that was past its deadline when it came."""
        self._once(
            "delay",
            f"A trial's samples or its marker came {age_s:.1f} s late. Lower the sender's chunk size, check the "
            "network, or raise --deadline.",
        )

    def _of_frame(self, use: Use, frame: Frame) -> None:
        """While noise on most electrodes fades, any few of them are the last to have it. Those are not named."""
        self.spoilers.see(frame)
        if is_widespread(self.spoilers.names, use.card.preprocessing.channels):
            self._widespread_s = frame.time_s
            self._once("widespread", WIDESPREAD)
        elif not 0 <= frame.time_s - self._widespread_s <= WATCHED_S:
            self._name(self.spoilers.names, "keeps spoiling the signal, so no attempt can be found")

    def _name(self, electrodes: Collection[str], fault: str) -> None:
        for name in electrodes:
            self._once(f"{name} {fault}", f"{name} {fault}. Wet it or press it on.")

    def _once(self, topic: str, warning: str) -> None:
        if topic not in self._given:
            self._given.add(topic)
            log.warning("%s", warning)
