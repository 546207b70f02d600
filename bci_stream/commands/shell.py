"""What every command shares: its options, and how it reports a user's mistake."""

import atexit
import gc
import inspect
import io
import logging
import os
import signal
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

if TYPE_CHECKING:
    from bci_stream.dsp.setup import Setup

Data = Annotated[Path, typer.Option(metavar="DIR", help="The folder that holds the datasets.")]
Out = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The folder for the results. Default: a new one in runs/, or with the patient."),
]
Device = Annotated[str, typer.Option(metavar="NAME", help="Where the model runs: auto, cpu, cuda or cuda:N.")]
ChannelNames = Annotated[
    str | None,
    typer.Option(metavar="C3,Cz,...", help="The electrode of each column, if the labels are missing or wrong."),
]
MovedWeights = Annotated[
    Path | None, typer.Option(metavar="PATH", help="The pretrained weights, if they have moved since training.")
]
Rate = Annotated[
    float | None,
    typer.Option(metavar="HZ", help="The true sampling rate, where the source states none or a wrong one."),
]
FileStream = Annotated[str | None, typer.Option(metavar="NAME", help="The EEG stream of an XDF file with several.")]
FileMarkers = Annotated[
    str | None, typer.Option(metavar="NAME", help="The marker stream of an XDF file. Default: all.")
]
Layout = Annotated[
    str | None,
    typer.Option(
        metavar="PATTERN", help='How paths name people, such as "{subject}_run{run}.vhdr". Default: the usual names.'
    ),
]
Task = Annotated[str | None, typer.Option(metavar="NAME", help="The task to use, where the files hold several.")]
Sessions = Annotated[str | None, typer.Option(metavar="A,B,...", help="Use only these sessions. Default: all.")]
Runs = Annotated[str | None, typer.Option(metavar="1,2,...", help="Use only these runs. Default: all.")]
Headless = Annotated[bool, typer.Option("--headless", help="Open no window.")]
Publish = Annotated[
    bool, typer.Option("--publish", help="Send the outcomes to an LSL outlet. Anyone on the network can read it.")
]
Headset = Annotated[
    Literal["emotiv", "unicorn", "openbci", "biosemi32", "biosemi64"] | None,
    typer.Option(help="Use this headset's electrode names, if the signal has none."),
]
Units = Annotated[
    str | None,
    typer.Option(
        metavar="UNIT",
        help="The signal's unit: V, mV, uV, nV, or the size of one count, such as 0.022uV. Default: as labelled.",
    ),
]
Mains = Annotated[
    int | None,
    typer.Option(
        metavar="50|60|0",
        envvar="BCI_MAINS",
        help="The mains frequency, or 0 for no notch. Default: found in the signal.",
    ),
]
Reference = Annotated[str | None, typer.Option(metavar="A,B,...|average", help="Subtract the mean of these channels.")]
Events = Annotated[str | None, typer.Option(metavar="left=769,...", help="The markers that cue each class.")]
CueOffset = Annotated[float | None, typer.Option(metavar="S", help="Seconds from a marker to the start of imagery.")]
Early = Annotated[bool, typer.Option("--early", help="Answer before the window ends, if the decoder can.")]
Words = Annotated[Path | None, typer.Option(metavar="FILE", help="A file that translates the windows.")]
AllowConfounded = Annotated[
    bool, typer.Option("--allow-confounded", help="Give a patient feedback from a decoder that may read gaze.")
]
FalseRate = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE", min=0.01, max=0.49, help="The share of rest that may pass as an attempt. Default: 0.15."
    ),
]
Detector = Annotated[
    Literal["starter", "model"] | None,
    typer.Option(help="What finds the attempts. Default: the decoder's model if it has a rest or idle class."),
]
OtherHandStill = Annotated[
    bool | None,
    typer.Option(
        "--other-hand-still/--check-other-hand",
        help="Confirm that the other hand does not move, so that EEG which points to it withholds no reward.",
        show_default=False,
    ),
]
Continuous = Annotated[bool, typer.Option("--continuous", help="Find attempts at any moment, without cues.")]
FalsePerMinute = Annotated[
    float | None,
    typer.Option(metavar="N", help="With --continuous: how many false activations a minute you accept. Default: 2."),
]
Windows = Annotated[
    float | None,
    typer.Option(
        "--windows",
        metavar="16|8|4|2|1",
        help="With --continuous: how many windows are decoded in a second. Default: 16.",
    ),
]
Classes = Annotated[
    str | None, typer.Option(metavar="A,B", help="The classes to decode, such as left,right or right,rest.")
]
DATA = Path("replay_data")


def new_app() -> typer.Typer:
    """A command line with plain help, and without Typer's own tracebacks."""
    return typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def with_source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command, in place of its `**` parameter, the options that describe a user's own files."""
    options = {
        "channel_names": ChannelNames,
        "headset": Headset,
        "units": Units,
        "mains": Mains,
        "reference": Reference,
        "events": Events,
        "cue_offset": CueOffset,
        "rate": Rate,
        "stream": FileStream,
        "markers": FileMarkers,
        "layout": Layout,
        "task": Task,
        "sessions": Sessions,
        "runs": Runs,
    }
    signature = inspect.signature(command)
    *own, rest = signature.parameters.values()
    added = [
        inspect.Parameter(name, rest.KEYWORD_ONLY, default=None, annotation=kind) for name, kind in options.items()
    ]
    command.__signature__ = signature.replace(parameters=[*own, *added])  # type: ignore[attr-defined]
    command.__annotations__ |= options
    return command


def setup_of(options: Mapping[str, object]) -> "Setup":
    """The `Setup` in a command's options. Options that don't describe a source of EEG are passed over."""
    from bci_stream.dsp.setup import Setup

    return Setup.given(**{name: options.get(Setup.option(name)[2:].replace("-", "_")) for name in Setup.model_fields})


def items(text: str) -> tuple[str, ...]:
    """The items of a list with commas."""
    return tuple(item.strip() for item in text.split(",") if item.strip())


def has_screen() -> bool:
    """Whether a window could be opened."""
    if os.environ.get("SSH_CONNECTION") or sys.platform not in ("win32", "darwin"):
        return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    return True


def stop_on_signals(stop: Callable[[], object]) -> None:
    """Call `stop` on Ctrl+C, on a polite kill and, except on Windows, when the terminal closes."""
    for number in signal.Signals:
        if number.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
            signal.signal(number, lambda *_: stop())


def run(app: typer.Typer, args: list[str] | None = None) -> None:
    """Run a command. A user's mistake gets one line and exit status 2."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a redirected console on Windows can't encode every name
        sys.stdout.reconfigure(errors="backslashreplace")
    if "--help" in (args or sys.argv):  # before the imports, so that it is quick
        app(args)
    from pydantic import ValidationError

    from bci_models.base import UserError, log
    from bci_stream.storage import first_problem

    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(logging.INFO)
    log.propagate = False  # some libraries give the root logger a handler
    atexit.register(gc.freeze)  # Python would take half a second to search the libraries for garbage as it ends
    try:
        sys.exit(app(args, standalone_mode=False))
    except UserError as error:
        message = str(error)
    except ValidationError as error:
        message = f"{first_problem(error)}. See --help."
    except typer.TyperException as error:
        message = f"{getattr(error, 'format_message', error.__str__)()} See --help."
    except MemoryError:
        message = "There is not enough memory. Use fewer subjects or channels, or shorter files."
    except OSError as error:
        message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
    print("error:", " ".join(message.split()), file=sys.stderr)
    sys.exit(2)
