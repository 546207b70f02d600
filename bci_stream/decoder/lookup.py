"""Finding the decoder to use on a person: never, unasked, one that has seen them."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from bci_models.base import UserError, log
from bci_stream import storage
from bci_stream.decoder.card import CARD, NOBODY, Card, Decoder, Person

SUMMARY = "summary.json"
FINAL = "final"


class Seen(UserError):
    """Every decoder that was offered has been fitted on the person."""


class RunEntry(BaseModel):
    """The part of a run's `summary.json` that says what it is. Only a finished run has one."""

    format: Literal[1, 2]
    kind: Literal["train"]
    finished: str
    dataset: str
    random_weights: bool
    within_person: bool = False


def newest_run(dataset: str, person: Person = NOBODY) -> Path | None:
    """The last run to finish on that dataset or on that person, unless it has random weights or ASR.

    A run that was tested within people counts only where there is no other, as it held nobody out.
    """
    finished = []
    for folder in storage.RUNS.glob("*/"):
        if not _is_finished_run(folder):
            continue
        try:
            entry = storage.read_json(folder / SUMMARY, RunEntry)
            card = _card(folder / FINAL)
        except (UserError, OSError) as error:
            log.warning("Passing over a run: %s", error)
            continue
        is_usable = not (entry.random_weights or card.preprocessing.asr)
        if is_usable and (entry.dataset == dataset or card.has_seen(person)):
            finished.append((not entry.within_person, entry.finished, folder))
    return max(finished)[-1] if finished else None


def open_decoder(path: str | Path, person: Person = NOBODY, allow_seen: bool = False) -> tuple[Decoder, Path]:
    """The decoder at a path, and its folder.

    Of a run, that is the final decoder if it has not seen the person, else the fold that held them out. A
    patient's version needs no `allow_seen` for the subject whom it last learnt from.
    """
    candidates = _decoder_folders(Path(path))
    for folder in candidates:
        if not _card(folder).has_seen(person):
            return Decoder.load(folder), folder
    decoder = Decoder.load(candidates[0])
    if decoder.learnt and set(decoder.card.seen[-1:]) & set(person.names):
        return decoder, candidates[0]
    if not allow_seen:
        raise Seen(
            f"{candidates[0]} was fitted on {person.names[0]}, so its score would mislead. Name a run that "
            "has a fold which held them out, or pass --allow-seen."
        )
    log.warning("This decoder was fitted on this person, so its accuracy says nothing about new people.")
    return decoder, candidates[0]


def check_training_replay(decoder: Decoder, source: str) -> str:
    """Return the notice for a replay of `source`, which is EEG that `decoder` was fitted on.

    A subject-specific decoder refuses it: `allow_seen` is how that subject's new EEG reaches such a decoder, and a
    patient's version would count the trials twice.
    """
    if decoder.learnt or len(decoder.card.seen) == 1:
        raise Seen(
            f"The decoder was fitted on the EEG of {source}, so its score would mislead. --allow-seen accepts only new "
            "recordings of its subject. Give one of those, or a decoder from before this recording."
        )
    notice = "The decoder was fitted on these very recordings, so its score is no estimate for any new EEG."
    log.warning("%s", notice)
    return notice


def _decoder_folders(path: Path) -> list[Path]:
    folder = path.parent if path.name == CARD else path
    if (folder / CARD).exists():
        return [folder]
    if not _is_finished_run(folder):
        raise UserError(
            f"{path} is neither a decoder nor a finished run. Give the folder that `bci-offline train` "
            "printed; if that was interrupted, run it again to finish."
        )
    if storage.read_json(folder / SUMMARY, RunEntry).within_person:  # its folds know only one person each
        return [folder / FINAL]
    return [folder / FINAL, *sorted(folder.glob("folds/*/"))]


def _is_finished_run(folder: Path) -> bool:
    return (folder / SUMMARY).exists() and (folder / FINAL / CARD).exists()


def _card(folder: Path) -> Card:
    return storage.read_json(folder / CARD, Card)
