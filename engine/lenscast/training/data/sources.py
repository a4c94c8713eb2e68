"""A project's records as batches of tensors."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lenscast.aug import Chain
from lenscast.config import Config
from lenscast.core.images import read_image
from lenscast.core.parallel import cores, ordered_map
from lenscast.datasets.loading.framing import Framing
from lenscast.datasets.loading.loader import Loader, Picks
from lenscast.labels.records import Record
from lenscast.labels.sample import Sample
from lenscast.models.task import Task
from lenscast.project import Project
from lenscast.runtime.prepared import Size
from lenscast.runtime.signature import ImageInput, Signature
from lenscast.runtime.tables.inputs import TableInput
from lenscast.training.data.feed import feed


class Data(ABC):
    def __init__(
        self,
        project: Project,
        config: Config,
        task: Task,
        signature: Signature,
        records: Sequence[Record],
        device: torch.device,
        crop: Size | None = None,
    ) -> None:
        """`crop` is how much of an input a step learns from."""
        self.project, self.config, self.task, self.signature = project, config, task, signature
        self.records, self.device, self.crop = records, device, crop

    def __len__(self) -> int:
        return len(self.records)

    @property
    def rows(self) -> int:
        """Of inputs; with tiles there are more than records."""
        return len(self)

    def warnings(self) -> list[str]:
        return []

    def targets(self, positions: Iterable[int]) -> Tensor:
        return self.task.targets([self.task.label_only(self.records[at]) for at in positions], self.signature)

    @abstractmethod
    def plain(self, batches: Iterable[Sequence[int]], keep: bool = True) -> Generator[Tensor, None, None]:
        """Inputs just as a runtime makes them. With `keep` they stay in memory for the next time, if there is room."""

    @abstractmethod
    def augmented(self, picks: Picks, chain: Chain) -> Generator[tuple[Tensor, Tensor], None, None]:
        """Inputs and targets to learn from."""


class ImageData(Data):
    _loader: Loader | None = None

    @cached_property
    def _kept(self) -> dict[int, list[NDArray[np.uint8]]]:
        return {}

    @property
    def input(self) -> ImageInput:
        return cast(ImageInput, self.signature.input)

    @property
    def rows(self) -> int:
        return sum(len(self.input.windows((record.width, record.height))) for record in self.records)

    def plain(self, batches: Iterable[Sequence[int]], keep: bool = True) -> Generator[Tensor, None, None]:
        workers = cores() if self.config.core.num_workers is None else self.config.core.num_workers
        mean, std = (torch.tensor(v, device=self.device)[:, None, None] for v in (self.input.mean, self.input.std))
        with closing(ordered_map(partial(self._stacked, keep=keep), batches, workers)) as stacks:
            for stack, widths in stacks:
                inputs = torch.from_numpy(stack).to(self.device).permute(0, 3, 1, 2).float()
                for row, width in zip(inputs.div_(255).sub_(mean).div_(std), widths, strict=True):
                    row[..., width:] = 0
                yield inputs

    def augmented(self, picks: Picks, chain: Chain) -> Generator[tuple[Tensor, Tensor], None, None]:
        with closing(self.drawn(picks, chain)) as batches:
            for inputs, samples in batches:
                yield inputs, self.targets_of(samples)

    def drawn(self, picks: Picks, chain: Chain) -> Generator[tuple[Tensor, list[Sample]], None, None]:
        loader = self.loader(chain)
        with closing(feed(loader, picks, self.device, self.input.mean, self.input.std)) as batches:
            for inputs, samples in batches:
                yield inputs, [at_size(sample, loader.size) for sample in samples]

    def targets_of(self, samples: Sequence[Sample]) -> Tensor:
        return self.task.targets(samples, self.signature).to(self.device, non_blocking=True)

    def loader(self, chain: Chain) -> Loader:
        if self._loader is None:
            spec, size = self.input, self.crop or (self.input.width, self.input.height)
            framing = Framing(spec, size) if self.crop or spec.region or spec.tiles or spec.padding else None
            self._loader = Loader(self.project, self.records, self.config, size, chain, self.task.classes, framing)
        return self._loader.with_chain(chain)

    def _stacked(self, batch: Sequence[int], keep: bool) -> tuple[NDArray[np.uint8], list[int]]:
        pictures = [picture for position in batch for picture in self._pixels(position, keep)]
        stack = np.empty((len(pictures), self.input.height, self.input.width, 3), np.uint8)
        for row, picture in zip(stack, pictures, strict=True):
            row[:, : picture.shape[1]] = picture
        return stack, [picture.shape[1] for picture in pictures]

    def _pixels(self, position: int, keep: bool) -> list[NDArray[np.uint8]]:
        """Of each window."""
        kept = self._kept
        if position in kept:
            return kept[position]
        record, spec = self.records[position], self.input
        # Validation is decoded in full, as every runtime does it; a large training JPEG need not be.
        whole = record.split == "train" and not (spec.region or spec.tiles)
        image = read_image(record.path, spec.intensity, 2 * max(spec.width, spec.height) if whole else 0)
        pictures = [spec.pixels(image, window).copy() for window in spec.windows((image.shape[1], image.shape[0]))]
        room = self.config.datasets.memory_cache_mb * 2**20 / 4
        if keep and len(kept) * sum(each.nbytes for each in pictures) < room:
            kept[position] = pictures
        return pictures


class TableData(Data):
    _tensors: tuple[Tensor, Tensor] | None = None

    def plain(self, batches: Iterable[Sequence[int]], keep: bool = True) -> Generator[Tensor, None, None]:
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


def at_size(sample: Sample, size: Size) -> Sample:
    """With a blank picture that costs no memory, and tells `Task.targets` the frame that the labels lie in."""
    return replace(sample, image=np.broadcast_to(np.uint8(0), (size[1], size[0], 3)))
