"""Finds and highlights the characters in which a predicted text differs from its label."""

from collections.abc import Iterable

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QFont, QPainter, QTextCharFormat, QTextLayout

from lenscast_ui.theme import theme

Difference = tuple[int | None, int | None]
"""An index into the label and one into the prediction. None marks an insertion or a deletion."""

_MAX_LENGTH = 300  # characters that are compared and drawn


def differences(truth: str, answer: str, match_case: bool) -> list[Difference]:
    """Return a minimal edit script (Levenshtein), as the character error rate counts it."""
    first, second = ([c if match_case else c.casefold() for c in text[:_MAX_LENGTH]] for text in (truth, answer))
    costs = [list(range(len(second) + 1))]
    for done, one in enumerate(first, 1):
        above, row = costs[-1], [done]
        for index, other in enumerate(second):
            row.append(min(above[index] + (one != other), above[index + 1] + 1, row[index] + 1))
        costs.append(row)
    found: list[Difference] = []
    i, j = len(first), len(second)
    while costs[i][j]:
        if i and j and costs[i][j] == costs[i - 1][j - 1] + (first[i - 1] != second[j - 1]):
            i, j = i - 1, j - 1
            found += [(i, j)] * (first[i] != second[j])
        elif i and costs[i][j] == costs[i - 1][j] + 1:
            i -= 1
            found.append((i, None))
        else:
            j -= 1
            found.append((None, j))
    return found[::-1]


def paint_text(painter: QPainter, area: QRectF, text: str, indices: Iterable[int | None], tone: str) -> None:
    """Draw one line, with the characters at `indices` highlighted in a theme colour such as 'error'."""
    highlight = QTextCharFormat()
    highlight.setForeground(theme.colour(tone))
    highlight.setBackground(theme.colour(tone, 0.22))
    highlight.setFontWeight(QFont.Weight.Bold)
    spans = []
    for index in indices:
        if index is not None:
            span = QTextLayout.FormatRange()
            span.start, span.length, span.format = _utf16_length(text[:index]), _utf16_length(text[index]), highlight
            spans.append(span)
    layout = QTextLayout(text[:_MAX_LENGTH], painter.font())
    layout.setFormats(spans)
    layout.beginLayout()
    line = layout.createLine()
    line.setNumColumns(2 * _MAX_LENGTH)
    layout.endLayout()
    painter.save()
    painter.translate(area.left(), area.center().y())
    painter.scale(*[min(1, area.width() / max(line.naturalTextWidth(), 1))] * 2)  # cut off, a difference could be lost
    painter.setPen(theme.colour("text"))
    layout.draw(painter, QPointF(-line.naturalTextRect().left(), -line.height() / 2))
    painter.restore()


def _utf16_length(text: str) -> int:
    """Return the length as Qt counts it."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
