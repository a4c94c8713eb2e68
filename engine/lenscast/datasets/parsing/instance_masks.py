"""Reads masks in which each value or colour is one object, and tells them from masks of classes."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from lenscast.core import images
from lenscast.core.file_tree import FileTree, evenly_spaced
from lenscast.core.filenames import folder_of, suffix_of
from lenscast.core.parallel import cores, iterating, ordered_map
from lenscast.datasets.parsing.class_lists import ClassList, class_list
from lenscast.datasets.parsing.coordinates import check_aspect_ratio, task_classes
from lenscast.datasets.parsing.pages import MaskEntry
from lenscast.datasets.parsing.reading import INSTANCE_IDS, ReadNotes
from lenscast.labels import masks, rle
from lenscast.labels.class_names import is_background
from lenscast.labels.records import Record, Shape
from lenscast.labels.sample import IGNORE

INSTANCE_FOLDER = re.compile(r"SegmentationObject|panoptic|instance", re.IGNORECASE)
INSTANCE_MASK_COMMENT = "Instance ids; 255 is ignored"  # in the PNG masks that Lenscast writes
JPEG_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif")
NO_MASK = "Images with no mask, imported as not labelled"
OBJECT_CLASS = "object"  # where nothing names the class
VOID_COLOUR = 0xE0E0C0  # Pascal VOC's colour for 'ignore'

_CLASS_FACTORS = (1000, 256)  # an id is class * factor + object, in Cityscapes and MOTS, and in KITTI
_BORDER = np.ones((9, 9), np.uint8)  # ignored pixels in a narrower band only outline an object, as in Pascal VOC
_SURVEYED = 24  # masks
MAX_OBJECTS, _MAX_RUNS = 65_535, 20_000_000  # in one mask; more is noise or a photograph

Ids = NDArray[np.integer[Any]]


def holds_ids(tree: FileTree, paths: Sequence[str], asked: bool) -> bool:
    """Whether the masks number objects. Unless objects were `asked` for, the numbers must also look like a count."""
    if any(suffix_of(path) in JPEG_SUFFIXES for path in evenly_spaced(paths)):
        return False
    if paths and all(INSTANCE_FOLDER.search(folder_of(path)) for path in evenly_spaced(paths)):
        return True
    listed = class_list(tree, paths[0]) if paths else ClassList()
    values: set[int] = set()
    whole, counts = [], []
    # Where most images show one object, a few masks do not tell. All of them are looked at only if that was asked for.
    for done, path in enumerate([*evenly_spaced(paths, _SURVEYED), *(paths if asked else ())]):
        if done >= _SURVEYED and len(values) > 1:
            break
        tree.progress("Looking at the masks", done, 0)
        with suppress(images.ImageError):
            own = _solid_values(ids := stored_ids(tree.peek(path)))
            values.update(own)
            whole += [_is_one_region(ids == value) for value in evenly_spaced(own, 4)]
            counts.append(len(own) if own[-1:] in ([len(own)], []) or own[-1] > IGNORE else -1)
    named = sum(not is_background(name) for name in listed.names.values())
    if len(values) < 2 or (named > 1 and (listed.colours or max(values) <= len(listed.names))):
        return False
    counted = 5 * counts.count(-1) <= len(counts) and len(set(counts) - {-1, 0}) > 1
    return 3 * sum(whole) >= len(whole) and (asked or counted)


def stored_ids(path: str) -> Ids:
    return masks.codes(masks.stored_values(path), "colours")


def _solid_values(ids: Ids) -> list[int]:
    """The values of objects, without those of soft edges and of ignored pixels."""
    middle = ids[1:-1, 1:-1]
    solid = (middle != 0) & (middle == ids[:-2, 1:-1]) & (middle == ids[2:, 1:-1])
    values = np.unique(middle[solid & (middle == ids[1:-1, :-2]) & (middle == ids[1:-1, 2:])]).tolist()
    return values[:-1] if _has_void(values) else values


def _has_void(values: Sequence[int]) -> bool:
    """Whether 255 stands apart from a count that starts at 1."""
    return bool(values) and values[0] == 1 and values[-1] == IGNORE and values[-2] < IGNORE - 1


def marks_ignored(path: str, comment: str) -> bool:
    """Whether a mask says that 255 is no class and no object: by Lenscast's comment, or by Pascal VOC's palette."""
    with Image.open(path) as image:
        palette = image.getpalette() if image.mode == "P" else None
        void = bytes((palette or [])[3 * IGNORE :]) == VOID_COLOUR.to_bytes(3)
        return void or image.info.get("Comment") == comment


def is_own_mask(path: str) -> bool:
    """Whether Lenscast wrote a mask of ids."""
    with suppress(OSError, SyntaxError, ValueError, Image.DecompressionBombError), Image.open(path) as image:
        return image.info.get("Comment") == INSTANCE_MASK_COMMENT
    return False


def _is_one_region(inside: NDArray[np.bool_]) -> bool:
    areas = cv2.connectedComponentsWithStats(np.ascontiguousarray(inside).view(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    return bool(areas.max() >= 0.7 * areas.sum())


def id_shapes(path: str, header: images.Header) -> dict[int, Shape]:
    """Return the object of each id in a mask file, with no class yet. Ignored pixels have negative ids."""
    ids = stored_ids(path)
    check_aspect_ratio(path, ids, header)
    if coloured := ids.dtype == np.uint32:
        ids = ids.astype(np.int32)  # which OpenCV can resize
    shapes = _shapes_by_value(path, ids := masks.fit_to_image(ids, header))
    if coloured and 2 * len(solid := _solid_values(ids)) < len(shapes):  # the other colours are blends at the edges
        return {value: shapes[value] for value in solid}
    if IGNORE in shapes and (_has_void(list(shapes)) or marks_ignored(path, INSTANCE_MASK_COMMENT)):
        del shapes[IGNORE]
        wide = cv2.morphologyEx((ids == IGNORE).view(np.uint8), cv2.MORPH_OPEN, _BORDER) > 0
        for number, shape in enumerate(masks.component_shapes(wide, ""), 1):
            shapes[-number], shape.ignore = shape, True
    return shapes


def _shapes_by_value(path: str, ids: Ids) -> dict[int, Shape]:
    """It takes one pass over the pixels, however many objects there are."""
    height, flat = len(ids), ids.T.ravel()
    edges = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [flat.size]])
    values = flat[edges[:-1]]
    runs = np.flatnonzero(values)
    runs = runs[np.argsort(values[runs], kind="stable")]
    groups = np.flatnonzero(np.diff(values[runs].astype(np.int64), prepend=0))
    if len(runs) > _MAX_RUNS or len(groups) > MAX_OBJECTS:
        raise images.ImageError(path, f"it would hold {len(groups):,} objects, and is no mask of ids")
    shapes = {}
    for first, last in itertools.pairwise([*groups.tolist(), len(runs)]):
        starts, ends = edges[runs[first:last]], edges[runs[first:last] + 1]
        (lefts, tops), (rights, bottoms) = np.divmod(starts, height), np.divmod(ends - 1, height)
        top, bottom = (0, height) if (lefts != rights).any() else (int(tops.min()), int(bottoms.max()) + 1)
        lengths = np.diff(np.stack([starts, ends], 1).ravel(), prepend=0, append=flat.size).tolist()
        box: list[float] = [int(lefts[0]), top, int(rights[-1]) + 1, bottom]
        shapes[int(values[runs[first]])] = Shape("", box, rle=lengths if lengths[-1] else lengths[:-1])
    return shapes


def id_records(
    tree: FileTree, entries: Sequence[MaskEntry], notes: ReadNotes, classes: Mapping[str, Record] | None = None
) -> Iterator[Record]:
    """Yield each image with an object for each id. `classes` holds masks of classes, by the image's absolute path."""
    lists = {folder_of(mask): class_list(tree, mask) for _, mask, _ in entries if mask}
    named = [name for listed in lists.values() for name in listed.names.values() if not is_background(name)]
    if classes is None:
        notes.classes = task_classes("segment", named if len(named) == 1 else [])
    known, numbers = set(notes.classes), {name: number for number, name in enumerate(notes.classes)}
    notes.details["masks"] = INSTANCE_IDS
    notes.warnings.append(
        "The masks are read as instances: each value or colour is one object. "
        "To read them as indices or binary or colours, import again with --masks."
    )

    def read(entry: MaskEntry) -> Record | images.ImageError:
        image, mask, split = entry
        record = Record(tree.absolute(image), split=split)
        if mask is None or (classes is not None and record.path not in classes):
            return record
        try:
            header = images.read_header(record.path)
            shapes = id_shapes(tree.absolute(mask), header)
            if classes is None:
                class_of = _classes_in_ids(lists[folder_of(mask)], shapes)
            else:
                class_of = _classes_in_mask(classes[record.path], numbers, shapes)
        except images.ImageError as error:
            return error
        for value, shape in shapes.items():
            shape.label = class_of(value)
        record.width, record.height = header.width, header.height
        record.shapes = [shape for shape in shapes.values() if shape.label]
        return record

    with iterating(ordered_map(read, entries, cores(), 8 * cores())) as results:
        for (image, _, split), record in zip(entries, results, strict=True):
            if isinstance(record, images.ImageError):
                notes.skip(record.name, record.reason)
                if record.name == tree.peek(image):
                    continue
                record = notes.unlabelled(tree.absolute(image))
                record.split = split
            elif record.shapes is None:
                notes.tally(NO_MASK, image)
            elif not record.classes <= known:
                known |= record.classes
                notes.classes = task_classes("segment", filter(known.__contains__, named))
            yield record


def _classes_in_ids(listed: ClassList, ids: Iterable[int]) -> Callable[[int], str]:
    """Only a class list can show that the ids hold classes too, since 1000 and 2000 may just be two objects."""
    names = [name for name in listed.names.values() if not is_background(name)]
    own = [value for value in ids if value > 0]
    for factor in _CLASS_FACTORS if len(names) > 1 else ():
        if own and all(value >= factor and value % factor < 200 and value // factor in listed.names for value in own):
            return lambda value: listed.names[value // factor] if value > 0 else names[0]
    return lambda _: names[0] if len(names) == 1 else OBJECT_CLASS


def _classes_in_mask(record: Record, numbers: Mapping[str, int], shapes: Mapping[int, Shape]) -> Callable[[int], str]:
    """An object has the class that covers most of it, and none if that is the background."""
    mask, names = np.asarray(masks.class_mask(record, numbers)), list(numbers)

    def class_of(value: int) -> str:
        patch = rle.decode_patch(shapes[value].rle or [], record.height)
        votes = np.bincount(patch.of(mask)[patch.inside], minlength=IGNORE + 1)[1:IGNORE]
        if votes.any():
            return names[1 + int(votes.argmax())]
        return min(record.mask.areas or names[1:2] or [""]) if record.mask and shapes[value].ignore else ""

    return class_of
