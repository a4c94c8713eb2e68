"""Caches a frozen backbone's features in the project, so that later epochs and later runs need not compute them."""

import hashlib
from contextlib import suppress
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray
from torch import Tensor

from lenscast.core import storage
from lenscast.datasets.loading.cache import SPARE_DISK
from lenscast.models.state_file import tensor_checksum
from lenscast.training.context import RunContext

_VERSION = 2  # of what the recipes store


class FeatureCache:
    """Stores arrays under a digest of their input pixels and of the backbone, so that an entry is never stale.

    What does not fit into `disk_bytes` is kept in `memory_bytes`. `variant` is anything else that the features depend
    on. A failure to read or write only means that an array is computed again.
    """

    def __init__(
        self, context: RunContext, name: str, disk_bytes: int, memory_bytes: int = 0, variant: object = None
    ) -> None:
        self._folder, self._disk_bytes = context.project.cache / name, disk_bytes
        self._free_disk, self._free_memory = disk_bytes, memory_bytes
        self._in_memory: dict[str, NDArray[Any]] = {}
        plan, weights = context.plan, tensor_checksum(context.network.backbone.state_dict())
        # The code of a user's network can change while its weights do not, so its features serve one run only.
        scope = context.config.backbones.net is not None and str(context.run.folder)
        self._prefix = repr((_VERSION, weights, plan.backbone, plan.precision, context.device.type, scope, variant))

    def key(self, images: Tensor) -> str:
        """`images` has the shape N, C, H, W."""
        hashed = hashlib.sha1(f"{self._prefix}{images.shape}".encode(), usedforsecurity=False)
        hashed.update(images.permute(0, 2, 3, 1).contiguous().cpu().numpy().data)
        return hashed.hexdigest()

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
