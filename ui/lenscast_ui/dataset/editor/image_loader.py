"""Loads full-size images on a thread, and prefetches the next one."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QObject
from PySide6.QtGui import QImage

from lenscast.core.errors import LenscastError
from lenscast.core.images import read_image, resize
from lenscast.labels import masks
from lenscast.labels.records import Record
from lenscast_ui.dataset.browse.thumbnails import DisplaySettings
from lenscast_ui.dataset.overlay import mask_colours, to_qimage
from lenscast_ui.failure import Failure
from lenscast_ui.jobs import Job, LatestJob, in_thread

_REDUCED = 1600  # pixels of the longer edge


@dataclass(slots=True)
class LoadedImage:
    image: QImage = field(default_factory=QImage)
    reduced: QImage = field(default_factory=QImage)
    mask: NDArray[np.uint8] | None = None
    colours: NDArray[np.uint32] | None = None
    present: list[str] = field(default_factory=list)  # the mask's classes but the background, largest first
    problem: str = ""


class ImageLoader(LatestJob):
    """With `masked`, each image comes with its mask, which is rasterised from its objects if it has none."""

    def __init__(self, owner: QObject, failed: Callable[[Failure], object], masked: bool) -> None:
        super().__init__(owner, failed)
        self._masked = masked
        self._prefetched: tuple[tuple, LoadedImage | None] = (), None

    def key(self, record: Record, look: DisplaySettings) -> tuple:
        """Return the cache key of a record's image and mask."""
        return record.id, look.intensity, self._masked and (record.mask or record.shapes, look.overlay.classes)

    def get(self, record: Record, look: DisplaySettings, then: Callable[[LoadedImage], object]) -> None:
        self.run(partial(self._start, record, look), then)

    def prefetch(self, record: Record, look: DisplaySettings) -> None:
        if self._prefetched[0] != (key := self.key(record, look)):
            self.get(record, look, lambda pixels: setattr(self, "_prefetched", (key, pixels)))

    def _start(self, record: Record, look: DisplaySettings) -> Job:
        key, pixels = self._prefetched
        if key != self.key(record, look):
            return in_thread(self, _load, record, look, self._masked)
        self._prefetched = (), None  # given out once, since the brush changes its mask
        return in_thread(self, lambda: pixels)


def _load(record: Record, look: DisplaySettings, masked: bool) -> LoadedImage:
    try:
        image = read_image(record.path, look.intensity)
        mask = look.mask(record) if record.mask or (masked and record.width) else None
    except LenscastError as error:
        return LoadedImage(problem=str(error))
    height, width = image.shape[:2]
    scale = min(1, _REDUCED / max(height, width))
    pixels = LoadedImage(
        to_qimage(image), to_qimage(resize(image, max(1, round(width * scale)), max(1, round(height * scale))))
    )
    if mask is not None:
        pixels.mask = np.array(masks.resize_mask(mask, width, height), order="C")
        pixels.colours = mask_colours(pixels.mask)
        classes = look.overlay.classes
        areas = np.bincount(pixels.mask.ravel())[: len(classes)]
        pixels.present = [classes[number] for number in np.argsort(-areas) if number and areas[number]]
    return pixels
