"""Images with masks, in parallel folders or side by side."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from lenscast.core import filenames, images
from lenscast.core.errors import LenscastError
from lenscast.core.file_tree import FileTree, evenly_spaced
from lenscast.core.filenames import folder_of, stem_of, suffix_of
from lenscast.datasets.formats.folders import folder_labels
from lenscast.datasets.parsing.folder_names import IMAGE_FOLDERS, exact_split, is_label_folder, parallel_key, split_of
from lenscast.datasets.parsing.instance_masks import (
    INSTANCE_FOLDER,
    holds_ids,
    id_records,
    is_own_mask,
)
from lenscast.datasets.parsing.list_files import listed_splits
from lenscast.datasets.parsing.mask_layers import classify_layers, layered_records
from lenscast.datasets.parsing.mask_legends import class_mask_records, mask_records
from lenscast.datasets.parsing.merging import NO_IMAGE
from lenscast.datasets.parsing.objects import mask_objects
from lenscast.datasets.parsing.pages import MaskEntry
from lenscast.datasets.parsing.pairing import files_by_image
from lenscast.datasets.parsing.reading import INSTANCE_IDS, FormatCandidate, ReadNotes, ReadOptions, coverage
from lenscast.datasets.parsing.resolve_paths import ImageResolver
from lenscast.labels.masks import resize_mask
from lenscast.labels.records import Record

_MASK_WORD = "mask|gt|seg|segmentation|labels?|anno?|annotation"
_MASK_NAME = re.compile(rf"(?:{_MASK_WORD})[-_. ](.+)|(.+?)[-_. ](?:{_MASK_WORD}|(?-i:L))", re.IGNORECASE)
_MASK_INFIX = re.compile(r"[-_. ]mask[-_. ]", re.IGNORECASE)  # as in a_mask_2.png
_VOC_FOLDER = re.compile(r"Segmentation(Class|Object)", re.IGNORECASE)
_SEPARATOR = re.compile(r"[-_. ]")
_WEIGHT_ABOVE_FOLDERS = 0.32  # a weight just above that of class folders, where the masks would pass for a class
_LOSSY_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".webp")


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    found = tree.once(find_masks)
    if choices.format and not found:
        found = _pair_masks(tree, sure=True)
    if (numbered := tree.once(find_instance_masks)) and (choices.format or not numbered.in_voc):
        yield instance_candidate("masks", numbered, choices, 0.6 * coverage(tree, 2 * len(numbered.pairs)))
        if not found:
            return
    if not found:
        if orphans := _unpaired_masks(tree):
            yield FormatCandidate(
                "masks", "segment", partial(_refuse, tree, orphans), _WEIGHT_ABOVE_FOLDERS, fallback=True
            )
        return
    weight = 0.6 * coverage(tree, len(found.pairs) + sum(map(len, found.candidates.values())))
    if set(map(folder_of, found.wanted)).isdisjoint(map(folder_of, found.pairs)):
        weight = max(weight, _WEIGHT_ABOVE_FOLDERS)
    if choices.format or not found.in_voc:
        yield FormatCandidate("masks", "segment", partial(found.read, choices), weight)
        chosen = choices.masks == INSTANCE_IDS
        if not numbered and (chosen or (not choices.masks and found.show_objects())):
            read = partial(mask_objects, partial(found.read, choices))
            yield FormatCandidate("masks", "instance-segment", read, weight * (1.1 if chosen else 0.9))
    folders = folder_labels(list(found.pairs))
    labels = {folders[folder_of(image)][0] for image in found.pairs}
    if len(labels) > 1 and None not in labels:  # as class folders, the masks would pass for images
        yield FormatCandidate("masks", "classify", found.read_classes, min(0.9 * weight, 0.31))


def instance_candidate(format: str, numbered: "MaskPairs", choices: ReadOptions, weight: float) -> FormatCandidate:
    """Masks of ids come after the masks of classes beside them, whose weight is given, unless Lenscast wrote them."""
    own = is_own_mask(numbered.tree.peek(next(iter(numbered.pairs.values()))))
    read = partial(mask_objects, partial(numbered.read_instances, choices))
    weight = max(weight * (1.1 if own else 0.8), 0 if numbered.tree.once(find_masks) else _WEIGHT_ABOVE_FOLDERS)
    return FormatCandidate(format, "instance-segment", read, weight)


class MaskPairs:
    def __init__(self, tree: FileTree, wanted: dict[str, str], instances: bool = False) -> None:
        """`wanted` maps each presumed mask to the name of its image. Those in folders of `instances` pair apart."""
        self.tree, self.wanted = tree, wanted
        self.among = ImageResolver(tree, without=wanted)
        apart = tree.once(_instance_folders)
        self.usable = usable = {mask: name for mask, name in wanted.items() if (folder_of(mask) in apart) == instances}
        self.candidates = {
            image: _in_split(image, own) for image, own in files_by_image(tree, usable, self.among).items()
        }
        self.pairs = {image: own[0] for image, own in self.candidates.items()}
        self.in_voc = any(map(_VOC_FOLDER.search, evenly_spaced(list(self.pairs.values()))))

    def show_objects(self) -> bool:
        """Whether the masks number objects, or an image has a mask for each object."""
        if any(len(own) > 1 for own in self.candidates.values()) and (
            layers := classify_layers(self.tree, self.candidates)
        ):
            return any(len(set(own.values())) < len(own) for own in layers.values())
        return holds_ids(self.tree, list(self.pairs.values()), asked=False)

    def read(self, choices: ReadOptions, notes: ReadNotes) -> Iterator[Record]:
        layers = classify_layers(self.tree, self.candidates) if choices.masks in (None, "binary") else None
        ids = not layers and self._holds_ids_by_class(choices, notes)
        layers = classify_layers(self.tree, self.candidates, ids) if ids else layers
        splits = self._splits(notes, bool(layers))
        if layers:
            layered = [(image, layers.get(image, {}), split) for image, split in splits.items()]
            return layered_records(self.tree, layered, notes, ids)
        return mask_records(self.tree, self._entries(splits), choices.masks, notes)

    def read_instances(self, choices: ReadOptions, notes: ReadNotes) -> Iterator[Record]:
        """Read masks of ids. The masks of classes beside them, if there are any, give each object its class."""
        if not (by_class := self.tree.once(find_masks)):
            return self.read(choices, notes)
        chosen, entries = choices.masks if choices.masks != INSTANCE_IDS else None, self._entries(self._splits(notes))
        paired = [
            (image, by_class.pairs[image], split) for image, mask, split in entries if mask and image in by_class.pairs
        ]
        classes = {each.path: each for each in class_mask_records(self.tree, paired, chosen, notes) if each.mask}
        return id_records(self.tree, entries, notes, classes)

    def _holds_ids_by_class(self, choices: ReadOptions, notes: ReadNotes) -> bool:
        """Whether each class may have masks of ids of its own, as in `masks/nut/a.png` and `masks/bolt/a.png`."""
        if choices.masks or not notes.wants_objects:
            return choices.masks == INSTANCE_IDS
        if any(len(own) > 1 for own in self.candidates.values()):
            return True
        return len(set(map(folder_of, self.usable))) > 1 and holds_ids(self.tree, list(self.usable), asked=True)

    def _entries(self, splits: dict[str, str | None]) -> list[MaskEntry]:
        return [(image, self.pairs.get(image), split) for image, split in splits.items()]

    def _splits(self, notes: ReadNotes, layered: bool = False) -> dict[str, str | None]:
        """Return the split of each image, and list the masks that will not be read."""
        first = {mask: own[0] for own in self.candidates.values() for mask in own}
        for mask in self.usable:
            if mask not in first:
                notes.skip(self.tree.absolute(mask), NO_IMAGE)
            elif not layered and first.get(mask, mask) != mask:
                notes.skip(self.tree.absolute(mask), f"its image has another mask, {first[mask]}")
        listed = listed_splits(self.tree, "Segmentation", self.among)
        return {
            image: listed.get(image) or split_of(folder_of(image)) or split_of(folder_of(self.pairs.get(image, "")))
            for image in sorted({*self.pairs, *(image for image in self.tree.images if image not in self.wanted)})
        }

    def read_classes(self, notes: ReadNotes) -> Iterator[Record]:
        photos = [image for image in self.tree.images if image not in self.wanted]
        found = folder_labels(photos)
        for image in photos:
            label, split = found[folder_of(image)]
            yield Record(self.tree.absolute(image), label=label, split=split)


def find_masks(tree: FileTree) -> MaskPairs | None:
    """Pair the source's images with their masks. Call it through `tree.once`."""
    return _pair_masks(tree, sure=False)


def find_instance_masks(tree: FileTree) -> MaskPairs | None:
    """Pair the images with the masks in folders such as `instances`. Call it through `tree.once`."""
    if not (folders := tree.once(_instance_folders)):
        return None
    marked = {path for path in tree.images if folder_of(path) in folders}
    by_class = tree.once(find_masks)
    wanted = by_class.wanted if by_class else _by_folder(tree)
    stems = {stem_of(path).lower() for path in tree.images if path not in marked and path not in wanted}
    found = MaskPairs(tree, wanted | {path: _image_name(path, stems) for path in sorted(marked)}, instances=True)
    return found if _are_masks(found) else None


def _instance_folders(tree: FileTree) -> set[str]:
    folders = set(map(folder_of, tree.images))
    marked = set(filter(INSTANCE_FOLDER.search, folders))
    if marked == folders:  # the word is in a folder above the images too
        marked = {folder for folder in folders if INSTANCE_FOLDER.search(filenames.name_of(folder))}
    return set() if marked == folders else marked


def _are_masks(found: MaskPairs) -> bool:
    verdicts = [_is_mask_of(found.tree, image, mask) for image, mask in evenly_spaced(list(found.pairs.items()), 8)]
    return verdicts.count(True) > verdicts.count(False)


def _pair_masks(tree: FileTree, sure: bool) -> MaskPairs | None:
    for rule in (_by_folder, _by_mask_word, _by_suffix, _by_content, _by_extra_word):
        if (wanted := rule(tree)) and (found := MaskPairs(tree, wanted)).pairs and (sure or _are_masks(found)):
            return found
    return None


def _in_split(image: str, masks: list[str]) -> list[str]:
    """Keep the masks of the image's own split, since splits may reuse file names."""
    split = split_of(folder_of(image))
    return [mask for mask in masks if not split or split_of(folder_of(mask)) in (None, split)] or masks


def _unpaired_masks(tree: FileTree) -> list[str]:
    """Find files that are named like masks and look like masks, but pair with none of the images."""
    for rule in (_by_folder, _by_mask_word):
        wanted = rule(tree)
        others = [image for image in tree.images if image not in wanted]
        if not wanted or not (others or any(folder != tree.root for folder in tree.others)):
            continue
        if all(_is_flat(tree, path) for path in evenly_spaced(list(wanted), 8)):
            parallel = any(
                filenames.name_of(folder_of(path)).lower() in IMAGE_FOLDERS for path in evenly_spaced(others)
            )
            if parallel or (_have_few_values(tree, list(wanted)) and not (others and _have_few_values(tree, others))):
                return list(wanted)
    return []


def _refuse(tree: FileTree, orphans: list[str], notes: ReadNotes) -> Iterator[Record]:
    image = next(iter(sorted(set(tree.images).difference(orphans))), "a.jpg")
    raise LenscastError(
        f"The masks in {tree.root}, such as {orphans[0]}, pair with no image. Name each mask after its image, as "
        f"{stem_of(image)}.png for {image}, or list the pairs in a CSV file with the columns image and mask."
    )


def _image_name(path: str, stems: set[str]) -> str:
    """Return the name of a mask's image, among the lower-case `stems`. The rest may be a class or a number."""
    stem = stem_of(path)
    cuts = [found.start() for found in _SEPARATOR.finditer(stem)]
    ends = [stem[cut + 1 :] for cut in cuts if not re.search(r"\d", stem[:cut])]
    folders = folder_of(path).split("/")[:-3:-1]
    options = [stem, _strip_mask_word(path), *(stem[:cut] for cut in cuts[::-1]), *ends, *folders]
    return next((name for name in options if name.lower() in stems), options[1])


def _strip_mask_word(path: str) -> str:
    found = _MASK_NAME.fullmatch(stem := stem_of(path))
    return found[1] or found[2] if found else stem


def _by_folder(tree: FileTree) -> dict[str, str]:
    folders = set(map(folder_of, tree.images))
    marked = {folder for folder in folders if any(map(is_label_folder, folder.split("/")))}
    if marked == folders:  # the word is in a folder above both, such as 'segmentation/images' and 'segmentation/masks'
        marked = {folder for folder in folders if is_label_folder(filenames.name_of(folder))}
    if not marked and is_label_folder(tree.root.name) and not tree.only:
        marked = {folder for folder in folders if not parallel_key(folder) or split_of(folder)}
        marked = set() if any(filenames.name_of(folder).lower() in IMAGE_FOLDERS for folder in folders) else marked
    if not marked:
        return {}
    others = {stem_of(path).lower() for path in tree.images if folder_of(path) not in marked}
    return {path: _image_name(path, others) for path in tree.images if folder_of(path) in marked}


def _by_mask_word(tree: FileTree) -> dict[str, str]:
    possible = (path for path in tree.images if "_" in path or "-" in path or path.count(".") > 1 or " " in path)
    marked = {path for path in possible if _strip_mask_word(path) != stem_of(path) or _MASK_INFIX.search(stem_of(path))}
    others = {stem_of(path).lower() for path in tree.images if path not in marked} if marked else set()
    return {path: _image_name(path, others) for path in sorted(marked)}


def _by_extra_word(tree: FileTree) -> dict[str, str]:
    """Find masks such as `a_crack.png` beside `a.jpg`, provided that every lossless image is such a mask."""
    lossless = tree.with_suffixes(".png", ".gif")
    photos = {stem_of(path).lower() for path in tree.with_suffixes(*_LOSSY_SUFFIXES)} if lossless else set()
    wanted = {path: _image_name(path, photos) for path in lossless} if photos else {}
    return (
        wanted
        if wanted and photos.issuperset(map(str.lower, wanted.values())) and _have_few_values(tree, lossless)
        else {}
    )


def _by_suffix(tree: FileTree) -> dict[str, str]:
    lossless = tree.with_suffixes(".png", ".gif")
    photos = (
        {path.rpartition(".")[0] for path in tree.with_suffixes(*_LOSSY_SUFFIXES, ".bmp", ".tif", ".tiff")}
        if lossless
        else set()
    )
    return {path: stem_of(path) for path in lossless if path.rpartition(".")[0] in photos}


def _by_content(tree: FileTree) -> dict[str, str]:
    """Find masks by content: folders of flat-coloured images that repeat the file names of one other folder."""
    folders = defaultdict(list)
    kinds = {
        folder: tuple(p for p in folder.split("/") if not exact_split(p)) for folder in set(map(folder_of, tree.images))
    }
    for path in tree.images:
        folders[kinds[folder_of(path)]].append(path)
    if not 2 <= len(folders) <= 50:
        return {}
    stems = [set(map(stem_of, paths)) for paths in folders.values()]
    most = max(stems, key=len)
    if any(len(own & most) < 0.9 * len(own | most if len(stems) == 2 else own) for own in stems):
        return {}
    photos = (paths for paths in folders.values() if not all(_is_flat(tree, path) for path in evenly_spaced(paths, 8)))
    if len(image_files := list(itertools.islice(photos, 2))) != 1:
        return {}
    flat = [path for paths in folders.values() if paths is not image_files[0] for path in paths]
    lossless = all(suffix_of(path) not in _LOSSY_SUFFIXES for path in evenly_spaced(flat))
    return {path: stem_of(path) for path in flat} if lossless and _have_few_values(tree, flat) else {}


def _have_few_values(tree: FileTree, paths: list[str]) -> bool:
    """Whether the images together hold zero and a few other pixel values."""
    values: set[int] = set()
    for path in evenly_spaced(paths, 8):
        with suppress(images.ImageError):
            values.update(np.unique(images.read_native(tree.absolute(path))).tolist())
    return 0 in values and 1 < len(values) <= 24


def _is_flat(tree: FileTree, path: str) -> bool | None:
    try:
        pixels = images.read_native(tree.absolute(path), 256)
    except images.ImageError:
        return None
    if suffix_of(path) in _LOSSY_SUFFIXES:  # a JPEG is never quite flat
        return bool(((pixels < 24) | (pixels > 231)).mean() > 0.8)
    return bool((pixels[:, 1:] == pixels[:, :-1]).sum() > 0.8 * pixels.size or len(np.unique(pixels[::2, ::2])) <= 24)


def _is_mask_of(tree: FileTree, image: str, mask: str) -> bool | None:
    """Return None if either file is damaged. One image saved in two formats is not a pair."""
    try:
        small = [
            resize_mask(images.read_image(tree.absolute(path), None, 32)[..., 1], 16, 16) for path in (image, mask)
        ]
    except images.ImageError:
        return None
    beside = folder_of(image) == folder_of(mask) and stem_of(image) == stem_of(mask)
    return _is_flat(tree, mask) and not (
        beside and small[0].any() and np.abs(np.subtract(*small, dtype=int)).mean() < 6
    )
