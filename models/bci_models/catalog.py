"""How a model is built and trained, as plain data that needs no torch."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from bci_models.base import Array

if TYPE_CHECKING:
    from bci_models.families.interface import Family

RATE_HZ = 200
TRIAL_SAMPLES = 800
RANDOM = "random"
# Sensorimotor rhythms, once the response to the cue has passed.
MOTOR_BAND_HZ = (8.0, 30.0)
MOTOR_WINDOW_S = (0.5, 2.5)

Mode = Literal["lora", "head", "full"]


class Stored(BaseModel):
    """Settings that are saved as JSON. An unknown field is an error, since it would be ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Recipe(Stored):
    """AdamW with a linear warm-up and a cosine decay. A field that is not set keeps the model's own default.

    The values below are the paper's, and are the defaults of the pretrained models.
    """

    seed: int = Field(default=42, ge=0, lt=2**32)
    batch_size: int = Field(default=64, ge=1)
    epochs: int = Field(default=50, ge=1)
    learning_rate: float = Field(default=5e-4, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    warmup_epochs: int = Field(default=5, ge=0)

    def fill_unset(self, defaults: "Recipe") -> "Recipe":
        """Return this recipe with the value of `defaults` for each field that was not set."""
        return Recipe(**defaults.model_dump() | self.model_dump(exclude_unset=True))


class Backbone(Stored):
    """Where frozen weights come from: a hub repository, a path, or `random`. `revision` is the hub's commit."""

    source: str
    sha256: str | None
    config: dict[str, Any]
    revision: str | None = None


class Architecture(Stored):
    """All that is needed to build one model again."""

    model: str
    channels: tuple[str, ...]
    n_samples: int
    n_classes: int
    mode: Mode | None = None
    backbone: Backbone | None = None
    positions_m: tuple[tuple[float, float, float], ...] | None = None
    lora_rank: int = 8
    lora_alpha: int = 16
    looks: tuple[int, ...] = ()
    """The numbers of samples, short of the whole window, at which it can be read too."""
    code_sha256: str | None = None
    """The hash of a user's model. A run is not resumed once it has changed."""
    is_estimator: bool = False
    """Whether a user's factory gave a scikit-learn estimator, and not a network."""

    @property
    def family(self) -> "Family":
        """The kind of model that this is."""
        from bci_models.families import family_of  # the families import this module

        return family_of(self)

    @property
    def sizes(self) -> tuple[int, int, int]:
        """The numbers of channels, samples and classes."""
        return len(self.channels), self.n_samples, self.n_classes

    def probe(self) -> Array:
        """A batch of one window of noise, always the same, to check and warm up a model with."""
        shape = (1, len(self.channels), self.n_samples)
        return 0.3 * np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
