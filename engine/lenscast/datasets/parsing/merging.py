"""Merges label files that each cover many images, such as one for each split and another for all."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import folder_of
from lenscast.datasets.parsing.folder_names import split_of
from lenscast.datasets.parsing.reading import ReadNotes
from lenscast.datasets.parsing.resolve_paths import image_resolver
from lenscast.labels.records import SPLITS

T = TypeVar("T")
U = TypeVar("U")

NO_IMAGE = "its image was not found"
UNLISTED = "Images that no label file names, left out"


@dataclass(slots=True)
class FileEntries(Generic[T]):
    """The entries of one label file: each name, the image that it resolves to, and its labels."""

    file: str
    names: Sequence[str]
    images: Sequence[str | None]
    labels: Sequence[T]
    rank: int = 0  # where files cover the same images, the lowest is read
    split: str | None = None
    companion: str | None = None  # the file with the labels, if `file` only names the images

    def with_labels(self, labels: Sequence[U]) -> "FileEntries[U]":
        return FileEntries(self.file, self.names, self.images, labels, self.rank, self.split, self.companion)


def resolve_entries(
    tree: FileTree, file: str, names: Sequence[str], labels: Sequence[T], rank: int = 0, split: str | None = None
) -> FileEntries[T]:
    return FileEntries(file, names, image_resolver(tree).find(names, file), labels, rank, split or split_of(file))


def count_images(parts: Iterable[FileEntries[T]]) -> int:
    return len({image for each in parts for image in each.images} - {None})


def join_by_class(
    parts: Sequence[FileEntries[T]], classes: Callable[[T], set[str]], join: Callable[[T, T], T]
) -> list[FileEntries[T]]:
    """Where each class was labelled in a file of its own, give an image's first entry the objects of the others."""
    first: dict[str, tuple[list[T], int, set[str]]] = {}  # by image: where its labels are, and their files' classes
    joined = []
    for each in sorted(parts, key=_precedence):
        used, names, images = set().union(*map(classes, each.labels)), [], []
        labels: list[T] = []
        for name, image, own in zip(each.names, each.images, each.labels, strict=True):
            if image in first:
                earlier, index, taken = first[image]
                if used and taken and used.isdisjoint(taken):
                    earlier[index] = join(earlier[index], own)
                    first[image] = earlier, index, taken | used
                    continue
            elif image:
                first[image] = labels, len(labels), used
            names.append(name)
            images.append(image)
            labels.append(own)
        joined.append(replace(each, names=names, images=images, labels=labels))
    return joined


def settle_repeats(
    parts: Sequence[FileEntries[T]], key: Callable[[T], Hashable], blank: T
) -> tuple[list[FileEntries[T]], set[str]]:
    """Give all rows that a file has for an image one label, or `blank` if they disagree. Also return those images."""
    settled: dict[tuple[str, int, str | None], T] = {}
    disputed = set()
    for each in parts:
        for image, labels in zip(each.images, each.labels, strict=True):
            if image and labels:
                first = settled.setdefault(row := (each.file, each.rank, image), labels)
                if first and first != labels and key(first) != key(labels):
                    settled[row] = blank
                    disputed.add(image)
    return [
        each.with_labels([settled.get((each.file, each.rank, image), blank) for image in each.images]) for each in parts
    ], disputed


def merge_entries(
    tree: FileTree, parts: Sequence[FileEntries[T]], notes: ReadNotes, masks: Collection[str | None] = ()
) -> Iterator[tuple[str, str | None, T]]:
    """Yield each image once, with its split and labels. `masks` are the image files that serve as labels."""
    seen: dict[str, tuple[str | None, T]] = {}
    passed_over = []
    for each in sorted(parts, key=_precedence):
        split = each.split
        repeats = any(each.images) and all(image is None or image in seen for image in each.images)
        if repeats and (not split or all(seen[image][0] == split for image in each.images if image)):
            notes.tally("Label files that were passed over, since others label the same images", each.file)
            passed_over.append(each.file)
            continue
        tree.mark_used(each.file, each.companion or each.file)
        for name, image, labels in zip(each.names, each.images, each.labels, strict=True):
            if image is None:
                notes.skip(f"{tree.absolute(each.file)}: {name}", NO_IMAGE)
            elif image not in seen:
                seen[image] = split or split_of(folder_of(image)), labels
                yield image, *seen[image]
            elif split and seen[image][0] != split:
                notes.tally("Images that are listed in two splits, and were kept in the first", image)
            elif labels and seen[image][1] != labels:
                notes.tally("Images that are listed twice with different labels, and got the first", image)
    for file in dict.fromkeys(passed_over):
        if file not in tree.used:  # another of its sheets or splits may have been read
            notes.skip(tree.peek(file), "other files label the same images")
    if unnamed := [image for image in tree.images if image not in seen and image not in masks]:
        notes.tally(UNLISTED, unnamed[0], len(unnamed))


def _precedence(each: FileEntries[T]) -> tuple[int, int, int, str]:
    return each.rank, SPLITS.index(each.split) if each.split else len(SPLITS), each.images.count(None), each.file
