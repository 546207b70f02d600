"""What goes into the signal path, and the trials that come out."""

from dataclasses import dataclass
from enum import StrEnum

from bci_models.base import Array
from bci_stream.dsp.channels import is_electrode

AVERAGE = "average"
HANDS = ("left", "right")
REST = "rest"


class Reason(StrEnum):
    """Why a cue got no class."""

    LOST_SAMPLES = "lost_samples"
    CLOCK_JUMP = "clock_jump"
    NAN = "nan"
    FLAT = "flat"
    RAILED = "railed"
    DETACHED = "detached"
    ARTEFACT = "artefact"
    MARKED_BAD = "marked_bad"
    NO_BASELINE = "no_baseline"
    NO_SIGNAL = "no_signal"
    INCOMPLETE = "incomplete"
    STALLED = "stalled"
    DISCONNECTED = "disconnected"
    LATE = "late"
    STIMULATION = "stimulation"
    PAUSED = "paused"
    STOPPED = "stopped"
    NO_DECODER = "no_decoder"


@dataclass(frozen=True)
class Start:
    """The start of a recording, or of a connection to a headset.

    The mean of the `reference` channels is subtracted, unless the decoder has a reference of its own. `average` stands
    for the decoder's electrodes. `bad_channels` are those that the recording's file marks as bad. Recordings of the
    same `session` share one fitting of the cap, so what is known of the signal carries over between them.
    `is_continuation` says that the same outlet goes on after a delay, and that no sample was lost.
    """

    recording: str
    channels: tuple[str, ...]
    rate_hz: float
    mains_hz: float | None
    reference: tuple[str, ...] = ()
    bad_channels: tuple[str, ...] = ()
    session: str = ""
    is_continuation: bool = False

    @property
    def electrodes(self) -> tuple[str, ...]:
        """The channels that are electrodes, each once."""
        return tuple(dict.fromkeys(filter(is_electrode, self.channels)))


@dataclass(frozen=True)
class Chunk:
    """The next samples of a signal. `samples_uv` is (samples, channels).

    `stamps_s` is on the signal's own clock, and `arrived_s` on `time.perf_counter`'s. `skipped` marks the samples that
    are known to follow a loss or a pause.
    """

    samples_uv: Array
    stamps_s: Array
    arrived_s: float = 0.0
    skipped: Array | None = None

    def part(self, start: int, stop: int) -> "Chunk":
        """Some of its samples."""
        skipped = None if self.skipped is None else self.skipped[start:stop]
        return Chunk(self.samples_uv[start:stop], self.stamps_s[start:stop], self.arrived_s, skipped)


@dataclass(frozen=True)
class Cue:
    """A request for imagery, which starts at `time_s` on the signal's clock and `onset_s` into the recording.

    `accepted` is the dataset's own verdict on the trial. A `veto` makes the outcome an abstention.
    """

    time_s: float
    onset_s: float
    label: str
    accepted: bool = True
    number: int = 0
    veto: Reason | None = None


@dataclass(frozen=True)
class Interrupt:
    """An interruption: every waiting cue abstains, and the signal goes on."""

    reason: Reason


@dataclass(frozen=True)
class End:
    """The end of the signal. Waiting cues abstain, and so do those that come before the next `Start`."""

    reason: Reason = Reason.INCOMPLETE


@dataclass(frozen=True)
class Stimulation:
    """A stretch of the signal's time in which a stimulator may be on, or its artefact fading."""

    start_s: float
    end_s: float


@dataclass(frozen=True)
class BadSpan:
    """A stretch of the signal's time that its file marks as bad. It comes before its samples."""

    start_s: float
    end_s: float


@dataclass(frozen=True)
class Dropped:
    """The electrodes to do without from now on. One that is no longer listed is used again."""

    channels: tuple[str, ...]


@dataclass(frozen=True)
class Difficulty:
    """The share of resting trials that may pass as attempts from now on."""

    false_rate: float


@dataclass(frozen=True)
class OtherHandStill:
    """Whether the therapist has `confirmed`, from now on, that the hand which is not cued does not move."""

    confirmed: bool


@dataclass(frozen=True)
class Unconfirmed:
    """From here on the EEG may be another person's. The session goes on, but no stored decoder may learn from it."""


Event = (
    Start | Chunk | Cue | Interrupt | End | Stimulation | BadSpan | Dropped | Difficulty | OtherHandStill | Unconfirmed
)


@dataclass(frozen=True)
class Trial:
    """A cue with its (channels, samples) model input, a reason to abstain, or both.

    `bad_channels` names the electrodes that gave the reason, and `worked_around` those that were done without.
    `arrived_s` and `last_stamp_s` belong to the last sample that was needed. A trial with a `look` holds only
    that many samples of signal, and the whole trial follows.
    """

    recording: str
    cue: Cue
    window: Array | None = None
    reason: Reason | None = None
    bad_channels: tuple[str, ...] = ()
    decided_after_s: float | None = None
    arrived_s: float | None = None
    last_stamp_s: float | None = None
    look: int | None = None
    worked_around: tuple[str, ...] = ()

    @property
    def reason_to_abstain(self) -> Reason | None:
        """The cue's veto, or else the signal's reason. It is None for a trial that is usable."""
        return self.cue.veto or self.reason

    @property
    def clean_window(self) -> Array | None:
        """The window, unless there is a reason to abstain."""
        return None if self.reason_to_abstain else self.window
