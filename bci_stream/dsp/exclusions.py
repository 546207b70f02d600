"""The stretches of time, and the electrodes, that are not to be used."""

from dataclasses import dataclass

from bci_stream.dsp.events import Reason

KEPT_S = 120.0


@dataclass(frozen=True)
class _Span:
    start_s: float
    end_s: float
    reason: Reason | None


class Exclusions:
    """What a session has been told to leave out. Times are on the signal's clock."""

    def __init__(self) -> None:
        self.dropped: tuple[str, ...] = ()
        self._spans: list[_Span] = []

    def add(self, start_s: float, end_s: float, reason: Reason | None = None) -> None:
        """Keep a stretch out of the baseline. With a reason, windows that touch it abstain too."""
        self._spans.append(_Span(start_s, end_s, reason))

    def touches(self, start_s: float, end_s: float) -> bool:
        """Whether any of that time is left out."""
        return bool(self._within(start_s, end_s))

    def reason(self, start_s: float, end_s: float) -> Reason | None:
        """Why a window over that time must abstain."""
        return next((span.reason for span in self._within(start_s, end_s) if span.reason), None)

    def forget_old(self, now_s: float) -> None:
        """Let go of stretches that no window can reach any more."""
        self._spans = [span for span in self._spans if span.end_s > now_s - KEPT_S]

    def new_recording(self) -> None:
        """A recording's marks end with it. A stimulator may still be on when a headset returns."""
        self._spans = [span for span in self._spans if span.reason == Reason.STIMULATION]

    def _within(self, start_s: float, end_s: float) -> list[_Span]:
        return [span for span in self._spans if span.start_s < end_s and start_s < span.end_s]
