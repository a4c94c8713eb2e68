"""The pictures of a grid's tiles, made on threads and remembered for a while."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QObject, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QImage, QPainter, QTransform

from lenscast.core.errors import LenscastError
from lenscast.core.images import Intensity, resize
from lenscast.datasets.loading.thumbnails import thumbnail
from lenscast.labels import masks
from lenscast.labels.records import Record
from lenscast.project import Project
from lenscast_ui.dataset.overlay import Overlay, as_image, paint_mask
from lenscast_ui.jobs import in_thread

_BYTES = 24_000_000
_THREADS, _BATCH = 2, 6
_LEAST_SHOWN = 0.85  # of a picture in the grid


@dataclass(frozen=True, slots=True, eq=False)
class Look:
    """All that decides how a record's picture looks, besides the record."""

    cache: Path
    intensity: Intensity | None
    overlay: Overlay

    @classmethod
    def of(cls, project: Project) -> "Look":
        overlay = Overlay(project.classes, project.details.get("skeleton") or ())
        return cls(project.cache, project.config.datasets.intensity, overlay)

    def mask(self, record: Record) -> NDArray[np.uint8] | None:
        return masks.class_mask(record, self.overlay.numbers)


class Drawing(Protocol):
    def paint(self, painter: QPainter, view: QTransform, line: float) -> None:
        """`view` takes the picture's pixels to the painter's. It is called on any thread."""


_Wanted = tuple[Record, Drawing | None, tuple]  # the last is all that the picture depends on


class Pictures(QObject):
    """It works only on what the last paint asked for, so fast scrolling leaves no backlog."""

    arrived = Signal()

    def __init__(self, owner: QObject, project: Project) -> None:
        super().__init__(owner)
        self.labels_shown = True
        self.look = Look.of(project)
        self.drawings: Mapping[int, Drawing] = {}  # by id; each takes the place of a record's labels
        self._kept: OrderedDict[int, tuple[tuple, QImage]] = OrderedDict()  # a null image: the file cannot be read
        self._making: set[int] = set()
        self._jobs = self._bytes = 0

    def get(self, records: Iterable[Record], size: QSize, ratio: float) -> dict[int, QImage]:
        """What is at hand, by id. An outdated picture stands in while the new one is made."""
        found, wanted = {}, list[_Wanted]()
        style = (size.toTuple(), ratio, self.look.intensity, self.labels_shown)
        for record in records:
            labels = (record.shapes, record.mask, self.look.overlay.classes) if record.shapes or record.mask else ()
            drawing = self.drawings.get(record.id)
            key = (style, record.path, record.width, record.height, drawing or labels)
            known, image = self._kept.get(record.id, (None, None))
            if image is not None:
                found[record.id] = image
                self._kept.move_to_end(record.id)
                if known == key:
                    self._kept[record.id] = key, image  # the next comparison is by identity
            if known != key and record.id not in self._making:
                wanted.append((record, drawing, key))
        while wanted and self._jobs < _THREADS:
            batch, wanted = wanted[:_BATCH], wanted[_BATCH:]
            self._jobs += 1
            self._making.update(record.id for record, _, _ in batch)
            in_thread(self, _make_all, batch, self.look, size * ratio, ratio, self.labels_shown).then(self._keep)
        return found

    def busy(self) -> bool:
        return bool(self._jobs)

    def _keep(self, made: list[tuple[int, tuple, QImage]]) -> None:
        self._jobs -= 1
        for sample, key, image in made:
            self._making.discard(sample)
            self._bytes += _weight(image) - (_weight(self._kept[sample][1]) if sample in self._kept else 0)
            self._kept[sample] = key, image
        while self._bytes > _BYTES and len(self._kept) > 300:  # never less than a large screen shows
            self._bytes -= _weight(self._kept.popitem(last=False)[1][1])
        self.arrived.emit()


def _weight(image: QImage) -> int:
    return image.sizeInBytes() + 2000


def _make_all(
    batch: list[_Wanted], look: Look, size: QSize, ratio: float, labelled: bool
) -> list[tuple[int, tuple, QImage]]:
    made = []
    for record, drawing, key in batch:
        try:
            image = _make(record, drawing, look, size, ratio, labelled)
        except (LenscastError, OSError, MemoryError):
            image = QImage()
        made.append((record.id, key, image))
    return made


def _make(record: Record, drawing: Drawing | None, look: Look, size: QSize, ratio: float, labelled: bool) -> QImage:
    pixels = thumbnail(record.path, look.cache, look.intensity)
    if not (drawing or record.shapes or record.mask or record.text):
        pixels = _trimmed(pixels, size.width() / size.height())
    fitted = QSize(*pixels.shape[1::-1]).scaled(size, Qt.AspectRatioMode.KeepAspectRatio).expandedTo(QSize(1, 1))
    image = as_image(resize(pixels, fitted.width(), fitted.height()))
    view = QTransform.fromScale(image.width() / (record.width or 1), image.height() / (record.height or 1))
    if drawing:
        with QPainter(image) as painter:
            drawing.paint(painter, view, 1.3 * ratio)
    elif labelled and (record.mask or (record.shapes and record.width)):
        mask = look.mask(record) if record.mask else None
        with QPainter(image) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            if mask is not None:
                small = masks.resized(mask, 2 * image.width(), 2 * image.height())  # twice, so that thin lines survive
                paint_mask(painter, small, QRectF(image.rect()))
            if record.shapes and record.width:
                look.overlay.paint(painter, record.shapes, (record.width, record.height), view, 1.3 * ratio)
    return image


def _trimmed(pixels: NDArray[np.uint8], aspect: float) -> NDArray[np.uint8]:
    """Cut to the tile's shape where that loses little; slivers beside every picture make a ragged grid."""
    height, width = pixels.shape[:2]
    if not _LEAST_SHOWN <= width / height / aspect <= 1 / _LEAST_SHOWN:
        return pixels
    x, y = max(0, round((width - height * aspect) / 2)), max(0, round((height - width / aspect) / 2))
    return pixels[y : height - y, x : width - x]
