"""Converts the input types that a chain accepts to a `Sample` and back.

They are an array, a PIL image, a tensor (channels first), `[image, mask]` and `[image, [boxes, landmarks, labels]]`.
With `bgr`, arrays are in OpenCV's channel order.
"""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from PIL import Image

from lenscast.aug.fusion.warp import Pixels
from lenscast.core import images
from lenscast.core.errors import LenscastError
from lenscast.labels.geometry import FACE_MIRROR
from lenscast.labels.sample import Sample

NORMALIZE_HINT = "Lenscast normalises pictures for the network itself, after the chain: leave Normalize out."


def map_image(value: Any, change: Callable[[Any], Any]) -> Any:
    return [change(value[0]), *value[1:]] if isinstance(value, list | tuple) else change(value)


def is_tensor(value: Any) -> bool:
    return hasattr(value, "new_tensor")  # an isinstance check would import torch


def to_pixels(image: Any, bgr: bool = False) -> Pixels:
    if isinstance(image, Image.Image):
        return images.read_image(image)
    if is_tensor(image):
        image, bgr = np.moveaxis(image.numpy(force=True), 0, -1) if image.ndim == 3 else image.numpy(force=True), False
    if not isinstance(image, np.ndarray):
        raise LenscastError(f"Expected an array, a PIL image, a tensor or a Sample, not {type(image).__name__}.")
    if image.dtype.kind == "f" and image.size and (image.min() < -0.05 or image.max() > 1.05):
        raise LenscastError(
            f"A picture of floats should run from 0 to 1, not from {image.min():.3g} to {image.max():.3g}. "
            + NORMALIZE_HINT
        )
    return to_array(images.to_rgb(image), bgr)


def to_array(pixels: Pixels, bgr: bool) -> Pixels:
    """Return the pixels in the requested channel order. With `bgr`, the result is always a copy."""
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if bgr else pixels


def to_sample(value: Any, bgr: bool = False) -> Sample:
    if isinstance(value, Sample):
        return value
    image, *rest = value if isinstance(value, list | tuple) and value else [value]
    sample = Sample(to_pixels(image, bgr))
    if rest and _is_mask(rest[0], sample.image):
        sample.mask = np.asarray(rest[0]).astype(np.uint8)
    elif rest and _is_face_labels(rest[0]):
        boxes, landmarks, labels = rest[0]
        xy = landmarks.reshape(len(boxes), landmarks.shape[1] // 2, 2)
        sample.boxes, sample.box_labels = boxes.astype(np.float32), labels.astype(np.int64)
        sample.points = np.concatenate([xy, 2 * (xy >= 0).all(-1, keepdims=True)], -1, dtype=np.float32)
        sample.mirror = FACE_MIRROR if xy.shape[1] == len(FACE_MIRROR) else None
    return sample


def has_unknown_labels(value: Any, sample: Sample) -> bool:
    """Return whether a list may hold coordinates in a layout that `to_sample` could not read."""
    read = 1 + (sample.mask is not None or sample.boxes is not None)
    rest = value[read:] if isinstance(value, list | tuple) else ()
    return any(isinstance(item, list | tuple | Image.Image) or getattr(item, "ndim", 0) > 1 for item in rest)


def from_sample(value: Any, sample: Sample, bgr: bool = False) -> Any:
    """Convert a sample back to the type of `value`."""
    if isinstance(value, Sample):
        return sample
    if not isinstance(value, list | tuple):
        return _image_like(value, sample.image, bgr)
    result = [_image_like(value[0], sample.image, bgr), *value[1:]]
    if sample.mask is not None:
        is_pil = isinstance(value[1], Image.Image)
        result[1] = Image.fromarray(sample.mask) if is_pil else sample.mask.astype(value[1].dtype)
    elif sample.boxes is not None:
        result[1] = to_face_labels(sample)
    return tuple(result) if isinstance(value, tuple) else result


def to_face_labels(sample: Sample) -> list[Any]:
    """Return `[boxes, landmarks, labels]`, where -1 marks an unlabelled landmark."""
    boxes = np.array(sample.boxes, np.float32)
    points = np.zeros((len(boxes), 0, 3), np.float32) if sample.points is None else sample.points
    landmarks = np.where(points[..., 2:] > 0, points[..., :2], np.float32(-1)).reshape(len(boxes), 2 * points.shape[1])
    return [boxes, landmarks, np.zeros(len(boxes), np.int64) if sample.box_labels is None else sample.box_labels.copy()]


def _image_like(image: Any, pixels: Pixels, bgr: bool) -> Any:
    if isinstance(image, Image.Image):
        return Image.fromarray(pixels).convert("L" if image.mode == "L" else "RGB")
    tensor = is_tensor(image)
    if image.ndim == 2 or image.shape[0 if tensor else 2] == 1:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).reshape(*pixels.shape[:2], *[1] * (image.ndim - 2))
    else:
        pixels = to_array(pixels, bgr and not tensor)
    if tensor:
        result = image.new_tensor(np.moveaxis(pixels, -1, 0) if image.ndim == 3 else pixels)
        return result / 255 if image.is_floating_point() else result
    return (pixels / 255).astype(image.dtype) if image.dtype.kind == "f" else pixels


def _is_mask(item: Any, image: Pixels) -> bool:
    if not isinstance(item, np.ndarray | Image.Image):
        return False
    mask = np.asarray(item)
    return mask.shape in (image.shape[:2], image.shape) and np.array_equal(mask, mask.astype(np.uint8))


def _is_face_labels(item: Any) -> bool:
    shapes: list[Any] = [getattr(part, "shape", ()) for part in item] if isinstance(item, list | tuple) else []
    return [len(shape) for shape in shapes] == [2, 2, 1] and shapes[0][1] == 4
