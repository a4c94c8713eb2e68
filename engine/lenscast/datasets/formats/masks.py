"""Images with masks, in parallel folders or side by side."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np

from lenscast import images
from lenscast.datasets.formats import names
from lenscast.datasets.formats.finding import Finder
from lenscast.datasets.formats.folders import places
from lenscast.datasets.formats.mask_legends import mask_records
from lenscast.datasets.formats.merging import NO_IMAGE
from lenscast.datasets.formats.names import folder_of, split_of, stem_of, suffix_of
from lenscast.datasets.formats.pairing import pair
from lenscast.datasets.formats.reading import Choices, Notes, Reading, coverage
from lenscast.datasets.formats.split_lists import listed_splits
from lenscast.datasets.formats.tree import Tree, probes
from lenscast.datasets.masks import resized
from lenscast.datasets.records import Record

_MARK = "mask|gt|seg|segmentation|labels?|anno?|annotation"
_MARKED = re.compile(rf"(?:{_MARK})[-_. ](.+)|(.+?)[-_. ](?:{_MARK}|(?-i:L))", re.IGNORECASE)
_INSTANCES = re.compile(r"SegmentationObject|panoptic|instance", re.IGNORECASE)  # these number objects, not classes
_PHOTO = (".jpg", ".jpeg", ".jpe", ".jfif", ".webp")


def readings(tree: Tree, choices: Choices) -> Iterator[Reading]:
    found = tree.once(find_masks)
    if choices.format and not found:
        found = _paired(tree, sure=True)
    if not found:
        return
    weight = 0.6 * coverage(tree, 2 * len(found.pairs))
    if choices.format or not found.in_voc:
        yield Reading("masks", "segment", partial(found.read, choices), weight)
    folders = places(list(found.pairs))
    labels = {folders[folder_of(image)][0] for image in found.pairs}
    if len(labels) > 1 and None not in labels:  # as class folders, the masks would pass for images
        yield Reading("masks", "classify", found.read_classes, min(0.9 * weight, 0.31))


class Masks:
    def __init__(self, tree: Tree, wanted: dict[str, str]) -> None:
        """`wanted` has the name of the image that each supposed mask belongs to."""
        self.tree, self.wanted = tree, wanted
        self.among = Finder(tree, without=wanted)
        usable = {mask: name for mask, name in wanted.items() if not _INSTANCES.search(folder_of(mask))}
        self.pairs = pair(tree, usable, self.among)
        self.in_voc = any("segmentationclass" in mask.lower() for mask in probes(list(self.pairs.values())))

    def read(self, choices: Choices, notes: Notes) -> Iterator[Record]:
        used = set(self.pairs.values())
        for mask in self.wanted:
            if mask not in used and not _INSTANCES.search(folder_of(mask)):
                notes.skip(self.tree.absolute(mask), f"{NO_IMAGE}, or has another mask")
        splits = listed_splits(self.tree, "Segmentation", self.among)
        entries = [
            (image, self.pairs.get(image), splits.get(image) or split_of(folder_of(image)))
            for image in sorted({*self.pairs, *(image for image in self.tree.images if image not in self.wanted)})
        ]
        return mask_records(self.tree, entries, choices.masks, notes)

    def read_classes(self, notes: Notes) -> Iterator[Record]:
        pictures = [image for image in self.tree.images if image not in self.wanted]
        found = places(pictures)
        for image in pictures:
            label, split = found[folder_of(image)]
            yield Record(self.tree.absolute(image), label=label, split=split)


def find_masks(tree: Tree) -> Masks | None:
    """Get it through `tree.once`."""
    return _paired(tree, sure=False)


def _paired(tree: Tree, sure: bool) -> Masks | None:
    for rule in (_by_folder, _by_mark, _by_suffix, _by_look):
        if (wanted := rule(tree)) and (found := Masks(tree, wanted)).pairs:
            looks = [_is_mask_of(tree, image, mask) for image, mask in probes(list(found.pairs.items()), 8)]
            if sure or looks.count(True) > looks.count(False):
                return found
    return None


def _unmarked(path: str) -> str:
    found = _MARKED.fullmatch(stem := stem_of(path))
    return found[1] or found[2] if found else stem


def _by_folder(tree: Tree) -> dict[str, str]:
    folders = set(map(folder_of, tree.images))
    marked = {folder for folder in folders if any(map(names.is_label_folder, folder.split("/")))}
    if marked == folders:  # the word is in a folder above both, such as 'segmentation/images' and 'segmentation/masks'
        marked = {folder for folder in folders if names.is_label_folder(names.name_of(folder))}
    if not marked and names.is_label_folder(tree.root.name) and not tree.only:
        marked = {folder for folder in folders if not names.skeleton(folder) or split_of(folder)}
        marked = set() if any(names.name_of(folder).lower() in names.IMAGE_FOLDERS for folder in folders) else marked
    if not marked:
        return {}
    others = {stem_of(path) for path in tree.images if folder_of(path) not in marked}
    return {
        path: stem if (stem := stem_of(path)) in others else _unmarked(path)
        for path in tree.images
        if folder_of(path) in marked
    }


def _by_mark(tree: Tree) -> dict[str, str]:
    possible = (path for path in tree.images if "_" in path or "-" in path or path.count(".") > 1 or " " in path)
    return {path: name for path in possible if (name := _unmarked(path)) != stem_of(path)}


def _by_suffix(tree: Tree) -> dict[str, str]:
    lossless = tree.ending(".png", ".gif")
    photos = {path.rpartition(".")[0] for path in tree.ending(*_PHOTO, ".bmp", ".tif", ".tiff")} if lossless else set()
    return {path: stem_of(path) for path in lossless if path.rpartition(".")[0] in photos}


def _by_look(tree: Tree) -> dict[str, str]:
    """Two folders with the same names in them, of which one holds flat pictures and the other does not."""
    folders = defaultdict(list)
    for path in tree.images:
        folders[folder_of(path)].append(path)
    if len(folders) != 2:
        return {}
    first, second = (set(map(stem_of, paths)) for paths in folders.values())
    if len(first & second) < 0.9 * len(first | second):
        return {}
    flat = [paths for paths in folders.values() if all(_is_flat(tree, path) for path in probes(paths, 8))]
    lossless = len(flat) == 1 and suffix_of(flat[0][0]) not in _PHOTO
    return {path: stem_of(path) for path in flat[0]} if lossless and _few_values(tree, flat[0]) else {}


def _few_values(tree: Tree, paths: list[str]) -> bool:
    """Whether all are black but for a few values, and not just black."""
    values = set().union(*(np.unique(images.read_native(tree.absolute(path))).tolist() for path in probes(paths, 8)))
    return 0 in values and 1 < len(values) <= 24


def _is_flat(tree: Tree, path: str) -> bool | None:
    try:
        pixels = images.read_native(tree.absolute(path), 256)
    except images.ImageError:
        return None
    if suffix_of(path) in _PHOTO:  # a JPEG is never quite flat
        return bool(((pixels < 24) | (pixels > 231)).mean() > 0.8)
    return bool((pixels[:, 1:] == pixels[:, :-1]).sum() > 0.8 * pixels.size or len(np.unique(pixels[::2, ::2])) <= 24)


def _is_mask_of(tree: Tree, image: str, mask: str) -> bool | None:
    """None if one of them is damaged. The same picture saved in two formats is no pair."""
    try:
        small = [resized(images.read_image(tree.absolute(path), None, 32)[..., 1], 16, 16) for path in (image, mask)]
    except images.ImageError:
        return None
    beside = folder_of(image) == folder_of(mask) and stem_of(image) == stem_of(mask)
    return _is_flat(tree, mask) and not (
        beside and small[0].any() and np.abs(np.subtract(*small, dtype=int)).mean() < 6
    )
