"""A spreadsheet with a column for each class, whose cells say yes or no. Roboflow's `_classes.csv` is one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from unicodedata import normalize

from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import name_of
from lenscast.core.tables.cells import MISSING
from lenscast.core.tables.table import Row
from lenscast.core.tables.writing import write_csv
from lenscast.datasets.formats.csv.sheets import IMAGE_HEADER, SPLIT_HEADER, LabelSheet
from lenscast.datasets.formats.folders import has_classes
from lenscast.datasets.formats.write_job import WriteJob
from lenscast.datasets.parsing.class_lists import JOINED_WARNING, join_classes
from lenscast.datasets.parsing.label_sets import TASK, LabelSet, label_set_records
from lenscast.datasets.parsing.merging import FileEntries, count_images
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions, coverage
from lenscast.labels.class_names import UNLABELLED, normalise_class_name
from lenscast.labels.records import Record

FILE = "_classes.csv"

_MARKS = {
    **dict.fromkeys(("true", "wahr", "vrai", "x", "yes", "y", "✓", "✔"), "1"),
    **dict.fromkeys(("false", "falsch", "faux", "no", "n"), "0"),
    **dict.fromkeys(MISSING, "?"),
    **dict.fromkeys(("", "-", "–", "—"), ""),
}
_NUMBER = re.compile(r"\+?(-?[01])(?:[.,]0*)?(?:e[-+]?0+)?")
_ONE_LABEL = re.compile(r"(label|class|category)(name|id|index)?s?|target|cls|y")
_MAX_UNREADABLE = 0.1  # of a class column's cells, which are then typing errors
_ONE_HOT_WEIGHT = 0.9  # of a reading as sets, where most images have one class and the others none


@dataclass(slots=True)
class _ClassColumns:
    sheet: LabelSheet
    names: dict[int, str]  # by column
    unread: list[str]  # the names of the other columns
    no: str  # '0'; '-1' in a sheet without zeros, since beside them it is 'not sure'; or '' where no is left blank

    @classmethod
    def of(cls, sheet: LabelSheet) -> "_ClassColumns":
        rows, names, unread = sheet.rows, {}, []
        cells = {at: [_mark(row.cells[at]) for row in rows] for at in sheet.columns(".*")}
        for at, own in cells.items():
            unreadable, marks = own.count(None), own.count("0") + own.count("1")
            mistyped = unreadable < marks and unreadable <= max(1, _MAX_UNREADABLE * len(own))
            if mistyped or not (unreadable or (not marks and "?" in own)):
                names[at] = normalise_class_name(sheet.table.columns[at])
            elif not (SPLIT_HEADER.fullmatch(sheet.headers[at]) or IMAGE_HEADER.fullmatch(sheet.headers[at])):
                unread.append(sheet.table.columns[at])
        used = {cell for at in names for cell in cells[at]}
        return cls(sheet, names, unread, next((mark for mark in ("0", "-1") if mark in used), ""))

    @property
    def classes(self) -> list[str]:
        return [name for name in self.names.values() if name.lower() not in UNLABELLED]

    def labels(self, row: Row) -> LabelSet:
        """None for a row with a cell that cannot be read, and for a blank one where the others spell out their no."""
        cells = {name: _mark(row.cells[at]) for at, name in self.names.items()}
        marked = [name for name, cell in cells.items() if cell == "1"]
        unsure = not {"1", "", self.no}.issuperset(cells.values())
        if unsure or (self.no and not any(cells.values())) or not UNLABELLED.isdisjoint(map(str.lower, marked)):
            return None
        return marked

    def entries(self, tree: FileTree) -> Iterator[FileEntries[LabelSet]]:
        """A sheet in which nothing has been filled in labels no image."""
        filled = any(row.cells[at] for row in self.sheet.rows for at in self.names)
        for split, rows in self.sheet.by_split().items():
            labels = [self.labels(row) if filled else None for row in rows]
            yield self.sheet.part(tree, [row.cells[self.sheet.image] for row in rows], labels, split, not filled)


@lru_cache(256)
def _mark(cell: str) -> str | None:
    """One of '1', '0', '-1', '?' and '', or None for any other content."""
    word = normalize("NFKC", cell).lower()
    return found[1] if (found := _NUMBER.fullmatch(word)) else _MARKS.get(word)


def detect_class_columns(tree: FileTree, sheets: Sequence[LabelSheet], choices: ReadOptions) -> list[FormatCandidate]:
    """Gives the readings as sets of labels and as one class each, or none if the sheets are of another kind."""
    found = list(map(_ClassColumns.of, sheets))
    marked = [each for each in found if each.names]
    # A sheet with no other column only lists images. One with a column of labels is read by that.
    if choices.target or not marked or any(each.unread and not each.names for each in found):
        return []
    asked = choices.task == TASK
    if not all(_are_classes(tree, each, asked) for each in marked):
        return []
    parts = [part for each in found for part in each.entries(tree)]
    sizes = [len(labels) for part in parts for labels in part.labels if labels is not None]
    several = max(sizes, default=0) > 1
    if not sizes or (any(each.unread for each in marked) and not (several or asked)):
        return []
    weight = 0.7 * coverage(tree, count_images([part for part in parts if not part.rank]))
    as_sets = several or max(len(each.classes) for each in marked) == 1
    sets_weight = 1 if as_sets else _ONE_HOT_WEIGHT
    read = partial(_read, tree, marked, parts)
    return [
        FormatCandidate("csv", TASK, read, weight * sets_weight, fallback=not as_sets and 0 not in sizes),
        FormatCandidate("csv", "classify", partial(_one_class_each, read), weight * (0.5 if as_sets else 1), as_sets),
    ]


def _are_classes(tree: FileTree, found: _ClassColumns, asked: bool) -> bool:
    """One column of 0 and 1 is a class of its own, unless several labels are asked for."""
    sheet = found.sheet
    if not sheet.table.has_header:
        return False
    if name_of(sheet.file) == FILE and not found.unread:
        return True
    if (column := sheet.label_column(None, found.names)) is not None and sheet.table.columns[column] in found.unread:
        return False
    named_label = any(_ONE_LABEL.fullmatch(sheet.headers[at]) for at in found.names)
    beside_folders = bool(found.unread) and has_classes(tree)
    return asked or (len(found.names) > 1 and not named_label and not beside_folders)


def _read(
    tree: FileTree, found: list[_ClassColumns], parts: list[FileEntries[LabelSet]], notes: ReadNotes
) -> Iterator[Record]:
    notes.prefer_known(name for each in found for name in each.classes)
    notes.list_classes(dict.fromkeys(notes.spelled(name) for each in found for name in each.classes))
    if unread := dict.fromkeys(name for each in found for name in each.unread):
        notes.warnings.append(f"Columns that hold more than yes and no were not read as labels: {', '.join(unread)}.")
    if lacking := [each.sheet.file for each in found if len(each.classes) < len(notes.classes)]:
        notes.warnings.append(f"{lacking[0]} lacks columns of another sheet. Its images are without those labels.")
    for each in found:
        for row in each.sheet.rows if each.no else ():
            if not all(_mark(row.cells[at]) for at in each.names) and each.labels(row) is not None:
                notes.tally("Rows with a blank among their marks, which was taken as no", row.cells[each.sheet.image])
    return label_set_records(tree, parts, notes)


def _one_class_each(read: "partial[Iterator[Record]]", notes: ReadNotes) -> Iterator[Record]:
    used: set[str | None] = set()
    for record in read(notes):
        if len(record.labels or ()) > 1:
            notes.tally(JOINED_WARNING, name_of(record.path))
        elif record.labels == []:
            notes.tally("Images that are listed without a label", name_of(record.path))
        record.label, record.labels = join_classes(record.labels or []) or None, None
        used.add(record.label)
        yield record
    notes.classes = [name for name in notes.classes if name in used]


def write(job: WriteJob) -> None:
    """Each split is a folder of images with its sheet. The cells of an image that is not labelled are blank."""
    rows = defaultdict(list)
    for item in job.items():
        job.save(f"{item.split}/{item.name}", item.data)
        labels = item.record.labels
        rows[item.split].append([item.name, *("" if labels is None else int(name in labels) for name in job.classes)])
    image_column = next(name for name in ("filename", "image", "path") if name not in job.classes)
    for split, own in rows.items():
        write_csv(job.folder / split / FILE, [image_column, *job.classes], own)
