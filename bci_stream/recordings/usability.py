"""How much of a recording is fit to decode, and why, if none of it is."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence

from bci_models.base import UserError
from bci_models.catalog import MOTOR_BAND_HZ, MOTOR_WINDOW_S
from bci_stream.dsp.buffer import BLOCK_S
from bci_stream.dsp.cutter import Cutter
from bci_stream.dsp.events import Reason, Start, Trial
from bci_stream.dsp.preprocessing import Preprocessing, window_samples
from bci_stream.recordings.recording import Recording

_OUTSIDE = (
    "Their windows lie outside the signal. Check that the markers are on the same clock as the EEG, and check --rate "
    "and --cue-offset. If the trials are shorter than the window, train with a shorter --window."
)
_CAUSES = {
    Reason.LOST_SAMPLES: (
        "Samples are missing in their windows, or the windows cross a break. If the sampling rate is not the one that "
        "is stated, give it with --rate. If the file holds short epochs, train with a --window inside them."
    ),
    Reason.CLOCK_JUMP: "The timestamps step back. Stamp both the EEG and the markers with LSL's local_clock.",
    Reason.MARKED_BAD: "The file marks them as bad. If that is a mistake, remove those marks.",
    Reason.NO_SIGNAL: _OUTSIDE,
    Reason.INCOMPLETE: _OUTSIDE,
}
_TOO_LARGE = (
    "The signal is far larger than EEG on most electrodes. Check the cap and its reference. If the numbers are not in "
    "the stated unit, give --units. If they are the amplifier's raw counts, give the size of one count from its "
    "manual, such as --units 0.02235uV for an OpenBCI Cyton."
)
_NO_SIGNAL = "Most electrodes have no signal. Check the cap. If the numbers are not in the stated unit, give --units."


def usual_preprocessing(start: Start) -> Preprocessing:
    """The windows by which a signal is judged where there is no decoder: those of `riemann`, on all electrodes."""
    return Preprocessing(
        channels=start.electrodes,
        band_hz=MOTOR_BAND_HZ,
        window_s=MOTOR_WINDOW_S,
        n_samples=window_samples(MOTOR_WINDOW_S),
        rate_hz=start.rate_hz,
    )


def trials_of(
    recordings: Iterable[Recording], preprocessing: Preprocessing, classes: Collection[str]
) -> Iterator[Trial]:
    """One person's trials, as a session would cut them. The files are read only as far as trials are asked for."""
    cutter = Cutter(preprocessing)
    for recording in recordings:
        for event in recording.events(classes, round(BLOCK_S * recording.start.rate_hz), preprocessing.inputs()):
            yield from cutter.feed(event)


def require_usable(source: str, trials: Iterable[Trial], channels: Sequence[str]) -> None:
    """Refuse a source in which every cue would abstain. It stops at the first trial that is usable."""
    problem = why_none_is_usable(trials, channels)
    if problem:
        raise UserError(f"{source} has no usable trial. {problem}")


def why_none_is_usable(trials: Iterable[Trial], channels: Sequence[str]) -> str:
    """The likely cause and its fix, if every one of the trials of these channels would abstain. Otherwise nothing."""
    reasons = Counter[Reason]()
    faulty = Counter[str]()
    for trial in trials:
        if trial.look:
            continue
        reason = trial.reason_to_abstain
        if reason is None:
            return ""
        reasons[reason] += 1
        faulty.update(trial.bad_channels)
    if not reasons:
        return ""
    counts = ", ".join(f"{count} as {reason}" for reason, count in reasons.most_common())
    often = [name for name in channels if faulty[name] > reasons.total() / 4]
    return f"All {reasons.total()} would abstain: {counts}. {_cause(reasons.most_common(1)[0][0], often, channels)}"


def _cause(reason: Reason, faulty: Sequence[str], channels: Sequence[str]) -> str:
    if reason in _CAUSES:
        return _CAUSES[reason]
    if 2 * len(faulty) >= len(channels):
        if reason == Reason.DETACHED:
            return "Most electrodes carry only mains interference. Check that the cap is worn, and check its ground."
        return _TOO_LARGE if reason in (Reason.ARTEFACT, Reason.RAILED) else _NO_SIGNAL
    if faulty:
        return f"The fault is on {', '.join(faulty)}. Mend those electrodes, or train with --channels without them."
    return "docs/live.md says what each reason means."
