"""Shows lines of text with the label above the prediction, and highlights the characters that differ."""

from collections.abc import Sequence

from PySide6.QtCore import QRectF, QSize
from PySide6.QtGui import QFont, QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from lenscast.project import Project
from lenscast.runtime.metrics.evaluation import Outcome
from lenscast_ui.dataset.browse.cells import LEFT, RIGHT, elided, paint_thumbnail, set_font
from lenscast_ui.dataset.browse.sample_view import SampleView
from lenscast_ui.dataset.browse.thumbnails import ThumbnailCache
from lenscast_ui.evaluate.run_evaluation import DataChanges, RunEvaluation
from lenscast_ui.outcomes.differences import differences, paint_text
from lenscast_ui.outcomes.marks import MarkStyle
from lenscast_ui.theme import theme

_ROW, _PICTURE, _NAMES, _NOTE = 60, QSize(200, 48), 44, 120


class TextLineList(SampleView):
    def __init__(self, project: Project) -> None:
        super().__init__(project, "Lines of text")
        self.pictures = ThumbnailCache(self, project)
        self.pictures.arrived.connect(self.viewport().update)
        self._match_case = False
        self._outcomes: Sequence[Outcome] = ()
        self._fixed: dict[int, str] = {}

    def show_outcomes(self, outcomes: Sequence[Outcome], result: RunEvaluation, style: MarkStyle) -> None:
        self.select_all(False)
        self._outcomes, self._match_case = outcomes, result.match_case
        self.show_ids([outcome.id for outcome in outcomes], from_top=True)

    def mark(self, changes: DataChanges) -> None:
        self._fixed = changes.relabelled
        self.refresh()

    def columns(self) -> int:
        return 1

    def cell_size(self) -> QSize:
        return QSize(max(self.viewport().width(), 1), _ROW)

    def describe(self, position: int) -> str:
        outcome = self._outcomes[position]
        return f"Labelled {outcome.truth}, read as {outcome.answer or 'nothing'}\n{outcome.file}"

    def paint_cells(self, painter: QPainter, positions: range) -> None:
        records = self.records(positions)
        images = self.pictures.get(records.values(), _PICTURE, self.devicePixelRatioF())
        for position, record in records.items():
            outcome, cell = self._outcomes[position], QRectF(self.cell_rect(position))
            painter.setPen(theme.colour("accent_text", self.has_focus_ring(position)))
            painter.setBrush(theme.colour("accent_soft", bool(self.chosen[position])))
            painter.drawRoundedRect(cell.adjusted(0.5, 0.5, -0.5, -0.5), 8, 8)
            painter.setOpacity(0.4 if record.excluded else 1)
            paint_thumbnail(
                painter, QRectF(cell.left() + 6, cell.top() + 6, *_PICTURE.toTuple()), images.get(record.id)
            )
            texts = cell.adjusted(_PICTURE.width() + 22, 6, -_NOTE - 16, -6)
            paint_pair(painter, texts, str(outcome.truth), str(outcome.answer), self._match_case)
            painter.setOpacity(1)
            note = "Excluded" if record.excluded else self._fixed.get(record.id)
            set_font(painter, 12, QFont.Weight.Normal)
            painter.setPen(theme.colour("accent_text" if note else "muted"))
            text = elided(painter, note or f"{outcome.score:.0%} sure", _NOTE)
            painter.drawText(cell.adjusted(0, 0, -10, 0), RIGHT, text)


class TextComparison(QWidget):
    """One label and its prediction, or the prediction alone if there is no label."""

    def __init__(self) -> None:
        super().__init__()
        self._texts: tuple[str | None, str, bool] = None, "", False
        self.setFixedHeight(56)

    def show_texts(self, truth: str | None, answer: str, match_case: bool) -> None:
        self._texts = truth, answer, match_case
        self.setAccessibleName(f"Read as {answer}" if truth is None else f"Labelled {truth}, read as {answer}")
        self.show()
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            paint_pair(painter, QRectF(self.rect()), *self._texts)


def paint_pair(painter: QPainter, area: QRectF, truth: str | None, answer: str, match_case: bool) -> None:
    found = [] if truth is None else differences(truth, answer, match_case)
    line, plain, monospace = (
        QRectF(area.left(), area.top(), area.width(), area.height() / 2),
        painter.font(),
        theme.code_font(),
    )
    monospace.setPixelSize(16)  # so that the characters of the two lines align
    for side, (name, text, tone) in enumerate((("Label", truth, "success"), ("Read", answer, "error"))):
        if text is not None:
            set_font(painter, 11, QFont.Weight.Normal)
            painter.setPen(theme.colour("muted"))
            painter.drawText(line, LEFT, name)
            painter.setFont(monospace)
            paint_text(painter, line.adjusted(_NAMES, 0, 0, 0), text, [pair[side] for pair in found], tone)
            painter.setFont(plain)
            line.translate(0, line.height())
