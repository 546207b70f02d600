"""EMG channels on the arms: which they are, and their filter."""

import re
from collections.abc import Sequence

from bci_models.base import Array
from bci_stream.dsp import filters
from bci_stream.dsp.events import HANDS, Start

HIGH_PASS_HZ = 20.0  # the usual limit for surface EMG, below which movement artefacts dominate


def find_emg_side(name: str) -> str | None:
    """Find the arm in a channel's `name`, such as `EMG_L`, `EMG right FDS` or `LeftEMG`. None unless it names one."""
    words = set(re.findall("[a-z]+", name.lower().replace("emg", " "))) if "emg" in name.lower() else set()
    sides = [hand for hand in HANDS if words & {hand, hand[0]}]
    return sides[0] if len(sides) == 1 else None


def select_arm_channels(channels: Sequence[str]) -> tuple[str, ...]:
    """Select the EMG channels that name their arm."""
    return tuple(name for name in dict.fromkeys(channels) if find_emg_side(name))


def design_emg_filter(start: Start) -> Array:
    """Design the high-pass filter and the mains notch for the signal of `start`."""
    return filters.design((HIGH_PASS_HZ, None), start.mains_hz, start.rate_hz)
