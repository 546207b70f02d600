"""Cutting the epochs of a cohort by the path that a live session runs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

from bci_models.base import UserError, log
from bci_models.families import family_named
from bci_stream.decoder.card import Card, Markers
from bci_stream.decoder.design import MIN_WINDOW_S, Design
from bci_stream.decoder.epochs import Epochs, looks_to_cut
from bci_stream.decoder.pseudo_online import IDLE
from bci_stream.dsp.cutter import Cutter
from bci_stream.dsp.events import Trial
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.copies import Copies
from bci_stream.recordings.files import readable
from bci_stream.recordings.idle import with_idle_cues
from bci_stream.recordings.recording import Dataset, Recording, events_hint
from bci_stream.recordings.usability import require_usable, why_none_is_usable

Observer = Callable[[str, list[Recording]], object]
"""Is shown each subject's recordings while they are open."""


def cut_epochs(
    dataset: Dataset,
    subjects: Sequence[str],
    design: Design | Card,
    observer: Observer | None = None,
    setup: Setup | None = None,
) -> Epochs:
    """The epochs of some subjects, for a new design or for the card of an existing decoder.

    A new decoder goes without the electrodes that are dead for everyone, and stores the events of the `setup`.
    """
    _require_classes(dataset, design.classes)
    cutting = None
    read = []
    for subject, recordings in readable(dataset, subjects):
        read.append(subject)
        cutting = cutting or _Cutting(_card_for(design, recordings[0], dataset, setup))
        recordings = [with_idle_cues(recording, cutting.card, dataset) for recording in recordings]
        if observer:
            observer(subject, recordings)
        cutting.add(subject, recordings)
    if cutting is None:
        raise UserError(f"No subject of {dataset.name} is left to fit on. Add more to the data folder.")
    lacking = cutting.lacking_class(dataset.name)
    if lacking and isinstance(design, Design):
        raise UserError(lacking)
    if lacking:
        log.warning("%s", lacking)
    dead = cutting.dead_for_everyone()
    if dead and isinstance(design, Design):
        log.warning("Dead or marked bad in every recording, and so left out of the decoder: %s.", ", ".join(dead))
        alive = [name for name in cutting.card.preprocessing.channels if name not in dead]
        epochs = cut_epochs(dataset, read, design.model_copy(update={"channels": ",".join(alive)}), setup=setup)
        return replace(epochs, bad_channels=cutting.bad_channels())  # so that the report names them too
    epochs = cutting.epochs(dataset.name, accepted_only=isinstance(design, Card) or design.trials == "accepted")
    for subject, channels in epochs.bad_channels.items():
        log.warning("Dead or marked bad for %s, and so worked around: %s.", subject, ", ".join(channels))
    without_trials = sorted(set(read) - set(epochs.subjects))
    if without_trials:
        log.warning("Left out for having no usable trial: %s.", ", ".join(without_trials))
    return epochs


def setup_as_trained(card: Card, setup: Setup, read: Callable[[Setup], Sequence[Recording]]) -> Setup:
    """The setup with the decoder's own `--events`, if none are given and the files are like those it was trained on.

    Those have the same electrodes, and hold those markers. `read` gives the files under a setup.
    """
    markers = card.markers
    if markers is None or setup.events:
        return setup
    offset_s = setup.cue_offset_s if "cue_offset_s" in setup.model_fields_set else markers.cue_offset_s
    as_trained = setup.model_copy(update={"events": markers.events, "cue_offset_s": offset_s})
    alike = [each for each in read(as_trained) if Markers.cap_of(each.start.channels) == markers.cap]
    if not set(card.classes) - {IDLE} <= {cue.label for recording in alike for cue in recording.cues}:
        return setup
    log.info("These files are like those that the decoder was trained on, so --events %s applies.", markers.events)
    return as_trained


def _card_for(design: Design | Card, first: Recording, dataset: Dataset, setup: Setup | None) -> Card:
    card = design if isinstance(design, Card) else _within_imagery(design, dataset).card(first.start, dataset.band_hz)
    end_s = card.preprocessing.window_s[1]
    if dataset.imagery_s and end_s > dataset.imagery_s + 0.01:
        log.warning(
            "The window ends at %g s, but %s's imagery lasts only %g s.", end_s, dataset.name, dataset.imagery_s
        )
    if isinstance(design, Card) or not (setup and setup.events):
        return card
    markers = Markers(events=setup.events, cue_offset_s=setup.cue_offset_s, cap=Markers.cap_of(first.start.channels))
    return card.model_copy(update={"markers": markers})


def _within_imagery(design: Design, dataset: Dataset) -> Design:
    """The design, with its model's usual window cut short if the dataset's imagery ends sooner."""
    start_s, end_s = family_named(design.model).window_s
    if design.window_s or not dataset.imagery_s or end_s <= dataset.imagery_s:
        return design
    if dataset.imagery_s - start_s < MIN_WINDOW_S:
        start_s = 0.0
    log.info("%s's imagery lasts %g s, so the window ends there.", dataset.name, dataset.imagery_s)
    return design.model_copy(update={"window_s": (start_s, dataset.imagery_s)})


def _require_classes(dataset: Dataset, classes: Sequence[str]) -> None:
    for name in classes:
        if dataset.classes and name not in (*dataset.classes, IDLE):
            raise UserError(f"{dataset.name} has no class {name!r}. Choose from {', '.join(dataset.classes)}.")


class _Cutting:
    """Collects trials, and what is known of their recordings, one subject at a time."""

    def __init__(self, card: Card) -> None:
        self.card = card
        self._copies = Copies()
        self._trials: list[tuple[str, Trial]] = []
        self._simulated = card.simulated
        self._hashes: dict[str, str] = {}
        self._file_hashes: dict[str, str] = {}
        self._sessions: dict[str, str] = {}
        self._unmapped = Counter[str]()
        self._without_cues: list[str] = []
        self._n_copied = 0

    def add(self, subject: str, recordings: Sequence[Recording]) -> None:
        settings = self.card.preprocessing
        cutter = Cutter(settings, looks_to_cut(self.card), checks="whole")
        for recording in filter(self._is_original, recordings):
            self._simulated |= recording.simulated
            self._file_hashes[recording.name] = recording.fingerprint
            self._sessions[recording.name] = recording.session
            self._unmapped.update(recording.unmapped)
            for name, digest in recording.hashes.items():
                self._hashes[f"{subject}: {recording.name}: {name}"] = digest
            read = settings.inputs(recording.reference)
            for event in recording.events(self.card.classes, recording.raw.n_times, read):
                self._trials += [(subject, trial) for trial in cutter.feed(event)]

    def lacking_class(self, dataset: str) -> str | None:
        """If some classes are cued and one never is, the message that says so."""
        cued = {trial.cue.label for _, trial in self._trials}
        lacking = [name for name in self.card.classes if name not in cued]
        if not (cued and lacking):
            return None
        if lacking == [IDLE]:
            return f"No pause between {dataset}'s trials holds a window for {IDLE}. Train with a shorter --window."
        return f"{dataset} has no cue of {lacking[0]}. {events_hint(self._unmapped)}"

    def dead_for_everyone(self) -> tuple[str, ...]:
        """The decoder's electrodes that were worked around in every trial that has no fault."""
        missing = [set(trial.worked_around) for _, trial in self._trials if not trial.reason]
        return self._in_order(set.intersection(*missing)) if missing else ()

    def epochs(self, dataset: str, accepted_only: bool) -> Epochs:
        classes = " or ".join(self.card.classes)
        if not self._trials:
            raise UserError(f"{dataset} has no cue of {classes}. {events_hint(self._unmapped)}")
        self._check_usable(dataset)
        if self._without_cues:
            log.warning("No cue of %s is in: %s.", classes, ", ".join(self._without_cues))
        card = self.card.model_copy(update={"simulated": self._simulated})
        epochs = Epochs.gather(card, dataset, self._trials, accepted_only)
        if self._n_copied:
            epochs.left_out["in a copy of another recording"] = self._n_copied
        return replace(
            epochs,
            table=epochs.table.assign(session=epochs.table["recording"].map(self._sessions)),
            data_sha256=self._hashes,
            file_hashes=self._file_hashes,
            fingerprints=self._copies.fingerprints,
            bad_channels=self.bad_channels(),
        )

    def _check_usable(self, dataset: str) -> None:
        channels = self.card.preprocessing.channels
        require_usable(dataset, (trial for _, trial in self._trials), channels)
        for subject, pairs in groupby(self._trials, key=lambda pair: pair[0]):
            problem = why_none_is_usable((trial for _, trial in pairs), channels)
            if problem:
                log.warning("%s has no trial that a session would use. %s", subject, problem)

    def bad_channels(self) -> dict[str, tuple[str, ...]]:
        """The electrodes that were worked around, by subject."""
        missing = defaultdict[str, set[str]](set)
        for subject, trial in self._trials:
            if trial.worked_around:
                missing[subject].update(trial.worked_around)
        return {subject: self._in_order(names) for subject, names in missing.items()}

    def _in_order(self, names: set[str]) -> tuple[str, ...]:
        return tuple(name for name in self.card.preprocessing.channels if name in names)

    def _is_original(self, recording: Recording) -> bool:
        """A copy would be trained on and tested on."""
        n_cues = sum(cue.label in self.card.classes for cue in recording.cues)
        if not n_cues:
            self._without_cues.append(recording.name)
            return True
        original = self._copies.original_of(recording)
        if original:
            log.warning("%s is a copy of %s, wholly or in part, and is left out.", recording.name, original)
            self._n_copied += n_cues
        return not original
