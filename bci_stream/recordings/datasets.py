"""Opening a dataset by its name or its path."""

from pathlib import Path
from typing import Any

from bci_models.base import UserError, log
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.eegmmidb import Eegmmidb
from bci_stream.recordings.files import Files
from bci_stream.recordings.memory import Memory
from bci_stream.recordings.moabb import Moabb
from bci_stream.recordings.recording import Dataset
from bci_stream.recordings.sim import Sim
from bci_stream.recordings.uet175 import Uet175

DATA = Path("replay_data")
NAMES = ("uet175", "eegmmidb", "sim")
Data = Any
"""A name or a path, as `str` or `Path`, or the MNE objects that `Memory` takes."""


def is_named(name: str) -> bool:
    """Whether this is the name of a dataset that we know, and so not a path."""
    return name.lower() in NAMES or name.lower().startswith("moabb:")


def open_dataset(name: Data, data: Path = DATA, setup: Setup | None = None) -> Dataset:
    """The dataset of that name in the folder `data`, the user's own files at that path, or MNE objects in memory."""
    setup = setup or Setup()
    if not isinstance(name, str | Path):
        return Memory(name, setup)
    if isinstance(name, Path) and not name.exists():
        raise UserError(f"There is no file or folder {name}. Check the path.")
    name = str(name.absolute()) if isinstance(name, Path) else name
    if name.lower() in NAMES:
        return _open_known(name.lower(), data, setup)
    if is_named(name):
        return Moabb(name.partition(":")[2], setup)
    if not Path(name).exists():
        raise UserError(f"There is no dataset {name!r}. Give a path, moabb:NAME, or one of {', '.join(NAMES)}.")
    return Files(Path(name), setup)


def open_subject(source: Data, data: Path = DATA, setup: Setup | None = None) -> tuple[Dataset, str]:
    """One person's dataset, and their name in it. `source` is a subject such as `sim/ID05`, a path, or in memory."""
    if not isinstance(source, str | Path):
        memory = Memory(source, setup or Setup())
        subject, *others = memory.subjects()
        if others:
            raise UserError(
                f"The mapping holds {len(others) + 1} subjects. Give one's recordings, such as {subject}'s."
            )
        return memory, subject
    source = str(source)
    name, _, subject = source.replace("\\", "/").strip("/").partition("/")
    is_path = Path(source).is_file() or ("/" in subject and Path(source).exists())  # such as eegmmidb/1.0.0/S001
    if is_named(name) and subject and not is_path:
        dataset = open_dataset(name, data, setup)
        return dataset, dataset.subjects([subject])[0]
    if not Path(source).exists():
        raise UserError(
            f"There is no {source!r}. Give a path, or a subject such as uet175/ID05, eegmmidb/S007 or sim/ID05."
        )
    dataset = Files(Path(source), setup or Setup(), one_person=True)
    subjects = dataset.subjects()
    if len(subjects) > 1:
        raise UserError(
            f"{source} holds {len(subjects)} subjects. Give one's folder, such as {Path(source, subjects[0])}."
        )
    return dataset, subjects[0]


def _open_known(name: str, data: Path, setup: Setup) -> Dataset:
    applied = {"mains_hz", "runs"} if name == "eegmmidb" else {"mains_hz", "channel_names", "sessions", "runs"}
    needless = setup.model_dump(exclude_defaults=True).keys() - applied
    if needless:
        log.warning("%s's own files are understood already, so %s is not applied.", name, Setup.option(min(needless)))
    if name == "eegmmidb":
        return Eegmmidb(data, _eegmmidb_runs(setup.runs)) if setup.runs else Eegmmidb(data)
    return Sim(data, setup) if name == "sim" else Uet175(data, setup)


def _eegmmidb_runs(text: str) -> list[int]:
    """In its other runs, the same markers stand for both fists and both feet."""
    runs = {item.strip().lstrip("0") for item in text.split(",")}
    if not runs <= {"3", "4", "7", "8", "11", "12"}:
        raise UserError("For eegmmidb, --runs takes 4, 8 and 12 (imagery) or 3, 7 and 11 (real movement).")
    return sorted(map(int, runs))
