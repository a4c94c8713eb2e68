"""Writes a model's answers to a folder: CSV files, masks, and each picture with its answer on it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from PIL import Image

from lenscast.core import storage
from lenscast.core.archives import Unpacked
from lenscast.core.images import Intensity, each_picture, read_image
from lenscast.core.tables.writing import write_csv
from lenscast.runtime.drawing import draw_answer
from lenscast.runtime.metrics.marks import marks_of

Answer = dict[str, Any]

_PICTURE, _MASK = "predicted.jpg", "mask.png"
_PARTS = "objects", "regions", "lines"


def write_answers(
    answers: Sequence[Answer], folder: Path, classes: Sequence[str] = (), intensity: Intensity | None = None
) -> None:
    """`predictions.csv` has a row for each answer; `objects.csv` and its like have one for each thing found."""
    folder.mkdir(parents=True, exist_ok=True)
    _write_rows(folder / "predictions.csv", [_row(answer, classes) for answer in answers])
    for key in _PARTS:
        if any(key in answer for answer in answers):
            _write_rows(folder / f"{key}.csv", [row for answer in answers for row in _part_rows(answer, key)])
    drawn = [(number, answer) for number, answer in enumerate(answers, 1) if "row" not in answer]
    with closing(Unpacked()) as unpacked:
        sources = each_picture((unpacked.place(answer["file"]), answer.get("page")) for _, answer in drawn)
        for (number, answer), source in zip(drawn, sources, strict=True):
            picture = draw_answer(read_image(source, intensity), answer, classes)
            picture.save(folder / _name(answer, number, len(answers), _PICTURE), quality=90)


class MaskFiles:
    """Puts a PNG's path in the place of each answer's mask. Without a folder, they go to a new one that expires."""

    def __init__(self, folder: Path | None, total: int) -> None:
        self._folder, self._total, self._done = folder, total, 0

    def stored(self, answer: Answer) -> Answer:
        self._done += 1
        if "mask" not in answer:
            return answer
        self._folder = self._folder or storage.expiring_folder("masks")
        self._folder.mkdir(parents=True, exist_ok=True)
        path = self._folder.absolute() / _name(answer, self._done, self._total, _MASK)
        Image.fromarray(answer["mask"]).save(path, compress_level=3)
        return answer | {"mask": str(path)}


def is_written(file: Path, folder: Path | None) -> bool:
    """Whether an earlier prediction wrote it to this folder."""
    ours = file.name.endswith((f".{_PICTURE}", f".{_MASK}")) and file.name.partition("-")[0].isdecimal()
    return ours and folder is not None and file.parent.resolve() == folder.resolve()


def _name(answer: Answer, number: int, total: int, ending: str) -> str:
    """Never a source's, nor the same for two sources."""
    stem = Path(answer["file"]).stem.encode(errors="replace")[:200].decode(errors="ignore")
    return f"{number:0{len(str(total))}}-{stem}.{ending}"


def _plain(values: Answer) -> Answer:
    return {key: value for key, value in values.items() if not isinstance(value, dict | list)}


def _row(answer: Answer, classes: Sequence[str]) -> Answer:
    row = _plain(answer) | {key: len(answer[key]) for key in _PARTS if key in answer}
    if "objects" in answer:
        counts = dict.fromkeys(classes, 0) | Counter(item["label"] for item in answer["objects"] if "label" in item)
        row |= {f"count {name}": count for name, count in counts.items()}
    if "reasons" in answer:
        row["reasons"] = "; ".join(answer["reasons"])
    return row | {f"area {name}": area for name, area in answer.get("areas", {}).items()}


def _part_rows(answer: Answer, key: str) -> Iterator[Answer]:
    items, source = answer.get(key, []), {name: answer[name] for name in ("file", "page") if name in answer}
    for item, mark in zip(items, marks_of({key: items}), strict=True):
        row = source | _plain(item) | dict(zip(("x1", "y1", "x2", "y2"), mark.box, strict=True))
        for number, (x, y) in enumerate(mark.points, 1):
            row |= {f"point {number} x": x, f"point {number} y": y}
        if "polygon" in item:
            row["polygon"] = " ".join(f"{value:g}" for value in mark.polygons[0])
        yield row


def _write_rows(path: Path, rows: Sequence[Answer]) -> None:
    columns = list(dict.fromkeys(["file", *(key for row in rows for key in row)]))
    write_csv(path, columns, ([row.get(key) for key in columns] for row in rows))
