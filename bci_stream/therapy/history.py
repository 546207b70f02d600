"""The versions of one patient's decoder for one set of classes. No version is ever changed or deleted."""

import re
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import model_validator

from bci_models.base import UserError, log
from bci_models.catalog import Stored
from bci_stream import storage
from bci_stream.decoder.card import CARD, HASH_LENGTH, Decoder, Verdict

HISTORY = "history.json"
NEW_STARTER = "the starter, on"


class Version(Stored):
    """One numbered decoder of a patient.

    `base` names the decoder that it descends from: `starter`, or the hash of a cohort's. `verdict` replaces the one in
    its card, if that base has been audited since.
    """

    number: int
    created: str
    origin: str
    base: str = ""
    verdict: Verdict | None = None


class Index(Stored):
    """What `history.json` holds. `unfinished` is the id of a session that began to learn, and has left no version."""

    format: Literal[2] = 2
    versions: tuple[Version, ...] = ()
    current: int | None = None
    frozen: bool = False
    unfinished: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: object) -> object:
        if isinstance(stored, dict) and stored.get("format") == 1:
            return _FirstIndex.model_validate(stored).migrated()
        return stored


class _FirstVersion(Stored):
    number: int
    created: str
    origin: str
    result: str = ""
    verdict: Verdict | None = None


class _FirstIndex(Stored):
    format: Literal[1]
    versions: tuple[_FirstVersion, ...] = ()
    current: int | None = None
    frozen: bool = False
    challenger: object = None
    challenger_after: object = None
    detector: object = None

    def migrated(self) -> dict[str, object]:
        """Format 1 told a version's descent only in the words of its origin."""
        versions: dict[str, Version] = {}
        for old in self.versions:
            cohort = re.match(r"cohort decoder (\w+)", old.origin)
            base = cohort[1] if cohort else ""
            parent = re.match(r"version (\d+)", old.origin)
            if parent and parent[1] in versions:
                base = versions[parent[1]].base
            origin = "; ".join(filter(None, [old.origin, old.result]))
            fields = old.model_dump(exclude={"result"}) | {"origin": origin, "base": base}
            versions[str(old.number)] = Version.model_validate(fields)
        return {"versions": tuple(versions.values()), "current": self.current, "frozen": self.frozen}


class DecoderHistory:
    """The folder of a patient's versions. Hold the patient's lock while changing it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @property
    def index(self) -> Index:
        """The list of versions, as it is on disk now. Versions that an older copy of it lacks are added."""
        path = self.folder / HISTORY
        if not path.exists() and self._stored_numbers():
            raise UserError(
                f"{path} is missing, so it is not known which version is in use. Restore it from a copy, or choose "
                f"one from 1 to {max(self._stored_numbers())} with `bci-offline patient ID --rollback VERSION`."
            )
        return self._mended_index()

    @property
    def current(self) -> Version | None:
        """The version that the next session starts from."""
        index = self.index
        return None if index.current is None else self._version(index, index.current)

    @property
    def beginning(self) -> int:
        """The number of the new starter that the current version descends from."""
        current = self.current
        assert current
        related = [each for each in self.index.versions if each.base == current.base and each.number <= current.number]
        return max(each.number for each in related if each.origin.startswith(NEW_STARTER))

    def decoder(self, number: int) -> Decoder:
        """That version, with its latest verdict."""
        decoder = Decoder.load(self.folder / str(number))
        verdict = self._version(self.index, number).verdict or decoder.card.verdict
        return replace(decoder, card=decoder.card.model_copy(update={"verdict": verdict}))

    def add(self, decoder: Decoder, origin: str, base: str | None = None) -> int:
        """Store a new current version, and return its number. It has the last one's base, unless one is given."""
        index = self.index
        if base is None:
            base = self.current.base if self.current else ""
        number = 1 + max((version.number for version in index.versions), default=0)
        while (self.folder / str(number)).exists():  # it has lost its card, but its weights may still be wanted
            number += 1
        self._write(index)  # so that a first version is never without its index
        decoder.save(self.folder / str(number))
        version = Version(number=number, created=_stamp(datetime.now()), origin=origin, base=base)
        self._write(index, versions=(*index.versions, version), current=number, unfinished=None)
        return number

    def make_current(self, number: int) -> None:
        """Go on from that version. What an unfinished session has learnt since is given up."""
        index = self._mended_index()
        self._version(index, number)
        self._write(index, current=number, unfinished=None)

    def freeze(self, frozen: bool) -> None:
        """Stop learning, or resume it."""
        self._write(self.index, frozen=frozen)

    def expect(self, session_id: str | None) -> None:
        """Note that a session has begun to learn, so that what it learns can be recovered if it is killed."""
        self._write(self.index, unfinished=session_id)

    def return_to(self, base: str) -> bool:
        """Go on from the latest version with that base, unless the current one has it. False if there is none."""
        numbers = [version.number for version in self.index.versions if version.base == base]
        if numbers and self.index.current not in numbers:
            self.make_current(numbers[-1])
        return bool(numbers)

    def start_from(self, cohort: Decoder, name: str, afresh: bool = False) -> None:
        """Go on from a cohort's decoder. What has been learnt from it before is kept, unless `afresh`."""
        base = cohort.card.weights_sha256[:HASH_LENGTH]
        origin = f"cohort decoder {base}"
        if afresh or not self.return_to(base):
            self.add(cohort, f"{origin} from {name}", base)
        index = self.index
        versions = []
        for version in index.versions:
            # It may have been audited since. A clean audit says nothing of versions that have learnt more.
            applies = version.base == base and (
                cohort.card.verdict == "confounded" or version.origin.startswith(origin)
            )
            versions.append(version.model_copy(update={"verdict": cohort.card.verdict}) if applies else version)
        self._write(index, versions=tuple(versions))

    def describe(self) -> list[str]:
        """A sentence for each version."""
        index = self.index
        sentences = []
        for version in index.versions:
            role = ""
            if version.number == index.current:
                role = " (current, frozen)" if index.frozen else " (current)"
            sentences.append(f"Version {version.number}{role}, {version.created[:10]}: {version.origin}.")
        return sentences

    def _mended_index(self) -> Index:
        path = self.folder / HISTORY
        index = storage.read_json(path, Index) if path.exists() else Index()
        versions = {version.number: version for version in index.versions}
        for number in sorted(self._stored_numbers() - versions.keys()):
            log.warning(
                "%s does not list version %d. That version is kept, and --rollback can choose it.", path, number
            )
            created = datetime.fromtimestamp((self.folder / str(number) / CARD).stat().st_mtime)
            versions[number] = Version(number=number, created=_stamp(created), origin=f"found without its {HISTORY}")
        return index.model_copy(update={"versions": tuple(versions[number] for number in sorted(versions))})

    def _stored_numbers(self) -> set[int]:
        return {int(path.parent.name) for path in self.folder.glob(f"*/{CARD}") if path.parent.name.isdecimal()}

    def _version(self, index: Index, number: int) -> Version:
        for version in index.versions:
            if version.number == number:
                return version
        raise UserError(f"There is no version {number}. Choose from 1 to {len(index.versions)}.")

    def _write(self, index: Index, **changes: object) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        storage.write_json(self.folder / HISTORY, index.model_copy(update=changes))


def _stamp(time: datetime) -> str:
    return time.astimezone().isoformat(timespec="seconds")
