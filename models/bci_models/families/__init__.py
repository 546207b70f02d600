"""Every model that `--model` can name. Each is a `Family`, and no other code asks which one it has."""

import re

from bci_models.base import UserError
from bci_models.catalog import Architecture
from bci_models.families.csp import SpatialPatterns
from bci_models.families.foundation import FlatReveFamily, LabramFamily, ReveFamily
from bci_models.families.interface import Family
from bci_models.families.neural import SmallNetwork
from bci_models.families.own import OwnEstimator, OwnNetwork, own_family
from bci_models.families.starter import Starter
from bci_models.families.tangent import TangentSpace

_OWN = re.compile(r"\w[\w.]*:\w+")
_REVE = {"depth": 22, "head_dim": 64, "mlp_dim_ratio": 2.66, "patch_size": 200, "patch_overlap": 20}
_REVE_BASE = _REVE | {"embed_dim": 512, "heads": 8, "freqs": 4}
_REVE_LARGE = _REVE | {"embed_dim": 1216, "heads": 19, "freqs": 5}
_FAMILIES = (
    ReveFamily("reve-base", "brain-bzh/reve-base", _REVE_BASE),
    ReveFamily("reve-large", "brain-bzh/reve-large", _REVE_LARGE),
    FlatReveFamily("reve-base-flat", "brain-bzh/reve-base", _REVE_BASE),
    FlatReveFamily("reve-large-flat", "brain-bzh/reve-large", _REVE_LARGE),
    LabramFamily("labram-base", "braindecode/labram-pretrained", {"embed_dim": 200, "depth": 12, "heads": 10}),
    SmallNetwork("eegnet", "bci_models.eegnet:Eegnet", head_layer="rest.11", electrode_axes={"spatial.weight": 1}),
    SmallNetwork("eegnetv1", "bci_models.eegnet:EegnetV1", head_layer="18", electrode_axes={"0.weight": 1}),
    SmallNetwork(
        "eeginception",
        "bci_models.eeginception:EegInception",
        head_layer="16",
        electrode_axes={f"1.{branch}.4.weight": 2 for branch in range(3)},
    ),
    TangentSpace("riemann"),
    SpatialPatterns("csp"),
)
FAMILIES: dict[str, Family] = {family.name: family for family in _FAMILIES}
STARTER = Starter("starter")


def family_named(name: str) -> Family:
    """The family of one of our models, or of a user's `module:factory`, which this imports and calls."""
    if _OWN.fullmatch(name):
        return own_family(name)
    if name == STARTER.name:
        return STARTER
    if name not in FAMILIES:
        raise UserError(f"There is no model {name!r}. Choose one of {', '.join(FAMILIES)}, or module:factory.")
    return FAMILIES[name]


def family_of(architecture: Architecture) -> Family:
    """The family of a model that has been designed already. No code of the user's is run to find it."""
    if not _OWN.fullmatch(architecture.model):
        return family_named(architecture.model)
    if architecture.is_estimator:
        return OwnEstimator(architecture.model)
    return OwnNetwork(architecture.model)
