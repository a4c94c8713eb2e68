"""The table of runs. A tick adds a run to the comparison, and the buttons act on the selected row."""

from datetime import datetime
from pathlib import Path

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QHeaderView, QTableWidgetItem

from lenscast.runs.compare import Summary
from lenscast.runtime.metrics.review import metric_title
from lenscast_ui.formatting import duration
from lenscast_ui.icons import dot
from lenscast_ui.setting_names import model_title
from lenscast_ui.theme import theme
from lenscast_ui.widgets.table import TableWidget
from lenscast_ui.widgets.text import plain_tip

_INITIALLY_TICKED, _MAX_VISIBLE_ROWS = 3, 5
_STATUSES = {"new": "Not started", "running": "Training"}
_STATUS_COLOURS = {"running": "accent_text", "queued": "accent_text", "failed": "error", "interrupted": "warning"}
_STATUS, _SCORE, _NOTE = 1, 3, 7
_MAX_NAME_WIDTH = 260


class RunsTable(TableWidget):
    ticks_changed = Signal()

    def __init__(self) -> None:
        super().__init__("Runs", wide=_NOTE)
        self.rows: list[Summary] = []
        self.queue: list[Path] = []
        self.colours: dict[Path, int] = {}  # of the ticked runs
        self._seen: set[Path] = set()
        self.itemChanged.connect(self._follow_tick)
        theme.changed.connect(self._decorate)

    def show_runs(self, rows: list[Summary], queue: list[Path]) -> None:
        """Show the queue in its order, and then the other runs, newest first. A run is ticked once it has curves."""
        selected, before = self.selected(), dict(self.colours)
        waiting = {row.run: queue.index(row.run) for row in rows if row.status == "queued" and row.run in queue}
        newest_first = rows[::-1]
        self.rows = sorted(newest_first, key=lambda row: waiting.get(row.run, len(queue)))
        self.queue = sorted(waiting, key=waiting.__getitem__)
        self.colours = {row.run: before[row.run] for row in rows if row.run in before}
        begun = [row.run for row in rows if row.status not in ("new", "queued") and row.run not in self._seen]
        self._seen.update(begun)
        for folder in begun[-_INITIALLY_TICKED:]:
            self._tick(folder)
        self._metric = next((row.metric for row in newest_first if row.metrics), rows[-1].metric if rows else "score")
        score = metric_title(self._metric)
        with QSignalBlocker(self):
            headings = ["Run", "Status", "Model", score, "Time", "Samples/s", "Created", "Note"]
            self.fill(headings, [self._cells(row) for row in self.rows], range(3, 7))
        shown = min(max(len(rows), 2), _MAX_VISIBLE_ROWS)
        heading, line = self.horizontalHeader().sizeHint().height(), self.verticalHeader().defaultSectionSize()
        self.setFixedHeight(heading + shown * line + 4)
        self._decorate()
        self._fit_names()
        self.select(selected.run if selected else None)
        if self.colours != before:
            self.ticks_changed.emit()

    def select(self, folder: Path | None) -> None:
        number = next((number for number, row in enumerate(self.rows) if row.run == folder), 0)
        if self.selected_rows() != [number]:
            self.selectRow(number)

    def selected(self) -> Summary | None:
        return next((self.rows[number] for number in self.selected_rows() if number < len(self.rows)), None)

    def ticked(self) -> list[Summary]:
        """Oldest first."""
        return sorted((row for row in self.rows if row.run in self.colours), key=lambda row: row.created)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space:  # from any column
            self.setCurrentCell(self.currentRow(), 0)
        super().keyPressEvent(event)

    def _cells(self, row: Summary) -> list[str]:
        status = _STATUSES.get(row.status, row.status.capitalize())
        if row.run in self.queue:
            status = f"Queued, no. {self.queue.index(row.run) + 1}"
        network = model_title(row.backbone or "", row.image_size)
        other = f"{metric_title(row.metric)} " if row.metrics and row.metric != self._metric else ""
        score = "★ " * row.best + other + row.score_text
        created = datetime.fromisoformat(row.created).astimezone().strftime("%Y-%m-%d %H:%M")
        speed = f"{row.images_per_s:,.0f}" if row.images_per_s else ""
        seconds, note = duration(row.seconds) if row.seconds else "", " ".join(row.note.split())
        return [row.caption, status, network, score, seconds, speed, created, note]

    def _decorate(self) -> None:
        with QSignalBlocker(self):
            for number, row in enumerate(self.rows):
                name, status, score = (self.item(number, place) for place in (0, _STATUS, _SCORE))
                assert name and status and score
                name.setCheckState(Qt.CheckState.Checked if row.run in self.colours else Qt.CheckState.Unchecked)
                colour = self.colours.get(row.run)
                name.setIcon(dot(theme.colour("border") if colour is None else theme.class_colour(colour)))
                status.setForeground(theme.colour(_STATUS_COLOURS.get(row.status, "muted")))
                status.setToolTip(plain_tip(row.message))
                score.setToolTip("The best of the runs on the newest data" if row.best else "")

    def _fit_names(self) -> None:
        """Qt leaves the style sheet's padding out when it measures a cell with a tick and an icon."""
        self.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Fixed)
        self.setColumnWidth(0, min(self.sizeHintForColumn(0) + 20, _MAX_NAME_WIDTH))

    def _tick(self, folder: Path) -> None:
        self.colours[folder] = min(set(range(len(self.colours) + 1)) - set(self.colours.values()))

    def _follow_tick(self, item: QTableWidgetItem) -> None:
        folder = self.rows[item.row()].run
        if self.colours.pop(folder, None) is None:
            self._tick(folder)
        self._decorate()
        self.ticks_changed.emit()
