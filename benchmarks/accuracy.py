"""Accuracy on unseen EEGMMIDB subjects with default settings, and how often real trials fail the quality check."""

import json
import tempfile
import time
from collections import Counter
from pathlib import Path

from bci_offline.audit import audit
from bci_offline.training import train
from bci_stream.decoder.design import Design
from bci_stream.dsp.cutter import Cutter
from bci_stream.recordings.datasets import open_dataset
from tests.references import write_reve


def abstentions(design):
    dataset, reasons = open_dataset("eegmmidb"), Counter()
    for subject in dataset.subjects():
        recordings = dataset.recordings(subject)
        cutter = Cutter(design.card(recordings[0].start, dataset.band_hz).preprocessing)
        events = (event for recording in recordings for event in recording.events(design.classes, 10_000))
        reasons.update(str(trial.reason or "clean") for event in events for trial in cutter.feed(event))
    return dict(reasons)


if __name__ == "__main__":
    for model in ("riemann", "eegnet"):
        for channels in ("s22", "all"):
            print(f"quality check, {model}, {channels}:", abstentions(Design(model=model, channels=channels)))
    with tempfile.TemporaryDirectory() as scratch:
        small = str(write_reve("reve-small-test", Path(scratch, "small")))
        for model, weights in ("riemann", None), ("eegnet", None), ("reve-base", small):
            started = time.perf_counter()
            run = train(Design(model=model, weights=weights, channels="s22"), "eegmmidb", out=Path(scratch, model))
            summary = json.loads((run / "summary.json").read_text())
            print(
                f"{'small REVE' if weights else model}: {summary['accuracy']:.3f} (SD {summary['accuracy_sd']:.3f}) "
                f"on {summary['n_trials']} trials in {time.perf_counter() - started:.0f} s",
                f"slow control {summary['slow_control']:.3f}; audit:",
                audit(run).model_dump_json(exclude={"subjects"}),
                flush=True,
            )
