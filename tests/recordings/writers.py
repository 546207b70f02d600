"""A made-up recording, and writers that save it as labs' programs do, with their quirks."""

import json
import struct
from pathlib import Path

import mne
import numpy as np
from scipy import signal
from scipy.io import savemat

from bci_stream.dsp.channels import CHANNEL_SETS

NAMES = list(CHANNEL_SETS["s22"])
RATE = 160
SECONDS = 40
N = RATE * SECONDS
CUES = [(3.0, "left"), (9.25, "right"), (15.5, "left"), (22.0, "right"), (28.125, "right"), (34.5, "left")]
PAUSE_AT = 21
"""A whole second between two trials."""


def made_eeg(seed=0):
    """(channels, samples) in whole microvolts."""
    random = np.random.default_rng(seed)
    sources = signal.lfilter([1], [1, -0.8], random.normal(0, 8, (len(NAMES), N)))
    return np.round(sources + 0.5 * np.roll(sources, 1, axis=0))


EEG = made_eeg()
EEG.flags.writeable = False


def pulses(left=1, right=2, width=1, rate=RATE):
    row = np.zeros(rate * SECONDS)
    for time_s, side in CUES:
        row[round(time_s * rate) :][:width] = left if side == "left" else right
    return row


def write_edf(
    name, rows=EEG, labels=NAMES, notes=CUES, *, units=None, gains=None, starts=None, records=None, encoding="utf-8"
):
    """`rows` are digital values, in records of 1 s that begin at `starts`. A note may have a duration last."""
    width = 3 if name.endswith(".bdf") else 2
    top = 2 ** (8 * width - 1)
    kind = "" if notes is None else f"{name[-3:].upper()}+{'D' if starts else 'C'}"
    starts = starts or range(SECONDS)
    rows = [np.asarray(row).astype("<i4").reshape(len(starts), -1) for row in rows]
    signals = list(zip(labels, units or ["uV"] * len(rows), gains or [1] * len(rows), map(len, (r[0] for r in rows))))  # noqa: B905
    if notes is not None:
        signals.append((f"{name[-3:].upper()} Annotations", "", 1, 60))
    fields = [("X X X X", 80), ("Startdate X X X X", 80), ("04.01.21", 8), ("10.00.00", 8)]
    fields += [(256 * (len(signals) + 1), 8), (kind, 44), (records or len(starts), 8), (1, 8), (len(signals), 4)]
    table = [
        (label, "", unit, f"{-top * gain:.8g}"[:8], f"{(top - 1) * gain:.8g}"[:8], -top, top - 1, "", count, "")
        for label, unit, gain, count in signals
    ]
    fields += [(entry[k], size) for k, size in enumerate((16, 80, 8, 8, 8, 8, 8, 80, 8, 32)) for entry in table]
    parts = [b"\xffBIOSEMI" if width == 3 else b"0".ljust(8)]
    parts += [str(value).encode("latin-1").ljust(size) for value, size in fields]
    for k, (start, until) in enumerate(zip(starts, [*starts[1:], np.inf], strict=True)):
        parts += [row[k].view("u1").reshape(-1, 4)[:, :width].tobytes() for row in rows]
        if notes is not None:
            text = f"+{start:g}\x14\x14\0"
            for time_s, note, *duration_s in notes:
                if start <= time_s < until:
                    text += "\x15".join([f"+{time_s:.5f}", *map(str, duration_s)]) + f"\x14{note}\x14\0"
            parts.append(text.encode(encoding).ljust(60 * width, b"\0"))
    Path(name).write_bytes(b"".join(parts))
    return name


def write_paused(name, at, pause_s):
    starts = [k + pause_s * (k >= at) for k in range(SECONDS)]
    return write_edf(name, notes=[(t + pause_s * (t >= at), side) for t, side in CUES], starts=starts)


def write_gdf(name, events, labels=NAMES, unit=4275):
    """GDF 2.11 with 16 bits. `events` are (seconds, code, seconds long), and 4275 is the code of microvolts."""
    n = len(labels)
    head = bytearray(b"GDF 2.11X X".ljust(256, b"\0"))
    struct.pack_into("<H", head, 184, n + 1)
    struct.pack_into("<qIIH", head, 236, SECONDS, 1, 1, n)
    parts = [head, *(label.encode().ljust(16, b"\0") for label in labels), bytes(86 * n), struct.pack("<H", unit) * n]
    parts += [struct.pack("<d", limit) * n for limit in (-32768, 32767, -32768, 32767)]
    parts += [bytes(68 * n), *(struct.pack("<f", hz) * n for hz in (80, 0.1, 0))]
    parts += [struct.pack("<i", RATE) * n, struct.pack("<i", 3) * n, bytes(32 * n)]
    parts.append(np.resize(EEG, (n, N)).astype("<i2").reshape(n, SECONDS, RATE).transpose(1, 0, 2).tobytes())
    times_s, codes, lengths_s = np.array(sorted(events)).T
    parts += [b"\3" + len(codes).to_bytes(3, "little") + struct.pack("<f", RATE)]
    parts += [(np.round(times_s * RATE) + 1).astype("<u4").tobytes(), codes.astype("<u2").tobytes()]
    Path(name).write_bytes(b"".join([*parts, bytes(2 * len(codes)), (lengths_s * RATE).astype("<u4").tobytes()]))
    return name


def graz_events(left=769, right=770):
    starts = [(time_s - 1, 768, 5.5) for time_s, _ in CUES]
    return [(0, 32766, 0), *starts, *((time_s, left if side == "left" else right, 1.25) for time_s, side in CUES)]


def write_brainvision(name, marks=(), rows=EEG, labels=NAMES, *, cues=CUES, inner=None, unit="µV", rate=RATE):
    """`marks` are (seconds, type, description, samples long). The header calls the other two files `inner`."""
    path = Path(name)
    common = f"[Common Infos]\nCodepage=UTF-8\nDataFile={inner or path.stem}.eeg\n"
    path.write_text(
        f"Brain Vision Data Exchange Header File Version 1.0\n\n{common}MarkerFile={inner or path.stem}.vmrk\n"
        f"DataFormat=BINARY\nDataOrientation=MULTIPLEXED\nNumberOfChannels={len(labels)}\n"
        f"SamplingInterval={1e6 / rate:g}\n\n[Binary Infos]\nBinaryFormat=INT_16\n\n[Channel Infos]\n"
        + "".join(f"Ch{k}={label},,1,{unit}\n" for k, label in enumerate(labels, 1)),
        "utf-8",
    )
    marks = [(0, "New Segment", "", 1), *sorted([*marks, *((time_s, "Comment", side, 1) for time_s, side in cues)])]
    lines = [f"Mk{k}={kind},{text},{round(t * rate) + 1},{n},0\n" for k, (t, kind, text, n) in enumerate(marks, 1)]
    path.with_suffix(".vmrk").write_text(
        f"Brain Vision Data Exchange Marker File, Version 1.0\n\n{common}\n[Marker Infos]\n{''.join(lines)}", "utf-8"
    )
    np.asarray(rows).T.astype("<i2").tofile(path.with_suffix(".eeg"))
    return name


def _records(keys, rows):
    return np.array(rows, dtype=[(key, object) for key in keys])


def write_set(name, data, events, labels=NAMES, **more):
    """`events` are (type, latency from 1, samples long, epoch)."""
    fields = {
        "data": np.asarray(data, "f4"),
        "nbchan": float(len(labels)),
        "pnts": float(data.shape[1]),
        "trials": float(data.shape[2]) if data.ndim == 3 else 1.0,
        "srate": float(RATE),
        "xmin": 0.0,
        "xmax": (data.shape[1] - 1) / RATE,
        "chanlocs": _records(["labels"], [(label,) for label in labels]),
        "event": _records(["type", "latency", "duration", "epoch"], sorted(events, key=lambda event: event[1])),
    }
    savemat(name, {"EEG": fields | more}, appendmat=False)
    return name


def write_epoched_set(name, from_s, to_s):
    """Each epoch has every event that falls into it, as in EEGLAB."""
    size = round((to_s - from_s) * RATE)
    data = np.stack([np.roll(EEG, -round((t + from_s) * RATE), axis=1)[:, :size] for t, _ in CUES], 2)
    events = []
    epochs = []
    for k, (own_s, _) in enumerate(CUES):
        notes = [(own_s - 1, "cross"), *CUES]
        inside = [(time_s - own_s, text) for time_s, text in notes if from_s <= time_s - own_s < to_s]
        events += [(text, k * size + (time_s - from_s) * RATE + 1, 0.0, k + 1.0) for time_s, text in inside]
        epochs.append((np.array([text for _, text in inside], object),))
    return write_set(name, data, events, xmin=from_s, xmax=to_s - 1 / RATE, epoch=_records(["eventtype"], epochs))


def made_raw(eeg=EEG, labels=NAMES, cues=CUES):
    raw = mne.io.RawArray(np.asarray(eeg) * 1e-6, mne.create_info(labels, RATE, "eeg"), verbose="error")
    return raw.set_annotations(mne.Annotations([time_s for time_s, _ in cues], 0, [side for _, side in cues]))


def made_epochs(raw, from_s=-2, to_s=5):
    events, _ = mne.events_from_annotations(raw, {"left": 1, "right": 2}, verbose="error")
    names = {"imagery/left": 1, "imagery/right": 2}
    return mne.Epochs(raw, events, names, from_s, to_s, baseline=None, reject_by_annotation=False, verbose="error")


def write_fif(data, name="rec_raw.fif"):
    data.save(name, fmt="double", verbose="error")
    return name


def write_bids(events, write=lambda name: write_edf(name, notes=None), bad=()):
    """`events` are (onset, duration, trial_type, value)."""
    stem = "bids/sub-01/eeg/sub-01_task-mi"
    Path(stem).parent.mkdir(parents=True)
    Path("bids/dataset_description.json").write_text(json.dumps({"Name": "imagery", "BIDSVersion": "1.8.0"}))
    Path("bids/task-mi_eeg.json").write_text(json.dumps({"PowerLineFrequency": 50}))
    channels = [(name, "EEG", "uV", "bad" if name in bad else "good") for name in NAMES]
    tables = {"channels": [("name", "type", "units", "status"), *channels]}
    if events is not None:
        tables["events"] = [("onset", "duration", "trial_type", "value"), *events]
    for ending, rows in tables.items():
        Path(f"{stem}_{ending}.tsv").write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    write(f"{stem}_eeg.edf")
    return "bids"


def write_bci2000(name, state="StimulusCode", gain="1", scale=1, offset=0):
    """The cues' state starts at bit 3 of the state vector, after others."""
    lists = {"ChannelNames": NAMES, "SourceChGain": [gain] * 22, "SourceChOffset": [offset] * 22}
    body = (
        f"\r\n[ State Vector Definition ] \r\nRunning 1 1 0 0\r\n{state} 8 0 0 3\r\n[ Parameter Definition ] \r\n"
        f"Source int SamplingRate= {RATE}Hz % % %\r\n"
        + "".join(f"Source list {key}= 22 {' '.join(map(str, values))} % % %\r\n" for key, values in lists.items())
    )
    first = "BCI2000V= 1.1 HeaderLen= {:6d} SourceCh= 22 StatevectorLen= 2 DataFormat= int16"
    states = 1 + 8 * pulses(41, 42, 4 * RATE)
    frames = np.vstack([EEG * scale + offset, states]).T.astype("<i2")
    Path(name).write_bytes((first.format(len(first.format(0) + body)) + body).encode() + frames.tobytes())
    return name


def cyton_rows():
    """BrainFlow's 32 columns for a Cyton with Daisy: counter, 16 EEG, 13 others, the time in bursts, and markers."""
    return np.vstack([np.arange(N) % 256, EEG[1:17], np.zeros((13, N)), 1.7e9 + np.arange(N) // 40 / 4, pulses()]).T


def write_table(name, rows, header="", separator=","):
    np.savetxt(name, rows, "%.15g", separator, header=header, comments="", encoding="utf-8")
    return name


def write_openbci(rows, marker="Marker Channel", rate=RATE):
    names = ["Sample Index", *(f"EXG Channel {k}" for k in range(16)), *["Other"] * 13, "Timestamp", marker]
    title = f"%OpenBCI Raw EXG Data\n%Number of channels = 16\n%Sample Rate = {rate} Hz\n%Board = CytonDaisy\n"
    return write_table("OpenBCI-RAW.txt", rows, title + ", ".join(names))


def write_lines(name, header, before, after):
    """Each sample's line has `before(k)` and `after(k)` around its EEG."""
    cells = EEG.T.astype(int).astype(str).tolist()
    lines = [f"{before(k)},{','.join(row)},{after(k)}\n" for k, row in enumerate(cells)]
    Path(name).write_text(f"{header}\n{''.join(lines)}", "utf-8")
    return name
