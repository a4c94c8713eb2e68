"""A table of numbers and categories, in one CSV file or many shards."""

from collections.abc import Iterator
from functools import partial

from lenscast.datasets.formats.names import split_of
from lenscast.datasets.formats.reading import ChoiceNeeded, Choices, Notes, Reading
from lenscast.datasets.formats.tree import Tree
from lenscast.datasets.records import Record
from lenscast.datasets.tables import Table
from lenscast.errors import LenscastError


def readings(tree: Tree, choices: Choices) -> Iterator[Reading]:
    if files := tree.ending(".csv", ".tsv"):
        yield Reading("table", "regress", partial(_read, tree, files, choices.target), 1 if choices.target else 0.08)


def _read(tree: Tree, files: list[str], target: str | None, notes: Notes) -> Iterator[Record]:
    table = Table(map(tree.absolute, files))
    types = {name: str if kind is str else float for name, kind in table.infer_types().items()}
    if not target:
        numbers = [name for name, kind in types.items() if kind is float]
        raise ChoiceNeeded(f"Say which column to predict, with --target: {', '.join(numbers)}.", "target", numbers)
    target = table.column(target)
    if types[target] is str:
        raise LenscastError(f"The column '{target}' holds text. The target of a table must be a number.")
    notes.details = {"target": target, "columns": {n: "text" if kind is str else "number" for n, kind in types.items()}}
    decode = table.decoder(types, dict.fromkeys(types))
    for file, shard in zip(files, table.shards, strict=True):
        path, split = tree.absolute(file), split_of(file)
        for row in table.cells(shard):
            values = decode(row)
            if values[target] is None:
                notes.skip(row.place, f"its '{target}' is blank")
            else:
                yield Record(path, row.number, split=split, values=values)
