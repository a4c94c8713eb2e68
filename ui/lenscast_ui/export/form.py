"""The wizard's first page: the run to export, and its destination or its targets and precisions."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QButtonGroup, QCheckBox, QDoubleSpinBox, QFileDialog, QGridLayout, QWidget

from lenscast.cast.destinations import DESTINATIONS, ExportChoice
from lenscast.cast.target import PRECISIONS
from lenscast.cast.targets import TARGETS
from lenscast.core.wording import listed
from lenscast_ui.export.inventory import ExportableRun, ExportInventory
from lenscast_ui.export.wording import describe_target, title_of
from lenscast_ui.widgets.banner import Banner
from lenscast_ui.widgets.buttons import Button, Select
from lenscast_ui.widgets.layout import STRETCH, boxed, row
from lenscast_ui.widgets.panels import Card, Divider
from lenscast_ui.widgets.text import Badge, ElidedLabel, Text, plain_tip
from lenscast_ui.widgets.tile import Tile

_COLUMNS = 4
_PRECISIONS = {
    "fp32": "The same answers as the checkpoint",
    "fp16": "Half the size; made for GPUs and phones",
    "int8": "A quarter of the size, and often faster; may lose accuracy",
}
_IN_PROJECT = "The project's exports folder"
_CHECKED = "Each file is reloaded and scored on your validation data."


class DestinationTiles(QWidget):
    """`last` fills the cell that the destinations leave free."""

    changed = Signal()

    def __init__(self, last: QWidget) -> None:
        super().__init__()
        self.tiles = {name: Tile(place.title) for name, place in DESTINATIONS.items()}
        self._group, grid = QButtonGroup(self), QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(8)
        for number, tile in enumerate([*self.tiles.values(), last]):
            grid.addWidget(tile, *divmod(number, _COLUMNS))
            grid.setColumnStretch(number % _COLUMNS, 1)
        for tile in self.tiles.values():
            self._group.addButton(tile)
        next(iter(self.tiles.values())).setChecked(True)
        self._group.buttonClicked.connect(self.changed)

    def value(self) -> str:
        return next(name for name, tile in self.tiles.items() if tile.isChecked())

    def offer(self, model: ExportableRun) -> None:
        for name, tile in self.tiles.items():
            tile.say(tile.title, title_of(*model.picks[name]))


class TargetGrid(QWidget):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.checkboxes = {ExportChoice(name, bits): QCheckBox(bits.upper()) for name in TARGETS for bits in PRECISIONS}
        self.notes = {name: Text("", "caption", wrap=True) for name in TARGETS}
        self.badges = {name: Badge() for name in TARGETS}
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setHorizontalSpacing(16)
        grid.setVerticalSpacing(6)
        grid.setColumnStretch(len(PRECISIONS) + 1, 1)
        for line, name in enumerate(TARGETS):
            checkboxes = [self.checkboxes[ExportChoice(name, precision)] for precision in PRECISIONS]
            for place, part in enumerate([Text(TARGETS[name].title, "strong"), *checkboxes, self.notes[name]]):
                grid.addWidget(part, line, place)
            grid.setRowMinimumHeight(line, 32)
            grid.addWidget(self.badges[name], line, len(checkboxes) + 2, Qt.AlignmentFlag.AlignRight)
        for pick, checkbox in self.checkboxes.items():
            checkbox.setAccessibleName(f"{TARGETS[pick.target].title} {checkbox.text()}")
            checkbox.clicked.connect(self.changed)

    def value(self) -> list[ExportChoice]:
        return [pick for pick, checkbox in self.checkboxes.items() if checkbox.isChecked()]

    def set_value(self, picks: Collection[ExportChoice]) -> None:
        for pick, checkbox in self.checkboxes.items():
            checkbox.setChecked(pick in picks)

    def offer(self, model: ExportableRun, inventory: ExportInventory) -> None:
        for pick, checkbox in self.checkboxes.items():
            checkbox.setEnabled(pick not in model.refusals)
            checkbox.setChecked(checkbox.isChecked() and checkbox.isEnabled())
            checkbox.setToolTip(plain_tip(model.refusals.get(pick, _PRECISIONS[pick.precision])))
        for name, note in self.notes.items():
            target = TARGETS[name]
            refused = [model.refusals.get(ExportChoice(name, precision)) for precision in target.precisions]
            lacking = "\n".join(f"No {precision.upper()}: {why}" for precision, why in target.lacks.items())
            reasons = " ".join(dict.fromkeys(filter(None, refused)))
            note.setText(reasons or f"{describe_target(name)}\n{lacking}".strip())
            if all(refused):
                self.badges[name].say("Not available", "error")
            elif inventory.missing[name]:
                self.badges[name].say("Not installed", "info")
            elif inventory.absent[name]:
                self.badges[name].say("Checked on the device", "warning")
            else:
                self.badges[name].say("Checked here", "success")


class ExportForm(Card):
    """`relative` means that the metric is an error, whose tolerance is a percentage and not points."""

    changed = Signal()
    install_requested = Signal()
    shrink_requested = Signal()

    def __init__(self, relative: bool) -> None:
        self.out: Path | None = None
        self.expert = False
        self._inventory = ExportInventory({}, [], {}, {})
        self.run = Select(name="Model")
        self.run.setMinimumWidth(380)
        self.options_button = Tile("Choose for myself", "Any target or precision", "sliders", outlined=True)
        self.destinations, self.options = DestinationTiles(self.options_button), TargetGrid()
        self.question, self.about = Text("", "heading"), Text("", "muted", wrap=True)
        self.notice, self.heavy = Banner(closable=False), Banner(closable=False)
        self.loss = QDoubleSpinBox(decimals=1, singleStep=0.5, maximum=100, suffix=" %" if relative else " points")
        self.loss.setAccessibleName("The accuracy that may be given up")
        self.loss.setToolTip(plain_tip("An FP16 or INT8 export that loses more on your data fails."))
        caption = Text("Error may grow by" if relative else "Accuracy may drop by", "muted")
        self._tolerance_row = boxed(row(caption, self.loss, 16))
        self._folder_label = ElidedLabel(_IN_PROJECT)
        self._reset_folder_button = Button("Use the project's", kind="quiet", on_click=partial(self.set_out, None))
        folder = Button("Choose a folder", "folder", on_click=self._choose_out)
        super().__init__(
            row(self.question, STRETCH, Text("Model", "muted"), self.run),
            self.destinations,
            self.options,
            self.about,
            self.heavy,
            self.notice,
            Divider(),
            row(
                self._tolerance_row,
                Text("Save in", "muted"),
                (self._folder_label, 1),
                self._reset_folder_button,
                folder,
            ),
            gap=12,
            margin=20,
        )
        self._reset_folder_button.hide()
        self.run.chosen.connect(self._show_run)
        self.destinations.changed.connect(self._refresh)
        self.options.changed.connect(self._refresh)

    @property
    def model(self) -> ExportableRun | None:
        return self._inventory.models.get(self.run.value())

    def picks(self) -> list[ExportChoice]:
        if not self.model:
            return []
        return self.options.value() if self.expert else self.model.picks[self.destinations.value()]

    def max_loss(self) -> float | None:
        """Return None where the run's own setting applies."""
        changed = self.model and round(100 * self.model.max_loss, 1) != self.loss.value()
        return round(self.loss.value() / 100, 3) if changed and not self._tolerance_row.isHidden() else None

    def uninstalled(self) -> list[str]:
        return [name for name in self._targets() if self._inventory.missing[name]]

    def show_inventory(self, inventory: ExportInventory, wanted: Path | None) -> None:
        before, self._inventory = self.run.value(), inventory
        self.run.set_choices({folder: model.caption for folder, model in inventory.models.items()})
        self.run.set_value(wanted if wanted in inventory.models else next(iter(inventory.models), None))
        self._show_run(keep_loss=self.run.value() == before)

    def set_expert(self, expert: bool) -> None:
        if expert and not self.expert:
            self.options.set_value(self.picks())
        self.expert = expert
        self._refresh()

    def set_out(self, folder: Path | None) -> None:
        self.out = folder
        self._folder_label.setText(str(folder or _IN_PROJECT))
        self._reset_folder_button.setVisible(folder is not None)

    def _choose_out(self) -> None:
        if chosen := QFileDialog.getExistingDirectory(self, "Choose where the export goes"):
            self.set_out(Path(chosen))

    def _targets(self) -> list[str]:
        return list(dict.fromkeys(pick.target for pick in self.picks()))

    def _show_run(self, _: object = None, keep_loss: bool = False) -> None:
        if model := self.model:
            self.destinations.offer(model)
            self.options.offer(model, self._inventory)
            if not keep_loss:
                self.loss.setValue(100 * model.max_loss)
        self._refresh()

    def _refresh(self) -> None:
        self.question.setText("Tick each export to make" if self.expert else "Where will the model run?")
        self.destinations.setVisible(not self.expert)
        self.about.setVisible(not self.expert)
        self.options.setVisible(self.expert)
        self._tolerance_row.setVisible(any(pick.precision != "fp32" for pick in self.picks()))
        if self.model and not self.expert:
            self.about.setText(self._describe(self.model, self._targets()[0]))
        self.heavy.hide()
        if self.model and not self.expert and (reason := self.model.too_heavy[self.destinations.value()]):
            self.heavy.say(reason, "warning", {"Shrink it": self.shrink_requested.emit})
        self.notice.hide()
        if names := self.uninstalled():
            packages = dict.fromkeys(package for name in names for package in self._inventory.missing[name])
            message = f"To export to {listed(TARGETS[name].title for name in names)}, install {listed(packages)}."
            self.notice.say(f"{message} That needs the internet.", actions={"Install": self.install_requested.emit})
        self.changed.emit()

    def _describe(self, model: ExportableRun, name: str) -> str:
        place, absent = DESTINATIONS[self.destinations.value()], self._inventory.absent[name]
        skipped = place.targets[: place.targets.index(name)]
        reasons = [model.refusals[ExportChoice(other, place.precisions[0])] for other in skipped]
        proof = f"{absent} The bundle gets a check that completes the proof on the device." if absent else _CHECKED
        return " ".join([*reasons, describe_target(name), proof])
