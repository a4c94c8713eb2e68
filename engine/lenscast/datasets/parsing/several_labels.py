"""Lines that give an image several classes, as in `a.jpg 0 2` or `a.jpg dent;scratch`."""

import re

from lenscast.datasets.parsing.class_lists import ClassList
from lenscast.datasets.parsing.reading import Notes
from lenscast.labels.records import JOINER

JOINED = f"Images with several classes, joined as in a{JOINER}b (set loss.name to binary to learn each by itself)"
_DOUBTFUL = f"Labels that look like several classes, but were taken as one (write several as a{JOINER}b)"
_MARK = re.compile(r"\s*[,;|\t]\s*")


def classes_in(values: set[str], listed: ClassList, notes: Notes) -> dict[str, list[str]]:
    """The classes that each value names. It is split only into classes that also occur alone, or are listed."""
    names = set(listed.names.values())
    pieces = {value: _MARK.split(value) if _MARK.search(value) else value.split() for value in sorted(values)}
    alone = {value for value, parts in pieces.items() if len(parts) == 1}
    # Where no line has one label, the numbers may as well be columns, such as a class and a camera.
    known = alone | names | (set(map(str, listed.names)) if alone else set())
    numbered = bool(alone) and all(map(str.isdecimal, alone))
    found = {value: [value] for value in values}
    for value, parts in pieces.items():
        if len(parts) == 1 or value in names:
            continue
        if known.issuperset(parts) or (numbered and all(map(str.isdecimal, parts))):
            found[value] = parts
        elif all(map(str.isdecimal, parts)) or (_MARK.search(value) and not known.isdisjoint(parts)):
            notes.tally(_DOUBTFUL, value)
    return found


def joined(classes: list[str]) -> str:
    """In one order, whichever the line had."""
    return JOINER.join(sorted(set(classes)))
