"""The therapist's window, which holds one page at a time, and the patient's window on a second monitor."""

from PyQt6.QtCore import Qt, QTimer
from PyQt6.QtGui import QCloseEvent, QGuiApplication, QIcon
from PyQt6.QtWidgets import QMainWindow

from bci_stream.display import launcher, style
from bci_stream.display.language import Words, tr
from bci_stream.display.page import Action, Form, Page, own_fault
from bci_stream.display.patient import PatientView
from bci_stream.display.sounds import Sounds
from bci_stream.display.widgets import button

TICK_MS = 8


class _PatientWindow(PatientView):
    """The patient's screen on a monitor of its own. Closing it is like closing the therapist's window."""

    def __init__(self, words: Words, on_close: Action) -> None:
        super().__init__(words)
        self.setWindowTitle(tr("Patient's screen"))
        self.setAttribute(Qt.WidgetAttribute.WA_ShowWithoutActivating)
        self.setAttribute(Qt.WidgetAttribute.WA_QuitOnClose, False)
        self._on_close = on_close

    def closeEvent(self, event: QCloseEvent | None) -> None:
        if event:
            event.ignore()
        self._on_close()


class MainWindow(QMainWindow):
    """The therapist's window. It keeps its page ticking, and stays open until a session is safely on disk."""

    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle(launcher.NAME)
        self.setWindowIcon(QIcon(str(launcher.ICON)))
        self.setStyleSheet(style.SHEET)
        self.resize(1280, 700)
        self.sounds = Sounds()
        self.page = Page()
        self.patient_window: PatientView | None = None
        self._is_quitting = False
        self._is_wound_up = False
        self._timer = QTimer(self)
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._tick)
        self._timer.start(TICK_MS)

    def turn_to(self, page: Page) -> None:
        """Show this page in place of the last."""
        self.page = page
        first_field = page.focusWidget()
        self.setCentralWidget(page)
        if first_field:
            first_field.setFocus()

    def open_patient_window(self, words: Words) -> PatientView | None:
        """Fill another monitor with the patient's screen. None if there is only this one."""
        others = [screen for screen in QGuiApplication.screens() if screen != self.screen()]
        if others:
            self.patient_window = _PatientWindow(words, self.close)
            self.patient_window.setScreen(others[0])
            self.patient_window.setGeometry(others[0].geometry())
            self.patient_window.showFullScreen()
        return self.patient_window

    def close_patient_window(self) -> None:
        """Give the other monitor back."""
        if self.patient_window:
            self.patient_window.hide()
            self.patient_window.deleteLater()
            self.patient_window = None

    def quit(self) -> None:
        """End whatever is going on without asking, and close once it is on disk."""
        self._is_quitting = True

    def fail(self, error: BaseException) -> None:
        """Stop the session after a fault of our own, and say so. Whoever came by the icon has no terminal to read."""
        failed = self.page
        form = Form(tr("Something went wrong"), button(tr("Close"), self.quit, "main"), back=None)
        form.banner.say(own_fault(error), problem=True)
        self.turn_to(form)
        failed.wind_up()
        self.close_patient_window()

    def closeEvent(self, event: QCloseEvent | None) -> None:
        if event and not self._is_wound_up:
            event.ignore()
            self.page.ask_to_close(self.quit)
            return
        self._timer.stop()
        self.close_patient_window()
        self.sounds.close()

    def _tick(self) -> None:
        self.page.tick()
        if self._is_quitting and self.page.wind_up():
            self._is_wound_up = True
            self.close()
