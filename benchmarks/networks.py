"""Decoders of full size on random weights, for timing."""

import torch

from bci_models.families import family_named
from bci_stream.decoder.card import Decoder
from bci_stream.decoder.design import Design
from bci_stream.dsp.channels import CHANNEL_SETS
from bci_stream.dsp.events import Start


def untrained(model, channels=CHANNEL_SETS["s22"]):
    """A decoder of that model as it is before its first step."""
    family = family_named(model)
    design = Design(model=model, weights="random" if family.pretrained else None)
    card = design.card(Start("timing", tuple(channels), 128, None), (0.1, None))
    torch.manual_seed(0)
    network = family.build(card.architecture, family.load_backbone(card.architecture))
    return Decoder(card, family.stored(card.architecture, network))
