"""The table view of a tabular project's rows."""

from pathlib import PurePath

from PySide6.QtCore import QRectF, QSize, Qt, Signal
from PySide6.QtGui import QFont, QFontMetrics, QPainter, QStandardItemModel
from PySide6.QtWidgets import QHeaderView

from lenscast.labels.records import Record
from lenscast.labels.sample import Value
from lenscast.project import Project
from lenscast_ui.dataset.browse.cells import LEFT, RIGHT, elided, set_font
from lenscast_ui.dataset.browse.sample_view import SampleView
from lenscast_ui.theme import theme

_ROW, _HEADER, _PAD = 28, 32, 9
_FIXED_COLUMNS = {"name": "Row", "split": "Split"}  # before the table's columns, by their sort


class RowTable(SampleView):
    sort_requested = Signal(object)  # 'name', 'split', or a column's name in a tuple

    def __init__(self, project: Project) -> None:
        self.header = QHeaderView(Qt.Orientation.Horizontal)
        super().__init__(project, "Rows")
        self.names: list[str] = []  # the target first
        self._headings = QStandardItemModel(self)
        self.header.setParent(self)
        self.header.setModel(self._headings)
        self.header.setSectionsClickable(True)
        self.header.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.header.sectionResized.connect(self.lay_out)
        self.header.sectionClicked.connect(self._ask_sort)
        self.horizontalScrollBar().valueChanged.connect(self.header.setOffset)
        self.horizontalScrollBar().setSingleStep(40)
        self.setViewportMargins(0, _HEADER, 0, 0)

    def refresh(self) -> None:
        super().refresh()
        target = self.project.details.get("target")
        names = sorted(self.project.index.samples.columns(), key=lambda name: name != target)
        if names != self.names and (first := list(self.records(range(50)).values())):
            self.names = names
            self._fit_columns(first)

    def show_sort(self, sort: str | tuple[str], descending: bool) -> None:
        for place, (key, heading) in enumerate(self._sorts().items()):
            arrow = (" ↓" if descending else " ↑") if key == sort else ""
            self._headings.setHeaderData(place, Qt.Orientation.Horizontal, heading + arrow)

    def columns(self) -> int:
        return 1

    def cell_size(self) -> QSize:
        return QSize(max(self.header.length(), self.viewport().width(), 1), _ROW)

    def lay_out(self) -> None:
        self.header.setGeometry(0, 0, self.viewport().width(), _HEADER)
        super().lay_out()

    def describe(self, position: int) -> str:
        record = self.record(position)
        return f"{PurePath(record.path).name}, row {record.part}" if record else ""

    def paint_cells(self, painter: QPainter, positions: range) -> None:
        first, last = self.header.logicalIndexAt(0), self.header.logicalIndexAt(self.viewport().width() - 1)
        places = range(max(first, 0), last + 1 if last >= 0 else self.header.count())
        painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
        for position, record in self.records(positions).items():
            line = QRectF(self.cell_rect(position))
            painter.fillRect(line, theme.colour("accent_soft", bool(self.chosen[position])))
            painter.fillRect(line.adjusted(0, _ROW - 1, 0, 0), theme.colour("border"))
            if self.has_focus_ring(position):
                painter.fillRect(QRectF(0, line.top(), 2, _ROW), theme.colour("accent_text"))
            cells = self._cells(record)
            for place in places:
                left, width = (
                    self.header.sectionViewportPosition(place) + _PAD,
                    self.header.sectionSize(place) - 2 * _PAD,
                )
                target = place == len(_FIXED_COLUMNS)
                set_font(painter, 12, QFont.Weight.DemiBold if target else QFont.Weight.Normal)
                quiet = place < len(_FIXED_COLUMNS) or record.excluded or cells[place] is None
                painter.setPen(theme.colour("muted" if quiet else "text"))
                side = RIGHT if place in self._numeric else LEFT
                painter.drawText(
                    QRectF(left, line.top(), width, _ROW), side, elided(painter, _text(cells[place]), width)
                )

    def _sorts(self) -> dict[str | tuple[str], str]:
        """Each column's heading, by the sort that a click on it asks for."""
        return dict([*_FIXED_COLUMNS.items(), *(((name,), name) for name in self.names)])

    def _cells(self, record: Record) -> list[Value]:
        split = "excluded" if record.excluded else record.split or ""
        return [record.part, split, *((record.values or {}).get(name) for name in self.names)]

    def _fit_columns(self, records: list[Record]) -> None:
        columns = list(zip(*map(self._cells, records), strict=True))
        self._numeric = {place for place, cells in enumerate(columns) if not any(isinstance(c, str) for c in cells)}
        self._headings.clear()
        self._headings.setHorizontalHeaderLabels(list(self._sorts().values()))
        font = self.font()
        font.setPixelSize(12)
        metrics = QFontMetrics(font)
        for place, name in enumerate(self._sorts().values()):
            side = RIGHT if place in self._numeric else LEFT
            self._headings.setHeaderData(place, Qt.Orientation.Horizontal, side, Qt.ItemDataRole.TextAlignmentRole)
            widest = max(map(metrics.horizontalAdvance, [name + " ↓", "excluded", *map(_text, columns[place][:12])]))
            self.header.resizeSection(place, min(widest + 2 * _PAD + 6, 320))

    def _ask_sort(self, place: int) -> None:
        self.sort_requested.emit(list(self._sorts())[place])


def _text(value: Value) -> str:
    return "–" if value is None else value if isinstance(value, str) else f"{value:.10g}"
