"""The direct check of which arm moves, where the stream has EMG channels."""

import numpy as np

from bci_stream.dsp.emg import find_emg_side
from bci_stream.dsp.frames import FRAME_S, STEP_S, Frame
from bci_stream.personal.history import HISTORY_S, WindowHistory

MAX_RESTING_EMG_RATIO = 2.0  # of the RMS of one second to its median at rest; a contraction gives several times this


class ArmMonitor:
    """Follows the RMS of the EMG `channels`, each of which names its arm."""

    def __init__(self, channels: tuple[str, ...], imagery_s: float) -> None:
        self.channels = channels
        self.history = WindowHistory(len(channels), FRAME_S, STEP_S, imagery_s)

    def add_frame(self, frame: Frame) -> None:
        """Take a frame that is kept. One that is spoilt, as by a stimulation, is skipped."""
        if self.channels and frame.signal is not None:
            rms = [frame.emg_rms.get(name, np.nan) for name in self.channels]
            self.history.add_window(frame.time_s, np.array([rms]))

    def measure_ratios(self, start_s: float, end_s: float) -> dict[str, float]:
        """Measure each arm's highest RMS from `start_s` to `end_s`, as a multiple of its median in earlier rest.

        An arm is left out if none of its channels has a signal.
        """
        history = self.history
        earlier = history.select_ending(start_s - HISTORY_S, start_s)
        rest = earlier & ~history.active_mask if (earlier & ~history.active_mask).any() else earlier
        during = history.select_ending(start_s + STEP_S, end_s)
        ratios: dict[str, float] = {}
        for name, rms in zip(self.channels, history.vectors.T, strict=True):
            at_rest, active = rms[rest & (rms > 0)], rms[during & (rms > 0)]
            side = find_emg_side(name)
            if side and len(at_rest) and len(active):
                ratios[side] = max(ratios.get(side, 0), float(active.max() / np.median(at_rest)))
        return ratios


def has_other_arm_moved(label: str, ratios: dict[str, float]) -> bool:
    """Whether `ratios` show activity in the arm opposite to the hand `label`."""
    return ratios.get({"left": "right", "right": "left"}.get(label, ""), 0) > MAX_RESTING_EMG_RATIO
