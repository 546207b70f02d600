"""From a source's markers to the classes that they cue."""

import json
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

from bci_models.base import UserError, log
from bci_stream.dsp.events import REST

SAME_MARKER_S = 0.1
MAX_UNKNOWN = 50
_FORMS = ("{}", "{}hand", "hand{}", "{}fist", "{}arm", "mi{}", "{}mi", "ovtkgdf{}")
# Single letters are left out: R is also rest, and a response.
_USUAL = {
    "left": [*(form.format("left") for form in _FORMS), "lh", "769"],
    "right": [*(form.format("right") for form in _FORMS), "rh", "770"],
}


@lru_cache(maxsize=1024)
def spelling(marker: str) -> str:
    """The form in which markers are compared: `Left_Hand`, `Stimulus/S  1` and `769.0` are `lefthand`, `s1`, `769`."""
    return re.sub(r"^(stimulus|comment)/|[\s_\"']|(?<=\w)-|(?<=\d)\.0*$", "", marker.strip().casefold())


class MarkerMap:
    """Says which class a marker cues, and counts the markers that cue none.

    `events` is the user's list, such as `left=769,right=770`. A class in that list is cued by the listed markers
    only. Otherwise a paradigm that marks both the cue and the imagery would be decoded twice. A listed marker may
    also be a selector, as `matches_selector` describes.
    """

    def __init__(self, classes: Sequence[str], events: str | None = None, warn: bool = True) -> None:
        self._warn = warn
        asked = _parse_events(events, classes) if events else {}
        unasked = [name for name in classes if name not in asked.values()]
        usual = {marker: name for name in unasked for marker in _USUAL.get(name, [spelling(name)])}
        self._classes = usual | asked
        self._selectors = {text: name for name, text in event_pairs(events) if re.search("[*:]", text)}
        self._warned_shapes: set[str] = set()
        self._recent: deque[tuple[str, float]] = deque(maxlen=64)
        self.unknown = Counter[str]()
        self.repeats = 0

    def __call__(self, marker: str, time_s: float) -> str | None:
        """The class that a marker cues. None if it is unknown, or is a cue that is held or comes by two routes."""
        name = self._classes.get(spelling(marker)) or self._select_class(marker)
        if name is None:
            self._count_unknown(marker)
            return None
        repeated = any(name == other and abs(time_s - seen_s) < SAME_MARKER_S for other, seen_s in self._recent)
        self._recent.append((name, time_s))
        if repeated:
            self.repeats += 1
            return None
        return name

    def _select_class(self, marker: str) -> str | None:
        """Return the class whose selector matches, or None if those of no class or of several do."""
        names = {name for selector, name in self._selectors.items() if matches_selector(marker, selector)}
        return names.pop() if len(names) == 1 else None

    def _count_unknown(self, marker: str) -> None:
        key = marker[:60]
        if key not in self.unknown and len(self.unknown) >= MAX_UNKNOWN:
            key = "(others)"
        is_json = bool(_parse_fields(marker))
        shape = re.sub(r"[\d.]+", "", key) if is_json else key  # a trial's number or time makes no new kind of marker
        if self._warn and shape not in self._warned_shapes:
            self._warned_shapes.add(shape)
            example = ", by a field as in left=FIELD:VALUE" if is_json else ""
            log.warning("Unknown marker %r. If it is a cue, map it with --events%s.", key, example)
        self.unknown[key] += 1


def matches_selector(marker: str, selector: str) -> bool:
    """Whether a marker is one that `selector` describes.

    `FIELD:VALUE` matches a JSON object that has that field at any depth. `*` stands for any text, and `&` joins
    conditions that must all hold.
    """
    texts = [marker, *_parse_fields(marker)]
    return all(any(_matches_condition(text, condition) for text in texts) for condition in selector.split("&"))


def _matches_condition(text: str, condition: str) -> bool:
    """Separators count in a condition that has `*`, so that `*_L` doesn't match `end_trial`, nor `*_1` `trial_11`."""
    if "*" not in condition:
        return spelling(text) == spelling(condition)
    pattern = re.sub(r"[?[]", r"[\g<0>]", _normalise_separators(condition))
    return fnmatchcase(_normalise_separators(text), pattern)


def _normalise_separators(text: str) -> str:
    """Return `text` in lower case, without quotes or spaces, and with one underscore between words."""
    return re.sub(r"[\s\"']", "", re.sub(r"(?<=[\w*])[\s_-]+(?=[\w*])", "_", text.casefold()))


def _parse_fields(marker: str) -> list[str]:
    """Return each `FIELD:VALUE` in a marker that is a JSON object or array, or else nothing."""

    def flatten_fields(key: str, value: object) -> Iterator[str]:
        if isinstance(value, dict):
            for item in value.items():
                yield from flatten_fields(*item)
        elif isinstance(value, list):
            for element in value:
                yield from flatten_fields(key, element)
        elif key:
            yield f"{key}:{value}"

    try:
        return list(flatten_fields("", json.loads(marker)))
    except (ValueError, RecursionError):
        return []


def describe_resting_code(source: str, code: int, events: str | None) -> str:
    """Return a notice if `events` gives a class the `code` at which a trigger channel or marker stream rests."""
    name = get_cue_codes(events).get(code)
    if name is None:
        return ""
    return f"{source} rests at {code}, the code for {name}, so {name} can't be cued. Give it another code."


def get_cue_codes(events: str | None) -> dict[int, str]:
    """Return the class of each whole number in `events`."""
    return {int(spelling(marker)): name for name, marker in event_pairs(events) if spelling(marker).isdecimal()}


def event_pairs(events: str | None) -> list[tuple[str, str]]:
    """Each class and marker in a list such as `left=769,right=770`. A marker that has commas is in double quotes."""
    items = re.findall(r'(?:"[^"]*"|[^,])+', events or "")
    return [(name.strip().casefold(), marker.strip()) for name, _, marker in (item.partition("=") for item in items)]


def _parse_events(events: str, classes: Sequence[str]) -> dict[str, str]:
    """The class of each marker in the user's list, by the marker's spelling."""
    asked: dict[str, str] = {}
    for name, marker in event_pairs(events):
        if name not in (*classes, REST) or not spelling(marker):
            pair = f"{name}={marker}".removesuffix("=")
            raise UserError(
                f"--events takes CLASS=MARKER pairs, such as left=769,right=770, not {pair!r}. "
                f"The classes are {', '.join(classes)}. Write a marker that has commas as in 'left=\"cue,1\"'."
            )
        if asked.setdefault(spelling(marker), name) != name:
            raise UserError(f"--events gives the marker {marker!r} to two classes. Give it to one.")
    return asked
