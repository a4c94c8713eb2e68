"""The formats of data sets, by the names that people know."""

_TITLES = {
    "folders": "Class folders",
    "images": "Images without labels",
    "list": "Text lists",
    "masks": "Images with masks",
    "csv": "CSV of labels",
    "voc": "Pascal VOC",
    "labelme": "labelme",
    "paddleocr": "PaddleOCR",
    "tfrecord": "TFRecord",
    "numpy": "NumPy arrays",
    "table": "Table",
}


def format_title(format: str) -> str:
    return _TITLES.get(format, format.upper())
