"""Getting a patient's session ready: their decoder, their headset, their stimulators and a folder."""

import uuid
from contextlib import ExitStack, closing

from bci_models.base import UserError
from bci_stream import storage
from bci_stream.decoder.card import Card
from bci_stream.dsp.channels import MissingElectrodes
from bci_stream.dsp.events import HANDS, REST, Start
from bci_stream.dsp.setup import NO_MARKERS, Setup
from bci_stream.lsl.receiver import Receiver
from bci_stream.lsl.simulated import SimulatedHeadset
from bci_stream.session.publisher import Publisher
from bci_stream.session.runner import Runner
from bci_stream.session.use import Use
from bci_stream.source.columns import ignores_preset
from bci_stream.therapy.choosing import DecoderChoice
from bci_stream.therapy.gate import Gate, is_the_patient
from bci_stream.therapy.options import Options
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.station import current_station, outlet_name
from bci_stream.therapy.stimulators.interface import Stimulator
from bci_stream.therapy.stimulators.kinds import stimulator_named
from bci_stream.therapy.stimulators.outlet import OutletStimulator
from bci_stream.therapy.therapy import Therapy

NOT_THE_PATIENT = "This stream is a replay or a simulation, so what the decoder learns from it is not kept."
PRESET_IGNORED = "This headset names its own electrodes, so those names are used, and not the preset's."


class CapChanged(UserError):
    """The headset lacks electrodes that the patient's decoder reads. `recalibrate` starts afresh on those it has."""


def open_therapy(
    patient: Patient, options: Options, setup: Setup, own_cues: bool, wait_s: float | None = None
) -> Therapy:
    """A session that is ready to begin. Blocks until the headset is connected.

    A simulated patient brings their own headset, and needs our cues.
    """
    storage.require_unused(options.out)
    session_id = uuid.uuid4().hex
    own_cues = own_cues or patient.simulated
    with ExitStack() as held:
        held.enter_context(patient.lock())
        choice = DecoderChoice(patient, options, options.protocol.cue_s if own_cues else max(0.0, setup.cue_offset_s))
        simulated = None
        if patient.simulated:
            headset = held.enter_context(closing(SimulatedHeadset()))
            simulated = headset.patient
            setup = Setup(stream=headset.name)
        stimulators = [held.enter_context(closing(each)) for each in _stimulators(patient, options, session_id)]
        receiver = held.enter_context(closing(_receiver(setup, choice, own_cues)))
        signal = _first_signal(receiver, wait_s, own_decoder=choice.cohort is None)
        problems = choice.problems + _connect(stimulators, required=options.arms)
        if setup.headset and ignores_preset(setup.headset, receiver.wait(wait_s).inlet.columns):
            problems.append(PRESET_IGNORED)
        use = choice.use_on(signal)
        if own_cues and not options.self_paced:
            _check_window(use.card, options)

        patient.remember(stimulator=options.stimulator, other_hand_still=options.other_hand_still)
        if not simulated:
            patient.remember_setup(setup)
        runner = _runner(patient, options, receiver, use, session_id)
        held.callback(runner.results.close)
        gate = Gate(runner, patient.record.affected_side, options.protocol.trigger, stimulators, patient.simulated)
        if not gate.hears_the_patient:
            problems.append(NOT_THE_PATIENT)
        elif use.personal and use.personal.learning:
            choice.history.expect(session_id)
        if options.arms:
            gate.arm(options.arm_self_paced)
        therapy = Therapy(patient, options, runner, gate, held.pop_all(), own_cues, simulated)
    if problems:
        therapy.tell(" ".join(problems), is_problem=True)
    return therapy


def _receiver(setup: Setup, choice: DecoderChoice, own_cues: bool) -> Receiver:
    if own_cues:
        setup = setup.model_copy(update={"markers": NO_MARKERS})
    # The gate must hear of rest and of the other hand, also where the decoder has no such class.
    receiver = Receiver(setup, choice.use.card if choice.use else None, choice.classes, (*HANDS, REST))
    receiver.takes_cues = not own_cues
    return receiver


def _runner(patient: Patient, options: Options, receiver: Receiver, use: Use, session_id: str) -> Runner:
    """Make the session's folder, and list it in the patient's record."""
    folder = storage.new_folder(options.out, "session", patient.folder / "sessions")
    patient.add_session(folder, session_id, played=not is_the_patient(receiver.origin, patient.simulated))
    record = patient.record  # after that write, which gives an older record its key
    return Runner(
        receiver,
        use,
        folder,
        deadline_s=options.deadline_s,
        publisher=Publisher() if options.publish else None,
        simulated=patient.simulated,
        details={
            "patient": record.key,
            "affected_side": record.affected_side,
            "protocol": options.protocol.model_dump(),
        },
        id=session_id,
    )


def _check_window(card: Card, options: Options) -> None:
    needed_s = card.preprocessing.window_s[1]
    if needed_s > options.protocol.imagery_s:
        raise UserError(f"The decoder reads {needed_s:g} s of imagery. Raise imagery_s in the protocol.")


def _stimulators(patient: Patient, options: Options, session_id: str) -> list[Stimulator]:
    devices = [stimulator_named(options.stimulator, options.protocol)] if options.stimulator else []
    return [OutletStimulator(outlet_name(current_station(), patient.simulated), session_id), *devices]


def _connect(stimulators: list[Stimulator], required: bool) -> list[str]:
    """Returns what went wrong. A session can run without its stimulators, and arming tries them again."""
    problems = []
    for stimulator in stimulators:
        try:
            stimulator.connect()
        except UserError as error:
            if required:
                raise
            problems.append(str(error))
    return problems


def _first_signal(receiver: Receiver, wait_s: float | None, own_decoder: bool) -> Start:
    try:
        return receiver.wait(wait_s).unpacker.start
    except MissingElectrodes as error:
        if not own_decoder:
            raise
        raise CapChanged(
            f"This headset lacks {', '.join(error.names)}, which the patient's decoder reads. If the cap has changed, "
            "start afresh with --recalibrate. If only its labels are wrong, correct them with --channel-names."
        ) from error
