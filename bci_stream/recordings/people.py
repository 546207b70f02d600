"""Assigning files to subjects by their paths: by BIDS names, by subject codes, or by the user's `layout`.

Nothing is inferred from other names, because `anna/` and `bob/` can't be told from `ipsi/` and `contra/`. One subject
taken for two is tested on a decoder that was trained on them, and two subjects taken for one are aligned as one.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from bci_models.base import UserError, log
from bci_stream.recordings.layout import RUN, SESSION, TASK, Layout, Place, key

_WORD = r"sub(?:ject|j)?|patient|participant|person|user|pat|vp"
# A letter such as S could stand for anything, so it counts only at the start of a name.
_CODE = re.compile(
    rf"(?i)(?<![a-z])(?P<word>sub-[a-z\d]+|(?:{_WORD})[-_ ]?\d+)|(?<![^/])(?!p300)(?:[sp]|id|pt)[-_ ]?\d+"
)
_LATER_CODE = re.compile(r"(?i)(?<=[-_ ])(?!p300)(?:p|id|pt)[-_ ]?\d+")
_PIECE = re.compile(r"([^/_ .]*)([/_ .]?)")
_KNOWN_NAMES = (
    (r"A0\d[TE]\.gdf", "{subject:3}{session:1}.gdf"),  # BCI Competition IV 2a: T is one day, and E another
    (r"B0\d0\d[TE]\.gdf", "{subject:3}{session:2}*.gdf"),  # its 2b
    (r".+S\d{3}R\d+\.dat", "{subject}S{session:3}R{run}.dat"),  # BCI2000
)


def place_files(
    folder: str,
    paths: Sequence[str],
    layout: str | None,
    one_person: bool,
    stored_subjects: Sequence[tuple[str, str]] = (),
) -> dict[str, Place]:
    """Where each of the paths inside a folder belongs. Those that don't fit the user's `layout` are left out.

    `one_person` says that the user has given the folder as one person's, which settles any doubt. `stored_subjects`
    has the paths that an earlier run read, each with its subject, and replaces the rules for names.
    """
    name = os.path.basename(folder)
    if stored_subjects and not layout:
        subjects = dict(stored_subjects)
        return {path: replace(Place.in_name(path), subject=subjects[path]) for path in paths if path in subjects}
    places = _as_stated(folder, paths, layout) if layout else _as_usual(name, paths)
    if places is None:
        if not one_person:
            raise UserError(_format_layout_error(folder, paths))
        places = {path: Place.in_name(path) for path in paths}
    spellings: dict[str, str] = {}
    for place in places.values():
        spellings.setdefault(key(place.subject), place.subject or _only_persons_name(name, paths))
    return {path: replace(place, subject=spellings[key(place.subject)]) for path, place in places.items()}


def _as_stated(folder: str, paths: Sequence[str], layout: str) -> dict[str, Place]:
    places = _fitting(paths, layout)
    if not places:
        raise UserError(f'No recording in {folder} fits --layout "{layout}". One of them is {paths[0]}.')
    others = [path for path in paths if path not in places]
    if others:
        log.warning("Left out, as they don't fit --layout: %s (%d in all).", ", ".join(others[:5]), len(others))
    return places


def _fitting(paths: Sequence[str], pattern: str) -> dict[str, Place]:
    layout = Layout(pattern)
    places = {path: layout.place(path) for path in paths}
    return {path: place for path, place in places.items() if place}


def _as_usual(folder: str, paths: Sequence[str]) -> dict[str, Place] | None:
    """The places that the names show beyond doubt, or None."""
    for names, layout in _KNOWN_NAMES:
        if all(re.fullmatch(names, os.path.basename(path), re.IGNORECASE) for path in paths):
            return _fitting(paths, layout)
    own_code = _CODE.fullmatch(folder)
    codes = [_code_in(path) for path in paths]
    if all(codes):
        people = _by_code([code for code in codes if code], own_code)
    elif any(_CODE.search(path) for path in paths):
        people = None
    else:
        people = [""] * len(paths) if own_code or _differ_only_in_labels(paths) else None
    if people is None:
        return None
    return {path: replace(Place.in_name(path), subject=person) for path, person in zip(paths, people, strict=True)}


def _code_in(path: str) -> re.Match[str] | None:
    """A person's code, such as `sub-01` or `P02`. None if there is none, or if two codes could each be theirs."""
    codes = list(_CODE.finditer(path))
    codes = [code for code in codes if code["word"]] or codes
    if codes and not codes[0]["word"]:
        if codes[0][0][0] not in "sS":  # after P01, an S1 is their session
            codes = [code for code in codes if code[0][0] not in "sS"]
        elif _LATER_CODE.search(path):  # S1_P01 may be a session of a person, or a part of a subject's
            return None
    return codes[0] if len({key(code[0]) for code in codes}) == 1 else None


def _by_code(codes: Sequence[re.Match[str]], own_code: re.Match[str] | None) -> list[str] | None:
    by_person: dict[str, list[re.Match[str]]] = {}
    for code in codes:
        by_person.setdefault(key(code[0]), []).append(code)
    if own_code and len(by_person) > 1 and not all(code["word"] for code in codes):
        return None  # in the folder P01, S1 and S2 may be sessions
    names = {}
    for person, theirs in by_person.items():
        if len({_strip_labels(code.string[: code.start()]) for code in theirs}) > 1:
            return None  # healthy/S01 and stroke/S01 may be two people
        # A folder of their own gives its whole name, such as P01_anna.
        folders = {code.string[code.start() :].partition("/")[:2] for code in theirs}
        name, slash = min(folders)
        names[person] = name if slash and len(folders) == 1 else theirs[0][0]
    return [names[key(code[0])] for code in codes]


def _differ_only_in_labels(paths: Sequence[str]) -> bool:
    """Whether the paths are equal apart from their session, task and run labels, so that they are one subject's."""
    stems = [_stem(path) for path in paths]
    # In R01/run1 and part01_run1, the first number is no run, so it may be a subject.
    has_two_run_numbers = any(len(set(map(key, RUN.findall(stem)))) > 1 for stem in stems)
    return len(set(map(_strip_labels, stems))) == 1 and not has_two_run_numbers


def _stem(path: str) -> str:
    return re.sub(r"\.\w+(\.gz)?$", "", path)


def _strip_labels(path: str) -> str:
    """Return `path` in the form for comparison, without its session, run and task labels or its separators."""
    for pattern in SESSION, RUN, TASK:
        path = pattern.sub("", path)
    return re.sub(r"\W", "", key(path))


def _only_persons_name(folder: str, paths: Sequence[str]) -> str:
    """The one subfolder that holds everything or, without one, the folder itself."""
    has_one_subfolder = _n_shared([path.split("/")[:-1] for path in paths]) > 0
    return paths[0].partition("/")[0] if has_one_subfolder and not _CODE.fullmatch(folder) else folder


def _n_shared(rows: Sequence[Sequence[str]]) -> int:
    """How many names, or characters, all the paths have in common at their start."""
    return len(list(takewhile(lambda names: len(set(names)) == 1, zip(*rows, strict=False))))


def _format_layout_error(directory: str, paths: Sequence[str]) -> str:
    """Return the refusal, with the layout for several subjects, the subjects that it gives, and the layout for one."""
    codes = [code for path in paths if (code := _code_in(path) or _LATER_CODE.search(path))]
    if len(codes) == len(paths) and (message := _format_group_error(directory, codes)):
        return message
    unlike = [path for path in paths if _strip_labels(_stem(path)) != _strip_labels(_stem(paths[0]))] or paths
    other = min(unlike, key=lambda path: _n_shared([path, paths[0]]))
    layout = _likely_layout(paths[0], other)
    subjects = list(dict.fromkeys(place.subject for place in _fitting(paths, layout).values()))
    listed = ", ".join(subjects[:5]) + (", ..." if len(subjects) > 5 else "")
    message = (
        f"It is not clear whose the recordings in {directory} are, such as {paths[0]} and {other}. If the subjects "
        f'are {listed}, give --layout "{layout}". If all recordings are of one subject, give --layout "*".'
    )
    if "/" in paths[0] and re.match(r"\{subject\}[_ .]", layout):  # that would join Nguyen_An/ and Nguyen_Binh/
        return f'{message} If each folder is another person, give --layout "{{subject}}/*".'
    return message


def _format_group_error(directory: str, codes: Sequence[re.Match[str]]) -> str | None:
    """Return the refusal where sibling directories repeat subject codes, as in `ipsi/P01` and `contra/P01`."""
    paths = [code.string for code in codes]
    first = codes[0]
    separator = paths[0][first.end() : first.end() + 1]
    subject_pattern = f"{{subject}}{separator}*" if separator in "/_- " else "{subject}"
    directories, _, name_prefix = paths[0][: first.start()].rpartition("/")
    parents = "*/" * directories.count("/")
    same_layout, group_layout = (f"{parents}{group}/{name_prefix}{subject_pattern}" for group in ("*", "{group}"))
    subjects = [place.subject for place in _fitting(paths, same_layout).values()]
    if subjects != [code[0] for code in codes] or not 1 < len(set(subjects)) < len(subjects):
        return None
    return (
        f"It is not clear whose the recordings in {directory} are, because several directories hold the same subject "
        f'code, as in {paths[0]}. If each code is one subject, give --layout "{same_layout}". If each directory has '
        f'its own subjects, give --layout "{group_layout}". If all recordings are of one subject, give --layout "*".'
    )


def _likely_layout(path: str, other: str) -> str:
    """A pattern that takes the first real difference between two paths for the person."""
    pattern = ""
    pieces = _PIECE.findall(_stem(path))
    for (piece, separator), (others, other_separator) in zip(pieces, _PIECE.findall(_stem(other)), strict=False):
        if _strip_labels(piece) != _strip_labels(others):
            return f"{pattern}{{subject}}{separator}*" if separator else f"{pattern}{{subject}}"
        if (separator == "/") != (other_separator == "/"):  # as in anna/ and anna_b/
            return f"{pattern}{{subject}}/*"
        pattern += (piece if _strip_labels(piece) == key(piece) else "*") + separator
    _, separator = pieces[0]
    return f"{{subject}}{separator}*" if separator else "{subject}"
