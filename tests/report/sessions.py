"""Recorded sessions whose every count is known, and a report as its reader sees it."""

import html
import json
import re
import uuid
from dataclasses import replace

import numpy as np
import pandas as pd

from bci_stream.dsp.events import Chunk, Cue, End, Start, Stimulation
from bci_stream.session.recorder import Recorder

RATE_HZ = 100
CHANNELS = ("C3", "Cz", "C4")
TRIAL_S = 5


def eeg(labels, erd=0.0, seed=0):
    """The events of noise whose power at C3 falls by the share `erd` in each `right` trial."""
    stamps_s = np.arange((len(labels) + 1) * TRIAL_S * RATE_HZ) / RATE_HZ
    samples_uv = np.random.default_rng(seed).normal(0, 10, (len(stamps_s), len(CHANNELS)))
    cues = [Cue(2 + TRIAL_S * n, 2 + TRIAL_S * n, label, number=n) for n, label in enumerate(labels)]
    for cue in cues:
        if cue.label == "right":
            samples_uv[(stamps_s >= cue.time_s) & (stamps_s < cue.time_s + 3), 0] *= np.sqrt(1 - erd)
    return [Start("headset", CHANNELS, RATE_HZ, 50), *cues, Chunk(samples_uv.astype("float32"), stamps_s), End()]


def trial(label, attempt, outcome=None, reason="", withheld="", bad_channels=""):
    """An `attempt` of None could not be judged. One of the right hand is stimulated unless it is `withheld`."""
    stimulated = label == "right" and attempt and not withheld
    return {
        "label": label,
        "outcome": "abstain" if reason else outcome or label.replace("rest", "left"),
        "reason": reason,
        "attempt": bool(attempt),
        "evidence": None if attempt is None else 1.5 * attempt,
        "bad_channels": bad_channels,
        "trigger": "a1" if stimulated else "",
        "withheld": withheld,
    }


def write_session(
    patient,
    trials,
    *,
    out=None,
    started="2026-03-02T10:00:00+07:00",
    erd=0.5,
    events=(),
    false_rate=0.15,
    channels=CHANNELS,
    **settings,
):
    """`events` follow the session's own, and `settings` go into `session.json`."""
    id = uuid.uuid4().hex
    folder = out or patient.folder / "sessions" / id
    folder.mkdir(parents=True)
    recorder = Recorder(folder)
    side = patient.record.affected_side
    recorder.settings(id=id, patient=patient.record.key, affected_side=side, simulated=False, **settings)
    recorder.note("use", personal={"false_rate": false_rate})
    start, *signal = eeg([each["label"] for each in trials], erd, seed=len(patient.record.sessions))
    *cues, chunk, end = signal
    lead = Chunk(chunk.samples_uv[:10], chunk.stamps_s[:10])
    rest = Chunk(chunk.samples_uv[10:], chunk.stamps_s[10:])
    for event in replace(start, channels=channels), lead, *cues, Stimulation(5, 5.5), rest, end, *events:
        recorder.record(event)
    recorder.close()
    (folder / "summary.json").write_text("{}")
    settings = json.loads((folder / "session.json").read_text())
    (folder / "session.json").write_text(json.dumps(settings | {"started": started}))
    table = pd.DataFrame(trials).assign(onset_s=[cue.onset_s for cue in cues], p_left=0.5, p_right=0.5)
    table = table.assign(imagery=table["attempt"], decided_after_s=2.5, decoder="version 1", caveat="")
    table.drop(columns=["trigger", "withheld", "imagery"]).to_csv(folder / "decisions.csv", index=False)
    table[["onset_s", "label", "outcome", "imagery", "trigger", "withheld"]].to_csv(
        folder / "triggers.csv", index=False
    )
    patient.add_session(folder, id)
    return folder


def read(path, folded=True):
    """A report's words, with or without those that are folded away."""
    page = path.read_text(encoding="utf-8").partition("<body>")[2]
    if not folded:
        page = page.partition("<details>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())
