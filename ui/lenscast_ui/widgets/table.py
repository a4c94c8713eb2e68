"""A small read-only table."""

from collections.abc import Collection, Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from lenscast_ui.widgets.text import plain_tip

_SLACK = 24  # pixels; a scroll bar and the cells' padding would otherwise cut the wide column's names short


class TableWidget(QTableWidget):
    """For up to a few thousand rows. Column `wide` takes the spare room; `numbers` are set flush right.

    Where room is short, the `optional` columns are hidden, in their order.
    """

    def __init__(self, name: str, wide: int = 0, optional: Sequence[int] = ()) -> None:
        super().__init__()
        self._wide, self._optional = wide, optional
        self.setAccessibleName(name)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QTableWidget.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.setHorizontalScrollMode(QTableWidget.ScrollMode.ScrollPerPixel)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(32)
        header = self.horizontalHeader()
        header.setHighlightSections(False)
        header.setMinimumSectionSize(64)
        header.setResizeContentsPrecision(50)

    def fill(self, headings: Sequence[str], rows: Sequence[Sequence[str]], numbers: Collection[int] = ()) -> None:
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)  # or each cell measures them all
        self.setColumnCount(len(headings))
        self.setRowCount(len(rows))
        for place, heading in enumerate(headings):
            self.setHorizontalHeaderItem(place, _cell(heading, place in numbers))
            for number, texts in enumerate(rows):
                self.setItem(number, place, _cell(texts[place], place in numbers))
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        if self._wide < len(headings):
            self.horizontalHeader().setSectionResizeMode(self._wide, QHeaderView.ResizeMode.Stretch)
        self._fit_columns()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit_columns()

    def whole_height(self) -> int:
        """Return the height at which every row is visible."""
        return self.horizontalHeader().sizeHint().height() + self.verticalHeader().length() + 6

    def selected_rows(self) -> list[int]:
        return sorted(index.row() for index in self.selectionModel().selectedRows())

    def _fit_columns(self) -> None:
        if not (self._optional and self.columnCount()):
            return
        header = self.horizontalHeader()
        widths = [max(self.sizeHintForColumn(at), header.sectionSizeHint(at)) for at in range(self.columnCount())]
        excess = sum(widths) + _SLACK - self.viewport().width()
        for place in self._optional:
            self.setColumnHidden(place, excess > 0)
            excess -= widths[place]


def _cell(text: str, number: bool) -> QTableWidgetItem:
    item = QTableWidgetItem(text)
    side = Qt.AlignmentFlag.AlignRight if number else Qt.AlignmentFlag.AlignLeft
    item.setTextAlignment(side | Qt.AlignmentFlag.AlignVCenter)
    if len(text) > 12:
        item.setToolTip(plain_tip(text))
    return item
