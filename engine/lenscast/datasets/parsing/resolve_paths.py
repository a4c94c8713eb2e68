"""Finds the images that a label file names, also where its paths were those of another computer.

Names are looked for a folder at a time, never one by one: where train and test both have a `1.jpg`, an image that is
missing from one must not be taken from the other.
"""

import itertools
import os
import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from lenscast.core import filenames
from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import folder_of, name_of, suffix_of
from lenscast.core.images import SUFFIXES
from lenscast.datasets.parsing.folder_names import (
    IMAGE_FOLDERS,
    exact_split,
    is_label_folder,
    name_words,
    parallel_key,
    split_of,
)

Listing = dict[str, list[str]]  # the paths of a folder's images, by key
FoldersByKey = dict[str, list[str]]  # the folders that have an image with a key

_QUERY = re.compile(r"^[^?]*\?d=|\?.*")


class ImageResolver:
    """Resolves names to paths relative to the tree, which may lead outside it. Files in `without` are never matched."""

    def __init__(self, tree: FileTree, without: Collection[str | None] = ()) -> None:
        self.tree, self.without = tree, without
        self._listings = self._by_folder(tree.images)
        self._parallel_folders = defaultdict(list)
        for folder in sorted(self._listings, key=_is_label_path):
            self._parallel_folders[parallel_key(folder)].append(folder)

    def find(self, written: Sequence[str], near: str) -> list[str | None]:
        """Return the image for each name in the file `near`.

        A name may lack its suffix, or differ in suffix or case.
        """
        found = self._find(written, near)
        # A URL may have a query, or hold a whole path in its last part, as in `?d=shift%5Ca.jpg`.
        urls = {
            place: _QUERY.sub("", unquote(name))
            for place, name in enumerate(written)
            if not found[place] and ("%" in name or "?" in name)
        }
        for place, image in zip(urls, self._find(list(urls.values()), near), strict=True):
            found[place] = image
        return found

    def elsewhere(self) -> list[str]:
        """Return the images of the project's other sources, and those beside a source that has only labels."""
        return [*self.tree.once(_images_of_other_sources), *self.tree.once(_images_beside)]

    def _find(self, written: Sequence[str], near: str) -> list[str | None]:
        paths = [path.replace("\\", "/").rpartition("/") for path in written]
        groups = defaultdict(list)
        for folder, slash, name in paths:
            groups[folder + slash].append(name)
        taken = {name_of(folder.rstrip("/")).lower() for folder in groups}
        found = {folder: self._find_together(folder, its_names, near, taken) for folder, its_names in groups.items()}
        return [found[folder + slash].get(name) for folder, slash, name in paths]

    def _find_together(self, written: str, wanted: list[str], near: str, taken: set[str]) -> dict[str, str]:
        found: dict[str, str] = {}
        for folder in self._expected(written, folder_of(near)):
            if found := self._pick(folder, wanted):
                break
        if len(found) == len(set(wanted)) or (found and written):
            return found
        self._search(self._inside, written, wanted, near, taken, found)
        if not found:
            self._search(self._in_other_sources, written, wanted, near, taken, found)
        if not found:
            self._search(self._beside, written, wanted, near, taken, found)
        return found

    def _expected(self, written: str, folder: str) -> Iterator[str]:
        if not written:
            yield folder
            yield from self._parallel_folders.get(parallel_key(folder), ())
        elif os.path.isabs(written):  # noqa: PTH117
            if not written.startswith("//"):  # a label file must not make Windows contact a server
                yield _normalise_folder(self.tree.relative(os.path.normpath(written)))
        else:
            for up in range(folder.count("/") + bool(folder) + (3 if self.tree.only else 2)):
                yield _normalise_folder(posixpath.join(folder, *[".."] * up, written))

    def _search(
        self, holders: FoldersByKey, written: str, wanted: list[str], near: str, taken: set[str], found: dict[str, str]
    ) -> None:
        votes = Counter(folder for name in wanted if name not in found for folder in holders.get(_key(name), ()))
        ranks = {
            folder: (_common_suffix_length(written, folder), *affinity(near, folder), count)
            for folder, count in votes.items()
            if not _contradicts(written, folder, taken) and not self._holds_masks(folder, wanted)
        }
        ranked = sorted(ranks, key=ranks.__getitem__, reverse=True)
        for folder, following in itertools.zip_longest(ranked, ranked[1:]):
            ending, _, agreement, *_ = ranks[folder]
            best = ranks[ranked[0]]
            if ending < best[0] or (found and agreement < 0 <= best[2]):
                continue
            if not self._listings[folder].keys().isdisjoint(map(_key, found)):
                continue
            picked = self._pick(folder, wanted)
            if following is not None and ranks[following] == ranks[folder] and self._pick(following, picked):
                return  # nothing tells which is meant
            found.update(picked)

    def _holds_masks(self, folder: str, wanted: list[str]) -> bool:
        """`annotations/a.png` is not the missing `a.jpg`."""
        if not _is_label_path(folder) or not _is_image(wanted[0]):
            return False
        return all(suffix_of(name) != suffix_of(path) for name, path in self._pick(folder, wanted).items())

    def _pick(self, folder: str, wanted: Iterable[str]) -> dict[str, str]:
        if folder not in self._listings:
            self._listings[folder] = self._by_folder(filter(_is_image, self.tree.files_in(folder))).get(folder, {})
        listing, picked = self._listings[folder], {}
        for name in wanted if listing else ():
            if paths := listing.get(_key(name)):
                picked[name] = paths[0] if len(paths) == 1 else min(paths, key=lambda path: _distance(name, path))
        return picked

    def _by_folder(self, paths: Iterable[str]) -> dict[str, Listing]:
        listings: dict[str, Listing] = {}
        for path in paths:
            if path not in self.without:
                folder, _, name = path.rpartition("/")
                listings.setdefault(folder, {}).setdefault(_key(name), []).append(path)
        return listings

    def _holders(self, paths: Iterable[str]) -> FoldersByKey:
        holders = defaultdict(list)
        for folder, listing in self._by_folder(paths).items():
            self._listings[folder] = listing
            for key in listing:
                holders[key].append(folder)
        return holders

    @cached_property
    def _inside(self) -> FoldersByKey:
        return self._holders(self.tree.whole.images)

    @cached_property
    def _in_other_sources(self) -> FoldersByKey:
        return self._holders(self.tree.once(_images_of_other_sources))

    @cached_property
    def _beside(self) -> FoldersByKey:
        return self._holders(self.tree.once(_images_beside))


def image_resolver(tree: FileTree) -> ImageResolver:
    return tree.once(ImageResolver)


def affinity(near: str, folder: str) -> tuple[int, int, bool, int]:
    """Score how well a folder of images matches the label file `near`. Higher is better."""
    own, other = split_of(near), split_of(folder)
    agreement = 0 if not (own and other) else 1 if own == other else -1
    start = filenames.common_prefix_length(near.split("/")[:-1], folder.split("/"))
    shared = set(near.lower().split("/")) & set(folder.lower().split("/"))
    return (
        start,
        agreement,
        not _is_label_path(folder),
        len(shared) + len({*name_words(near)} & {*name_words(folder)}),
    )


def _images_of_other_sources(tree: FileTree) -> list[str]:
    return _images_in(tree, [folder for folder in tree.others if folder != tree.root])


def _images_beside(tree: FileTree) -> list[str]:
    """List the images in neighbouring folders, for a source that holds only labels."""
    folders = []
    if not tree.images:
        for place in (tree.root, tree.root.parent):
            if is_label_folder(place.name) or place.name.lower() in ("data", "lists", "imagesets"):
                folders += [folder for folder in sorted(place.parent.glob("*/")) if _may_hold_images(folder)]
    elif is_label_folder(tree.root.name):
        folders += [folder for folder in tree.root.parent.glob("*/") if folder.name.lower() in IMAGE_FOLDERS]
    return _images_in(tree, folders)


def _images_in(tree: FileTree, folders: list[Path]) -> list[str]:
    trees = [FileTree(folder, None, tree.progress) for folder in dict.fromkeys(folders) if os.access(folder, os.R_OK)]
    paths = (tree.relative(other.absolute(path)) for other in trees for path in other.images)
    return list(dict.fromkeys(paths))


def _may_hold_images(folder: Path) -> bool:
    value = name_words(folder.name)
    return folder.name.lower() in IMAGE_FOLDERS or any(
        word in IMAGE_FOLDERS - {"data"} or (exact_split(word) and len(value) < 3) for word in value
    )


def _contradicts(written: str, folder: str, taken: set[str]) -> bool:
    """`cat/1.jpg` is not `dog/1.jpg` if the file also speaks of `dog`, and `train/cat/1.jpg` is not in `val`."""
    parts = written.rstrip("/").split("/")
    own = next(filter(None, map(exact_split, parts[:-3:-1])), None)
    if own and split_of(folder) not in (None, own):
        return True
    return bool(written and folder) and not _common_suffix_length(written, folder) and name_of(folder).lower() in taken


def _common_suffix_length(written: str, folder: str) -> int:
    ends = [normalise_path(path).strip("/").split("/")[::-1] for path in (written, folder)]
    return filenames.common_prefix_length(*ends) if written else 0


def _is_label_path(folder: str) -> bool:
    return any(map(is_label_folder, folder.split("/")))


def _is_image(path: str) -> bool:
    return suffix_of(path) in SUFFIXES


def _normalise_folder(folder: str) -> str:
    return "" if (folder := posixpath.normpath(folder)) == "." else folder


def normalise_path(text: str) -> str:
    """Normalise what changes between computers in a path: letter case, URL escapes and Unicode form."""
    if "%" in text:
        text = unquote(text, errors="surrogateescape")
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text).casefold()


def _key(name: str) -> str:
    stem, dot, suffix = (name := normalise_path(name)).rpartition(".")
    return stem if dot + suffix in SUFFIXES else name


def _distance(name: str, path: str) -> tuple[bool, ...]:
    own = name_of(path)
    return (
        own != name,
        filenames.stem_of(own) != name,
        normalise_path(own) != normalise_path(name),
        suffix_of(own) == ".png",
    )
