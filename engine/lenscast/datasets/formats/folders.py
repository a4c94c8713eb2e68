"""Class folders, as `CLASS/NAME` or `SPLIT/CLASS/NAME`. A `classes.txt` may give the order of the classes."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import folder_of, natural_key, safe_name
from lenscast.datasets.formats.write_job import WriteJob
from lenscast.datasets.parsing.class_lists import class_list
from lenscast.datasets.parsing.folder_names import IMAGE_FOLDERS, exact_split, split_of
from lenscast.datasets.parsing.list_files import listed_splits
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions
from lenscast.datasets.parsing.unpacking import encode_image
from lenscast.labels.masks import defect_mask
from lenscast.labels.records import Record

FolderTree = dict[str, "FolderTree"]  # the folders under a folder, as far as they lead to images
FolderLabels = dict[str, tuple[str | None, str | None]]  # a folder's class and split


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    found = folder_labels(tree.images)
    for folder in found:  # a class that a list names is a class, even if it is called 'test'
        above, _, name = folder.partition("/")
        if name and exact_split(above) and found[folder][0] != name and name in tree.once(_listed_classes):
            found[folder] = name, exact_split(above)
    if any(label for label, _ in found.values()):
        yield FormatCandidate("folders", "classify", partial(_read, tree, found), 0.3, fallback=True)


def has_classes(tree: FileTree) -> bool:
    return len({label for label, _ in folder_labels(tree.images).values() if label}) > 1


def folder_labels(images: list[str]) -> FolderLabels:
    """Return the class and the split that each folder of images stands for."""
    top: FolderTree = {}
    for folder in set(map(folder_of, images)) - {""}:
        branch = top
        for name in folder.split("/"):
            branch = branch.setdefault(name, {})
    return {folder.rstrip("/"): (label, split) for folder, label, split in _above_classes(top, "", None)}


def _above_classes(branch: FolderTree, path: str, split: str | None) -> Iterator[tuple[str, str | None, str | None]]:
    yield path, None, split
    # Beside 'car', a 'train' with no folders of its own is a class, and so is 'valid' beside 'invalid'.
    by_split = all(map(split_of, branch)) or any(exact_split(name) and branch[name] for name in branch)
    splits = {split_of(name) for name in branch if branch[name]} - {None}
    by_split |= len(splits) > 1 and 2 * len(splits) > len(branch)  # seg_train, seg_test and seg_pred
    for name, below in branch.items():
        wrapper = len(branch) == 1 and (name.lower() in IMAGE_FOLDERS or (below and not split))
        if by_split and below == {name: {}}:  # unpacked into a folder of its own name
            yield from _above_classes({}, f"{path}{name}/", split_of(name) or split)
            yield from _above_classes({}, f"{path}{name}/{name}/", split_of(name) or split)
        elif by_split or wrapper:
            yield from _above_classes(below, f"{path}{name}/", split_of(name) or split)
        else:
            yield from _within_class(below, f"{path}{name}/", name, split)


def _within_class(
    branch: FolderTree, path: str, label: str, split: str | None
) -> Iterator[tuple[str, str, str | None]]:
    yield path, label, split
    for name, below in branch.items():
        yield from _within_class(below, f"{path}{name}/", label, split or exact_split(name))


def _listed_classes(tree: FileTree) -> dict[str, str]:
    """Return the classes of the source's class list, keyed by their folder names."""
    return {safe_name(name): name for name in class_list(tree).names.values()}


def _read(tree: FileTree, found: FolderLabels, notes: ReadNotes) -> Iterator[Record]:
    listed = _listed_classes(tree)
    labels = sorted({label for label, _ in found.values() if label}, key=natural_key)
    if not listed.keys() >= set(labels):
        tree.used.discard(class_list(tree).file)  # it does not describe these folders
        notes.prefer_known(labels)
        listed = {label: notes.spelled(label) or label for label in labels}
    notes.classes = list(listed.values())
    splits = listed_splits(tree)
    for path in tree.images:
        label, split = found[folder_of(path)]
        if label is None:
            notes.tally("Images outside any class folder, imported without a label", path)
        yield Record(tree.absolute(path), label=label and listed[label], split=split or splits.get(path))


def write(job: WriteJob) -> None:
    for item in job.items():
        label = item.record.label
        job.save(f"{item.split}/{safe_name(label)}/{item.name}" if label else f"{item.split}/{item.name}", item.data)
        if label and (defects := defect_mask(item.record)) is not None:
            name = f"ground_truth/{item.split}/{safe_name(label)}/{item.stem}_mask.png"
            job.save(name, encode_image(defects * np.uint8(255)))
    job.save_classes()
