"""Problems in a therapist's words, each with what to do."""

from bci_stream.dsp.events import Reason

CAUSES: dict[str, str] = {
    Reason.LOST_SAMPLES: "Part of the signal was lost. Move the receiver closer, and check the headset's battery.",
    Reason.CLOCK_JUMP: "The headset's clock jumped. If that happens again, restart its program.",
    Reason.NAN: "The headset sent invalid values. Check its connection.",
    Reason.FLAT: "An electrode gave no signal. Wet it or press it on, or drop it.",
    Reason.RAILED: "An electrode has come off. Put it back, or drop it.",
    Reason.DETACHED: "An electrode is not touching the scalp. Check that the cap is on, and press it on or drop it.",
    Reason.ARTEFACT: (
        "Movement or a loose electrode spoilt the signal. Ask the patient to keep still and relax the jaw."
    ),
    Reason.MARKED_BAD: "The recording marks this stretch as bad.",
    Reason.NO_BASELINE: (
        "There was too little clean rest before the cue. Ask the patient to keep still between trials too."
    ),
    Reason.NO_SIGNAL: "There was no signal yet.",
    Reason.INCOMPLETE: "The recording ended during the trial.",
    Reason.STALLED: "The headset has stopped sending. Check that it is on, charged and in range.",
    Reason.DISCONNECTED: (
        "The headset is disconnected. Switch it on and start its program: it is found again by itself."
    ),
    Reason.LATE: "The answer came too late to use. Close other programs.",
    Reason.STIMULATION: "The stimulator was still on. Lengthen the rest between trials.",
    Reason.PAUSED: "The session was paused.",
    Reason.STOPPED: "The session was stopped.",
    Reason.NO_DECODER: "The trial was for calibration, or for the other hand.",
}
EXPECTED = (Reason.PAUSED, Reason.STOPPED, Reason.NO_DECODER)
