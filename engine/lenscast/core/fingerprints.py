"""Perceptual hashes, which find duplicates of an image at another size, quality or exposure.

A fingerprint is a DCT hash, followed by a texture hash if the image has enough texture.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.core.progress import Progress, silent
from lenscast.core.texture_hash import TEXTURE_HASH_BYTES, matching_textures, texture_hash

_VERSION = 1  # the first byte of a fingerprint
_SIDE, _BAND = 32, 11  # the lowest 11 x 11 frequencies of a 32 x 32 grey picture
DCT_HASH_BYTES = 3 + _BAND * _BAND  # without the optional texture hash; runs store these bytes, so the layout is fixed
_PATTERN = slice(4, DCT_HASH_BYTES)  # after the version, the aspect ratio and two bytes of tint
_WEIGHTS = np.hypot(*np.indices((_BAND, _BAND))).astype(np.float32).ravel()[1:]  # detail outweighs lighting
_RAMP = np.minimum(np.sin(np.linspace(0, np.pi, _SIDE, dtype=np.float32)) * 2, 1)
_WINDOW = np.outer(_RAMP, _RAMP)  # fades the edges, which a slightly different crop changes most
_FREQUENCY_Y, _FREQUENCY_X = (axis.ravel()[1:] for axis in np.indices((_BAND, _BAND)))
_TRANSPOSED = _FREQUENCY_X * _BAND + _FREQUENCY_Y - 1
_SIGNS = np.array(
    [(-1) ** (x * _FREQUENCY_X + y * _FREQUENCY_Y) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))] * 2, np.float32
)

_MAX_DISTANCE = 0.2  # distances are 1 - cosine
_REFERENCE_NEIGHBOUR = 12  # the k-th nearest neighbour gives the distance of unrelated images
_MAX_DISTANCE_RATIO = 0.17  # to that neighbour's distance
_MAX_ASPECT_GAP, _MAX_TINT_GAP = 3, 10  # in a fingerprint's steps: 7% of the aspect ratio, 4% of the colour's mix
_MAX_ROTATED_DISTANCE = 0.04  # a flipped or turned copy is otherwise the same
_LEAF_SIZE, _TREES = 256, 5
_BLOCK = 8192  # rows at a time, to bound the memory
_MAX_EXHAUSTIVE = 2048  # up to this many texture hashes, all pairs are compared
_MAX_CLUSTER = 32  # a larger cluster shows a fixture or a printed pattern, not one surface
_MAX_COPY_DISTANCE = 0.01  # distances are 1 - cosine
_MAX_COPY_RATIO = 0.1  # of the distance to the next known picture
_MAX_DISTANCES = 1 << 24  # distances in memory at once


def fingerprint(image: NDArray[np.uint8], size: tuple[int, int] | None = None) -> bytes:
    """Hash an RGB image into at most 252 bytes. `size` is its original size, if it was decoded smaller."""
    height, width = image.shape[:2]
    small = cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    pattern = cv2.dct((grey - grey.mean()) * _WINDOW)[:_BAND, :_BAND].ravel()[1:] * _WEIGHTS
    pattern *= 127 / max(float(np.abs(pattern).max()), 1.0)
    red, green, blue = (channel + 1 for channel in cv2.mean(small)[:3])
    tint = [255 * channel / (red + green + blue) - 128 for channel in (red, blue)]
    header = [_VERSION, 32 * np.log2(width / height), *tint]
    dct_hash = np.rint(np.concatenate([header, pattern])).clip(-127, 127).astype(np.int8)
    return dct_hash.tobytes() + texture_hash(image, *size or (width, height))


def orientation_distances(first: bytes, second: bytes) -> NDArray[np.float32]:
    """Return the distances from `first`, in each of the eight EXIF orientations, to `second`."""
    hashes = np.frombuffer(first[:DCT_HASH_BYTES] + second[:DCT_HASH_BYTES], np.int8).reshape(2, DCT_HASH_BYTES)
    return _oriented_distances(hashes[:1], hashes[1:])[0]


def same_tint(first: bytes, second: bytes) -> bool:
    one, other = (np.frombuffer(dct_hash[2:4], np.int8).astype(int) for dct_hash in (first, second))
    return bool(np.abs(one - other).max() <= _MAX_TINT_GAP)


def _oriented_distances(firsts: NDArray[np.int8], seconds: NDArray[np.int8]) -> NDArray[np.float32]:
    """N, 8. A flip changes the signs of the odd frequencies, and a quarter turn also swaps the two axes."""
    one, other = unit_patterns(firsts), unit_patterns(seconds)
    return 1 - np.concatenate([(one * other) @ _SIGNS[:4].T, (one[:, _TRANSPOSED] * other) @ _SIGNS[4:].T], axis=1)


def duplicate_clusters(fingerprints: Iterable[bytes], progress: Progress = silent) -> NDArray[np.int64]:
    """Cluster near-duplicates in linear time. Return the index of the first member of each fingerprint's cluster."""
    hashes = (
        np.fromiter(fingerprints, f"S{DCT_HASH_BYTES + TEXTURE_HASH_BYTES}")
        .view(np.int8)
        .reshape(-1, DCT_HASH_BYTES + TEXTURE_HASH_BYTES)
    )
    count = len(hashes)
    pairs = _near_pairs(hashes, _TREES, progress)
    pairs = pairs[np.abs(np.diff(hashes[pairs, 1].astype(np.int16))[:, 0]) <= _MAX_ASPECT_GAP]
    pairs = np.concatenate([pairs, _texture_pairs(hashes, progress)])
    return component_roots(count, _with_same_tint(hashes, pairs))


def reoriented_pairs(hashes: NDArray[np.int8], progress: Progress = silent) -> NDArray[np.int64]:
    """Return the pairs of rows in which one image is a flip or a quarter rotation of the other."""
    invariant = hashes.copy()
    for start in range(0, len(hashes), _BLOCK):
        magnitudes = np.abs(hashes[start : start + _BLOCK, _PATTERN].astype(np.float32))
        magnitudes += magnitudes[:, _TRANSPOSED]
        invariant[start : start + _BLOCK, _PATTERN] = np.rint((magnitudes - magnitudes.mean(axis=1, keepdims=True)) / 2)
    pairs = _with_same_tint(hashes, _near_pairs(invariant, 2, progress))
    found = [pairs[:0]]
    for start in range(0, len(pairs), _BLOCK):
        first, second = hashes[pairs[start : start + _BLOCK].T]
        distances = _oriented_distances(first, second)
        found.append(
            pairs[start : start + _BLOCK][
                (distances.min(axis=1) < _MAX_ROTATED_DISTANCE) & (distances[:, 0] >= _MAX_ROTATED_DISTANCE)
            ]
        )
    return _in_small_clusters(len(hashes), np.concatenate(found))


def distances_between(hashes: NDArray[np.int8], pairs: NDArray[np.int64]) -> NDArray[np.float32]:
    distances = np.empty(len(pairs), np.float32)
    for start in range(0, len(pairs), _BLOCK):
        first, second = hashes[pairs[start : start + _BLOCK].T]
        distances[start : start + _BLOCK] = 1 - np.einsum("ij,ij->i", unit_patterns(first), unit_patterns(second))
    return distances


def _near_pairs(hashes: NDArray[np.int8], trees: int, progress: Progress) -> NDArray[np.int64]:
    count = len(hashes)
    reference = np.full(count, np.inf, np.float32)
    found = [(np.zeros((0, 2), np.int64), np.zeros(0, np.float32))]
    trees, done = (1 if count <= _LEAF_SIZE else trees), 0
    for tree in range(trees if count > 1 else 0):
        for rows in _leaves(hashes, np.random.default_rng(tree)):
            progress("Looking for duplicates", done // trees, count)
            found.append(_close_pairs(hashes, rows, reference))
            done += len(rows)
    pairs, distances = (np.concatenate(part) for part in zip(*found, strict=True))
    return pairs[distances <= _MAX_DISTANCE_RATIO * reference[pairs].min(axis=1)]


def _with_same_tint(hashes: NDArray[np.int8], pairs: NDArray[np.int64]) -> NDArray[np.int64]:
    return pairs[(np.abs(np.diff(hashes[pairs, 2:4].astype(np.int16), axis=1)) <= _MAX_TINT_GAP).all((1, 2))]


def _in_small_clusters(count: int, pairs: NDArray[np.int64]) -> NDArray[np.int64]:
    cluster = component_roots(count, pairs)
    return pairs[np.bincount(cluster)[cluster[pairs[:, 0]]] <= _MAX_CLUSTER]


def component_roots(count: int, pairs: NDArray[np.int64]) -> NDArray[np.int64]:
    """Find connected components. Return, for each of `count` items, the lowest item in its component."""
    first = np.arange(count)
    while (apart := first[pairs[:, 0]] != first[pairs[:, 1]]).any():
        pairs = pairs[apart]
        np.minimum.at(first, first[pairs].max(axis=1), first[pairs].min(axis=1))
        while not np.array_equal(higher := first[first], first):
            first = higher
    return first


def _texture_pairs(hashes: NDArray[np.int8], progress: Progress) -> NDArray[np.int64]:
    textured = np.flatnonzero(hashes[:, DCT_HASH_BYTES:].any(axis=1))
    if len(textured) < 2:
        return np.zeros((0, 2), np.int64)
    textures = hashes[textured, DCT_HASH_BYTES:].view(np.uint8)
    blocks: Iterator[NDArray[np.int64]] = iter([np.arange(len(textured))])
    if len(textured) > _MAX_EXHAUSTIVE:  # the DCT hash finds crops, and texture bits find flipped copies
        bits = 2 * np.unpackbits(textures[:, ::8], axis=1).view(np.int8) - 1
        projections = *[hashes[textured, :DCT_HASH_BYTES]] * 2, bits
        blocks = chain.from_iterable(
            _leaves(projection, np.random.default_rng(tree)) for tree, projection in enumerate(projections)
        )
    found = []
    for rows in blocks:
        progress("Looking for cropped and flipped copies", 0, 0)
        found.append(textured[rows[matching_textures(textures[rows])]])
    return _in_small_clusters(len(hashes), np.concatenate(found))


def _leaves(hashes: NDArray[np.int8], rng: np.random.Generator) -> Iterator[NDArray[np.int64]]:
    """Split the rows with a random projection tree, so that similar rows tend to share a leaf."""
    blocks = -(-len(hashes) // _LEAF_SIZE)
    directions = rng.standard_normal((DCT_HASH_BYTES - 4, 24)).astype(np.float32)
    projected = np.empty((directions.shape[1], len(hashes)), np.float32)
    for start in range(0, len(hashes), _BLOCK):
        projected[:, start : start + _BLOCK] = (unit_patterns(hashes[start : start + _BLOCK]) @ directions).T
    stack = [(np.arange(len(hashes)), blocks, 0)]
    while stack:
        rows, blocks, depth = stack.pop()
        if blocks <= 1:
            yield rows
            continue
        cut = len(rows) * (blocks // 2) // blocks
        rows = rows[np.argpartition(projected[depth % len(projected)][rows], cut)]
        stack += [(rows[:cut], blocks // 2, depth + 1), (rows[cut:], blocks - blocks // 2, depth + 1)]


def _close_pairs(
    hashes: NDArray[np.int8], rows: NDArray[np.int64], reference: NDArray[np.float32]
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    """Return the candidate pairs in one leaf with their distances, and lower `reference` in place."""
    unit = unit_patterns(hashes[rows])
    # numpy would share so small a product among threads, which on a busy computer takes ten times as long.
    distances = 1 - np.asarray(cv2.gemm(unit, unit, 1, np.empty(0), 0, flags=cv2.GEMM_2_T), np.float32)
    neighbour = min(_REFERENCE_NEIGHBOUR, len(rows) - 1)
    if neighbour > 1:
        reference[rows] = np.minimum(reference[rows], np.partition(distances, neighbour, axis=1)[:, neighbour])
    first, second = np.nonzero(distances < np.minimum(_MAX_DISTANCE, _MAX_DISTANCE_RATIO * reference[rows])[:, None])
    first, second = first[first < second], second[first < second]
    return np.stack([rows[first], rows[second]], axis=1), distances[first, second]


def unit_patterns(hashes: NDArray[np.int8]) -> NDArray[np.float32]:
    patterns = hashes[:, _PATTERN].astype(np.float32)
    return patterns / np.maximum(np.linalg.norm(patterns, axis=1, keepdims=True), 1)


def copies_of(known: NDArray[np.uint8], fingerprints: Sequence[bytes]) -> NDArray[np.bool_]:
    """Return, for each fingerprint, whether it is a re-saved or resized copy of one of the `known` images.

    Each row of `known` is a fingerprint without its texture hash. This is stricter than clustering: a copy must be far
    closer to its original than to any other known image.
    """
    found = np.zeros(len(fingerprints), bool)
    if not (len(known) and fingerprints):
        return found
    hashes = np.frombuffer(b"".join(each[:DCT_HASH_BYTES] for each in fingerprints), np.uint8).reshape(
        -1, DCT_HASH_BYTES
    )
    cluster = duplicate_clusters(row.tobytes() for rows in (known, hashes) for row in rows)[len(known) :]
    candidates, originals = np.flatnonzero(cluster < len(known)), unit_patterns(known.view(np.int8))
    step = _MAX_DISTANCES // len(known) + 1
    for start in range(0, len(candidates), step):
        rows = candidates[start : start + step]
        distances = np.pad(
            1 - unit_patterns(hashes[rows].view(np.int8)) @ originals.T, ((0, 0), (0, 1)), constant_values=1
        )
        nearest, second = np.partition(distances, 1, axis=1)[:, :2].T
        found[rows] = nearest < np.minimum(_MAX_COPY_DISTANCE, _MAX_COPY_RATIO * second)
    return found
