"""From what a user asks for to a decoder's preprocessing and architecture."""

from collections.abc import Collection
from pathlib import Path
from typing import Literal

from pydantic import field_validator

from bci_models.base import UserError
from bci_models.catalog import MOTOR_BAND_HZ, MOTOR_WINDOW_S, RANDOM, RATE_HZ, Architecture, Mode, Stored
from bci_models.families import family_named
from bci_stream.decoder.card import Card
from bci_stream.dsp.channels import columns_of, motor_electrodes, parse_channels, positions_m
from bci_stream.dsp.events import HANDS, Start
from bci_stream.dsp.preprocessing import MAX_WINDOW_S, Band, Preprocessing, window_samples

MIN_WINDOW_S = 0.25


def check_model_name(model: object) -> object:
    """Refuse a model that is given as an object. A decoder must be able to name its model."""
    if not isinstance(model, str):
        raise UserError(
            f"A model is given by its name, not as a {type(model).__name__}. Write a function that returns your "
            "pipeline, and name it as 'module:function'. In a notebook, that is '__main__:function'."
        )
    return model


class Design(Stored):
    """What defines a decoder before it is trained. None means the model's or the dataset's own default."""

    model: str
    mode: Mode | None = None
    weights: str | None = None
    channels: str = "all"
    classes: tuple[str, ...] = HANDS
    window_s: tuple[float, float] | None = None
    band_hz: tuple[float, float] | None = None
    trials: Literal["accepted", "all"] = "accepted"
    aligned: bool = False
    early: bool = False
    asr: bool = False

    _is_name = field_validator("model", mode="before")(check_model_name)

    @field_validator("weights", "channels", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        """A program may give a `Path` for the weights, and a list for the channels."""
        if isinstance(value, list | tuple):
            return ",".join(map(str, value))
        return str(value) if isinstance(value, Path) else value

    def check(self) -> None:
        """Refuse what can be refused before any data is read."""
        if not family_named(self.model).pretrained and (self.mode or self.weights):
            raise UserError(f"{self.model} has no pretrained backbone. Leave out --mode and --weights.")
        if len(set(self.classes)) < max(2, len(self.classes)):
            raise UserError("--classes needs two or more different classes, such as left,right.")
        if self.window_s and not MIN_WINDOW_S <= self.window_s[1] - self.window_s[0] <= MAX_WINDOW_S:
            raise UserError(f"--window START END must span {MIN_WINDOW_S} to {MAX_WINDOW_S:g} s, as 0 4 does.")
        if self.band_hz and not 0 < self.band_hz[0] < self.band_hz[1] <= RATE_HZ / 2:
            raise UserError(f"--band LOW HIGH must rise from above 0 to at most {RATE_HZ // 2} Hz, as 8 30 does.")

    def card(self, signal: Start, dataset_band_hz: Band) -> Card:
        """The card of a decoder for signals like this one, which has seen nobody yet."""
        self.check()
        family = family_named(self.model)
        channels = parse_channels(self.channels, signal.channels)
        columns_of(channels, signal.channels, signal.recording)
        backbone = family.backbone(self.weights)
        window_s = self.window_s or family.window_s
        n_samples = family.samples_read(backbone, window_samples(window_s))
        preprocessing = Preprocessing(
            channels=channels,
            band_hz=self.band_hz or family.band_hz or dataset_band_hz,
            window_s=window_s,
            n_samples=n_samples,
            rate_hz=signal.rate_hz,
            mains_hz=signal.mains_hz,
            aligned=self.aligned or family.aligned,
            asr=self.asr,
            reference=signal.reference,
            scale_uv=40.0 if self.asr else 100.0,
        )
        has_looks = self.early or family.always_looks
        architecture = Architecture(
            model=self.model,
            channels=channels,
            n_samples=n_samples,
            n_classes=len(self.classes),
            mode=(self.mode or "lora") if backbone else None,
            backbone=backbone,
            positions_m=positions_m(channels) if family.reads_positions else None,
            looks=family.looks(backbone, preprocessing.n_read) if has_looks else (),
            code_sha256=family.code_sha256(),
            is_estimator=family.is_estimator,
        )
        return Card(
            classes=self.classes,
            preprocessing=preprocessing,
            architecture=architecture,
            seen=(),
            simulated=False,
            random_weights=self.weights == RANDOM,
        )


def motor_window_s(imagery_s: float) -> tuple[float, float]:
    """The usual window for motor rhythms, cut short if the imagery ends sooner."""
    return MOTOR_WINDOW_S[0], min(MOTOR_WINDOW_S[1], imagery_s)


def calibration_card(
    signal: Start, classes: tuple[str, ...] = HANDS, without: Collection[str] = (), imagery_s: float = 4.0
) -> Card:
    """The card of a `riemann` on a headset's electrodes over the motor cortex."""
    channels = motor_electrodes([name for name in dict.fromkeys(signal.channels) if name not in without])
    if not channels:
        raise UserError("No electrode is left to decode from. Mend one, and start again.")
    design = Design(model="riemann", channels=",".join(channels), classes=classes, window_s=motor_window_s(imagery_s))
    return design.card(signal, MOTOR_BAND_HZ)
