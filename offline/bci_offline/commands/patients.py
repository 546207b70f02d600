"""`bci-offline patient`, `calibrate` and `report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bci_offline.commands import options
from bci_stream.commands import shell

if TYPE_CHECKING:
    from bci_stream.therapy.history import DecoderHistory
    from bci_stream.therapy.patients import Patient


def patient(
    id: Annotated[
        str | None, typer.Argument(metavar="ID", help="The patient. Without an ID, all patients are listed.")
    ] = None,
    freeze: Annotated[
        bool | None, typer.Option("--freeze/--unfreeze", help="Stop or resume learning.", show_default=False)
    ] = None,
    rollback: Annotated[int | None, typer.Option(metavar="VERSION", help="Make that version the current one.")] = None,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B", help="Which decoder, if the patient has several.")
    ] = None,
    bids: Annotated[Path | None, typer.Option(metavar="DIR", help="Export the sessions as a BIDS dataset.")] = None,
    simulated: options.Simulated = False,
) -> None:
    """List, freeze or roll back a patient's decoders, and write their progress report.

    \b
    Example:
      bci-offline patient P01 --rollback 2
    """
    from bci_stream.report.progress import write_progress_report
    from bci_stream.therapy.patients import Patient, known_ids, root

    if id is None:
        print(f"Patients in {root(simulated)}:", *known_ids(simulated) or ["none"], sep="\n  ")
        return
    person = Patient(id, simulated)
    print(f"{person.record.id}: affected side {person.record.affected_side}; sessions: {len(person.sessions)}")
    for folder in person.lost_sessions:
        print(f"Left out: {folder} no longer holds this patient's session.")
    histories = person.histories
    if classes:
        histories = [each for each in histories if each.folder == person.history(shell.items(classes.lower())).folder]
    if freeze is not None or rollback is not None:
        _change(person, histories, freeze, rollback)
    for history in histories:
        print(f"Decoders for {history.folder.name}:", *history.describe(), sep="\n  ")
    if bids:
        from bci_offline.bids import export_bids

        print(f"{export_bids(person, bids)} runs are in {bids}")
    print(f"The progress report is {write_progress_report(person)}")


def _change(person: "Patient", histories: list["DecoderHistory"], freeze: bool | None, rollback: int | None) -> None:
    from bci_models.base import UserError
    from bci_stream.therapy.learning import recover

    if len(histories) != 1:
        raise UserError(f"{person.id} has {len(histories)} such decoders. Name the one to change with --classes.")
    (history,) = histories
    with person.lock():
        if rollback is None:
            recover(person, history)
        else:
            history.make_current(rollback)
        if freeze is not None:
            history.freeze(freeze)


def calibrate(
    id: Annotated[str | None, typer.Argument(metavar="ID", help="The patient.")] = None,
    patient: Annotated[str | None, typer.Option(metavar="ID", help="Another way to give the ID.")] = None,
    classes: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Which decoder to fit. Default: that of the hands which they train."),
    ] = None,
    broadband: Annotated[
        bool,
        typer.Option("--broadband", help="Don't limit a trained decoder to motor rhythms. The result never triggers."),
    ] = False,
    simulated: options.Simulated = False,
    device: shell.Device = "auto",
) -> None:
    """Fit a patient's decoder again between sessions, and keep the result if it is better.

    \b
    Example:
      bci-offline calibrate P01
    """
    from bci_offline import calibration
    from bci_stream.therapy.patients import Patient

    person = Patient(id or patient or "", simulated)
    print(calibration.calibrate(person, shell.items(classes.lower()) if classes else person.classes, broadband, device))


def report(session: Annotated[Path, typer.Argument(help="The folder of a live or replayed session.")]) -> None:
    """Write a session's report, also if the session was killed.

    \b
    Example:
      bci-offline report runs/20270104-101500-live
    """
    from bci_stream.report.session import write_session_report

    print(f"The report is {write_session_report(session)}")
