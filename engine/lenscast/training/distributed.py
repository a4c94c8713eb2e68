"""Communication between the processes that train one run together. Usually there is only one."""

import atexit
import importlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from lenscast.core.errors import Cancelled

T = TypeVar("T")

RENDEZVOUS_VARIABLE = "LENSCAST_RENDEZVOUS"
"""The variable that names the file in which the processes of one computer find each other."""


@dataclass(frozen=True)
class DistributedGroup:
    rank: int = 0
    local_rank: int = 0
    size: int = 1

    @classmethod
    def from_torchrun(cls) -> "DistributedGroup | None":
        """Returns the group that torchrun has put this process in, if any."""
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return None
        return cls(*(int(os.environ[name]) for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE")))

    @property
    def is_main(self) -> bool:
        """The main process fits the head, makes the decisions and writes the run's files."""
        return self.rank == 0

    @contextmanager
    def joined(self, url: str | None) -> Iterator[None]:
        if self.size > 1:  # the others wait for as long as the main process takes to fit the head
            if url:
                os.environ["TORCHELASTIC_USE_AGENT_STORE"] = "False"  # rank 0 listens there, not torchrun
            rendezvous = url or os.environ.get(RENDEZVOUS_VARIABLE, "env://")
            # The first optimizer would import it, and its default arguments would then keep the group's threads alive.
            importlib.import_module("torch.distributed.nn")
            distributed.init_process_group("gloo", rendezvous, timedelta(days=1), self.size, self.rank)
            atexit.register(self._leave)  # after a failure no sooner, or a lost peer is reported before its cause
        try:
            yield
        except Cancelled:
            self._leave()
            raise
        self._leave()

    def _leave(self) -> None:
        """A thread of Gloo that frees a tensor while Python shuts down aborts the process."""
        if self.size > 1 and distributed.is_initialized():
            distributed.destroy_process_group()

    def broadcast(self, value: T) -> T:
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]

    def barrier(self) -> None:
        if self.size > 1:
            distributed.barrier()

    def run_on_main(self, work: Callable[[], T]) -> T:
        """Runs `work` in the main process and gives all processes its result. If it is cancelled, they all are."""
        result: list[T] = []
        if self.is_main:
            with suppress(Cancelled):
                result.append(work())
        if not (result := self.broadcast(result)):
            raise Cancelled
        return result[0]

    def broadcast_tensors(self, tensors: Sequence[Tensor]) -> None:
        """Overwrites the tensors with those of the main process."""
        if self.size > 1:
            for local, received in zip(tensors, self.broadcast([tensor.cpu() for tensor in tensors]), strict=True):
                local.copy_(received)

    def all_gather(self, value: T) -> list[T]:
        values: list[Any] = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values


class GradientAverage:
    """Keeps the processes' copies of a network equal, by averaging their gradients after the backward pass.

    DistributedDataParallel does that during the pass, so that one process could not repeat it after running out of
    memory.
    """

    def __init__(self, group: DistributedGroup, network: nn.Module, device: torch.device) -> None:
        group.broadcast_tensors(list(network.state_dict().values()))
        use_nccl = device.type == "cuda" and distributed.is_nccl_available()
        self._size = group.size
        self._backend: Any = distributed.new_group(backend="nccl") if use_nccl else None

    def __call__(self, parameters: Sequence[Tensor]) -> None:
        """A parameter that no process has used keeps no gradient."""
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
        used = gradients[0].new_tensor([each.grad is not None for each in parameters])
        total = torch.cat([*(each.flatten() for each in gradients), used])
        distributed.all_reduce(total, group=self._backend)
        *means, used = total.div_(self._size).split([*(each.numel() for each in gradients), len(used)])
        for parameter, gradient, mean, share in zip(parameters, gradients, means, used.tolist(), strict=True):
            parameter.grad = gradient.copy_(mean.view_as(gradient)) if share else None
