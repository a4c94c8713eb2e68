"""Measures the throughput of the training loader without a network."""

import time
from contextlib import closing
from itertools import islice

import torch
from pydantic import BaseModel

from lenscast.config import Settings, resolve
from lenscast.core.errors import LenscastError
from lenscast.core.progress import Progress, silent
from lenscast.datasets.loading.loader import Loader
from lenscast.datasets.loading.project_chain import project_chain, script_settings
from lenscast.datasets.loading.sampler import StepSampler
from lenscast.models.device import configure_device, pick_device
from lenscast.project import Project
from lenscast.training.data.feed import device_batches

_MEAN, _STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_MAX_SAMPLES = 10_000  # so that warming up ends soon on a large project
_SECONDS = 3


class LoadTiming(BaseModel):
    images_per_s: float
    first_pass_images_per_s: float
    image_size: int
    batch_size: int
    workers: int
    device: str
    chain: str


def time_loader(project: Project, settings: Settings, progress: Progress = silent) -> LoadTiming:
    """One pass fills the cache; then batches are counted for a few seconds. The size is 224 unless it is set."""
    config = resolve(project.settings, script_settings(project), settings)
    chain = project_chain(project, config)
    records = project.index.get((project.index.ids("train") or project.index.ids())[:_MAX_SAMPLES])
    if not records or records[0].values is not None:
        raise LenscastError(f"{project.name} has no images to load.")
    side, device = config.core.image_size or 224, pick_device(config.core.device)
    configure_device(device)
    loader = Loader(project, records, config, (side, side), chain)
    order = StepSampler(len(records), config.core.train_batch_size or 32, config.core.seed)

    def rate(steps: int | None, message: str) -> float:
        start, count = time.perf_counter(), 0
        picks = islice(order.steps(0 if steps else order.steps_per_epoch), steps)
        with closing(device_batches(loader, picks, device, _MEAN, _STD)) as batches:
            for inputs, _ in batches:
                count += len(inputs)
                progress(message, count if steps else 0, len(records) if steps else 0)
                if not steps and time.perf_counter() - start > _SECONDS:
                    break
            if device.type != "cpu":
                torch.accelerator.synchronize()
            return round(count / (time.perf_counter() - start), 1)

    first = rate(order.steps_per_epoch, "Decoding")
    return LoadTiming(
        images_per_s=rate(None, "Timing"),
        first_pass_images_per_s=first,
        image_size=side,
        batch_size=order.batch_size,
        workers=loader.workers,
        device=device.type,
        chain=str(chain),
    )
