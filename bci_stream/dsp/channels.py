"""Electrode names, their positions, and the paper's channel sets."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from bci_models.base import Array, UserError

MONTAGE = "colin27_1005"
_SETS = {
    "s22": "Fz FC3 FC1 FCz FC2 FC4 C5 C3 C1 Cz C2 C4 C6 CP3 CP1 CPz CP2 CP4 P1 Pz P2 POz",
    "fc+c": "FC3 FCz FC4 C3 Cz C4",
    "c": "C3 Cz C4",
}
CHANNEL_SETS = {name: tuple(channels.split()) for name, channels in _SETS.items()}
_OLD_SPELLINGS = {"T3": "T7", "T4": "T8", "T5": "P7", "T6": "P8"}
_REFERENCE = r"REF\d?|LE|RE|AVG?|CAR|[AM]1[+/_-]?[AM]?2|[AM][12]"
_DECORATION = re.compile(rf"^EEG[\s._:-]*|(?<=[\dZH])[\s_:/(.-]+({_REFERENCE})\)?$|\.+$")


@cache
def _montage() -> dict[str, tuple[float, float, float]]:
    import mne

    positions = mne.channels.make_standard_montage(MONTAGE).get_positions()["ch_pos"]
    return {name: tuple(map(float, xyz)) for name, xyz in positions.items()}  # type: ignore[misc]


@cache
def canonical(label: str) -> str:
    """The 10-05 name in a label such as `EEG Fc5.`, `eeg.cz`, `C3-REF`, `C3-A1` or `T3`. Any other label is kept."""
    bare = _DECORATION.sub("", label.strip().upper())
    bare = _OLD_SPELLINGS.get(bare, bare)
    return next((name for name in _montage() if name.upper() == bare), label.strip())


def split_reference(label: str) -> tuple[str, str] | None:
    """The electrode in a label such as `EEG C3-Cz` or `C3-Nose`, and what it was measured against."""
    match = re.fullmatch(r"(.+?)\s*([-:/_])\s*([A-Za-z]+\d*)\.*", label.strip())
    if not match:
        return None
    electrode = canonical(match[1])
    reference = canonical(match[3])
    is_reference = is_electrode(reference) or match[2] != "_"  # C3_alpha is something computed from C3
    return (electrode, reference) if is_electrode(electrode) and is_reference else None


def is_electrode(name: str) -> bool:
    """Whether this is a name of the 10-05 system, spelt as `canonical` spells it."""
    return name in _montage()


def motor_electrodes(channels: Sequence[str]) -> tuple[str, ...]:
    """The electrodes over and around the sensorimotor cortex or, if there are fewer than two, all electrodes."""
    motor = tuple(name for name in channels if name in (*CHANNEL_SETS["s22"], "FC5", "FC6", "CP5", "CP6"))
    return motor if len(motor) >= 2 else tuple(filter(is_electrode, channels))


def region_of(name: str) -> str:
    """The part of the scalp where an electrode lies: motor, temporal, frontal, posterior or other."""
    regions = {"motor": r"(FC|C|CP)", "temporal": r"(FT|T|[AM]\d)", "frontal": r"(F|AF|N)", "posterior": r"(P|O|I)"}
    return next((region for region, start in regions.items() if is_electrode(name) and re.match(start, name)), "other")


def positions_m(channels: Sequence[str]) -> tuple[tuple[float, float, float], ...]:
    """Each electrode's position on a standard head, in metres."""
    unknown = [name for name in channels if not is_electrode(name)]
    if unknown:
        raise UserError(f"No position is known for {', '.join(unknown)}. Choose others with --channels.")
    return tuple(_montage()[name] for name in channels)


def place_on_head(channels: Sequence[str]) -> Array:
    """Positions for drawing, as (channels, 2): Cz is in the middle, the nose up, and the ears at distance 1."""
    x, y, z = (np.array(positions_m(channels)) - (0, -0.016, 0)).T
    polar = np.arctan2(np.hypot(x, y), z) / (0.55 * np.pi)
    azimuth = np.arctan2(y, x)
    return np.column_stack([polar * np.cos(azimuth), polar * np.sin(azimuth)])


def parse_names(text: str) -> tuple[str, ...]:
    """The 10-05 names in a list with commas."""
    return tuple(canonical(name) for name in text.split(","))


def parse_channels(text: str, available: Sequence[str]) -> tuple[str, ...]:
    """The electrodes that `--channels` names: a set, `all`, or a list with commas."""
    if text.lower() == "all":
        return tuple(filter(is_electrode, available))
    channels = CHANNEL_SETS.get(text.lower()) or parse_names(text)
    if len(set(channels)) < len(channels) or not all(channels):
        raise UserError(f"--channels {text} has a repeated or empty name. Give each electrode once.")
    return channels


class MissingElectrodes(UserError):
    """A source lacks the electrodes with those `names`."""

    names: Sequence[str] = ()


def columns_of(wanted: Sequence[str], available: Sequence[str], source: str) -> list[int]:
    """Where each wanted electrode is. A missing or repeated one is an error, never dropped."""
    missing = [name for name in wanted if name not in available]
    if missing:
        error = MissingElectrodes(
            f"{source} lacks {', '.join(missing)}; it has {', '.join(available)}. Use a decoder trained with "
            "--channels that it has, or correct its labels with --channel-names."
        )
        error.names = missing
        raise error
    repeated = [name for name in wanted if available.count(name) > 1]
    if repeated:
        raise UserError(f"{source} has {repeated[0]} twice. Give the right labels with --channel-names.")
    return [available.index(name) for name in wanted]
