"""Arrays in a project's cache, by name. Whatever goes wrong here only costs computing one again."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from lenscast.core import storage
from lenscast.datasets.loading.cache import SPARE_DISK


class FeatureStore:
    def __init__(self, folder: Path, bound: int) -> None:
        """`bound` is in bytes."""
        self.folder, self.bound = folder, bound
        self._room = bound

    def read(self, name: str) -> NDArray[Any] | None:
        with suppress(OSError, ValueError, EOFError):
            return np.load(self.folder / f"{name}.npy")
        return None

    def write(self, name: str, array: NDArray[Any]) -> bool:
        """Whether there was room for it."""
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            if array.nbytes <= min(self._room, psutil.disk_usage(str(self.folder)).free - SPARE_DISK):
                with storage.atomic_file(self.folder / f"{name}.npy") as draft, draft.open("wb") as file:
                    np.save(file, array)
                self._room -= array.nbytes
                return True
        return False

    def trim(self, room: float = 0) -> None:
        """Removes the oldest, until this share of the bound is free."""
        self._room = self.bound
        with suppress(OSError):
            for path in sorted(self.folder.glob("*.npy"), key=lambda path: -path.stat().st_mtime):
                if self._room - path.stat().st_size < room * self.bound:
                    path.unlink()
                else:
                    self._room -= path.stat().st_size
