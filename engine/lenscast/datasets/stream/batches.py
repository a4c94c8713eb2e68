"""Collates a group of elements into a batch."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Number
from typing import Any

import numpy as np

from lenscast.core.errors import LenscastError
from lenscast.datasets.stream.graph import Item
from lenscast.datasets.stream.nests import is_nest, is_tensor, map_leaves

Stack = Callable[[Sequence[Any]], Any]
"""Joins arrays or numbers of one shape along a new first axis."""


def stack_arrays(values: Sequence[Any]) -> Any:
    """Python's floats become float32 and its ints int64; arrays keep their type."""
    array = np.asarray(values)
    return array.astype(np.float32) if array.dtype == np.float64 and _is_python(values[0]) else array


def collate(stack: Stack, group: Item) -> Item:
    def join(*values: Any) -> Any:
        if any(map(is_nest, values)):
            raise LenscastError("The elements of a batch must have one structure, but only some are tuples or dicts.")
        numeric = list(map(_is_numeric, values))
        if not any(numeric):
            return list(values)
        if not all(numeric) and not all(isinstance(value, list) for value in values):
            value, origin = next((v, o) for v, (_, o), ok in zip(values, group[0], numeric, strict=True) if not ok)
            raise LenscastError(
                f"{value!r:.60}{_origin_note(origin)} cannot join a batch of numbers. Replace or filter it."
            )
        shapes = [() if isinstance(value, int | float) else tuple(np.shape(value)) for value in values]
        for shape, (_, origin) in zip(shapes, group[0], strict=True):
            if shape != shapes[0]:
                raise LenscastError(
                    f"An element of shape {shape}{_origin_note(origin)} cannot join a batch of shape {shapes[0]}. "
                    "Resize the elements, or use padded_batch."
                )
        return stack(values)

    return map_leaves(join, *(element for element, _ in group[0])), None


def collate_padded(stack: Stack, shapes: Any, fills: Any, group: Item) -> Item:
    elements, origins = zip(*group[0], strict=True)

    def join(_: Any, wanted: Any, fill: Any, *values: Any) -> Any:
        if all(not isinstance(value, list) and not _is_numeric(value) for value in values):
            return list(values)
        arrays = [value if is_tensor(value) else _array(value) for value in values]
        shape = _padded_shape([tuple(array.shape) for array in arrays], wanted, origins)
        like = max(arrays, key=lambda array: (0 not in array.shape, "float" in str(array.dtype)))  # [] has no type
        if is_tensor(like):
            canvases = like.new_full((len(arrays), *shape), fill or 0)
        elif like.dtype == object:
            blank = b"" if like.size and isinstance(like.flat[0], bytes) else ""
            canvases = np.full((len(arrays), *shape), blank if fill is None else fill, object)
        else:
            canvases = np.full((len(arrays), *shape), fill or 0, like.dtype)
        for row, array in enumerate(arrays):
            canvases[(row, *map(slice, array.shape))] = array
        return canvases.tolist() if canvases.dtype == object else stack(canvases)

    first = elements[0]
    return map_leaves(join, first, _broadcast(shapes, first), _broadcast(fills, first), *elements), None


def _padded_shape(shapes: list[tuple[int, ...]], wanted: Any, origins: Sequence[str | None]) -> list[int]:
    sides: list[Any] = (
        [None] * len(shapes[0]) if wanted is None else [wanted] if isinstance(wanted, Integral) else list(wanted)
    )
    limits = [None if side == -1 else side for side in sides]
    for shape, origin in zip(shapes, origins, strict=True):
        if len(shape) != len(limits) or any(m is not None and n > m for n, m in zip(shape, limits, strict=True)):
            raise LenscastError(f"An element of shape {shape}{_origin_note(origin)} cannot be padded to {sides}.")
    return [max(shape[axis] for shape in shapes) if side is None else side for axis, side in enumerate(limits)]


def _broadcast(option: Any, element: Any) -> Any:
    """Broadcast an option over an element's structure. It may be one value, or omit some keys."""
    if isinstance(element, Mapping) and isinstance(option, Mapping) and option.keys() <= element.keys():
        return {key: _broadcast(option.get(key), part) for key, part in element.items()}
    if isinstance(element, tuple) and isinstance(option, tuple) and len(option) == len(element):
        return tuple(map(_broadcast, option, element))
    return option if is_nest(option) else map_leaves(lambda _: option, element)


def _array(value: Any) -> Any:
    return stack_arrays([value])[0, ...] if _is_numeric(value) else np.array(value, object)


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and _is_numeric(value[0])
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biufc"
    return isinstance(value, Number) or is_tensor(value)


def _is_python(value: Any) -> bool:
    return all(map(_is_python, value[:1])) if isinstance(value, list) else type(value) in (bool, int, float)


def _origin_note(origin: str | None) -> str:
    return f" (from {origin})" if origin else ""
