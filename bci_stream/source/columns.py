"""What each column of a source holds: an electrode, a trigger, a counter, or something to ignore."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bci_models.base import Array, UserError, log
from bci_stream.dsp.channels import CHANNEL_SETS, canonical, is_electrode, parse_names, split_reference
from bci_stream.dsp.setup import Headset, Setup

MIN_RATE_HZ = 100
MAX_RATE_HZ = 20_000
MAX_CHANNELS = 1024
_TRIGGER = re.compile(
    r"(?i).*(marker|trig).*|(trg|ttl|din)[ _]?\d*|digital[ _]?(i/?os?|in(puts?)?)|status|stim.*|sti ?\d+|events?"
)
_ABOUT_MARKERS = re.compile(r"(?i).*marker[ _]?(index|type|time)")  # Emotiv's, beside the code in MarkerValueInt
_COUNTER = re.compile(r"(?i)(eeg\.|sample|packet)?[ _]?counter|(sample|packet|package)[ _]?(index|num(ber)?|count)|cnt")
_OTHER = re.compile(
    r"(?i).*(time|counter|interpolate|valid|battery|gyro).*|(acc|gyr|cq[._]).*|raw_?cq|bat|dt|unicornaux\d+"
)
_COUNTER_STEPS = (1, 2)  # a board that merges two packets into one sample counts in twos
_UNNAMED = re.compile(r"(Column|UnicornAux)\d+")
_GOOD_VALUES = {"valid": 1, "validity": 1, "validation indicator": 1, "interpolate": 0, "interpolated": 0}
_COMPETITION_NAMES = ("Fz", "C3", "Cz", "C4", "Pz")
_UNICORN = ("Fz", "C3", "Cz", "C4", "Pz", "PO7", "Oz", "PO8")
_UNICORN_COLUMN_COUNTS = (17, 18, 19)
_OPENBCI = "Fp1 Fp2 C3 C4 P7 P8 O1 O2 F7 F8 F3 F4 T7 T8 P3 P4"


@dataclass(frozen=True)
class Column:
    """One column of a stream or file, as its header describes it.

    `unmatched_labels` holds the header's labels if it has more or fewer of them than there are columns.
    """

    label: str = ""
    kind: str = ""
    unit: str = ""
    unmatched_labels: tuple[str, ...] = ()

    @property
    def is_trigger(self) -> bool:
        """Whether it holds the codes of events."""
        if _ABOUT_MARKERS.fullmatch(self.label) or self.is_counter:
            return False
        return any(_TRIGGER.fullmatch(text) for text in (self.label, self.kind))

    @property
    def is_counter(self) -> bool:
        """Whether it holds the device's count of its samples."""
        return bool(_COUNTER.fullmatch(self.label))

    @property
    def good_value(self) -> int | None:
        """What it holds for a sample that was really measured, if it is a flag of that kind."""
        return _GOOD_VALUES.get(self.label.lower())

    @property
    def is_code(self) -> bool:
        """Whether it is a trigger, a counter or a flag. Those are never scaled or resampled."""
        return self.is_trigger or self.is_counter or self.good_value is not None

    @property
    def is_voltage(self) -> bool:
        """Whether it could hold EEG. Type and unit don't tell: Emotiv types its counter as EEG, in microvolts."""
        return not (self.is_code or _ABOUT_MARKERS.fullmatch(self.label) or _OTHER.fullmatch(self.label))


class LabelConflict(UserError):
    """The electrode names that were remembered from an earlier session differ from the stream's own labels."""


def trigger_columns(columns: Sequence[Column]) -> list[int]:
    """The numbers of the columns to take triggers from."""
    triggers = {index: column.label for index, column in enumerate(columns) if column.is_trigger}
    if {"STI 014", "STI014", "STI101"} & set(triggers.values()):  # MNE's sum of the single lines beside it
        return [index for index, label in triggers.items() if not re.fullmatch(r"STI ?0(?!14)\d\d", label)]
    return list(triggers)


def check_limits(source: str, rate_hz: float, n_channels: int) -> None:
    """Refuse a source with too many channels, or with a rate outside the limits."""
    if not MIN_RATE_HZ <= rate_hz <= MAX_RATE_HZ or n_channels > MAX_CHANNELS:
        channels = "1 channel" if n_channels == 1 else f"{n_channels} channels"
        raise UserError(
            f"{source} has {channels} at {rate_hz:g} Hz. The limits are {MAX_CHANNELS} channels and "
            f"{MIN_RATE_HZ} to {MAX_RATE_HZ:,} Hz. Change that where it is recorded."
        )


def name_columns(source: str, columns: Sequence[Column], setup: Setup) -> tuple[Column, ...]:
    """The columns under 10-05 names, from their own labels, a headset's preset, or the user's list.

    A source's own electrode names win over a preset. Only a list that the user gives now can correct them.
    """
    own = _own_labels(columns)
    labels = _with_preset(setup.headset, source, own) if setup.headset else own
    named = [replace(column, label=label) for column, label in zip(columns, labels, strict=True)]
    if setup.channel_names:
        named = _listed(parse_names(setup.channel_names), source, named)
    changed = _relabelled(own, [column.label for column in named])
    if changed and setup.names_are_remembered:
        raise LabelConflict(
            f"{source} names its own electrodes, but the names from the last session would read {changed}. To use "
            'its own names, give --channel-names "". To use the old names, give them again with --channel-names.'
        )
    if not any(is_electrode(column.label) for column in named):
        raise UserError(_describe_unmatched_labels(source, columns) or _why_unnamed(source, own))
    return tuple(named)


def identify_code_columns(source: str, columns: Sequence[Column], first: Array) -> tuple[Column, ...]:
    """Label the unnamed counter and validity columns by their values in `first`, which is (samples, columns).

    One device's programs send them in different orders. An electrode's column that counts shows misplaced names.
    """
    identified = list(columns)
    with np.errstate(invalid="ignore"):
        steps = np.diff(first.astype(np.float64), axis=0)
    is_counting = np.any([(steps == step).mean(axis=0) > 0.9 for step in _COUNTER_STEPS], axis=0)
    for index in np.flatnonzero(is_counting).tolist():
        label = columns[index].label
        if is_electrode(label):
            raise UserError(
                f"Column {index + 1} of {source} counts samples, but is named {label}. Give every column's name in "
                "order with --channel-names, with Counter for that one."
            )
        if _UNNAMED.fullmatch(label):
            identified[index] = replace(columns[index], label="Counter")
    is_always_one = (first == 1).all(axis=0)
    flags = [
        index for index in np.flatnonzero(is_always_one).tolist() if columns[index].label == f"UnicornAux{index + 1}"
    ]
    for index in flags[-1:]:  # a full battery may read 1 too, and comes earlier
        identified[index] = replace(columns[index], label="Validity")
    return tuple(identified)


def ignores_preset(headset: Headset, columns: Sequence[Column]) -> bool:
    """Whether a headset's preset is not used for those columns, because it doesn't fit their own labels."""
    return _fitting_preset(headset, _own_labels(columns)) is None


def _own_labels(columns: Sequence[Column]) -> list[str]:
    labels = [canonical(column.label) or f"Column{number}" for number, column in enumerate(columns, 1)]
    if "A3" in labels:  # BioSemi's sockets: its A1 and C3 are not the electrodes of those names
        return [f"Socket{label}" if re.fullmatch(r"[A-H]\d+", label) else label for label in labels]
    if _is_competition_2a(labels):
        return [*CHANNEL_SETS["s22"], *labels[22:]]
    pairs = [split_reference(label) for label in labels]
    references = Counter(pair[1] for pair in pairs if pair)
    for reference, count in references.most_common(1):
        if count > max(1, 0.75 * references.total(), sum(map(is_electrode, labels))):  # else they are bipolar
            named = zip(pairs, labels, strict=True)
            return [pair[0] if pair and pair[1] == reference else label for pair, label in named]
    return labels


def _is_competition_2a(labels: Sequence[str]) -> bool:
    """BCI Competition IV's set 2a names five of its 22 electrodes. The others are called EEG, or are numbered."""
    expected = [name if name in _COMPETITION_NAMES else "EEG" for name in CHANNEL_SETS["s22"]]
    return [re.sub(r"^EEG-\d+$", "EEG", label) for label in labels[:22]] == expected


def _relabelled(own: Sequence[str], labels: Sequence[str]) -> str:
    """The first of the source's own electrodes that has got another name, as `Fp2 as C3`, or nothing."""
    changes = (f"{old} as {new}" for old, new in zip(own, labels, strict=True) if is_electrode(old) and new != old)
    return next(changes, "")


def _describe_unmatched_labels(source: str, columns: Sequence[Column]) -> str:
    labels = columns[0].unmatched_labels
    if not any(labels):
        return ""
    return (
        f"{source} has {len(labels)} labels for {len(columns)} columns, so it is unclear which column each names: "
        f"{','.join(labels)}. Give the names in the order of the columns with --channel-names."
    )


def _why_unnamed(source: str, labels: Sequence[str]) -> str:
    bipolar = [label for label in labels if split_reference(label)]
    if bipolar:
        return (
            f"{source} holds differences between electrodes, such as {bipolar[0]}. Export it with one common "
            "reference, or say with --channel-names which electrode each column stands for."
        )
    count = sum(Column(label).is_voltage for label in labels)
    return (
        f"{source} doesn't name its electrodes (EEG columns: {count}). Give them in order with --channel-names, or "
        "name the device with --headset."
    )


def _fitting_preset(headset: Headset, own: list[str]) -> list[str] | None:
    preset = _preset(headset, own)
    return preset if preset and not _relabelled(own, preset) else None


def _with_preset(headset: Headset, source: str, own: list[str]) -> list[str]:
    preset = _fitting_preset(headset, own)
    if preset:
        return preset
    if headset == "emotiv":  # it names nothing, and only insists on the counter
        raise UserError(f"{source} lacks the Counter column of an Emotiv headset. Check that it is the right one.")
    if not any(map(is_electrode, own)):
        raise UserError(
            f"The {len(own)} columns of {source} are not those of --headset {headset}. Name its electrodes with "
            "--channel-names instead."
        )
    log.warning("%s names its own electrodes, so those names are used, and not those of --headset %s.", source, headset)
    return own


def _listed(names: Sequence[str], source: str, columns: Sequence[Column]) -> list[Column]:
    """The columns under the user's names, which are for all columns or for the EEG columns only."""
    slots = [index for index, column in enumerate(columns) if len(names) == len(columns) or column.is_voltage]
    if len(names) > len(slots):
        eeg_columns = "1 EEG column" if len(slots) == 1 else f"{len(slots)} EEG columns"
        raise UserError(f"--channel-names has {len(names)} names, but {source} has {eeg_columns}.")
    if len(names) < len(slots):
        log.warning("--channel-names names the first %d of %s's %d EEG columns.", len(names), source, len(slots))
    given = dict(zip(slots, names, strict=False))
    named = list(columns)
    for index in slots:
        if given.get(index):
            named[index] = replace(columns[index], label=given[index])
        elif columns[index].label in names:  # its name now belongs to another column
            named[index] = replace(columns[index], label=f"Column{index + 1}")
    return named


def _preset(headset: Headset, labels: list[str]) -> list[str] | None:
    """The labels that a headset's columns have, or None if these are not its columns."""
    voltages = [index for index, label in enumerate(labels) if Column(label).is_voltage]
    match headset:
        case "unicorn" if voltages == list(range(8)):
            return [*_UNICORN, *labels[8:]]
        case "unicorn" if voltages[:8] == list(range(8)) and len(labels) in _UNICORN_COLUMN_COUNTS:
            # Only the longest layout is known to end with a trigger. `identify_code_columns` finds the other codes.
            names = {index: "Status" if index == 18 else f"UnicornAux{index + 1}" for index in voltages[8:]}
            return [*_UNICORN, *(names.get(index, labels[index]) for index in range(8, len(labels)))]
        case "openbci" if len(voltages) in (8, 16):
            names = dict(zip(voltages, _OPENBCI.split(), strict=False))
            return [names.get(index, label) for index, label in enumerate(labels)]
        case "emotiv" if any(Column(label).is_counter for label in labels):
            return labels
        case "biosemi32" | "biosemi64":
            import mne

            cap = mne.channels.make_standard_montage(headset).ch_names
            sockets = {f"Socket{'AB'[index // 32]}{index % 32 + 1}": name for index, name in enumerate(cap)}
            if sockets.keys() <= set(labels):
                return [sockets.get(label, label) for label in labels]
    return None
