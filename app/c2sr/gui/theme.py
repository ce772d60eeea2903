"""Colours, fonts and the style sheet."""

from PySide6.QtGui import QColor, QFont, QPalette
from PySide6.QtWidgets import QApplication

from c2sr.model.entities import Kind
from c2sr.reconstruct.results import Verdict

WINDOW = "#14171c"
PANEL = "#1c2027"
RAISED = "#262b34"
LINE = "#313843"
SELECTED = "#263b4d"
TEXT = "#dfe3ea"
MUTED = "#949dad"
FAINT = "#626b7a"

# After Okabe and Ito's palette for colour-blind readers. Colour is never the only sign of a meaning.
ORANGE = "#e69f00"
BLUE = "#56b4e9"
PINK = "#cc79a7"
GREEN = "#2fbf8f"
RED = "#f4694c"
YELLOW = "#f0d642"

BEGIN, END, PROCESS = GREEN, RED, "#aab3c4"
KINDS = {Kind.SEQUENTIAL: ORANGE, Kind.RANDOM_ACCESS: BLUE, Kind.TIMING: PINK}
VERDICTS = {Verdict.CONSISTENT: GREEN, Verdict.DEVIATED: YELLOW, Verdict.FAILED: RED}

_FONT_PIXELS = 12

_STYLE = f"""
QMenuBar, QStatusBar {{ background: {WINDOW}; color: {MUTED}; }}
QStatusBar::item {{ border: none; }}
QMenuBar::item {{ padding: 4px 9px; background: transparent; }}
QMenuBar::item:selected {{ background: {RAISED}; color: {TEXT}; }}
QMenu {{ background: {RAISED}; border: 1px solid {LINE}; padding: 4px; }}
QMenu::item {{ padding: 5px 18px 5px 10px; }}
QMenu::item:selected {{ background: {SELECTED}; }}
QMenu::item:disabled {{ color: {FAINT}; }}
QMenu::separator {{ height: 1px; background: {LINE}; margin: 4px 6px; }}
QToolTip {{ background: {RAISED}; color: {TEXT}; border: 1px solid {LINE}; padding: 4px; }}
QSplitter::handle {{ background: {WINDOW}; }}
#panel, #notice {{ background: {PANEL}; border-radius: 5px; }}
#rule {{ background: {RAISED}; }}
QFileDialog QToolButton {{ background: {FAINT}; border-radius: 3px; padding: 2px; }}
QTabBar::tab {{ color: {MUTED}; padding: 6px 3px; margin: 0 7px; border-bottom: 2px solid transparent; }}
QTabBar::tab:selected {{ color: {TEXT}; border-bottom-color: {BLUE}; }}
QTabBar::tab:hover {{ color: {TEXT}; }}
QPushButton {{ background: {PANEL}; border: 1px solid {LINE}; border-radius: 5px; padding: 6px 14px; outline: 0; }}
QPushButton:hover, QPushButton:focus {{ border-color: {FAINT}; background: {RAISED}; }}
QPushButton#primary {{ background: {GREEN}; border-color: {GREEN}; color: {WINDOW}; font-weight: bold; }}
QPushButton#primary:hover, QPushButton#primary:focus {{ border-color: {TEXT}; }}
QPushButton:disabled, QPushButton#primary:disabled {{ background: {PANEL}; border-color: {LINE}; color: {FAINT}; }}
QPushButton#link {{ background: transparent; border: none; color: {BLUE}; padding: 2px 5px; }}
QPushButton#link:hover, QPushButton#link:focus {{ color: {TEXT}; }}
QPushButton#link:disabled {{ color: {FAINT}; }}
QLineEdit, #field {{ background: {WINDOW}; border: 1px solid {LINE}; border-radius: 4px; }}
QLineEdit {{ padding: 3px 4px; selection-background-color: {BLUE}; selection-color: {WINDOW}; }}
QLineEdit:focus {{ border-color: {BLUE}; }}
#field {{ background: {PANEL}; }}
#field[state="applied"] {{ background: #17261f; border-color: #2a5a45; }}
#field[state="wrong"] {{ background: #2b1b1a; border-color: {RED}; }}
#field QLineEdit {{ background: transparent; border: none; }}
QTableView, QTreeView, QPlainTextEdit {{ background: {PANEL}; border: none; outline: 0; }}
QHeaderView {{ background: {PANEL}; }}
QHeaderView::section {{ background: {PANEL}; color: {MUTED}; border: none; padding: 4px 3px; }}
QProgressBar {{ background: {LINE}; border: none; border-radius: 2px; max-height: 5px; }}
QProgressBar::chunk {{ background: {BLUE}; border-radius: 2px; }}
QSlider::groove {{ background: {LINE}; height: 4px; border-radius: 2px; }}
QSlider::handle {{ background: {BLUE}; width: 10px; margin: -4px 0; border-radius: 5px; }}
QScrollBar {{ background: {PANEL}; }}
QScrollBar:vertical {{ width: 10px; }}
QScrollBar:horizontal {{ height: 10px; }}
QScrollBar::handle {{ background: #3d4553; border-radius: 3px; margin: 2px; }}
QScrollBar::handle:vertical {{ min-height: 24px; }}
QScrollBar::handle:horizontal {{ min-width: 24px; }}
QScrollBar::handle:hover {{ background: {FAINT}; }}
QScrollBar::handle:disabled, QScrollBar::add-page, QScrollBar::sub-page {{ background: none; }}
QScrollBar::add-line, QScrollBar::sub-line {{ width: 0; height: 0; }}
QAbstractScrollArea::corner {{ background: {PANEL}; }}
"""


def font(bold: bool = False, larger: int = 0) -> QFont:
    chosen = QFont(QApplication.font())
    chosen.setPixelSize(_FONT_PIXELS + larger)
    chosen.setBold(bold)
    return chosen


def monospace(larger: int = 0) -> QFont:
    chosen = QFont(["DejaVu Sans Mono", "monospace"])
    chosen.setStyleHint(QFont.StyleHint.Monospace)
    chosen.setPixelSize(_FONT_PIXELS + larger)
    return chosen


def faded(colour: str, opacity: float) -> QColor:
    tint = QColor(colour)
    tint.setAlphaF(opacity)
    return tint


def apply(app: QApplication) -> None:
    role = QPalette.ColorRole
    palette = QPalette(QColor(RAISED), QColor(WINDOW))
    for colour, roles in {
        TEXT: (role.WindowText, role.Text, role.ButtonText, role.HighlightedText, role.ToolTipText),
        PANEL: (role.Base, role.AlternateBase),
        RAISED: (role.ToolTipBase,),
        SELECTED: (role.Highlight,),
        FAINT: (role.PlaceholderText,),
        BLUE: (role.Link,),
    }.items():
        for each in roles:
            palette.setColor(each, QColor(colour))
    for each in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, each, QColor(FAINT))
    app.setStyle("Fusion")
    app.setPalette(palette)
    app.setFont(font())
    app.setStyleSheet(_STYLE)
