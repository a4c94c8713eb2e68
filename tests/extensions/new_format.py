"""A format: each picture has its class in a file beside it, as `a.jpg.tag`."""

from functools import partial

from lenscast.datasets.formats import FORMATS, Format
from lenscast.datasets.parsing.documents import numbered_lines
from lenscast.datasets.parsing.reading import FormatCandidate, coverage
from lenscast.labels.records import Record
from lenscast.labels.task_spec import LabelKind


def detect(tree, choices):
    """Each way in which it could read the source, with the strength of the evidence."""
    tagged = {path.removesuffix(".tag") for path in tree.paths if path.endswith(".tag")}.intersection(tree.images)
    if tagged:
        yield FormatCandidate("tags", "classify", partial(read, tree, tagged), 0.9 * coverage(tree, len(tagged)))


def read(tree, tagged, notes):
    for image in tree.images:
        lines = [line for _, line in numbered_lines(tree.absolute(f"{image}.tag")) if line] if image in tagged else []
        yield Record(tree.absolute(image), label=notes.spelled(lines[0]) if lines else None)


FORMATS.add("tags", Format("Tag files", (LabelKind.CLASS,), reader=f"{__name__}:detect"))
