"""The timing and the trials of a therapy session, from a TOML file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from bci_models.base import UserError, log
from bci_models.catalog import Stored
from bci_stream import storage
from bci_stream.dsp.events import REST

PRESETS = Path(__file__).with_name("protocols")
MIN_BASELINE_S = 2.0
"""The clean signal between a washout and the next imagery: what the attempt detector needs, plus a margin."""
MIN_IMAGERY_S = 1.75
"""The shortest imagery that holds one whole frame after the evoked response to the cue."""
Seconds = Annotated[float, Field(gt=0, le=120)]
Bytes = Annotated[str, Field(max_length=200, pattern=r"^[\x00-\xff]*$")]
"""Text in which each character stands for one byte."""
Count = Annotated[int, Field(ge=1, le=1000)]


def preset_names() -> list[str]:
    """The protocols that come with the program."""
    return sorted(path.stem for path in PRESETS.glob("*.toml"))


class TriggerRules(Stored):
    """The length of a stimulation, and the limits on how often one is given."""

    duration_s: float = Field(gt=0, le=10)
    washout_s: float = Field(ge=0, le=120)
    refractory_s: Seconds
    expiry_s: float = Field(gt=0, le=2)
    cap: Count
    cap_hours: float = Field(ge=1, le=24)
    pause_timeout_s: float = Field(gt=0, le=600)

    @model_validator(mode="after")
    def _check_refractory_period(self) -> Self:
        if self.refractory_s < self.duration_s:
            raise ValueError(
                f"refractory_s ({self.refractory_s:g}) is less than duration_s ({self.duration_s:g}), "
                "so pulses would overlap"
            )
        return self

    @property
    def exclusion_s(self) -> float:
        """How long after a trigger the EEG is excluded from decoding."""
        return self.expiry_s + self.duration_s + self.washout_s


class SerialCommands(Stored):
    """What is written to a serial stimulator.

    In `pulse`, `{ms}` stands for the duration in milliseconds as digits, and `{ms_high}` and `{ms_low}` for its bytes.
    A trigger box gets only `code` and zero. Neither kind gets a command for `startup_s` after its port opens.
    """

    baud: int = Field(ge=1200, le=4_000_000)
    startup_s: float = Field(ge=0, le=30)
    code: int = Field(ge=1, le=255)
    pulse: Bytes
    stop: Bytes = Field(min_length=1)
    heartbeat: Bytes

    @field_validator("pulse")
    @classmethod
    def _holds_its_duration(cls, pulse: str) -> str:
        if "{ms}" not in pulse and not ("{ms_high}" in pulse and "{ms_low}" in pulse):
            raise ValueError("it must hold {ms}, or {ms_high} and {ms_low}, so that the device stops by itself")
        return pulse

    def pulse_of(self, duration_s: float) -> bytes:
        """The command for a pulse of that length."""
        ms = max(1, round(1000 * duration_s))  # some devices take 0 for "until told to stop"
        high, low = divmod(ms, 256)
        text = self.pulse.replace("{ms}", str(ms)).replace("{ms_high}", chr(high)).replace("{ms_low}", chr(low))
        return text.encode("latin-1")


class Protocol(Stored):
    """The timing and the trials of a session. `protocols/standard.toml` explains each key."""

    format: Literal[1]
    intro_s: float = Field(ge=0, le=120)
    practice_trials: int = Field(ge=0, le=20)
    rest_s: tuple[Seconds, Seconds]
    cue_s: Seconds
    imagery_s: float = Field(ge=MIN_IMAGERY_S, le=60)
    feedback_s: Seconds
    trials: int = Field(ge=2, le=1000)
    affected_share: float = Field(ge=0.3, le=0.7)
    rest_share: float = Field(ge=0, le=0.5)
    runs: Count
    self_paced: bool
    run_s: float = Field(gt=0, le=3600)
    sound: bool
    trigger: TriggerRules
    serial: SerialCommands

    @field_validator("rest_s")
    @classmethod
    def _check_rest_range(cls, rest_s: tuple[float, float]) -> tuple[float, float]:
        if rest_s[0] > rest_s[1]:
            raise ValueError(f"the minimum ({rest_s[0]:g}) is greater than the maximum ({rest_s[1]:g})")
        return rest_s

    @property
    def pulse_to_cue_s(self) -> float:
        """The minimum time from a trigger to the next cue, after which the pulse is over and a baseline will exist."""
        rules = self.trigger
        return max(rules.expiry_s + rules.duration_s, rules.exclusion_s + MIN_BASELINE_S - self.cue_s)

    @property
    def rest_extension_s(self) -> float:
        """How much the rest after a stimulated trial is lengthened to satisfy `pulse_to_cue_s`."""
        return max(0.0, self.pulse_to_cue_s - self.feedback_s - self.rest_s[0])

    @classmethod
    def named(cls, name: str = "standard") -> "Protocol":
        """A preset or a file. What it leaves out is as in `standard`."""
        standard = storage.read_toml(PRESETS / "standard.toml")
        path = storage.preset_or_file(name, PRESETS, "protocol")
        given = storage.read_toml(path)
        if not given:
            raise UserError(f"{path} is empty. Give the keys that differ from the standard protocol.")
        if given.pop("calibration_trials", None):
            log.warning("%s: calibration_trials has no effect, since no session needs a calibration run.", path)
        for table in "trigger", "serial":
            if isinstance(given.get(table), dict):
                given[table] = standard[table] | given[table]
        return storage.settings(path, cls, standard | given)

    def counts(self, classes: Sequence[str], affected: str) -> dict[str, int]:
        """How many cues of each class a run has."""
        n_rest = round(self.rest_share * self.trials)
        n_affected = min(round(self.affected_share * self.trials), self.trials - n_rest)
        counts = {affected: n_affected, REST: n_rest}
        other = next((label for label in classes if label not in counts), REST)
        counts[other] = counts.get(other, 0) + self.trials - n_affected - n_rest
        return counts

    def list_conflicts(self, affected: str, remaining_pulses: int, earliest_decision_s: float) -> list[str]:
        """Describe, for the therapist, where the cue timing and the trigger rules do not fit together.

        `earliest_decision_s` is the minimum time from the start of imagery to a trigger.
        """
        conflicts = []
        if round(self.rest_extension_s, 1):
            conflicts.append(f"The rest after a pulse is {self.rest_extension_s:.1f} s longer than the protocol says.")
        interval_s = self.feedback_s + self.rest_s[0] + self.rest_extension_s + self.cue_s + earliest_decision_s
        if interval_s < self.trigger.refractory_s:
            conflicts.append(
                f"Pulses must be {self.trigger.refractory_s:g} s apart, and rewards can be {interval_s:g} s apart, "
                "so some will get no pulse."
            )
        cue_count = self.runs * self.counts([affected], affected)[affected]
        if cue_count > remaining_pulses:
            conflicts.append(f"Cues for the affected hand: {cue_count}. Pulses left: {remaining_pulses}.")
        return conflicts
