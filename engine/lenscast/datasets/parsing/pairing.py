"""Pairs images with label files, for the formats that have a label file for each image."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial

from lenscast.core.file_tree import FileTree, evenly_spaced
from lenscast.core.filenames import folder_of, stem_of, suffix_of
from lenscast.datasets.parsing.documents import LabelFileError
from lenscast.datasets.parsing.folder_names import is_label_folder, split_of
from lenscast.datasets.parsing.merging import NO_IMAGE
from lenscast.datasets.parsing.reading import ReadNotes
from lenscast.datasets.parsing.resolve_paths import ImageResolver, affinity, image_resolver
from lenscast.labels.class_names import UNLABELLED
from lenscast.labels.records import Record

HeadTest = Callable[[str], object]  # of a file's head


def label_files(tree: FileTree, suffix: str, test: HeadTest) -> list[str]:
    """Return the files of each folder in which one passes `test`, and with them the folders of only empty files."""
    passed, blank = [], []
    for group in tree.documents:
        if suffix_of(group[0]) == suffix:
            if any(test(tree.head(path)) for path in evenly_spaced(group, 60)):
                passed += group
            elif not any(tree.head(path).strip() for path in evenly_spaced(group, 60)):
                blank += group
    return sorted(passed + blank) if passed else []


def empty_label_files(tree: FileTree, files: list[str]) -> list[str]:
    """Return the files if all are empty, as when no image has an object. Only their names then show the format."""
    return [] if any(tree.head(file).strip() for file in evenly_spaced(files, 60)) else files


def pair_files(tree: FileTree, wanted: Mapping[str, str], among: ImageResolver | None = None) -> dict[str, str]:
    """Return the label file of each image. `wanted` maps each label file to the name of its image."""
    return {image: files[0] for image, files in files_by_image(tree, wanted, among).items()}


def files_by_image(
    tree: FileTree, wanted: Mapping[str, str], among: ImageResolver | None = None
) -> dict[str, list[str]]:
    """Return all the label files that refer to each image, the nearest first."""
    groups, found = defaultdict(list), defaultdict(list)
    for file in wanted:
        groups[folder_of(file)].append(file)
    for folder, files in groups.items():
        near = files[0] if tree.only else f"{folder}/".lstrip("/")
        for file, image in zip(
            files, (among or image_resolver(tree)).find([wanted[f] for f in files], near), strict=True
        ):
            if image:
                found[image].append(file)
    for image, files in found.items():
        if len(files) > 1:
            files.sort(key=partial(_match_score, image=image), reverse=True)
    return dict(found)


def pair_by_name(tree: FileTree, files: list[str], named_inside: Callable[[str], str | None]) -> dict[str, str]:
    """Pair by file name first, since the image name inside a label file is stale once both are renamed."""
    pairs = pair_files(tree, {file: stem_of(file) for file in files})
    used = set(pairs.values())
    inside = {file: name for file in files if file not in used and (name := named_inside(file))}
    return pair_files(tree, inside) | pairs


def paired_records(
    tree: FileTree,
    notes: ReadNotes,
    files: list[str],
    pairs: Mapping[str, str],
    test: HeadTest,
    parse: Callable[[str, str], Record | None],
    splits: Mapping[str, str],
) -> Iterator[Record]:
    """Yield a record for each image, labelled or not.

    `parse` takes the absolute paths of a label file and its image.
    """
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
            except LabelFileError as error:
                notes.skip(error.path, error.reason)
                notes.tally("Images whose label file cannot be read, imported as not labelled", image)
        if record:
            record.split = splits.get(image) or split_of(folder_of(image)) or split_of(folder_of(pairs.get(image, "")))
            yield record


def _match_score(file: str, image: str) -> tuple[int, ...]:
    return *affinity(f"{folder_of(file)}/", folder_of(image)), -len(file)
