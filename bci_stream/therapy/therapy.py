"""A patient's session from the signal check to the summary. It needs no display."""

import math
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from bci_models.base import UserError, log
from bci_stream.dsp.events import Cue, Difficulty, Dropped, End, Event, OtherHandStill, Reason, Start, Unconfirmed
from bci_stream.personal.attempts import ACTIVE_S
from bci_stream.personal.confounds import ARTEFACTS, Confound
from bci_stream.personal.learner import Learner
from bci_stream.personal.rhythms import MIN_ELECTRODES
from bci_stream.recordings.simulation import SimulatedPatient
from bci_stream.session.attempts import EARLIEST_EARLY_S, EARLIEST_S
from bci_stream.session.continuous import Moment
from bci_stream.session.decisions import Decision
from bci_stream.session.loading import WINDOWS_HZ
from bci_stream.session.results import Summary
from bci_stream.session.runner import Runner
from bci_stream.session.use import Use
from bci_stream.therapy import learning
from bci_stream.therapy.advice import EXPECTED
from bci_stream.therapy.awake import inhibit_sleep
from bci_stream.therapy.driver import Driver, SessionEvent, Stage, Writer
from bci_stream.therapy.gate import Gate
from bci_stream.therapy.options import Options
from bci_stream.therapy.patients import Patient
from bci_stream.therapy.presenter import (
    CuePresenter,
    FollowingPresenter,
    Phase,
    ProtocolPresenter,
    Scene,
    SelfPacedPresenter,
)
from bci_stream.therapy.pulse_history import count_recent_pulses
from bci_stream.therapy.rulings import Ruling, RunResult

SIMULATED_TRY_EVERY_S = 20.0
MAX_CONSECUTIVE_REJECTIONS = 3
PAUSED_BECAUSE = {
    "rejected_trials": "The run was paused, as three trials in a row could not be judged.",
    "stimulator_lost": "The run was paused, as the stimulator stopped listening.",
    "focus_lost": "The run was paused, as another program took the keyboard and Space could not stop a pulse.",
}
UNCONFIRMED = "The headset was connected again, perhaps to another person. The trials from now on do not count."
SWAPPED = "Left and right look swapped. Check the cap's sides and the markers. The patient's own trials will win."
CONFOUND_NOTICES = {
    Confound.OTHER_HAND: "Rewards are held back, as the EEG points to the other hand. Watch whether that hand moves.",
    Confound.OTHER_ARM_EMG: "Rewards are held back, as the other arm's muscles are active. Ask to keep it still.",
    Confound.EYE_OPENING: "Rewards are held back, as the eyes seem to open at the cue. Ask to keep them open.",
    Confound.SCALP_EMG: "Rewards are held back, as muscle tension changes at the cue. Ask to relax the jaw and neck.",
}


@dataclass(frozen=True)
class Notice:
    """Something that the therapist should be told."""

    text: str
    is_problem: bool = False


class Therapy:
    """A patient's session: its runs and breaks, and the version that it ends in.

    `driver` has what a display draws, and `gate` all that concerns stimulation. Data goes one way: a decision goes to
    the gate on the model's thread, and only then to the display. `held` is what the session holds until it ends.
    `simulated` is a simulated patient who is to follow the cues. A display sets `is_attended` if it has the therapist
    check who wears a headset that was connected again. Only then do faults pause a run, as someone can resume it.
    """

    def __init__(
        self,
        patient: Patient,
        options: Options,
        runner: Runner,
        gate: Gate,
        held: ExitStack,
        own_cues: bool,
        simulated: SimulatedPatient | None = None,
    ) -> None:
        self.patient = patient
        self.options = options
        self.gate = gate
        self.own_cues = own_cues
        self.false_rate = options.false_rate
        self.dropped: tuple[str, ...] = ()
        self.is_attended = False
        self.runs_done = 0
        self.last_run: RunResult | None = None
        self.notice: Notice | None = None
        self.paused_because = ""
        """A message for the therapist, if `pause` was given a reason."""
        self._consecutive_rejections = 0
        self._handled_fault_count = 0
        self._was_listening = False
        self._runner = runner
        self._side = patient.record.affected_side
        self._held = held
        self._simulated = simulated
        self._imagined: str | None = None
        self._rulings: list[Ruling] = []
        self._told_of_swap = False
        self._told_confounds: set[Confound] = set()
        self.needs_other_hand_check = False
        """Whether the EEG has pointed to the other hand in this run, so that the therapist should be asked."""
        self._fitting: str | None = None
        self._confirmed_learner: Learner | None = None
        self.driver = Driver(runner, patient.record.id, self._presenter())
        gate.earlier_pulse_count = count_recent_pulses(patient, options.protocol.trigger.cap_hours)

    @property
    def can_start(self) -> bool:
        """Whether `start_run` may be called now."""
        return self.driver.stage in (Stage.CHECK, Stage.BREAK) and not self._runner.source.status.fault

    @property
    def is_running(self) -> bool:
        """Whether a run is in progress and not paused."""
        return self.driver.can_pause and not self.driver.paused

    @property
    def can_resume(self) -> bool:
        """Whether a run is paused, and there is a signal to resume it with."""
        return self.driver.can_pause and self.driver.paused and not self._runner.source.status.fault

    @property
    def control(self) -> str:
        """Whether the patient is in control, by one test of all their trials, as a sentence."""
        learner = self._runner.learner
        return learner.control.sentence if learner else ""

    def begin(self, *writers: Writer) -> None:
        """Start recording, for the signal check. No cue counts until `start_run`."""
        self._runner.pause()
        if self.gate.armed:
            self._report_conflicts()
        self.driver.launch(self._run, writers)

    def arm(self) -> None:
        """Arm the gate, and tell the therapist of conflicts in the protocol. Confirm self-paced triggers first."""
        self.gate.arm(self.options.self_paced)
        self.notice = None  # it may still say that the stimulator can't be opened
        self._report_conflicts()

    def start_run(self) -> None:
        """Begin the next run."""
        self.driver.stage = Stage.RUN
        self.notice = None
        self._told_confounds.clear()
        self.needs_other_hand_check = False
        self._runner.note("run", kind="run")
        self._go_on()
        self.driver.presenter.start_run(self.driver.now_s())

    def pause(self, reason: str | None = None) -> None:
        """End any pulse at once, and pause the run if one is in progress. `reason` is a key of `PAUSED_BECAUSE`."""
        self.gate.pause()
        if not self.is_running:
            return
        self.driver.set_paused(True)
        self.driver.presenter.hold()
        if reason:
            self.paused_because = PAUSED_BECAUSE[reason]
            self._runner.note("auto_paused", reason=reason)

    def resume(self) -> None:
        """Resume a paused run, if `can_resume`."""
        if self.can_resume:
            self._go_on()
            self.driver.presenter.go(self.driver.now_s())

    def stop(self) -> None:
        """End the session. Go on calling `tick` until the stage is `SUMMARY`."""
        self.gate.disarm(Reason.STOPPED)
        self.driver.stop()

    def set_false_rate(self, false_rate: float) -> None:
        """Set the difficulty, as the share of rest that would pass, and remember it for the patient."""
        self.patient.remember(false_rate=false_rate)
        self.false_rate = false_rate
        self._runner.send(Difficulty(false_rate))

    def confirm_other_hand_still(self) -> None:
        """Record for the patient that the other hand does not move. EEG that points to it then withholds no reward."""
        self.patient.remember(other_hand_still=True)
        self.needs_other_hand_check = False
        if self.notice and self.notice.text == CONFOUND_NOTICES[Confound.OTHER_HAND]:
            self.notice = None
        self._runner.send(OtherHandStill(confirmed=True))

    def drop(self, electrode: str) -> None:
        """Go on without an electrode, until it is restored or the session ends."""
        if len(set(self._runner.use.card.preprocessing.channels) - {*self.dropped, electrode}) < MIN_ELECTRODES:
            raise UserError("The decoder needs at least two electrodes. Mend this one instead.")
        self._runner.note("electrode_dropped", electrode=electrode)
        self._do_without((*self.dropped, electrode))

    def restore(self, electrode: str) -> None:
        """Use a dropped electrode again."""
        self._runner.note("electrode_restored", electrode=electrode)
        self._do_without(tuple(name for name in self.dropped if name != electrode))

    def tell(self, text: str, is_problem: bool = False) -> None:
        """Tell the therapist something: in the window, on the terminal, and in the session's report."""
        self.notice = Notice(text, is_problem)
        log.warning("%s", text)
        self._runner.note("learning", notice=text)

    def tick(self) -> list[SessionEvent]:
        """Move on, and return what has happened since the last call."""
        events = self.driver.tick()
        self.driver.presenter.last_pulse_s = self.gate.last_pulse_s
        for event in events:
            if isinstance(event, Ruling):
                self._count(event)
                self._check_rejections(event.decision.reason)
            elif isinstance(event, Moment) and event.confound in ARTEFACTS and self.is_running:
                self._report_confound(event.confound)  # it prevented the activation, so no ruling follows
            elif isinstance(event, End) and self.own_cues and self.is_running:
                self.pause()
        self._check_gate()
        self._lead_simulated_patient()
        if self.is_running and self._run_is_over():
            self._end_run()
        return events

    def _go_on(self) -> None:
        self.paused_because = ""
        self._consecutive_rejections = 0
        self.gate.resume()
        self.driver.set_paused(False)

    def _check_rejections(self, reason: Reason | None) -> None:
        if reason is None:
            self._consecutive_rejections = 0
        elif reason not in EXPECTED and self.is_attended and self.is_running:
            self._consecutive_rejections += 1
            if self._consecutive_rejections >= MAX_CONSECUTIVE_REJECTIONS:
                self.pause("rejected_trials")

    def _check_gate(self) -> None:
        """Pause the run if a fault has disarmed the gate, or if an armed gate has lost its last consumer."""
        fault_count, is_listening = self.gate.fault_count, self.gate.listening
        if self.is_attended and self.is_running:
            if fault_count > self._handled_fault_count:
                self.pause()
            elif self.gate.armed and self._was_listening and not is_listening:
                self.pause("stimulator_lost")
        self._handled_fault_count, self._was_listening = fault_count, is_listening

    def _report_conflicts(self) -> None:
        if not self.own_cues or self.options.self_paced:
            return
        earliest_s = EARLIEST_EARLY_S if self.options.early else EARLIEST_S
        conflicts = self.options.protocol.list_conflicts(self._side, self.gate.remaining_pulses, earliest_s)
        if conflicts:
            earlier = self.notice
            self.tell(" ".join(conflicts))
            if earlier:
                self.notice = Notice(" ".join([earlier.text, *conflicts]), earlier.is_problem)

    def _presenter(self) -> CuePresenter:
        protocol = self.options.protocol
        if self.options.self_paced:
            return SelfPacedPresenter(protocol, self._side, protocol.run_s if self.own_cues else math.inf)
        if not self.own_cues:
            return FollowingPresenter(protocol)
        counts = protocol.counts(self._runner.use.card.classes, self._side)
        return ProtocolPresenter(protocol, counts, self._give_cue)

    def _give_cue(self, scene: Scene, clock_s: float) -> None:
        if scene.practice != self.gate.practising:
            self.gate.practising = scene.practice
            self._runner.note("run", kind="practice" if scene.practice else "run")
        self._runner.cue(scene.label, clock_s)

    def _lead_simulated_patient(self) -> None:
        scene = self.driver.presenter.scene
        imagined = scene.label if scene.phase == Phase.IMAGERY else None
        if self.options.self_paced and self.driver.now_s() % SIMULATED_TRY_EVERY_S > self.options.protocol.imagery_s:
            imagined = None
        if self._simulated and imagined != self._imagined:
            self._imagined = imagined
            self._simulated.imagine(imagined)

    def _do_without(self, electrodes: tuple[str, ...]) -> None:
        self.dropped = electrodes
        self._runner.send(Dropped(electrodes))

    def _count(self, ruling: Ruling) -> None:
        if not self.gate.practising and ruling.decision.reason != Reason.PAUSED:
            self._rulings.append(ruling)
        if ruling.cue.label == self._side:
            self._report_confound(ruling.decision.confound)
        learner = self._runner.learner
        if learner and learner.control.swapped and not self._told_of_swap:
            self._told_of_swap = True
            self.tell(SWAPPED, is_problem=True)

    def _report_confound(self, confound: Confound | None) -> None:
        if confound and confound not in self._told_confounds:
            self._told_confounds.add(confound)
            self.needs_other_hand_check |= confound == Confound.OTHER_HAND
            self.tell(CONFOUND_NOTICES[confound], is_problem=True)

    def _run_is_over(self) -> bool:
        """Another program's cues have no breaks, so as many of them as the protocol has trials count as a run."""
        if self.own_cues:
            return self.driver.presenter.scene.phase == Phase.WAIT and not self.gate.stimulating
        return len(self._rulings) >= self.options.protocol.trials

    def _end_run(self) -> None:
        self.runs_done += 1
        self._runner.note("run_ended")
        self.last_run = RunResult.of(self._rulings)
        self._rulings = []
        log.info("%s", self.control)
        if not self.own_cues:
            return
        if self.runs_done >= self.options.protocol.runs:
            self.stop()
        else:
            self.driver.stage = Stage.BREAK
            self.gate.pause()
            self._runner.pause()

    def _run(self) -> Summary:
        """All of the session's own thread. If it fails, what it learnt is recovered when the next session opens."""
        runner = self._runner
        is_theirs = self.gate.hears_the_patient
        with self._held, inhibit_sleep():
            try:
                summary = runner.run(self._on_decision, self._on_event, self.options.duration_s, self._on_moment)
            finally:
                self.gate.close()
            if is_theirs:
                history = self.patient.history(runner.use.card.classes)
                person = partial(learning.person_in, runner.results.folder)
                learning.keep(history, self._confirmed_learner or runner.learner, person, runner.results.simulated)
            return summary

    def _on_event(self, event: Event | Use) -> None:
        self.gate.handle(event)
        if isinstance(event, Start):
            self._check_wearer(event)
        self.driver.post(event)

    def _check_wearer(self, signal: Start) -> None:
        """A signal that returns as the same `session`, as after a short stall, is still the patient's."""
        may_be_another = self._fitting not in (None, signal.session)
        self._fitting = signal.session
        if may_be_another and not (self.is_attended and self.gate.hears_the_patient):
            self._stop_keeping()

    def _stop_keeping(self) -> None:
        """Each fitting of the cap gets a new learner, so the one that is there now never sees what follows."""
        if self._confirmed_learner is None:
            self._confirmed_learner = self._runner.learner
            self._runner.handle(Unconfirmed())  # at once, so that it is recorded before the first new sample
            self.tell(UNCONFIRMED, is_problem=True)

    def _on_decision(self, decision: Decision) -> None:
        ruling = self.gate.rule_on(decision)
        self.driver.post(decision)
        self.driver.post(ruling)

    def _on_moment(self, moment: Moment) -> None:
        if moment.activated and self.is_running:
            self._on_decision(self._as_trial(moment))
        self.driver.post(moment)

    def _as_trial(self, activation: Moment) -> Decision:
        """An activation as a trial of the affected hand, so that it meets the same rules as one that was cued."""
        start_s, end_s = self._runner.use.card.preprocessing.window_s
        evidence_s = max(ACTIVE_S, end_s - start_s + 1 / WINDOWS_HZ[-1])
        return Decision(
            activation.recording,
            Cue(activation.stamp_s - evidence_s, activation.time_s, self._side),
            outcome=activation.label or "",
            reason=None,
            probabilities=activation.probabilities,
            decoder=self._runner.use.name,
            decided_after_s=evidence_s,
            attempt=True,
            evidence=activation.evidence,
            rewarded=activation.label == self._side and not activation.confound,
            confound=activation.confound if activation.label == self._side else None,
        )
