"""`bci-replay`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bci_stream.commands import shell

app = shell.new_app()


def _speed(text: str) -> float:
    speed = float("inf") if text == "max" else float(text)
    if not speed > 0:
        raise typer.BadParameter("give a number above 0, or max.")
    return speed


@app.command()
@shell.with_source_options
def replay(
    source: Annotated[str, typer.Argument(help="A subject, such as sim/ID05 or eegmmidb/S007, or a path.")],
    decoder: Annotated[
        Path | None,
        typer.Option(
            metavar="RUN|DECODER|starter", help="The decoder to use. Default: the newest run on that dataset."
        ),
    ] = None,
    speed: Annotated[
        float | None,
        typer.Option(
            parser=_speed,
            metavar="N|max",
            help="How fast to play, where 1 is real time. Default: 1 in a window, else max.",
        ),
    ] = None,
    allow_seen: Annotated[
        bool, typer.Option("--allow-seen", help="Accept a decoder that was fitted on this subject's other EEG.")
    ] = False,
    lsl: Annotated[
        bool, typer.Option("--lsl", help="Play it onto LSL, and receive it like a headset's stream.")
    ] = False,
    patient: Annotated[
        str | None, typer.Option(metavar="ID", help="Learn as in that patient's session. Their record is not changed.")
    ] = None,
    classes: shell.Classes = None,
    false_rate: shell.FalseRate = None,
    detector: shell.Detector = None,
    other_hand_still: shell.OtherHandStill = None,
    continuous: shell.Continuous = False,
    false_per_minute: shell.FalsePerMinute = None,
    windows_hz: shell.Windows = None,
    allow_confounded: shell.AllowConfounded = False,
    early: shell.Early = False,
    words: shell.Words = None,
    publish: shell.Publish = False,
    headless: shell.Headless = False,
    data: shell.Data = shell.DATA,
    out: shell.Out = None,
    device: shell.Device = "auto",
    weights: shell.MovedWeights = None,
    **described: object,
) -> None:
    """Stream a recording through a decoder, as if it were live.

    \b
    Examples:
      bci-replay sim/ID05 --headless
      bci-replay mine.edf --decoder starter --events left=T1,right=T2
    """
    from bci_stream.commands.printing import print_decision, print_moment, print_summary
    from bci_stream.personal.learner import Settings
    from bci_stream.session.replay import prepare_replay, replay_of
    from bci_stream.storage import require_unused

    _check_options(lsl, speed, publish, patient)
    require_unused(out)
    windows = shell.has_screen() and not headless
    options: dict[str, Any] = {
        "data": data,
        "device": device,
        "weights": weights,
        "setup": shell.setup_of(described),
        "allow_seen": allow_seen,
        "early": early,
        "detector": detector,
        "continuous": continuous,
        "false_per_minute": false_per_minute,
        "windows_hz": windows_hz,
        "classes": shell.items(classes.lower()) if classes else None,
    }
    given = {"false_rate": false_rate, "other_hand_still": other_hand_still}
    settings: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if patient:
        from bci_stream.therapy.learning_replay import learning_replay_of, plan_for
        from bci_stream.therapy.patients import Patient

        plan = plan_for(Patient(patient), source, decoder, allow_confounded=allow_confounded, **settings, **options)
        runner = learning_replay_of(plan, out)
    else:
        personal = Settings(**settings) if settings else None
        plan = prepare_replay(source, decoder, personal=personal, **options)
        if lsl:
            from bci_stream.session.opening import play_over_lsl

            runner = play_over_lsl(plan, out, publish)
        else:
            runner = replay_of(plan, out)
    if runner.source.pacer:
        runner.source.pacer.speed = speed or (1.0 if windows else float("inf"))
    results = runner.results
    model = plan.use.card.architecture.model
    through = model if plan.use.name == model else f"{model} ({plan.use.name})"
    print(f"Replaying {source} through {through}. {results.caveat}".rstrip())
    if windows:
        from bci_stream.commands.windows import open_windows
        from bci_stream.therapy.driver import Driver

        open_windows(words, lambda route: route.replay(Driver(runner, source)))
        return
    shell.stop_on_signals(runner.stop)
    print_summary(runner.run(print_decision, on_moment=print_moment), results.caveat, results.folder)


def _check_options(lsl: bool, speed: float | None, publish: bool, patient: str | None) -> None:
    from bci_models.base import UserError

    if lsl and speed not in (None, 1):
        raise UserError("--lsl plays in real time. Leave out --speed.")
    if publish and not lsl:
        raise UserError("--publish needs --lsl, because a plain replay does not use the network.")
    if patient and lsl:
        raise UserError("--patient and --lsl don't go together. Leave one out.")


def main(args: list[str] | None = None) -> None:
    """Run `bci-replay`."""
    shell.run(app, args)
