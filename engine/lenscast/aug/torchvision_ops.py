"""A torchvision transform, or any function of a PIL image, as a step. This module loads torch."""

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
from lenscast.aug.plan import Direct
from lenscast.aug.rng import global_luck
from lenscast.core.errors import LenscastError
from lenscast.labels.geometry import Points, move_objects
from lenscast.labels.sample import Sample

_DRAWING = {"rand", "randn", "randint", "randperm", "normal", "bernoulli", "multinomial", "uniform_", "normal_"}
_FILLING = {"rand_like": "uniform_", "randn_like": "normal_"}


class OwnLuck(TorchFunctionMode):
    """Hands this thread's random calls a generator. Seeding torch's own would disturb the network's dropout."""

    def __init__(self, rng: Rng) -> None:
        super().__init__()
        self.generator = torch.Generator().manual_seed(int(rng.integers(2**63)))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name in _FILLING:
            return getattr(torch.empty_like(*args, **kwargs), _FILLING[name])(generator=self.generator)
        if name in _DRAWING and kwargs.get("generator") is None:
            kwargs = {**kwargs, "generator": self.generator}
        return func(*args, **kwargs)


class Transform(Op):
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
    def _luck(self, rng: Rng) -> Iterator[None]:
        parts = _parts(self.transform)
        only_torch = all(isinstance(part, v2.Transform) and not isinstance(part, v2.Lambda) for part in parts)
        with OwnLuck(rng), nullcontext() if only_torch else global_luck(rng):
            yield

    def direct(self, bgr: bool) -> Direct:
        def call(image: Any) -> Any:
            return self.transform(
                Image.fromarray(image_types.to_pixels(image, bgr)) if isinstance(image, np.ndarray) else image
            )

        def step(value: Any, rng: Rng) -> Any:
            if isinstance(value, list | tuple):
                sample = image_types.to_sample(value, bgr)
                if sample.mask is not None or sample.boxes is not None:
                    return image_types.like(value, self.apply(sample, rng), bgr)
            with self._luck(rng):
                result = image_types.on_image(value, call)
            stays_array = isinstance(value, np.ndarray) and isinstance(result, Image.Image)
            return image_types.like(value, image_types.to_sample(result), bgr) if stays_array else result

        return step

    def apply(self, sample: Sample, rng: Rng) -> Sample:
        parts = list(_parts(self.transform))
        if any(type(part).__name__ == "Normalize" for part in parts):
            raise LenscastError(f"The step {self.name} normalises. {image_types.NORMALISED}")
        if sample.boxes is None and sample.mask is None:
            with self._luck(rng):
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
        """Each place goes through on its own, so that objects are cut and dropped by the same rule as ever.

        It travels as a box with no area, since torchvision mirrors key points one pixel off.
        """
        width, height = size_of(sample.image)
        asked = [np.array(((0.4, 0.4), (0.6, 0.4), (0.4, 0.6)), np.float32) * (width, height)]  # to detect a mirror

        def note(points: Points) -> Points:
            asked.append(points)
            return points

        move_objects(sample, note, width, height, bends=True)
        places = np.concatenate([points.reshape(-1, 2) for points in asked], dtype=np.float32)
        given = {
            "image": Image.fromarray(sample.image),
            "places": tv_tensors.BoundingBoxes(
                np.tile(places, 2), format="XYXY", canvas_size=(height, width), clamping_mode=None
            ),
        }
        if sample.mask is not None:
            given["mask"] = tv_tensors.Mask(sample.mask.copy())
        with self._luck(rng):
            made = self.transform(given)
        image, ends = image_types.to_pixels(made["image"]), np.cumsum([points.size // 2 for points in asked])
        (origin, right, down), *landed = np.split(made["places"].numpy()[:, :2], ends[:-1])
        mirrored = bool(np.linalg.det([right - origin, down - origin]) < 0)
        moved = move_objects(
            sample, lambda points: landed.pop(0).reshape(points.shape), *size_of(image), mirrored=mirrored, bends=True
        )
        return replace(moved, image=image, mask=None if sample.mask is None else made["mask"].numpy())


def by_name(name: str, params: dict[str, Any]) -> Transform:
    return Transform(name=name, transform=getattr(v2, name)(**params))


def _parts(transform: Any) -> Iterator[Any]:
    yield transform
    for part in getattr(transform, "transforms", ()):
        yield from _parts(part)
