"""When a stimulator may be told to fire. A decision is information; only this gives commands."""

import math
import threading
import uuid
from collections.abc import Sequence

from bci_models.base import UserError, log
from bci_stream.dsp.events import Chunk, Cue, End, Interrupt, Reason, Start, Stimulation
from bci_stream.session.decisions import Decision
from bci_stream.session.runner import Runner
from bci_stream.source.interface import Origin
from bci_stream.therapy.contact import ContactWatch
from bci_stream.therapy.protocol import TriggerRules
from bci_stream.therapy.rulings import Ruling, Withheld
from bci_stream.therapy.stimulators.interface import Pulse, Stimulator

TRIGGER_LOG = "triggers.csv"
HEARTBEAT_S = 0.25
WINDOW_TIMEOUT_S = 1.0
CUES_KEPT_S = 120.0

DISARMED_BECAUSE = {
    "reconnected": "Triggers were disarmed, as the headset was lost. It is back: check who wears it, and arm again.",
    "markers_lost": "Triggers were disarmed, as the program that gives the cues closed or came back.",
    "stimulator_lost": (
        "Triggers were disarmed, as the stimulator was lost. See that it is off, plug it in, and arm again."
    ),
    "window_timeout": "Stimulation was stopped, as this window froze. Close other programs, and arm again.",
    "pause_timeout": "Triggers were disarmed, as the pause was long. Check the patient, and arm again.",
}


class Gate:
    """Rules on each decision at once, tells the stimulators, and logs why a trial was not stimulated.

    Every command goes to all `stimulators`. The last of them is the one that the patient is connected to.
    Any thread may call any method. `practising` is set while the trials are for practice.
    The gate is paused until `resume`. A window sets `requires_heartbeat`, and then calls `record_heartbeat`.
    """

    def __init__(
        self, runner: Runner, side: str, rules: TriggerRules, stimulators: Sequence[Stimulator], simulated: bool
    ) -> None:
        self.armed = False
        self.disarmed_because = ""
        """A sentence, if it was not the therapist who last disarmed."""
        self.fault_count = 0
        """How often a fault or a timeout has disarmed the gate."""
        self.paused = True
        self.practising = False
        self.requires_heartbeat = False
        self.stimulations = 0
        self.earlier_pulse_count = 0
        """The pulses of the patient's recent sessions, which count towards the cap."""
        self.reconnections = 0
        self._runner = runner
        self._source = runner.source
        self._side = side
        self._rules = rules
        self._stimulators = stimulators
        self._simulated = simulated
        self._lock = threading.RLock()
        self._contact: ContactWatch | None = None
        self._cues: list[Cue] = []
        self._markers_lost = False
        self._ended = False
        self._pulse_id = ""
        self._unstoppable_pulse_id = ""
        # On this computer's clock, because a headset's may jump:
        self.last_pulse_s = -math.inf
        self._pulse_ends_s = -math.inf
        self._stopped_s = -math.inf
        self._beat_s = -math.inf
        self._window_heartbeat_s = -math.inf
        self._pause_deadline_s = math.inf
        header = "onset_s", "label", "outcome", "imagery", "trigger", "withheld", "caveat"
        self._log = runner.results.open_log(TRIGGER_LOG, *header)

    @property
    def stimulator_name(self) -> str:
        """The port or the outlet that the patient's stimulator is on."""
        return self._stimulators[-1].name

    @property
    def listening(self) -> bool:
        """Whether a trigger would reach a stimulator."""
        return self._stimulators[-1].listening

    @property
    def stimulating(self) -> bool:
        """Whether a pulse is running. One whose stimulator is not `listening` runs for its whole duration."""
        return self._source.local_clock_s() < self._pulse_ends_s

    @property
    def remaining_pulses(self) -> int:
        """How many more trials the cap allows to be stimulated."""
        return max(0, self._rules.cap - self.earlier_pulse_count - self.stimulations)

    @property
    def hears_the_patient(self) -> bool:
        """Whether the stream can be the patient's."""
        return is_the_patient(self._source.origin, self._simulated)

    @property
    def obstacle(self) -> Withheld | None:
        """Why no trial can be stimulated now, even if armed."""
        card = self._runner.use.card
        if not self.hears_the_patient:
            return Withheld.NOT_A_PERSON
        if card.random_weights or (card.simulated and not self._simulated):
            return Withheld.NOT_REAL_WEIGHTS
        if card.objection():
            return Withheld.MAY_READ_GAZE
        if not self.remaining_pulses:
            return Withheld.CAP
        return None if self.listening else Withheld.NOBODY_LISTENING

    def arm(self, self_paced: bool = False) -> None:
        """Allow triggers. A `UserError` says why that can't be done.

        A session without cues stimulates at any moment, so the therapist must have agreed to `self_paced` triggers.
        """
        if self._runner.use.continuous and not self_paced:
            raise UserError("This session stimulates without a cue, so its triggers need their own arming.")
        self._connect()
        with self._lock:
            self.record_heartbeat()  # connecting may have blocked the window
            if self._pause_deadline_s < math.inf:
                self._pause_deadline_s = self._source.local_clock_s() + self._rules.pause_timeout_s
            self.armed = True
            self.disarmed_because = ""
            self._runner.note("armed", self_paced=self_paced)

    def disarm(self, reason: str = "disarmed") -> None:
        """End any pulse, and allow no more triggers."""
        with self._lock:
            was_armed = self.armed
            self.armed = False
            self.stop_pulse(reason)
            if not was_armed:
                return
            self._runner.note("disarmed", reason=reason)
            self.disarmed_because = DISARMED_BECAUSE.get(reason, "")
            self.fault_count += reason in DISARMED_BECAUSE
        if self.disarmed_because:
            log.warning("%s", self.disarmed_because)

    def close(self) -> None:
        """Disarm for good, because the session has ended."""
        self._ended = True
        self.disarm("ended")

    def pause(self) -> None:
        """End any pulse, and stimulate no trial until `resume`. After `pause_timeout_s`, the gate disarms."""
        with self._lock:
            if not self.paused:
                self._pause_deadline_s = self._source.local_clock_s() + self._rules.pause_timeout_s
            self.paused = True
            self.stop_pulse()

    def resume(self) -> None:
        """Allow trials again. One whose evidence began before now is not stimulated."""
        with self._lock:
            self.record_heartbeat()
            self.paused = False
            self._pause_deadline_s = math.inf
            self._stopped_s = self._source.local_clock_s()

    def record_heartbeat(self) -> None:
        """Record that the window handles events, and so would handle Space. A timeout that has passed still counts."""
        with self._lock:
            self._check_timeouts()
            self._window_heartbeat_s = self._source.local_clock_s()

    def stop_pulse(self, reason: str = Reason.PAUSED) -> None:
        """End any pulse at once. A trial that has begun is not stimulated either."""
        with self._lock:
            self._stopped_s = self._source.local_clock_s()
            self._switch_off(reason)

    def test_pulse(self) -> None:
        """Give one pulse without a trial, armed or not. Ask the therapist to confirm it first."""
        self._connect()
        with self._lock:
            self.record_heartbeat()  # connecting may have blocked the window
            if self._source.status.fault or self._contact is None:
                raise UserError("A test pulse needs the headset's signal. Wait until it is there.")
            refusals = {
                Withheld.NOT_A_PERSON: not self.hears_the_patient,
                Withheld.NOBODY_LISTENING: not self.listening,
                Withheld.REFRACTORY: self._is_refractory,
            }
            refusal = _first(refusals)
            if refusal:
                raise UserError(f"There was no test pulse. {refusal.sentence}")
            trigger = self._fire(onset_s=None)
            if not trigger:
                raise UserError(f"There was no test pulse. {Withheld.NOT_WRITTEN.sentence}")
            self._runner.note("test_pulse", id=trigger, duration_s=self._rules.duration_s)

    def rule_on(self, decision: Decision) -> Ruling:
        """Stimulate if the decision and every rule allow it, and log what was done."""
        cue = decision.cue
        trigger = ""
        with self._lock:
            self._check_markers()
            self._check_stimulators()
            self._check_timeouts()
            withheld = self._lacking(decision) or self._forbidding(decision)
            if not withheld:
                trigger = self._fire(cue.onset_s)
                self.stimulations += bool(trigger)
                withheld = None if trigger else Withheld.NOT_WRITTEN
            elif decision.reason and decision.reason != Reason.STIMULATION:
                self._switch_off(decision.reason)
        caveat = self._runner.results.caveat
        self._log.add(round(cue.onset_s, 6), cue.label, decision.outcome, decision.attempt, trigger, withheld, caveat)
        return Ruling(decision, withheld)

    def handle(self, event: object) -> None:
        """Watch the session's events for a reason to stop."""
        with self._lock:
            match event:
                case Start():
                    if self._contact and not event.is_continuation:
                        self.reconnections += 1
                        self._runner.note("reconnected")
                        self.disarm("reconnected")
                    self._contact = ContactWatch(event, self._runner.use.card.preprocessing.channels)
                case Cue():
                    oldest_s = self._source.now_s() - CUES_KEPT_S
                    self._cues = [*(cue for cue in self._cues if cue.time_s > oldest_s), event]
                case End() | Interrupt():
                    self.stop_pulse(event.reason)
                case Chunk():
                    self._check_markers()
                    self._check_stimulators()
                    self._check_timeouts()
                    self._check_pulse(event)
                    self._beat()

    @property
    def _is_refractory(self) -> bool:
        return self._source.local_clock_s() - self.last_pulse_s < max(self._rules.refractory_s, self._rules.duration_s)

    def _lacking(self, decision: Decision) -> Withheld | None:
        """What the trial itself lacks."""
        return _first(
            {
                Withheld.OTHER_CUE: decision.cue.label != self._side,
                Withheld.SPOILT: decision.reason is not None,
                Withheld.NO_ATTEMPT: not decision.attempt,
                Withheld.OTHER_HAND: not decision.rewarded,
                Withheld.PRACTICE: self.practising,
            }
        )

    def _forbidding(self, decision: Decision) -> Withheld | None:
        """The rule that forbids stimulating a good trial now."""
        if not self.armed:
            return Withheld.NOT_ARMED
        since_cue_s = self._source.now_s() - decision.cue.time_s
        rules = {
            Withheld.INTERRUPTED: self.paused or self._source.local_clock_s() - self._stopped_s < since_cue_s,
            Withheld.NEXT_CUE: self._other_cue_within(since_cue_s),
            Withheld.LATE: since_cue_s - (decision.decided_after_s or 0.0) > self._runner.deadline_s,
            Withheld.REFRACTORY: self._is_refractory,
        }
        return self.obstacle or _first(rules)

    def _other_cue_within(self, seconds: float) -> bool:
        """Whether anything but the affected hand has been asked for in the last so many seconds."""
        now_s = self._source.now_s()
        return any(cue.label != self._side and 0 <= now_s - cue.time_s <= seconds for cue in self._cues)

    def _fire(self, onset_s: float | None) -> str:
        """Send a pulse, and return its id. That is empty if the patient's stimulator didn't take the command."""
        rules = self._rules
        pulse = Pulse(uuid.uuid4().hex, self._side, rules.duration_s, rules.expiry_s, onset_s)
        now_s = self._source.now_s()
        *others, device = self._stimulators
        if not device.pulse(pulse):
            device.stop("not_written")  # in case a part of the command has reached it
            return ""
        self._runner.send(Stimulation(now_s, now_s + rules.exclusion_s))
        for stimulator in others:
            stimulator.pulse(pulse)
        self.last_pulse_s = self._source.local_clock_s()
        self._pulse_ends_s = self.last_pulse_s + rules.duration_s
        self._pulse_id = pulse.id
        if self._contact:
            self._contact.mark()
        return pulse.id

    def _switch_off(self, reason: str) -> None:
        if self._check_pulse_stoppable():
            if self.stimulating:
                self._runner.note("pulse_stopped", id=self._pulse_id, reason=reason)
            self._pulse_ends_s = -math.inf
        for stimulator in self._stimulators:
            stimulator.stop(reason)

    def _check_pulse_stoppable(self) -> bool:
        """Return False if a pulse is running that no stop command can reach, and log that once in the journal."""
        if self.listening or not self.stimulating:
            return True
        if self._unstoppable_pulse_id != self._pulse_id:
            self._unstoppable_pulse_id = self._pulse_id
            self._runner.note("pulse_unstoppable", id=self._pulse_id)
        return False

    def _connect(self) -> None:
        if self._ended:
            raise UserError("The session has ended.")
        for stimulator in self._stimulators:
            stimulator.connect()

    def _check_markers(self) -> None:
        lost = self._source.status.markers_lost
        if lost != self._markers_lost:
            self._markers_lost = lost
            self.disarm("markers_lost")

    def _check_stimulators(self) -> None:
        self._check_pulse_stoppable()
        if self.armed and not all(stimulator.connected for stimulator in self._stimulators):
            self.disarm("stimulator_lost")

    def _check_timeouts(self) -> None:
        now_s = self._source.local_clock_s()
        is_active = self.stimulating or (self.armed and not self.paused)
        if is_active and self.requires_heartbeat and now_s - self._window_heartbeat_s > WINDOW_TIMEOUT_S:
            self.disarm("window_timeout")
        if self.armed and now_s > self._pause_deadline_s:
            self.disarm("pause_timeout")

    def _check_pulse(self, chunk: Chunk) -> None:
        assert self._contact
        self._contact.add(chunk)
        # A device may start late by as much as the pulse's expiry.
        if self._source.local_clock_s() >= self._pulse_ends_s + self._rules.expiry_s:
            return
        fault = self._contact.new_fault()
        if fault:
            self._switch_off(fault)
        elif self._other_cue_within(self._source.local_clock_s() - self.last_pulse_s):
            self._switch_off("next_cue")

    def _beat(self) -> None:
        """Only arriving EEG sends a heartbeat, so a stalled headset or a hung session falls silent."""
        now_s = self._source.local_clock_s()
        if now_s >= self._beat_s + HEARTBEAT_S:
            self._beat_s = now_s
            for stimulator in self._stimulators:
                stimulator.heartbeat(self.armed)


def is_the_patient(origin: Origin, simulated: bool) -> bool:
    """Whether a stream is a headset's, or for a simulated patient a simulation's."""
    return origin == (Origin.SIMULATION if simulated else Origin.HEADSET)


def _first(reasons: dict[Withheld, bool]) -> Withheld | None:
    return next((reason for reason, holds in reasons.items() if holds), None)
