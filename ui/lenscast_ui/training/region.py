"""The dialog for the region of interest and its tiles."""

from collections.abc import Sequence
from functools import partial
from pathlib import PurePath
from typing import Any

from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QSpinBox, QWidget

from lenscast.config.schema import Datasets
from lenscast.core.wording import counted
from lenscast.datasets.loading.tiling import ObjectSize, choose_tile_size, objects_outside
from lenscast.labels.records import Record
from lenscast.project import Project
from lenscast.runtime.decoders.tiles import Region, roi_window, tile_grid
from lenscast_ui.dataset.browse.thumbnails import DisplaySettings
from lenscast_ui.dataset.editor.image_loader import ImageLoader, LoadedImage
from lenscast_ui.training.region_canvas import WHOLE, RegionCanvas
from lenscast_ui.widgets.buttons import Button
from lenscast_ui.widgets.dialogs import Dialog
from lenscast_ui.widgets.layout import STRETCH, boxed, column, form, row
from lenscast_ui.widgets.text import ElidedLabel, Text

_SIDES = ("Left", "Top", "Right", "Bottom")
_MIN_SIDE = 0.001  # of a picture's side
_MAX_DRAWN_TILES = 2000  # tiles


def region_summary(datasets: Datasets, advice: int = 0) -> tuple[str, str]:
    """Return a title and a note that summarise the settings. `advice` is the automatic tile size."""
    left, top, right, bottom = datasets.region or WHOLE
    part = f"{(right - left) * (bottom - top):.0%} of the image" if datasets.region else "Whole image"
    if advice and datasets.tile is None:
        return part, f"Automatic tiles of {advice:,} px"
    return part, f"In tiles of {datasets.tile:,} px" if datasets.tile else "Choose a region or tiles"


class RegionDialog(Dialog):
    """`records` are sample images, and `objects` their labelled objects. `side` is the network's input size."""

    def __init__(
        self,
        parent: QWidget,
        project: Project,
        datasets: Datasets,
        records: Sequence[Record],
        objects: Sequence[ObjectSize],
        side: float,
    ) -> None:
        self.canvas = RegionCanvas()
        self.sides = {name: QDoubleSpinBox(suffix=" %", decimals=1, maximum=100) for name in _SIDES}
        self.whole = Button("Whole image", "fit", "quiet", lambda: self._set_region(WHOLE))
        self.tiled = QCheckBox("Use tiles")
        self.tile = QSpinBox(suffix=" px", minimum=32, maximum=20_000, singleStep=32)
        self.overlap = QSpinBox(suffix=" %", maximum=75, singleStep=5)
        self.left_out, self.cost = Text("", "warning", wrap=True), Text("", "caption", wrap=True)
        self.advice, self.follow = (
            Text("", "caption", wrap=True),
            Button("", "spark", on_click=self._use_automatic_tile),
        )
        self.next = Button("", "chevron-right", "quiet", partial(self._step, 1), tip="Next image")
        previous = Button("", "chevron-left", "quiet", partial(self._step, -1), tip="Previous image")
        self._name = ElidedLabel("", "caption")
        self._tile_fields = boxed(form(("Size", self.tile), ("Overlap", self.overlap)))
        tiles = boxed(column(self.tiled, self._tile_fields, self.cost, self.advice, self.follow, gap=6))
        heading = row(Text("Region", "strong"), STRETCH, self.whole)
        fields = column(heading, form(*self.sides.items()), self.left_out, 6, tiles, STRETCH, gap=6)
        picture = column((self.canvas, 1), row(previous, self.next, 4, (self._name, 1), gap=0), gap=4)
        super().__init__(
            parent,
            "Region and tiles",
            "Drag on the image. The arrow keys move the region, and with Shift they resize it. "
            "It is saved in the project, and included in every export.",
            (row((picture, 1), boxed(fields, 236), gap=16), 1),
            answers=("Save",),
        )
        self.resize(1000, 660)
        self._records, self._position, self._side, self._look = records, 0, side, DisplaySettings.of(project)
        self._region: Region = WHOLE
        self._objects, self._automatic_tile = objects, choose_tile_size(objects, datasets.region, side)
        tile = self._automatic_tile if datasets.tile is None else datasets.tile
        self._may_tile = project.spec.reads("datasets.tile")
        self._loads = ImageLoader(self, lambda failure: self.text.setText(failure.message), masked=False)
        self.canvas.overlay = self._look.overlay
        tiles.setVisible(self._may_tile)
        self.tiled.setChecked(bool(tile))
        self.tile.setValue(tile or round(side / 32) * 32)
        self.overlap.setValue(round(100 * datasets.tile_overlap))
        for box in self.sides.values():
            box.setKeyboardTracking(False)  # a side that is half typed would push the opposite one
            box.valueChanged.connect(lambda: self._set_region([box.value() / 100 for box in self.sides.values()]))
        for signal in (self.tiled.toggled, self.tile.valueChanged, self.overlap.valueChanged):
            signal.connect(self._show)
        self.canvas.region_changed.connect(self._set_region)
        self.canvas.setFocus()
        self._set_region(datasets.region or WHOLE)
        self._step(0)

    def settings(self) -> dict[str, Any]:
        for box in self.sides.values():
            box.interpretText()
        tiled = self.tiled.isChecked()
        tile = self.tile.value() if tiled else 0
        return {
            "datasets.region": None if self._region == WHOLE else list(self._region),
            "datasets.tile": None if tile == self._automatic_tile else tile,
            "datasets.tile_overlap": self.overlap.value() / 100 if tiled else None,
        }

    def _set_region(self, shares: Sequence[float]) -> None:
        left, top = (min(share, 1 - _MIN_SIDE) for share in shares[:2])
        right, bottom = max(shares[2], left + _MIN_SIDE), max(shares[3], top + _MIN_SIDE)
        self._region = round(left, 5), round(top, 5), round(right, 5), round(bottom, 5)
        for box, share in zip(self.sides.values(), self._region, strict=True):
            box.blockSignals(True)
            box.setValue(100 * share)
            box.blockSignals(False)
        outside = objects_outside(self._records, self._region)
        self.left_out.setText(f"About {max(outside, 0.01):.0%} of the labelled objects lie outside.")
        self.left_out.setVisible(outside > 0)
        self.whole.setEnabled(self._region != WHOLE)
        automatic = self._automatic_tile == (self.tile.value() if self.tiled.isChecked() else 0)
        self._automatic_tile = choose_tile_size(self._objects, self._region, self._side)
        if automatic:
            self._use_automatic_tile()
        self._show()

    def _show(self) -> None:
        record, tiled = self._records[self._position], self.tiled.isChecked()
        whole = roi_window(self._region, record.width, record.height)
        tiles = tile_grid(whole, self.tile.value(), self.overlap.value() / 100) if tiled else []
        self.canvas.show_region(self._region, tiles if len(tiles) <= _MAX_DRAWN_TILES else [])
        self._tile_fields.setEnabled(tiled)
        self.cost.setText(
            f"{counted(len(tiles), 'tile')} in this image, and the network runs once for each."
            if tiled
            else "For small objects in large images."
        )
        advice = None if tiled else self._automatic_tile
        if advice:
            self.advice.setText("Without tiles, some labelled objects are too small or too close together.")
            self.follow.set(f"Use tiles of {advice:,} px", "spark")
        for part in (self.advice, self.follow):
            part.setVisible(bool(advice))

    def _use_automatic_tile(self) -> None:
        if self._automatic_tile:
            self.tile.setValue(self._automatic_tile)
        self.tiled.setChecked(bool(self._automatic_tile))

    def _step(self, by: int) -> None:
        self._position = (self._position + by) % len(self._records)
        record = self._records[self._position]
        self._loads.get(record, self._look, partial(self._show_image, record))

    def _show_image(self, record: Record, pixels: LoadedImage) -> None:
        self._name.setText(f"{PurePath(record.path).name} · {record.width:,} × {record.height:,} pixels")
        self.canvas.show_sample(record, pixels)
        self._show()
