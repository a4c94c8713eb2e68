"""Images with no labels yet."""

from collections.abc import Iterator
from functools import partial

from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import folder_of
from lenscast.datasets.formats.folders import folder_labels
from lenscast.datasets.parsing.coordinates import task_classes
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions
from lenscast.labels.records import Record
from lenscast.labels.task_spec import TASKS, first_task_with


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    for task in TASKS if tree.images else ():
        if task != "regress" and task == first_task_with(TASKS[task].label):
            yield FormatCandidate(
                "images", task, partial(_read, tree, task), 0.1 if task == "classify" else 0.05, fallback=True
            )


def _read(tree: FileTree, task: str, notes: ReadNotes) -> Iterator[Record]:
    notes.classes = task_classes(task, ["text"] if task == "text-detect" else [])
    found = folder_labels(tree.images)
    for path in tree.images:
        yield Record(tree.absolute(path), split=found[folder_of(path)][1])
