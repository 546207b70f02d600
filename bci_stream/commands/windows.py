"""The windows, as a command opens them: with decisions and summaries on the terminal too."""

import logging
import queue
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from logging.handlers import QueueHandler, QueueListener
from pathlib import Path
from typing import TYPE_CHECKING

from bci_models.base import log
from bci_stream.commands import shell
from bci_stream.commands.printing import print_decision, print_moment, print_summary
from bci_stream.display.app import run_windows
from bci_stream.session.continuous import Moment
from bci_stream.session.decisions import Decision
from bci_stream.therapy.driver import Driver, SessionEvent

if TYPE_CHECKING:
    from bci_stream.display.route import Route


def open_windows(words: Path | None, begin: Callable[["Route"], object]) -> None:
    """Run the windows until they are closed. `begin` chooses their first page.

    All terminal output is written by other threads, so that a blocked terminal stalls neither window nor session.
    """
    errors: list[BaseException] = []
    printer = ThreadPoolExecutor(1, "terminal")

    def sum_up(driver: Driver) -> None:
        if driver.summary:
            printer.submit(print_summary, driver.summary, driver.results.caveat, driver.results.folder)
        if driver.error:
            errors.append(driver.error)

    def begin_with_terminal(route: "Route") -> None:
        route.on_event = partial(_print_event, printer)
        route.on_end = sum_up
        shell.stop_on_signals(route.window.quit)
        begin(route)

    with printer, _log_asynchronously():
        run_windows(words, begin_with_terminal)
    if errors:
        raise errors[0]


@contextmanager
def _log_asynchronously() -> Iterator[None]:
    handlers = log.handlers
    records: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    listener = QueueListener(records, *handlers)
    log.handlers = [QueueHandler(records)]
    listener.start()
    try:
        yield
    finally:
        log.handlers = handlers
        listener.stop()


def _print_event(printer: ThreadPoolExecutor, event: SessionEvent) -> None:
    if isinstance(event, Decision):
        printer.submit(print_decision, event)
    elif isinstance(event, Moment) and event.activated:
        printer.submit(print_moment, event)
