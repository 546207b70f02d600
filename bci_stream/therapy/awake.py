"""Inhibiting system sleep and the screen saver during a live session."""

from collections.abc import Iterator
from contextlib import contextmanager

from wakepy import global_modes, keep

from bci_models.base import log


@contextmanager
def inhibit_sleep() -> Iterator[None]:
    """Keep the computer and its screen on within the block. Log a warning if the system has no way to do so."""
    with keep.presenting(on_fail="pass") as mode:
        if not mode.active:
            log.warning("This computer can't be kept awake. Switch off its sleep and screen saver for the session.")
        yield


def is_sleep_inhibited() -> bool:
    """Return whether any thread is within an `inhibit_sleep` that succeeded."""
    return any(mode.active for mode in global_modes())
