"""Running the windows as an application. Import this module before anything else that uses Qt."""

import sys
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING

from bci_models.base import UserError

if TYPE_CHECKING:
    from bci_stream.display.route import Route


def run_windows(words: Path | None, begin: Callable[["Route"], object]) -> None:
    """Open the therapist's window, let `begin` choose its first page, and return when it has closed."""
    if sys.platform == "win32":  # their DLLs are reported to fail once Qt's are loaded
        import onnxruntime  # noqa: F401
        import torch  # noqa: F401
    try:
        from PyQt6.QtWidgets import QApplication
    except ImportError as error:
        raise UserError(f"Qt can't start ({error}). Install that library, or pass --headless.") from error
    from bci_stream.display.route import Route
    from bci_stream.display.window import MainWindow

    application = QApplication(["bci"])
    application.setStyle("Fusion")
    window = MainWindow()
    failures = []

    def fail(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        """PyQt would abort the process. The session is ended in good order instead."""
        failures.append(error)
        if len(failures) == 1:
            window.fail(error)

    sys.setswitchinterval(0.001)  # so that drawing never holds the interpreter for long from acquisition
    begin(Route(window, words))
    window.showMaximized()
    sys.excepthook = fail
    application.exec()
    sys.excepthook = sys.__excepthook__
    if failures:
        raise failures[0]
