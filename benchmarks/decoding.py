"""Full-size REVE-base on random weights: a short run, one window against eager torch, and a real-time replay."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from bci_models.catalog import Recipe
from bci_models.devices import choose_device
from bci_models.engines import start_engine
from bci_offline.training import train
from bci_stream.decoder.card import Decoder
from bci_stream.decoder.design import Design
from bci_stream.session.replay import open_replay


def short_run(out):
    """One epoch on one subject, with S001 held out."""
    design = Design(model="reve-base", weights="random", channels="s22")
    subjects = ["S001", "S002", "S003"]
    return train(design, "eegmmidb", recipe=Recipe(epochs=1), cv="loso", subjects=subjects, fold=0, out=out) / "folds/0"


def median_ms(run, window):
    times = []
    for _ in range(8):
        started = time.perf_counter()
        run(window)
        times.append(time.perf_counter() - started)
    time.sleep(0.3)  # lets this side's threads stop spinning before the other side runs
    return 1000 * np.median(times)


def compare(decoder):
    architecture = decoder.card.architecture
    device = choose_device()
    engine = start_engine(architecture, decoder.tensors, device)
    network = architecture.family.restore(architecture, decoder.tensors).to(device)
    peer = torch.inference_mode()(lambda window: network(torch.from_numpy(window).to(device)).cpu())
    window = architecture.probe()
    ours, theirs = np.transpose([(median_ms(engine.logits, window[0]), median_ms(peer, window)) for _ in range(7)])
    ratios = theirs / ours
    print(
        f"{engine.name} {np.median(ours):.1f} ms, eager torch with unmerged LoRA {np.median(theirs):.1f} ms: "
        f"{np.median(ratios):.2f}x ({ratios.min():.2f} to {ratios.max():.2f})",
        flush=True,
    )


def real_time(decoder, out):
    replay = open_replay("eegmmidb/S001", decoder, out=out)
    replay.source.pacer.speed = 1
    replay.run()
    after_s = [d.decided_after_s + d.latency.total_ms / 1000 for d in replay.results.decisions]
    print(f"onset to decision over {len(after_s)} cues: median {np.median(after_s):.3f} s, worst {max(after_s):.3f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = short_run(Path(scratch, "run"))
        compare(Decoder.load(folder))
        if "--quick" not in sys.argv:
            real_time(folder, Path(scratch, "replay"))
