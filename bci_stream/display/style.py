"""The colours of both windows, and the style sheet of the therapist's."""

from PyQt6.QtGui import QColor

INK = "#1B2733"
FAINT = "#5C6B7A"
LINE = "#AEB9C4"
DISABLED = "#E3E7EB"
DISABLED_INK = "#8A96A2"
BLUE = "#0072B2"
PALE_BLUE = "#DCEBF5"
PALE_GREEN = "#BFE8DA"
ORANGE = "#E69F00"
RED = "#C84B00"
PULSE_RED = "#C4001A"

NIGHT = QColor("#101820")
PAPER = QColor("#F4F4F0")
QUIET = QColor("#8793A0")
# From Okabe and Ito's palette. All three are equally bright, and shapes carry the meaning too.
_HAND_COLOURS = {"left": QColor("#E69F00"), "right": QColor("#56B4E9")}
_OTHER_COLOUR = QColor("#B0A8BA")

SHEET = f"""
QWidget {{ color: {INK}; font-size: 14px; }}
QMainWindow {{ background: #EEF1F4; }}
QFrame#card, QFrame#form {{ background: white; border-radius: 8px; }}
QFrame#form > QLabel[objectName=""] {{ min-height: 32px; }}
QLabel#title {{ font-size: 22px; font-weight: 600; }}
QLabel#heading {{ color: {FAINT}; font-size: 12px; font-weight: 600; }}
QLabel#faint {{ color: {FAINT}; font-size: 12px; }}
QLabel#caveat {{ color: {RED}; font-weight: 700; }}
QLabel#banner {{ background: {PALE_BLUE}; border-radius: 8px; padding: 6px 14px; font-size: 16px; min-height: 42px; }}
QLabel#banner[problem="true"] {{ background: #FFE2B8; color: {INK}; font-weight: 400; }}
QFrame#question {{ background: #FFE2B8; border-radius: 8px; }}
QFrame#question QLabel {{ font-size: 16px; font-weight: 600; }}
QLabel#strong {{ font-weight: 600; }}
QLabel[problem="true"] {{ color: {RED}; font-weight: 600; }}
QPushButton {{ background: white; border: 1px solid {LINE}; border-radius: 6px; padding: 8px 14px; }}
QPushButton:hover, QPushButton:focus {{ border-color: {BLUE}; }}
QPushButton#main {{ background: {BLUE}; border-color: {BLUE}; color: white; font-weight: 600; }}
QPushButton:checked {{ background: {RED}; border-color: {RED}; color: white; font-weight: 600; }}
QPushButton:disabled, QPushButton#main:disabled {{
    background: {DISABLED}; border-color: {DISABLED}; color: {DISABLED_INK};
}}
QLineEdit, QComboBox, QDateEdit, QPlainTextEdit {{ background: white; padding: 6px; }}
QComboBox QAbstractItemView, QMenu {{
    background: white; selection-background-color: {PALE_BLUE}; selection-color: {INK};
}}
QTableWidget, QListWidget {{
    background: white; border: none; outline: none; selection-background-color: {PALE_BLUE}; selection-color: {INK};
}}
QTableWidget {{ font-size: 13px; }}
QListWidget::item {{ padding: 8px; }}
QListWidget::item:selected {{ background: {PALE_BLUE}; color: {INK}; }}
QHeaderView::section {{ background: white; border: none; color: {FAINT}; font-size: 12px; padding: 2px 4px; }}

/* While the patient's screen fills the window, only warnings stand out. */
QWidget[dark="true"], QWidget[dark="true"] QFrame#card, QWidget[dark="true"] QLabel#banner {{
    background: {NIGHT.name()};
}}
QWidget[dark="true"] QLabel {{ color: {QUIET.name()}; }}
QWidget[dark="true"] QLabel#banner {{ color: {LINE}; }}
QWidget[dark="true"] QLabel[problem="true"], QWidget[dark="true"] QLabel#caveat {{ color: {ORANGE}; }}
QWidget[dark="true"] QLabel#banner[problem="true"] {{ background: #FFE2B8; color: {INK}; }}
QWidget[dark="true"] QFrame#question QLabel {{ color: {INK}; }}
QWidget[dark="true"] QPushButton {{ background: #1B2733; border-color: #3A4857; color: {LINE}; }}
QWidget[dark="true"] QPushButton:checked {{ background: #7A2E00; border-color: #7A2E00; color: white; }}
QWidget[dark="true"] QPushButton:disabled, QWidget[dark="true"] QPushButton#main:disabled {{
    background: {NIGHT.name()}; border-color: #1B2733; color: #3A4857;
}}

/* A running pulse has a colour of its own, on the light and the dark page. */
QMainWindow QLabel#banner[pulse="true"], QMainWindow QPushButton[pulse="true"] {{
    background: {PULSE_RED}; border-color: {PULSE_RED}; color: white; font-weight: 700;
}}
QMainWindow QLabel#banner[pulse="true"] {{ font-size: 24px; }}
"""


def colour_of(label: str) -> QColor:
    """The colour that stands for a class, in both windows."""
    return _HAND_COLOURS.get(label, _OTHER_COLOUR)
