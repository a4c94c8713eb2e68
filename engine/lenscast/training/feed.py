"""From the loader's drafts to normalised batches on the device."""

from collections.abc import Generator, Sequence
from contextlib import closing

import cv2
import numpy as np
import torch
from torch import Tensor

from lenscast.aug.draft import Draft
from lenscast.datasets.loader import Loader, Picks
from lenscast.sample import Sample

Batch = tuple[Tensor, list[Sample]]


def feed(
    loader: Loader, picks: Picks, device: torch.device, mean: Sequence[float], std: Sequence[float]
) -> Generator[Batch, None, None]:
    """Channels-last floats, N, 3, H, W, with the samples that hold their labels. `mean` and `std` run from 0 to 1."""
    gain, offset = 1 / (255 * np.array(std, np.float32)), -np.array(mean, np.float32) / np.array(std, np.float32)
    width, height = loader.size
    table = (np.arange(256, dtype=np.float32)[:, None, None] * gain + offset).astype(np.float32)

    def on_host(drafts: list[Draft]) -> Batch:
        samples = [draft.finish() for draft in drafts]
        batch = torch.empty(len(samples), height, width, 3)
        for row, sample in zip(batch.numpy(), samples, strict=True):
            cv2.LUT(sample.image, table, row)
        return batch.permute(0, 3, 1, 2), samples

    def as_bytes(drafts: list[Draft]) -> Batch:
        samples = [draft.finish() for draft in drafts]
        batch = torch.empty(len(samples), height, width, 3, dtype=torch.uint8, pin_memory=device.type == "cuda")
        np.stack([sample.image for sample in samples], out=batch.numpy())
        return batch, samples

    if device.type == "cpu":
        yield from loader.gather(picks, on_host)
        return
    gains, offsets = torch.from_numpy(gain).to(device), torch.from_numpy(offset).to(device)
    with closing(loader.gather(picks, as_bytes)) as batches:
        for batch, samples in batches:
            yield (
                torch.addcmul(offsets, batch.to(device, non_blocking=True).float(), gains).permute(0, 3, 1, 2),
                samples,
            )
