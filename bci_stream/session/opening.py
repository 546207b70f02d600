"""Starting a live session on a headset, or on a recording that is played onto LSL."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bci_models.base import UserError, log
from bci_stream import storage
from bci_stream.decoder.design import calibration_card
from bci_stream.dsp.events import HANDS, REST
from bci_stream.dsp.setup import Setup
from bci_stream.lsl.receiver import Receiver
from bci_stream.session.loading import Loader, is_starter
from bci_stream.session.publisher import Publisher
from bci_stream.session.runner import DEADLINE_S, Runner
from bci_stream.session.use import Detector, Use

if TYPE_CHECKING:  # it would import every file reader
    from bci_stream.session.replay import ReplayPlan


def open_live(
    decoder: str | Path | None = None,
    setup: Setup | None = None,
    *,
    out: str | Path | None = None,
    device: str = "auto",
    weights: str | Path | None = None,
    deadline_s: float = DEADLINE_S,
    publish: bool = False,
    early: bool = False,
    classes: Sequence[str] | None = None,
    continuous: bool = False,
    false_per_minute: float | None = None,
    windows_hz: float | None = None,
    wait_s: float | None = None,
    detector: Detector | None = None,
) -> Runner:
    """Warm the decoder up and connect. Without a decoder the session is recorded, and every cue abstains."""
    out = Path(out) if out else None
    storage.require_unused(out)
    setup = setup or Setup()
    loader = Loader(
        device,
        Path(weights) if weights else None,
        early=early,
        classes=tuple(classes or ()),
        continuous=continuous,
        false_per_minute=false_per_minute,
        windows_hz=windows_hz,
        cue_lead_s=max(setup.cue_offset_s, 0.0),
        keep_up=True,
        detector=detector,
    )
    if continuous and not decoder:
        raise UserError("--continuous needs a decoder. Add --decoder starter, or name your own.")
    use = None
    if decoder and not is_starter(decoder):
        use = loader.open(Path(decoder).absolute())
        if use.card.objection():
            log.warning("Don't give a patient feedback from this decoder: %s.", use.card.objection())
    publisher = Publisher() if publish else None
    judges_attempts = use.personal if use else decoder
    receiver = Receiver(setup, use.card if use else None, classes or HANDS, [REST] if judges_attempts else [])
    signal = receiver.wait(wait_s).unpacker.start
    try:
        if decoder is None:
            log.warning("There is no --decoder, so the session is recorded and every cue abstains.")
            use = Use("none", calibration_card(signal, tuple(classes or HANDS)))
        elif use is None:
            use = loader.starter(decoder, signal)
        if receiver.status.lack_of_cues and not continuous:
            log.warning("%s", receiver.status.lack_of_cues)
        folder = storage.new_folder(out, "live")
        return Runner(receiver, use, folder, deadline_s=deadline_s, publisher=publisher)
    except BaseException:
        receiver.close()
        raise


def play_over_lsl(plan: "ReplayPlan", out: Path | None = None, publish: bool = False) -> Runner:
    """A replay in real time, through mne-lsl's player and all of the live path."""
    from bci_stream.lsl.player import PlayedReceiver

    if not plan.recordings:
        raise UserError("--lsl plays a dataset's subjects, not recorded sessions. Leave it out.")
    folder = plan.new_folder(out)
    receiver = PlayedReceiver(plan.recordings, plan.use.card)
    publisher = Publisher() if publish else None
    return Runner(receiver, plan.use, folder, publisher=publisher, simulated=plan.simulated, details=plan.details)
