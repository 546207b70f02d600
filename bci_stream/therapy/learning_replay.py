"""A replay in which the decoder learns as a patient's would. The patient's own record is not changed."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bci_models.base import log
from bci_models.families import STARTER
from bci_stream.decoder.card import Person
from bci_stream.dsp.events import HANDS
from bci_stream.personal.learner import Settings
from bci_stream.recordings.copies import person_of
from bci_stream.session.replay import ReplayPlan, prepare_replay
from bci_stream.session.runner import Runner
from bci_stream.therapy import learning
from bci_stream.therapy.history import DecoderHistory
from bci_stream.therapy.options import Options
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.record import Choices


def plan_for(
    patient: Patient,
    source: str,
    decoder: Path | None,
    *,
    classes: Sequence[str] | None = None,
    false_rate: float | None = None,
    other_hand_still: bool | None = None,
    allow_confounded: bool = False,
    **options: Any,
) -> ReplayPlan:
    """A replay with the patient's difficulty and, unless one is named, their decoder or else the starter.

    `options` are those of `prepare_replay`.
    """
    choices = patient.record.choices if patient.exists else Choices()
    history = patient.history(classes or (patient.classes if patient.exists else HANDS))
    index = history.index
    if decoder is None and index.current:
        decoder = history.folder / str(index.current)
    elif decoder is None:
        log.info("%s has no decoder yet, so the replay begins with the starter.", patient.id)
    settings = Settings(
        false_rate=false_rate or choices.false_rate,
        learning=not index.frozen,
        other_hand_still=choices.other_hand_still if other_hand_still is None else other_hand_still,
    )
    plan = prepare_replay(source, decoder or STARTER.name, classes=classes, personal=settings, **options)
    Options(allow_confounded=allow_confounded).check(plan.use.card)
    return plan


def learning_replay_of(plan: ReplayPlan, out: Path | None = None) -> Runner:
    """A replay that keeps its versions in its own folder: the one that it begins with, and the one that it ends in."""
    assert plan.use.decoder
    folder = plan.new_folder(out)
    history = DecoderHistory(folder / "decoders")
    number = history.add(plan.use.decoder, f"{plan.use.name}, as it was before this replay")
    runner = replace(plan, use=replace(plan.use, name=f"version {number}")).runner(folder)

    def keep() -> None:
        learning.keep(history, runner.learner, partial(_person_in, plan), runner.results.simulated)
        if runner.learner:
            log.info("%s", runner.learner.control.sentence)

    runner.at_end(keep)
    return runner


def _person_in(plan: ReplayPlan) -> Person:
    source = plan.details["source"]
    if plan.recordings:
        return person_of([source], plan.recordings, dense=False)
    return learning.person_in(Path(source))
