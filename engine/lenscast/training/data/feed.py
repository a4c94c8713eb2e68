"""From the loader's drafts to normalised batches on the device."""

from collections.abc import Generator, Sequence
from contextlib import closing

import cv2
import numpy as np
import torch
from torch import Tensor

from lenscast.aug.fusion.batch_warp import WarpBatch
from lenscast.aug.fusion.lazy_sample import Draft
from lenscast.datasets.loading.loader import Loader, Picks
from lenscast.labels.sample import Sample

Batch = tuple[Tensor, list[Sample]]
Batches = Generator[Batch, None, None]


def feed(loader: Loader, picks: Picks, device: torch.device, mean: Sequence[float], std: Sequence[float]) -> Batches:
    """Channels-last floats, N, 3, H, W, and samples whose labels match them, though their images do not.

    `mean` and `std` run from 0 to 1.
    """
    way = made_on_device if device.type == "cuda" else made_on_host
    return way(loader, picks, device, mean, std)


def made_on_host(
    loader: Loader, picks: Picks, device: torch.device, mean: Sequence[float], std: Sequence[float]
) -> Batches:
    normalise = np.c_[np.eye(3) / 255, np.negative(mean)] / np.reshape(std, (3, 1))  # faster than a table of levels
    width, height = loader.size

    def finish(drafts: list[Draft]) -> Batch:
        batch, warps = torch.empty(len(drafts), height, width, 3), [draft.warp(loader.size) for draft in drafts]
        for row, warp in zip(batch.numpy(), warps, strict=True):
            cv2.transform(warp.render().astype(np.float32), normalise, row)  # while it is in the processor's cache
        return batch.permute(0, 3, 1, 2), [draft.labels(loader.size) for draft in drafts]

    with closing(loader.gather(picks, finish)) as batches:
        for batch, samples in batches:
            yield batch.to(device), samples


def made_on_device(
    loader: Loader, picks: Picks, device: torch.device, mean: Sequence[float], std: Sequence[float]
) -> Batches:
    """Pinned bytes travel; the last warp and colour matrix, and the normalising, happen on the device."""
    centre, spread = (255 * torch.tensor(values, device=device) for values in (mean, std))

    def finish(drafts: list[Draft]) -> tuple[WarpBatch, list[Sample]]:
        warps = WarpBatch.of([draft.warp(loader.size) for draft in drafts], pinned=device.type == "cuda")
        return warps, [draft.labels(loader.size) for draft in drafts]

    with closing(loader.gather(picks, finish)) as batches:
        for warps, samples in batches:
            yield warps.render(device).sub_(centre).div_(spread).permute(0, 3, 1, 2), samples
