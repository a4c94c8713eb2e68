"""Perceptual hashes, which find a picture again at another size, quality or exposure."""

from collections.abc import Iterable, Iterator
from itertools import chain

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.core.progress import Progress, silent
from lenscast.core.texture_hash import GRAIN_BYTES, grain_of, same_surfaces

_VERSION = 1  # the first byte of a fingerprint
_SIDE, _BAND = 32, 11  # the lowest 11 x 11 frequencies of a 32 x 32 grey picture
LOOK_BYTES = 3 + _BAND * _BAND  # without the grain, which not every one has; runs store these, so they never change
_PATTERN = slice(4, LOOK_BYTES)  # after the version, the aspect ratio and two bytes of tint
_WEIGHTS = np.hypot(*np.indices((_BAND, _BAND))).astype(np.float32).ravel()[1:]  # detail outweighs lighting
_RAMP = np.minimum(np.sin(np.linspace(0, np.pi, _SIDE, dtype=np.float32)) * 2, 1)
_WINDOW = np.outer(_RAMP, _RAMP)  # fades the edges, which a slightly different crop changes most
_DOWN, _ACROSS = (axis.ravel()[1:] for axis in np.indices((_BAND, _BAND)))
_SWAPPED = _ACROSS * _BAND + _DOWN - 1
_SIGNS = np.array([(-1) ** (x * _ACROSS + y * _DOWN) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))] * 2, np.float32)

_NEAR = 0.2  # distances are 1 - cosine
_CROWD = 12  # the neighbour whose distance stands for the crowd's
_APART = 0.17  # of the crowd's distance
_ASPECT, _TINT = 3, 10  # in a fingerprint's steps: 7% of the aspect ratio, 4% of the colour's mix
_TURNED = 0.04  # a flipped or turned copy is otherwise the same
_LEAF, _TREES = 256, 5
_BLOCK = 8192  # rows at a time, to bound the memory
_ALL_GRAINS = 2048  # up to so many, every two are compared
_MOST_VIEWS = 32  # of one surface; more pictures that match show a fixture or a printed pattern


def fingerprint(image: NDArray[np.uint8], size: tuple[int, int] | None = None) -> bytes:
    """Up to 252 bytes that describe the look of an RGB picture; `size` is its own, if it was decoded smaller."""
    height, width = image.shape[:2]
    small = cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    pattern = cv2.dct((grey - grey.mean()) * _WINDOW)[:_BAND, :_BAND].ravel()[1:] * _WEIGHTS
    pattern *= 127 / max(float(np.abs(pattern).max()), 1.0)
    red, green, blue = (channel + 1 for channel in cv2.mean(small)[:3])
    tint = [255 * channel / (red + green + blue) - 128 for channel in (red, blue)]
    head = [_VERSION, 32 * np.log2(width / height), *tint]
    look = np.rint(np.concatenate([head, pattern])).clip(-127, 127).astype(np.int8)
    return look.tobytes() + grain_of(image, *size or (width, height))


def turned_distances(first: bytes, second: bytes) -> NDArray[np.float32]:
    """From one fingerprint in each of EXIF's eight orientations to another."""
    prints = np.frombuffer(first[:LOOK_BYTES] + second[:LOOK_BYTES], np.int8).reshape(2, LOOK_BYTES)
    return _turned_distances(prints[:1], prints[1:])[0]


def alike_in_tint(first: bytes, second: bytes) -> bool:
    one, other = (np.frombuffer(look[2:4], np.int8).astype(int) for look in (first, second))
    return bool(np.abs(one - other).max() <= _TINT)


def _turned_distances(firsts: NDArray[np.int8], seconds: NDArray[np.int8]) -> NDArray[np.float32]:
    """N, 8. A flip changes the signs of the odd frequencies, and a quarter turn also swaps the two axes."""
    one, other = unit_patterns(firsts), unit_patterns(seconds)
    return 1 - np.concatenate([(one * other) @ _SIGNS[:4].T, (one[:, _SWAPPED] * other) @ _SIGNS[4:].T], axis=1)


def families(fingerprints: Iterable[bytes], progress: Progress = silent) -> NDArray[np.int64]:
    """For each fingerprint, the place of the first of its family. The time grows with their number."""
    prints = (
        np.fromiter(fingerprints, f"S{LOOK_BYTES + GRAIN_BYTES}").view(np.int8).reshape(-1, LOOK_BYTES + GRAIN_BYTES)
    )
    count = len(prints)
    pairs = _near_pairs(prints, _TREES, progress)
    pairs = pairs[np.abs(np.diff(prints[pairs, 1].astype(np.int16))[:, 0]) <= _ASPECT]
    pairs = np.concatenate([pairs, _grain_pairs(prints, progress)])
    return connect(count, _of_one_tint(prints, pairs))


def turned_pairs(prints: NDArray[np.int8], progress: Progress = silent) -> NDArray[np.int64]:
    """Pairs of rows of fingerprints, of which one is the other flipped or turned by quarters."""
    unturned = prints.copy()
    for start in range(0, len(prints), _BLOCK):
        strengths = np.abs(prints[start : start + _BLOCK, _PATTERN].astype(np.float32))
        strengths += strengths[:, _SWAPPED]
        unturned[start : start + _BLOCK, _PATTERN] = np.rint((strengths - strengths.mean(axis=1, keepdims=True)) / 2)
    pairs = _of_one_tint(prints, _near_pairs(unturned, 2, progress))
    found = [pairs[:0]]
    for start in range(0, len(pairs), _BLOCK):
        first, second = prints[pairs[start : start + _BLOCK].T]
        distances = _turned_distances(first, second)
        found.append(pairs[start : start + _BLOCK][(distances.min(axis=1) < _TURNED) & (distances[:, 0] >= _TURNED)])
    return _of_small_families(len(prints), np.concatenate(found))


def distances_between(prints: NDArray[np.int8], pairs: NDArray[np.int64]) -> NDArray[np.float32]:
    distances = np.empty(len(pairs), np.float32)
    for start in range(0, len(pairs), _BLOCK):
        first, second = prints[pairs[start : start + _BLOCK].T]
        distances[start : start + _BLOCK] = 1 - np.einsum("ij,ij->i", unit_patterns(first), unit_patterns(second))
    return distances


def _near_pairs(prints: NDArray[np.int8], trees: int, progress: Progress) -> NDArray[np.int64]:
    count = len(prints)
    crowd = np.full(count, np.inf, np.float32)
    found = [(np.zeros((0, 2), np.int64), np.zeros(0, np.float32))]
    trees, done = (1 if count <= _LEAF else trees), 0
    for tree in range(trees if count > 1 else 0):
        for rows in _leaves(prints, np.random.default_rng(tree)):
            progress("Looking for duplicates", done // trees, count)
            found.append(_close_pairs(prints, rows, crowd))
            done += len(rows)
    pairs, distances = (np.concatenate(part) for part in zip(*found, strict=True))
    return pairs[distances <= _APART * crowd[pairs].min(axis=1)]


def _of_one_tint(prints: NDArray[np.int8], pairs: NDArray[np.int64]) -> NDArray[np.int64]:
    return pairs[(np.abs(np.diff(prints[pairs, 2:4].astype(np.int16), axis=1)) <= _TINT).all((1, 2))]


def _of_small_families(count: int, pairs: NDArray[np.int64]) -> NDArray[np.int64]:
    family = connect(count, pairs)
    return pairs[np.bincount(family)[family[pairs[:, 0]]] <= _MOST_VIEWS]


def connect(count: int, pairs: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each of `count` items, the lowest item that a chain of pairs ties it to."""
    first = np.arange(count)
    while (apart := first[pairs[:, 0]] != first[pairs[:, 1]]).any():
        pairs = pairs[apart]
        np.minimum.at(first, first[pairs].max(axis=1), first[pairs].min(axis=1))
        while not np.array_equal(higher := first[first], first):
            first = higher
    return first


def _grain_pairs(prints: NDArray[np.int8], progress: Progress) -> NDArray[np.int64]:
    having = np.flatnonzero(prints[:, LOOK_BYTES:].any(axis=1))
    if len(having) < 2:
        return np.zeros((0, 2), np.int64)
    grains = prints[having, LOOK_BYTES:].view(np.uint8)
    blocks: Iterator[NDArray[np.int64]] = iter([np.arange(len(having))])
    if len(having) > _ALL_GRAINS:  # crops meet by their look, and flipped copies by a part of their grain
        bits = 2 * np.unpackbits(grains[:, ::8], axis=1).view(np.int8) - 1
        ways = *[prints[having, :LOOK_BYTES]] * 2, bits
        blocks = chain.from_iterable(_leaves(way, np.random.default_rng(tree)) for tree, way in enumerate(ways))
    found = []
    for rows in blocks:
        progress("Looking for cropped and flipped copies", 0, 0)
        found.append(having[rows[same_surfaces(grains[rows])]])
    return _of_small_families(len(prints), np.concatenate(found))


def _leaves(prints: NDArray[np.int8], random: np.random.Generator) -> Iterator[NDArray[np.int64]]:
    """Cut the rows along random directions into blocks of at most `_LEAF`, so that alike rows tend to share one."""
    blocks = -(-len(prints) // _LEAF)
    directions = random.standard_normal((LOOK_BYTES - 4, 24)).astype(np.float32)
    places = np.empty((directions.shape[1], len(prints)), np.float32)
    for start in range(0, len(prints), _BLOCK):
        places[:, start : start + _BLOCK] = (unit_patterns(prints[start : start + _BLOCK]) @ directions).T
    stack = [(np.arange(len(prints)), blocks, 0)]
    while stack:
        rows, blocks, depth = stack.pop()
        if blocks <= 1:
            yield rows
            continue
        cut = len(rows) * (blocks // 2) // blocks
        rows = rows[np.argpartition(places[depth % len(places)][rows], cut)]
        stack += [(rows[:cut], blocks // 2, depth + 1), (rows[cut:], blocks - blocks // 2, depth + 1)]


def _close_pairs(
    prints: NDArray[np.int8], rows: NDArray[np.int64], crowd: NDArray[np.float32]
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """The pairs in one block that may be duplicates, with their distances. Lowers `crowd` by what the block shows."""
    unit = unit_patterns(prints[rows])
    # numpy would share so small a product among threads, which on a busy computer takes ten times as long.
    distances = 1 - np.asarray(cv2.gemm(unit, unit, 1, np.empty(0), 0, flags=cv2.GEMM_2_T), np.float32)
    neighbour = min(_CROWD, len(rows) - 1)
    if neighbour > 1:
        crowd[rows] = np.minimum(crowd[rows], np.partition(distances, neighbour, axis=1)[:, neighbour])
    first, second = np.nonzero(distances < np.minimum(_NEAR, _APART * crowd[rows])[:, None])
    first, second = first[first < second], second[first < second]
    return np.stack([rows[first], rows[second]], axis=1), distances[first, second]


def unit_patterns(prints: NDArray[np.int8]) -> NDArray[np.float32]:
    patterns = prints[:, _PATTERN].astype(np.float32)
    return patterns / np.maximum(np.linalg.norm(patterns, axis=1, keepdims=True), 1)
