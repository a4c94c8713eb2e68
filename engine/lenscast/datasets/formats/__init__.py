"""The formats that can be imported. Each looks at a source and says how it could read it."""

from lenscast.core.registry import Registry
from lenscast.datasets.parsing.reading import Format

FORMATS: Registry[Format] = Registry("format")
for _name in (
    *("folders", "images", "list", "masks", "csv", "voc", "coco", "yolo", "labelme", "icdar", "paddleocr"),
    *("tfrecord", "numpy", "idx", "table"),
):
    _module = {"list": "lists", "csv": "csv_labels", "numpy": "npy"}.get(_name, _name)
    FORMATS.add(_name, f"{__name__}.{_module}:readings")
