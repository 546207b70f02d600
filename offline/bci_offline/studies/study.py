"""A study from its name to its report."""

from pathlib import Path

from bci_models.base import UserError
from bci_models.devices import choose_device
from bci_offline.reports.study import write_study_report
from bci_offline.result import StudyResult
from bci_offline.studies import grid, results, running, workers
from bci_stream import storage


def run_study(
    name: str | Path,
    given: grid.Overrides | None = None,
    *,
    jobs: int | None = None,
    cluster: str | None = None,
    device: str = "auto",
    dry_run: bool = False,
    out: str | Path | None = None,
) -> StudyResult | None:
    """Run a study, and return its folder. If a cell fails, the rest is finished and reported first."""
    out = Path(out) if out else None
    storage.require_unused(out)
    entries = grid.entries(grid.read_study(str(name)), given or grid.Overrides())
    here = "auto" if cluster else choose_device(device)
    if dry_run:
        running.plan_work(entries, estimate_on=here)
        return None
    with workers.executor(jobs or workers.usual_jobs(here), cluster) as pool:
        works = running.plan_work(entries)
        running.do_work(list(works.values()), pool, device)
    folder = storage.new_folder(out, f"study-{Path(name).stem}")
    tables = results.tabulate(entries, works, folder, here)
    report = write_study_report(Path(name).stem, tables, folder)
    problems = [problem for table in tables for problem in table.problems]
    if problems:
        raise UserError(
            f"{len(problems)} of {len(entries)} cells failed, and {report} has the rest. The same command tries them"
            f" again. The first: {problems[0]}"
        )
    return StudyResult(folder)
