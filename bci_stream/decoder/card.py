"""A decoder on disk: `decoder.json` and `weights.safetensors`. No pickle, and no pretrained backbone."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from pydantic import Field, field_serializer, model_validator

from bci_models.base import Array, Tensors, UserError
from bci_models.catalog import RANDOM, Architecture, Stored
from bci_stream import storage
from bci_stream.decoder import fingerprints
from bci_stream.decoder.early import EarlyRule
from bci_stream.dsp.channels import is_electrode
from bci_stream.dsp.preprocessing import Preprocessing

CARD = "decoder.json"
WEIGHTS = "weights.safetensors"
_INPUT_SHAPE = ("channels", "n_samples")
_LEARNT = "personal."
HASH_LENGTH = 12
Verdict = Literal["motor", "confounded", "chance", "inconclusive"]


@dataclass(frozen=True)
class Person:
    """What someone, or a group, is recognised by: names such as `sim/ID05`, their files' hashes, and their EEG."""

    names: Sequence[str] = ()
    file_hashes: Sequence[str] = ()
    eeg: Array = field(default_factory=lambda: fingerprints.NONE)


NOBODY = Person()


class Markers(Stored):
    """The `--events` and `--cue-offset` that a decoder was trained with, and the electrodes that those files had."""

    events: str
    cue_offset_s: float
    cap: str

    @staticmethod
    def cap_of(channels: Sequence[str]) -> str:
        """The electrodes among those channels, in a form that can be compared."""
        return ",".join(sorted(filter(is_electrode, channels)))


class Card(Stored):
    """All that is known of a decoder but its weights.

    `seen` holds everyone who was used in training or to choose the epoch, as `dataset/subject`. `seen_files` holds the
    start of the hash of each of their recordings, which finds them under any other name. `seen_eeg` holds fingerprints
    of their signal, which find it in any other file.
    """

    format: Literal[1, 2] = 2
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    architecture: Architecture
    seen: tuple[str, ...]
    seen_files: tuple[str, ...] = ()
    markers: Markers | None = None
    simulated: bool
    random_weights: bool = False
    epoch: int | None = None
    early: EarlyRule | None = None
    verdict: Verdict | None = None
    weights_sha256: str = ""
    seen_eeg: str = Field(default="", pattern=fingerprints.PATTERN, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _share_input_shape(cls, stored: Any) -> Any:
        """The electrodes and the length are stored once, with the preprocessing. Format 1 repeats them."""
        with suppress(KeyError, TypeError):  # what is missing is reported by the validation that follows
            shape = {name: stored["preprocessing"][name] for name in _INPUT_SHAPE}
            return stored | {"architecture": stored["architecture"] | shape}
        return stored

    @field_serializer("architecture")
    def _without_input_shape(self, architecture: Architecture) -> dict[str, Any]:
        return architecture.model_dump(exclude=set(_INPUT_SHAPE))

    def has_seen(self, person: Person) -> bool:
        """Whether it was fitted on someone."""
        return (
            any(name in self.seen for name in person.names)
            or any(digest[:HASH_LENGTH] in self.seen_files for digest in person.file_hashes)
            or fingerprints.first_match(person.eeg, fingerprints.decode(self.seen_eeg)) is not None
        )

    def having_seen(self, person: Person) -> "Card":
        """The card of this decoder once it is fitted on someone more."""
        seen = {
            "seen": tuple(dict.fromkeys([*self.seen, *person.names])),
            "seen_files": tuple(sorted({*self.seen_files, *(digest[:HASH_LENGTH] for digest in person.file_hashes)})),
            "seen_eeg": fingerprints.encode(np.concatenate([fingerprints.decode(self.seen_eeg), person.eeg])),
        }
        return self.model_copy(update=seen)

    def without_looks(self) -> "Card":
        """The card by which to cut whole windows only, which is much faster."""
        return self.model_copy(update={"architecture": self.architecture.model_copy(update={"looks": ()})})

    def objection(self) -> str | None:
        """Why feedback from this decoder may reward something other than motor imagery."""
        if self.verdict == "confounded":
            return "its audit found that it is confounded"
        if self.verdict is None and self.preprocessing.broadband:
            return "it is broadband, so it may read gaze, and `bci-offline audit` has not been run on it"
        return None


@dataclass(frozen=True)
class Decoder:
    """A trained model with all that is needed to run it on EEG. `learnt` is what it has learnt of one person."""

    card: Card
    tensors: Tensors
    learnt: Tensors = field(default_factory=dict)

    def save(self, folder: Path) -> str:
        """Write it, and return the weights' hash. The card is written last, so a folder that has one is complete."""
        folder.mkdir(parents=True, exist_ok=True)
        weights = safetensors.numpy.save(self.tensors | {_LEARNT + name: each for name, each in self.learnt.items()})
        storage.write_whole(folder / WEIGHTS, weights)
        digest = hashlib.sha256(weights).hexdigest()
        storage.write_json(folder / CARD, self.card.model_copy(update={"format": 2, "weights_sha256": digest}))
        return digest

    @classmethod
    def load(cls, folder: str | Path) -> "Decoder":
        """Read a decoder, and check that its weights are its own."""
        folder = Path(folder)
        if not (folder / CARD).exists():
            raise UserError(f"{folder} holds no {CARD}. Give a decoder's folder, such as a run's final/.")
        card = storage.read_json(folder / CARD, Card)
        weights = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != card.weights_sha256:
            raise UserError(f"{folder / WEIGHTS} is damaged or is another decoder's. Restore it from a copy.")
        stored = safetensors.numpy.load(weights)
        tensors = {name: each for name, each in stored.items() if not name.startswith(_LEARNT)}
        learnt = {name.removeprefix(_LEARNT): each for name, each in stored.items() if name not in tensors}
        return cls(card, tensors, learnt)

    def with_backbone_at(self, weights: Path | None) -> "Decoder":
        """The same decoder, for a backbone that has moved. Its hash is still checked."""
        architecture = self.card.architecture
        if weights is None:
            return self
        if architecture.backbone is None or architecture.backbone.source == RANDOM:
            raise UserError("This decoder has no pretrained backbone. Leave out --weights.")
        backbone = architecture.backbone.model_copy(update={"source": str(weights.absolute())})
        architecture = architecture.model_copy(update={"backbone": backbone})
        return replace(self, card=self.card.model_copy(update={"architecture": architecture}))
