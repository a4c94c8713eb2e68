"""For processes of our own that load torch. A program that imports Lenscast keeps its own settings."""

import atexit
import gc


def collect_seldom() -> None:
    """Torch brings a million lasting objects, and sweeping them while it loads and at the exit takes seconds."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
