"""Telling that a picture is one of a known set, saved again at another size or quality."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lenscast.core.fingerprints import LOOK_BYTES, families, unit_patterns

_MAX_COPY_DISTANCE = 0.01  # distances are 1 - cosine
_MAX_COPY_RATIO = 0.1  # of the distance to the next known picture
_MAX_DISTANCES = 1 << 24  # distances in memory at once


def copies_of(known: NDArray[np.uint8], fingerprints: Sequence[bytes]) -> NDArray[np.bool_]:
    """Return, for each fingerprint, whether it is a re-saved or resized copy of one of the `known` images.

    Each row of `known` is a fingerprint without its texture hash. This is stricter than clustering: a copy must be far
    closer to its original than to any other known image.
    """
    found = np.zeros(len(fingerprints), bool)
    if not (len(known) and fingerprints):
        return found
    hashes = np.frombuffer(b"".join(each[:LOOK_BYTES] for each in fingerprints), np.uint8).reshape(-1, LOOK_BYTES)
    cluster = families(row.tobytes() for rows in (known, hashes) for row in rows)[len(known) :]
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
