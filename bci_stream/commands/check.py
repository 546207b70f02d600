"""`bci-live --check`: what a session would receive, and whether it is fit to decode."""

import time
from pathlib import Path

import numpy as np

from bci_models.base import UserError
from bci_models.catalog import RATE_HZ
from bci_stream.decoder.card import Card
from bci_stream.decoder.lookup import open_decoder
from bci_stream.dsp.cutter import Cutter
from bci_stream.dsp.events import REST, Chunk, Cue, Start, Trial
from bci_stream.dsp.monitor import Monitor
from bci_stream.dsp.preprocessing import Preprocessing
from bci_stream.dsp.setup import Setup
from bci_stream.dsp.timing import RATE_TOLERANCE, check_rate, estimate_burst_jitter_s, residuals_s, samples_lost
from bci_stream.lsl.headset import Headset
from bci_stream.lsl.receiver import Receiver
from bci_stream.recordings import usability
from bci_stream.session.loading import Loader, is_starter

WAIT_S = 10.0
LISTEN_S = 2.0  # beyond the length of one window
TRIAL_EVERY_S = 0.5


def print_check(setup: Setup, decoder: Path | None, wait_s: float | None) -> None:
    """List the streams, listen to the headset for a moment, and describe it. It fails if no trial would be usable."""
    card = open_decoder(decoder)[0].card if decoder and not is_starter(decoder) else None
    receiver = Receiver(setup, card)
    try:
        headset = receiver.wait(wait_s or WAIT_S)
    finally:
        print("Streams:", *list(map(str, receiver.connector.seen)) or ["none"], sep="\n  ", flush=True)
    start = headset.unpacker.start
    if decoder and not card:
        try:
            card = Loader().starter(decoder, start).card
        except BaseException:
            receiver.close()
            raise
    preprocessing = card.preprocessing if card else usability.usual_preprocessing(start)
    window_s = preprocessing.n_read / RATE_HZ
    chunks = _listen(receiver, window_s + LISTEN_S)
    _print_timing(receiver, start, chunks)
    print("Mains notch:", f"{start.mains_hz:g} Hz" if start.mains_hz else "none, as no hum was seen or --mains is 0")
    sources = [start.channels[index] for index in headset.unpacker.triggers]
    if receiver.markers:
        sources.append(repr(receiver.markers.stream.name))
    print("Cues come from:", ", ".join(sources) or "nowhere yet")
    _print_columns(headset, chunks, card)
    trials = _pretend_trials(start, chunks, preprocessing)
    print(f"Usable trials: {sum(not trial.reason for trial in trials)} of {len(trials)} that were cut from this signal")
    check_rate(start.recording, np.concatenate([chunk.stamps_s for chunk in chunks]), start.rate_hz)
    if not trials:
        raise UserError(f"{start.recording} sent too little signal for a trial. Check its program and its battery.")
    usability.require_usable(start.recording, trials, preprocessing.channels)


def _listen(receiver: Receiver, duration_s: float) -> list[Chunk]:
    chunks = []
    until_s = time.monotonic() + duration_s
    try:
        while time.monotonic() < until_s:
            chunks += [event for event in receiver.poll() if isinstance(event, Chunk)]
    finally:
        receiver.close()
    return chunks


def _pretend_trials(start: Start, chunks: list[Chunk], preprocessing: Preprocessing) -> list[Trial]:
    """The trials that a session would have cut from the chunks, had there been cues."""
    cutter = Cutter(preprocessing)
    cutter.feed(start)
    for window_start_s in np.arange(TRIAL_EVERY_S, LISTEN_S + 1, TRIAL_EVERY_S):
        time_s = float(chunks[0].stamps_s[0] + window_start_s) - preprocessing.window_s[0]
        cutter.feed(Cue(time_s, time_s, REST))
    return [trial for chunk in chunks for trial in cutter.feed(chunk)]


def _print_timing(receiver: Receiver, start: Start, chunks: list[Chunk]) -> None:
    stamps_s = np.concatenate([chunk.stamps_s for chunk in chunks])
    residuals = residuals_s(stamps_s, start.rate_hz)
    times_s = np.linspace(0, len(stamps_s) / start.rate_hz, len(residuals), endpoint=False)
    drift = np.polyfit(times_s, residuals, 1)[0]
    has_counted_loss = any(chunk.skipped is not None and chunk.skipped.any() for chunk in chunks)
    print(f"Rate: {start.rate_hz / (1 + drift):.2f} Hz measured, {start.rate_hz:g} Hz nominal.", end=" ")
    if receiver.fault:
        print(f"The stream is {receiver.fault}.")
    elif drift < -RATE_TOLERANCE:
        print("Samples come faster than that.")
    elif has_counted_loss or samples_lost(stamps_s, start.rate_hz, estimate_burst_jitter_s(stamps_s, start.rate_hz)):
        print("Samples were lost.")
    else:
        print("No gaps.")


def _print_columns(headset: Headset, chunks: list[Chunk], card: Card | None) -> None:
    monitor = Monitor(headset.unpacker.start)
    for chunk in chunks:
        monitor.feed(chunk)
    contacts = monitor.contacts()
    print(f"{'Column':>6}  {'Label':<16}{'Read as':<16}{'µV per unit':>11}  {'8-30 Hz µV':>10}  Quality")
    for index, (sent, column) in enumerate(zip(headset.inlet.columns, headset.unpacker.columns, strict=True)):
        name = column.label
        line = f"{index + 1:>6}  {sent.label or '-':<15} "
        if name in monitor.channels:
            line += f"{name:<16}{headset.unpacker.scale_uv[index]:>11g}  "
            line += f"{contacts[name].rms_uv:>10.1f}  {contacts[name].state}" if contacts else "too little signal"
            if card and name not in card.preprocessing.channels:
                line += " (not used by the decoder)"
        elif column.is_trigger:
            line += "trigger"
        elif column.is_counter:
            line += "counter"
        else:
            line += f"not EEG ({name})"
        print(line)
