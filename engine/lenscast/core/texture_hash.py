"""Telling that two pictures show the very same surface, though cropped, flipped or exposed otherwise.

The strengths of a picture's fine frequencies are as good as random, and do not change when it moves. Two parts of one
kind share the broad shape of that spectrum; only the same part shares its ups and downs.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

_BANDS = 32  # along each side
GRAIN_BYTES = _BANDS * _BANDS // 8
_LEAST_SIDE = 96  # of a square of the picture's area; a smaller one has too few frequencies to be told by them
_PITCH, _MOST_CELLS = 4, 160  # pixels a cell, raised fourfold until a square of the picture's area has no more cells
_LONGEST = 512  # cells
_WAVES = np.exp(-2j * np.pi * np.outer(np.linspace(0.02, 0.3, _BANDS), np.arange(_LONGEST))).astype(np.complex64)
_FLAT = 0.3  # grey levels

_CROWD = 12  # the neighbour whose likeness stands for the crowd's
_ABOVE_USUAL, _ABOVE_CROWD, _SPREADS = 0.25, 0.15, 6.5  # likeness is a correlation; spreads are standard deviations


def grain_of(image: NDArray[np.uint8], width: int, height: int) -> bytes:
    """`image` may be smaller than the picture. Empty for one that is tiny, or mostly flat as a drawing is."""
    side, pitch = math.sqrt(width * height), _PITCH
    while side > pitch * _MOST_CELLS:
        pitch *= 4
    if side < _LEAST_SIDE or min(width, height) < 8 * pitch:
        return b""
    # By factors and not to a size, so that every crop of a scene gets the same scale.
    across, down = width / pitch / image.shape[1], height / pitch / image.shape[0]
    grey = cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), None, fx=across, fy=down, interpolation=cv2.INTER_AREA)
    cells = grey[:_LONGEST, :_LONGEST].astype(np.float32)
    detail = cells - cv2.blur(cells, (3, 3))
    contrast = cv2.blur(np.abs(detail), (7, 7))
    if np.count_nonzero(contrast > _FLAT / 2) < contrast.size / 2:
        return b""
    rows, columns = (_WAVES[:, :count] * np.sqrt(np.hanning(count), dtype=np.float32) for count in detail.shape)
    half = rows @ (detail / (contrast + _FLAT))
    strengths = np.abs(half @ columns.T) + np.abs(half @ columns.conj().T)  # a flip swaps the two
    return np.packbits(strengths > cv2.blur(strengths, (5, 5))).tobytes()


def same_surfaces(grains: NDArray[np.uint8]) -> NDArray[np.int64]:
    """The pairs of rows that are far more alike than either is to the others."""
    differing = np.zeros((len(grains), len(grains)), np.uint16)
    for word in np.ascontiguousarray(grains.view(np.uint64).T):
        differing += np.bitwise_count(word[:, None] ^ word)
    ranked = 1 - np.sort(differing, axis=1) / np.float32(4 * GRAIN_BYTES)
    last = len(grains) - 1
    usual, low, crowd = (ranked[:, place] for place in ((last + 1) // 2, last * 5 // 6, min(_CROWD, (last + 1) // 2)))
    bars = np.maximum(usual + np.maximum(_ABOVE_USUAL, _SPREADS * (usual - low)), crowd + _ABOVE_CROWD)
    close = differing < ((1 - bars) * 4 * GRAIN_BYTES)[:, None]
    return np.argwhere(np.triu(close & close.T, 1))
