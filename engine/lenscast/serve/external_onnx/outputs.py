"""Postprocessing for the usual outputs of classifiers, detectors and segmenters."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from lenscast.core.errors import LenscastError
from lenscast.core.text_files import read_lines
from lenscast.labels.sample import IGNORE
from lenscast.runtime.decoders.answers import Answer, ClassAnswer, Instance, LabelsAnswer, MaskAnswer, ObjectsAnswer
from lenscast.runtime.decoders.regions import listed_regions
from lenscast.runtime.decoders.tiles import Window
from lenscast.serve.definition import OpSettings
from lenscast.serve.external_onnx.inputs import InputDescription, InputSizes, Size

Output = NDArray[Any]
"""The model's first output for one image, without the batch's axis."""


class OutputDescription(OpSettings, ABC):
    names_key: str | None = None  # of the entry in the ONNX file's metadata that has the names, one a line

    def read_names(self, names: list[str] | str | None) -> list[str]:
        if isinstance(names, str):
            return [name for line in read_lines(Path(names)) if (name := self.parse_name(line))]
        return names or []

    def parse_name(self, line: str) -> str:
        return line.strip()

    def windows(self, size: Size, spec: InputDescription) -> list[Window]:
        """Return the parts of an image that the model is run on."""
        return [Window(0, 0, *size)]

    def merge_windows(self, outputs: Sequence[Output], windows: Sequence[Window]) -> Output:
        """Merge the windows' outputs into one."""
        return outputs[0]

    @abstractmethod
    def answer(self, output: Output, sizes: InputSizes, names: Sequence[str], threshold: float | None) -> Answer: ...


def check_shape(output: Output, *shape: int | None, meaning: str) -> None:
    if output.ndim != len(shape) or any(want not in (None, has) for want, has in zip(shape, output.shape, strict=True)):
        wanted = ", ".join("any" if side is None else str(side) for side in shape)
        raise LenscastError(
            f"The model gives N, {', '.join(map(str, output.shape))}, but its description means N, {wanted}: {meaning}."
        )


def softmax(logits: Output) -> Output:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


class ClassScores(OutputDescription):
    values: Literal["logits", "probabilities"] = "logits"

    def answer(self, output: Output, sizes: InputSizes, names: Sequence[str], threshold: float | None) -> Answer:
        check_shape(output.ravel(), len(names), meaning="a score for each of its `names`")
        scores = (softmax(output.ravel()) if self.values == "logits" else output.ravel()).tolist()
        best = int(output.argmax())
        return ClassAnswer(
            label=names[best],
            score=scores[best],
            confident=None if threshold is None else scores[best] >= threshold,
            scores=dict(zip(names, scores, strict=True)),
        )


class LabelScores(OutputDescription):
    values: Literal["logits", "probabilities"] = "logits"

    def answer(self, output: Output, sizes: InputSizes, names: Sequence[str], threshold: float | None) -> Answer:
        check_shape(output.ravel(), len(names), meaning="a score for each of its `names`")
        values = 0.5 + 0.5 * np.tanh(output.ravel() / 2) if self.values == "logits" else output.ravel()
        scores, limit = dict(zip(names, values.tolist(), strict=True)), 0.5 if threshold is None else threshold
        return LabelsAnswer(labels=[name for name, score in scores.items() if score >= limit], scores=scores)


class Boxes(OutputDescription):
    """Boxes in the pixels of the model's input."""

    layout: Literal["corners", "centres"] = "corners"
    overlap: float = Field(0.5, gt=0, le=1)  # for centres: the IoU above which the weaker box of a class goes

    def answer(self, output: Output, sizes: InputSizes, names: Sequence[str], threshold: float | None) -> Answer:
        min_score = 0.25 if threshold is None else threshold
        if self.layout == "corners":
            check_shape(output, None, 6, meaning="a row of x1, y1, x2, y2, score and class for each box")
            rows = output[np.argsort(-output[:, 4], kind="stable")]
            rows = rows[rows[:, 4] >= min_score]
        else:
            check_shape(output, 4 + len(names), None, meaning="x, y, width, height and a score for each of its `names`")
            rows = self._nms(output.T[output[4:].max(0) >= min_score])
        if not names or (rows[:, 5] >= len(names)).any():
            raise LenscastError(f"The model has more classes than its {len(names)} `names`.")
        size = np.tile(sizes.image, 2)
        boxes = (rows[:, :4] * size / np.tile(sizes.resized, 2)).clip(0, size).round(2).tolist()
        objects = [
            Instance(label=names[int(number)], score=score, box=box)
            for box, (score, number) in zip(boxes, rows[:, 4:].tolist(), strict=True)
        ]
        return ObjectsAnswer(objects=objects)

    def _nms(self, rows: Output) -> Output:
        starts, sides, scores, classes = rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4], rows[:, 4:].max(1), rows[:, 4:]
        numbers = classes.argmax(1)
        kept = cv2.dnn.NMSBoxesBatched(
            np.c_[starts, sides].tolist(), scores.tolist(), numbers.tolist(), 0, self.overlap
        )
        return np.c_[starts, starts + sides, scores, numbers][list(kept)]


class ClassMap(OutputDescription):
    background: bool = True  # the first class means that nothing is there, and has no regions

    def answer(self, output: Output, sizes: InputSizes, names: Sequence[str], threshold: float | None) -> Answer:
        check_shape(output, len(names), None, None, meaning="a map of scores for each of its `names`")
        if len(names) > IGNORE:
            raise LenscastError(f"A mask holds at most {IGNORE} classes.")
        mask = np.zeros(sizes.image[::-1], np.uint8)
        best = np.full(mask.shape, -np.inf, np.float32)
        for number, plane in enumerate(output.astype(np.float32)):  # one at a time, to bound memory
            scores = _resize_to_image(plane, sizes)
            mask[scores > best] = number
            np.maximum(best, scores, out=best)
        areas = np.bincount(mask.ravel(), minlength=len(names)).tolist()
        present = [number for number in range(self.background, len(names)) if areas[number]]
        found, truncated = listed_regions(mask, present)
        regions = [
            Instance(
                label=names[each.label], area=int(each.inside.sum()), box=each.box(0, 0), polygons=each.polygons(0, 0)
            )
            for each in found
        ]
        class_areas = dict(zip(names, areas, strict=True))
        return MaskAnswer(mask=mask, areas=class_areas, regions=regions, truncated=True if truncated else None)


def _resize_to_image(plane: Output, sizes: InputSizes) -> Output:
    """Resample a score map to the image's size. The padding may begin inside a cell of the map."""
    if sizes.resized == sizes.padded:
        return cv2.resize(plane, sizes.image)
    cells = np.multiply(plane.shape[::-1], sizes.resized) / sizes.padded
    (across, down), (width, height) = cells / sizes.image, np.ceil(cells).astype(int)
    back = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2]])  # between the centres of pixels
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(plane[:height, :width], back, sizes.image, None, flags, cv2.BORDER_REPLICATE)
