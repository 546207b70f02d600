"""What a recording's markers say: cues, breaks in time, and stretches that someone marked as bad."""

import re
from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from bci_models.base import UserError
from bci_stream.dsp.events import REST, BadSpan, Cue
from bci_stream.dsp.setup import Setup
from bci_stream.source.markers import MarkerMap, event_pairs, spelling

CLASSES = ("left", "right", REST, "left_foot", "right_foot", "feet", "tongue")
MAX_MARKERS = 1_000_000
BREAK = "boundary"
SHORT_IMAGERY_S = (2.5, 4.0)  # a shorter marker may be only the cue's picture, and a longer one the whole trial
# EEGLAB's two, MNE's joins, BrainVision's two, and GDF's "start of a new run".
_BREAKS = re.compile(r"(?i)(comment/)?((bad |edge )?boundary|-99(\.0)?|(new segment|dc correction)(/.*)?|32766)")
_BAD = re.compile(r"(?i)(comment/)?bad")  # as in MNE, so BrainVision's "Bad Interval" counts too
_GDF_TRIAL = "768"
_GDF_REJECTED = "1023"


class Mark(NamedTuple):
    """A marker in a file. `--events` may also call it by one of its `aliases`, such as its code."""

    text: str
    time_s: float
    duration_s: float = 0.0
    aliases: tuple[str, ...] = ()

    @property
    def is_break(self) -> bool:
        """Whether the samples before and after it were not recorded one after the other."""
        return any(_BREAKS.fullmatch(name) for name in (self.text, *self.aliases))

    @property
    def is_bad(self) -> bool:
        """Whether it marks its stretch of signal as unusable."""
        return (self.text == _GDF_REJECTED or bool(_BAD.match(self.text))) and not self.is_break


class Cues(NamedTuple):
    """A recording's cues, and how often each other marker comes. `imagery_s` is given if they mark a short imagery."""

    cues: tuple[Cue, ...]
    unmapped: dict[str, int]
    imagery_s: float | None


def check_count(name: object, n_markers: int) -> None:
    """Refuse more markers than any experiment has."""
    if n_markers > MAX_MARKERS:
        raise UserError(f"{name} has more than {MAX_MARKERS:,} markers. Check that they are events, not samples.")


def bad_spans(marks: Sequence[Mark], duration_s: float) -> tuple[BadSpan, ...]:
    """The stretches that are marked as bad. GDF rejects a whole trial, and need not say how long that is."""
    trials_s = [mark.time_s for mark in marks if mark.text == _GDF_TRIAL]
    spans = []
    for mark in marks:
        if not mark.is_bad:
            continue
        end_s = mark.time_s + mark.duration_s
        if mark.text == _GDF_REJECTED and mark.duration_s < 1 and trials_s:
            end_s = next((time_s for time_s in trials_s if time_s > end_s), duration_s)
        spans.append(BadSpan(mark.time_s, end_s))
    return tuple(spans)


def cues_of(marks: Sequence[Mark], setup: Setup) -> Cues:
    """The cues among marks that are in time order."""
    pairs = event_pairs(setup.events)
    classes = [name for name, marker in pairs if marker]
    asked = {spelling(marker) for _, marker in pairs}
    marker_map = MarkerMap([*CLASSES, *filter(str.isidentifier, classes)], setup.events, warn=False)
    cues = []
    durations_s = []
    for mark in marks:
        text = next((name for name in (mark.text, *mark.aliases) if asked and spelling(name) in asked), None)
        if text is None and (mark.is_break or mark.is_bad):
            continue
        label = marker_map(text or mark.text, mark.time_s)
        if label:
            time_s = mark.time_s + setup.cue_offset_s
            cues.append(Cue(time_s, time_s, label))
        if label and label != REST:
            durations_s.append(mark.duration_s - setup.cue_offset_s)
    repeats = Counter({"(cues repeated within 0.1 s)": marker_map.repeats})
    usual_s = round(median(durations_s or [0.0]), 1)
    is_short = SHORT_IMAGERY_S[0] <= usual_s < SHORT_IMAGERY_S[1]
    return Cues(tuple(cues), dict(marker_map.unknown + repeats), usual_s if is_short else None)
