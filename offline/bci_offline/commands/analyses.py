"""`bci-offline evaluate`, `compare`, `audit`, `study` and `benchmark`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bci_offline.commands import options
from bci_stream.commands import shell

if TYPE_CHECKING:
    import pandas as pd

    from bci_offline.continuous import ContinuousResult


def print_run(folder: Path) -> None:
    """Print the scores of a run or an evaluation, and write its report."""
    from bci_offline.reports.run import headline, write_run_report

    print(*headline(folder), sep="\n", flush=True)
    write_run_report(folder)
    print(f"Results are in {folder}")


@shell.with_source_options
def evaluate(
    run: options.Run,
    dataset: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|PATH", help=f"{options.DATASET_HELP} Default: uet175; with --continuous, the run's."
        ),
    ] = None,
    continuous: Annotated[
        bool, typer.Option("--continuous", help="Decode without the cues, and use them only for scoring.")
    ] = False,
    false_per_minute: shell.FalsePerMinute = None,
    detector: shell.Detector = None,
    subjects: options.Subjects = "",
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder that holds the datasets. Default: replay_data.")
    ] = None,
    out: shell.Out = None,
    device: shell.Device = "auto",
    **source: object,
) -> None:
    """Score a trained decoder on other data, or without cues.

    Nothing is fitted, and nobody is scored by a decoder that has seen their EEG.

    \b
    Examples:
      bci-offline evaluate runs/my-run --dataset my_folder
      bci-offline evaluate runs/my-run --continuous
    """
    from bci_models.base import UserError

    shared: dict[str, Any] = {"subjects": subjects, "setup": shell.setup_of(source), "device": device, "out": out}
    if continuous:
        from bci_offline.continuous import evaluate_continuous

        shared |= {"false_per_minute": false_per_minute, "detector": detector}
        _print_continuous(evaluate_continuous(run, dataset, data=data, **shared))
    elif false_per_minute is not None or detector:
        raise UserError(f"{'--detector' if detector else '--false-per-minute'} needs --continuous.")
    else:
        from bci_offline.evaluation import evaluate

        print_run(evaluate(run, dataset or "uet175", data=data or shell.DATA, **shared))


def _print_continuous(result: "ContinuousResult") -> None:
    from bci_offline.continuous import SCORES

    summary = result.summary
    print(summary.describe_detector())
    print(f"Means over {summary.n_subjects} people, with 95% intervals. {summary.caveat}".strip())
    for name, score in summary.scores.items():
        mean = "not known" if score.mean is None else f"{score.mean:.2f}"
        interval = "" if score.low is None else f"  ({score.low:z.2f} to {score.high:z.2f})"
        print(f"  {SCORES[name]:<36}{mean}{interval}")
    result.report()
    print(f"Results are in {result}")


def compare(runs: Annotated[list[Path], typer.Argument(help="The folders of two or more finished runs.")]) -> None:
    """Test whether runs score differently from the first.

    The tests are paired over subjects, on the trials that every run tested.

    \b
    Example:
      bci-offline compare runs/csp runs/riemann runs/eegnet
    """
    from bci_offline import comparison

    table = comparison.compare(*runs)
    _print_table(table)
    test = "`low` to `high` is its 95% interval. `p` is from a paired t-test over subjects"
    if table["n_subjects"][0] == 1:
        test = "holds for this one person. `p` is from McNemar's exact test over trials"
    print(f"`difference` is from the first run, and {test}, and `p_holm` is corrected for the number of tests.")


def audit(
    run: options.Run,
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="Where the data is, if it has moved.")] = None,
    device: shell.Device = "auto",
) -> None:
    """Find out whether a run's score comes from motor imagery.

    The run's decoders are tested again with each band and each region of the head removed. The verdict is motor,
    confounded, chance or inconclusive.

    \b
    Example:
      bci-offline audit runs/my-run
    """
    from bci_offline.audit import audit
    from bci_offline.reports.run import write_run_report
    from bci_stream.decoder.lookup import SUMMARY

    result = audit(run, data, device)
    print(f"The decoders' accuracy, where chance is up to {result.permutation.threshold:.3f}:")
    for signal, accuracy, _ in result.table.to_numpy():
        print(f"  {signal:<36}{accuracy:.3f}")
    print("Controls, which are simple models of one thing alone:")
    for name, accuracy in result.controls.items():
        print(f"  {name:<36}{accuracy:.3f}")
    print(result)
    if (run / SUMMARY).exists():
        print(f"The report is {write_run_report(run)}")
    else:
        print("The run is unfinished, so it has no report yet. Audit it again once it is finished.")


@shell.with_source_options
def study(
    name: Annotated[str, typer.Argument(help="paper, table1, asr, loso, channels, windows, transfer, or a TOML file.")],
    dataset: Annotated[
        str | None, typer.Option(metavar="NAME|PATH", help="Use this dataset in place of the study's own.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use this model in place of the study's own.")
    ] = None,
    evaluate_on: Annotated[
        str | None, typer.Option(metavar="NAME|PATH", help="The dataset that the transfer study is tested on.")
    ] = None,
    mode: options.Mode = None,
    weights: Annotated[
        str | None,
        typer.Option(
            metavar="PATH|random|MODEL=PATH,...", help="The pretrained weights. Default: those on the Hugging Face hub."
        ),
    ] = None,
    seeds: Annotated[str, typer.Option(metavar="A,B,...", help="Repeat the study with these seeds. Default: 42.")] = "",
    epochs: options.Epochs = None,
    subjects: options.Subjects = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the work and its time, and fit nothing.")] = False,
    jobs: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            help="How many folds to fit at once. Default: one for each GPU, or for every four cores.",
        ),
    ] = None,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to fit the folds on.")
    ] = None,
    data: shell.Data = shell.DATA,
    out: shell.Out = None,
    device: shell.Device = "auto",
    **source: object,
) -> None:
    """Run a grid of cross-validations, such as the paper's.

    Finished folds are kept in runs/cells, so the same command resumes a study.

    \b
    Examples:
      bci-offline study paper --dry-run
      bci-offline study channels --dataset sim --model riemann
    """
    from bci_offline.studies.grid import Overrides
    from bci_offline.studies.study import run_study

    numbers = options.whole_numbers(seeds, "--seeds")
    given = Overrides(
        dataset, model, mode, weights, numbers, epochs, shell.items(subjects), evaluate_on, data, shell.setup_of(source)
    )
    folder = run_study(name, given, jobs=jobs, cluster=cluster, device=device, dry_run=dry_run, out=out)
    if folder:
        for analysis, table in folder.tables.items():
            print(f"{analysis}:")
            _print_table(_essentials(table))
        print(f"The tables and report.html are in {folder}")


def benchmark(
    data_root: Annotated[
        Path, typer.Option("--data-root", "--data", metavar="DIR", help="The folder that holds the datasets.")
    ] = shell.DATA,
    model_name: Annotated[
        str,
        typer.Option(
            "--model-name", "--model", metavar="A,B,...", help="The models to compare with EEGNetv1, which always runs."
        ),
    ] = "EEGInception",
    datasets: Annotated[
        str,
        typer.Option(
            "--dataset",
            metavar="A,B,...",
            help="Any of highgamma, erp, pavlov, sleep and eyes. Default: all that are found.",
        ),
    ] = "",
    batch_size: Annotated[int, typer.Option(metavar="N", min=1, help="Trials in each step of training.")] = 64,
    n_epochs: Annotated[
        int, typer.Option("--n-epochs", "--epochs", metavar="N", min=1, help="Passes over the training trials.")
    ] = 100,
    splits: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="The files that list each fold's subjects. Default: splits/ in the data, or seeded folds.",
        ),
    ] = None,
    mode: options.Mode = None,
    weights: options.Weights = None,
    output_dir: Annotated[
        Path | None,
        typer.Option(
            "--output-dir", "--out", metavar="DIR", help="The folder for the results. Default: a new one in runs/."
        ),
    ] = None,
    device: shell.Device = "auto",
) -> None:
    """Run the five-dataset benchmark of Lee et al. (2025).

    It prepares each dataset whose download it finds, and compares each model with EEGNetv1 on unseen subjects.

    \b
    Example:
      bci-offline benchmark --data-root replay_data --dataset eyes --model riemann
    """
    from bci_models.families import FAMILIES
    from bci_offline.protocol.benchmark import RECIPE, run_benchmark

    table, report = run_benchmark(
        data_root,
        [name.lower() if name.lower() in FAMILIES else name for name in shell.items(model_name)],
        shell.items(datasets.lower()),
        recipe=RECIPE.model_copy(update={"batch_size": batch_size, "epochs": n_epochs}),
        mode=mode,
        weights=weights,
        splits=splits,
        device=device,
        out=output_dir,
    )
    _print_table(table)
    print(f"The report is {report}")


def _essentials(table: "pd.DataFrame") -> "pd.DataFrame":
    """A study's table with only the settings that differ between its rows, and its main scores."""
    settings = table.columns[: table.columns.tolist().index("accuracy")]
    same = [name for name in settings if table[name].nunique(dropna=False) == 1]
    return table.drop(columns=[*same, "balanced_accuracy", "f1_weighted", "runs"])


def _print_table(table: "pd.DataFrame") -> None:
    """Scores have three decimals. A p-value, or a setting such as a learning rate, is never rounded to zero."""

    def formatted(number: float) -> str:
        return f"{number:.1e}" if 0 < abs(number) < 0.001 else f"{number:.3f}"

    print(table.to_string(index=False, na_rep="", float_format=formatted))
