"""What a file's path says about it: its person, session, task and run. And choosing files by those."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields

from bci_models.base import UserError
from bci_stream.dsp.setup import Setup

_DATE = r"(?<!\d)(?:(?:19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d|\d\d[-.]\d\d[-.](?:19|20)\d\d)"
_TIME = r"(?:[-_ T]?\d\d[-_.:h]?\d\d(?:[-_.:m]?\d\d)?)?(?!\d)"
_VISIT = r"(?:ses(?:s|sion)?|day|visit|week)[-_ ]?\d+|(?:pre|post|before|after|follow[-_ ]?up)(?![a-z])"
SESSION = re.compile(rf"(?i)(?<![a-z])(?:ses-([a-z\d]+)|({_VISIT}))|({_DATE}){_TIME}")
RUN = re.compile(r"(?i)(?<![a-z])(?:run|r|block|trial|part|take)[-_ ]?(\d+)")
TASK = re.compile(r"(?i)(?<![a-z])task-([a-z\d]+)")
_FIELD = re.compile(r"\{(subject|group|session|task|run)(?::([1-9]))?\}")
_SESSION_ORDER = {"pre": -1, "before": -1, "baseline": -1, "t": -1, "post": 1, "after": 1, "followup": 2}


@dataclass(frozen=True)
class Place:
    """Where a recording belongs. What its path doesn't say is empty."""

    subject: str = ""
    session: str = ""
    task: str = ""
    run: str = ""

    @classmethod
    def in_name(cls, path: str) -> "Place":
        """The session, task and run that a path gives in the usual words, such as `day2/task-mi_run1.edf`."""
        sessions = {key(match[match.lastindex or 0]): match[match.lastindex or 0] for match in SESSION.finditer(path)}
        tasks = TASK.findall(path) or [""]
        runs = RUN.findall(path) or [""]
        return cls("", "-".join(sessions.values()), tasks[-1], runs[-1])

    def time_order(self) -> int:
        """What sorts a session named pre before one named post, as the alphabet does not."""
        return _SESSION_ORDER.get(key(self.session), 0)


def natural_order(text: str) -> list[int | str]:
    """A sort key that puts Run10 after Run9."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", text.casefold()))]


def key(label: str) -> str:
    """The form in which labels are compared: `P01`, `p-1` and `P001` are the same."""
    return re.sub(r"[-_ ]", "", re.sub(r"(?<!\d)0+(?=\d)", "", label.casefold()))


class Layout:
    """A pattern for paths, such as `{subject}_run{run}.vhdr`.

    It may start at any folder, and leave out the suffix or all that lies inside a folder. `*` is any text within one
    name. `{subject:3}` is three characters. `{group}` sets apart people who have the same number.
    """

    def __init__(self, pattern: str) -> None:
        pieces = re.split(r"(\{[^{}]*\}|\*+)", pattern.replace("\\", "/").strip("/"))
        pieces = [piece for piece in pieces if piece]
        self._fields: set[str] = set()
        body = "".join(map(self._translate, pieces, [*pieces[1:], ""]))
        self._regex = re.compile(rf"(?:^|/){body}(?:\.\w+(?:\.gz)?|/.*)?$", re.IGNORECASE)

    def place(self, path: str) -> Place | None:
        """Where a path belongs, or None if it doesn't fit the pattern."""
        match = self._regex.search(path)
        if not match:
            return None
        stated = match.groupdict()
        stated["subject"] = "-".join(stated[name] for name in ("group", "subject") if name in stated)
        usual = Place.in_name(path)
        return Place(*(stated.get(field.name, getattr(usual, field.name)) for field in fields(Place)))

    def _translate(self, piece: str, following: str) -> str:
        if piece.startswith("*"):
            return "[^/]*?"
        field = _FIELD.fullmatch(piece)
        if not field:
            if "{" in piece or "}" in piece:
                raise UserError(
                    f"--layout knows {{subject}}, {{group}}, {{session}}, {{task}}, {{run}} and *, but not {piece}."
                )
            return re.escape(piece)
        name, width = field.groups()
        if name in self._fields:
            return f"(?P={name})"
        self._fields.add(name)
        if width:
            return f"(?P<{name}>[^/]{{{width}}})"
        if following.startswith(("{", "*")):  # with nothing between them, it ends where its number does
            return rf"(?P<{name}>[^\W_]*?\d+(?!\d)|[^\W\d_]+)"
        return f"(?P<{name}>[^/]+?)"


def select(source: str, places: Mapping[str, Place], setup: Setup) -> dict[str, Place]:
    """The paths that `--task`, `--sessions` and `--runs` choose, in time order. Tasks are never pooled unasked."""
    chosen = dict(places)
    for field, asked in ("task", setup.task), ("session", setup.sessions), ("run", setup.runs):
        labels = {path: getattr(place, field) for path, place in chosen.items()}
        if asked:
            chosen = {path: chosen[path] for path in _having(source, field, asked, labels)}
    tasks = sorted({key(place.task): place.task for place in chosen.values() if place.task}.values())
    if len(tasks) > 1 and not setup.task:
        raise UserError(
            f"{source} holds the tasks {', '.join(tasks)}. Choose one with --task {tasks[0]}, or list those to pool."
        )
    return dict(sorted(chosen.items(), key=lambda pair: (pair[1].time_order(), natural_order(pair[0]))))


def _having(source: str, field: str, asked: str, labels: Mapping[str, str]) -> list[str]:
    """The paths whose label is in the user's list. `2` also means `day2`, and `ses-2` means `2`."""
    option = "--task" if field == "task" else f"--{field}s"
    known = sorted(set(labels.values()) - {""}, key=natural_order)
    if not known:
        raise UserError(
            f"The names of {source}'s files show no {field}. Leave out {option}, or say where it is with --layout "
            f"and {{{field}}}."
        )
    wanted = set()
    for item in filter(None, map(str.strip, asked.split(","))):
        meant = [label for label in known if key(label) == key(item)]
        meant = meant or [label for label in known if _without_word(label) == _without_word(item)]
        if not meant:
            raise UserError(f"{source} has no {field} {item}. Give {option} from these: {', '.join(known[:40])}.")
        wanted.update(meant)
    if not wanted:
        raise UserError(f"{option} is empty. Give it from these: {', '.join(known[:40])}.")
    return [path for path, label in labels.items() if label in wanted]


def _without_word(label: str) -> str:
    return re.sub(r"^(session|sess?|day|visit|week|run|task)", "", key(label))
