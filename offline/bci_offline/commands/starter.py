"""`bci-offline starter`."""

from pathlib import Path
from typing import Annotated

import typer

from bci_offline.commands.options import DATASET_HELP, Subjects
from bci_stream.commands import shell


@shell.with_source_options
def starter(
    dataset: Annotated[str, typer.Argument(help=DATASET_HELP)],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The new file.")] = Path("starter.safetensors"),
    subjects: Subjects = "",
    data: shell.Data = shell.DATA,
    **described: object,
) -> None:
    """Build a starter, which needs no calibration, from the people of a dataset.

    \b
    Example:
      bci-offline starter eegmmidb --out starter.safetensors
    """
    from bci_offline.starter import build_starter
    from bci_stream.storage import caveats

    about = build_starter(dataset, out, subjects, data, shell.setup_of(described)).about
    counts = f"People: {len(about.members)}. Electrodes: {len(about.electrodes)}."
    print(f"{counts} {caveats(about.simulated, random_weights=False)}".strip())
    print(f"Use it with --decoder {out}")
