"""Files that name the classes: `classes.txt`, `obj.names`, `synsets.txt`, `labelmap.txt` and their kin."""

import re
from dataclasses import dataclass, field

from lenscast.datasets import limits
from lenscast.datasets.formats.documents import numbered_lines
from lenscast.datasets.formats.names import common_start, name_of
from lenscast.datasets.formats.reading import Notes
from lenscast.datasets.formats.tree import Tree
from lenscast.images import SUFFIX

_FILE = re.compile(
    r".*\.(names|labels)|_?(classes|class[-_ ]?(names|list|dict)|labels|label[-_ ]?(list|map|names)|synsets.*|names"
    r"|categories|predefined_classes)\.(txt|csv)",
    re.IGNORECASE,
)
_COLOURED = re.compile(r"(.*?\S) *[:,;\t]\s*(\d{1,3})[,; \t]+(\d{1,3})[,; \t]+(\d{1,3})(:.*)?")
_NUMBERED = re.compile(r"(\d{1,6})(?:\s*[:,;]\s*|\s+)(.+)")
_NUMBER_LAST = re.compile(r"(.*?\S) *[:,;\t]\s*(\d{1,6})")


@dataclass(slots=True)
class ClassList:
    file: str = ""
    names: dict[int, str] = field(default_factory=dict)  # by the number that labels use
    colours: dict[int, str] = field(default_factory=dict)  # by 0xRRGGBB


def class_list(tree: Tree, near: str = "") -> ClassList:
    """The list that is nearest to a label file; empty if there is none."""
    files = tree.once(_files)
    if not files:
        return ClassList()
    file = max(files, key=lambda file: (common_start(file.split("/")[:-1], near.split("/")), -file.count("/")))
    lines = [line for _, line in numbered_lines(tree.absolute(file), limits.SETTINGS_BYTES)]
    entries = [line for line in lines if not line.startswith("# ")]
    coloured = [found for line in entries if (found := _COLOURED.fullmatch(line))]
    if coloured and len(coloured) >= len(entries) - 1:  # all but a header
        colours = {int(row[2]) << 16 | int(row[3]) << 8 | int(row[4]): _unquoted(row[1]) for row in coloured}
        return ClassList(file, dict(enumerate(_unquoted(row[1]) for row in coloured)), colours)
    for rows in (entries, entries[1:]) if file.lower().endswith(".csv") else (entries,):
        for pattern, index, name in ((_NUMBERED, 1, 2), (_NUMBER_LAST, 2, 1)):
            pairs = [found for line in rows if (found := pattern.fullmatch(line))]
            names = {int(found[index]): _unquoted(found[name]) for found in pairs}
            if len(names) == len(rows) > 1 and min(names) < 2 and max(names) <= 3 * len(names):
                return ClassList(file, dict(sorted(names.items())))
    return ClassList(file, dict(enumerate(line for line in lines if line != "__ignore__")))


def named(labels: set[str], listed: ClassList, notes: Notes) -> dict[str, str]:
    """The class of each label, where the labels are numbers that the list explains. Sets the order of the classes."""
    names = listed.names
    if not names:
        return {}
    if not all(label.isdecimal() and len(label) < 9 for label in labels) or labels <= {*names.values()} - _own(names):
        if labels & set(names.values()):
            notes.list_classes(names.values())
        return {}
    numbers = set(map(int, labels))
    for start in (0, 1):
        if all(number - start in names for number in numbers):
            notes.list_classes(names.values())
            return {label: names[int(label) - start] for label in labels}
    notes.warnings.append(f"{listed.file} has no name for class {max(numbers)}, so the classes are called by number.")
    return {}


def _unquoted(name: str) -> str:
    """Only a name that is quoted whole loses its quotes: 12" is a size."""
    return name[1:-1].replace('""', '"') if len(name) > 1 and name[0] == name[-1] == '"' else name


def _own(names: dict[int, str]) -> set[str]:
    """Names that are numbers within the list's own range, which a label is more likely to be an index into."""
    return {name for name in names.values() if name.isdecimal() and len(name) < 9 and int(name) in names}


def _files(tree: Tree) -> list[str]:
    paths = tree.beside("") if tree.only else tree.ending(".txt", ".csv", ".names", ".labels")
    return [path for path in paths if _FILE.fullmatch(name_of(path)) and not SUFFIX.search(tree.head(path))]
