"""The text view of the chain, with syntax highlighting and error marks."""

import re

from PySide6.QtCore import QEvent, QSignalBlocker, Qt
from PySide6.QtGui import QFocusEvent, QKeyEvent, QKeySequence, QSyntaxHighlighter, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit, QTextEdit

from lenscast.aug.language.syntax import ChainError
from lenscast_ui.aug.document import ChainDocument
from lenscast_ui.theme import theme
from lenscast_ui.widgets.text import restyle

_HIGHLIGHTS = {"muted": r"=>|\|\||[(),]|\w+\s*=(?!>)", "accent_text": r"@\s*[\d.]+", "faint": r"#.*|!\s*\w*"}
_LINE_RANGE = 2, 5


class ChainTextEdit(QPlainTextEdit):
    """Uses the page's undo history, so that typing and dragging are undone in one order."""

    def __init__(self, chain: ChainDocument) -> None:
        super().__init__()
        self.chain = chain
        self.setAccessibleName("The chain as text")
        self.setPlaceholderText("Flip@0.5 => (Motion || Gaussian)@0.3")
        self.setFont(theme.code_font())
        self.setTabChangesFocus(True)
        self.setUndoRedoEnabled(False)
        self._highlighter = _ChainHighlighter(self.document())
        theme.changed.connect(self._highlighter.rehighlight)
        self.document().documentLayout().documentSizeChanged.connect(self._fit_height)
        self.textChanged.connect(self._emit_change)
        chain.changed.connect(self._sync_text)
        self._sync_text()
        self._fit_height()

    def mark(self, error: ChainError | None) -> None:
        marks = []
        if error:
            word = re.match(r"[\w.]+|\S|", error.text[error.offset :])
            end = error.offset + len(word[0] if word else "")
            mark = QTextEdit.ExtraSelection()
            cursor = QTextCursor(self.document())
            for offset, mode in ((min(error.offset, end - 1), "MoveAnchor"), (end, "KeepAnchor")):
                units = len(error.text[: max(offset, 0)].encode("utf-16-le")) // 2  # as Qt counts
                cursor.setPosition(units, QTextCursor.MoveMode[mode])
            style = QTextCharFormat()
            style.setBackground(theme.colour("error_soft"))
            style.setForeground(theme.colour("error"))
            style.setFontUnderline(True)
            mark.cursor, mark.format = cursor, style
            marks.append(mark)
        self.setExtraSelections(marks)
        if bool(error) != bool(self.property("invalid")):
            restyle(self, invalid=bool(error))

    def event(self, event: QEvent) -> bool:
        undoing = isinstance(event, QKeyEvent) and any(
            event.matches(keys) for keys in (QKeySequence.StandardKey.Undo, QKeySequence.StandardKey.Redo)
        )
        if undoing and event.type() == QEvent.Type.ShortcutOverride:
            event.ignore()
            return False
        return super().event(event)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        if event.reason() != Qt.FocusReason.PopupFocusReason:
            self.chain.end_gesture()
        super().focusOutEvent(event)

    def _sync_text(self) -> None:
        if self.toPlainText() != self.chain.text:
            with QSignalBlocker(self):
                self.setPlainText(self.chain.text)
                self.moveCursor(QTextCursor.MoveOperation.End)

    def _emit_change(self) -> None:
        self.chain.type(self.toPlainText())

    def _fit_height(self) -> None:
        lines = min(max(round(self.document().size().height()), _LINE_RANGE[0]), _LINE_RANGE[1])
        self.setFixedHeight(lines * self.fontMetrics().lineSpacing() + 24)


class _ChainHighlighter(QSyntaxHighlighter):
    def highlightBlock(self, text: str) -> None:
        for colour, pattern in _HIGHLIGHTS.items():
            for match in re.finditer(pattern, text):
                self.setFormat(match.start(), len(match[0]), theme.colour(colour))
