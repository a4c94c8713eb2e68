"""Reads images that have several binary masks, one for each class or for each object."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lenscast.core import images
from lenscast.core.errors import LenscastError
from lenscast.core.file_tree import FileTree, evenly_spaced
from lenscast.core.filenames import folder_of, natural_key, stem_of, suffix_of
from lenscast.core.parallel import cores, iterating, ordered_map
from lenscast.datasets.parsing.class_lists import class_list, resolve_classes
from lenscast.datasets.parsing.coordinates import check_aspect_ratio, task_classes
from lenscast.datasets.parsing.folder_names import exact_split
from lenscast.datasets.parsing.instance_masks import JPEG_SUFFIXES, NO_MASK, id_shapes
from lenscast.datasets.parsing.mask_legends import (
    foreground_class,
    mask_stats,
    without_label_words,
)
from lenscast.datasets.parsing.reading import ReadNotes
from lenscast.labels import masks, rle
from lenscast.labels.class_names import is_background
from lenscast.labels.records import Record, Shape
from lenscast.labels.sample import IGNORE

Layers = dict[str, str]  # the class of each of an image's masks; '' where nothing names it
LayeredEntry = tuple[str, Layers, str | None]  # an image, its masks and its split


def classify_layers(tree: FileTree, found: Mapping[str, list[str]], ids: bool = False) -> dict[str, Layers] | None:
    """Assign a class to each mask. Return None if images have one mask each, or only versions of one.

    The masks must be binary, unless they hold `ids` of objects.
    """
    pairs = [(image, mask) for image, own in found.items() for mask in own]
    several = len(pairs) > len(found)
    labels = {mask: _folder_label(image, mask) for image, mask in pairs}
    if len(set(labels.values())) < 2:
        labels = {mask: _name_label(image, mask) for image, mask in pairs}
        if all(label.isdecimal() or not label for label in labels.values()):  # they count objects
            labels = dict.fromkeys(labels, "")
        plain = all(re.fullmatch(r"[^\W\d]+([-_ ][^\W\d]+)*", label) for label in labels.values())
        if not several and not (plain and 1 < len(set(labels.values())) <= min(50, len(pairs) / 2)):
            return None
        if len(set(labels.values())) > max(20, len(pairs) / 2):  # too many to be classes
            labels = dict.fromkeys(labels, "")
    elif not (several or ids):
        return None
    distinct = set(labels.values())
    if "" in distinct and len(distinct) > 1:  # as in 'masks' and 'masks_old'
        return None
    numbered = len({re.sub(r"\d", "", label) for label in distinct}) == 1  # as in 'rater1' and 'rater2'
    if ids and numbered and not several:  # as in 'day1' and 'day2'
        return None
    if not (ids or are_binary(tree, pairs)) or _mean_iou(tree, found) > (0.5 if numbered else 0.95):
        return None
    return {image: {mask: labels[mask] for mask in own} for image, own in found.items()}


def _folder_label(image: str, mask: str) -> str:
    shared = {part.lower() for part in (*image.split("/"), stem_of(image), "..")}
    parts = (without_label_words(part) for part in folder_of(mask).split("/")[::-1] if part.lower() not in shared)
    return next((part for part in parts if part and not exact_split(part)), "")


def _name_label(image: str, mask: str) -> str:
    """Return 'crack' for `a_crack_2.png`, `crack_a.png` or `a/crack.png` beside `a.jpg`."""
    own = re.escape(stem_of(image))
    rest = re.sub(rf"(?i)^{own}(?![^\W_])|(?<![^\W_]){own}$", "", stem_of(mask), count=1)
    return without_label_words(re.sub(r"[-_. ]\(?\d+\)?$", "", rest))


def are_binary(tree: FileTree, pairs: Sequence[tuple[str, str]]) -> bool:
    """Whether each mask of these (image, mask) pairs has solid regions of at most one non-zero value."""
    for image, mask in evenly_spaced(pairs, 24):
        with suppress(images.ImageError):
            stats = mask_stats(tree.peek(image), tree.peek(mask), False)
            solid = [count for value, count in stats.solid.items() if value]
            if suffix_of(mask) not in JPEG_SUFFIXES and sum(count > 0.02 * max(solid) for count in solid) > 1:
                return False
    return True


def _mean_iou(tree: FileTree, found: Mapping[str, list[str]]) -> float:
    """Return the mean IoU between masks of the same image."""
    shares = []
    for own in evenly_spaced([own for own in found.values() if len(own) > 1], 8):
        with suppress(images.ImageError):
            regions = [masks.resize_mask(_foreground(tree.peek(mask)).view(np.uint8), 256, 256) for mask in own[:4]]
            for one, other in itertools.combinations(regions, 2):
                if union := np.count_nonzero(one | other):
                    shares.append(np.count_nonzero(one & other) / union)
    return float(np.mean(shares)) if shares else 0


def _foreground(path: str) -> NDArray[np.bool_]:
    """Threshold a mask at half of its range, so that 0 and 1 mean the same as 0 and 255."""
    values = masks.codes(masks.stored_values(path), "indices")
    return values >= (masks.BRIGHT if suffix_of(path) in JPEG_SUFFIXES else int(values.max()) // 2 + 1)


def layered_records(
    tree: FileTree, entries: Sequence[LayeredEntry], notes: ReadNotes, ids: bool = False
) -> Iterator[Record]:
    """Make an object of each connected region, so that masks may overlap and the smaller region still shows.

    For a task with objects, a mask that is one of several of its class is one object, in however many pieces.
    """
    whole = notes.wants_objects and any(len(set(layers.values())) < len(layers) for _, layers, _ in entries)
    labels = {(f"{folder_of(mask)}/", label) for _, layers, _ in entries for mask, label in layers.items()}
    ordered = sorted(labels, key=lambda key: (natural_key(key[1]), key))
    given = resolve_classes(tree, [(folder, label) for folder, label in ordered if label], notes)
    classes = {key: given.get(key) or foreground_class(class_list(tree, key[0])) for key in ordered}
    notes.classes = task_classes("segment", [*notes.classes, *classes.values()])
    if len(notes.classes) > IGNORE:
        raise LenscastError(f"The names of the masks give {len(notes.classes):,} classes; the limit is {IGNORE}.")
    reading = "Each value in them is one object" if ids else "Each is read as binary"
    notes.warnings.append(f"An image may have several masks. {reading}, and its name or folder is its class.")

    def shapes_in(path: str, header: images.Header, name: str) -> list[Shape]:
        if ids:
            return [replace(shape, label=name) for shape in id_shapes(path, header).values()]
        marked = _foreground(path).view(np.uint8)
        check_aspect_ratio(path, marked, header)
        inside = masks.fit_to_image(marked, header) > 0
        if whole and inside.any():
            return [Shape(name, rle.bounds(inside), rle=rle.encode(inside))]
        return masks.component_shapes(inside, name)

    def read(entry: LayeredEntry) -> Record | images.ImageError:
        image, layers, split = entry
        record = Record(tree.absolute(image), split=split, shapes=[] if layers else None)
        try:
            for mask, label in layers.items():
                header, name = images.read_header(record.path), classes[f"{folder_of(mask)}/", label]
                record.width, record.height = header.width, header.height
                shapes = shapes_in(tree.absolute(mask), header, name)
                if record.shapes is not None and not is_background(name):
                    record.shapes += shapes
        except images.ImageError as error:
            return error
        return record

    with iterating(ordered_map(read, entries, cores(), 8 * cores())) as results:
        for (image, layers, split), record in zip(entries, results, strict=True):
            if not layers:
                notes.tally(NO_MASK, image)
            if isinstance(record, Record):
                yield record
                continue
            notes.skip(record.name, record.reason)
            if record.name != tree.absolute(image):  # without that mask, what it marks would pass for background
                notes.tally("Images with a mask that cannot be read, imported as not labelled", image)
                yield Record(tree.absolute(image), split=split)
