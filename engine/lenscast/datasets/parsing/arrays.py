"""Reads data sets that are stored as arrays: a stack of images or a matrix of features, and their labels."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lenscast.core import images, limits
from lenscast.core.errors import LenscastError
from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import folder_of, name_of
from lenscast.core.intensity_range import depth_range
from lenscast.datasets.parsing.class_lists import ClassList, ClassLists, names_by_index
from lenscast.datasets.parsing.folder_names import name_words, split_of
from lenscast.datasets.parsing.mask_legends import mask_records
from lenscast.datasets.parsing.pages import MaskEntry
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions
from lenscast.datasets.parsing.unpacking import Unpacker, encode_image
from lenscast.labels.records import Record

_LABEL_WORDS = {"y", "label", "labels", "target", "targets", "mask", "masks", "gt", "text", "texts"}
_NAME_WORDS = {"classes", "names"}


@dataclass(frozen=True, slots=True)
class StoredArray:
    file: str
    key: str  # within the file, if it holds several
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[], NDArray[Any]]

    @property
    def words(self) -> set[str]:
        return set(name_words(self.key or name_of(self.file)))

    @property
    def split(self) -> str | None:
        return split_of(f"{self.file}/{self.key}")

    def load(self, tree: FileTree) -> NDArray[Any]:
        if math.prod(self.shape) * self.dtype.itemsize > limits.ARRAY_BYTES:
            raise LenscastError(
                f"{tree.absolute(self.file)} holds an array of more than {limits.ARRAY_BYTES // 2**30} GB. "
                "Save it in several files."
            )
        tree.mark_used(self.file)
        return self.read()


ArrayPair = tuple[StoredArray, StoredArray | None]


def detect_arrays(
    format: str, tree: FileTree, choices: ReadOptions, arrays: list[StoredArray]
) -> Iterator[FormatCandidate]:
    """`arrays` include those beside a single file, which are used only where they pair up with it."""
    arrays = [array for array in arrays if array.shape and min(array.shape) > 0]
    inputs = [array for array in arrays if len(array.shape) > 1 and not array.words & _LABEL_WORDS]
    pairs = [(array, _labels_of(array, arrays)) for array in inputs if array.dtype.kind in "buif"]
    pairs = [pair for pair in pairs if not tree.only or tree.only in {array.file for array in pair if array}]
    photos = [pair for pair in pairs if _image_shape(pair[0])]
    masked = [pair for pair in photos if pair[1] and len(pair[1].shape) > 2]
    rows = [
        (x, y) for x, y in pairs if len(x.shape) == 2 and y and y.dtype.kind in "uif" and math.prod(y.shape[1:]) == 1
    ]
    weight = 0.2 if tree.images else 0.52
    if masked:
        yield FormatCandidate(format, "segment", partial(_read_masks, tree, masked, choices), weight)
    elif photos:
        yield FormatCandidate(format, "classify", partial(_read_images, tree, photos, arrays, False), weight)
        if any(y and y.dtype.kind in "SU" for _, y in photos):
            yield FormatCandidate(
                format, "text-recognize", partial(_read_images, tree, photos, arrays, True), 0.9 * weight
            )
    if rows:
        yield FormatCandidate(format, "regress", partial(_read_rows, tree, rows), 0.9 * weight, fallback=bool(photos))


def _labels_of(inputs: StoredArray, arrays: list[StoredArray]) -> StoredArray | None:
    fitting = [
        array
        for array in arrays
        if array is not inputs
        and (array.shape[0], array.split) == (inputs.shape[0], inputs.split)
        and (
            array.file == inputs.file
            or not (array.key or inputs.key or folder_of(array.file) != folder_of(inputs.file))
        )
        and not array.words & _NAME_WORDS
        and (array.words & _LABEL_WORDS or len(array.shape) == 1)
    ]

    def likeness(array: StoredArray) -> tuple[bool, int]:
        own, other = (name_of(each.file) + each.key for each in (array, inputs))
        same = sum(
            a == b
            for text in (slice(None), slice(None, None, -1))
            for a, b in zip(own[text], other[text], strict=False)
        )
        return bool(array.words & _LABEL_WORDS), same

    return max(fitting, key=likeness, default=None)


def _image_shape(array: StoredArray) -> tuple[int, ...] | None:
    """Return the array's shape as a stack of images, with the channels first or last, or None if it is not one."""
    count, *rest = array.shape
    if len(rest) == 1:  # flat rows, as MNIST often comes
        side = math.isqrt(rest[0])
        return (count, side, side) if side >= 8 and side * side == rest[0] else None
    if len(rest) == 2 and rest[1] == 3 and min(count, rest[0]) >= 8:
        return 1, *array.shape
    fits = len(rest) == 2 or (len(rest) == 3 and (rest[2] in (1, 3, 4) or rest[0] in (1, 3, 4)))
    return array.shape if fits and math.prod(rest) <= 4 * images.MAX_PIXELS else None


def _stack(array: StoredArray, tree: FileTree) -> NDArray[Any]:
    stack = array.load(tree).reshape(_image_shape(array) or array.shape)
    return np.moveaxis(stack, 1, 3) if stack.ndim == 4 and stack.shape[3] not in (1, 3, 4) else stack


def _storage_dtype(tree: FileTree, arrays: list[StoredArray]) -> tuple[type[np.number[Any]], int]:
    """Return the dtype and scale factor that preserve contrast. All arrays share them, so that splits match."""
    if all(array.dtype == np.uint8 for array in arrays):
        return np.uint8, 1
    finite = (stack[np.isfinite(stack)] for stack in (array.load(tree) for array in arrays))
    ends = [(float(values.min()), float(values.max())) for values in finite if values.size] or [(0, 0)]
    low, high = min(low for low, _ in ends), max(high for _, high in ends)
    whole = low >= 0 and all(array.dtype.kind != "f" for array in arrays)
    if high <= 255 and (whole or depth_range(low, high, 1 / 3)):
        return np.uint8, 255 if high <= 1 else 1
    return np.uint16 if whole and high <= 65535 else np.float32, 1


def _unpack_images(
    tree: FileTree, pairs: list[ArrayPair], notes: ReadNotes
) -> Iterator[tuple[ArrayPair, Unpacker, list[str]]]:
    depth, factor = _storage_dtype(tree, [inputs for inputs, _ in pairs])
    used = {array.file for pair in pairs for array in pair if array}
    for file in tree.with_suffixes(".npy", ".npz") if not tree.only else ():
        if file not in used:
            notes.skip(tree.absolute(file), "it holds neither a stack of images nor the labels of one")
    for pair in pairs:
        array, paths = pair[0], []
        unpacker = Unpacker(tree.absolute(array.file) + (array.key and f"-{name_of(array.key)}"), notes)
        stack = _stack(array, tree)
        for index, pixels in enumerate(stack):
            if not index % 100:
                tree.progress(f"Unpacking {name_of(array.file)}", index, len(stack))
            if depth is np.uint8 and pixels.dtype != depth:
                pixels = np.rint(np.nan_to_num(pixels.astype(float)).clip(0, 255 / factor) * factor)
            paths.append(unpacker.save(f"{index:0{len(str(len(stack)))}}", encode_image(pixels.astype(depth))))
        yield pair, unpacker, paths
        unpacker.finish()


def _label_strings(array: StoredArray, tree: FileTree) -> list[str]:
    values = array.load(tree)
    values = values.reshape(len(values), -1)
    values = values.argmax(axis=1) if values.shape[1] > 1 else values[:, 0]  # one-hot
    if values.dtype.kind == "S":
        return [value.decode(errors="replace") for value in values]
    return [str(value).removesuffix(".0") if values.dtype.kind == "f" else str(value) for value in values.tolist()]


def _read_images(
    tree: FileTree, pairs: list[ArrayPair], arrays: list[StoredArray], as_text: bool, notes: ReadNotes
) -> Iterator[Record]:
    labels = {inputs: _label_strings(given, tree) for inputs, given in pairs if given}
    files = {inputs.file for inputs, _ in pairs}
    embedded = {
        array.file: ClassList(array.file, dict(enumerate(_label_strings(array, tree))))
        for array in arrays
        if array.words & _NAME_WORDS and array.dtype.kind in "SU" and array.file in files
    }
    # A file's own names come first. Those in another file count as a class list in its folder.
    lists = ClassLists(tree, list(embedded.values()))
    nearest = {inputs: embedded.get(inputs.file) or lists.near(inputs.file) for inputs in labels if not as_text}
    names: dict[StoredArray, dict[str, str]] = {}
    for file, listed in {listed.file: listed for listed in nearest.values()}.items():
        sharing = [inputs for inputs in nearest if nearest[inputs].file == file]
        names |= dict.fromkeys(
            sharing, names_by_index(tree, {value for each in sharing for value in labels[each]}, listed, notes)
        )
    for (inputs, _), _, paths in _unpack_images(tree, pairs, notes):
        values = labels.get(inputs, [])
        for path, value in zip(paths, values if len(values) == len(paths) else [""] * len(paths), strict=True):
            said = names.get(inputs, {}).get(value, value) or None
            yield Record(path, label=None if as_text else said, text=said if as_text else None, split=inputs.split)


def _read_masks(tree: FileTree, pairs: list[ArrayPair], choices: ReadOptions, notes: ReadNotes) -> Iterator[Record]:
    entries: list[MaskEntry] = []
    for (inputs, given), unpacker, paths in _unpack_images(tree, pairs, notes):
        for index, (path, mask) in enumerate(zip(paths, given.load(tree) if given else (), strict=False)):
            mask = mask.squeeze(0) if mask.ndim == 3 and len(mask) == 1 else mask
            mask = mask.argmax(axis=2) if mask.ndim == 3 and mask.shape[2] > 1 and mask.max() <= 1 else mask
            values = np.where(mask < 0, 255, np.rint(np.nan_to_num(mask.astype(float)))).clip(0, 255).astype(np.uint8)
            saved = unpacker.save(f"{index}_mask", encode_image(values))
            entries.append((tree.relative(path), tree.relative(saved), inputs.split))
    return mask_records(tree, entries, choices.masks, notes)


def _read_rows(tree: FileTree, pairs: list[tuple[StoredArray, StoredArray]], notes: ReadNotes) -> Iterator[Record]:
    columns = [*(f"x{index}" for index in range(1, pairs[0][0].shape[1] + 1)), "y"]
    notes.details = {"target": "y", "columns": dict.fromkeys(columns, "number")}
    part = 0
    for inputs, targets in pairs:
        path = tree.absolute(inputs.file)
        if inputs.shape[1] != len(columns) - 1:
            raise LenscastError(f"{path} has {inputs.shape[1]} columns, and another array has {len(columns) - 1}.")
        for index, row in enumerate(np.column_stack([inputs.load(tree), targets.load(tree)]).astype(float), 1):
            cells = [value if math.isfinite(value) else None for value in row.tolist()]
            part += 1
            if cells[-1] is None:
                notes.skip(f"{path}, row {index}", "its target is not a number")
            else:
                yield Record(path, part, split=inputs.split, values=dict(zip(columns, cells, strict=True)))
