"""A table of numbers and categories, in one CSV file or many shards."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from lenscast.datasets.formats.names import name_of, split_of
from lenscast.datasets.formats.reading import ChoiceNeeded, Choices, Notes, Reading
from lenscast.datasets.formats.tree import Tree
from lenscast.datasets.records import Record
from lenscast.datasets.tables import Table
from lenscast.errors import LenscastError

_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
_FAULTY = 0.05  # with more than this share of rows unreadable, the rest would not stand for the table


def readings(tree: Tree, choices: Choices) -> Iterator[Reading]:
    files = [path for path in tree.ending(".csv", ".tsv", ".gz") if path.lower().endswith(_SUFFIXES)]
    if not files and (choices.target or choices.format):
        files = [tree.only] if tree.only else tree.ending(".txt", ".data", ".dat")
    if files:
        weight = 0.4 if choices.target else 0.08
        yield Reading("table", "regress", partial(_read, tree, files, choices.target), weight, fallback=True)


def _shards(tree: Tree, files: list[str], target: str | None, notes: Notes) -> list[str]:
    """The files of the table: of those with the target, the widest ones with the same columns."""
    groups = defaultdict(list)
    for file in files:
        if len(files) == 1 or tree.head(file).strip():
            groups[frozenset(name.casefold() for name in Table(tree.absolute(file)).columns)].append(file)
    if not groups:
        raise LenscastError(f"{tree.absolute(files[0])} is empty.")
    wanted = (target or "").strip().casefold()
    best = max(groups, key=lambda names: (wanted in names, len(names) > 2, len(groups[names]), len(names)))
    for file in files:
        if file not in groups[best]:
            notes.skip(tree.absolute(file), f"its columns are not those of {name_of(groups[best][0])}")
    return groups[best]


def _read(tree: Tree, files: list[str], target: str | None, notes: Notes) -> Iterator[Record]:
    files = _shards(tree, files, target, notes)
    table = Table(map(tree.absolute, files))
    types: dict[str, type] = {name: str if kind is str else float for name, kind in table.infer_types().items()}
    numbers = [name for name, kind in types.items() if kind is float]
    if not numbers:
        raise LenscastError(f"{tree.absolute(files[0])} has no column of numbers to predict, and names no images.")
    if not target:
        raise ChoiceNeeded(f"Say which column to predict, with --target: {', '.join(numbers)}.", "target", numbers)
    target = table.column(target)
    if target not in numbers:
        message = f"The column '{target}' holds text, and a table's target is a number: {', '.join(numbers)}."
        raise ChoiceNeeded(message, "target", numbers)
    notes.details = {"target": target, "columns": {name: "number" if name in numbers else "text" for name in types}}
    decode = table.decoder(types, dict.fromkeys(types))
    count, faults = 0, []
    for file, shard in zip(files, table.shards, strict=True):
        path, split = tree.absolute(file), split_of(file)
        for row in table.cells(shard):
            count += 1
            try:
                values = decode(row)
            except LenscastError as error:
                faults.append(error)
                notes.skip(row.place, str(error).removeprefix(f"{row.place}, ").rstrip("."))
                continue
            if values[target] is None:
                notes.skip(row.place, f"its '{target}' is blank")
            else:
                yield Record(path, row.number, split=split, values=dict(values))
    if len(faults) > max(1, _FAULTY * count):
        raise LenscastError(f"{len(faults):,} of {count:,} rows cannot be read. The first is {faults[0]}")
