"""Writes a model's answers to a folder: CSV files, masks, and each image with its answer drawn on it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from PIL import Image

from lenscast.core import storage
from lenscast.core.archives import Unpacked
from lenscast.core.image_pages import image_sources
from lenscast.core.images import read_image
from lenscast.core.intensity_range import Intensity
from lenscast.core.tables.writing import write_csv
from lenscast.runtime.decoders.answers import INSTANCE_KEYS, MAP_KEYS, Instance, instance_lists
from lenscast.runtime.drawing import Skeleton, draw_answer
from lenscast.runtime.metrics.marks import instance_mark

AnswerDict = dict[str, Any]

_IMAGE_SUFFIX = "predicted.jpg"
_SUFFIXES = f".{_IMAGE_SUFFIX}", *(f".{key}.png" for key in MAP_KEYS)


def write_answers(
    answers: Sequence[AnswerDict],
    folder: Path,
    classes: Sequence[str] = (),
    intensity: Intensity | None = None,
    skeleton: Skeleton = (),
) -> None:
    """`predictions.csv` has a row for each answer; `objects.csv` and its like have one for each instance."""
    folder.mkdir(parents=True, exist_ok=True)
    _write_rows(folder / "predictions.csv", [_row(answer, classes) for answer in answers])
    for key in INSTANCE_KEYS:
        if any(key in instance_lists(answer) for answer in answers):
            _write_rows(folder / f"{key}.csv", [row for answer in answers for row in _instance_rows(answer, key)])
    drawn = [(number, answer) for number, answer in enumerate(answers, 1) if "row" not in answer]
    with closing(Unpacked()) as unpacked:
        sources = image_sources((unpacked.place(answer["file"]), answer.get("page")) for _, answer in drawn)
        for (number, answer), source in zip(drawn, sources, strict=True):
            image = draw_answer(read_image(source, intensity), answer, classes, skeleton)
            image.save(folder / _name(answer, number, len(answers), _IMAGE_SUFFIX), quality=90)


class MaskWriter:
    """Saves each answer's mask or heat as a PNG, and puts its path there. The default folder is temporary."""

    def __init__(self, folder: Path | None, total: int) -> None:
        self._folder, self._total, self._done = folder, total, 0

    def save(self, answer: AnswerDict) -> AnswerDict:
        self._done += 1
        for key in filter(answer.__contains__, MAP_KEYS):
            self._folder = self._folder or storage.expiring_folder("masks")
            self._folder.mkdir(parents=True, exist_ok=True)
            path = self._folder.absolute() / _name(answer, self._done, self._total, f"{key}.png")
            Image.fromarray(answer[key]).save(path, compress_level=3)
            answer = answer | {key: str(path)}
        return answer


def is_prediction_output(file: Path, folder: Path | None) -> bool:
    """Tells whether an earlier prediction wrote the file to this folder."""
    ours = file.name.endswith(_SUFFIXES) and file.name.partition("-")[0].isdecimal()
    return ours and folder is not None and file.parent.resolve() == folder.resolve()


def _name(answer: AnswerDict, number: int, total: int, suffix: str) -> str:
    """The name differs from every source's, and between any two sources."""
    stem = Path(answer["file"]).stem.encode(errors="replace")[:200].decode(errors="ignore")
    return f"{number:0{len(str(total))}}-{stem}.{suffix}"


def _scalars(values: AnswerDict) -> AnswerDict:
    return {key: value for key, value in values.items() if not isinstance(value, dict | list)}


def _row(answer: AnswerDict, classes: Sequence[str]) -> AnswerDict:
    row = _scalars(answer) | {key: len(items) for key, items in instance_lists(answer).items()}
    if "objects" in answer:
        counts = dict.fromkeys(classes, 0) | Counter(item["label"] for item in answer["objects"] if "label" in item)
        row |= {f"count {name}": count for name, count in counts.items()}
    if isinstance(answer.get("labels"), list):
        row["labels"] = "; ".join(map(str, answer["labels"]))
        row |= {f"score {name}": score for name, score in answer.get("scores", {}).items()}
    if "reasons" in answer:
        row["reasons"] = "; ".join(answer["reasons"])
    return row | {f"area {name}": area for name, area in answer.get("areas", {}).items()}


def _instance_rows(answer: AnswerDict, key: str) -> Iterator[AnswerDict]:
    source = {name: answer[name] for name in ("file", "page") if name in answer}
    for item in instance_lists(answer).get(key, []):
        instance = Instance.from_dict(item)
        mark = instance_mark(instance)
        row = source | _scalars(item) | dict(zip(("x1", "y1", "x2", "y2"), mark.box, strict=True))
        for number, (x, y, *_) in enumerate(mark.points, 1):
            row |= {f"point {number} x": x, f"point {number} y": y}
            row |= {f"point {number} score": score for score in (instance.point_scores or [])[number - 1 : number]}
        if instance.polygon:
            row["polygon"] = " ".join(f"{value:g}" for value in mark.polygons[0])
        yield row


def _write_rows(path: Path, rows: Sequence[AnswerDict]) -> None:
    columns = list(dict.fromkeys(["file", *(key for row in rows for key in row)]))
    write_csv(path, columns, ([row.get(key) for key in columns] for row in rows))
