"""Pseudo-online evaluation of a cohort: each person is replayed without cues, by a decoder that has not seen them."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel, model_validator
from tqdm import tqdm

from bci_models.base import UserError, log
from bci_offline.cell import data_of, location_of, names_of, setup_of
from bci_offline.result import Folder, Result
from bci_offline.runs import SUBJECTS, Run
from bci_offline.summary import finished_now, read_predictions
from bci_stream import storage
from bci_stream.decoder.caveats import list_decoder_caveats
from bci_stream.decoder.lookup import SUMMARY, Seen
from bci_stream.decoder.scores import mean_interval
from bci_stream.dsp.setup import Setup
from bci_stream.personal.learner import Settings
from bci_stream.personal.scorers import choose_detector
from bci_stream.recordings.datasets import DATA, Data, open_dataset
from bci_stream.recordings.files import Unreadable
from bci_stream.recordings.recording import Dataset
from bci_stream.session.loading import Loader
from bci_stream.session.replay import plan_subject, replay_of
from bci_stream.session.use import Detector, Use, describe_detector

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TRADE_OFF = "trade_off.csv"
WINDOWS_HZ = 4
"""Only four windows a second can activate, so more would take longer to give the same scores."""
SCORES = {
    "found": "Share of attempts found",
    "found_at_random": "Found by firing at random as often",
    "false_per_minute": "False activations a minute",
    "right_label": "Right movement, of those found",
    "delay_s": "Delay in seconds",
    "nmcc": "nMCC, where 0.5 is chance",
    "bits_per_minute": "Bits a minute",
}


class Estimate(BaseModel):
    """A mean over people with its 95% interval. None stands for what too few people could show."""

    mean: float | None
    low: float | None
    high: float | None


class ContinuousSummary(BaseModel):
    """What was evaluated without cues, and each of `SCORES` over people. `false_per_minute` is the rate asked for.

    `detector` says what found the attempts. If that is the starter, `model` only named their movements.
    """

    format: Literal[2] = 2
    kind: Literal["continuous"] = "continuous"
    finished: str
    dataset: str
    decoder: str
    model: str
    detector: Detector
    classes: tuple[str, ...]
    caveat: str
    false_per_minute: float
    n_subjects: int
    scores: dict[str, Estimate]

    @model_validator(mode="before")
    @classmethod
    def _add_detector(cls, stored: Any) -> Any:
        """Versions before 0.4 did not store it, and always used the default."""
        if isinstance(stored, dict) and "detector" not in stored:
            return stored | {"detector": choose_detector(stored.get("model", ""), stored.get("classes", ()))}
        return stored

    def describe_detector(self) -> str:
        """Return a sentence that says what these scores measure."""
        return describe_detector(self.detector, self.model)


class ContinuousResult(Folder):
    """The folder of an evaluation without cues. It is a `pathlib.Path`."""

    @property
    def summary(self) -> ContinuousSummary:
        """The scores over people, and what they are of."""
        return storage.read_json(self / SUMMARY, ContinuousSummary)

    @property
    def subjects(self) -> pd.DataFrame:
        """Each person's scores, their `decoder`, and the `folder` of their replay."""
        return self._table(SUBJECTS).set_index("subject")

    @property
    def trade_off(self) -> pd.DataFrame:
        """Each person's share of attempts `found`, and their `false_per_minute`, at each `threshold`."""
        return self._table(TRADE_OFF)

    def figure(self) -> "Figure":
        """The trade-off between attempts found and false activations, as in the report."""
        from bci_offline.reports.continuous import scores_of

        return scores_of(self).trade_off()

    def report(self) -> Path:
        """Write `report.html`, and return its path."""
        from bci_offline.reports.continuous import write_continuous_report

        return write_continuous_report(self)

    def _table(self, name: str) -> pd.DataFrame:
        return read_predictions(self / name, missing=list(SCORES))


def evaluate_continuous(
    run: str | Path,
    dataset: Data | None = None,
    *,
    false_per_minute: float | None = None,
    subjects: Sequence[str | int] = (),
    data: Data | None = None,
    setup: Setup | None = None,
    device: str = "auto",
    detector: Detector | None = None,
    out: str | Path | None = None,
) -> ContinuousResult:
    """Decode a cohort without its cues, score it by them, and return the folder of the results.

    Without a `dataset`, it is the run's own, and each person gets the fold that held them out. New people get the final
    decoder, and then `run` may also be a decoder's folder or `starter`.
    """
    out = Path(out) if out else None
    storage.require_unused(out)
    loader = Loader(
        device, continuous=True, false_per_minute=false_per_minute, windows_hz=WINDOWS_HZ, detector=detector
    )
    named = names_of(subjects)
    setup = setup or Setup()
    if dataset is None:
        plan = Run.finished(Path(run)).plan
        dataset, root = data_of(plan, run.data if data is None and isinstance(run, Result) else data)
        named = named or plan.subjects
        setup = setup_of(plan, dataset).overridden_by(setup).confirmed()
    else:
        root = Path(data or DATA)
    replays = _Replays(run, loader, cache(partial(open_dataset, dataset, root)), location_of(dataset), setup, out)
    for subject in tqdm(replays.cohort.subjects(named), unit="person", leave=False, disable=None):
        try:
            replays.add(subject)
        except (Seen, Unreadable) as error:
            log.warning("%s is left out: %s", subject, "no fold held them out." if isinstance(error, Seen) else error)
    return replays.finish()


@contextmanager
def _notices_about(subject: str) -> Iterator[None]:
    """Begin each notice with the person's name, since a replay's own notices don't say whose EEG it is."""

    def name(record: logging.LogRecord) -> bool:
        record.msg = f"{subject}: {record.getMessage()}"
        record.args = ()
        return True

    log.addFilter(name)
    try:
        yield
    finally:
        log.removeFilter(name)


class _Replays:
    """Replays one person after another, and collects their scores."""

    def __init__(
        self,
        run: str | Path,
        loader: Loader,
        open_with: Callable[[Setup], Dataset],
        location: str,
        setup: Setup,
        out: Path | None,
    ) -> None:
        self.cohort = open_with(setup)
        self._location = location
        self._run = run
        self._loader = loader
        self._plan = partial(plan_subject, open_with, decoder=run, loader=loader, setup=setup)
        self._folder = cache(lambda: storage.new_folder(out, f"continuous-{self.cohort.name}"))
        self._use: Use | None = None
        self._simulated = False
        self._rows: list[dict[str, object]] = []
        self._points: list[dict[str, object]] = []

    def add(self, subject: str) -> None:
        plan = self._plan(subject)
        self._use = plan.use
        self._simulated |= plan.simulated or plan.use.card.simulated
        safe_name = re.sub(r"[^\w-]+", "_", subject)[:60]
        folder = Path("subjects", f"{len(self._rows) + 1:03d}-{safe_name}")
        with _notices_about(subject):
            runner = replay_of(plan, self._folder() / folder)
            runner.results.label_as(plan.use.card, self._location)
            scores = runner.run()["continuous"]
        numbers = {name: value for name, value in scores.items() if isinstance(value, int | float | None)}
        self._rows.append({"subject": subject, **numbers, "decoder": plan.use.name, "folder": folder.as_posix()})
        self._points += [{"subject": subject, **point} for point in scores["trade_off"]]

    def finish(self) -> ContinuousResult:
        if self._use is None:
            raise UserError(
                f"Nobody of {self.cohort.name} is left to evaluate. Give a run whose folds held people out, as --cv 5 "
                "does, or a --dataset of other people."
            )
        folder = self._folder()
        card = self._use.card
        labels = storage.caveats(self._simulated, card.random_weights), *list_decoder_caveats(card, self._location)
        caveat = "; ".join(filter(None, labels))
        provenance = {"detector": self._use.detector, "caveat": caveat}
        table = pd.DataFrame(self._rows)
        storage.write_table(folder / SUBJECTS, table.assign(**provenance))
        storage.write_table(folder / TRADE_OFF, pd.DataFrame(self._points).assign(**provenance))
        summary = ContinuousSummary(
            finished=finished_now(),
            dataset=self.cohort.name,
            decoder=str(self._run),
            model=card.architecture.model,
            detector=self._use.detector,
            classes=card.classes,
            caveat=caveat,
            false_per_minute=self._loader.false_per_minute or Settings().false_per_minute,
            n_subjects=len(table),
            scores={name: _estimate(table[name].astype(float)) for name in SCORES},
        )
        storage.write_json(folder / SUMMARY, summary)
        return ContinuousResult(folder)


def _estimate(values: pd.Series) -> Estimate:
    bounds = values.mean(), *mean_interval(values.to_numpy())
    mean, low, high = (float(each) if np.isfinite(each) else None for each in bounds)
    return Estimate(mean=mean, low=low, high=high)
