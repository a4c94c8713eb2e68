"""The data set formats. Each has a module or package here with its reader and writer, and an entry in `FORMATS`."""

from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from lenscast.core.registry import Registry
from lenscast.labels.task_spec import LabelKind

if TYPE_CHECKING:
    from lenscast.core.file_tree import FileTree
    from lenscast.datasets.formats.write_job import WriteJob
    from lenscast.datasets.parsing.reading import FormatCandidate, ReadOptions


@dataclass(frozen=True)
class Format:
    """The reader and the writer are given as 'module:function', so that listing the formats imports neither."""

    title: str
    labels: tuple[LabelKind, ...]  # the kinds of label that it can hold
    reader: str
    writer: str | None = None
    writes: tuple[LabelKind, ...] = ()  # the kinds that its writer takes, if not all of `labels`

    def detect(self, tree: "FileTree", choices: "ReadOptions") -> list["FormatCandidate"]:
        """Return each way in which this format could read the source."""
        candidates = list(resolve_name(self.reader)(tree, choices))
        tree.used.clear()  # a file that was only inspected has not been used
        return candidates

    def can_write(self, label: LabelKind) -> bool:
        return self.writer is not None and label in (self.writes or self.labels)

    def write(self, job: "WriteJob") -> None:
        assert self.writer
        resolve_name(self.writer)(job)


_CLASS, _BOXES, _MASK = LabelKind.CLASS, LabelKind.BOXES, LabelKind.MASK
_LABELS, _ROTATED, _INSTANCES = LabelKind.LABELS, LabelKind.ROTATED_BOXES, LabelKind.INSTANCES
_LINES, _TEXT, _VALUE = LabelKind.TEXT_LINES, LabelKind.TEXT, LabelKind.VALUE


def _built_in(title: str, labels: tuple[LabelKind, ...], reader: str, writer: str | None = None) -> Format:
    return Format(title, labels, f"{__name__}.{reader}:detect", writer and f"{__name__}.{writer}:write")


FORMATS: Registry[Format] = Registry(
    "format",
    {
        "folders": _built_in("Class folders", (_CLASS,), "folders", "folders"),
        "good-bad": _built_in("Good and bad pictures, or MVTec", (_CLASS,), "good_bad"),
        "images": _built_in("Images without labels", (), "images"),
        "list": _built_in("Text lists", (_CLASS, _LABELS, _MASK, _LINES, _TEXT), "lists", "lists"),
        "masks": _built_in("Images with masks", (_MASK, _INSTANCES), "masks"),
        "csv": replace(
            _built_in("CSV of labels", (_CLASS, _LABELS, _BOXES, _MASK, _TEXT), "csv.reader", "csv.class_columns"),
            writes=(_LABELS,),
        ),
        "voc": _built_in("Pascal VOC", (_BOXES, _INSTANCES, _MASK), "voc", "voc"),
        "coco": _built_in("COCO", (_BOXES, _ROTATED, _INSTANCES, _MASK, _LINES), "coco.reader", "coco.writer"),
        "yolo": _built_in("YOLO", (_BOXES, _ROTATED, _INSTANCES, _MASK), "yolo.reader", "yolo.writer"),
        "labelme": _built_in("labelme", (_CLASS, _LABELS, _BOXES, _ROTATED, _INSTANCES, _MASK, _LINES), "labelme"),
        "cvat": _built_in("CVAT XML", (_CLASS, _LABELS, _BOXES, _ROTATED, _INSTANCES), "cvat.reader", "cvat.writer"),
        "label-studio": _built_in(
            "Label Studio", (_CLASS, _LABELS, _BOXES, _ROTATED, _INSTANCES, _MASK, _LINES, _TEXT), "label_studio.reader"
        ),
        "dota": _built_in("DOTA", (_ROTATED,), "dota", "dota"),
        "kitti": _built_in("KITTI", (_BOXES,), "kitti"),
        "icdar": _built_in("ICDAR", (_LINES, _TEXT), "icdar"),
        "paddleocr": _built_in("PaddleOCR", (_LINES, _TEXT), "paddleocr"),
        "tfrecord": _built_in("TFRecord", (_CLASS, _BOXES, _MASK, _TEXT), "tfrecord", "tfrecord"),
        "numpy": _built_in("NumPy arrays", (_CLASS, _MASK, _TEXT, _VALUE), "npy"),
        "idx": _built_in("IDX", (_CLASS, _MASK, _TEXT, _VALUE), "idx"),
        "table": _built_in("Table", (_VALUE,), "table", "table"),
        "predictions": _built_in("Predictions as JSON", (), "predictions"),
    },
)
