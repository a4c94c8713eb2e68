"""A folder of arrays that are expensive to compute, within a limit on its size."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from lenscast.core import storage
from lenscast.datasets.loading.cache import SPARE_DISK


class ArrayCache:
    """What does not fit into `disk_bytes` is kept in `memory_bytes`.

    A failure to read or write only means that an array is computed again.
    """

    def __init__(self, folder: Path, disk_bytes: int, memory_bytes: int = 0) -> None:
        self._folder, self._disk_bytes = folder, disk_bytes
        self._free_disk, self._free_memory = disk_bytes, memory_bytes
        self._in_memory: dict[str, NDArray[Any]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._in_memory or (self._folder / f"{key}.npy").exists()

    def read(self, key: str) -> NDArray[Any] | None:
        with suppress(OSError, ValueError, EOFError):
            return self._in_memory[key] if key in self._in_memory else np.load(self._folder / f"{key}.npy")
        return None

    def write(self, key: str, array: NDArray[Any]) -> None:
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            if array.nbytes <= min(self._free_disk, psutil.disk_usage(str(self._folder)).free - SPARE_DISK):
                with storage.atomic_file(self._folder / f"{key}.npy") as temporary, temporary.open("wb") as file:
                    np.save(file, array)
                self._free_disk -= array.nbytes
                return
        if array.nbytes <= self._free_memory:
            self._in_memory[key] = array
            self._free_memory -= array.nbytes

    def trim(self, free_share: float = 0) -> None:
        """Removes the oldest files until this share of the disk limit is free."""
        self._free_disk = self._disk_bytes
        with suppress(OSError):
            for path in sorted(self._folder.glob("*.npy"), key=lambda path: -path.stat().st_mtime):
                if self._free_disk - path.stat().st_size < free_share * self._disk_bytes:
                    path.unlink()
                else:
                    self._free_disk -= path.stat().st_size
