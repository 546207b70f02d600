"""What a user can say about a source of EEG, where the source doesn't say it itself."""

from typing import Annotated, Literal

from pydantic import Field, ValidationError

from bci_models.base import UserError
from bci_models.catalog import Stored

Headset = Literal["emotiv", "unicorn", "openbci", "biosemi32", "biosemi64"]
NO_MARKERS = "none"
# These choose among files. They are stored only where they are given, which is never for a patient or a session.
_ForFiles = Annotated[str | None, Field(exclude_if=lambda value: value is None)]


class Setup(Stored):
    """The user's description of a stream or of files.

    Each field is the command-line option of that name, and None means: find out. A `mains_hz` of 0 is no notch.
    """

    stream: str | None = None
    markers: str | None = None
    headset: Headset | None = None
    channel_names: str | None = None
    units: str | None = None
    mains_hz: Literal[0, 50, 60] | None = None
    reference: str | None = None
    events: str | None = None
    cue_offset_s: float = Field(default=0.0, ge=-10, le=60)
    rate_hz: float | None = Field(default=None, gt=0)
    layout: _ForFiles = None
    task: _ForFiles = None
    sessions: _ForFiles = None
    runs: _ForFiles = None
    names_are_remembered: bool = Field(default=False, exclude=True)
    """Whether `channel_names` comes from an earlier session, which may have had another headset. It is no option."""
    stored_subjects: tuple[tuple[str, str], ...] = Field(default=(), exclude=True)
    """The paths that an earlier run read, each with its subject. It is no option."""

    @staticmethod
    def option(field: str) -> str:
        """The command-line option that sets a field."""
        return "--" + field.removesuffix("_hz").removesuffix("_s").replace("_", "-")

    def overridden_by(self, other: "Setup") -> "Setup":
        """This remembered setup, with the fields that were set in `other` in place of its own."""
        given = other.model_dump(exclude_unset=True)
        remembered = bool(self.channel_names) and "channel_names" not in given
        return self.model_copy(update=given | {"names_are_remembered": remembered})

    def confirmed(self) -> "Setup":
        """This setup, after the user has said that its remembered electrode names are right."""
        return self.model_copy(update={"names_are_remembered": False})

    @classmethod
    def given(cls, **options: object) -> "Setup":
        """The setup of a command line, where None is an option that was left out."""
        try:
            return cls.model_validate({name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            problem = error.errors()[0]
            raise UserError(f"{cls.option(str(problem['loc'][0]))}: {problem['msg']}.") from error
