"""Postprocessing for the usual outputs of text models: DB's probability map, and CTC's steps."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from lenscast.runtime.decoders.answers import Answer, Instance, LinesAnswer, TextAnswer
from lenscast.runtime.decoders.ctc import merge_windows
from lenscast.runtime.decoders.tiles import MAX_SQUEEZE, Window, line_windows
from lenscast.runtime.line_crops import clockwise
from lenscast.runtime.signature import check_line_aspect
from lenscast.serve.external_onnx.inputs import InputDescription, InputSizes, Size
from lenscast.serve.external_onnx.outputs import Output, OutputDescription, check_shape, softmax

_MIN_THICKNESS = 3  # pixels
_MAX_STRETCH_SQUEEZE = 3  # a reader that stretches every word to its input has seen none squeezed more than this
_ARC_ERROR = 0.25  # pixels by which the chords of a rounded corner may fall short


class TextMap(OutputDescription):
    """The probability that a pixel lies in a line's kernel."""

    pixel_threshold: float = Field(0.3, gt=0, lt=1)
    unclip: float = Field(1.5, gt=0, le=10)  # a kernel grows by this many times its area over its perimeter
    dilate: bool = False

    def answer(self, output: Output, sizes: InputSizes, names: Sequence[str], threshold: float | None) -> Answer:
        check_shape(output, None, None, None, meaning="a map of probabilities")
        probabilities = output[0].astype(np.float32, copy=False)
        kernels: Any = (probabilities > self.pixel_threshold).view(np.uint8)
        if self.dilate:
            kernels = cv2.dilate(kernels, np.ones((2, 2), np.uint8))
        size = np.array(sizes.image)
        scale = size / sizes.resized * sizes.padded / probabilities.shape[::-1]
        lines = []
        for contour in cv2.findContours(kernels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
            kernel = cv2.minAreaRect(contour)
            if min(kernel[1]) < _MIN_THICKNESS:
                continue
            corners = cv2.boxPoints(kernel).astype(np.int32)
            if (score := _mean_within(probabilities, corners)) < (0.5 if threshold is None else threshold):
                continue
            distance = self.unclip * math.prod(kernel[1]) / (2 * sum(kernel[1]))
            line = cv2.boxPoints(cv2.minAreaRect(_unclip(clockwise(corners), distance)))
            polygon = clockwise(np.rint(line * scale).clip(0, size)).clip(0, size - 1)
            if np.hypot(*(polygon[[1, 3]] - polygon[0]).T).min() >= _MIN_THICKNESS + 1:
                lines.append(Instance(polygon=polygon.tolist(), score=score))
        return LinesAnswer(lines=lines[::-1])  # contours come from the bottom up


def _mean_within(probabilities: Output, corners: NDArray[np.int32]) -> float:
    start = corners.min(0).clip(0)
    part = probabilities[start[1] : corners[:, 1].max() + 1, start[0] : corners[:, 0].max() + 1]
    inside = np.zeros(part.shape, np.uint8)
    cv2.fillPoly(inside, [corners - start], 1)
    return cv2.mean(part, inside)[0]


def _unclip(corners: NDArray[Any], distance: float) -> NDArray[np.int32]:
    """Offset the outline by `distance`, with round corners and on whole pixels, as DB's reference code does."""
    points = corners @ (1, 1j)
    outwards = np.angle((np.roll(points, -1) - points) * -1j).tolist()  # of the side that each corner begins
    step = 2 * math.acos(1 - min(_ARC_ERROR / distance, _ARC_ERROR))
    outline = []
    for number, point in enumerate(points):
        start, end = outwards[number - 1], outwards[number]
        chords = max(round((end - start) % math.tau / step), 1)
        outline.append(point + distance * np.exp(1j * np.append(start + step * np.arange(chords), end)))
    return np.floor(np.concatenate(outline).view(np.float64) + 0.5).astype(np.int32).reshape(-1, 2)


class CtcSteps(OutputDescription):
    """A row for each step from left to right: the blank, and then each character."""

    values: Literal["logits", "probabilities"] = "logits"
    space: bool = False  # one more output, after the names, is a space

    def parse_name(self, line: str) -> str:
        return line.rstrip("\r\n")  # a space can be a character

    def windows(self, size: Size, spec: InputDescription) -> list[Window]:
        line = Window(0, 0, *size)
        if spec.fit == "scale" or not (spec.width and spec.height):
            return [line]
        unpadded = max(spec.longer_side // spec.multiple * spec.multiple, min(spec.width, spec.longer_side))
        aspect = (unpadded if spec.fit == "line" else spec.width) / spec.height
        if line.width <= (_MAX_STRETCH_SQUEEZE if spec.fit == "stretch" else MAX_SQUEEZE) * aspect * line.height:
            return [line]
        check_line_aspect(line)
        return line_windows(line, aspect)

    def merge_windows(self, outputs: Sequence[Output], windows: Sequence[Window]) -> Output:
        if len(outputs) == 1:
            return outputs[0]
        if self.values == "probabilities":
            return merge_windows(outputs, windows)
        return np.log(merge_windows([softmax(each.astype(np.float32)) for each in outputs], windows).clip(1e-30))

    def answer(self, output: Output, sizes: InputSizes, names: Sequence[str], threshold: float | None) -> Answer:
        symbols = f"the blank{', its `names` and a space' if self.space else ' and its `names`'}"
        check_shape(output, None, 1 + len(names) + self.space, meaning=f"at each step, a score for {symbols}")
        path = output.argmax(1)
        steps = np.flatnonzero((path != 0) & (np.diff(path, prepend=0) != 0))
        probabilities = softmax(output[steps]).max(1) if self.values == "logits" else output[steps, path[steps]]
        text = "".join(names[number - 1] if number <= len(names) else " " for number in path[steps].tolist())
        score = float(probabilities.mean()) if text else 0.0
        return TextAnswer(text=text, score=score, confident=None if threshold is None else score >= threshold)
