"""The stored description of a sample: its file, split and annotations, without its pixels."""

import json
from dataclasses import dataclass, field
from typing import Any

from lenscast.labels.sample import Value
from lenscast.labels.task_spec import LabelKind

SPLITS = ("train", "val", "test")

_COMPACT_JSON = json.JSONEncoder(separators=(",", ":"), check_circular=False)


@dataclass(slots=True)
class Shape:
    """One object, in pixels of the upright image."""

    label: str
    box: list[float]  # x1, y1, x2, y2
    polygons: list[list[float]] | None = None  # outlines, each x1, y1, x2, y2, ...
    rle: list[int] | None = None  # lengths of runs down the image's columns, background first, as in COCO
    points: list[list[float]] | None = None  # each x, y, visibility (0 not labelled, 1 hidden, 2 visible)
    text: str | None = None
    ignore: bool = False  # a crowd, or unreadable text
    attributes: dict[str, Any] | None = None  # what else the source said, kept for writing it back


@dataclass(slots=True)
class Mask:
    """A mask file and how to read it."""

    path: str
    reading: str  # 'indices', 'binary' or 'colours'
    label: str | None = None  # binary: the class of the bright pixels
    legend: dict[str, str | None] | None = None  # a stored index or '#rrggbb' to its class; None means ignore
    areas: dict[str, int] | None = None  # the pixels of each class that it holds, other than the background
    painted: bool = False  # the user made it, so it is stored in the project and not with the source


@dataclass(slots=True)
class Record:
    """A sample: an image file, or row `part` of a table file. Classes are given by name."""

    path: str  # absolute
    part: int = 0
    label: str | None = None
    split: str | None = None
    shapes: list[Shape] | None = None  # None is 'not labelled'; an empty list is 'nothing in the picture'
    mask: Mask | None = None
    text: str | None = None
    values: dict[str, Value] | None = None
    width: int = 0  # upright; 0 until known
    height: int = 0
    excluded: bool = False
    labels: list[str] | None = None  # of a multi-label image, sorted; an empty list is 'none of the classes'
    id: int = field(default=0, compare=False)  # its row in the index
    digest: bytes | None = field(default=None, compare=False, repr=False)  # the first 16 bytes of the file's SHA-256
    fingerprint: bytes | None = field(default=None, compare=False, repr=False)  # its perceptual hash

    @classmethod
    def labelled(cls, label: str | None, annotation: str | None) -> "Record":
        """Return a record that holds only labels, from their stored form."""
        record = cls("", label=label)
        record.annotate(annotation)
        return record

    @property
    def has_labels(self) -> bool:
        parts = self.label, self.labels, self.shapes, self.mask, self.text, self.values
        return any(part is not None for part in parts)

    @property
    def image_classes(self) -> tuple[str, ...]:
        """The classes of the whole image: its one label, or its several."""
        return (self.label,) if self.label else tuple(self.labels or ())

    @property
    def classes(self) -> set[str]:
        names: set[str | None] = {*self.image_classes, *(shape.label for shape in self.shapes or ())}
        if self.mask:
            names.update((self.mask.legend or {}).values(), [self.mask.label])
        return {name for name in names if name}

    def suits(self, kind: LabelKind) -> bool:
        """Whether its labels are of this kind, or it has none. Outlines serve as boxes, instances and masks."""
        if self.label is None and self.annotation() is None:
            return True
        outlined = self.shapes is not None and all(shape.polygons or shape.rle for shape in self.shapes)
        return {
            LabelKind.CLASS: self.label is not None,
            LabelKind.LABELS: self.labels is not None or self.label is not None,
            LabelKind.BOXES: self.shapes is not None,
            LabelKind.ROTATED_BOXES: self.shapes is not None,
            LabelKind.INSTANCES: outlined,
            LabelKind.MASK: outlined or (self.mask is not None and self.label is None),
            LabelKind.TEXT_LINES: self.shapes is not None and all(shape.polygons for shape in self.shapes),
            LabelKind.TEXT: self.text is not None,
            LabelKind.VALUE: self.values is not None,
        }[kind]

    def annotation(self) -> str | None:
        """Serialise the labels other than `label` for the index."""
        parts = {
            "labels": self.labels,
            "shapes": None if self.shapes is None else [_set_fields(shape) for shape in self.shapes],
            "mask": self.mask and _set_fields(self.mask),
            "text": self.text,
            "values": self.values,
        }
        given = {name: part for name, part in parts.items() if part is not None}
        return _COMPACT_JSON.encode(given) if given else None

    def annotate(self, annotation: str | None) -> None:
        """Set the labels from the result of `annotation`."""
        parts = json.loads(annotation) if annotation else {}
        self.shapes = [Shape(**shape) for shape in parts["shapes"]] if "shapes" in parts else None
        self.mask = Mask(**parts["mask"]) if "mask" in parts else None
        self.labels, self.text, self.values = parts.get("labels"), parts.get("text"), parts.get("values")


def _set_fields(item: Shape | Mask) -> dict[str, Any]:
    return {name: value for name in item.__slots__ if (value := getattr(item, name)) is not None and value is not False}
