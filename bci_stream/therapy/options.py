"""How a patient's session is to be run."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bci_models.base import UserError
from bci_stream.decoder.card import Card
from bci_stream.session.runner import DEADLINE_S
from bci_stream.session.use import Detector
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.protocol import Protocol
from bci_stream.therapy.record import Choices


@dataclass(frozen=True)
class Options:
    """The settings of a patient's session. Each field is the option of `bci-live` with that name."""

    decoder: Path | None = None
    protocol: Protocol = field(default_factory=Protocol.named)
    classes: tuple[str, ...] | None = None
    early: bool = False
    publish: bool = False
    arm: bool = False
    arm_self_paced: bool = False
    continuous: bool = False
    false_per_minute: float | None = None
    windows_hz: float | None = None
    stimulator: str | None = None
    false_rate: float = Choices().false_rate
    detector: Detector | None = None
    other_hand_still: bool = False
    allow_confounded: bool = False
    recalibrate: bool = False
    deadline_s: float = DEADLINE_S
    duration_s: float | None = None
    device: str = "auto"
    weights: Path | None = None
    out: Path | None = None

    def __post_init__(self) -> None:
        if self.arm and self.self_paced:
            raise UserError("A self-paced session stimulates without a cue. To allow that, give --arm-self-paced.")
        if self.arm_self_paced and not self.self_paced:
            raise UserError("--arm-self-paced needs --protocol self-paced. For cued trials, give --arm.")

    @property
    def self_paced(self) -> bool:
        """Whether attempts are found without cues."""
        return self.continuous or self.protocol.self_paced

    @property
    def arms(self) -> bool:
        """Whether the session is to begin with its triggers armed."""
        return self.arm or self.arm_self_paced

    @classmethod
    def of(cls, patient: Patient, **given: Any) -> "Options":
        """The options that are given, and for the others the patient's remembered choices."""
        choices = patient.record.choices
        remembered: dict[str, Any] = {
            "decoder": Path(choices.decoder) if choices.decoder else None,
            "stimulator": choices.stimulator,
            "false_rate": choices.false_rate,
            "other_hand_still": choices.other_hand_still,
        }
        if "protocol" not in given:
            remembered["protocol"] = Protocol.named(choices.protocol)
        return cls(**remembered | given)

    def check(self, card: Card) -> None:
        """Refuse a decoder whose feedback may reward something other than imagery."""
        objection = card.objection()
        if objection and not self.allow_confounded:
            raise UserError(
                f"This decoder is not for a patient's feedback: {objection}. Train one with --band 8 30, or pass "
                "--allow-confounded."
            )
