"""Reads the CSV files that `predict` and `watch` write. They hold a model's guesses, so they become proposals."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import compress
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from lenscast.core.errors import LenscastError
from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import name_of
from lenscast.core.images import ImageError
from lenscast.core.tables.table import Row
from lenscast.datasets.formats.csv.sheets import LabelSheet
from lenscast.datasets.parsing.merging import count_images, merge_entries
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes
from lenscast.datasets.parsing.resolve_paths import image_resolver
from lenscast.labels import masks
from lenscast.labels.class_names import normalise_class_name
from lenscast.labels.records import Record
from lenscast.runtime.decoders.regions import MAX_REGIONS, connected_components

Answer = dict[str, Any]

WEIGHT = 0.15  # above plain images, and below any real labels
_NAME = re.compile(r"(?i)predictions|objects|regions|lines")
_ABSOLUTE = re.compile(r"[/\\]|[A-Za-z]:")
_BOX = "x1", "y1", "x2", "y2"
_TASKS = (  # by a column that shows it; the first that fits
    *(("heat", "anomaly"), ("angle", "rotated-detect"), ("objects", "detect"), ("regions", "segment")),
    *(("area", "segment"), ("lines", "text-detect"), ("x1 label", "detect"), ("x1", "text-detect")),
    *(("labels", "multi-label"), ("label", "classify"), ("text", "text-recognize")),
)
WARNING = "A model's predictions were imported as proposals. They are no labels until they are accepted."
LEFT_OUT = "Predictions for pages of a file or frames of a video, left out"


def holds_predictions(sheet: LabelSheet) -> bool:
    """Whether Lenscast wrote the sheet, which may since have been renamed or saved by a spreadsheet."""
    headers, rows = set(sheet.headers), sheet.rows[:200]
    if sheet.headers[sheet.image] != "file":
        return False
    if headers >= {"time", "frame", "passes"}:
        return True
    written_so = _NAME.search(name_of(sheet.file)) or all(_ABSOLUTE.match(row.cells[sheet.image]) for row in rows)
    scores = [_Cells(sheet, row).number("score") for row in rows]
    scored = all(score is not None and 0 <= score <= 1 for score in scores) and not set(scores) <= {0, 1}
    counts = headers & {"objects", "regions", "lines"} and not headers & {"label", "class", "text"}
    sets = "labels" in headers and any(name.lower().startswith("score ") for name in sheet.table.columns)
    return bool(written_so and (scored or counts or sets or ("score" in headers and _NAME.match(name_of(sheet.file)))))


def detect_predictions(tree: FileTree, sheets: list[LabelSheet]) -> Iterator[FormatCandidate]:
    """Predictions for images that are elsewhere and cannot be found do not keep those at hand from being imported."""
    filled = [{name for row in each.rows[:1000] for name in compress(each.headers, row.cells)} for each in sheets]
    filled = [own - {"area"} if _holds_objects(each) else own for own, each in zip(filled, sheets, strict=True)]
    task = next((task for shown, task in _TASKS for columns in filled if set(shown.split()) <= columns), None)
    names = ([row.cells[each.image] for row in each.rows[:1000]] for each in sheets)
    found = (any(image_resolver(tree).find(own, each.file)) for own, each in zip(names, sheets, strict=True))
    if task and (any(found) or not tree.images):
        yield FormatCandidate("csv", task, partial(_read, tree, sheets), WEIGHT)


def _holds_objects(sheet: LabelSheet) -> bool:
    """An instance has an area, as a region has. Its row has no outline, so it is proposed as a box."""
    return "objects" in name_of(sheet.file).lower()


class _Cells:
    def __init__(self, sheet: LabelSheet, row: Row) -> None:
        self._row, self._cells = row, dict(zip(sheet.headers, row.cells, strict=False))
        self._names = sheet.table.columns
        if _holds_objects(sheet):
            self._cells.pop("area", None)

    def __contains__(self, header: str) -> bool:
        return header in self._cells

    def text(self, header: str) -> str:
        return self._cells.get(header, "")

    def names(self) -> Answer:
        """The label and the text, as far as there are any."""
        given = {"label": normalise_class_name(self.text("label")), "text": self.text("text")}
        return {key: value for key, value in given.items() if value}

    def number(self, header: str) -> float | None:
        """None for a cell that is blank or holds no number."""
        try:
            return self._row.shard.number(self.text(header), header)
        except ValueError:
            return None

    def scores(self) -> dict[str, float]:
        """From the columns that a multi-label model has for its labels."""
        columns = zip(self._names, self._cells, strict=False)
        return {name[6:]: self.number(header) or 0 for name, header in columns if name.lower().startswith("score ")}


def _read(tree: FileTree, sheets: list[LabelSheet], notes: ReadNotes) -> Iterator[Record]:
    rows: defaultdict[str, list[tuple[LabelSheet, _Cells]]] = defaultdict(list)
    for sheet in sheets:
        tree.mark_used(sheet.file)
        for row in sheet.rows:
            if (cells := _Cells(sheet, row)).text("page") or cells.text("frame"):
                notes.tally(LEFT_OUT, row.cells[sheet.image])
            else:
                rows[row.cells[sheet.image]].append((sheet, cells))
    part = sheets[0].part(tree, list(rows), list(rows.values()), None)
    if not count_images([part]):
        raise LenscastError(f"{tree.peek(sheets[0].file)} holds predictions for images that were not found.")
    notes.warnings.append(WARNING)
    listed = set(part.images)
    for image, _, own in merge_entries(tree, [part], notes, masks=set(tree.images)):
        record = Record(tree.absolute(image))
        if answer := _answer([cells for _, cells in own]) or _mask_answer(tree, own, record, notes):
            notes.answers[record.path] = answer
        yield record
    yield from (Record(tree.absolute(image)) for image in tree.images if image not in listed)


def _answer(rows: list[_Cells]) -> Answer | None:
    """From all the rows of one image. Regions are left to `_mask_answer`, since their rows hold only boxes."""
    whole = next((cells for cells in rows if "x1" not in cells), rows[0])
    if "heat" in whole:
        return {"score": whole.number("score"), "passes": whole.text("passes").lower() == "true"}
    if "labels" in whole:
        return {"labels": [name for name in whole.text("labels").split("; ") if name], "scores": whole.scores()}
    if any("regions" in cells or "area" in cells for cells in rows):
        return None
    if items := [item for cells in rows if (item := _instance(cells))]:
        return {"objects" if "label" in items[0] else "lines": items}
    if empty := [key for key in ("objects", "lines") if whole.number(key) == 0]:
        return {empty[0]: []}
    given = {} if "x1" in whole else whole.names()
    return given | {"score": whole.number("score")} if given else None


def _instance(cells: _Cells) -> Answer | None:
    if None in (box := [cells.number(edge) for edge in _BOX]):
        return None
    item: Answer = {"box": box, "score": cells.number("score")}
    item |= cells.names()
    while None not in (point := [cells.number(f"point{len(item.get('points', ())) + 1}{axis}") for axis in "xy"]):
        item.setdefault("points", []).append(point)
    corners = re.findall(r"(-?\d+\.?\d*) (-?\d+\.?\d*)", cells.text("polygon"))
    return item | {"polygon": np.array(corners, float).tolist()} if len(corners) > 2 else item


def _mask_answer(
    tree: FileTree, rows: list[tuple[LabelSheet, _Cells]], record: Record, notes: ReadNotes
) -> Answer | None:
    """The classes of a mask's numbers are those of the columns of areas. It also gives `record` its size."""
    if not (found := next(((sheet, cells.text("mask")) for sheet, cells in rows if cells.text("mask")), None)):
        return None
    sheet, written = found
    classes = [name[5:] for name in sheet.table.columns if name.lower().startswith("area ")]
    notes.list_classes(classes)
    try:
        mask = masks.stored_values(str(Path(tree.peek(sheet.file)).with_name(PureWindowsPath(written).name)))
    except ImageError:
        notes.tally("Predicted masks that cannot be read", written)
        return None
    record.height, record.width = mask.shape[:2]
    scores = {tuple(map(cells.number, _BOX)): cells.number("score") for _, cells in rows}
    regions: list[Answer] = [
        {"label": classes[each.label], "box": each.box(0, 0), "polygons": each.polygons(0, 0)}
        for each in connected_components(masks.codes(mask, "indices"), range(1, len(classes)), MAX_REGIONS)
    ]
    return {"regions": [region | {"score": scores.get(tuple(region["box"]))} for region in regions]}
