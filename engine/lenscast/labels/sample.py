"""`Sample`, a decoded image with its labels. Readers, ops, tasks and overlays all use it."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

IGNORE = 255
"""The mask value of pixels that the loss and the metrics ignore."""

PolygonKind = Literal["masks", "rectangles"]

Value = float | str | None
"""One cell of a table; None is a blank."""


@dataclass(slots=True)
class Sample:
    """An image with whichever labels it has; a row of a table has an empty image and `values`.

    Coordinates are pixels of the upright image, with (0, 0) at the outer corner of its first pixel.
    Each of the N objects has a box and a label; the other per-object fields are None or N long.
    Arrays may be shared with a cache, so code makes a new sample and never writes into one.
    """

    image: NDArray[np.uint8] = field(default_factory=lambda: np.zeros((0, 0, 3), np.uint8))  # H, W, 3; RGB
    label: int | None = None
    shares: dict[int, float] | None = None  # class to share, when several samples were mixed into this one
    boxes: NDArray[np.float32] | None = None  # N, 4: x1, y1, x2, y2
    box_labels: NDArray[np.int64] | None = None  # N
    ignored: NDArray[np.bool_] | None = None  # N: crowds and unreadable text
    points: NDArray[np.float32] | None = None  # N, K, 3: x, y, and 0 where the point is not labelled
    mirror: tuple[int, ...] | None = None  # K: the point that each point becomes when left and right swap
    polygons: list[list[NDArray[np.float32]]] | None = None  # N lists of outlines, each M, 2
    texts: list[str] | None = None  # N
    mask: NDArray[np.uint8] | None = None  # H, W class indices
    text: str | None = None
    values: dict[str, Value] | None = None
    shown: NDArray[np.float32] | None = None  # N: the share of each box that augmentation has left in the picture
    labels: dict[int, float] | None = None  # the classes that it holds, each with 1 or its share after mixing
    polygon_kind: PolygonKind | None = None  # what `polygons` are, if the task learns them object by object

    def with_objects(self, keep: NDArray[np.bool_]) -> "Sample":
        """Return a copy with only the objects for which `keep` is true."""
        rows = np.flatnonzero(keep)
        return replace(
            self,
            boxes=None if self.boxes is None else self.boxes[rows],
            box_labels=None if self.box_labels is None else self.box_labels[rows],
            ignored=None if self.ignored is None else self.ignored[rows],
            shown=None if self.shown is None else self.shown[rows],
            points=None if self.points is None else self.points[rows],
            polygons=None if self.polygons is None else [self.polygons[row] for row in rows],
            texts=None if self.texts is None else [self.texts[row] for row in rows],
        )
