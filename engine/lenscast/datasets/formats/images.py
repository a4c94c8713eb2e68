"""Images with no labels yet."""

from collections.abc import Iterator
from functools import partial

from lenscast.datasets.formats.folders import places
from lenscast.datasets.formats.names import folder_of
from lenscast.datasets.formats.reading import TASKS, Choices, Notes, Reading
from lenscast.datasets.formats.tree import Tree
from lenscast.datasets.records import Record


def readings(tree: Tree, choices: Choices) -> Iterator[Reading]:
    for task in TASKS if tree.images else ():
        if task != "regress":
            yield Reading("images", task, partial(_read, tree), 0.1 if task == "classify" else 0.05, fallback=True)


def _read(tree: Tree, notes: Notes) -> Iterator[Record]:
    found = places(tree.images)
    for path in tree.images:
        yield Record(tree.absolute(path), split=found[folder_of(path)][1])
