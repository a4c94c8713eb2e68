"""Frozen features, kept on disk so that the next run with the same backbone starts at once."""

import hashlib
import statistics
import time
from collections.abc import Generator, Iterable
from typing import cast

import torch
from torch import Tensor

from lenscast.core.parallel import ordered_map
from lenscast.models.network import PooledHead
from lenscast.models.state_file import digest
from lenscast.training.planning import is_familiar
from lenscast.training.recipes.feature_store import FeatureStore
from lenscast.training.session import Session

_CACHE_BYTES = 1 << 30
_TIMED = 4  # batches that a time budget computes even if they are cached, to learn the speed
_VERSION = 1  # of what `pool` computes


class Extractor:
    """A batch is cached whole, under a digest of its pixels and of the weights, so it is never stale and a cached
    result is bit for bit the computed one."""

    def __init__(self, session: Session, first_inputs: Tensor) -> None:
        self.session = session
        self.head = cast(PooledHead, session.network.eval().head)
        self.head.look_at(first_inputs)
        self.store = FeatureStore(session.project.cache / "features", _CACHE_BYTES)
        weights = digest(session.network.backbone.state_dict()), digest(dict(self.head.named_buffers()))
        self._key = repr((_VERSION, weights, session.plan.backbone, session.plan.precision, session.device.type))
        self._reusable = session.config.backbones.net is None  # code can change while its weights do not
        self._timings: list[float] = []  # seconds a sample, of the batches really computed
        shareable = session.device.type == "cpu" and is_familiar(session.plan)  # another network may keep state
        self._streams = torch.get_num_threads() if shareable else 0

    def map(self, batches: Iterable[Tensor], cached: bool = True) -> Generator[Tensor, None, None]:
        """On a CPU each core takes whole batches, so that none waits for another, or for the caller's work."""
        threads = torch.get_num_threads()
        torch.set_num_threads(1 if self._streams else threads)
        try:
            yield from ordered_map(lambda inputs: self._pooled(inputs, cached), batches, self._streams)
        finally:
            torch.set_num_threads(threads)

    def lag(self, size: int) -> float:
        """Seconds from handing `map` a batch of this size until its features come back."""
        return self.session.seconds_per_forward * size * (2 * self._streams or 1)

    def _pooled(self, inputs: Tensor, cached: bool) -> Tensor:
        untimed = self.session.config.core.minutes and len(self._timings) < _TIMED
        if untimed or not (cached and self._reusable):
            return self._compute(inputs)
        name = hashlib.sha1(self._key.encode(), usedforsecurity=False)
        name.update(inputs.permute(0, 2, 3, 1).contiguous().cpu().numpy().data)
        if (stored := self.store.read(name.hexdigest())) is not None:
            return torch.from_numpy(stored)
        pooled = self._compute(inputs)
        self.store.write(name.hexdigest(), pooled.numpy())
        return pooled

    def _compute(self, inputs: Tensor) -> Tensor:
        torch.init_num_threads()  # a new thread would otherwise use every core
        began, backbone = time.monotonic(), self.session.network.backbone
        pooled = self.session.infer(lambda part: self.head.pool(backbone(part), part), inputs)
        self._timings.append((time.monotonic() - began) / len(inputs))
        self.session.seconds_per_forward = statistics.median(self._timings[-50:]) / (self._streams or 1)
        return pooled
