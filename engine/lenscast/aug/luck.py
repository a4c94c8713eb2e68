"""One seed gives one result, even from code that draws from the global generators."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from lenscast.aug.plan import Rng

_turn = threading.RLock()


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
