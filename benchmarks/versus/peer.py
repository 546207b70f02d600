"""What users would assemble from mne-lsl, MNE, braindecode and peft. `compare` runs it in an environment of its own."""

import json
import sys
import time

import mne
import numpy as np
import peft
import torch
from braindecode import models

from benchmarks.versus.common import CHANNELS, N_CUES, N_EPOCHS, STREAM, Meter, epoch_times, median_ms, trials

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def network(model, n_channels, lora=True):
    shape = {"n_outputs": 2, "n_times": 800, "chs_info": mne.create_info(CHANNELS[n_channels], 200, "eeg")["chs"]}
    if model == "eegnet":
        return models.EEGNet(**shape).to(DEVICE)
    built = models.REVE(**shape, attention_pooling=True) if model == "reve-base" else models.Labram(**shape)
    if not lora:
        built.requires_grad_(False).final_layer.requires_grad_(True)
        return built.to(DEVICE)
    targets = ["to_qkv", "to_out"] if model == "reve-base" else ["qkv"]
    config = peft.LoraConfig(r=8, lora_alpha=16, target_modules=targets, modules_to_save=["final_layer"])
    return peft.get_peft_model(built, config).to(DEVICE)


class LowRank(torch.nn.Module):
    """LoRA as a parametrisation. braindecode's LaBraM never calls `qkv`, so peft's adapter would learn nothing."""

    def __init__(self, n_out, n_in):
        super().__init__()
        self.a = torch.nn.Parameter(torch.randn(8, n_in) / n_in**0.5)
        self.b = torch.nn.Parameter(torch.zeros(n_out, 8))

    def forward(self, weight):
        return weight + 2 * self.b @ self.a


def trainable(model):
    if model != "labram-base":
        return network(model, 22)
    net = network(model, 22, lora=False)
    for block in net.blocks:
        adapter = LowRank(*block.attn.qkv.weight.shape).to(DEVICE)
        torch.nn.utils.parametrize.register_parametrization(block.attn.qkv, "weight", adapter)
    return net


def naming(net, n_channels):
    return {"ch_names": CHANNELS[n_channels]} if any(isinstance(each, models.Labram) for each in net.modules()) else {}


def predictor(model, n_channels):
    net = network(model, n_channels).eval()
    names = naming(net, n_channels)
    return torch.inference_mode()(lambda x: net(torch.from_numpy(x).to(DEVICE), **names).softmax(-1).cpu().numpy())


def fit(net, x, y, epochs, on_epoch=lambda loss: None, autocast=False):
    """A GPU always trains under autocast, and a CPU when asked."""
    names = naming(net, 22)
    optimiser = torch.optim.AdamW([weight for weight in net.parameters() if weight.requires_grad], 5e-4)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*map(torch.from_numpy, (x, y))), 64, True)
    for _ in range(epochs):
        for inputs, labels in loader:
            optimiser.zero_grad()
            with torch.autocast(DEVICE, torch.bfloat16, enabled=autocast or DEVICE == "cuda"):
                loss = torch.nn.functional.cross_entropy(net(inputs.to(DEVICE), **names), labels.to(DEVICE))
            loss.backward()
            optimiser.step()
        on_epoch(loss.item())


def window(model, n_channels):
    predict = predictor(model, int(n_channels))
    x = trials(1, int(n_channels))[0]
    return {"ms": median_ms(lambda: predict(x), 15)}


def epoch(model, n_trials, precision=None):
    x, y = trials(int(n_trials))
    return epoch_times(lambda on_epoch: fit(trainable(model), x, y, N_EPOCHS, on_epoch, precision == "autocast"))


def head(n_trials, epochs):
    x, y = trials(int(n_trials))
    net = network("reve-base", 22, lora=False)
    started_s = time.perf_counter()
    for fold in range(5):
        kept = np.arange(len(x)) % 5 != fold
        fit(net, x[kept], y[kept], int(epochs))
    return {"ms": 1000 * (time.perf_counter() - started_s)}


def stream(_decoder, launched):
    from mne_lsl.lsl import local_clock
    from mne_lsl.stream import EpochsStream, StreamLSL

    predict = predictor("reve-base", 22)
    predict(trials(1)[0])
    meter = Meter(float(launched))
    source = (
        StreamLSL(bufsize=10, name=STREAM).connect(processing_flags="all", timeout=10).filter(0.1, None, picks="eeg")
    )
    epochs = EpochsStream(source, 10, event_id=769, event_channels="STI", tmin=0, tmax=4, baseline=None, picks="eeg")
    epochs.connect()
    meter.begin()
    while len(meter.after_s) < N_CUES:
        if not epochs.n_new_epochs:
            time.sleep(0.01)
            continue
        x = mne.filter.resample(epochs.get_data(n_epochs=1)[..., :512].astype(float), 200, 128)
        predict((x / 100).astype(np.float32))
        meter.decided(local_clock())
    result = meter.result()
    epochs.disconnect()
    source.disconnect()
    return result


if __name__ == "__main__":
    mne.set_log_level("error")
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
