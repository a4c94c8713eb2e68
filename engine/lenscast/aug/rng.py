"""Random generators that make augmentation reproducible from one seed."""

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

_global_rng_lock = threading.RLock()


class _HashedSeed(ISeedSequence):
    def __init__(self, key: bytes) -> None:
        self.key = key

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> NDArray[Any]:
        return np.frombuffer(hashlib.shake_128(self.key).digest(8 * n_words), dtype, n_words)


def keyed_rng(*key: int) -> Rng:
    """Return a generator seeded by `key`. NumPy's own seed hashing would cost as much as two augmentation steps."""
    return Rng(np.random.PCG64(_HashedSeed(b"%d " * len(key) % key)))  # type: ignore[arg-type]  # stubs ask for more


@contextmanager
def seed_global_rngs(rng: Rng) -> Iterator[None]:
    """Seed `random` and `numpy.random` for one sample and restore them afterwards. Threads take turns."""
    seed = int(rng.integers(2**32))
    with _global_rng_lock:
        states = random.getstate(), np.random.get_state()
        random.seed(seed)
        np.random.seed(seed)
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
