"""Choosing the decoder that a patient's session begins with: their own, a cohort's, or the starter."""

from dataclasses import replace
from pathlib import Path

from bci_models.base import UserError
from bci_models.families import STARTER
from bci_stream.decoder.card import Decoder
from bci_stream.decoder.lookup import open_decoder
from bci_stream.decoder.pseudo_online import IDLE
from bci_stream.dsp.events import HANDS, REST, Start
from bci_stream.personal.learner import Settings
from bci_stream.session.loading import Loader, is_starter
from bci_stream.session.use import Use
from bci_stream.therapy import learning
from bci_stream.therapy.history import NEW_STARTER
from bci_stream.therapy.options import Options
from bci_stream.therapy.patients import Patient


class DecoderChoice:
    """The version that a session goes on from. Hold the patient's lock.

    `use` is None while the session waits for the headset, because a new starter is made for its electrodes.
    `problems` are sentences for the therapist.
    """

    def __init__(self, patient: Patient, options: Options, cue_lead_s: float) -> None:
        self._options = options
        self._cue_lead_s = cue_lead_s
        self._starter = Path(options.decoder or STARTER.name)
        self.cohort = None if is_starter(self._starter) else _rename_idle_class(open_decoder(self._starter)[0])
        self.classes = _classes(patient, options, self.cohort)
        self.history = patient.history(self.classes)
        self.problems: list[str] = []
        self.use: Use | None = None
        learning.recover(patient, self.history, options.device, options.weights)
        if self._go_on():
            self.problems += learning.fall_back(self.history)
            self.use = self._start()

    def use_on(self, signal: Start) -> Use:
        """The decoder, once the headset is known."""
        if self.use is None:
            starter = Loader(classes=self.classes).starter(self._starter, signal).decoder
            assert starter
            origin = f"{NEW_STARTER} {len(starter.card.preprocessing.channels)} electrodes"
            self.history.add(starter, origin, self._starter.name)
            self.use = self._start()
        return self.use

    def _go_on(self) -> bool:
        """Make the version to go on from the current one. False if the session is to begin with a new starter."""
        options = self._options
        if self.cohort:
            options.check(self.cohort.card)
            cohort = self.cohort.with_backbone_at(options.weights)
            self.history.start_from(cohort, str(options.decoder), afresh=options.recalibrate)
            return True
        if options.recalibrate:
            return False
        return self.history.return_to(self._starter.name) if options.decoder else self.history.current is not None

    def _start(self) -> Use:
        """The current version, checked and warmed up. A fresh start learns, even for a patient who is frozen."""
        options = self._options
        index = self.history.index
        assert index.current
        decoder = self.history.decoder(index.current)
        options.check(decoder.card)
        settings = Settings(
            false_rate=options.false_rate,
            imagery_s=options.protocol.imagery_s,
            cue_lead_s=self._cue_lead_s,
            detector=options.detector,
            other_hand_still=options.other_hand_still,
            learning=options.recalibrate or not index.frozen,
        )
        loader = Loader(
            options.device,
            options.weights if decoder.card.architecture.backbone else None,
            early=options.early,
            personal=settings,
            continuous=options.self_paced,
            false_per_minute=options.false_per_minute,
            windows_hz=options.windows_hz,
            keep_up=True,
        )
        return loader.start(decoder, f"version {index.current}")


def _rename_idle_class(decoder: Decoder) -> Decoder:
    """Return `decoder` with its idle class named rest, which a protocol can cue."""
    if REST in decoder.card.classes:
        return decoder
    classes = tuple(REST if name == IDLE else name for name in decoder.card.classes)
    return replace(decoder, card=decoder.card.model_copy(update={"classes": classes}))


def _classes(patient: Patient, options: Options, cohort: Decoder | None) -> tuple[str, ...]:
    classes = options.classes or (cohort.card.classes if cohort else patient.classes)
    if not set(classes) <= {*HANDS, REST} or len(set(classes)) < max(2, len(classes)):
        raise UserError(
            f"A patient's session takes two or more of the classes left, right and rest, not {','.join(classes)}."
        )
    side = patient.record.affected_side
    if side not in classes:
        raise UserError(f"{patient.id}'s affected hand is the {side}. Give --classes {side},rest.")
    if cohort and set(cohort.card.classes) != set(classes):
        raise UserError(
            f"That decoder has the classes {','.join(cohort.card.classes)}. Give those as --classes, or use "
            "--decoder starter."
        )
    return classes
