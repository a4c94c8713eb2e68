"""Formats that have a label file for each image."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from lenscast.core.file_tree import Tree, probes
from lenscast.core.filenames import UNLABELLED, folder_of, is_label_folder, split_of, stem_of, suffix_of
from lenscast.datasets.parsing.documents import Unreadable
from lenscast.datasets.parsing.merging import NO_IMAGE
from lenscast.datasets.parsing.reading import Notes
from lenscast.datasets.parsing.resolve_paths import Finder, affinity, finder
from lenscast.labels.records import Record

Test = Callable[[str], object]  # of a file's head


def label_files(tree: Tree, suffix: str, test: Test) -> list[str]:
    """All such files of the folders in which one passes; and if there are any, of those that hold only empty ones."""
    passed, blank = [], []
    for group in tree.documents:
        if suffix_of(group[0]) == suffix:
            if any(test(tree.head(path)) for path in probes(group, 60)):
                passed += group
            elif not any(tree.head(path).strip() for path in probes(group, 60)):
                blank += group
    return sorted(passed + blank) if passed else []


def empty_label_files(tree: Tree, files: list[str]) -> list[str]:
    """Return the files if all are empty, as when no image has an object. Only their names then show the format."""
    return [] if any(tree.head(file).strip() for file in probes(files, 60)) else files


def pair(tree: Tree, wanted: Mapping[str, str], among: Finder | None = None) -> dict[str, str]:
    """The label file of each image, given the name of the image that each label file wants."""
    return {image: files[0] for image, files in candidates(tree, wanted, among).items()}


def candidates(tree: Tree, wanted: Mapping[str, str], among: Finder | None = None) -> dict[str, list[str]]:
    """As `pair`, but all the files that want each image, the nearest first."""
    groups, found = defaultdict(list), defaultdict(list)
    for file in wanted:
        groups[folder_of(file)].append(file)
    for folder, files in groups.items():
        near = files[0] if tree.only else f"{folder}/".lstrip("/")
        for file, image in zip(files, (among or finder(tree)).find([wanted[f] for f in files], near), strict=True):
            if image:
                found[image].append(file)
    for image, files in found.items():
        if len(files) > 1:
            files.sort(key=partial(_suits, image=image), reverse=True)
    return dict(found)


def pair_by_name(tree: Tree, files: list[str], named_inside: Callable[[str], str | None]) -> dict[str, str]:
    """By the file's own name first, since the name inside it goes stale when both are renamed."""
    pairs = pair(tree, {file: stem_of(file) for file in files})
    used = set(pairs.values())
    inside = {file: name for file in files if file not in used and (name := named_inside(file))}
    return pair(tree, inside) | pairs


def paired_records(
    tree: Tree,
    notes: Notes,
    files: list[str],
    pairs: Mapping[str, str],
    test: Test,
    parse: Callable[[str, str], Record | None],
    splits: Mapping[str, str],
) -> Iterator[Record]:
    """`parse` takes the absolute paths of a label file and its image. The images around come without labels."""
    used = set(pairs.values())
    for file in files:
        if file not in used and test(tree.head(file)):
            notes.skip(tree.absolute(file), NO_IMAGE)
    folders = {folder_of(image) for image in (*pairs, *splits)}
    others = set(map(folder_of, tree.images)) - folders
    folders |= {folder for folder in others if not UNLABELLED.isdisjoint(folder.lower().split("/"))}
    ignored = {folder for folder in others - folders if not any(map(is_label_folder, folder.split("/")))}
    if left_out := [image for image in tree.images if folder_of(image) in ignored]:
        notes.tally("Images in folders where none has a label file, left out", left_out[0], len(left_out))
    for image in sorted({*pairs, *(image for image in tree.images if folder_of(image) in folders)} if pairs else ()):
        record: Record | None = Record(tree.absolute(image))
        if image not in pairs:
            notes.tally("Images with no label file, imported as not labelled", image)
        else:
            try:
                record = parse(tree.absolute(pairs[image]), tree.absolute(image))
            except Unreadable as error:
                notes.skip(error.path, error.reason)
                notes.tally("Images whose label file cannot be read, imported as not labelled", image)
        if record:
            record.split = splits.get(image) or split_of(folder_of(image)) or split_of(folder_of(pairs.get(image, "")))
            yield record


def _suits(file: str, image: str) -> tuple[int, ...]:
    return *affinity(f"{folder_of(file)}/", folder_of(image)), -len(file)
