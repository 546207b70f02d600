"""The words of both windows, in English or from a words file.

A words file has the patient's few words at its top. Its `[therapist]` table gives each English text of the
therapist's window its translation, with the same `{names}` in braces for the values that are filled in.
"""

import re
from pathlib import Path
from typing import Self

from pydantic import Field, field_validator

from bci_models.catalog import Stored
from bci_stream import storage
from bci_stream.therapy import patients

_FOLDER = Path(__file__).parent
LANGUAGES = {"en": "English", "vi": "Tiếng Việt (mô hình AI dịch, model-translated)"}
_FILES = {"en": _FOLDER / "words.toml", "vi": _FOLDER / "words.vi.toml"}
_NAME = re.compile(r"\{(\w+)\}")
_SENTENCE_GAP = re.compile(r"(?<=[.?]) ")
_VALUE = r"((?:(?![.?] ).)+?)"
"""The pattern of a value in a sentence. It never runs on into the next sentence."""


class Words(Stored):
    """What a words file holds."""

    left: str
    right: str
    rest: str
    hit: str
    wait: str
    done: str
    practice: str
    therapist: dict[str, str] = Field(default_factory=dict)

    @field_validator("therapist")
    @classmethod
    def _keeps_every_value(cls, table: dict[str, str]) -> dict[str, str]:
        for english, translated in table.items():
            if set(_NAME.findall(english)) != set(_NAME.findall(translated)):
                raise ValueError(f"the translation of {english!r} needs the same names in braces")
        return table

    @classmethod
    def load(cls, own: Path | None = None, language: str = "en") -> Self:
        """The words of a language that is shipped, with those of a user's own file in their place."""
        words = cls.model_validate(storage.read_toml(_FILES.get(language, _FILES["en"])))
        if own is None:
            return words
        given = storage.settings(own, cls, words.model_dump() | storage.read_toml(own))
        return given.model_copy(update={"therapist": words.therapist | given.therapist})

    def name_of(self, label: str) -> str:
        """The patient's word for a class."""
        return {"left": self.left, "right": self.right, "rest": self.rest}.get(label, label)


def remembered_language() -> str:
    """The language of the therapist's window on this computer. Each patient's own is in their record."""
    path = _language_file()
    language = path.read_text(encoding="utf-8", errors="replace").strip() if path.exists() else ""
    return language if language in LANGUAGES else "en"


def remember_language(language: str) -> None:
    """Store the language of the therapist's window."""
    _language_file().parent.mkdir(parents=True, exist_ok=True)
    storage.write_whole(_language_file(), language)


def _language_file() -> Path:
    return patients.root().with_name("language.txt")


_translations: dict[str, str] = {}
_patterns: dict[str, re.Pattern[str]] = {}


def speak(words: Words) -> None:
    """Have the therapist's window use these words from now on."""
    _translations.clear()
    _translations.update(words.therapist)
    _patterns.clear()
    for english in sorted(words.therapist, key=len, reverse=True):
        if english.endswith((".", "?")) and _NAME.search(english):
            parts = _NAME.split(english)[::2]
            _patterns[english] = re.compile(_VALUE.join(map(re.escape, parts)))


def tr(english: str, **values: object) -> str:
    """A text of the therapist's window in the chosen language, with its values filled in."""
    text = _translations.get(english) or english
    return _NAME.sub(lambda match: str(values.get(match[1], match[0])), text)


def retell(text: str) -> str:
    """Finished English from the rest of the program, translated as far as the words file knows its sentences."""
    sentences = _SENTENCE_GAP.split(text)
    for count in range(len(sentences), 0, -1):
        known = _known(" ".join(sentences[:count]))
        if known:
            return f"{known} {retell(' '.join(sentences[count:]))}".strip()
    return "; ".join(_translations.get(label, label) for label in text.split("; "))  # a caveat is a list of labels


def _known(text: str) -> str | None:
    """The translation of a text that the words file has as it is, or with names in braces for its values."""
    if text in _translations:
        return _translations[text]
    for english, pattern in _patterns.items():
        match = pattern.fullmatch(text)
        if match:
            values = [_translations.get(value, value) for value in match.groups()]
            return tr(english, **dict(zip(_NAME.findall(english), values, strict=True)))
    return None


def class_name(label: str) -> str:
    """The therapist's word for a class, or for a side."""
    return {"left": tr("left"), "right": tr("right"), "rest": tr("rest")}.get(label, label)


def clock(seconds: float) -> str:
    """A time into a recording, as minutes and seconds."""
    minutes, rest_s = divmod(round(seconds), 60)
    return f"{minutes}:{rest_s:02d}"
