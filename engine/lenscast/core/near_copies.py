"""Telling that a picture is one of a known set, saved again at another size or quality."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lenscast.core.fingerprints import LOOK_BYTES, families, unit_patterns

_SAME = 0.01  # distances are 1 - cosine
_APART = 0.1  # of the distance to the next known picture
_PRODUCTS = 1 << 24  # distances in memory at once


def copies_of(known: NDArray[np.uint8], fingerprints: Sequence[bytes]) -> NDArray[np.bool_]:
    """For each fingerprint, whether it shows a picture of which `known` holds the first `LOOK_BYTES`, one in a row.

    A family of duplicates also takes in pictures that are merely much alike. A copy has one original, and is far
    nearer to that than to any other known picture.
    """
    found = np.zeros(len(fingerprints), bool)
    if not (len(known) and fingerprints):
        return found
    looks = np.frombuffer(b"".join(each[:LOOK_BYTES] for each in fingerprints), np.uint8).reshape(-1, LOOK_BYTES)
    family = families(row.tobytes() for rows in (known, looks) for row in rows)[len(known) :]
    suspects, originals = np.flatnonzero(family < len(known)), unit_patterns(known.view(np.int8))
    step = _PRODUCTS // len(known) + 1
    for start in range(0, len(suspects), step):
        rows = suspects[start : start + step]
        distances = np.pad(
            1 - unit_patterns(looks[rows].view(np.int8)) @ originals.T, ((0, 0), (0, 1)), constant_values=1
        )
        nearest, second = np.partition(distances, 1, axis=1)[:, :2].T
        found[rows] = nearest < np.minimum(_SAME, _APART * second)
    return found
