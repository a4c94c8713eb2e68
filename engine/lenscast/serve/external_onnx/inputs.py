"""Preprocessing for a third-party ONNX file."""

import math
from typing import Any, Literal, NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt, model_validator

from lenscast.core.images import to_rgb
from lenscast.serve.definition import OpSettings

Size = tuple[int, int]


class InputSizes(NamedTuple):
    """The width and height of an image before resizing, after it, and after padding."""

    image: Size
    resized: Size  # it lies at the top left of the input
    padded: Size


class InputDescription(OpSettings):
    """The image is resized bilinearly, normalised as (pixel / 255 - mean) / std, and padded with zeros."""

    fit: Literal["stretch", "pad", "line", "scale"] = "stretch"
    width: PositiveInt | None = None  # for a line, the least
    height: PositiveInt | None = None
    shorter_side: PositiveInt = 1  # for scale: a smaller image is enlarged to this
    longer_side: PositiveInt = 2000  # for scale and line: never more than this
    multiple: PositiveInt = 32  # for scale and line: of the sides that vary
    channels: Literal["rgb", "bgr", "grey"] = "rgb"
    layout: Literal["nchw", "nhwc"] = "nchw"
    mean: float | tuple[float, float, float] = 0  # in the order of `channels`
    std: PositiveFloat | tuple[PositiveFloat, PositiveFloat, PositiveFloat] = 1

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.fit != "scale" and not (self.width and self.height):
            raise ValueError(f"with fit = '{self.fit}', it needs a width and a height")
        return self

    def prepare(self, pixels: NDArray[Any]) -> tuple[NDArray[np.float32], InputSizes]:
        sizes = self._sizes(pixels.shape[1], pixels.shape[0])
        resized = cv2.resize(to_rgb(pixels), sizes.resized)
        planes = [cv2.cvtColor(resized, cv2.COLOR_RGB2GRAY)] if self.channels == "grey" else cv2.split(resized)
        row = np.zeros((len(planes), *sizes.padded[::-1]), np.float32)
        ordered = planes[::-1] if self.channels == "bgr" else planes
        means, stds = np.broadcast_to(self.mean, 3), np.broadcast_to(self.std, 3)
        for target, plane, mean, std in zip(row, ordered, means, stds, strict=False):
            levels = ((np.arange(256) / 255 - mean) / std).astype(np.float32)
            target[: plane.shape[0], : plane.shape[1]] = cv2.LUT(plane, levels)
        return row if self.layout == "nchw" else np.ascontiguousarray(row.transpose(1, 2, 0)), sizes

    def _sizes(self, width: int, height: int) -> InputSizes:
        size, step = (self.width or 0, self.height or 0), self.multiple
        if self.fit == "stretch":
            return InputSizes((width, height), size, size)
        if self.fit == "pad":
            scale = min(size[0] / width, size[1] / height)
            return InputSizes((width, height), (max(round(width * scale), 1), max(round(height * scale), 1)), size)
        if self.fit == "line":  # the padding depends on the line alone, so batching cannot change the result
            length = min(math.ceil(size[1] * (width / height)), self.longer_side)
            padded = size[0] if length <= size[0] else step * math.ceil(length / step)
            return InputSizes((width, height), (length, size[1]), (padded, size[1]))
        scale = min(max(self.shorter_side / min(width, height), 1), self.longer_side / max(width, height))
        across, down = (step * max(round(int(side * scale) / step), 1) for side in (width, height))
        return InputSizes((width, height), (across, down), (across, down))
