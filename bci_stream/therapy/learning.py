"""Keeping what a session has learnt, also when it was killed, and choosing the version that the next starts from."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from bci_models.base import UserError, log
from bci_stream.decoder.card import Person
from bci_stream.decoder.fingerprints import fingerprints_of
from bci_stream.personal.learner import Learner
from bci_stream.session.core import Session
from bci_stream.session.recorded import RecordedSession, confirmed
from bci_stream.session.replay import prepare_replay
from bci_stream.therapy.history import DecoderHistory
from bci_stream.therapy.patients import Patient


def person_in(folder: Path) -> Person:
    """How a decoder that has learnt from a recorded session knows it again, also after an export."""
    session = RecordedSession(folder)
    return Person([session.person], eeg=fingerprints_of(session.signal_events()))


def keep(history: DecoderHistory, learner: Learner | None, person: Callable[[], Person], simulated: bool) -> None:
    """End a session in a new version, unless it was frozen or had no clean trial. `person` says whose EEG it was."""
    current = history.index.current
    assert current
    n_before = int(np.sum(history.decoder(current).learnt.get("confusion", 0)))
    if learner is None or not learner.settings.learning or learner.control.n_trials == n_before:
        history.expect(None)
        return
    n_trials = learner.control.n_trials - n_before
    decoder = learner.decoder()
    card = decoder.card.having_seen(person()).model_copy(update={"simulated": simulated or decoder.card.simulated})
    trials = "1 trial" if n_trials == 1 else f"{n_trials} trials"
    number = history.add(replace(decoder, card=card), f"version {current} after learning from {trials}")
    log.info("What was learnt from %s is kept as version %d.", trials, number)


def recover(patient: Patient, history: DecoderHistory, device: str = "auto", weights: Path | None = None) -> None:
    """If the last session left no version, learn it again from its recording. Hold the patient's lock."""
    session_id = history.index.unfinished
    if session_id is None:
        return
    log.info("The last session was cut short. What it had learnt is being recovered from its recording.")
    try:
        folder = patient.session_with(session_id)
        plan = prepare_replay(folder, device=device, weights=weights)
    except UserError as error:
        log.warning("It can't be recovered, so the version before it is used: %s", error)
        history.expect(None)
        return
    session = Session(plan.use)
    for event in confirmed(plan.events):
        session.feed(event)
    keep(history, session.learner, lambda: person_in(folder), plan.simulated)


def fall_back(history: DecoderHistory) -> list[str]:
    """If the current version is damaged, go on from the last sound one before it. Returns what to tell of that."""
    current = history.current
    assert current
    earlier = [each.number for each in history.index.versions if each.base == current.base]
    for number in sorted((number for number in earlier if number <= current.number), reverse=True):
        try:
            history.decoder(number)
        except (UserError, OSError):
            continue
        if number == current.number:
            return []
        history.make_current(number)
        return [f"Version {current.number} of the decoder is damaged, so version {number} is used."]
    raise UserError(
        f"Version {current.number} in {history.folder} can't be read, and nor can an earlier one. Restore them from a "
        "copy, or start afresh with --recalibrate."
    )
