"""What all pages of the therapist's window have in common."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from PyQt6.QtCore import Qt, QUrl
from PyQt6.QtGui import QDesktopServices, QKeySequence, QShortcut
from PyQt6.QtWidgets import QFormLayout, QFrame, QPushButton, QVBoxLayout, QWidget

from bci_models.base import UserError
from bci_stream.display.language import retell, tr
from bci_stream.display.widgets import Banner, Question, button, label, row
from bci_stream.report.page import NOTICE

T = TypeVar("T")
Action = Callable[[], object]
THREADS = ThreadPoolExecutor(2, "window")
"""For all that would freeze the window, such as connecting or writing a report."""


class Page(QWidget):
    """One page of the window. It has a banner, in which its problems are told and its questions asked."""

    def __init__(self) -> None:
        super().__init__()
        self.banner = Banner()
        self.question = Question(self.banner)
        self._work: tuple[Future[Any], Callable[[Any], object]] | None = None

    @property
    def busy(self) -> bool:
        """Whether the page waits for work on another thread."""
        return self._work is not None

    def work(self, message: str, job: Callable[[], T], on_done: Callable[[T], object]) -> None:
        """Do a job on another thread. The page can't be used until `on_done` is called, or a problem is told."""
        self.banner.say(message)
        self.setEnabled(False)
        self._work = (THREADS.submit(job), on_done)

    def tick(self) -> None:
        """Move on. The window calls this many times a second."""
        if self._work and self._work[0].done():
            job, on_done = self._work
            self._work = None
            self.setEnabled(True)
            with self.telling_problems():
                on_done(job.result())

    @contextmanager
    def telling_problems(self) -> Iterator[None]:
        """Tell a user's mistake, or a file that can't be read or written, in the banner."""
        try:
            yield
        except (UserError, OSError) as error:
            self.tell(error)

    def guarded(self, action: Action) -> Action:
        """The action, with its problems told in the banner."""
        return self.telling_problems()(action)

    def tell(self, error: Exception) -> None:
        """Say in the banner what went wrong."""
        self.banner.say(retell(str(error)), problem=True)

    def ask_to_close(self, close: Action) -> None:
        """The window is to close. Call `close` now, or once the therapist has agreed."""
        close()

    def wind_up(self) -> bool:
        """End what is going on, and return whether all is safely on disk. The window closes then."""
        return not self.busy


class Form(Page):
    """A page with a title, rows of fields, and buttons. Enter presses `go`, and Escape goes back."""

    def __init__(self, title: str, go: QPushButton, back: Action | None, *others: QPushButton) -> None:
        super().__init__()
        self.go = go
        self.title = label(title, "title", wrap=True)
        self.rows = QFormLayout()
        self.rows.setSpacing(10)
        self.rows.setLabelAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
        for key in Qt.Key.Key_Return, Qt.Key.Key_Enter:
            QShortcut(QKeySequence(key), self, go.click)
        buttons = row(None, *others, go)
        if back:
            self.back = button(tr("Back"), back)
            buttons.insertWidget(0, self.back)
            QShortcut(QKeySequence(Qt.Key.Key_Escape), self, self.back.click)

        frame = QFrame()
        frame.setObjectName("form")
        frame.setFixedWidth(760)
        column = QVBoxLayout(frame)
        column.setContentsMargins(32, 24, 32, 24)
        column.setSpacing(14)
        column.addWidget(self.title)
        column.addWidget(self.banner)
        column.addWidget(self.question)
        column.addLayout(self.rows)
        column.addLayout(buttons)

        page = QVBoxLayout(self)
        page.addStretch()
        page.addLayout(row(None, frame, None))
        page.addStretch()
        page.addWidget(label(retell(NOTICE), "faint"), alignment=Qt.AlignmentFlag.AlignHCenter)


def own_fault(error: BaseException) -> str:
    """What the therapist is told of a fault in this program."""
    return tr("Any session was stopped, and what was recorded is kept. Please report this: {error}", error=repr(error))


def open_in_browser(report: Path) -> None:
    """Show a report in the computer's own browser."""
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(report.absolute())))
