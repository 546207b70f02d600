"""Between a patient's sessions: fitting their decoder again, on the paper's channel sets and windows."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from bci_models import adapting
from bci_models.base import Array, UserError, log
from bci_models.catalog import MOTOR_WINDOW_S
from bci_models.devices import choose_device
from bci_models.engines import softmax
from bci_models.families import STARTER
from bci_offline.narrowing import narrowed
from bci_offline.removals import PAPER_WINDOWS_S
from bci_stream.decoder.card import Card, Decoder
from bci_stream.decoder.scores import brier
from bci_stream.dsp.channels import CHANNEL_SETS
from bci_stream.dsp.cutter import Cutter
from bci_stream.dsp.events import HANDS, BadSpan, Cue, Event
from bci_stream.personal.learner import Settings
from bci_stream.personal.starter import starter_for
from bci_stream.session.core import Session
from bci_stream.session.recorded import RecordedSession, confirmed
from bci_stream.session.results import DECISIONS
from bci_stream.session.use import Use
from bci_stream.therapy import learning
from bci_stream.therapy.history import DecoderHistory
from bci_stream.therapy.patients import Patient

MIN_TRIALS = 30
RECENT_DAYS = 6
REWARD_S = 2.0
OF_THE_HEAD = "head.", "confusion", "sides"

Key = tuple[int, float]
"""A trial: its session's place in the patient's record, and its onset. The wall clock has no part in the order."""


class RecordedDay:
    """One of a patient's sessions. `logged` has the row of `decisions.csv` for each of its trials."""

    def __init__(self, number: int, folder: Path) -> None:
        self.number = number
        self.folder = folder
        self.session = RecordedSession(folder)
        with (folder / DECISIONS).open(encoding="utf-8-sig", newline="") as file:
            self.logged = {(number, float(row["onset_s"])): row for row in csv.DictReader(file)}

    def key(self, cue: Cue) -> Key:
        """The trial that a cue of this session begins."""
        return self.number, round(cue.onset_s, 6)

    def events(self) -> Iterator[Event]:
        """The signal and its cues. What the patient's brain made of a reward is marked as bad."""
        for event in confirmed(self.session.signal_events()):
            yield event
            row = self.logged.get(self.key(event), {}) if isinstance(event, Cue) else {}
            if isinstance(event, Cue) and row.get("rewarded") == "True":
                reward_s = event.time_s + float(row["decided_after_s"]) + 0.01
                yield BadSpan(reward_s, reward_s + REWARD_S)


@dataclass(frozen=True)
class Candidate:
    """A decoder that `calibrate` tries, and the class of each trial that it can read.

    `predict` gives probabilities for the later trials, having learnt only from earlier ones. `fit` learns from all.
    """

    card: Card
    labels: Mapping[Key, int]
    predict: Callable[[Sequence[Key]], Array]
    fit: Callable[[], Decoder]

    def __str__(self) -> str:
        settings = self.card.preprocessing
        if self.card.architecture.family.reads_frames:
            return f"the starter on {len(settings.channels)} electrodes"
        return f"{len(settings.channels)} electrodes at {settings.window_s[0]:g}-{settings.window_s[1]:g} s"


def calibrate(patient: Patient, classes: tuple[str, ...] = HANDS, broadband: bool = False, device: str = "auto") -> str:
    """Try each candidate on the last third of the trials, and return a sentence that says what came of it.

    The best is fitted on all the trials. It becomes the current version only if it did better than the patient's
    decoder had done, at the time, on those same trials.
    """
    history = patient.history(classes)
    device = choose_device(device)
    sessions = patient.own_sessions
    with patient.lock():
        if history.index.frozen:
            raise UserError(f"{patient.id}'s decoder is frozen. Run `bci-offline patient` with --unfreeze first.")
        learning.recover(patient, history, device)
        if not history.current:
            raise UserError(
                f"{patient.id} has no decoder for {','.join(classes)}. Run a session first, or give --classes."
            )
        decoder = history.decoder(history.current.number)
        days = _recent_days(sessions, decoder.card)
        candidates = _candidates(decoder, history, days, broadband, device) if days else []
        candidates = [each for each in candidates if len(each.labels) >= MIN_TRIALS]
        common = sorted(set.intersection(*(set(each.labels) for each in candidates))) if candidates else []
        if len(common) < MIN_TRIALS:
            raise UserError(f"{patient.id} has fewer than {MIN_TRIALS} clean trials. Run another session first.")
        return _choose(history, candidates, common[2 * len(common) // 3 :], days)


def _choose(
    history: DecoderHistory, candidates: Sequence[Candidate], later: Sequence[Key], days: list[RecordedDay]
) -> str:
    current = history.current
    assert current
    labels = np.array([candidates[0].labels[key] for key in later])
    to_beat = _score("At the time", _logged(days, later, candidates[0].card.classes), labels)
    scores = [_score(str(each), each.predict(later), labels) for each in candidates]
    if min(scores) >= to_beat:
        return f"Nothing did better than the patient's decoder had done, so version {current.number} stays."
    best = candidates[scores.index(min(scores))]
    decoder = best.fit()
    for day in days:
        decoder = replace(decoder, card=decoder.card.having_seen(learning.person_in(day.folder)))
    simulated = decoder.card.simulated or any(day.session.settings["simulated"] for day in days)
    decoder = replace(decoder, card=decoder.card.model_copy(update={"simulated": simulated}))
    base = current.base or (STARTER.name if best.card.architecture.family.reads_frames else "")
    number = history.add(decoder, f"fitted again on {len(best.labels)} trials, with {best}", base)
    return f"Version {number}, with {best}, is now the current one. --rollback {current.number} undoes that."


def _score(name: str, probabilities: Array, labels: Array) -> float:
    score = float(brier(probabilities, labels).mean())
    hits = (probabilities.argmax(axis=1) == labels).sum()
    log.info("%s: %d of %d later trials, Brier score %.3f", name, hits, len(labels), score)
    return score


def _logged(days: Sequence[RecordedDay], keys: Sequence[Key], classes: Sequence[str]) -> Array:
    """The probabilities that were given at the time. A trial without them counts as a guess."""
    rows = {key: row for day in days for key, row in day.logged.items()}
    guess = 1 / len(classes)
    return np.array([[float(rows.get(key, {}).get(f"p_{name}") or guess) for name in classes] for key in keys])


def _recent_days(sessions: Sequence[Path], card: Card) -> list[RecordedDay]:
    """The last sessions that hold cues and the decoder's electrodes, oldest first."""
    days: list[RecordedDay] = []
    for number, folder in reversed(list(enumerate(sessions))):
        try:
            day = RecordedDay(number, folder)
        except (UserError, OSError, KeyError, ValueError) as error:
            log.warning("Passing over the session in %s, which can't be read: %s", folder, error)
            continue
        if day.logged and all(set(card.preprocessing.channels) <= set(start.channels) for start in day.session.starts):
            days.insert(0, day)
        if len(days) == RECENT_DAYS:
            break
    return days


def _candidates(
    decoder: Decoder, history: DecoderHistory, days: list[RecordedDay], broadband: bool, device: str
) -> list[Candidate]:
    """A cohort's decoder is trained further. One that an earlier release calibrated also meets the starter."""
    card = decoder.card
    family = card.architecture.family
    own = card.preprocessing
    sets = [names for names in CHANNEL_SETS.values() if set(names) < set(own.channels)]
    candidates = []
    assert history.current
    base = history.current.base
    if family.reads_frames and base not in ("", STARTER.name):
        # A clinic's own starter is known only on the electrodes that the patient began with.
        candidates.append(_relearnt(history.decoder(history.beginning), days))
    elif family.reads_frames or not base:
        signal = days[-1].session.starts[0]
        starters = [starter_for(replace(signal, channels=names), card.classes) for names in [own.channels, *sets]]
        candidates += [_relearnt(each, days) for each in _distinct(starters)]
    if not family.reads_frames:
        # A longer window would reach into the reward.
        windows_s = [each for each in PAPER_WINDOWS_S if each[1] <= max(own.window_s[1], MOTOR_WINDOW_S[1])]
        choices = product([None, *sets] if family.drops_electrodes else [None], [None, *windows_s])
        decoders = [narrowed(decoder, *choice, motor=not broadband) for choice in choices]
        candidates += [_fine_tuned(each, days, device) for each in _distinct(decoders)]
    return candidates


def _distinct(decoders: Sequence[Decoder]) -> list[Decoder]:
    return list({each.card.preprocessing: each for each in decoders}.values())


def _relearnt(decoder: Decoder, days: Sequence[RecordedDay]) -> Candidate:
    """A starter that goes through the sessions as it would have done live, and so predicts before it learns."""
    classes = decoder.card.classes
    labels = {}
    probabilities = {}
    for day in days:
        recorded = day.session.entries("use")[0].get("personal") or {}
        settings = Settings(**recorded | {"learning": True})
        session = Session(Use.of(decoder, personal=settings))
        for decision in (decision for event in day.events() for decision in session.feed(event)):
            if decision.cue.label in classes and not decision.reason:
                labels[day.key(decision.cue)] = classes.index(decision.cue.label)
                probabilities[day.key(decision.cue)] = [decision.probabilities[name] for name in classes]
        assert session.learner
        decoder = session.learner.decoder()
    return Candidate(decoder.card, labels, lambda keys: np.array([probabilities[key] for key in keys]), lambda: decoder)


def _fine_tuned(decoder: Decoder, days: Sequence[RecordedDay], device: str) -> Candidate:
    """A decoder of which all that was trained is trained further, LoRA included."""
    card = decoder.card
    labels = {}
    windows = {}
    for day in days:
        cutter = Cutter(card.preprocessing)
        for trial in (trial for event in day.events() for trial in cutter.feed(event)):
            if trial.cue.label in card.classes and trial.clean_window is not None:
                labels[day.key(trial.cue)] = card.classes.index(trial.cue.label)
                windows[day.key(trial.cue)] = trial.clean_window

    def fitted(keys: Sequence[Key]) -> Decoder:
        epochs = np.array([windows[key] for key in keys]), np.array([labels[key] for key in keys])
        tensors = adapting.fine_tune(card.architecture, decoder.tensors, *epochs, device)
        # A broadband decoder may have learnt gaze since its audit.
        verdict = None if card.preprocessing.broadband and card.verdict != "confounded" else card.verdict
        # What the head had learnt was about the old features. What is known of attempts still holds.
        learnt = {name: value for name, value in decoder.learnt.items() if not name.startswith(OF_THE_HEAD)}
        return Decoder(card.model_copy(update={"verdict": verdict}), tensors, learnt)

    def predict(later: Sequence[Key]) -> Array:
        earlier = fitted([key for key in windows if key < later[0]])
        logits = adapting.predictor(card.architecture, earlier.tensors, device)
        return softmax(logits(np.array([windows[key] for key in later])))

    return Candidate(card, labels, predict, lambda: fitted(list(windows)))
