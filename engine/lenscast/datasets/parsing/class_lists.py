"""Reads the files that name the classes, such as `classes.txt`, and resolves labels to class names with them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from lenscast.core import limits
from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import common_prefix_length, folder_of, name_of
from lenscast.core.images import SUFFIX
from lenscast.datasets.parsing.documents import MALFORMED, LabelFileError, numbered_lines
from lenscast.datasets.parsing.folder_names import parallel_key
from lenscast.datasets.parsing.reading import ReadNotes
from lenscast.datasets.parsing.resolve_paths import image_resolver
from lenscast.labels.class_names import JOINER

_CLASS_LIST_NAME = re.compile(
    r".*\.(names|labels)|_?(classes|class[-_ ]?(names|list|dict)|labels|label[-_ ]?(list|map|names)|synsets.*|names"
    r"|categories|predefined_classes)\.(txt|csv)",
    re.IGNORECASE,
)
_MAY_LIST_IMAGES = re.compile(r"^_?(label|names)|\.(labels|csv)$", re.IGNORECASE)
_COLOURED = re.compile(r"(.*?\S) *[:,;\t]\s*(\d{1,3})[,; \t]+(\d{1,3})[,; \t]+(\d{1,3})(:.*)?")
_NUMBERED = re.compile(r"(\d{1,6})(?:\s*[:,;]\s*|\s+)(.+)")
_BOX = re.compile(r"\d+(\s+[\d.]+){4}")  # the labels of an image called names.jpg
_NUMBER_LAST = re.compile(r"(.*?\S) *[:,;\t]\s*(\d{1,6})")
JOINED_WARNING = (
    f"Images with several classes, joined as in a{JOINER}b (give --task multi-label to learn each by itself)"
)
_NOT_SPLIT_WARNING = "Labels that look like several classes, but were taken as one (give --task multi-label if so)"
_LABEL_SEPARATOR = re.compile(r"\s*[,;|\t]\s*")


@dataclass(slots=True)
class ClassList:
    file: str = ""
    names: dict[int, str] = field(default_factory=dict)  # by the number that labels use
    colours: dict[int, str] = field(default_factory=dict)  # by 0xRRGGBB


class ClassLists:
    """Finds the class list that applies to a label file, and parses each list once."""

    def __init__(self, tree: FileTree, parsed: Sequence[ClassList] = ()) -> None:
        """`parsed` are lists in a format's own syntax. They are preferred to others that are as near."""
        self.tree, self.files = tree, [*(listed.file for listed in parsed), *class_list_files(tree)]
        self._by_skeleton = defaultdict(list)
        for file in self.files:
            self._by_skeleton[parallel_key(folder_of(file))].append(file)
        self._nearest: dict[str, list[str]] = {}
        self._read = {listed.file: listed for listed in parsed}

    def nearest(self, folder: str) -> list[str]:
        """Return the closest lists, preferring the folder's own, a parallel folder's and a parent's."""
        if folder not in self._nearest:
            own = parallel_key(folder)
            above = (self._by_skeleton.get(own[:depth]) for depth in range(len(own), -1, -1))
            ranks = {
                file: (common_prefix_length(file.split("/")[:-1], folder.split("/")), -file.count("/"))
                for file in next(filter(None, above), self.files)
            }
            best = max(ranks.values(), default=None)
            self._nearest[folder] = [file for file, rank in ranks.items() if rank == best]
        return self._nearest[folder]

    def read(self, file: str) -> ClassList:
        if file not in self._read:
            self._read[file] = _read(self.tree, file)
        return self._read[file]

    def near(self, file: str) -> ClassList:
        """Return the list that is nearest to a label file, or an empty one."""
        if not (nearest := self.nearest(folder_of(file))):
            return ClassList()
        self.tree.mark_used(nearest[0])
        return self.read(nearest[0])


def class_list(tree: FileTree, near: str = "") -> ClassList:
    """Return the class list that is nearest to a label file, or an empty one."""
    return tree.once(ClassLists).near(near)


def unambiguous_class_list(tree: FileTree, near: str) -> ClassList:
    """Return the nearest list for numeric labels. It is an error if equally near lists disagree."""
    lists, first = tree.once(ClassLists), class_list(tree, near)
    for file in lists.nearest(folder_of(near)):
        names = lists.read(file).names
        differ = any(first.names.get(number, name) != name for number, name in names.items())
        if differ and folder_of(file) != folder_of(first.file):
            reason = f"{first.file} and {file} number the classes differently. Copy the right one into its folder"
            raise LabelFileError(tree.absolute(near), reason)
    return first


def listed_classes(tree: FileTree, files: Iterable[str]) -> list[str]:
    """Return the classes of every list that is nearest to one of the label files."""
    lists = [class_list(tree, file) for file in {folder_of(file): file for file in files}.values()]
    return list(dict.fromkeys(name for listed in lists for name in listed.names.values()))


def matching_classes(
    tree: FileTree, files: Iterable[str], labels_in: Callable[[str], set[str]], notes: ReadNotes
) -> tuple[list[str], Callable[[str, str], str]]:
    """Return the classes of the nearest lists, and a function that gives the class of a file's label.

    A list that has none of its files' labels, such as the one that comes with labelImg, either numbers them or is not
    used. Files are only read until a label is found in the list.
    """
    groups = defaultdict(list)
    classes: list[str] = []
    for file in files:
        groups[class_list(tree, file).file].append(file)
    numbered: dict[str, dict[str, str]] = {}  # by label file
    for group in groups.values():
        listed, labels = class_list(tree, group[0]), set()
        known = {name.casefold() for name in listed.names.values()}
        for file in group if known else ():
            with suppress(LabelFileError, *MALFORMED):
                labels |= (own := labels_in(file))
                if not known.isdisjoint(map(str.casefold, own)):
                    break
        else:
            if labels and not (names := names_by_index(tree, labels, listed, notes)):
                continue
            numbered |= dict.fromkeys(group, names) if labels else {}
        classes += listed.names.values()
    return list(dict.fromkeys(classes)), lambda file, label: numbered.get(file, {}).get(label, label)


def _read(tree: FileTree, file: str) -> ClassList:
    lines = [line for _, line in numbered_lines(tree.peek(file), limits.SETTINGS_BYTES)]
    entries = [line for line in lines if not line.startswith("# ")]
    coloured = [found for line in entries if (found := _COLOURED.fullmatch(line))]
    if coloured and len(coloured) >= len(entries) - 1:  # all but a header
        colours = {int(row[2]) << 16 | int(row[3]) << 8 | int(row[4]): _unquote(row[1]) for row in coloured}
        return ClassList(file, dict(enumerate(_unquote(row[1]) for row in coloured)), colours)
    for rows in (entries, entries[1:]) if file.lower().endswith(".csv") else (entries,):
        for pattern, index, name in ((_NUMBERED, 1, 2), (_NUMBER_LAST, 2, 1)):
            pairs = [found for line in rows if (found := pattern.fullmatch(line))]
            names = {int(found[index]): _unquote(found[name]) for found in pairs}
            if len(names) == len(rows) > 1 and min(names) < 2 and max(names) <= 3 * len(names):
                return ClassList(file, dict(sorted(names.items())))
    return ClassList(file, dict(enumerate(line for line in lines if line != "__ignore__")))


def names_by_index(tree: FileTree, labels: set[str], listed: ClassList, notes: ReadNotes) -> dict[str, str]:
    """Map numeric labels to the list's class names, and add the list's classes to `notes`."""
    names = listed.names
    if not names:
        return {}
    if not all(label.isdecimal() and len(label) < 9 for label in labels) or labels <= {
        *names.values()
    } - _index_like_names(names):
        if labels & set(names.values()):
            notes.list_classes(dict.fromkeys([*notes.classes, *names.values()]))
        else:
            tree.used.discard(listed.file)
        return {}
    numbers = set(map(int, labels))
    for start in (0, 1):
        if all(number - start in names for number in numbers):
            notes.list_classes(dict.fromkeys([*notes.classes, *names.values()]))
            return {label: names[int(label) - start] for label in labels}
    notes.warnings.append(f"{listed.file} has no name for class {max(numbers)}, so the classes are called by number.")
    return {}


def _unquote(name: str) -> str:
    """Remove the quotes around a name. A single one stays, as in 12" for inches."""
    return name[1:-1].replace('""', '"') if len(name) > 1 and name[0] == name[-1] == '"' else name


def _index_like_names(names: dict[int, str]) -> set[str]:
    """Return the names that are also valid indices. Such a label is more likely to be an index."""
    return {name for name in names.values() if name.isdecimal() and len(name) < 9 and int(name) in names}


def class_list_files(tree: FileTree) -> list[str]:
    paths = tree.files_in("") if tree.only else tree.with_suffixes(".txt", ".csv", ".names", ".labels")
    return [path for path in paths if is_class_list(tree, path)]


def is_class_list(tree: FileTree, path: str) -> bool:
    """Tell a list of classes from the labels of images, which may have the same file name."""
    if not _CLASS_LIST_NAME.fullmatch(name_of(path)) or not (head := tree.head(path)).strip() or _BOX.match(head):
        return False
    lines = [line.strip() for line in head.split("\n") if line.strip()]
    suffixes = [found for line in lines if (found := SUFFIX.search(line))]
    if not suffixes:
        return True
    # A class may be called 'x.jpg', so the suffix alone does not make the line an image's.
    images = image_resolver(tree).find([found.string[: found.end()].lstrip("\"'") for found in suffixes], path)
    if _MAY_LIST_IMAGES.search(name_of(path)):
        return not any(images) and 2 * len(suffixes) < len(lines)
    labelled = [image for image, found in zip(images, suffixes, strict=True) if image and found.string[found.end() :]]
    return 2 * len(labelled) <= len(lines)


def split_multi_labels(values: set[str], listed: ClassList, notes: ReadNotes) -> dict[str, list[str]]:
    """Split values such as `dent;scratch` into classes, if each part also occurs alone or is listed."""
    names = set(listed.names.values())
    pieces = {
        value: _LABEL_SEPARATOR.split(value) if _LABEL_SEPARATOR.search(value) else value.split()
        for value in sorted(values)
    }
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
        elif all(map(str.isdecimal, parts)) or (_LABEL_SEPARATOR.search(value) and not known.isdisjoint(parts)):
            notes.tally(_NOT_SPLIT_WARNING, value)
    return found


def join_classes(classes: list[str]) -> str:
    """Join several classes into one label, in sorted order."""
    return JOINER.join(sorted(set(classes)))


def resolve_classes(tree: FileTree, labels: Iterable[tuple[str, str]], notes: ReadNotes) -> dict[tuple[str, str], str]:
    """Return the class of each (file, label), using the class list that is nearest to the file."""
    # pandas writes class numbers as 1.0 once their column has a blank.
    resolved = {(file, label): re.sub(r"^(\d+)[.,]0+$", r"\1", label) for file, label in labels}
    groups = defaultdict(list)
    for key in resolved:
        groups[class_list(tree, key[0]).file].append(key)
    given: dict[tuple[str, str], str | None] = {}
    for keys in groups.values():
        names = names_by_index(tree, {resolved[key] for key in keys}, class_list(tree, keys[0][0]), notes)
        given |= {key: names.get(resolved[key]) for key in keys}
    return {key: given[key] or notes.spelled(label) for key, label in resolved.items()}
