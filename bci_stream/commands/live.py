"""`bci-live`."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from bci_stream.commands import shell

if TYPE_CHECKING:
    from bci_stream.dsp.setup import Setup
    from bci_stream.session.results import Results, Summary

FOR_PATIENTS = (
    "new_patient",
    "protocol",
    "arm",
    "arm_self_paced",
    "stimulator",
    "station",
    "false_rate",
    "other_hand_still",
    "recalibrate",
)

app = shell.new_app()


@app.command()
def live(
    patient: Annotated[str | None, typer.Option(metavar="ID", help="The patient of this session.")] = None,
    new_patient: Annotated[
        Literal["left", "right"] | None, typer.Option(help="Add the patient to the records, with this affected hand.")
    ] = None,
    stream: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|sim", help="The headset's stream, or sim for a simulated patient. Default: the only one."
        ),
    ] = None,
    markers: Annotated[
        str | None, typer.Option(metavar="NAME|none", help="The stream of the cues. Default: the only marker stream.")
    ] = None,
    decoder: Annotated[
        Path | None,
        typer.Option(
            metavar="RUN|DECODER|starter",
            help="The decoder to use. Default: the patient's own, or the starter for a new patient.",
        ),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Show the streams and the signal's quality, and exit.")
    ] = False,
    install_launcher: Annotated[
        bool, typer.Option("--install-launcher", help="Put an icon on the desktop that opens the list of patients.")
    ] = False,
    duration: Annotated[
        float | None, typer.Option(metavar="S", min=0, help="Stop after this many seconds. Default: on Ctrl+C.")
    ] = None,
    deadline: Annotated[
        float, typer.Option(metavar="S", min=0, help="Abstain if a decision is more than this many seconds late.")
    ] = 1.0,
    protocol: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE", help="The timing of the trials: standard, self-paced, uet175, or a TOML file."
        ),
    ] = None,
    classes: shell.Classes = None,
    recalibrate: Annotated[
        bool, typer.Option("--recalibrate", help="Start the patient's decoder again, as after a change of cap.")
    ] = False,
    arm: Annotated[bool, typer.Option("--arm", help="Send triggers for a stimulator.")] = False,
    arm_self_paced: Annotated[
        bool, typer.Option("--arm-self-paced", help="Send triggers in a session that has no cues.")
    ] = False,
    stimulator: Annotated[
        str | None,
        typer.Option(
            metavar="KIND:PORT|none",
            help="Also send the triggers to this device: serial:PORT if it reads commands, or triggerbox:PORT if it "
            "puts each byte on output lines. It is remembered.",
        ),
    ] = None,
    station: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="This room's name in the outlet of triggers. It is remembered. Default: the computer's name.",
        ),
    ] = None,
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
    headset: shell.Headset = None,
    channel_names: shell.ChannelNames = None,
    units: shell.Units = None,
    rate: shell.Rate = None,
    mains: shell.Mains = None,
    reference: shell.Reference = None,
    events: shell.Events = None,
    cue_offset: shell.CueOffset = None,
    out: shell.Out = None,
    device: shell.Device = "auto",
    weights: shell.MovedWeights = None,
) -> None:
    """Run a session on a headset's LSL stream, and record it.

    \b
    Examples:
      bci-live                   # open the list of patients
      bci-live --stream sim      # rehearse, with no headset
      bci-live --check           # show what the headset sends
      bci-live --patient P01 --stimulator serial:COM3
    """
    from bci_stream.commands.printing import print_decision, print_moment

    setup = shell.setup_of(locals())
    if install_launcher:
        from bci_stream.display import launcher

        print(f"The launcher is {launcher.install()}")
        return
    if check:
        from bci_stream.commands.check import print_check

        print_check(setup, decoder, duration)
        return
    simulated = stream == "sim"
    windows = shell.has_screen() and not headless
    if not (windows or patient or simulated):
        from bci_stream.session.opening import open_live
        from bci_stream.therapy.awake import inhibit_sleep

        _refuse_without_patient(locals())
        session = open_live(
            decoder,
            setup,
            out=out,
            device=device,
            weights=weights,
            deadline_s=deadline,
            publish=publish,
            early=early,
            classes=shell.items(classes.lower()) if classes else None,
            continuous=continuous,
            false_per_minute=false_per_minute,
            windows_hz=windows_hz,
            wait_s=duration,
            detector=detector,
        )
        run = partial(session.run, print_decision, duration_s=duration, on_moment=print_moment)
        with inhibit_sleep():
            _run_on_terminal(run, session.stop, session.results)
        return
    from bci_stream.therapy.patients import Patient
    from bci_stream.therapy.protocol import Protocol
    from bci_stream.therapy.station import remember_station

    options = {
        "decoder": decoder,
        "protocol": Protocol.named(protocol) if protocol else None,
        "classes": shell.items(classes.lower()) if classes else None,
        "early": early,
        "publish": publish,
        "arm": arm,
        "arm_self_paced": arm_self_paced,
        "continuous": continuous,
        "false_per_minute": false_per_minute,
        "windows_hz": windows_hz,
        "false_rate": false_rate,
        "detector": detector,
        "other_hand_still": other_hand_still,
        "allow_confounded": allow_confounded,
        "recalibrate": recalibrate,
        "deadline_s": deadline,
        "duration_s": duration,
        "device": device,
        "weights": weights,
        "out": out,
    }
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    if stimulator:
        given["stimulator"] = None if stimulator == "none" else stimulator
    if station:
        remember_station(station)
    if new_patient:
        Patient(patient or "", simulated).create(new_patient)
    if windows:
        from bci_stream.commands.windows import open_windows

        open_windows(words, lambda route: route.begin(patient, simulated, given, setup))
    else:
        _treat_unattended(patient, simulated, given, setup)


def _refuse_without_patient(given: Mapping[str, object]) -> None:
    from bci_models.base import UserError

    for name in FOR_PATIENTS:
        if given[name]:
            raise UserError(f"--{name.replace('_', '-')} is for a patient's session. Add --patient ID.")


def _treat_unattended(id: str | None, simulated: bool, given: dict[str, Any], setup: "Setup") -> None:
    from bci_stream.commands.printing import print_decision
    from bci_stream.report.progress import write_progress_report
    from bci_stream.report.session import write_session_report
    from bci_stream.therapy.headless import run_unattended
    from bci_stream.therapy.opening import open_therapy
    from bci_stream.therapy.options import Options
    from bci_stream.therapy.patients import Patient

    patient = Patient(id or "rehearsal", simulated)
    if not (id or patient.exists):
        patient.create("right")
    options = Options.of(patient, **given)
    setup = patient.record.setup.overridden_by(setup)
    therapy = open_therapy(patient, options, setup, own_cues=False, wait_s=options.duration_s)
    results = therapy.driver.results
    writers = partial(write_session_report, results.folder), partial(write_progress_report, patient)
    _run_on_terminal(partial(run_unattended, therapy, *writers, on_decision=print_decision), therapy.stop, results)


def _run_on_terminal(run: Callable[[], "Summary"], stop: Callable[[], object], results: "Results") -> None:
    from bci_stream.commands.printing import print_summary

    print(f"Recording into {results.folder}. Ctrl+C ends the session. {results.caveat}", flush=True)
    shell.stop_on_signals(stop)
    print_summary(run(), results.caveat, results.folder)


def main(args: list[str] | None = None) -> None:
    """Run `bci-live`."""
    shell.run(app, args)
