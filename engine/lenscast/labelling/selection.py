"""Chooses among images by their embeddings: which to label next, and which look alike."""

import heapq
import math

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]  # N, D; each of length 1

_PICKS = 300  # that are chosen one by one; the others follow by doubt
_MAX_CANDIDATES = 3000  # whose similarities are all held in memory
_MIN_WEIGHT = 0.1  # of an image that the model is sure of, so that variety always counts
_MAX_GROUPS, _KMEANS_STEPS = 60, 15


def unit(vectors: NDArray[np.floating], centre: NDArray[np.floating] | float = 0) -> Vectors:
    centred = (vectors - centre).astype(np.float32)
    return centred / np.maximum(np.linalg.norm(centred, axis=-1, keepdims=True), 1e-12)


def labelling_order(
    unlabelled: NDArray[np.floating], labelled: NDArray[np.floating], doubt: NDArray[np.floating]
) -> NDArray[np.intp]:
    """The rows of `unlabelled`, the most instructive first. `doubt` is from 0 to 1.

    Each pick is the image that best stands for doubtful images which nothing labelled or picked resembles yet. That
    passes over near copies, and over outliers, which would teach nothing about the rest.
    """
    by_doubt, half = np.argsort(-doubt, kind="stable"), _MAX_CANDIDATES // 2
    candidates = np.concatenate([by_doubt[:half], np.random.default_rng(0).permutation(by_doubt[half:])[:half]])
    if not len(candidates):
        return candidates
    centre = unlabelled[candidates].mean(0, dtype=np.float32)
    vectors, known = unit(unlabelled[candidates], centre), labelled[:: len(labelled) // _MAX_CANDIDATES + 1]
    covered = (vectors @ unit(known, centre).T).max(1, initial=0)
    picks = candidates[_representatives(vectors, doubt[candidates] + _MIN_WEIGHT, covered, _PICKS)]
    return np.concatenate([picks, by_doubt[~np.isin(by_doubt, picks)]])


def clusters(embeddings: NDArray[np.floating]) -> list[NDArray[np.intp]]:
    """Groups of rows by k-means, the largest first. A group starts with its most typical rows."""
    if not len(embeddings):
        return []
    vectors = unit(embeddings, embeddings.mean(0, dtype=np.float32))
    count = min(math.ceil(math.sqrt(len(vectors) / 2)), _MAX_GROUPS)
    some = vectors[:: len(vectors) // _MAX_CANDIDATES + 1]
    centres = some[_representatives(some, np.ones(len(some)), np.zeros(len(some), np.float32), count)]
    for _ in range(_KMEANS_STEPS):
        nearest = (vectors @ centres.T).argmax(1)
        centres = unit(np.stack([vectors[nearest == group].sum(0) for group in np.unique(nearest)]))
    similarities = vectors @ centres.T
    order = np.argsort(-similarities.max(1), kind="stable")
    nearest = similarities.argmax(1)[order]
    return sorted((order[nearest == group] for group in np.unique(nearest)), key=len, reverse=True)


def _representatives(vectors: Vectors, weights: NDArray[np.floating], covered: Vectors, count: int) -> list[int]:
    """Greedy facility location. A row's gain only falls, so most need not be computed again."""
    similarities = vectors @ vectors.T

    def gain(row: int) -> float:
        return float(np.maximum(similarities[row] - covered, 0) @ weights)

    heap, picks = [(-gain(row), row) for row in range(len(vectors))], list[int]()
    heapq.heapify(heap)
    while heap and len(picks) < count:
        _, row = heapq.heappop(heap)
        if heap and (current := gain(row)) < -heap[0][0]:
            heapq.heappush(heap, (-current, row))
        else:
            picks.append(row)
            covered = np.maximum(covered, similarities[row])
    return picks
