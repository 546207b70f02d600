"""Finding the electrodes that the user should mend. Nothing here changes what is decoded."""

from collections import Counter, deque
from collections.abc import Collection

from bci_stream.dsp.events import Chunk, Start
from bci_stream.dsp.frames import STEP_S, Frame
from bci_stream.dsp.monitor import JUDGED_S, NOISY, Monitor

WATCHED_S = 10.0
MOSTLY = 0.75
WIDESPREAD = "Most electrodes are noisy. Check the reference and ground electrodes, and ask the patient to keep still."


def is_widespread(noisy: Collection[str], channels: Collection[str]) -> bool:
    """Whether so many of a decoder's electrodes are noisy that they must have one cause."""
    return sum(name in noisy for name in channels) > len(channels) / 2


class FirstLook:
    """The electrodes that are noisy through a signal's first seconds. Their noise is their usual, so none abstains."""

    def __init__(self, signal: Start) -> None:
        self._monitor = Monitor(signal)
        self._stretch = round(JUDGED_S * signal.rate_hz)
        self._n_stretches = round(WATCHED_S / JUDGED_S)
        self._n_left = self._n_stretches * self._stretch
        self._counts: Counter[str] = Counter()

    def feed(self, chunk: Chunk) -> list[str]:
        """Take the next samples, and return the electrodes that they show to be noisy."""
        if not self._n_left:
            return []
        while self._n_left and len(chunk.stamps_s):
            wanted = self._n_left % self._stretch or self._stretch
            part = chunk.part(0, wanted)
            chunk = chunk.part(wanted, len(chunk.stamps_s))
            self._monitor.feed(part)
            self._n_left -= len(part.stamps_s)
            if self._n_left % self._stretch == 0:
                self._counts.update(name for name, each in self._monitor.contacts().items() if each.state == NOISY)
        return _mostly(self._counts, self._n_stretches)


class Spoilers:
    """The electrodes that have spoilt most of the latest frames. Any thread may read their `names`."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._n_frames = round(WATCHED_S / STEP_S)
        self._latest: deque[tuple[str, ...]] = deque(maxlen=self._n_frames)

    def see(self, frame: Frame) -> None:
        """Take the next frame. A stimulator's artefact is no electrode's fault."""
        if frame.kept and not frame.stimulated:
            self._latest.append(frame.bad_channels)
            counts = Counter(name for names in self._latest for name in names)
            self.names = _mostly(counts, self._n_frames)


def _mostly(counts: Counter[str], total: int) -> list[str]:
    return [name for name, count in counts.items() if count >= MOSTLY * total]
