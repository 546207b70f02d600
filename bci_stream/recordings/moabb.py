"""MOABB's motor-imagery datasets, which download themselves into MNE's data folder."""

import ftplib
import http.client
import inspect
import re
import socket
import urllib.error
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import metadata
from typing import Any

from bci_models.base import UserError
from bci_stream.dsp.setup import Setup
from bci_stream.recordings.layout import Place, select
from bci_stream.recordings.moabb_trials import find_joins, read_artifact_marks
from bci_stream.recordings.recording import Dataset, Recording
from bci_stream.recordings.signals import understand
from bci_stream.recordings.standard import signal_of

_OURS = {"left_hand": "left", "right_hand": "right"}
_FAKE = "fakedataset"
_ACCEPT = "accept"
_NETWORK_ERRORS = (ConnectionError, TimeoutError, socket.gaierror, urllib.error.URLError, http.client.HTTPException)
# How long before imagery the class is shown, where the dataset's description says so. For the others, it may be at
# any time between the marker and the start of MOABB's `interval`, so the earlier of the two is assumed.
_CUE_LEADS_S = {"Liu2024": 2.0, "BNCI2014_001": 0.0, "BNCI2014_002": 0.0, "BNCI2014_004": 0.0, "Weibo2014": 0.0}


class Moabb(Dataset):
    """One of MOABB's datasets. `code` is the name of its class, with `:accept` if the user accepts its licence."""

    def __init__(self, code: str, setup: Setup) -> None:
        code, _, answer = code.partition(":")
        self._dataset = _open(code, accept=answer.lower() == _ACCEPT)
        if self._dataset.paradigm != "imagery":
            raise UserError(f"{code} is a {self._dataset.paradigm} dataset. Choose one of motor imagery.")
        kind = type(self._dataset).__name__
        self.name = f"moabb:{kind}"
        self._fake = code.lower() == _FAKE
        theirs = list(self._dataset.event_id)
        self.classes = tuple(re.sub(r"\W", "_", _OURS.get(name, name).lower()) for name in theirs)
        start_s, end_s = map(float, self._dataset.interval)
        self.imagery_s = end_s - max(start_s, 0.0)
        self.cue_lead_s = _CUE_LEADS_S.get(kind, abs(start_s))
        # MOABB's annotations start where its interval does. What lies before the marker is no imagery yet.
        events = ",".join(f"{ours}={name}" for ours, name in zip(self.classes, theirs, strict=True))
        self._setup = Setup(events=events, cue_offset_s=max(-start_s, 0.0)).overridden_by(setup)

    def subjects(self, named: Sequence[str] = ()) -> list[str]:
        known = [str(number) for number in self._dataset.subject_list]
        unknown = [name for name in named if name not in known]
        if unknown:
            raise UserError(f"{self.name} has no subject {unknown[0]}. Choose from {known[0]} to {known[-1]}.")
        return list(named) or known

    def recordings(self, subject: str) -> list[Recording]:
        with self._explain_errors(subject), warnings.catch_warnings(action="ignore"):
            sessions = self._dataset.get_data([int(subject)])[int(subject)]
            artifacts = read_artifact_marks(self._dataset, int(subject), sessions)
        places = {
            f"{subject}/{session}/{run}": Place(subject, session=session, run=run)
            for session, runs in sessions.items()
            for run in runs
        }
        recordings = []
        for name, place in select(f"{self.name}/{subject}", places, self._setup).items():
            raw = sessions[place.session][place.run].copy().pick("eeg")  # its trigger channel repeats the annotations
            signal = signal_of(raw, name, ())
            marks = [*signal.markers, *find_joins(self._dataset, raw), *artifacts.get((place.session, place.run), ())]
            signal = replace(signal, markers=marks, simulated=self._fake, session=place.session)
            recordings.append(understand(name, signal, self._setup))
        return recordings

    @contextmanager
    def _explain_errors(self, subject: str) -> Iterator[None]:
        """Turn any error into a `UserError` that names its cause. MOABB lets its libraries' own errors through."""
        try:
            yield
        except Exception as error:
            if getattr(self._dataset, _ACCEPT, True) is False and _ACCEPT in str(error):
                raise UserError(
                    f"{self.name} has licence terms, which MOABB's page on it links to. If you accept them, call it "
                    f"{self.name}:{_ACCEPT}."
                ) from error
            raise UserError(
                f"MOABB could not get {self.name}'s subject {subject} ({error!r:.200}). {_suggest_fix(error)}"
            ) from error


def _suggest_fix(error: BaseException) -> str:
    """Return the advice for `error`, by the first exception in its chain whose cause is known."""
    import requests

    if isinstance(error, requests.HTTPError | urllib.error.HTTPError | ftplib.Error):
        return "The dataset's server refused the download. Try again later, or upgrade MOABB."
    if isinstance(error, (*_NETWORK_ERRORS, requests.RequestException)):
        return "Check the connection."
    cause = error.__cause__ or error.__context__
    if cause:
        return _suggest_fix(cause)
    if isinstance(error, OSError):
        return "Check the free space and the permissions of MNE's data directory, and delete any damaged download."
    return (
        f"This is no network error. MOABB {metadata.version('moabb')} may not work with MNE {metadata.version('mne')}, "
        "or a downloaded file may be damaged."
    )


def _open(code: str, accept: bool) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            from moabb import datasets
            from moabb.datasets.base import BaseDataset
            from moabb.datasets.fake import FakeDataset
    except ImportError as error:
        problem = "is not installed" if error.name == "moabb" else f"can't be imported ({error})"
        raise UserError(f'MOABB {problem}. Run: pip install "bci-stream-decoder[moabb]"') from error
    if code.lower() == _FAKE:
        return FakeDataset(event_list=tuple(_OURS), n_subjects=4, n_events=20, seed=0)
    options = {_ACCEPT: accept, "artifact_handling": "annotate_bad"}
    for name, kind in vars(datasets).items():
        if name.lower() == code.lower() and isinstance(kind, type) and issubclass(kind, BaseDataset):
            parameters = inspect.signature(kind).parameters
            return kind(**{option: value for option, value in options.items() if option in parameters})
    raise UserError(f"MOABB has no dataset {code!r}. Give its class's name, such as Liu2024 or BNCI2014_001.")
