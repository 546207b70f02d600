"""Recognising EEG that has been seen before, under another name or in another format."""

from collections.abc import Iterator, Sequence

import numpy as np

from bci_models.base import Array, log
from bci_stream.decoder import fingerprints, lookup
from bci_stream.decoder.card import Decoder, Person
from bci_stream.dsp.events import Event
from bci_stream.recordings.recording import Recording


def person_of(names: Sequence[str], recordings: Sequence[Recording], dense: bool = True) -> Person:
    """Someone as a decoder may know them: by those names, by the hashes of their files, and by their EEG.

    `dense` fingerprints are for a search, and the others for a decoder to store.
    """
    hashes = [recording.fingerprint for recording in recordings]
    return Person(names, hashes, fingerprints.fingerprints_of(_signal(recordings), dense))


def drop_training_recordings(
    decoder: Decoder, name: str, recordings: Sequence[Recording]
) -> tuple[list[Recording], str]:
    """Return the recordings of subject `name` that `decoder` was not fitted on, and a notice for the results.

    If it was fitted on all that have cues, `lookup.check_training_replay` refuses them or gives the notice.
    """
    seen = [recording.name for recording in recordings if decoder.card.has_seen(person_of((), [recording]))]
    unseen = [recording for recording in recordings if recording.name not in seen]
    if not seen:
        return unseen, ""
    if not any(recording.cues for recording in unseen):
        return list(recordings), lookup.check_training_replay(decoder, name)
    notice = f"Left out, as the decoder was fitted on their EEG: {', '.join(seen)}."
    log.warning("%s", notice)
    return unseen, notice


def _signal(recordings: Sequence[Recording]) -> Iterator[Event]:
    for recording in recordings:
        yield from recording.events((), recording.raw.n_times, fingerprints.pair_of(recording.start.channels))


class Copies:
    """The fingerprints of a cohort's recordings, by their names. No two of those recordings share any EEG."""

    def __init__(self) -> None:
        self.fingerprints: dict[str, Array] = {}
        self._names_by_content: dict[tuple[str, str, int], str] = {}

    def original_of(self, recording: Recording) -> str | None:
        """The name of an earlier recording that holds some of this one's EEG. Without one, it is remembered."""
        # A signal without 8-30 Hz has no fingerprints. The hash alone won't do, as a file may hold several recordings.
        content = recording.fingerprint, recording.hashes["cues"], recording.raw.n_times
        if content in self._names_by_content:
            return self._names_by_content[content]
        sought = fingerprints.fingerprints_of(_signal([recording]), shifted=True)
        match = fingerprints.first_match(sought, np.concatenate([fingerprints.NONE, *self.fingerprints.values()]))
        if match is None:
            self.fingerprints[recording.name] = fingerprints.fingerprints_of(_signal([recording]))
            self._names_by_content[content] = recording.name
            return None
        owners = [name for name, theirs in self.fingerprints.items() for _ in theirs]
        return owners[match]
