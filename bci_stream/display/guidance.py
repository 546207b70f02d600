"""What the therapist should know or do now, in plain words."""

from collections.abc import Collection, Mapping, Sequence

from bci_stream.display.language import retell, tr
from bci_stream.dsp.events import Reason
from bci_stream.dsp.monitor import GOOD, NOISY, Contact
from bci_stream.session.electrodes import WIDESPREAD, is_widespread
from bci_stream.therapy.advice import CAUSES, EXPECTED
from bci_stream.therapy.awake import is_sleep_inhibited
from bci_stream.therapy.driver import Driver, Stage
from bci_stream.therapy.presenter import Phase
from bci_stream.therapy.therapy import Therapy

MAX_NAMED = 8
Contacts = Mapping[str, Contact]


def sentences(*parts: str) -> str:
    """The parts that are not empty, as one text."""
    return " ".join(part for part in parts if part)


def listed(names: Sequence[str]) -> str:
    """The names of some electrodes, cut short if they are many."""
    return ", ".join([*names[:MAX_NAMED], "…"] if len(names) > MAX_NAMED else names)


def has_stopped(driver: Driver) -> bool:
    """Whether the session is over, although it may still be writing its reports."""
    return driver.stage in (Stage.ENDING, Stage.SUMMARY)


def needed(driver: Driver, contacts: Contacts, dropped: Collection[str]) -> Contacts:
    """The contacts of the electrodes that the decoder reads."""
    channels = driver.use.card.preprocessing.channels
    return {name: contacts[name] for name in channels if name in contacts and name not in dropped}


def bad_among(contacts: Contacts) -> list[str]:
    """The electrodes that would spoil a trial."""
    return [name for name, contact in contacts.items() if contact.state not in (GOOD, NOISY)]


def problem(driver: Driver, contacts: Contacts) -> str:
    """The most pressing thing that is wrong, with what to do. `contacts` are those that are needed."""
    if has_stopped(driver):
        return ""
    return _source_problem(driver) or _electrode_problem(driver, contacts) or _trial_problem(driver)


def _source_problem(driver: Driver) -> str:
    status = driver.runner.source.status
    if status.fault:
        return sentences(retell(CAUSES[status.fault]), retell(status.problem))
    if status.markers_lost:
        return tr("The program that gives the cues has closed. Start it again.")
    return retell(status.lack_of_cues)


def _electrode_problem(driver: Driver, contacts: Contacts) -> str:
    bad = bad_among(contacts)
    if bad:
        return f"{listed(bad)}: {retell(CAUSES[contacts[bad[0]].state])}"
    spoilers = driver.runner.spoilers
    noisy = [name for name, contact in contacts.items() if contact.state == NOISY and driver.stage == Stage.CHECK]
    if is_widespread(spoilers or noisy, driver.use.card.preprocessing.channels):
        return retell(WIDESPREAD)
    if spoilers:
        return tr("{names}: this keeps spoiling the signal. Wet it or press it on, or drop it.", names=listed(spoilers))
    if noisy:
        return tr(
            "{names}: noisy. Part the hair, wet the electrode, and ask the patient to relax.", names=listed(noisy)
        )
    return ""


def _trial_problem(driver: Driver) -> str:
    if not driver.can_pause or driver.paused or not driver.decisions:
        return ""
    last = driver.decisions[-1]
    if not last.reason or last.reason in EXPECTED:
        return ""
    if last.reason in (Reason.STALLED, Reason.DISCONNECTED):  # it is back, or that would be the problem
        return ""
    where = f"{listed(last.bad_channels)}:" if last.bad_channels else ""
    return sentences(tr("The last trial gave no feedback."), where, retell(CAUSES[last.reason]))


def stage_name(therapy: Therapy) -> str:
    """How far a patient's session has come, for the page's title."""
    driver = therapy.driver
    if driver.stage == Stage.CHECK:
        return tr("Signal check")
    if driver.stage == Stage.BREAK:
        return tr("Break")
    if driver.stage != Stage.RUN:
        return tr("Writing the report")
    if driver.paused:
        return tr("Paused")
    if _is_practice(driver):
        return tr("Practice")
    if not therapy.own_cues:
        return tr("Feedback run")
    return tr("Run {run} of {runs}", run=therapy.runs_done + 1, runs=therapy.options.protocol.runs)


def _is_practice(driver: Driver) -> bool:
    scene = driver.presenter.scene
    return scene.practice or scene.phase == Phase.INTRO


def instruction(therapy: Therapy, has_signal: bool) -> str:
    """What to do next in a patient's session, when nothing is wrong."""
    driver = therapy.driver
    if driver.stage == Stage.CHECK and not has_signal:
        return tr("Listening to the headset.")
    if driver.stage == Stage.CHECK:
        return tr("The signal is good. Press Start when the patient is ready. To drop an electrode, click it.")
    if driver.stage == Stage.BREAK:
        return sentences(tr("Press Start to go on."), how_it_went(therapy))
    if driver.stage != Stage.RUN:
        return tr("Saving the session and writing its report.")
    if driver.paused:
        return tr("Paused. Press Go on when the patient is ready.")
    if therapy.options.self_paced:
        return tr("There are no cues. The patient imagines opening the affected hand whenever they choose.")
    task = tr("The patient imagines opening the cued hand while the cross shows, and keeps the eyes on it.")
    if _is_practice(driver):
        return sentences(task, tr("Practice is not stimulated."))
    progress = driver.presenter.progress
    if not progress:
        return sentences(tr("Another program gives the cues."), how_it_went(therapy) or task)
    return sentences(task, tr("Trial {trial} of {trials}.", trial=max(1, progress[0]), trials=progress[1]))


def get_sleep_warning(driver: Driver, has_signal: bool) -> str:
    """Return a warning during the signal check if the computer may sleep. The attempt precedes the first signal."""
    if driver.stage == Stage.CHECK and has_signal and not is_sleep_inhibited():
        return tr("This computer can't be kept awake. Switch off its sleep and screen saver for the session.")
    return ""


def unarmed(therapy: Therapy) -> str:
    """A reminder before a run and in a pause, if a stimulator is ready and only its arming is missing."""
    gate = therapy.gate
    if (therapy.can_start or therapy.can_resume) and not (gate.armed or gate.obstacle):
        return tr("Triggers are not armed, so nothing will be stimulated.")
    return ""


def how_it_went(therapy: Therapy) -> str:
    """The last run's counts, and whether the patient is in control."""
    run = therapy.last_run
    if run is None:
        return ""
    if therapy.options.self_paced:
        counts = {"rewarded": run.rewarded, "stimulated": run.stimulated}
        return tr("The hand opened {rewarded} times, with {stimulated} stimulated.", **counts)
    found = tr(
        "In this run, the hand opened in {rewarded} of {cued} trials, with {stimulated} stimulated.",
        rewarded=run.rewarded,
        cued=run.cued,
        stimulated=run.stimulated,
    )
    rest = tr("False alarms at rest: {passed} of {rest}.", passed=run.rest_passed, rest=run.rest) if run.rest else ""
    spoilt = tr("Spoilt trials: {spoilt}.", spoilt=run.spoilt) if run.spoilt else ""
    control = sentences(retell(therapy.control), tr("(all sessions together)"))
    return f"{sentences(found, rest, spoilt)}\n{control}"


def status(driver: Driver) -> str:
    """The engineer's line at the foot of the window."""
    source = driver.runner.source.status
    parts = []
    if source.rate_hz:
        parts.append(tr("Stream: {name}, {rate} Hz", name=source.name[:40], rate=f"{source.rate_hz:g}"))
    if driver.runner.recorded_bytes:
        parts.append(tr("Recording: {size} MB", size=f"{driver.runner.recorded_bytes / 1e6:.1f}"))
    if source.unknown_markers:
        parts.append(tr("Unknown markers: {count}", count=sum(source.unknown_markers.values())))
    names = dict.fromkeys([driver.use.card.architecture.model, driver.use.name[-30:]])
    parts.append(tr("Decoder: {name}", name=", ".join(names)))
    latency = next((decision.latency for decision in reversed(driver.decisions) if decision.latency), None)
    if latency:
        stages_ms = {"prepare": latency.prepare_ms, "queue": latency.queue_ms, "model": latency.inference_ms}
        values = {stage: f"{ms:.1f}" for stage, ms in stages_ms.items()}
        parts.append(tr("Latency: prepare {prepare}, queue {queue}, model {model} ms", **values))
    return "   |   ".join(parts)
