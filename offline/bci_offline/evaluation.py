"""Zero-shot transfer: a trained decoder on another dataset, with no fitting."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from bci_models import adapting
from bci_models.base import Array, UserError, log
from bci_models.devices import choose_device
from bci_models.engines import softmax
from bci_offline import runs
from bci_offline.cell import cleaned_if, location_of, names_of
from bci_offline.patterns import write_patterns
from bci_offline.result import Result
from bci_offline.summary import PREDICTIONS, MeanScores, Summary, mean_scores
from bci_offline.trial_order import find_order_shortcut
from bci_stream import storage
from bci_stream.decoder.card import Card, Decoder
from bci_stream.decoder.epochs import Epochs
from bci_stream.decoder.lookup import open_decoder
from bci_stream.decoder.scores import chance_of
from bci_stream.dsp.montage import interpolated
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.cohort import cut_epochs, setup_as_trained
from bci_stream.recordings.copies import person_of
from bci_stream.recordings.datasets import DATA, Data, is_named, open_dataset
from bci_stream.recordings.files import readable
from bci_stream.recordings.recording import Dataset, Recording


def evaluate(
    run: str | Path,
    dataset: Data,
    *,
    subjects: Sequence[str | int] = (),
    data: str | Path = DATA,
    setup: Setup | None = None,
    device: str = "auto",
    out: str | Path | None = None,
) -> Result:
    """Score a trained decoder on other data, and return the folder of the results.

    `dataset` is a name, a path, or MNE objects in memory. Anyone whose EEG the decoder has seen is left out, and the
    headline figures are means over the others. On a smaller cap they are `native`: the decoder runs on the electrodes
    that are there. One that can't do so gets the missing ones `interpolated` from their neighbours. Either is also
    scored `padded`, with zeros for the missing ones, as in the paper's transfer study.
    """
    out = Path(out) if out else None
    storage.require_unused(out)
    decoder, _ = open_decoder(run)
    card = decoder.card
    device = choose_device(device)

    def first_recordings(setup: Setup) -> list[Recording]:
        cohort = open_dataset(dataset, Path(data), setup)
        return next(readable(cohort, cohort.subjects(names_of(subjects))))[1]

    setup = setup or Setup()
    if not is_named(location_of(dataset)):
        setup = setup_as_trained(card, setup, first_recordings)
    cohort = open_dataset(dataset, Path(data), setup)
    unseen = _unseen(card, cohort, cohort.subjects(names_of(subjects)))
    epochs = _cut_shared_channels(card, cleaned_if(card.preprocessing.asr, cohort), unseen)
    if not epochs.subjects:
        raise UserError(f"{cohort.name} has no usable trial (left out: {epochs.left_out}). Check it with `inspect`.")
    folder = storage.new_folder(out, f"evaluate-{cohort.name}")
    montages: dict[str, MeanScores] = {}
    for name, logits in _logits(decoder, epochs, device):
        accepted, everything = _write_predictions(folder, f"_{name}" if montages else "", epochs, softmax(logits))
        if not montages:
            write_patterns(folder, epochs, accepted)
        montages[name] = mean_scores(accepted, everything, card.classes, over="subject")
    summary = Summary.of(
        "evaluate",
        cohort.name,
        epochs.card,
        next(iter(montages.values())),
        chance=chance_of(accepted["label"].tolist(), len(card.classes)),
        dataset_location=location_of(dataset),
        verdict=card.verdict,
        order_shortcut=find_order_shortcut(accepted, card.classes),
        decoder=str(run),
        missing_channels=_missing(card, epochs),
        left_out=epochs.left_out,
        bad_channels=epochs.bad_channels,
        montages=montages,
    )
    summary.write(folder)
    return Result(folder)


def _write_predictions(
    folder: Path, ending: str, epochs: Epochs, probabilities: Array
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The predictions of the accepted trials, and of all. As in a run, the rejected ones have a file of their own."""

    def write(name: str, rows: Array) -> pd.DataFrame:
        path = folder / name.replace(".csv", f"{ending}.csv")
        return runs.write_predictions(path, epochs.table[rows], probabilities[rows], epochs.card)

    is_accepted = epochs.table["accepted"].to_numpy(bool)
    accepted = write(PREDICTIONS, is_accepted)
    if is_accepted.all():
        return accepted, accepted
    return accepted, pd.concat([accepted, write(runs.REJECTED, ~is_accepted)])


def _unseen(card: Card, cohort: Dataset, subjects: Sequence[str]) -> list[str]:
    if card.format == 1:
        log.warning(
            "This decoder is from version 0.1, so it can't recognise its training EEG in other files, and its scores "
            "may differ from that version's. Train it again to mend both."
        )
    seen = []
    unseen = []
    for name, recordings in readable(cohort, subjects):
        if card.has_seen(person_of([f"{cohort.name}/{name}"], recordings)):
            seen.append(name)
        else:
            unseen.append(name)
    if not unseen:
        raise UserError(
            f"The decoder was fitted on every subject of {cohort.name}, by their names or their EEG. Its run's own"
            " folds score those. Give other people, under other names."
        )
    if seen:
        log.warning("Left out, as the decoder was fitted on them: %s.", ", ".join(seen))
    return unseen


def _cut_shared_channels(card: Card, cohort: Dataset, subjects: Sequence[str]) -> Epochs:
    """The cohort's epochs, on those of the decoder's electrodes that it has."""
    signal = cohort.recordings(subjects[0])[0].start
    notice = card.preprocessing.reference_notice(signal.reference)
    if notice:
        log.warning("%s", notice)
    shared = tuple(name for name in card.preprocessing.channels if name in signal.channels)
    if not shared:
        raise UserError(f"{cohort.name} has none of the decoder's electrodes. Choose another dataset.")
    preprocessing = card.preprocessing.model_copy(update={"channels": shared})
    return cut_epochs(cohort, subjects, card.without_looks().model_copy(update={"preprocessing": preprocessing}))


def _missing(card: Card, epochs: Epochs) -> list[str]:
    return [name for name in card.preprocessing.channels if name not in epochs.card.preprocessing.channels]


def _logits(decoder: Decoder, epochs: Epochs, device: str) -> Iterator[tuple[str, Array]]:
    """The logits of each montage, with the headline's first."""
    architecture = decoder.card.architecture
    shared = epochs.card.preprocessing.channels
    windows = epochs.windows[np.arange(len(epochs.table))]
    missing = _missing(decoder.card, epochs)
    if missing and architecture.family.drops_electrodes:
        narrowed = adapting.on_channels(architecture, decoder.tensors, shared)
        yield "native", adapting.predictor(*narrowed, device)(windows)
    padded = np.zeros((len(windows), len(architecture.channels), windows.shape[2]), np.float32)
    padded[:, [architecture.channels.index(name) for name in shared]] = windows
    predict = adapting.predictor(architecture, decoder.tensors, device)
    if missing and not architecture.family.drops_electrodes:
        filling = interpolated(np.eye(len(architecture.channels), dtype=np.float32), architecture.channels, missing)
        yield "interpolated", predict(filling @ padded)
    yield "padded", predict(padded)
