"""The files of a session without cues: `activations.csv`, `probabilities.csv`, and the `cues.csv` that score them."""

from collections import defaultdict

import numpy as np

from bci_stream.decoder.pseudo_online import IDLE, Trace, score
from bci_stream.dsp.events import REST, Cue
from bci_stream.dsp.frames import STEP_S
from bci_stream.session.continuous import Moment
from bci_stream.session.results import ContinuousSummary, Results, rounded

ACTIVATIONS = "activations.csv"
PROBABILITIES = "probabilities.csv"
CUES = "cues.csv"


class MomentLog:
    """A session's moments and their files, which each row reaches at once."""

    def __init__(self, results: Results) -> None:
        self._results = results
        columns = [f"p_{name}" for name in results.classes]
        self._activations = results.open_log(ACTIVATIONS, "recording", "time_s", "label", "evidence", "caveat")
        self._probabilities = results.open_log(PROBABILITIES, "recording", "time_s", *columns, "evidence", "caveat")
        self._cue_log = results.open_log(CUES, "recording", "onset_s", "label")
        self._weighed: dict[str, list[Moment]] = defaultdict(list)
        self._cues: dict[str, list[tuple[float, str]]] = defaultdict(list)

    def add(self, moment: Moment) -> None:
        """Append a moment to the files."""
        caveat = self._results.caveat
        time_s = round(moment.time_s, 6)
        evidence = rounded(moment.evidence, 6)
        probabilities = [rounded(moment.probabilities.get(name), 6) for name in self._results.classes]
        self._probabilities.add(moment.recording, time_s, *probabilities, evidence, caveat)
        if moment.activated:
            self._activations.add(moment.recording, time_s, moment.label, evidence, caveat)
        if moment.kept and evidence is not None:
            self._weighed[moment.recording].append(moment)

    def add_cue(self, recording: str, cue: Cue) -> None:
        """Append a cue, by which the activations will be scored."""
        self._cue_log.add(recording, round(cue.onset_s, 6), cue.label)
        if cue.label not in (REST, IDLE) and not cue.veto:
            self._cues[recording].append((cue.time_s, cue.label))

    def summary(self) -> ContinuousSummary:
        """Score the session."""
        traces = {name: self._trace(name) for name in [*self._weighed, *self._cues]}
        each = {name: score([trace]) for name, trace in traces.items()}
        return ContinuousSummary(**score(list(traces.values())), recordings=each)

    def _trace(self, recording: str) -> Trace:
        """It is on the signal's clock, which cues and moments share even after that clock has stepped."""
        moments = sorted(self._weighed[recording], key=lambda moment: moment.stamp_s)
        return Trace(
            step_s=STEP_S,
            times_s=np.array([moment.stamp_s for moment in moments]),
            evidence=np.array([moment.evidence for moment in moments]),
            labels=np.array([moment.label for moment in moments], object),
            activated=np.array([moment.activated for moment in moments], bool),
            cues=self._cues[recording],
        )
