"""The labels that go with a decoder's scores because of its audit or its backbone."""

import os

from bci_models.families import FAMILIES
from bci_stream.decoder.card import Card, Verdict

CONFOUNDED = "CONFOUNDED"
PRETRAINING_DATA = "BACKBONE PRETRAINED ON THIS DATASET"


def list_model_caveats(model: str, random_weights: bool, verdict: Verdict | None, *locations: str) -> list[str]:
    """Return the labels for a score of `model` on a dataset. `locations` are its names, paths or symlinks."""
    names = [*locations, *map(os.path.realpath, filter(os.path.exists, locations))]
    family = None if random_weights else FAMILIES.get(model)
    is_pretraining_data = family is not None and any(map(family.was_pretrained_on, names))
    labels = {CONFOUNDED: verdict == "confounded", PRETRAINING_DATA: is_pretraining_data}
    return [label for label, applies in labels.items() if applies]


def list_decoder_caveats(card: Card, dataset: str) -> list[str]:
    """Return `list_model_caveats` for the decoder of `card`."""
    return list_model_caveats(card.architecture.model, card.random_weights, card.verdict, dataset)
