"""The processes that train one run together; usually there is just one."""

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

MEETING = "LENSCAST_MEETING"
"""The variable that names the file in which the processes of one computer find each other."""


@dataclass(frozen=True)
class Team:
    rank: int = 0
    local_rank: int = 0
    size: int = 1

    @classmethod
    def launched(cls) -> "Team | None":
        """The team that torchrun has put this process in."""
        if "TORCHELASTIC_RUN_ID" not in os.environ:
            return None
        return cls(*(int(os.environ[name]) for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE")))

    @property
    def is_chief(self) -> bool:
        """The one that fits the head, decides, and writes the run's files."""
        return self.rank == 0

    @contextmanager
    def joined(self, url: str | None) -> Iterator[None]:
        if self.size > 1:  # the others wait for as long as the chief takes over the head
            if url:
                os.environ["TORCHELASTIC_USE_AGENT_STORE"] = "False"  # the chief listens there, not torchrun
            meeting = url or os.environ.get(MEETING, "env://")
            distributed.init_process_group("gloo", meeting, timedelta(days=1), self.size, self.rank)
        yield
        if self.size > 1:
            distributed.destroy_process_group()

    def from_chief(self, value: T) -> T:
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]

    def by_chief(self, work: Callable[[], T]) -> T:
        """The result of work that the chief does alone. If it is stopped, they all are."""
        result: list[T] = []
        if self.is_chief:
            with suppress(Cancelled):
                result.append(work())
        if not (result := self.from_chief(result)):
            raise Cancelled
        return result[0]

    def share(self, tensors: Sequence[Tensor]) -> None:
        """Overwrite these with the chief's."""
        if self.size > 1:
            for ours, theirs in zip(tensors, self.from_chief([tensor.cpu() for tensor in tensors]), strict=True):
                ours.copy_(theirs)

    def gather(self, value: T) -> list[T]:
        values: list[Any] = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def wrap(self, network: nn.Module, device: torch.device, may_leave_unused: bool) -> nn.Module:
        if self.size == 1:
            return network
        fast = device.type == "cuda" and distributed.is_nccl_available()
        group = distributed.new_group(backend="nccl") if fast else None
        return nn.parallel.DistributedDataParallel(
            network, process_group=group, find_unused_parameters=may_leave_unused
        )
