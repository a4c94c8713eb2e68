"""A project's records as batches of tensors."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from functools import cached_property
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lenscast.aug import Chain
from lenscast.config import Config
from lenscast.datasets.loader import Loader, Picks
from lenscast.datasets.parallel import cores, ordered_map
from lenscast.datasets.records import Record
from lenscast.images import read_image, resize
from lenscast.project import Project
from lenscast.runtime.signature import ImageInput, Signature, TableInput
from lenscast.tasks.base import Task
from lenscast.training.feed import feed


class Data(ABC):
    def __init__(
        self,
        project: Project,
        config: Config,
        task: Task,
        signature: Signature,
        records: Sequence[Record],
        device: torch.device,
    ) -> None:
        self.project, self.config, self.task, self.signature = project, config, task, signature
        self.records, self.device = records, device

    def __len__(self) -> int:
        return len(self.records)

    def targets(self, positions: Iterable[int]) -> Tensor:
        return self.task.targets([self.task.label_only(self.records[at]) for at in positions], self.signature)

    @abstractmethod
    def plain(self, batches: Iterable[Sequence[int]]) -> Generator[Tensor, None, None]:
        """Inputs just as a runtime makes them."""

    @abstractmethod
    def augmented(self, picks: Picks, chain: Chain) -> Generator[tuple[Tensor, Tensor], None, None]:
        """Inputs and targets to learn from."""


class ImageData(Data):
    _loader: Loader | None = None

    @cached_property
    def _kept(self) -> dict[int, NDArray[np.uint8]]:
        return {}

    @property
    def input(self) -> ImageInput:
        return cast(ImageInput, self.signature.input)

    def plain(self, batches: Iterable[Sequence[int]]) -> Generator[Tensor, None, None]:
        workers = cores() if self.config.core.num_workers is None else self.config.core.num_workers
        mean, std = (torch.tensor(v, device=self.device)[:, None, None] for v in (self.input.mean, self.input.std))
        with closing(
            ordered_map(lambda batch: np.stack([self._pixels(at) for at in batch]), batches, workers)
        ) as stacks:
            for stack in stacks:
                yield torch.from_numpy(stack).to(self.device).permute(0, 3, 1, 2).float().div_(255).sub_(mean).div_(std)

    def augmented(self, picks: Picks, chain: Chain) -> Generator[tuple[Tensor, Tensor], None, None]:
        if self._loader is None:
            size = self.input.width, self.input.height
            self._loader = Loader(self.project, self.records, self.config, size, chain, self.task.classes)
        loader = self._loader.with_chain(chain)
        with closing(feed(loader, picks, self.device, self.input.mean, self.input.std)) as batches:
            for inputs, samples in batches:
                yield inputs, self.task.targets(samples, self.signature).to(self.device, non_blocking=True)

    def _pixels(self, position: int) -> NDArray[np.uint8]:
        kept = self._kept
        if position in kept:
            return kept[position]
        record, spec = self.records[position], self.input
        # Validation is decoded in full, as every runtime does it; a large training JPEG need not be.
        min_side = 2 * max(spec.width, spec.height) if record.split == "train" else 0
        pixels = resize(read_image(record.path, spec.intensity, min_side), spec.width, spec.height)
        if len(kept) * pixels.nbytes < self.config.datasets.memory_cache_mb * 2**20 / 4:
            kept[position] = pixels
        return pixels


class TableData(Data):
    _tensors: tuple[Tensor, Tensor] | None = None

    def plain(self, batches: Iterable[Sequence[int]]) -> Generator[Tensor, None, None]:
        yield from (self._all()[0][torch.as_tensor(batch)] for batch in batches)

    def augmented(self, picks: Picks, chain: Chain) -> Generator[tuple[Tensor, Tensor], None, None]:
        inputs, targets = self._all()
        for _, batch in picks:
            rows = torch.as_tensor(batch)
            yield inputs[rows], targets[rows]

    def _all(self) -> tuple[Tensor, Tensor]:
        if self._tensors is None:
            table = cast(TableInput, self.signature.input)
            inputs = torch.from_numpy(np.concatenate([table.prepare(row.values or {}).inputs for row in self.records]))
            self._tensors = inputs.to(self.device), self.targets(range(len(self))).to(self.device)
        return self._tensors


DATA: dict[str, type[ImageData | TableData]] = {"image": ImageData, "table": TableData}
