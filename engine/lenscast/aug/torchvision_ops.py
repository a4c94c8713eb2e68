"""Wraps a torchvision transform, or any function of a PIL image, as a step. This module imports torch."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.overrides import TorchFunctionMode
from torchvision import tv_tensors
from torchvision.transforms import v2

from lenscast.aug import image_types
from lenscast.aug.fusion.warp import size_of
from lenscast.aug.op import Op, Rng
from lenscast.aug.plan import DirectCall
from lenscast.aug.rng import seed_global_rngs
from lenscast.core.errors import LenscastError
from lenscast.labels.geometry import Points, move_objects
from lenscast.labels.sample import Sample

_RANDOM_FUNCTIONS = {
    "rand",
    "randn",
    "randint",
    "randperm",
    "normal",
    "bernoulli",
    "multinomial",
    "uniform_",
    "normal_",
}
_RANDOM_LIKE = {"rand_like": "uniform_", "randn_like": "normal_"}


class TorchRngMode(TorchFunctionMode):
    """Passes a generator to this thread's random calls. Seeding torch globally would disturb dropout."""

    def __init__(self, rng: Rng) -> None:
        super().__init__()
        self.generator = torch.Generator().manual_seed(int(rng.integers(2**63)))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in _RANDOM_LIKE:
            return getattr(torch.empty_like(*args, **kwargs), _RANDOM_LIKE[name])(generator=self.generator)
        if name in _RANDOM_FUNCTIONS and kwargs.get("generator") is None:
            kwargs = {**kwargs, "generator": self.generator}
        return func(*args, **kwargs)


class TransformAdapter(Op):
    """A torchvision transform, or a function of your own."""

    name: str
    transform: Callable[..., Any]

    @property
    def title(self) -> str:
        return self.name

    @property
    def zoom(self) -> float:
        return float("inf")  # it may count in the picture's own pixels

    @contextmanager
    def _seeded(self, rng: Rng) -> Iterator[None]:
        parts = _flatten(self.transform)
        only_torch = all(isinstance(part, v2.Transform) and not isinstance(part, v2.Lambda) for part in parts)
        with TorchRngMode(rng), nullcontext() if only_torch else seed_global_rngs(rng):
            yield

    def direct(self, bgr: bool) -> DirectCall:
        def call(image: Any) -> Any:
            return self.transform(
                Image.fromarray(image_types.to_pixels(image, bgr)) if isinstance(image, np.ndarray) else image
            )

        def step(value: Any, rng: Rng) -> Any:
            if isinstance(value, list | tuple):
                sample = image_types.to_sample(value, bgr)
                if sample.mask is not None or sample.boxes is not None:
                    return image_types.from_sample(value, self.apply(sample, rng), bgr)
            with self._seeded(rng):
                result = image_types.map_image(value, call)
            stays_array = isinstance(value, np.ndarray) and isinstance(result, Image.Image)
            return image_types.from_sample(value, image_types.to_sample(result), bgr) if stays_array else result

        return step

    def apply(self, sample: Sample, rng: Rng) -> Sample:
        parts = list(_flatten(self.transform))
        if any(type(part).__name__ == "Normalize" for part in parts):
            raise LenscastError(f"The step {self.name} normalises. {image_types.NORMALIZE_HINT}")
        if sample.boxes is None and sample.mask is None:
            with self._seeded(rng):
                return replace(sample, image=image_types.to_pixels(self.transform(Image.fromarray(sample.image))))
        if not all(isinstance(part, v2.Transform) for part in parts):
            raise LenscastError(
                f"The step {self.name} cannot move boxes or masks with the pixels. Take it from "
                "torchvision.transforms.v2, or write it as a PixelOp if it moves nothing."
            )
        if any(isinstance(part, v2.RandomIoUCrop | v2.SanitizeBoundingBoxes) for part in parts):
            raise LenscastError(f"The step {self.name} chooses among objects, which Lenscast does itself. Use BoxCrop.")
        return self._with_labels(sample, rng)

    def _with_labels(self, sample: Sample, rng: Rng) -> Sample:
        """Transform each coordinate separately, so that objects are clipped and dropped by Lenscast's own rule.

        A coordinate is passed as a box of zero area, because torchvision flips keypoints one pixel off.
        """
        width, height = size_of(sample.image)
        queried = [np.array(((0.4, 0.4), (0.6, 0.4), (0.4, 0.6)), np.float32) * (width, height)]  # to detect a mirror

        def record(points: Points) -> Points:
            queried.append(points)
            return points

        move_objects(sample, record, width, height, bends=True)
        coordinates = np.concatenate([points.reshape(-1, 2) for points in queried], dtype=np.float32)
        given = {
            "image": Image.fromarray(sample.image),
            "places": tv_tensors.BoundingBoxes(
                np.tile(coordinates, 2), format="XYXY", canvas_size=(height, width), clamping_mode=None
            ),
        }
        if sample.mask is not None:
            given["mask"] = tv_tensors.Mask(sample.mask.copy())
        with self._seeded(rng):
            result = self.transform(given)
        image, ends = image_types.to_pixels(result["image"]), np.cumsum([points.size // 2 for points in queried])
        (origin, right, down), *moved_points = np.split(result["places"].numpy()[:, :2], ends[:-1])
        mirrored = bool(np.linalg.det([right - origin, down - origin]) < 0)
        moved = move_objects(
            sample,
            lambda points: moved_points.pop(0).reshape(points.shape),
            *size_of(image),
            mirrored=mirrored,
            bends=True,
        )
        return replace(moved, image=image, mask=None if sample.mask is None else result["mask"].numpy())


def build_transform(name: str, params: dict[str, Any]) -> TransformAdapter:
    return TransformAdapter(name=name, transform=getattr(v2, name)(**params))


def _flatten(transform: Any) -> Iterator[Any]:
    yield transform
    for part in getattr(transform, "transforms", ()):
        yield from _flatten(part)
