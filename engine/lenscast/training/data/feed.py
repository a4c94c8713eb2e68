"""Renders the loader's augmented samples into normalised batches on the device."""

from collections.abc import Generator, Sequence
from contextlib import closing

import cv2
import numpy as np
import torch
from torch import Tensor

from lenscast.aug.fusion.batch_warp import WarpBatch
from lenscast.aug.fusion.lazy_sample import LazySample
from lenscast.datasets.loading.loader import BatchIndices, Loader
from lenscast.labels.sample import Sample

ImageBatch = tuple[Tensor, list[Sample]]
ImageBatches = Generator[ImageBatch, None, None]


def device_batches(
    loader: Loader, picks: BatchIndices, device: torch.device, mean: Sequence[float], std: Sequence[float]
) -> ImageBatches:
    """Yields channels-last floats of shape N, 3, H, W, and samples that hold their labels but not their pixels.

    `mean` and `std` run from 0 to 1.
    """
    normalise = normalise_on_device if device.type == "cuda" else normalise_on_host
    return normalise(loader, picks, device, mean, std)


def normalise_on_host(
    loader: Loader, picks: BatchIndices, device: torch.device, mean: Sequence[float], std: Sequence[float]
) -> ImageBatches:
    normalise = np.c_[np.eye(3) / 255, np.negative(mean)] / np.reshape(std, (3, 1))  # faster than a table of levels
    width, height = loader.size

    def finish(drafts: list[LazySample]) -> ImageBatch:
        batch, warps = torch.empty(len(drafts), height, width, 3), [draft.warp(loader.size) for draft in drafts]
        for row, warp in zip(batch.numpy(), warps, strict=True):
            cv2.transform(warp.render().astype(np.float32), normalise, row)  # while it is in the processor's cache
        return batch.permute(0, 3, 1, 2), [draft.labels(loader.size) for draft in drafts]

    with closing(loader.gather(picks, finish)) as batches:
        for batch, samples in batches:
            yield batch.to(device), samples


def normalise_on_device(
    loader: Loader, picks: BatchIndices, device: torch.device, mean: Sequence[float], std: Sequence[float]
) -> ImageBatches:
    """Copies pinned bytes to the device, and applies the last warp, colour matrix and normalisation there."""
    offset, scale = (255 * torch.tensor(values, device=device) for values in (mean, std))

    def finish(drafts: list[LazySample]) -> tuple[WarpBatch, list[Sample]]:
        warps = WarpBatch.of([draft.warp(loader.size) for draft in drafts], pinned=device.type == "cuda")
        return warps, [draft.labels(loader.size) for draft in drafts]

    with closing(loader.gather(picks, finish)) as batches:
        for warps, samples in batches:
            yield warps.render(device).sub_(offset).div_(scale).permute(0, 3, 1, 2), samples
