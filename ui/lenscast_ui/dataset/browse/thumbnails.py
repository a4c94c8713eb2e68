"""Thumbnails for a grid, rendered on threads and kept in an LRU cache."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QObject, QRectF, QSize, Qt, Signal
from PySide6.QtGui import QImage, QPainter, QTransform

from lenscast.core.errors import LenscastError
from lenscast.core.images import read_image, resize
from lenscast.core.intensity_range import Intensity
from lenscast.datasets.loading.thumbnails import thumbnail
from lenscast.labels import masks
from lenscast.labels.records import Record
from lenscast.labels.task_spec import InputKind
from lenscast.project import Project
from lenscast_ui.dataset.overlay import Overlay, paint_mask, to_qimage
from lenscast_ui.jobs import in_thread

_CACHE_BYTES = 24_000_000
_THREADS, _BATCH = 2, 6
_MIN_VISIBLE = 0.85  # of a picture in the grid


@dataclass(frozen=True, slots=True, eq=False)
class DisplaySettings:
    """The project's settings that decide how a record is drawn."""

    cache: Path
    intensity: Intensity | None
    overlay: Overlay
    whole: bool = False  # whether no thumbnail may be cropped to its cell, since that would cut off letters

    @classmethod
    def of(cls, project: Project) -> "DisplaySettings":
        overlay = Overlay(project.classes, project.details.get("skeleton") or ())
        return cls(project.cache, project.config.datasets.intensity, overlay, project.spec.input == InputKind.TEXT_LINE)

    def mask(self, record: Record) -> NDArray[np.uint8] | None:
        if record.label and record.mask and record.label not in (record.mask.areas or ()):
            return None  # a defect's mask holds only for the class that it came with
        return masks.class_mask(record, self.overlay.numbers)


class Drawing(Protocol):
    def paint(self, painter: QPainter, view: QTransform, line: float) -> None:
        """`view` takes the picture's pixels to the painter's. It is called on any thread."""


Box = tuple[float, float, float, float]


class _Request(NamedTuple):
    record: Record
    drawing: Drawing | None
    layer: Drawing | None
    part: Box | None
    key: tuple


class ThumbnailCache(QObject):
    """Renders only what the last paint requested, so fast scrolling leaves no backlog."""

    arrived = Signal()

    def __init__(self, owner: QObject, project: Project) -> None:
        super().__init__(owner)
        self.labels_shown = True
        self.look = DisplaySettings.of(project)
        self.drawings: Mapping[int, Drawing] = {}  # by id; each takes the place of a record's labels
        self.layers: Mapping[int, Drawing] = {}  # by id; each is drawn over a record's labels
        self.parts: Mapping[int, Box] = {}  # by id; the part of the image to show
        self._cache: OrderedDict[int, tuple[tuple, QImage]] = OrderedDict()  # a null image: the file cannot be read
        self._pending: set[int] = set()
        self._jobs = self._bytes = 0

    def get(self, records: Iterable[Record], size: QSize, ratio: float) -> dict[int, QImage]:
        """Return the cached thumbnails by sample id. A stale one is returned while its replacement is rendered."""
        found, wanted, overlay = {}, list[_Request](), self.look.overlay
        style = (size.toTuple(), ratio, self.look.intensity, self.labels_shown)
        for record in records:
            marked = record.shapes or record.mask
            labels = (record.shapes, record.mask, record.label, overlay.classes, overlay.skeleton) if marked else ()
            drawing, layer, part = self.drawings.get(record.id), self.layers.get(record.id), self.parts.get(record.id)
            key = (style, record.path, record.width, record.height, drawing or labels, layer, part)
            known, image = self._cache.get(record.id, (None, None))
            if image is not None:
                found[record.id] = image
                self._cache.move_to_end(record.id)
                if known == key:
                    self._cache[record.id] = key, image  # the next comparison is by identity
            if known != key and record.id not in self._pending:
                wanted.append(_Request(record, drawing, layer, part, key))
        while wanted and self._jobs < _THREADS:
            batch, wanted = wanted[:_BATCH], wanted[_BATCH:]
            self._jobs += 1
            self._pending.update(request.record.id for request in batch)
            in_thread(self, _render_batch, batch, self.look, size * ratio, ratio, self.labels_shown).then(self._store)
        return found

    def busy(self) -> bool:
        return bool(self._jobs)

    def _store(self, rendered: list[tuple[int, tuple, QImage]]) -> None:
        self._jobs -= 1
        for sample, key, image in rendered:
            self._pending.discard(sample)
            self._bytes += _cost(image) - (_cost(self._cache[sample][1]) if sample in self._cache else 0)
            self._cache[sample] = key, image
        while self._bytes > _CACHE_BYTES and len(self._cache) > 300:  # never less than a large screen shows
            self._bytes -= _cost(self._cache.popitem(last=False)[1][1])
        self.arrived.emit()


def _cost(image: QImage) -> int:
    return image.sizeInBytes() + 2000


def _render_batch(
    batch: list[_Request], look: DisplaySettings, size: QSize, ratio: float, labelled: bool
) -> list[tuple[int, tuple, QImage]]:
    rendered = []
    for request in batch:
        try:
            image = _render(request, look, size, ratio, labelled)
        except (LenscastError, OSError, MemoryError):
            image = QImage()
        rendered.append((request.record.id, request.key, image))
    return rendered


def _render(request: _Request, look: DisplaySettings, size: QSize, ratio: float, labelled: bool) -> QImage:
    record, drawing, layer, part, _ = request
    pixels = thumbnail(record.path, look.cache, look.intensity)
    left, top, right, bottom = 0.0, 0.0, float(record.width or 1), float(record.height or 1)
    if part:
        pixels, (left, top, right, bottom) = _cut_out(part, record, pixels, look, size)
    elif not (drawing or layer or record.shapes or record.mask or look.whole):
        pixels = _cropped(pixels, size.width() / size.height())
    fitted = QSize(*pixels.shape[1::-1]).scaled(size, Qt.AspectRatioMode.KeepAspectRatio).expandedTo(QSize(1, 1))
    image = to_qimage(resize(pixels, fitted.width(), fitted.height()))
    view = QTransform.fromScale(image.width() / (right - left), image.height() / (bottom - top)).translate(-left, -top)
    if drawing:
        with QPainter(image) as painter:
            drawing.paint(painter, view, 1.3 * ratio)
    elif labelled and (record.mask or (record.shapes and record.width)):
        mask = look.mask(record) if record.mask else None
        with QPainter(image) as painter:
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            if mask is not None:
                mask = mask[int(top) : round(bottom), int(left) : round(right)] if part else mask
                small = masks.resize_mask(
                    mask, 2 * image.width(), 2 * image.height()
                )  # twice, so that thin lines survive
                paint_mask(painter, small, QRectF(image.rect()))
            if record.shapes and record.width:
                look.overlay.paint(painter, record.shapes, (record.width, record.height), view, 1.3 * ratio)
    if layer and labelled:
        with QPainter(image) as painter:
            layer.paint(painter, view, 1.3 * ratio)
    return image


def _cut_out(
    part: Box, record: Record, pixels: NDArray[np.uint8], look: DisplaySettings, size: QSize
) -> tuple[NDArray[np.uint8], Box]:
    """The pixels of a part, and the box that they cover. `pixels` is the thumbnail, which serves for a large part."""
    wanted = min(1, size.width() / (part[2] - part[0]))  # the scale at which the part is shown
    if pixels.shape[1] < 0.8 * wanted * record.width:
        pixels = read_image(record.path, look.intensity, round(wanted * min(record.width, record.height)))
    scale = np.divide(pixels.shape[1::-1], (record.width, record.height))
    corners = np.reshape(part, (2, 2)) * scale
    (x1, y1), (x2, y2) = edges = np.array([np.floor(corners[0]), np.ceil(corners[1] - 1e-6)], int)
    return pixels[y1:y2, x1:x2], tuple((edges / scale).ravel().tolist())


def _cropped(pixels: NDArray[np.uint8], aspect: float) -> NDArray[np.uint8]:
    """Crop to the cell's aspect ratio if little is lost, since thin margins make the grid look ragged."""
    height, width = pixels.shape[:2]
    if not _MIN_VISIBLE <= width / height / aspect <= 1 / _MIN_VISIBLE:
        return pixels
    x, y = max(0, round((width - height * aspect) / 2)), max(0, round((height - width / aspect) / 2))
    return pixels[y : height - y, x : width - x]
