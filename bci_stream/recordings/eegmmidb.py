"""PhysioNet's EEG Motor Movement/Imagery Dataset: imagined left and right fists."""

import glob
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import mne

from bci_models.base import UserError, log
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.formats import read_signals
from bci_stream.recordings.recording import Dataset, Recording
from bci_stream.recordings.signals import understand

RUNS = (4, 8, 12)
_SETUP = Setup(events="rest=T0,left=T1,right=T2", mains_hz=60)
N_SUBJECTS = 109
# These have another rate, other trial lengths or a run cut short. They are used only when named.
EXCLUDED = {"S088", "S089", "S092", "S100", "S104", "S106"}
# The search for files skips hidden directories, so an interrupted download adds nobody to the cohort.
_STAGING_DIRECTORY = ".incomplete"


class Eegmmidb(Dataset):
    """The subjects who are on disk. One who is named and missing is downloaded.

    `runs` may also be 1 and 2 (idle, with the eyes open and closed), or 3, 7 and 11 (real movement).
    """

    name = "eegmmidb"
    classes = ("left", "right", "rest")
    paper_trials = 4635
    paper_subjects = N_SUBJECTS - len(EXCLUDED)

    def __init__(self, data: Path, runs: Sequence[int] = RUNS) -> None:
        self._data = data
        self._runs = runs
        self._staging_directory = data / self.name / _STAGING_DIRECTORY

    def subjects(self, named: Sequence[str] = ()) -> list[str]:
        subjects = [_spelling(name) for name in named] or sorted(self._files.keys() - EXCLUDED)
        if subjects and not named and any(self._staging_directory.rglob("*.edf")):
            log.warning(
                "A download into %s is incomplete, so the cohort is the %d of %d subjects that are on disk beside it. "
                "Name the others with --subjects to finish it, or delete that directory.",
                *(self._staging_directory, len(subjects), self.paper_subjects),
            )
        subjects = subjects or sorted({f"S{number:03d}" for number in range(1, N_SUBJECTS + 1)} - EXCLUDED)
        missing = [subject for subject in subjects if subject not in self._files]
        if missing:
            self._download(missing)
        return subjects

    def recordings(self, subject: str) -> list[Recording]:
        files = self._files[subject]
        if len(files) < len(self._runs):
            log.warning("%s has only %d of the runs %s on disk.", subject, len(files), ", ".join(map(str, self._runs)))
        return [_read(files[run]) for run in sorted(files)]

    @cached_property
    def _files(self) -> dict[str, dict[int, Path]]:
        """Found by name at any depth, which covers MNE's layout and PhysioNet's."""
        files: dict[str, dict[int, Path]] = {}
        for name in sorted(glob.glob("**/S???R??.edf", root_dir=self._data, recursive=True)):
            match = re.search(r"(S\d{3})R(\d\d)\.edf$", name)
            if match and int(match[2]) in self._runs:
                files.setdefault(match[1], {}).setdefault(int(match[2]), self._data / name)
        return files

    def _download(self, subjects: list[str]) -> None:
        """Fetch all of `subjects`, and only then add them to the data directory. A later call keeps fetched files."""
        from tqdm import tqdm

        folder = self._data / self.name
        self._staging_directory.mkdir(parents=True, exist_ok=True)
        staged = {}
        log.info("Downloading %d EEGMMIDB subjects from PhysioNet into %s, 2.5 MB a run.", len(subjects), folder)
        for subject in tqdm(subjects, unit="subject", leave=False, disable=None):
            try:
                staged[subject] = mne.datasets.eegbci.load_data(
                    int(subject[1:]), self._runs, path=self._staging_directory, update_path=False, verbose="error"
                )
            except (OSError, ValueError) as error:
                raise UserError(
                    f"Could not download EEGMMIDB's {subject} ({type(error).__name__}). Check the connection and run "
                    f"the command again to resume, or copy the EDF files from physionet.org/content/eegmmidb "
                    f"into {folder}."
                ) from error
        for subject, paths in staged.items():
            (folder / subject).mkdir(exist_ok=True)
            files = [Path(path).replace(folder / subject / Path(path).name) for path in paths]
            self._files[subject] = dict(zip(self._runs, files, strict=True))


def _spelling(name: str) -> str:
    match = re.fullmatch(r"[Ss]?(\d{1,3})", name.strip())
    if not match or not 1 <= int(match[1]) <= N_SUBJECTS:
        raise UserError(f"EEGMMIDB has no subject {name!r}. Choose from S001 to S{N_SUBJECTS}.")
    return f"S{int(match[1]):03d}"


def _read(file: Path) -> Recording:
    return understand(file.stem, read_signals(file, _SETUP)[0], _SETUP)
