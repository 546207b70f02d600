"""A patient's record and sessions as a ZIP file that holds no earlier ID."""

import zipfile
from pathlib import Path
from typing import BinaryIO, cast

from bci_stream import storage
from bci_stream.therapy.pseudonymization import Pseudonymizer
from bci_stream.therapy.record import RECORD, STAGED_RECORD, Record


def write_archive(path: Path, patient_directory: Path, record: Record) -> None:
    """Write `patient_directory` to the ZIP file `path`, with the sessions that `--out` put elsewhere inside it.

    Their paths are left out, because those may spell an earlier ID.
    """
    directories = {patient_directory.name: patient_directory}
    sessions = []
    for number, listed in enumerate(record.sessions, 1):
        directory = patient_directory / listed.folder
        session = listed.identify(directory)
        if patient_directory not in directory.parents:
            is_found = session.is_in(directory)
            session = session.model_copy(update={"folder": f"sessions/{number}-session"})
            if is_found:
                directories[f"{patient_directory.name}/{session.folder}"] = directory
        sessions.append(session.model_copy(update={"owner_sha256": None}))
    record = record.model_copy(update={"sessions": tuple(sessions)})
    pseudonymizer = Pseudonymizer(record.key, record.id)
    with (
        storage.open_atomic(path, 0o600) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive,
    ):
        archive.writestr(f"{patient_directory.name}/{RECORD}", record.model_dump_json(indent=2))
        for prefix, directory in directories.items():
            for source in sorted(filter(_is_exported, directory.rglob("*"))):
                name = f"{prefix}/{source.relative_to(directory).as_posix()}"
                if pseudonymizer.needs_rewrite(source):
                    with archive.open(name, "w", force_zip64=True) as member:
                        pseudonymizer.copy_file(source, cast(BinaryIO, member))
                else:
                    archive.write(source, name)


def _is_exported(path: Path) -> bool:
    return path.is_file() and path.name not in (RECORD, STAGED_RECORD) and path.suffix != storage.PARTIAL_SUFFIX
