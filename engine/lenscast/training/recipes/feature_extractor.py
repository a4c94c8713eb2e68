"""Passes pictures through a frozen backbone, and pools its features for a head that is fitted in closed form."""

import statistics
import time
import warnings
from collections.abc import Generator, Iterable
from functools import partial
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from lenscast.backbones.dinov2 import Dinov2
from lenscast.core.parallel import ordered_map
from lenscast.models.network import PooledHead
from lenscast.models.state_file import tensor_checksum
from lenscast.training.context import RunContext
from lenscast.training.inference import Inference
from lenscast.training.planning import is_builtin_backbone
from lenscast.training.recipes.feature_cache import FeatureCache

_CACHE_BYTES = 1 << 30
_TIMED_BATCHES = 4  # a time budget computes these even if they are cached, to measure the speed


class Inputs(NamedTuple):
    pixels: Tensor
    is_val: bool = False


class FeatureExtractor:
    """Computes pooled features. A batch is cached whole, so a cached result equals the computed one bit for bit."""

    def __init__(self, context: RunContext, inference: Inference, first_inputs: Tensor, int8: bool) -> None:
        """With `int8`, training pictures may take a quantised backbone. Validation always takes the real one."""
        self._context, self._inference = context, inference
        self._head = cast(PooledHead, context.network.eval().head)
        self._head.init_from_batch(
            first_inputs, partial(inference, lambda part: context.network.backbone(part).maps[-1])
        )
        self._int8 = _quantized(context.network.backbone) if int8 and _gains_from_int8(context) else None
        self.cache = FeatureCache(
            context, "features", _CACHE_BYTES, variant=tensor_checksum(dict(self._head.named_buffers()))
        )
        self._timings: list[float] = []  # seconds per sample, of the batches that were computed
        thread_safe = context.device.type == "cpu" and is_builtin_backbone(context.plan)  # others may keep state
        self._workers = torch.get_num_threads() if thread_safe else 0

    def map(self, batches: Iterable[Inputs], cached: bool = True) -> Generator[Tensor, None, None]:
        """On a CPU, each core takes whole batches, so that none waits for another or for the caller."""
        cached = cached and self._context.config.backbones.net is None  # no other run could reuse its features
        threads = torch.get_num_threads()
        torch.set_num_threads(1 if self._workers else threads)
        try:
            yield from ordered_map(self._read_or_compute if cached else self._compute, batches, self._workers)
        finally:
            torch.set_num_threads(threads)

    def latency(self, batch_size: int) -> float:
        """Returns the seconds from giving `map` a batch until its features come back."""
        return self._inference.seconds_per_sample * batch_size * (2 * self._workers or 1)

    def _read_or_compute(self, inputs: Inputs) -> Tensor:
        if self._context.config.core.minutes and len(self._timings) < _TIMED_BATCHES:
            return self._compute(inputs)
        key = self.cache.key(inputs.pixels) + ("-int8" if self._int8 and not inputs.is_val else "")
        if (stored := self.cache.read(key)) is not None:
            return torch.from_numpy(stored)
        pooled = self._compute(inputs)
        self.cache.write(key, pooled.numpy())
        return pooled

    def _compute(self, inputs: Inputs) -> Tensor:
        torch.init_num_threads()  # a new thread would otherwise use every core
        started = time.perf_counter()
        backbone = self._int8 if self._int8 and not inputs.is_val else self._context.network.backbone
        pooled = self._inference(lambda part: self._head.pool(backbone(part), part), inputs.pixels)
        self._timings.append((time.perf_counter() - started) / len(pooled))
        self._inference.seconds_per_sample = statistics.median(self._timings[-50:]) / (self._workers or 1)
        return pooled


def _gains_from_int8(context: RunContext) -> bool:
    """A transformer's linear layers do, on an x86 processor that would otherwise compute in 32 bits."""
    on_x86 = context.device.type == "cpu" and torch.backends.quantized.engine == "x86"
    return on_x86 and context.plan.precision == "fp32" and isinstance(context.network.backbone, Dinov2)


def _quantized(backbone: nn.Module) -> nn.Module:
    from torch.ao import quantization

    with warnings.catch_warnings(action="ignore"):  # it is deprecated in favour of a package that needs a compiler
        return quantization.quantize_dynamic(backbone, {nn.Linear: quantization.per_channel_dynamic_qconfig})
