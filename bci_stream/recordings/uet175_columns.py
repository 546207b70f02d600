"""Which electrode each column of a UET175 file is, when its header doesn't say."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import signal, spatial, stats

from bci_models.base import Array, UserError
from bci_stream.dsp.channels import CHANNEL_SETS, canonical, is_electrode, positions_m
from bci_stream.dsp.filters import band_pass

_RECORDER = "Fz FC3 FC1 C5 C3 C1 Cz CP3 CP1 P1 Pz FCz FC2 FC4 C2 C4 C6 CP4 CP2 CPz P2 POz"
RECORDER_ORDER = tuple(_RECORDER.split())
PAPER_ORDER = CHANNEL_SETS["s22"]
MIN_FIT = 0.35
MIN_LEAD = 0.2


def name_columns(
    path: Path, header: list[str], samples_uv: Array, rate_hz: float, given: Sequence[str] | None
) -> list[str]:
    """The electrode of each column: as the user gave them, as the header names them, or as the signal shows."""
    names = [canonical(name) for name in header]
    if not header:
        raise UserError(f"{path} has no header. Its first line must be electrode names, or 0 to 21.")
    if given is not None:
        names = list(given)
    elif all(map(str.isdigit, header)):
        names = list(_order_from_signal(path, samples_uv, rate_hz))
    if len(set(names)) != len(header) or not all(map(is_electrode, names)):
        raise UserError(
            f"{path} needs {len(header)} different electrode names, not {', '.join(names)}. "
            "Give them in column order with --channel-names."
        )
    return names


def _order_from_signal(path: Path, samples_uv: Array, rate_hz: float) -> tuple[str, ...]:
    """Near electrodes correlate, so in the true order correlation falls with distance."""
    usable = samples_uv[np.isfinite(samples_uv).all(axis=1)]
    alive = np.flatnonzero(np.ptp(usable, axis=0) > 0) if len(usable) > 4 * rate_hz else np.arange(0)
    if len(alive) > len(PAPER_ORDER) / 2:
        band = band_pass((4, 30), rate_hz)
        rhythms = signal.sosfilt(band, usable[:, alive] - usable[0, alive], axis=0)
        correlations = np.corrcoef(rhythms.T)[np.triu_indices(len(alive), k=1)]
        fits = {
            order: -stats.spearmanr(correlations, spatial.distance.pdist(np.array(positions_m(order))[alive]))[0]
            for order in (RECORDER_ORDER, PAPER_ORDER)
        }
        other, best = sorted(fits, key=fits.__getitem__)
        if fits[best] > max(MIN_FIT, fits[other] + MIN_LEAD):
            return best
    raise UserError(
        f"{path} has no electrode names, and its signal doesn't show their order. Give it with --channel-names."
    )
