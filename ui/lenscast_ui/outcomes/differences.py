"""Where a text that was read differs from its label."""

from collections.abc import Iterable

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QFont, QPainter, QTextCharFormat, QTextLayout

from lenscast_ui.theme import theme

Difference = tuple[int | None, int | None]
"""A place in the label and one in the answer; None where a character was added or left out."""

_LONGEST = 300  # characters that are compared and drawn


def differences(truth: str, answer: str, match_case: bool) -> list[Difference]:
    """The fewest, as the character error rate counts them."""
    first, second = ([c if match_case else c.casefold() for c in text[:_LONGEST]] for text in (truth, answer))
    costs = [list(range(len(second) + 1))]
    for done, one in enumerate(first, 1):
        above, row = costs[-1], [done]
        for place, other in enumerate(second):
            row.append(min(above[place] + (one != other), above[place + 1] + 1, row[place] + 1))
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


def paint_text(painter: QPainter, area: QRectF, text: str, places: Iterable[int | None], tone: str) -> None:
    """One line in the painter's font, with the characters at `places` in the colours of a tone such as 'error'."""
    stress = QTextCharFormat()
    stress.setForeground(theme.colour(tone))
    stress.setBackground(theme.colour(tone, 0.22))
    stress.setFontWeight(QFont.Weight.Bold)
    spans = []
    for place in places:
        if place is not None:
            span = QTextLayout.FormatRange()
            span.start, span.length, span.format = _units(text[:place]), _units(text[place]), stress
            spans.append(span)
    layout = QTextLayout(text[:_LONGEST], painter.font())
    layout.setFormats(spans)
    layout.beginLayout()
    line = layout.createLine()
    line.setNumColumns(2 * _LONGEST)
    layout.endLayout()
    painter.save()
    painter.translate(area.left(), area.center().y())
    painter.scale(*[min(1, area.width() / max(line.naturalTextWidth(), 1))] * 2)  # cut off, a difference could be lost
    painter.setPen(theme.colour("text"))
    layout.draw(painter, QPointF(-line.naturalTextRect().left(), -line.height() / 2))
    painter.restore()


def _units(text: str) -> int:
    """As Qt counts."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
