"""From the `--decoder` that a user names to one that is ready to run on a person."""

import timeit
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from bci_models.base import UserError, log
from bci_models.families import STARTER
from bci_stream.decoder import lookup
from bci_stream.decoder.card import NOBODY, Decoder, Person
from bci_stream.dsp.events import HANDS, Start
from bci_stream.dsp.frames import STEP_S, TICK_S
from bci_stream.personal.learner import Settings
from bci_stream.personal.scorers import choose_detector
from bci_stream.personal.starter import starter_for
from bci_stream.session.continuous import Continuous
from bci_stream.session.use import Detector, Use

WINDOWS_HZ = (16, 8, 4, 2, 1)
BUSY_SHARE = 0.6


def is_starter(decoder: str | Path) -> bool:
    """Whether `--decoder` names the starter, or a file that `bci-offline starter` wrote. A folder of that name wins."""
    path = Path(decoder)
    return not path.is_dir() and (str(path) == STARTER.name or path.suffix == ".safetensors")


@dataclass(frozen=True)
class Loader:
    """How a session's decoders are opened and started. Each field is the option of that name."""

    device: str = "auto"
    weights: Path | None = None
    allow_seen: bool = False
    early: bool = False
    classes: tuple[str, ...] = ()
    personal: Settings | None = None
    continuous: bool = False
    false_per_minute: float | None = None
    windows_hz: float | None = None
    imagery_s: float | None = None
    cue_lead_s: float | None = None
    keep_up: bool = False
    """Whether the signal can't wait, so that a slow model must read fewer windows."""
    detector: Detector | None = None

    def __post_init__(self) -> None:
        if not self.continuous and (self.false_per_minute or self.windows_hz):
            raise UserError("--false-per-minute and --windows need --continuous.")
        if self.continuous and self.early:
            raise UserError("--early is for cued trials. Leave it out with --continuous.")
        if self.detector not in (None, *get_args(Detector)):
            raise UserError(f"detector must be 'starter' or 'model', not {self.detector!r}.")
        if self.windows_hz not in (None, *WINDOWS_HZ):
            raise UserError(f"--windows takes one of {', '.join(map(str, WINDOWS_HZ))}.")
        if self.false_per_minute is not None and not 0 < self.false_per_minute <= 10:
            raise UserError("--false-per-minute takes a number above 0, and at most 10.")

    def open(self, path: str | Path, person: Person = NOBODY) -> Use:
        """The decoder at `path` or, of a run, the one that has not seen that person."""
        decoder, folder = lookup.open_decoder(path, person, self.allow_seen)
        classes = decoder.card.classes
        if self.classes and set(self.classes) != set(classes):
            raise UserError(f"{folder} decodes {','.join(classes)}. Leave out --classes, or use --decoder starter.")
        return self.start(decoder, str(folder), person)

    def starter(self, path: str | Path, signal: Start, person: Person = NOBODY, classes: Sequence[str] = HANDS) -> Use:
        """The starter for a signal's electrodes, without that person in its cohort."""
        file = None if str(path) == STARTER.name else Path(path)
        decoder = starter_for(signal, self.classes or classes, person, file)
        return self.start(decoder, str(path), person)

    def start(self, decoder: Decoder, name: str, person: Person = NOBODY) -> Use:
        """Start a decoder that is open."""
        personal = self.personal
        if personal is None and (self.continuous or self.detector or decoder.card.architecture.family.reads_frames):
            personal = Settings()
        given = {"false_per_minute": self.false_per_minute, "imagery_s": self.imagery_s, "cue_lead_s": self.cue_lead_s}
        if personal:
            card = decoder.card
            detector = choose_detector(card.architecture.model, card.classes, self.detector or personal.detector)
            update = {name: value for name, value in given.items() if value}
            personal = personal.model_copy(update=update | {"detector": detector})
        use = Use.of(decoder.with_backbone_at(self.weights), name, self.device, self.early, personal, person)
        if personal and personal.detector == "model" and self.keep_up and not self.continuous:
            window_ticks = round(1 / (_sustainable_hz(use, round(1 / STEP_S)) * TICK_S))
            return replace(use, personal=personal.model_copy(update={"window_ticks": window_ticks}))
        if not self.continuous:
            return use
        windows_hz = self.windows_hz or (_sustainable_hz(use) if self.keep_up else WINDOWS_HZ[0])
        return replace(use, continuous=Continuous(ticks=round(1 / (windows_hz * TICK_S))))


def _sustainable_hz(use: Use, max_hz: int = WINDOWS_HZ[0]) -> float:
    """The most windows a second, up to `max_hz`, that leave the model idle for part of the time."""
    if use.engine is None:
        return max_hz
    engine = use.engine
    window = use.card.architecture.probe()[0]
    took_s = min(timeit.repeat(lambda: engine.features(window), number=1, repeat=3))
    windows_hz = next((rate for rate in WINDOWS_HZ if rate <= max_hz and rate * took_s < BUSY_SHARE), WINDOWS_HZ[-1])
    if windows_hz < max_hz:
        log.info("The model takes %.0f ms here, so it reads %d windows a second.", 1000 * took_s, windows_hz)
    return windows_hz
