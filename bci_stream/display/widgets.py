"""The small parts that every page is made of. None of them reads text as markup."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from PyQt6.QtCore import QEvent, QObject, Qt
from PyQt6.QtGui import QColor
from PyQt6.QtWidgets import (
    QComboBox,
    QFrame,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QPushButton,
    QSizePolicy,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from bci_stream.display import style
from bci_stream.display.language import tr


def label(text: str = "", role: str = "", wrap: bool = False) -> QLabel:
    """A piece of plain text. `role` names its look in the style sheet."""
    widget = QLabel(text)
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setObjectName(role)
    widget.setWordWrap(wrap)
    return widget


def shrinkable(text: QLabel) -> QLabel:
    """The same label, which now takes the room that it is given. So a long ID or name can't widen the window."""
    text.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return text


def button(text: str, on_click: Callable[[], object], role: str = "") -> QPushButton:
    """A button. The one that leads on has the role `main`."""
    widget = QPushButton(text)
    widget.setObjectName(role)
    widget.clicked.connect(lambda: on_click())
    return widget


def row(*widgets: QWidget | None) -> QHBoxLayout:
    """Widgets side by side. None stands for the space that is left over."""
    layout = QHBoxLayout()
    for widget in widgets:
        if widget is None:
            layout.addStretch()
        else:
            layout.addWidget(widget)
    return layout


def card(heading: str, content: QWidget) -> QFrame:
    """A white panel with a small heading."""
    frame = QFrame()
    frame.setObjectName("card")
    layout = QVBoxLayout(frame)
    layout.setSpacing(2)
    layout.addWidget(label(heading, "heading"))
    layout.addWidget(content, 1)
    return frame


def set_look(widget: QWidget, name: str, is_on: bool) -> None:
    """Switch a property on or off, by which the style sheet chooses the look of a widget and its children."""
    if bool(widget.property(name)) != is_on:
        widget.setProperty(name, is_on)
        widget.setStyleSheet(" " if not widget.styleSheet() else "")  # a change has Qt apply the window's sheet again


class _WheelGuard(QObject):
    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        return event is not None and event.type() == QEvent.Type.Wheel


def ignore_wheel(widget: QWidget) -> None:
    """Keep the mouse wheel from changing a widget's value, which one notch does even in passing."""
    widget.installEventFilter(_WheelGuard(widget))


class Banner(QLabel):
    """A line that says what to do next or, in amber, what is wrong."""

    def __init__(self) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setObjectName("banner")
        self.setWordWrap(True)

    def say(self, text: str, problem: bool = False) -> None:
        """Show this text in place of the last."""
        self.setText(text)
        set_look(self, "problem", problem)


class Question(QFrame):
    """A question in the page, in the banner's place, which only a click answers.

    A dialog would take the keys, and Space would then answer it when it should stop a pulse.
    """

    def __init__(self, banner: Banner) -> None:
        super().__init__()
        self.setObjectName("question")
        self.setMinimumHeight(54)  # as the banner, so that nothing moves
        self.text = label(wrap=True)
        self.answers: dict[str, QPushButton] = {}
        self._banner = banner
        self._row = QHBoxLayout(self)
        self._row.setContentsMargins(14, 6, 10, 6)
        self._row.addWidget(self.text, 1)
        self.hide()

    def ask(self, text: str, answers: Mapping[str, Callable[[], object]]) -> None:
        """Ask in place of any question that is open. A button to cancel follows the `answers`."""
        self.dismiss()
        self.text.setText(text)
        for answer, action in {**answers, tr("Cancel"): lambda: None}.items():
            self.answers[answer] = button(answer, partial(self._answer, action))
            self.answers[answer].setFocusPolicy(Qt.FocusPolicy.NoFocus)
            self._row.addWidget(self.answers[answer])
        self._banner.hide()
        self.show()

    def dismiss(self) -> None:
        """Take the question away unanswered."""
        for each in self.answers.values():
            each.hide()
            each.deleteLater()
        self.answers = {}
        self.hide()
        self._banner.show()

    def _answer(self, action: Callable[[], object]) -> None:
        self.dismiss()
        action()


class Choice(QComboBox):
    """A drop-down list of values, each under its text. A `current` value that is not among them is added."""

    def __init__(self, options: Mapping[str, object] | None = None, current: object = None) -> None:
        super().__init__()
        ignore_wheel(self)
        for text, value in (options or {}).items():
            self.addItem(text, value)
        if current is not None:
            self.choose(current)

    def choose(self, value: object) -> None:
        """Make this value the current one. It is added if it is new."""
        if self.findData(value) < 0:
            self.addItem(str(value), value)
        self.setCurrentIndex(self.findData(value))


class Table(QTableWidget):
    """Rows of text to read, with the newest at the top. `widths` are in pixels, for all columns but the last."""

    def __init__(self, titles: Sequence[str], widths: Sequence[int]) -> None:
        super().__init__(0, len(titles))
        self.setHorizontalHeaderLabels(titles)
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setShowGrid(False)
        rows = self.verticalHeader()
        assert rows is not None
        rows.hide()
        rows.setDefaultSectionSize(22)
        columns = self.horizontalHeader()
        assert columns is not None
        columns.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
        columns.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        columns.setStretchLastSection(True)
        for index, width in enumerate(widths):
            columns.resizeSection(index, width)

    def allow_choice(self) -> None:
        """Let the therapist choose one row."""
        self.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def set_rows(self, rows: Sequence[Sequence[str]]) -> None:
        """Show these rows, oldest first, in place of all others. The newest is chosen."""
        self.setRowCount(0)
        for cells in rows:
            self.add_row(cells)
        self.selectRow(0)

    def add_row(self, cells: Sequence[str], colour: str = style.INK) -> None:
        """Put a row above the others."""
        self.insertRow(0)
        for column, text in enumerate(cells):
            item = QTableWidgetItem(text)
            item.setForeground(QColor(colour))
            self.setItem(0, column, item)
