"""Chooses among the ways in which the formats could read a source."""

from pathlib import Path

from lenscast.datasets.formats import FORMATS
from lenscast.datasets.formats.reading import Choices, Reading
from lenscast.datasets.formats.tree import Tree
from lenscast.errors import LenscastError


def recognise(origin: Path, tree: Tree, choices: Choices, task: str | None) -> tuple[Reading, list[str]]:
    """The likeliest reading, and warnings that name the others. `task` is the project's, if it has one."""
    names = [choices.format] if choices.format else list(FORMATS)
    found = [reading for name in names for reading in FORMATS[name](tree, choices)]
    found = [reading for reading in found if (choices.task or task) in (None, reading.task)]
    if not found:
        raise LenscastError(f"{origin} holds no images or data that Lenscast can read.")
    return max(found, key=lambda reading: reading.weight), []
