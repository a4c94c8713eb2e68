"""The usual outputs of classifiers, detectors and segmenters."""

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
from lenscast.runtime.decoders.regions import listed_regions
from lenscast.runtime.tiles import Window
from lenscast.serve.definition import Settings
from lenscast.serve.external_onnx.inputs import Fitted, InputDescription, Size
from lenscast.serve.findings import Answer

Output = NDArray[Any]
"""The model's first output for one picture, without the batch's axis."""


class OutputDescription(Settings, ABC):
    names_key: str | None = None  # of the entry in the ONNX file's metadata that has the names, one a line

    def names_from(self, names: list[str] | str | None) -> list[str]:
        if isinstance(names, str):
            return [name for line in read_lines(Path(names)) if (name := self.name_on(line))]
        return names or []

    def name_on(self, line: str) -> str:
        return line.strip()

    def windows(self, size: Size, given: InputDescription) -> list[Window]:
        """The parts of a picture that the model is run on."""
        return [Window(0, 0, *size)]

    def merged(self, outputs: Sequence[Output], windows: Sequence[Window]) -> Output:
        """One output from those for the windows."""
        return outputs[0]

    @abstractmethod
    def answer(self, output: Output, fitted: Fitted, names: Sequence[str], threshold: float | None) -> Answer: ...


def expect(output: Output, *shape: int | None, meaning: str) -> None:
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

    def answer(self, output: Output, fitted: Fitted, names: Sequence[str], threshold: float | None) -> Answer:
        expect(output.ravel(), len(names), meaning="a score for each of its `names`")
        scores = (softmax(output.ravel()) if self.values == "logits" else output.ravel()).tolist()
        best = int(output.argmax())
        confident = {} if threshold is None else {"confident": scores[best] >= threshold}
        return {
            "label": names[best],
            "score": scores[best],
            **confident,
            "scores": dict(zip(names, scores, strict=True)),
        }


class Boxes(OutputDescription):
    """In the input's pixels."""

    layout: Literal["corners", "centres"] = "corners"
    overlap: float = Field(0.5, gt=0, le=1)  # for centres: the IoU above which the weaker box of a class goes

    def answer(self, output: Output, fitted: Fitted, names: Sequence[str], threshold: float | None) -> Answer:
        least = 0.25 if threshold is None else threshold
        if self.layout == "corners":
            expect(output, None, 6, meaning="a row of x1, y1, x2, y2, score and class for each box")
            rows = output[np.argsort(-output[:, 4], kind="stable")]
            rows = rows[rows[:, 4] >= least]
        else:
            expect(output, 4 + len(names), None, meaning="x, y, width, height and a score for each of its `names`")
            rows = self._distinct(output.T[output[4:].max(0) >= least])
        if not names or (rows[:, 5] >= len(names)).any():
            raise LenscastError(f"The model has more classes than its {len(names)} `names`.")
        size = np.tile(fitted.picture, 2)
        boxes = (rows[:, :4] * size / np.tile(fitted.resized, 2)).clip(0, size).round(2).tolist()
        return {
            "objects": [
                {"label": names[int(number)], "score": score, "box": box}
                for box, (score, number) in zip(boxes, rows[:, 4:].tolist(), strict=True)
            ]
        }

    def _distinct(self, rows: Output) -> Output:
        starts, sides, scores, classes = rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4], rows[:, 4:].max(1), rows[:, 4:]
        numbers = classes.argmax(1)
        kept = cv2.dnn.NMSBoxesBatched(
            np.c_[starts, sides].tolist(), scores.tolist(), numbers.tolist(), 0, self.overlap
        )
        return np.c_[starts, starts + sides, scores, numbers][list(kept)]


class ClassMap(OutputDescription):
    background: bool = True  # the first class means that nothing is there, and has no regions

    def answer(self, output: Output, fitted: Fitted, names: Sequence[str], threshold: float | None) -> Answer:
        expect(output, len(names), None, None, meaning="a map of scores for each of its `names`")
        if len(names) > IGNORE:
            raise LenscastError(f"A mask holds at most {IGNORE} classes.")
        mask = np.zeros(fitted.picture[::-1], np.uint8)
        best = np.full(mask.shape, -np.inf, np.float32)
        for number, plane in enumerate(output.astype(np.float32)):  # one at a time, to bound memory
            scores = _over_picture(plane, fitted)
            mask[scores > best] = number
            np.maximum(best, scores, out=best)
        areas = np.bincount(mask.ravel(), minlength=len(names)).tolist()
        present = [number for number in range(self.background, len(names)) if areas[number]]
        found, truncated = listed_regions(mask, present)
        regions = [
            {"label": names[each.label], "area": int(each.inside.sum())}
            | {"box": each.box(0, 0), "polygons": each.polygons(0, 0)}
            for each in found
        ]
        return {"mask": mask, "areas": dict(zip(names, areas, strict=True)), "regions": regions, **truncated}


def _over_picture(plane: Output, fitted: Fitted) -> Output:
    """A map over the input, at the picture's pixels. The padding may begin within a cell."""
    if fitted.resized == fitted.padded:
        return cv2.resize(plane, fitted.picture)
    cells = np.multiply(plane.shape[::-1], fitted.resized) / fitted.padded
    (across, down), (width, height) = cells / fitted.picture, np.ceil(cells).astype(int)
    back = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2]])  # between the centres of pixels
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(plane[:height, :width], back, fitted.picture, None, flags, cv2.BORDER_REPLICATE)
