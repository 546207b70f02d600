"""`bci-offline inspect` and `erd`."""

import json
from itertools import groupby
from statistics import median
from typing import TYPE_CHECKING, Annotated

import typer

from bci_offline.commands.options import Pair
from bci_stream.commands import shell

if TYPE_CHECKING:
    from bci_offline.inspection import Inspection


@shell.with_source_options
def inspect(
    source: Annotated[str, typer.Argument(help="A file, a folder, a dataset or one of its subjects.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
    data: shell.Data = shell.DATA,
    **described: object,
) -> None:
    """Show how recordings are read, how good they are, and which options they need.

    \b
    Example:
      bci-offline inspect my_data --events left=T1,right=T2
    """
    from bci_offline import inspection

    found = inspection.inspect(source, data, shell.setup_of(described))
    if as_json:
        print(json.dumps(found, indent=2))
        return
    _print_people(found)
    print(f"Signal: {found['duration_s']:.1f} s at {found['rate_hz']:g} Hz")
    print(f"Electrodes ({len(found['channels'])}): {' '.join(found['channels'])}")
    _print_quality(found)
    for title, counts in ("Cues", found["cues"]), ("Markers left unmapped", found["unmapped"]):
        print(f"{title}:", ", ".join(f"{count} of {name!r}" for name, count in counts.items()) or "none")
    if found["cues"]:
        others = "".join(f", {count} {reason}" for reason, count in found["unusable"].items())
        print(f"Usable trials: {found['usable']} of {sum(found['cues'].values())}{others}")
    for line in found["advice"]:
        print(line)


def _print_people(found: "Inspection") -> None:
    from bci_stream.storage import caveats

    caveat = caveats(found["simulated"], random_weights=False)
    print(f"Subjects: {len(found['subjects'])}. Recordings: {len(found['recordings'])}.", caveat)
    for subject, recordings in groupby(found["recordings"], key=lambda each: each["subject"]):
        print(f"  {subject}:")
        for each in recordings:
            session = f"session {each['session']}, " if each["session"] else ""
            print(f"    {each['name']} ({session}{sum(each['cues'].values())} cues, {each['usable']} usable)")


def _print_quality(found: "Inspection") -> None:
    print(f"  {'Electrode':<10}{'8-30 Hz µV':>10}  Quality")
    for name in dict.fromkeys(name for each in found["recordings"] for name in each["quality"]):
        own = {each["name"]: each["quality"][name] for each in found["recordings"] if name in each["quality"]}
        amplitudes_uv = [quality["rms_uv"] for quality in own.values() if quality["rms_uv"] is not None]
        amplitude = f"{median(amplitudes_uv):.1f}" if amplitudes_uv else "-"
        by_state: dict[str, list[str]] = {}
        for recording, quality in own.items():
            by_state.setdefault(quality["state"], []).append(recording)
        states = [_where(state, names, len(own)) for state, names in by_state.items() if state != "good"]
        print(f"  {name:<10}{amplitude:>10}  {'; '.join(states) or 'good'}")


def _where(state: str, recordings: list[str], total: int) -> str:
    if len(recordings) == total:
        return state
    if len(recordings) == 1:
        return f"{state} in {recordings[0]}"
    return f"{state} in {len(recordings)} of {total} recordings"


@shell.with_source_options
def erd(
    sources: Annotated[list[str], typer.Argument(help="Subjects such as uet175/ID01, or paths.")],
    window: Annotated[
        Pair, typer.Option(metavar="START END", help="The seconds of imagery to measure. Default: 0.5 2.5.")
    ] = None,
    baseline: Annotated[
        Pair,
        typer.Option(
            metavar="START END",
            help="The seconds to compare with. Default: -3 -1, where that fits.",
        ),
    ] = None,
    data: shell.Data = shell.DATA,
    out: shell.Out = None,
    **described: object,
) -> None:
    """Measure how mu and beta power change in imagery (ERD), for one person or a group.

    \b
    Example:
      bci-offline erd eegmmidb/S007
      bci-offline erd eegmmidb/S007 --window 0 4 --baseline -1 0   # as in the paper
    """
    from bci_offline.reports.erd import clinical_table, compare_erd, write_erd_report
    from bci_stream import storage
    from bci_stream.dsp.erd import describe_spans

    storage.require_unused(out)
    comparison = compare_erd(sources, window, baseline, data=data, setup=shell.setup_of(described))
    print(f"ERD in percent, with 95% intervals. A star marks a clear change. {comparison.caveat}".strip())
    print(describe_spans(comparison.task_s, comparison.baseline_s))
    print(comparison.in_words.to_string(index=False))
    fields = clinical_table(comparison.people)
    if len(fields):
        print(fields.to_string(index=False))
    print(f"The report is {write_erd_report(comparison, out)}")
