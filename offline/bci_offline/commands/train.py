"""`bci-offline train`."""

from typing import Annotated, Literal

import typer

from bci_offline.commands import options
from bci_offline.commands.options import Pair
from bci_stream.commands import shell

CV_HELP = (
    "N folds of subjects, or leave one subject out. Within each person: test their last third of trials (within),"
    " each of their runs (runs), or each of their sessions (session)."
)
CURVE_HELP = "Also fit on these numbers of people or, within a person, of trials: a learning curve."


@shell.with_source_options
def train(
    model: Annotated[str, typer.Option(metavar="NAME", help=options.MODEL_HELP)],
    dataset: Annotated[str, typer.Option(metavar="NAME|PATH", help=options.DATASET_HELP)] = "uet175",
    mode: options.Mode = None,
    weights: options.Weights = None,
    cv: Annotated[str, typer.Option(metavar="N|loso|within|runs|session", help=CV_HELP)] = "5",
    curve: Annotated[str, typer.Option(metavar="N,N,...", help=CURVE_HELP)] = "",
    channels: Annotated[
        str, typer.Option(metavar="SET", help="The electrodes: s22, fc+c, c, all, or a list such as C3,Cz,C4.")
    ] = "all",
    window: Annotated[
        Pair,
        typer.Option(
            metavar="START END", help="The seconds of imagery to decode. Default: 0 4; for riemann and csp, 0.5 2.5."
        ),
    ] = None,
    band: Annotated[
        Pair,
        typer.Option(
            metavar="LOW HIGH", help="The band-pass filter, in Hz. Default: the dataset's; for riemann and csp, 8 30."
        ),
    ] = None,
    classes: options.Classes = "left,right",
    trials: Annotated[
        Literal["accepted", "all"], typer.Option(help="Whether to fit on trials that the dataset rejected.")
    ] = "accepted",
    align: Annotated[
        bool, typer.Option("--align", help="Whiten each person's EEG by their own clean signal so far.")
    ] = False,
    early: Annotated[bool, typer.Option("--early", help="Train a network to answer from part of a trial too.")] = False,
    asr: Annotated[bool, typer.Option("--asr", help="Clean with ASR, for offline comparison only.")] = False,
    subjects: options.Subjects = "",
    fold: Annotated[int | None, typer.Option(metavar="K", help="Fit only this fold, counted from 0.")] = None,
    epochs: options.Epochs = None,
    batch_size: Annotated[
        int | None,
        typer.Option(metavar="N", help="Trials in each step of training. Default: 64 if pretrained, else 32."),
    ] = None,
    learning_rate: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="A network's learning rate. Default: 5e-4 if pretrained, else 1e-3."),
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The seed of all random choices. Default: 42.")] = None,
    data: shell.Data = shell.DATA,
    out: shell.Out = None,
    device: shell.Device = "auto",
    **source: object,
) -> None:
    """Cross-validate a model, and fit it on everyone.

    The run's folder gets the scores, a report, and a decoder for new people. The same command resumes a run that was
    interrupted.

    \b
    Examples:
      bci-offline train --model riemann --dataset sim
      bci-offline train --model csp --dataset my_folder --cv within --curve 10,20
    """
    from bci_offline import training
    from bci_offline.cell import recipe_for
    from bci_offline.commands.analyses import print_run
    from bci_stream.decoder.design import Design
    from bci_stream.decoder.lookup import SUMMARY

    design = Design(
        model=model,
        mode=mode,
        weights=weights,
        channels=channels,
        classes=shell.items(classes.lower()),
        window_s=window,
        band_hz=band,
        trials=trials,
        aligned=align,
        early=early,
        asr=asr,
    )
    folder = training.train(
        design,
        dataset,
        recipe=recipe_for(model, epochs=epochs, batch_size=batch_size, learning_rate=learning_rate, seed=seed),
        cv=cv,
        curve=options.whole_numbers(curve, "--curve"),
        subjects=subjects,
        fold=fold,
        data=data,
        setup=shell.setup_of(source),
        device=device,
        out=out,
    )
    if (folder / SUMMARY).exists():
        print_run(folder)
    else:
        print(f"Fold {fold} is in {folder}. The same command without --fold finishes the run.")
