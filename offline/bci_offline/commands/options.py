"""Options that several subcommands take."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from bci_stream.commands import shell

Pair = tuple[float, float] | None
Run = Annotated[Path, typer.Argument(help="The folder of a finished run.")]
Mode = Annotated[
    Literal["lora", "head", "full"] | None,
    typer.Option(help="Which part of a pretrained model is trained. Default: lora."),
]
Weights = Annotated[
    str | None,
    typer.Option(metavar="PATH|random", help="The pretrained weights. Default: those on the Hugging Face hub."),
]
Subjects = Annotated[
    str, typer.Option(metavar="A,B,...", help="Use only these people. Default: all that are on the disk.")
]
Epochs = Annotated[int | None, typer.Option(metavar="N", min=1, help="Passes over the training trials. Default: 50.")]
Simulated = Annotated[bool, typer.Option("--simulated", help="Use the simulated patients of rehearsals.")]
Classes = Annotated[
    str, typer.Option(metavar="A,B,...", help="Two or more classes. The class idle is the time between trials.")
]
DATASET_HELP = "uet175, eegmmidb, sim, moabb:NAME, or a path."
MODEL_HELP = (
    "riemann, csp, eegnet, eegnetv1, eeginception, reve-base, reve-large, reve-base-flat, reve-large-flat, "
    "labram-base, or your own as module:factory."
)


def whole_numbers(text: str, option: str) -> tuple[int, ...]:
    """The numbers in an option's list with commas."""
    from bci_models.base import UserError

    items = shell.items(text)
    if not all(item.isdecimal() and len(item) <= 10 for item in items):
        raise UserError(f"{option} takes whole numbers, such as 2,4,8, not {text!r}.")
    return tuple(map(int, items))
