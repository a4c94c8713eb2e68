"""Turns the records of a training or validation split into batches of tensors, with a class for each kind of input."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from lenscast.aug import Chain
from lenscast.aug.fusion.lazy_sample import LazySample
from lenscast.config import Config
from lenscast.core.images import read_image
from lenscast.core.parallel import cores, ordered_map
from lenscast.datasets.loading.framing import Framing
from lenscast.datasets.loading.loader import MAX_PREFETCH, BatchIndices, Loader
from lenscast.datasets.loading.samples import SampleReader
from lenscast.labels.geometry import scale_translate
from lenscast.labels.records import Record
from lenscast.labels.sample import Sample
from lenscast.models.task import Task
from lenscast.project import Project
from lenscast.runtime.decoders.tiles import Size
from lenscast.runtime.signature import ImageInput, Signature
from lenscast.runtime.tables.inputs import TableInput
from lenscast.training.data.feed import device_batches


class SplitData(ABC):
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
        """`crop` is the size of the part of an input that a step trains on."""
        self.project, self.config, self.task, self.signature = project, config, task, signature
        self.records, self.device, self.crop = records, device, crop
        self.summaries: dict[int, Tensor] = {}
        """The backbone's summary of each window of a record, by its position, where a recipe has computed it anyway."""

    def __len__(self) -> int:
        return len(self.records)

    @property
    def rows(self) -> int:
        """The number of network inputs. With tiles, a record has several."""
        return len(self)

    def warnings(self) -> list[str]:
        return []

    def targets(self, positions: Iterable[int]) -> Tensor:
        return self.task.targets([self.task.label_sample(self.records[at]) for at in positions], self.signature)

    @abstractmethod
    def inputs(self, batches: Iterable[Sequence[int]], keep: bool = True) -> Generator[Tensor, None, None]:
        """Yields inputs without augmentation, made by the runtime's own code. `keep` caches them in memory."""

    @abstractmethod
    def augmented(self, picks: BatchIndices, chain: Chain) -> Generator[tuple[Tensor, Tensor], None, None]:
        """Yields augmented inputs with their targets."""


class ImageData(SplitData):
    _loader: Loader | None = None

    @cached_property
    def _pixel_cache(self) -> dict[int, list[NDArray[np.uint8]]]:
        return {}

    @property
    def input(self) -> ImageInput:
        return cast(ImageInput, self.signature.input)

    @property
    def rows(self) -> int:
        return sum(len(self.input.windows((record.width, record.height))) for record in self.records)

    def inputs(self, batches: Iterable[Sequence[int]], keep: bool = True) -> Generator[Tensor, None, None]:
        workers = cores() if self.config.core.num_workers is None else self.config.core.num_workers

        def load(batch: Sequence[int]) -> NDArray[np.float32]:
            return self.input.normalised([window for position in batch for window in self._pixels(position, keep)])

        with closing(ordered_map(load, batches, workers, min(workers + 2, MAX_PREFETCH))) as arrays:
            for array in arrays:
                yield torch.from_numpy(array).to(self.device).contiguous(memory_format=torch.channels_last)

    def augmented(self, picks: BatchIndices, chain: Chain) -> Generator[tuple[Tensor, Tensor], None, None]:
        with closing(self.augmented_samples(picks, chain)) as batches:
            for inputs, samples in batches:
                yield inputs, self.targets_of(samples)

    def augmented_samples(
        self, picks: BatchIndices, chain: Chain
    ) -> Generator[tuple[Tensor, list[Sample]], None, None]:
        loader = self.loader(chain)
        with closing(device_batches(loader, picks, self.device, self.input.mean, self.input.std)) as batches:
            for inputs, samples in batches:
                yield inputs, [with_blank_image(sample, loader.size) for sample in samples]

    def targets_of(self, samples: Sequence[Sample]) -> Tensor:
        return self.task.targets(samples, self.signature).to(self.device, non_blocking=True)

    def loader(self, chain: Chain) -> Loader:
        if self._loader is None:
            spec, size = self.input, self.crop or (self.input.width, self.input.height)
            framing = Framing(spec, size) if self.crop or spec.region or spec.tiles or spec.padding else None
            self._loader = Loader(self.project, self.records, self.config, size, chain, self.task.classes, framing)
        return self._loader.with_chain(chain)

    def _pixels(self, position: int, keep: bool) -> list[NDArray[np.uint8]]:
        """Returns the resized pixels of each window of a record."""
        kept = self._pixel_cache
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


class DenseData(ImageData):
    """Serves tasks whose labels have positions in the image."""

    @cached_property
    def _targets(self) -> dict[int, Tensor]:
        return {}

    def targets(self, positions: Iterable[int]) -> Tensor:
        """Returns a row for each window."""
        return torch.cat([self._window_targets(position) for position in positions])

    def _window_targets(self, position: int) -> Tensor:
        if position not in self._targets:
            record, size = self.records[position], (self.input.width, self.input.height)
            sample, samples = SampleReader(self.project, self.task.classes)(record, max(size)), []
            for window in self.input.windows((record.width, record.height)):
                draft = LazySample(sample, (record.width, record.height))
                draft.move(scale_translate(-window.left, -window.top), window.width, window.height)
                filled = self.input.place(window)
                draft = LazySample(
                    with_blank_image(draft.labels((filled.width, filled.height)), (filled.width, filled.height))
                )
                draft.move(scale_translate(filled.left, filled.top), *size)
                samples.append(with_blank_image(draft.labels(size), size))
            self._targets[position] = self.task.targets(samples, self.signature)
        return self._targets[position]


class TableData(SplitData):
    _tensors: tuple[Tensor, Tensor] | None = None

    def inputs(self, batches: Iterable[Sequence[int]], keep: bool = True) -> Generator[Tensor, None, None]:
        yield from (self._all()[0][torch.as_tensor(batch)] for batch in batches)

    def augmented(self, picks: BatchIndices, chain: Chain) -> Generator[tuple[Tensor, Tensor], None, None]:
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


def with_blank_image(sample: Sample, size: Size) -> Sample:
    """The blank image takes no memory, and tells `Task.targets` the size of the labels' coordinate frame."""
    return replace(sample, image=np.broadcast_to(np.uint8(0), (size[1], size[0], 3)))
