"""The families of REVE and LaBraM: a pretrained transformer, adapted with LoRA, under a new head."""

from __future__ import annotations

import dataclasses
import json
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bci_models.base import Array, Tensors, UserError, sha256
from bci_models.catalog import RANDOM, Architecture, Backbone, Recipe
from bci_models.families.neural import Network

if TYPE_CHECKING:
    from torch import Tensor, nn

    from bci_models.transformer import Transformer

MAX_LOOKS = 3


class Foundation(Network):
    """A pretrained transformer over patches. `hub` is its repository, and `config` its published sizes."""

    phrase = "the foundation model {name}"
    recipe = Recipe()
    pretrained = True
    drops_electrodes = True
    hub_files: tuple[str, ...] = ()
    """What is needed from the hub besides the weights."""

    def __init__(self, name: str, hub: str, config: dict[str, Any]) -> None:
        super().__init__(name)
        self.hub = hub
        self.config = config

    @abstractmethod
    def transformer(self, config: dict[str, Any]) -> Transformer:
        """The backbone at those sizes, without its weights."""

    def config_beside(self, file: Path) -> dict[str, Any]:
        """The sizes of the backbone whose weights are in that file."""
        return self.config

    def renamed(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """A checkpoint's tensors under the names of our modules."""
        return tensors

    def backbone(self, weights: str | None) -> Backbone:
        if weights == RANDOM:
            return Backbone(source=RANDOM, sha256=None, config=self.config)
        source = str(Path(weights).expanduser().absolute()) if weights else self.hub
        file = self._locate(source)
        revision = file.parent.name if source == self.hub else None
        return Backbone(source=source, sha256=sha256(file), config=self.config_beside(file), revision=revision)

    def load_backbone(self, architecture: Architecture) -> Transformer:
        import torch

        from bci_models import weights

        stored = architecture.backbone
        assert stored
        with torch.device("meta"):
            transformer = self.transformer(stored.config)
        shapes = {name: tensor.shape for name, tensor in transformer.state_dict().items()}
        if stored.source == RANDOM:
            tensors = weights.random_tensors(shapes)
        else:
            file = self._locate(stored.source, stored.revision)
            tensors = self.renamed(weights.read(file, stored.sha256))
            weights.require_shapes(tensors, shapes, f"{file} doesn't hold {self.name}'s tensors")
        transformer.load_state_dict({name: value.float() for name, value in tensors.items()}, assign=True)
        transformer.place(architecture)
        return transformer.requires_grad_(False).eval()

    def build(self, architecture: Architecture, backbone: Transformer | None) -> nn.Module:
        from bci_models import networks

        assert backbone
        return networks.classifier(architecture, backbone)

    def head_layer(self, architecture: Architecture) -> str:
        return "head.1"

    def samples_read(self, backbone: Backbone | None, window_samples: int) -> int:
        """Only whole patches are read."""
        return _patch_ends(backbone, super().samples_read(backbone, window_samples))[-1]

    def looks(self, backbone: Backbone | None, n_read: int) -> tuple[int, ...]:
        """The ends of the first patches."""
        return tuple(_patch_ends(backbone, n_read - 1)[:MAX_LOOKS])

    def _locate(self, source: str, revision: str | None = None) -> Path:
        from bci_models import weights

        if source == self.hub:
            return weights.download(source, self.hub_files, revision)
        return weights.find(Path(source))


class ReveFamily(Foundation):
    """REVE takes any electrode that has a position, and any number of patches."""

    reads_positions = True
    hub_files = ("config.json",)
    # El Ouahidi et al. (2025), appendix B: its datasets of motor imagery, and the benchmark's `erp` (Lee2019_ERP).
    pretraining_datasets = (
        *("alexmi", "bnci2014004", "bnci2015001", "bnci2015004", "cho2017", "dreyer2023", "lee2019", "liu2024"),
        *("ofner2017", "schirrmeister2017", "shin2017a", "weibo2014", "zhou2016", "highgamma", "erp"),
    )

    def transformer(self, config: dict[str, Any]) -> Transformer:
        from bci_models.reve import Reve, ReveConfig

        return Reve(ReveConfig(**config))

    def config_beside(self, file: Path) -> dict[str, Any]:
        from bci_models.reve import ReveConfig

        path = file.with_name("config.json")
        try:
            config = json.loads(path.read_bytes())
            return {field.name: config[field.name] for field in dataclasses.fields(ReveConfig)}
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is not REVE's config.json ({error!r}). Copy it from the hub.") from error

    def at_look(self, windows: Array, look: int | None) -> Array:
        return windows[..., :look]


class FlatReveFamily(ReveFamily):
    """REVE with its authors' head for motor imagery, which reads every token. So an early look is padded."""

    phrase = "the foundation model {name} (all tokens flattened, with a trained query token)"
    at_look = Foundation.at_look

    def transformer(self, config: dict[str, Any]) -> Transformer:
        from bci_models.reve import FlatReve, ReveConfig

        return FlatReve(ReveConfig(**config))

    def on_electrodes(self, architecture: Architecture, tensors: Tensors, kept: Sequence[int]) -> Tensors:
        width = tensors["head.0.query"].size
        columns = np.arange(tensors["head.0.norm.weight"].size)
        of_electrode = columns[width:].reshape(len(architecture.channels), -1)
        columns = np.append(columns[:width], of_electrode[kept])
        return tensors | {name: tensors[name].take(columns, -1) for name in ("head.0.norm.weight", "head.1.weight")}


class LabramFamily(Foundation):
    """LaBraM takes the electrodes in its own list."""

    # Jiang, Zhao and Lu (2024) list EEGMMIDB, from which the benchmark's `eyes` is cut, and BCI Competition IV's set 1.
    pretraining_datasets = ("eegmmidb", "eegmotormovementimagery", "physionetmi", "eyes", "bciciv1")

    def transformer(self, config: dict[str, Any]) -> Transformer:
        from bci_models.labram import Labram, LabramConfig

        return Labram(LabramConfig(**config))

    def renamed(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        from bci_models.labram import with_authors_names

        return with_authors_names(tensors)


def _patch_ends(backbone: Backbone | None, n_samples: int) -> range:
    """The sample at which each whole patch of a window ends."""
    assert backbone
    patch = backbone.config.get("patch_size", 200)
    stride = patch - backbone.config.get("patch_overlap", 0)
    return range(patch, n_samples + 1, stride)
