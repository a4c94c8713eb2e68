"""Caches a frozen backbone's features in the project, so that later epochs and later runs need not compute them."""

import hashlib

from torch import Tensor

from lenscast.datasets.loading.array_cache import ArrayCache
from lenscast.models.state_file import tensor_checksum
from lenscast.training.context import RunContext

_VERSION = 2  # of what the recipes store


class FeatureCache(ArrayCache):
    """Stores arrays under a digest of their input pixels and of the backbone, so that an entry is never stale.

    `variant` is anything else that the features depend on.
    """

    def __init__(
        self, context: RunContext, name: str, disk_bytes: int, memory_bytes: int = 0, variant: object = None
    ) -> None:
        super().__init__(context.project.cache / name, disk_bytes, memory_bytes)
        plan, weights = context.plan, tensor_checksum(context.network.backbone.state_dict())
        # The code of a user's network can change while its weights do not, so its features serve one run only.
        scope = context.config.backbones.net is not None and str(context.run.folder)
        self._prefix = repr((_VERSION, weights, plan.backbone, plan.precision, context.device.type, scope, variant))

    def key(self, images: Tensor) -> str:
        """`images` has the shape N, C, H, W."""
        hashed = hashlib.sha1(f"{self._prefix}{images.shape}".encode(), usedforsecurity=False)
        hashed.update(images.permute(0, 2, 3, 1).contiguous().cpu().numpy().data)
        return hashed.hexdigest()
