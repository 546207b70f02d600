"""The starter's training set: pairs of mean covariances, before and after a change of state, with their labels."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import Field

from bci_models.base import Array, Tensors, UserError
from bci_models.catalog import Stored
from bci_stream import storage
from bci_stream.decoder import fingerprints
from bci_stream.decoder.card import Person
from bci_stream.dsp.events import HANDS

SHIPPED = Path(__file__).with_name("starter.safetensors")
EYE_OPENING = "eye_opening"
LABELS = (*HANDS, EYE_OPENING)


class Member(Stored):
    """One person of a cohort: their name as `dataset/subject`, and the encoded fingerprints of their EEG."""

    name: str
    eeg: str = Field(pattern=fingerprints.PATTERN)

    def matches(self, person: Person) -> bool:
        """Whether this is `person`, by name or by their EEG."""
        return (
            self.name in person.names or fingerprints.first_match(person.eeg, fingerprints.decode(self.eeg)) is not None
        )


class About(Stored):
    """The metadata of a cohort's file. `credit` names the origin of the data."""

    format: Literal[1, 2] = 2
    credit: str
    simulated: bool
    electrodes: tuple[str, ...]
    members: tuple[Member, ...]


@dataclass(frozen=True, eq=False)
class Cohort:
    """Training examples. Each electrode's mirror image is among `about.electrodes` too.

    `covariances` is (examples, 2, bands, electrodes, electrodes): before and after the change. `labels` holds indices
    into `LABELS`, and `member_indices` indices into `about.members`.
    """

    about: About
    covariances: Array
    labels: Array
    member_indices: Array

    def save(self, path: Path) -> None:
        """Write it as one file. Cholesky factors stay positive definite in float16, which covariances do not."""
        scales = np.sqrt(np.einsum("...ii", self.covariances))[..., None]
        identity = np.eye(len(self.about.electrodes))
        factors = np.linalg.cholesky(self.covariances / scales[..., None] ** 2 + 1e-9 * identity)
        tensors = {
            "factors": np.ascontiguousarray(factors[..., *np.tril_indices(len(identity))], np.float16),
            "scales": scales.astype(np.float32),
            "labels": self.labels,
            "member_indices": self.member_indices,
        }
        about = self.about.model_copy(update={"format": 2})
        storage.write_whole(path, safetensors.numpy.save(tensors, {"about": about.model_dump_json()}))

    @classmethod
    def load(cls, path: Path) -> "Cohort":
        """Read a file of either format."""
        try:
            with safetensors.safe_open(path, "numpy") as file:
                about = About.model_validate_json(file.metadata()["about"])
            tensors = safetensors.numpy.load_file(path)
            return (_decode_format_1 if about.format == 1 else _decode_format_2)(about, tensors)
        except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise UserError(f"{path} is not a starter. Give a file that `bci-offline starter` wrote.") from error

    def find_other_members(self, person: Person) -> tuple[int, ...]:
        """Find the indices of the members who are not `person`."""
        indices = tuple(index for index, member in enumerate(self.about.members) if not member.matches(person))
        if not indices:
            raise UserError("This starter was fitted on this person alone. Use --decoder starter.")
        return indices


@cache
def load_shipped_cohort() -> Cohort:
    """Load the cohort that comes with the package."""
    return Cohort.load(SHIPPED)


def mirror_electrode(name: str) -> str:
    """Return the electrode at the same position on the other hemisphere, for one of `rhythms.ELECTRODES`."""
    return name.translate(str.maketrans("123456", "214365"))


def _decode_format_2(about: About, tensors: Tensors) -> Cohort:
    electrode_count = len(about.electrodes)
    factors = np.zeros((*tensors["factors"].shape[:-1], electrode_count, electrode_count), np.float32)
    factors[..., *np.tril_indices(electrode_count)] = tensors["factors"] * tensors["scales"]
    return Cohort(about, factors @ factors.swapaxes(-1, -2), tensors["labels"], tensors["member_indices"])


def _decode_format_1(about: About, tensors: Tensors) -> Cohort:
    """Format 1 has the upper triangles of each member's means for left, right and rest, with NaN for a missing hand."""
    upper = tensors["covariances"]
    electrode_count = len(about.electrodes)
    rows, columns = np.triu_indices(electrode_count)
    means = np.empty((*upper.shape[:-1], electrode_count, electrode_count))
    means[..., rows, columns] = means[..., columns, rows] = upper
    member_indices, labels = np.nonzero(np.isfinite(upper[:, : len(HANDS)]).all(axis=(2, 3)))
    pairs = np.stack([means[member_indices, -1], means[member_indices, labels]], axis=1)
    return Cohort(about, pairs, labels, member_indices)
