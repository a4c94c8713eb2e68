"""The structure of an element. As in tf.data, tuples and dicts are structure, and all else, a list too, is a leaf."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lenscast.core.errors import LenscastError


def is_nest(value: Any) -> bool:
    return isinstance(value, tuple | Mapping)


def is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def map_leaves(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Apply `function` to the corresponding leaves of each nest, and return the results in the structure of `first`."""
    if not is_nest(first):
        return function(first, *others)
    for other in others:
        if _structure(other) != _structure(first):
            raise LenscastError(f"Expected {_describe(first)} but found {_describe(other)}; the two must match.")
    if isinstance(first, Mapping):
        return {key: map_leaves(function, first[key], *(other[key] for other in others)) for key in first}
    parts = [map_leaves(function, *group) for group in zip(first, *others, strict=True)]
    return type(first)(*parts) if hasattr(first, "_fields") else tuple(parts)


def leaves(nest: Any) -> list[Any]:
    found: list[Any] = []
    map_leaves(found.append, nest)
    return found


def copy_leaves(nest: Any) -> Any:
    """Copy an element's arrays, so that a later step may change them in place."""
    return map_leaves(_copy, nest)


def _copy(leaf: Any) -> Any:
    if isinstance(leaf, list):
        return [copy_leaves(part) for part in leaf]
    if isinstance(leaf, np.ndarray):
        return np.array(leaf)
    return leaf.clone() if is_tensor(leaf) else leaf


def _structure(nest: Any) -> Any:
    return nest.keys() if isinstance(nest, Mapping) else len(nest) if isinstance(nest, tuple) else None


def _describe(nest: Any) -> str:
    if isinstance(nest, Mapping):
        return f"a dict with the keys {list(nest)}"
    return f"a tuple of {len(nest)}" if isinstance(nest, tuple) else f"a single {type(nest).__name__}"
