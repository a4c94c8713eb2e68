"""Modal dialogs, which show their text without markup."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QDialog, QPlainTextEdit, QWidget

from lenscast_ui.theme import theme
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.layout import STRETCH, Item, column, focus_next, row
from lenscast_ui.widgets.text import Text


class Dialog(QDialog):
    """A heading, a text, any further items, and buttons; the first answer is the default."""

    def __init__(
        self, parent: QWidget, heading: str, text: str, *items: Item, answers: tuple[str, ...], cancel: str = "Cancel"
    ) -> None:
        super().__init__(parent.window())
        self.setWindowTitle("Lenscast")
        self.setMinimumWidth(460)
        self.answer: str | None = None
        self.text = Text(text, "muted", wrap=True)
        self.text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.buttons = {
            answer: Button(answer, kind="normal" if number else "primary", on_click=partial(self._choose, answer))
            for number, answer in enumerate(answers)
        }
        if cancel:
            self.buttons[cancel] = Button(cancel, kind="quiet" if answers else "normal", on_click=self.reject)
        buttons = list(self.buttons.values())
        heading_text = Text(heading, "heading", wrap=True)
        self.setLayout(column(heading_text, self.text, *items, 8, row(STRETCH, *buttons[::-1]), gap=10, margin=22))
        self.text.setVisible(bool(text))
        buttons[0].setDefault(True)
        if not items:
            buttons[0].setFocus()

    def ask(self) -> str | None:
        """Show the dialog, and return the chosen answer, or None if the user cancels."""
        self.exec()
        self.deleteLater()
        return self.answer

    def focusNextPrevChild(self, next: bool) -> bool:
        return focus_next(self, next)

    def _choose(self, answer: str) -> None:
        self.answer = answer
        self.accept()


def ask(parent: QWidget, heading: str, text: str, *answers: str) -> str | None:
    return Dialog(parent, heading, text, answers=answers).ask()


def show_message(parent: QWidget, heading: str, text: str, details: str = "") -> None:
    """Show a message, with a log or a traceback that can be copied. It returns at once."""
    items: list[Item] = []
    if details:
        log = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        log.setPlainText(details)
        log.setFont(theme.code_font())
        log.setMinimumSize(700, 300)
        items.append((log, 1))
    dialog = Dialog(parent, heading, text, *items, answers=(), cancel="Close")
    dialog.finished.connect(dialog.deleteLater)
    dialog.open()


def show_in_folder(path: Path) -> None:
    """Open a folder, or the folder of a file, in the system's file browser."""
    QDesktopServices.openUrl(QUrl.fromLocalFile(path if path.is_dir() else path.parent))
