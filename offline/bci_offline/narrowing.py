"""A trained decoder on fewer electrodes, on another window, or on the motor rhythms alone."""

from collections.abc import Sequence
from dataclasses import replace

from bci_models import adapting
from bci_models.catalog import MOTOR_BAND_HZ, MOTOR_WINDOW_S
from bci_stream.decoder.card import Decoder
from bci_stream.dsp.channels import motor_electrodes
from bci_stream.dsp.preprocessing import window_samples

SHORTEST_S = 0.25


def narrowed(
    decoder: Decoder,
    channels: Sequence[str] | None = None,
    window_s: tuple[float, float] | None = None,
    motor: bool = True,
) -> Decoder:
    """The decoder on fewer electrodes or another window. `motor` keeps it from gaze and from the cue's own response."""
    card = decoder.card
    family = card.architecture.family
    old = card.preprocessing
    if channels is None:
        channels = motor_electrodes(old.channels) if motor and family.drops_electrodes else old.channels
    window_s = window_s or old.window_s
    band_hz = old.band_hz
    if motor:
        window_s = max(window_s[0], MOTOR_WINDOW_S[0]), max(window_s[1], MOTOR_WINDOW_S[0] + SHORTEST_S)
        band_hz = MOTOR_BAND_HZ if old.broadband else band_hz
    n_samples = window_samples(window_s) if family.any_length else old.n_samples
    changes = {"channels": tuple(channels), "band_hz": band_hz, "window_s": window_s, "n_samples": n_samples}
    new = old.model_copy(update=changes)
    if new == old:
        return decoder
    architecture, tensors = adapting.on_channels(card.architecture, decoder.tensors, channels)
    looks = family.looks(architecture.backbone, new.n_read) if architecture.looks else ()
    architecture = architecture.model_copy(update={"n_samples": n_samples, "looks": looks})
    card = card.model_copy(update={"preprocessing": new, "architecture": architecture})
    if (new.band_hz, new.window_s) != (old.band_hz, old.window_s):
        card = card.model_copy(update={"early": None, "verdict": None})
    return replace(decoder, card=card, tensors=tensors)
