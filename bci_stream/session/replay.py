"""Preparing the replay of a subject's recordings, or of a recorded session, with the right decoder."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from bci_models.base import UserError, log, sha256
from bci_stream import storage
from bci_stream.decoder import lookup
from bci_stream.decoder.card import Decoder, Person
from bci_stream.decoder.fingerprints import fingerprints_of
from bci_stream.dsp.buffer import BLOCK_S
from bci_stream.dsp.emg import select_arm_channels
from bci_stream.dsp.events import HANDS, REST, Event, Start
from bci_stream.dsp.montage import Montage
from bci_stream.dsp.setup import Setup
from bci_stream.personal.learner import Settings
from bci_stream.personal.rhythms import ELECTRODES
from bci_stream.recordings import datasets, usability
from bci_stream.recordings.cohort import cut_epochs, setup_as_trained
from bci_stream.recordings.copies import drop_training_recordings, person_of
from bci_stream.recordings.files import Files
from bci_stream.recordings.memory import Memory
from bci_stream.recordings.recording import Dataset, Recording, events_hint
from bci_stream.session.continuous import LATE_WINDOW, Continuous
from bci_stream.session.loading import Loader, is_starter
from bci_stream.session.recorded import Entry, RecordedSession, is_session
from bci_stream.session.results import Details
from bci_stream.session.runner import Runner
from bci_stream.session.use import Detector, Use
from bci_stream.source.played import Played

FITTED = "decoder"
"""The name, and the folder, of a decoder that was fitted for one replay."""


@dataclass(frozen=True)
class ReplayPlan:
    """What to replay, with its decoder warmed up. A recorded session has no `recordings`."""

    label: str
    use: Use
    events: Iterable[Event | Use]
    duration_s: float
    simulated: bool
    details: Details
    recordings: Sequence[Recording] = ()

    def new_folder(self, out: Path | None) -> Path:
        """Make the folder for the replay's results."""
        return storage.new_folder(out, f"replay-{self.label}")

    def runner(self, folder: Path) -> Runner:
        """A runner that plays the events, and writes its results into that folder."""
        source = Played(self.label, self.events, self.duration_s)
        return Runner(source, self.use, folder, simulated=self.simulated, details=self.details)


def open_replay(
    source: datasets.Data, decoder: str | Path | None = None, *, out: str | Path | None = None, **options: Any
) -> Runner:
    """A replay that is ready to run. `options` are those of `prepare_replay`."""
    out = Path(out) if out else None
    storage.require_unused(out)
    return replay_of(prepare_replay(source, decoder, **options), out)


def replay_of(plan: ReplayPlan, out: Path | None = None) -> Runner:
    """Make the replay's folder, and its runner."""
    folder = plan.new_folder(out)
    if plan.use.name == FITTED and plan.use.decoder:
        plan.use.decoder.save(folder / FITTED)
    return plan.runner(folder)


def prepare_replay(
    source: datasets.Data,
    decoder: str | Path | None = None,
    *,
    data: str | Path = datasets.DATA,
    setup: Setup | None = None,
    device: str = "auto",
    weights: str | Path | None = None,
    allow_seen: bool = False,
    early: bool = False,
    classes: Sequence[str] | None = None,
    personal: Settings | None = None,
    continuous: bool = False,
    false_per_minute: float | None = None,
    windows_hz: float | None = None,
    detector: Detector | None = None,
) -> ReplayPlan:
    """Read `source`: a subject such as `sim/ID05`, a path, or one person's MNE objects in memory.

    docs/replay.md says which decoder is the default. With `personal` settings, each cue is judged as an attempt or as
    rest, and the decoder may learn. With `continuous`, the signal is decoded without its cues. `detector`
    says whether the starter or the decoder's model finds the attempts.
    """
    loader = Loader(
        device,
        Path(weights) if weights else None,
        allow_seen,
        early,
        tuple(classes or ()),
        personal,
        continuous,
        false_per_minute,
        windows_hz,
        detector=detector,
    )
    if isinstance(source, str | Path) and is_session(Path(source)):
        return _plan_session(str(source), decoder, loader)
    open_with = cache(partial(datasets.open_subject, source, Path(data)))
    setup = setup or Setup()
    dataset, subject = open_with(setup)
    names = _names_of(Path(str(source))) if isinstance(dataset, Files) else ()
    return plan_subject(lambda setup: open_with(setup)[0], subject, decoder, loader, setup, names)


def _plan_session(source: str, decoder: str | Path | None, loader: Loader) -> ReplayPlan:
    session = RecordedSession(Path(source))
    timing = session.entries("use")[0].get("personal") or {}
    loader = replace(loader, imagery_s=timing.get("imagery_s"), cue_lead_s=timing.get("cue_lead_s"))
    notices = []
    if decoder:
        person = Person([session.person], [sha256(session.file)], fingerprints_of(session.signal_events(), dense=True))
        use = _open(loader, decoder, person, session.starts, session.settings["classes"])
        if use.decoder and use.card.has_seen(person):
            notices.append(lookup.check_training_replay(use.decoder, source))
        events = session.events()
    else:
        uses = [_as_recorded(loader, session, entry) for entry in session.entries("use")]
        use = uses[0]
        events = session.events(uses)
    if session.settings["version"] != storage.our_version():
        notices.append(_changed_since(session.settings["version"]))
    details: Details = {"source": source, **_join_notices(notices)}
    return ReplayPlan("session", use, events, session.duration_s, session.settings["simulated"], details)


def _as_recorded(loader: Loader, session: RecordedSession, entry: Entry) -> Use:
    """The decoder of a session's `use` entry, with the settings that it had."""

    def start(decoder: Decoder, name: str, early: bool) -> Use:
        # Until the detector was recorded, it was always the starter in a session with cues.
        default: dict[str, Any] = {} if entry.get("ticks") else {"detector": "starter"}
        personal = Settings(**default | entry["personal"]) if entry.get("personal") else loader.personal
        use = replace(loader, early=loader.early or early, personal=personal).start(decoder, name)
        if not entry.get("ticks") or loader.windows_hz:
            return use
        late_s = frozenset(late["stamp_s"] for late in session.entries(LATE_WINDOW))
        return replace(use, continuous=Continuous(entry["ticks"], late_s))

    return session.use_of(entry, start)


def _open(loader: Loader, decoder: str | Path, person: Person, starts: Sequence[Start], classes: Sequence[str]) -> Use:
    """The decoder that is named, checked against the person's signals. `classes` are the starter's default."""
    use = loader.starter(decoder, starts[0], person, classes) if is_starter(decoder) else loader.open(decoder, person)
    for start in starts:
        Montage(use.card.preprocessing, start)
    return use


def _open_newest(
    loader: Loader, run: str | Path, person: Person, starts: Sequence[Start], classes: Sequence[str]
) -> Use:
    """The decoder of a run that the user did not name, so a refusal must name it."""
    try:
        return _open(loader, run, person, starts, classes)
    except UserError as error:
        error.args = (f"{error} No --decoder was named, so the newest run on this data was tried: {run}",)
        raise


def _classes_in(recordings: Sequence[Recording]) -> tuple[str, ...]:
    """Left and right, or one hand and rest where the other hand is never cued."""
    cued = {cue.label for recording in recordings for cue in recording.cues}
    hands = tuple(hand for hand in HANDS if hand in cued)
    return (*hands, REST) if len(hands) == 1 and REST in cued else HANDS


def _events(recordings: Sequence[Recording], use: Use, labels: Sequence[str]) -> Iterator[Event]:
    """The recordings one after another, with only the electrodes that the decoder and its learner read."""
    for recording in recordings:
        wanted = use.card.preprocessing.inputs(recording.reference)
        if use.personal:
            wanted += ELECTRODES + select_arm_channels(recording.start.channels)
        channels = [name for name in recording.start.channels if name in wanted]
        chunk_samples = round(BLOCK_S * recording.start.rate_hz) if use.continuous else None
        yield from recording.events(labels, chunk_samples, channels)


def _changed_since(version: str) -> str:
    notice = (
        f"This was stored by version {version}. A replay with this version may differ from the stored results, "
        "which stay as they are."
    )
    log.warning("%s", notice)
    return notice


def _join_notices(notices: Sequence[str]) -> Details:
    return {"notice": " ".join(filter(None, notices))} if any(notices) else {}


def plan_subject(
    open_with: Callable[[Setup], Dataset],
    subject: str,
    decoder: str | Path | None,
    loader: Loader,
    setup: Setup,
    names: Sequence[str] = (),
) -> ReplayPlan:
    """The replay of one subject of the dataset that `open_with` gives. `names` replace their name in it."""

    def read(setup: Setup) -> list[Recording]:
        return open_with(setup).recordings(subject)

    dataset = open_with(setup)
    recordings = dataset.recordings(subject)
    imagery_s = dataset.imagery_s or min((each.imagery_s for each in recordings if each.imagery_s), default=None)
    loader = replace(loader, imagery_s=imagery_s, cue_lead_s=max(dataset.cue_lead_s, setup.cue_offset_s))
    is_own = isinstance(dataset, Files | Memory)
    names = names or [f"{dataset.name}/{subject}"]
    name = names[0]
    person = person_of(names, recordings)

    chosen = decoder or (lookup.newest_run("", person) if is_own else lookup.newest_run(dataset.name))
    if chosen:
        starts = [recording.start for recording in recordings]
        use = (_open if decoder else _open_newest)(loader, chosen, person, starts, _classes_in(recordings))
    elif is_own:
        raise UserError(f"No run in {storage.RUNS}/ was trained on {name}'s dataset. Name one with --decoder.")
    else:
        use = loader.start(_fit_baseline(dataset, subject, loader.classes or HANDS), FITTED, person)

    card = use.card
    as_trained = setup_as_trained(card, setup, read) if is_own else setup
    if as_trained != setup:
        recordings = read(as_trained)
    saw_subject = card.has_seen(person)
    notices = [_changed_since("0.1")] if card.format == 1 else []
    if saw_subject and use.decoder:
        recordings, notice = drop_training_recordings(use.decoder, name, recordings)
        notices.append(notice)
    unmapped = sum((Counter(recording.unmapped) for recording in recordings), Counter[str]())
    if is_own and setup.mains_hz is None:  # as for a live stream without hum
        recordings = [replace(each, mains_hz=each.mains_hz or card.preprocessing.mains_hz) for each in recordings]
    if not use.continuous:
        if not any(cue.label in card.classes for recording in recordings for cue in recording.cues):
            raise UserError(f"{name} has no cue of {' or '.join(card.classes)}. {events_hint(unmapped)}")
        trials = usability.trials_of(recordings, card.preprocessing, card.classes)
        usability.require_usable(name, trials, card.preprocessing.channels)
    details: Details = {
        "source": name,
        "model": card.architecture.model,
        "decoder_saw_subject": saw_subject,
        "unknown_markers": dict(unmapped),
        **_join_notices(notices),
    }
    # The rest between a public dataset's trials is no cued trial, unless it is one of the classes.
    labels = (*card.classes, REST) if use.personal and is_own else card.classes
    return ReplayPlan(
        label=f"{dataset.name}-{subject}",
        use=use,
        events=_events(recordings, use, labels),
        duration_s=sum(recording.raw.duration for recording in recordings),
        simulated=any(recording.simulated for recording in recordings),
        details=details,
        recordings=recordings,
    )


def _names_of(path: Path) -> list[str]:
    """A path, and each `dataset/subject` in it, since it may lie in the folder of someone who was trained on."""
    return [str(path), *("/".join(pair) for pair in pairwise(path.resolve().parts))]


def _fit_baseline(dataset: Dataset, without: str, classes: tuple[str, ...]) -> Decoder:
    """`riemann`, fitted on the dataset's other subjects."""
    from bci_stream.decoder.design import Design
    from bci_stream.decoder.fitting import Fitter

    subjects = [subject for subject in dataset.subjects() if subject != without]
    log.info(
        "No finished training run on %s is in %s/, so riemann is being fitted on the %d other subjects.",
        dataset.name,
        storage.RUNS,
        len(subjects),
    )
    epochs = cut_epochs(dataset, subjects, Design(model="riemann", classes=classes))
    return Fitter(epochs).fit(epochs.subjects).decoder
