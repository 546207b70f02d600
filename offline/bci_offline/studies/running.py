"""Running a study. Each distinct plan has one folder, whichever studies ask for it."""

from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass, field

import pandas as pd
from tqdm import tqdm

from bci_models.base import UserError, log
from bci_offline.cell import Cell
from bci_offline.controls import prepare_with_control
from bci_offline.folds import Fold
from bci_offline.runs import Run, open_run
from bci_offline.studies import workers
from bci_offline.studies.grid import RECIPE_AXES, Entry
from bci_offline.training import estimate_s, rough_duration
from bci_stream import storage
from bci_stream.decoder.epochs import Epochs
from bci_stream.decoder.fitting import Fit, Fitter

CELLS = storage.RUNS / "cells"


@dataclass
class Work:
    """The run of one cell, and what is left to do. `problems` say why it is unfinished.

    A final decoder is fitted only where one is evaluated elsewhere.
    """

    cell: Cell
    run: Run | None = None
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    left_out: dict[str, int] = field(default_factory=dict)
    bad_channels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    is_papers_cohort: bool = False
    slow_control: float | None = None
    wants_final: bool = False
    problems: list[str] = field(default_factory=list)

    @property
    def todo(self) -> list[Fold | None]:
        """The folds that are not fitted yet. None stands for the final decoder."""
        if self.run is None:
            return []
        folds: list[Fold | None] = list(self.run.plan.folds)
        if self.wants_final:
            folds.append(None)
        return [fold for fold in folds if not self.run.is_done(fold)]


def describe(entry: Entry) -> str:
    """A cell's settings in one line."""
    place = entry.place
    words = place | {
        "window": "{:g}-{:g} s".format(*place["window"]),
        "band": "{:g}-{:g} Hz".format(*place["band"]) if place["band"] else None,
        "asr": "ASR" if place["asr"] else None,
        "cv": f"cv {place['cv']}",
        "seed": f"seed {place['seed']}",
    }
    words |= {axis: f"{axis} {place[axis]:g}" for axis in RECIPE_AXES if place[axis] is not None}
    return ", ".join(str(word) for word in words.values() if word)


def plan_work(entries: Sequence[Entry], estimate_on: str | None = None) -> dict[Cell, Work]:
    """The work of each cell. Cells with the same plan share it. With a device in `estimate_on`, times are logged."""
    planner = _Planner(estimate_on)
    for entry in entries:
        log.info("%s: %s: %s", entry.analysis.name, describe(entry), planner.add(entry))
    if estimate_on:
        _log_total(planner, n_blocked=sum(bool(planner.works[entry.cell].problems) for entry in entries))
    return planner.works


def _log_total(planner: "_Planner", n_blocked: int) -> None:
    if n_blocked:
        log.info("Cells that can't run, and whose time is not known: %d. The reasons are above.", n_blocked)
    if any(work.run for work in planner.works.values()):
        what = "the other cells" if n_blocked else "that"
        log.info("One fold at a time, %s should take %s.", what, rough_duration(planner.total_s))


class _Planner:
    def __init__(self, estimate_on: str | None) -> None:
        self._estimate_on = estimate_on
        self._by_key: dict[str, Work] = {}
        self._problems: set[str] = set()
        self.works: dict[Cell, Work] = {}
        self.total_s = 0.0

    def add(self, entry: Entry) -> str:
        """Plan a cell, and say what it needs."""
        cell = entry.cell
        try:
            epochs = None if cell in self.works else self._plan(cell)
            work = self.works[cell]
            work.wants_final |= bool(entry.analysis.evaluate_on)
            if work.problems:
                return self._refusal(work.problems[0])
            return "the same as another cell" if epochs is None else self._needs(work, epochs)
        except UserError as error:
            self.works[cell] = Work(cell, problems=[str(error)])
            return self._refusal(str(error))

    def _refusal(self, problem: str) -> str:
        """Why a cell can't run. The fix, which follows the first sentence, is given only once."""
        said = problem.partition(". ")[0].rstrip(".") + "." if problem in self._problems else problem
        self._problems.add(problem)
        return f"can't run: {said}"

    def _plan(self, cell: Cell) -> Epochs | None:
        """Give a cell its work, and return its epochs unless another cell has the same plan."""
        cohort = cell.cohort()
        plan, epochs, score_control = prepare_with_control(cell, cohort)
        run = Run((CELLS / plan.key).absolute(), plan)
        work = Work(
            cell, run, epochs.table, epochs.left_out, epochs.bad_channels, len(plan.subjects) == cohort.paper_subjects
        )
        self.works[cell] = self._by_key.setdefault(plan.key, work)
        if self.works[cell] is not work:
            return None
        if not (self._estimate_on or run.is_finished):
            work.slow_control = score_control()
        return epochs

    def _needs(self, work: Work, epochs: Epochs) -> str:
        if not work.todo:
            return "finished"
        needs = f"{len(work.todo)} folds to fit"
        if self._estimate_on:
            seconds = estimate_s(Fitter(epochs, work.cell.recipe, self._estimate_on), work.todo)
            self.total_s += seconds
            needs += f", {rough_duration(seconds)}"
        return needs


def do_work(works: Sequence[Work], pool: Executor, device: str) -> None:
    """Fit all that is left to do. A failure becomes one of its cell's problems, and the rest goes on."""
    distinct = {id(work): work for work in works}.values()
    queue = _Queue(pool, device)
    with ExitStack() as held:
        for work in distinct:
            try:
                if work.run and (work.todo or not work.run.is_finished):
                    queue.submit(work, held.enter_context(open_run(work.run.plan, work.run.folder)))
            except UserError as error:
                work.problems.append(str(error))
        bar = held.enter_context(
            tqdm(total=sum(len(work.todo) for work in distinct), unit="fold", leave=False, disable=None)
        )
        while queue.pending:
            for future in wait(queue.pending, timeout=1, return_when=FIRST_COMPLETED).done:
                queue.collect(future)
                bar.update()


class _Queue:
    """The folds that the pool is fitting."""

    def __init__(self, pool: Executor, device: str) -> None:
        self._pool = pool
        self._device = device
        self.pending: dict[Future[Fit], tuple[Work, Run, Fold | None]] = {}

    def submit(self, work: Work, run: Run) -> None:
        """Start a run's folds or, once they are done, its final decoder, which needs their results."""
        folds = [fold for fold in work.todo if fold]
        if not folds and not run.is_finished:
            run.finish(work.left_out, bad_channels=work.bad_channels, slow_control=work.slow_control)
        for fold in folds or work.todo:
            future = self._pool.submit(workers.fit, work.cell, run.plan.key, run.folder, fold, self._device)
            self.pending[future] = work, run, fold

    def collect(self, future: Future[Fit]) -> None:
        work, run, fold = self.pending.pop(future)
        try:
            run.save(fold, future.result(), work.table)
            if fold and all(map(run.is_done, run.plan.folds)):
                self.submit(work, run)
        except Exception as error:  # one fold's failure must not lose the others
            name = f"Fold {fold.fold}" if fold else "The final fit"
            work.problems.append(f"{name} failed: {error!r}")
            log.warning("%s", work.problems[-1])
