"""A hash of fine texture, which recognises the same surface after a crop, a flip or a change of exposure.

The magnitudes of an image's high frequencies are practically random, and do not change under translation. Two parts of
one kind share the broad shape of that spectrum, but only the same part shares its fine structure.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

_BANDS = 32  # along each side
TEXTURE_HASH_BYTES = _BANDS * _BANDS // 8
_MIN_SIDE = 96  # of a square of the picture's area; a smaller one has too few frequencies
_PITCH, _MAX_CELLS = 4, 160  # pixels a cell, raised fourfold until a square of the picture's area has no more cells
_MAX_LENGTH = 512  # cells
_DFT_BASIS = np.exp(-2j * np.pi * np.outer(np.linspace(0.02, 0.3, _BANDS), np.arange(_MAX_LENGTH))).astype(np.complex64)
_FLAT = 0.3  # grey levels

_REFERENCE_NEIGHBOUR = 12  # the k-th nearest neighbour gives the similarity of unrelated images
_MEDIAN_MARGIN, _NEIGHBOUR_MARGIN, _SIGMAS = 0.25, 0.15, 6.5  # similarity is a correlation


def texture_hash(image: NDArray[np.uint8], width: int, height: int) -> bytes:
    """Hash an image whose original size is `width` by `height`. Return b'' if it is tiny or mostly flat."""
    side, pitch = math.sqrt(width * height), _PITCH
    while side > pitch * _MAX_CELLS:
        pitch *= 4
    if side < _MIN_SIDE or min(width, height) < 8 * pitch:
        return b""
    # By factors and not to a size, so that every crop of a scene gets the same scale.
    scale_x, scale_y = width / pitch / image.shape[1], height / pitch / image.shape[0]
    grey = cv2.resize(
        cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), None, fx=scale_x, fy=scale_y, interpolation=cv2.INTER_AREA
    )
    cells = grey[:_MAX_LENGTH, :_MAX_LENGTH].astype(np.float32)
    detail = cells - cv2.blur(cells, (3, 3))
    contrast = cv2.blur(np.abs(detail), (7, 7))
    if np.count_nonzero(contrast > _FLAT / 2) < contrast.size / 2:
        return b""
    rows, columns = (_DFT_BASIS[:, :count] * np.sqrt(np.hanning(count), dtype=np.float32) for count in detail.shape)
    half = rows @ (detail / (contrast + _FLAT))
    magnitudes = np.abs(half @ columns.T) + np.abs(half @ columns.conj().T)  # a flip swaps the two
    return np.packbits(magnitudes > cv2.blur(magnitudes, (5, 5))).tobytes()


def matching_textures(hashes: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Return the pairs of rows that are far more similar to each other than to the other rows."""
    hamming = np.zeros((len(hashes), len(hashes)), np.uint16)
    for word in np.ascontiguousarray(hashes.view(np.uint64).T):
        hamming += np.bitwise_count(word[:, None] ^ word)
    ranked = 1 - np.sort(hamming, axis=1) / np.float32(4 * TEXTURE_HASH_BYTES)
    last = len(hashes) - 1
    median, low, neighbour = (
        ranked[:, rank] for rank in ((last + 1) // 2, last * 5 // 6, min(_REFERENCE_NEIGHBOUR, (last + 1) // 2))
    )
    thresholds = np.maximum(
        median + np.maximum(_MEDIAN_MARGIN, _SIGMAS * (median - low)), neighbour + _NEIGHBOUR_MARGIN
    )
    close = hamming < ((1 - thresholds) * 4 * TEXTURE_HASH_BYTES)[:, None]
    return np.argwhere(np.triu(close & close.T, 1))
