"""From a `Sample`, through the user's transforms and composers, to what a `DataLoader` can batch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data._utils.collate import default_collate_fn_map
from torchvision import transforms
from torchvision.transforms import v2

from lenscast.aug import forms
from lenscast.aug.catalog import as_planner
from lenscast.config import AttrDict
from lenscast.errors import LenscastError
from lenscast.sample import Sample

Step = Callable[..., Any]

# They change how pixels are held, and move none.
_CONVERSIONS = {"ToTensor", "PILToTensor", "ToImage", "ToDtype", "ConvertImageDtype", "ToPureTensor", "Normalize"}


class Objects(dict[str, Any]):
    """The objects in one image. A batch holds a list of these, as torchvision's detectors take it."""


default_collate_fn_map[Objects] = lambda batch, **_: list(batch)  # the way that default_collate's manual gives


def objects_of(sample: Sample) -> Objects:
    arrays = {"boxes": sample.boxes, "labels": sample.box_labels, "iscrowd": sample.ignored, "keypoints": sample.points}
    objects = Objects({name: torch.tensor(array) for name, array in arrays.items() if array is not None})
    if sample.polygons is not None:
        objects["polygons"] = [list(map(torch.tensor, outlines)) for outlines in sample.polygons]
    if sample.texts is not None:
        objects["texts"] = sample.texts
    return objects


def steps_of(config: AttrDict) -> list[Step]:
    return list(_flat([config.transform, config.composer]))


def _flat(step: Any) -> Iterator[Step]:
    if type(step) in (transforms.Compose, v2.Compose):
        step = step.transforms
    if isinstance(step, list | tuple):
        for part in step:
            yield from _flat(part)
    elif callable(step) and not isinstance(step, type):
        yield step
    elif step is not None:
        raise LenscastError(
            f"A data set's transform or composer is an object to call, such as Chain('Flip'), or a list; not {step!r}."
        )


def transformed(sample: Sample, steps: Sequence[Step], others: Sequence[Sample]) -> tuple[Any, Sample]:
    """The network's input, and the sample with its labels moved to match. `others` are for mixing ops."""
    inputs: Any = Image.fromarray(sample.image) if sample.values is None else sample.values
    placed = sample.boxes is not None or sample.mask is not None
    for step in steps:
        name = type(step).__name__
        if placed and name not in _CONVERSIONS:
            sample = as_planner(name, step)(replace(sample, image=forms.to_pixels(inputs)), others=others)
            inputs = Image.fromarray(sample.image)
            continue
        inputs = step(inputs)
        if getattr(step, "bgr", False) and isinstance(inputs, np.ndarray) and inputs.dtype == np.uint8:
            inputs = Image.fromarray(forms.to_pixels(inputs, bgr=True))
    if sample.values is None and isinstance(inputs, Image.Image | np.ndarray):
        inputs = transforms.functional.to_tensor(inputs if isinstance(inputs, Image.Image) else inputs.copy())
    return inputs, sample
