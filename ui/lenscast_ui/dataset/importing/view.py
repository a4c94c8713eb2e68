"""The Import tab: the data's sources and formats, the import's warnings, and the skipped files."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QLocale, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtWidgets import QDoubleSpinBox, QTableView, QWidget

from lenscast.core.errors import Skipped
from lenscast.core.intensity_range import FULL_RANGE
from lenscast.project import Project
from lenscast_ui.dataset.importing.formats import MASK_TITLES, format_title, without_flags
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import LatestJob, in_thread
from lenscast_ui.rail import task_title
from lenscast_ui.widgets.buttons import Button, Select
from lenscast_ui.widgets.dialogs import show_in_folder
from lenscast_ui.widgets.layout import STRETCH, clear, column, row, scrolling
from lenscast_ui.widgets.panels import Card, EmptyState
from lenscast_ui.widgets.text import ElidedLabel, IconLabel, Text, plain_tip

Index = QModelIndex | QPersistentModelIndex
_MAX_LISTED = 30  # sources and warnings


class _IntensitySpinBox(QDoubleSpinBox):
    """A spin box for a pixel value, integer or not, shown without trailing zeros."""

    def __init__(self) -> None:
        super().__init__(decimals=15, minimum=-1e12, maximum=1e12)

    def textFromValue(self, value: float) -> str:
        return self.locale().toString(value, "f", QLocale.FloatingPointPrecisionOption.FloatingPointShortest)

    def level(self) -> float:
        return int(self.value()) if self.value().is_integer() else self.value()


@dataclass(slots=True)
class _ImportSummary:
    sources: list[tuple[str, str]]
    skipped: list[Skipped]
    deep: bool
    warnings: list[str]
    numeric: list[str]  # a table's columns that could be its target
    undoable: bool


class ImportView(QWidget):
    loaded = Signal(int)  # the number of warnings and skipped files
    reimport_requested = Signal(object)  # the importer's choices that change
    format_requested = Signal(str, str)  # for another task or format of a source: its origin and its present format
    task_change_requested = Signal()
    removal_requested = Signal(Path)  # of a source
    undo_requested = Signal()
    intensity_chosen = Signal(object, object)

    def __init__(self, project: Project, failed: Callable[[Failure], object]) -> None:
        super().__init__()
        self.project = project
        self._loads = LatestJob(self, failed)
        self._facts: _ImportSummary | None = None
        self._allowed = True
        self.again_button = Button("Import again", "refresh", on_click=lambda: self.reimport_requested.emit({}))
        self.again_button.setToolTip("Picks up new, changed and repaired files, and keeps your edits")
        self._sources, self._warnings = column(gap=10), column(gap=10)
        sources = Card(self._sources, title="Sources")
        self.undo_button = Button("Undo import", "undo", on_click=self.undo_requested.emit, tip="Undo the last import")
        sources.header.addWidget(self.undo_button)
        sources.header.addWidget(self.again_button)
        self.task_button = Button("Change…", on_click=self.task_change_requested.emit, tip="Choose another task")
        task = Card(row((ElidedLabel(task_title(project.task)), 1), self.task_button), title="Task")
        self.remove_buttons: dict[str, Button] = {}
        self.warning_card = Card(self._warnings, title="Warnings")
        self.black, self.white = _IntensitySpinBox(), _IntensitySpinBox()
        self.black.setAccessibleName("Black")
        self.white.setAccessibleName("White")
        self.intensity_button = Button("Apply", on_click=self._choose_intensity)
        text = Text("In images deeper than 8 bits, these values become black and white.", "muted", wrap=True)
        fields = row(Text("Black"), (self.black, 1), Text("White"), (self.white, 1), self.intensity_button)
        self.intensity_card = Card(text, fields, title="Intensity range")
        self.masks = Select(MASK_TITLES, "Masks are read as")
        self.masks.chosen.connect(partial(self._choose, "masks"))
        text = Text("What the pixels of the mask files mean. A change reads them again.", "muted", wrap=True)
        self.mask_card = Card(text, self.masks, title="Masks")
        self.target = Select({}, "Column to predict")
        self.target.chosen.connect(partial(self._choose, "target"))
        text = Text("The column that the model learns to predict from the others.", "muted", wrap=True)
        self.target_card = Card(text, self.target, title="Target")
        self._format_buttons: list[Button] = []
        self.skipped = _SkippedModel(self)
        self.table = _table(self.skipped)
        self._none = EmptyState("success", "No files were skipped")
        self.skipped_card = Card((self.table, 1), (self._none, 1), title="Skipped files")
        cards = self.intensity_card, self.mask_card, self.target_card, self.warning_card
        left = column(task, sources, *cards, STRETCH, gap=10)
        self.setLayout(row((scrolling(left), 1), (self.skipped_card, 1), gap=12))
        for part in (*cards, self.table):
            part.hide()

    def refresh(self) -> None:
        self._loads.run(lambda: in_thread(self, _read, self.project), self._show)

    def busy(self) -> bool:
        return self._loads.busy

    def allow_import(self, allowed: bool) -> None:
        self._allowed = allowed
        for control in (
            self.task_button,
            self.masks,
            self.target,
            *self._format_buttons,
            *self.remove_buttons.values(),
        ):
            control.setEnabled(allowed)
        self.again_button.setEnabled(allowed and (not self._facts or bool(self._facts.sources)))
        self.undo_button.setEnabled(allowed and self._facts is not None and self._facts.undoable)

    def _show(self, facts: _ImportSummary) -> None:
        intensity = self.project.config.datasets.intensity
        self.intensity_card.setVisible(facts.deep or intensity is not None)
        for field, value in zip((self.black, self.white), intensity or FULL_RANGE, strict=True):
            if not (self.black.hasFocus() or self.white.hasFocus()):
                field.setValue(value)
        self.mask_card.setVisible(self.project.details.get("masks") in MASK_TITLES)
        self.masks.set_value(self.project.details.get("masks"))
        self.target_card.setVisible(bool(facts.numeric))
        self.target.set_choices({name: name for name in facts.numeric})
        self.target.set_value(self.project.details.get("target"))
        if facts != self._facts:
            self._facts = facts
            self._list(facts)
        self.loaded.emit(len(facts.warnings) + len(facts.skipped))

    def _list(self, facts: _ImportSummary) -> None:
        clear(self._sources)
        clear(self._warnings)
        self._format_buttons, self.remove_buttons = [], {}
        for origin, format in facts.sources[-_MAX_LISTED:]:
            button = Button("Format…", on_click=partial(self.format_requested.emit, origin, format))
            button.setToolTip("Import it for another task, or in another format")
            self._format_buttons.append(button)
            remove = partial(self.removal_requested.emit, Path(origin))
            self.remove_buttons[origin] = Button("", "trash", "quiet", remove, tip=f"Remove {Path(origin).name}")
            name = ElidedLabel(Path(origin).name)
            place = ElidedLabel(f"{format_title(format)}, in {Path(origin).parent}", "muted")
            texts = column(name, place, gap=2)
            self._sources.addLayout(row((texts, 1), button, self.remove_buttons[origin], gap=4))
        if not facts.sources:
            self._sources.addWidget(
                Text("None. Drop a folder, an archive or a video on the window.", "muted", wrap=True)
            )
        self.allow_import(self._allowed)
        for warning in facts.warnings[:_MAX_LISTED]:
            text = Text(without_flags(warning), wrap=True)
            text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            self._warnings.addLayout(row(column(IconLabel("warning", "warning", 16), STRETCH), (text, 1), gap=10))
        for layout, number in ((self._sources, len(facts.sources)), (self._warnings, len(facts.warnings))):
            if number > _MAX_LISTED:
                layout.addWidget(Text(f"And {number - _MAX_LISTED:,} more", "muted"))
        self.warning_card.setVisible(bool(facts.warnings))
        self.skipped.show(facts.skipped, facts.sources[0][0] if len(facts.sources) == 1 else "")
        self.table.setVisible(bool(facts.skipped))
        self._none.setVisible(not facts.skipped)
        self.skipped_card.heading.setText(
            f"Skipped files ({len(facts.skipped):,})" if facts.skipped else "Skipped files"
        )

    def _choose(self, option: str, value: str) -> None:
        if value != self.project.details.get(option):
            self.reimport_requested.emit({option: value})

    def _choose_intensity(self) -> None:
        self.intensity_chosen.emit(self.black.level(), self.white.level())


class _SkippedModel(QAbstractTableModel):
    files: list[Skipped] = []  # noqa: RUF012 - replaced, never changed
    _origin = ""

    def show(self, files: list[Skipped], origin: str) -> None:
        self.beginResetModel()
        self.files, self._origin = files, origin
        self.endResetModel()

    def rowCount(self, parent: Index | None = None) -> int:
        return len(self.files)

    def columnCount(self, parent: Index | None = None) -> int:
        return 2

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        return ("File", "Reason")[section % 2] if role == Qt.ItemDataRole.DisplayRole else None

    def data(self, index: Index, role: int = 0) -> Any:
        file = self.files[index.row()]
        if role == Qt.ItemDataRole.DisplayRole:
            return file.reason if index.column() else file.path.removeprefix(self._origin and self._origin + os.sep)
        return plain_tip(f"{file.path}\n{file.reason}") if role == Qt.ItemDataRole.ToolTipRole else None


def _table(model: _SkippedModel) -> QTableView:
    table = QTableView(showGrid=False)
    table.setTabKeyNavigation(False)
    table.setAccessibleName("Skipped files")
    table.setModel(model)
    table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
    table.setSelectionMode(QTableView.SelectionMode.SingleSelection)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(44)  # two lines
    table.setColumnWidth(0, 200)
    table.horizontalHeader().setStretchLastSection(True)  # reasons are longer than names
    table.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    table.activated.connect(lambda index: show_in_folder(Path(model.files[index.row()].path)))
    return table


def sources_of(project: Project) -> list[tuple[str, str]]:
    """The origin and the format of each source."""
    return [(str(source.origin), source.format) for source in project.index.sources.all()]


def _read(project: Project) -> _ImportSummary:
    index = project.index
    deep = index.facts.intensity() is not None
    numeric, undoable = index.samples.numeric_columns(), bool(index.imports.all())
    return _ImportSummary(sources_of(project), index.skipped(), deep, project.warnings, numeric, undoable)
