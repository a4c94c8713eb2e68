"""Generators by which one seed gives one result."""

import hashlib
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISeedSequence
from numpy.typing import NDArray

from lenscast.aug.plan import Rng

_turn = threading.RLock()


class _Hashed(ISeedSequence):
    def __init__(self, key: bytes) -> None:
        self.key = key

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> NDArray[Any]:
        return np.frombuffer(hashlib.shake_128(self.key).digest(8 * n_words), dtype, n_words)


def keyed_rng(*key: int) -> Rng:
    """As `default_rng(key)`, whose own hashing would cost each sample as much as two of its steps."""
    return Rng(np.random.PCG64(_Hashed(b"%d " * len(key) % key)))  # type: ignore[arg-type]  # stubs ask for more


@contextmanager
def global_luck(rng: Rng) -> Iterator[None]:
    """Threads take turns, each with `random` and `numpy.random` seeded for its sample."""
    seed = int(rng.integers(2**32))
    with _turn:
        states = random.getstate(), np.random.get_state()
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
