"""Our side of each comparison."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from bci_models.engines import softmax, start_engine
from bci_models.families.interface import Progress
from benchmarks.versus.common import CHANNELS, N_CUES, N_EPOCHS, STREAM, Meter, epoch_times, median_ms, trials


def trainer(model, n_trials, epochs, mode=None):
    from bci_models.catalog import Recipe
    from benchmarks.networks import untrained

    architecture = untrained(model).card.architecture
    x, y = trials(int(n_trials))
    x = x[..., : architecture.n_samples]
    architecture = architecture.model_copy(update={"mode": mode or architecture.mode})
    return architecture.family.trainer(architecture, Recipe(epochs=int(epochs)), {None: x}, y, "auto")


def window(model, n_channels):
    from benchmarks.networks import untrained

    decoder = untrained(model, CHANNELS[int(n_channels)])
    engine = start_engine(decoder.card.architecture, decoder.tensors)
    x = trials(1, int(n_channels))[0][0, :, : decoder.card.architecture.n_samples]
    return {"ms": median_ms(lambda: softmax(engine.logits(x)), 15)}


def epoch(model, n_trials, _peers_precision=None):
    fitter = trainer(model, n_trials, N_EPOCHS)
    rows = np.arange(int(n_trials))
    return epoch_times(lambda on_epoch: fitter.fit(rows, rows[:0], Progress(on_epoch=on_epoch)))


def head(n_trials, epochs):
    fitter = trainer("reve-base", n_trials, epochs, "head")
    rows = np.arange(int(n_trials))
    started_s = time.perf_counter()
    for fold in range(5):
        fitter.fit(rows[rows % 5 != fold], rows[:0], Progress())
    return {"ms": 1000 * (time.perf_counter() - started_s)}


def stream(decoder, launched):
    import pylsl

    from bci_stream.decoder.card import Decoder
    from bci_stream.dsp.setup import Setup
    from bci_stream.lsl.receiver import Receiver
    from bci_stream.session.core import Use
    from bci_stream.session.runner import Runner

    use = Use.of(Decoder.load(Path(decoder)))
    meter = Meter(float(launched))
    receiver = Receiver(Setup(stream=STREAM), use.card)
    receiver.wait()

    def decided(decision):
        if not decision.reason:
            meter.decided(pylsl.local_clock())
        if len(meter.after_s) == N_CUES:
            live.stop()

    with tempfile.TemporaryDirectory() as scratch:
        live = Runner(receiver, use, Path(scratch))
        meter.begin()
        live.run(decided)
    return meter.result()


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
