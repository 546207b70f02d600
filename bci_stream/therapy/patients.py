"""Patients' records, in the user's own data folder. Simulated patients are kept apart from real ones."""

import difflib
import hashlib
import os
import re
import shutil
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from pathlib import Path

import platformdirs
from filelock import FileLock, Timeout

from bci_models.base import UserError, log
from bci_stream import storage
from bci_stream.dsp.events import HANDS, REST
from bci_stream.dsp.setup import Setup
from bci_stream.therapy.archive import write_archive
from bci_stream.therapy.history import DecoderHistory
from bci_stream.therapy.pseudonymization import Pseudonymizer
from bci_stream.therapy.record import (
    RECORD,
    STAGED_RECORD,
    Choices,
    ListedSession,
    Record,
    Score,
    Side,
    SideChange,
    read_record,
)
from bci_stream.therapy.scores import check_score

RECORD_LOCK_TIMEOUT_S = 30.0


def root(simulated: bool = False) -> Path:
    """The folder that holds all real patients, or all simulated ones."""
    base = Path(os.environ.get("BCI_PATIENTS_DIR") or platformdirs.user_data_path("bci-stream-decoder") / "patients")
    return base.absolute() / ("simulated" if simulated else "real")


def known_patients(simulated: bool = False) -> list["Patient"]:
    """Every patient, by ID. A damaged record is passed over with a warning, so that it can't lock the others out."""
    patients = []
    for path in root(simulated).glob(f"*/{RECORD}"):
        try:
            _finish_rename(path.parent, simulated)
            patient = Patient(read_record(path.parent).id, simulated)
        except UserError as error:
            log.warning("%s", error)
            continue
        if patient.folder == path.parent:
            patients.append(patient)
        else:
            log.warning("%s is passed over. To use it, name that folder %s.", path.parent, patient.folder.name)
    return sorted(patients, key=lambda patient: patient.id.casefold())


def known_ids(simulated: bool = False) -> list[str]:
    """The ID of each patient."""
    return [patient.id for patient in known_patients(simulated)]


def find_session_owner(session_directory: Path, session_id: str) -> str | None:
    """Return today's ID of the patient whose record lists the session, or None if there is no such record."""
    session_directory = session_directory.resolve()
    for directory in session_directory.parent.parent, *root(False).glob("*/"), *root(True).glob("*/"):
        with suppress(OSError, UserError):
            record = read_record(directory)
            sessions = (each if each.id else each.identify(directory / each.folder) for each in record.sessions)
            if any(session.id == session_id for session in sessions):
                return record.id
    return None


class Patient:
    """One patient's folder: their record, decoders and sessions.

    Case and spacing don't count in an ID. Any text will do, as the folder's name is made from its hash.
    """

    def __init__(self, id: str, simulated: bool = False) -> None:
        self.id = " ".join(unicodedata.normalize("NFC", id).split())
        self.simulated = simulated
        if not 0 < len(self.id) <= 80 or not self.id.isprintable():
            raise UserError("A patient's ID takes 1 to 80 printable characters.")
        key = self.id.casefold()
        stem = re.sub(r"[^a-z0-9]+", "_", key)[:24]
        id_hash = hashlib.sha256(key.encode()).hexdigest()[:10]
        self.folder = root(simulated) / f"{stem}-{id_hash}"
        self._lock_path = self.folder.with_name(f".{id_hash}.lock")

    @property
    def exists(self) -> bool:
        """Whether the patient has been added."""
        return (self.folder / RECORD).exists()

    @property
    def hint(self) -> str:
        """A question that names patients with a similar ID, after a space. It is empty if there are none."""
        known = {each.casefold(): each for each in known_ids(self.simulated)}
        similar = [known[match] for match in difflib.get_close_matches(self.id.casefold(), known, cutoff=0.5)]
        return f" Did you mean {' or '.join(similar)}?" if similar else ""

    @property
    def record(self) -> Record:
        """The record, as it is on disk now."""
        if not self.exists:
            raise UserError(
                f"There is no patient {self.id!r}.{self.hint} To add them, give bci-live --new-patient left or right."
            )
        _finish_rename(self.folder, self.simulated)
        return read_record(self.folder)

    @property
    def classes(self) -> tuple[str, ...]:
        """What the patient trains, by their remembered choice: both hands, or the affected hand and rest."""
        record = self.record
        return HANDS if record.choices.both_hands else (record.affected_side, REST)

    def create(self, affected_side: Side) -> None:
        """Add the patient."""
        self.folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with _lock_records(self.simulated):
            if self.exists:
                raise UserError(f"There is a patient {self.record.id!r} already. Leave out --new-patient.")
            if any(self.folder.glob("*/")):
                raise UserError(f"{self.folder} holds an earlier patient's data. Restore its {RECORD}, or delete it.")
            self.folder.mkdir(exist_ok=True, mode=0o700)
            storage.write_json(self.folder / RECORD, Record(id=self.id, affected_side=affected_side))

    def remember(self, **choices: object) -> None:
        """Store some of the patient's `Choices` for later sessions."""
        self._update(lambda record: {"choices": Choices.model_validate(record.choices.model_dump() | choices)})

    def remember_setup(self, setup: Setup) -> None:
        """Store the settings of the patient's headset."""
        self._update(lambda record: {"setup": setup})

    def change_side(self, side: Side) -> None:
        """Correct the affected side, and keep a record of that. Ask the therapist to confirm it first.

        It resets `other_hand_still`, which was confirmed for the hand that is now the affected one.
        """
        with self.lock():
            old_side = self.record.affected_side
            if side != old_side:
                change = SideChange(time=datetime.now().astimezone(), old=old_side, new=side)
                self._update(
                    lambda record: {
                        "affected_side": side,
                        "side_changes": (*record.side_changes, change),
                        "choices": record.choices.model_copy(update={"other_hand_still": False}),
                    }
                )

    def add_score(self, score: Score) -> None:
        """Store the result of a clinical test, unless its value or date is impossible."""
        check_score(score)
        self._update(lambda record: {"scores": tuple(sorted([*record.scores, score], key=lambda each: each.date))})

    def remove_score(self, score: Score) -> None:
        """Take back a result that was entered by mistake. Another window may have done so already."""

        def remove_first_match(record: Record) -> dict[str, object]:
            scores = list(record.scores)
            with suppress(ValueError):
                scores.remove(score)
            return {"scores": tuple(scores)}

        self._update(remove_first_match)

    def rename(self, id: str) -> "Patient":
        """The same patient under another ID, with the earlier ones removed from their files.

        After an error or a kill at any step, the patient is whole under one of the two IDs.
        """
        renamed = Patient(id, self.simulated)
        with self.lock():
            self._check_id_is_free(renamed)
            self._update(
                lambda record: {"sessions": tuple(s.identify(self.folder / s.folder) for s in record.sessions)}
            )
            self._pseudonymize_files(report_title=self.record.key)  # which is right under either ID
            with _lock_records(self.simulated):
                self._check_id_is_free(renamed)
                storage.write_json(self.folder / STAGED_RECORD, self.record.model_copy(update={"id": renamed.id}))
                if renamed.folder != self.folder:
                    storage.replace_path(self.folder, renamed.folder)
                _finish_rename(renamed.folder, self.simulated)
        self._remove_unused_lock()
        with suppress(OSError):  # the window also writes each report again before it opens it
            renamed._pseudonymize_files(report_title=renamed.id)
        return renamed

    def export(self, path: Path) -> None:
        """Write all that is stored of the patient as a ZIP file. Unpacked among other patients, it is one of them."""
        directories = [self.folder, *self._list_external_sessions()]
        if path.exists() or any(directory.resolve() in path.resolve().parents for directory in directories):
            raise UserError(f"{path} exists already, or is inside the patient's folder. Choose another name.")
        with self.lock():
            write_archive(path, self.folder, self.record)

    def delete(self) -> list[Path]:
        """Delete the patient's folder for good. Returns the sessions that `--out` put elsewhere, which are kept.

        The record goes last, so that after an error or a kill the patient is listed for as long as any data is left.
        """
        with self.lock():
            external_sessions = self._list_external_sessions()
            for path in self.folder.iterdir():
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                elif path.name != RECORD:
                    path.unlink()
            with _lock_records(self.simulated):
                shutil.rmtree(self.folder)
        self._remove_unused_lock()
        return external_sessions

    def lock(self) -> AbstractContextManager[object]:
        """Take the lock that a session holds, for a `with` statement. It lies outside the folder, which may move."""
        try:
            return FileLock(self._lock_path, thread_local=False).acquire(timeout=0)
        except Timeout as error:
            raise UserError(f"{self.id} is in a session or being calibrated. Wait for that to end.") from error

    def history(self, classes: Sequence[str]) -> DecoderHistory:
        """The versions of the patient's decoder for these classes."""
        return DecoderHistory(self.folder / "decoders" / "-".join(re.sub(r"\W", "_", name) for name in sorted(classes)))

    @property
    def histories(self) -> list[DecoderHistory]:
        """A history for each set of classes that the patient has trained."""
        return [DecoderHistory(folder) for folder in sorted(self.folder.glob("decoders/*/"))]

    @property
    def sessions(self) -> list[Path]:
        """The folders of the patient's sessions, oldest first. Each is checked to be theirs."""
        return self._listed_sessions(found=True)

    @property
    def own_sessions(self) -> list[Path]:
        """Those of `sessions` that hold the patient's EEG, and not a replay or a simulation in its place."""
        played = {self.folder / session.folder for session in self.record.sessions if session.played}
        return [folder for folder in self.sessions if folder not in played]

    @property
    def lost_sessions(self) -> list[Path]:
        """The folders of sessions that have been deleted, moved or replaced by another's."""
        return self._listed_sessions(found=False)

    def session_with(self, id: str) -> Path:
        """The folder of the patient's session with that id."""
        for session in self.record.sessions:
            if session.id == id and session.is_in(self.folder / session.folder):
                return self.folder / session.folder
        raise UserError(f"A session of {self.id} is no longer where it was recorded.")

    def add_session(self, folder: Path, id: str, played: bool = False) -> None:
        """List a new session in the record."""
        folder = folder.absolute()
        name = folder.relative_to(self.folder).as_posix() if self.folder in folder.parents else str(folder)
        session = ListedSession(folder=name, id=id, played=played)
        self._update(lambda record: {"sessions": (*(s for s in record.sessions if s.folder != name), session)})

    def _pseudonymize_files(self, report_title: str) -> None:
        pseudonymizer = Pseudonymizer(self.record.key, report_title)
        for directory in *self._list_external_sessions(), self.folder:
            pseudonymizer.rewrite_directory(directory)

    def _remove_unused_lock(self) -> None:
        """The lock file's name is a hash of the ID, from which a short ID can be guessed."""
        if not self.exists:
            with suppress(OSError):
                self._lock_path.unlink()

    def _check_id_is_free(self, renamed: "Patient") -> None:
        if renamed.folder != self.folder and renamed.folder.exists():
            raise UserError(f"There is a patient {renamed.id!r} already. Choose another ID.")

    def _list_external_sessions(self) -> list[Path]:
        return [directory for directory in self.sessions if self.folder not in directory.parents]

    def _listed_sessions(self, found: bool) -> list[Path]:
        listed = {self.folder / session.folder: session for session in self.record.sessions}
        return [folder for folder, session in listed.items() if session.is_in(folder) == found]

    def _update(self, get_changes: Callable[[Record], Mapping[str, object]]) -> None:
        """Read the record, change the fields that `get_changes` returns, and write it, with no writer in between."""
        with _lock_records(self.simulated):
            record = self.record
            storage.write_json(self.folder / RECORD, record.model_copy(update=get_changes(record)))


def _lock_records(simulated: bool) -> AbstractContextManager[object]:
    """Take the lock that is held briefly to write any patient's record. A session's lock doesn't prevent that."""
    try:
        return FileLock(root(simulated) / ".records.lock").acquire(timeout=RECORD_LOCK_TIMEOUT_S, poll_interval=0.005)
    except Timeout as error:
        raise UserError("Another program is writing the patients' records. Try again.") from error


def _finish_rename(directory: Path, simulated: bool) -> None:
    """Put a staged record in place if `directory` has been moved to its ID. That needs no free disk space."""
    with suppress(FileNotFoundError):  # there is none, or another process has just done this
        if Patient(storage.read_json(directory / STAGED_RECORD, Record).id, simulated).folder == directory:
            storage.replace_path(directory / STAGED_RECORD, directory / RECORD)
