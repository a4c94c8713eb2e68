"""Runs a model on the image or on each crop, and maps its answers back to the image's coordinates."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.labels.rotated import RotatedBox
from lenscast.labels.sample import IGNORE
from lenscast.runtime.decoders.answers import MAP_KEYS, Answer
from lenscast.runtime.decoders.verdict import Verdict, worst
from lenscast.serve.context import RequestContext
from lenscast.serve.schema import OpOutputs, Schema
from lenscast.serve.state import AnswerDict, RequestState, Roi, corners_of

Predictor = Callable[[Sequence[Any], RequestContext], Sequence[Answer]]
"""Returns a typed answer for each image or table row."""

RoiPredictor = Callable[[Sequence[Roi], RequestState, RequestContext], list[AnswerDict]]
"""Returns an answer for each ROI, in the coordinates of that ROI's crop."""

Runner = Callable[[RequestState, RequestContext], RequestState]

_CHUNK_SIZE = 32  # the number of crops whose inputs are in memory at once


def make_runner(op: str, predict: RoiPredictor, schema: Schema, outputs: OpOutputs) -> Runner:
    def run_on_image(state: RequestState, context: RequestContext) -> RequestState:
        (answer,) = predict([state.root], state, context)
        if outputs.list_name:
            found = [Roi((op, index), {op: each}) for index, each in enumerate(answer.pop(outputs.list_name))]
            state = state.with_list(outputs.list_name, found)
        return RequestState(_with_answer(state.root, op, answer), state.lists)

    def run_on_crops(state: RequestState, context: RequestContext) -> RequestState:
        crops, size = state.lists[schema.list_name], state.image.shape[1::-1]
        maps = {key: np.zeros(size[::-1], np.uint8) for key in MAP_KEYS if key in outputs.keys}
        answered: list[Roi] = []
        found: list[Roi] = []
        for start in range(0, len(crops), _CHUNK_SIZE):
            context.check_deadline()
            chunk = crops[start : start + _CHUNK_SIZE]
            for crop, answer in zip(chunk, predict(chunk, state, context), strict=True):
                assert crop.view and crop.view.matrix is not None
                matrix, children = crop.view.matrix, answer.pop(outputs.list_name, ())
                for key, whole in maps.items():
                    _paste_map(answer.pop(key), matrix, whole, hottest=key == "heat")
                answered.append(_with_answer(crop, op, _to_image_coordinates(answer, matrix, size)))
                for child in children:
                    answers = {op: _to_image_coordinates(child, matrix, size)}
                    found.append(Roi((op, len(found)), answers, parent=answered[-1]))
        lists = {**state.lists, schema.list_name: answered} | ({outputs.list_name: found} if outputs.list_name else {})
        overall: AnswerDict = dict(maps)
        if "passes" in outputs.keys:
            overall |= worst(Verdict.from_dict({"passes": False} | crop.answers[op]) for crop in answered).to_dict()
        if (unfamiliar := any(crop.get("unfamiliar", op) for crop in answered)) or "unfamiliar" in outputs.keys:
            overall["unfamiliar"] = unfamiliar
        if "mask" in maps and outputs.classes:
            overall["areas"] = _class_areas(maps["mask"], outputs.classes)
        return RequestState(state.root.with_answer(op, overall), lists)

    return run_on_crops if schema.kind == "crops" else run_on_image


def _with_answer(roi: Roi, op: str, answer: AnswerDict) -> Roi:
    """A Python op may replace the pixels that later models see, under the key 'picture'."""
    if roi.view and "picture" in answer:
        roi = roi._replace(view=roi.view._replace(content=answer.pop("picture")))
    return roi.with_answer(op, answer)


def _to_image_coordinates(answer: AnswerDict, matrix: NDArray[np.float64], size: Sequence[int]) -> AnswerDict:
    def project(points: Any, clip: bool = True) -> NDArray[np.float64]:
        pairs = np.array(points, np.float64).reshape(-1, 2)
        projected = pairs @ matrix[:, :2].T + matrix[:, 2]
        places = projected[:, :2] / projected[:, 2:]
        return (places.clip(0, size) if clip else places).round(2)

    def project_list(points: Any) -> Any:
        return project(points).reshape(np.shape(points)).tolist()

    mapped: AnswerDict = {key: project_list(answer[key]) for key in ("polygon", "points") if key in answer}
    if "polygons" in answer:
        mapped["polygons"] = list(map(project_list, answer["polygons"]))
    if "box" in answer:
        corners = project(corners_of(answer["box"]))
        mapped["box"] = [*corners.min(0).tolist(), *corners.max(0).tolist()]
    if "polygon" in answer and "angle" in answer and "box" in answer:  # a rotated box, whose crop may have been turned
        turned = RotatedBox.around(project(answer["polygon"], clip=False))
        shape = turned.shape("", *size)
        mapped |= {"polygon": turned.corners().round(2).tolist(), "angle": round(turned.angle, 2), "box": shape.box}
    elif answer.get("polygons") and "box" in answer and matrix[0, 1]:  # an outline in a turned crop
        corners = np.concatenate(mapped["polygons"]).reshape(-1, 2)
        mapped["box"] = [*corners.min(0).tolist(), *corners.max(0).tolist()]
    return answer | mapped


def _class_areas(mask: NDArray[Any], classes: Sequence[str]) -> dict[str, int]:
    return dict(zip(classes, np.bincount(mask.ravel(), minlength=len(classes)).tolist(), strict=False))


def _paste_map(part: NDArray[Any], matrix: NDArray[np.float64], mask: NDArray[Any], hottest: bool) -> None:
    """Paste a crop's mask or heat map into the image's, in such a way that it cannot erase its neighbour's pixels."""
    corners = cv2.perspectiveTransform(corners_of((0, 0, *part.shape[::-1]))[None], matrix)[0]
    left, top = np.floor(corners.min(0)).clip(0).astype(int)
    right, bottom = np.ceil(corners.max(0)).clip(0).astype(int)
    target = mask[top:bottom, left:right]
    if target.size:
        to_target = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ matrix
        warped = cv2.warpPerspective(part, to_target, target.shape[::-1], flags=cv2.INTER_NEAREST)
        np.copyto(target, warped, where=warped > target if hottest else (warped > 0) & (warped != IGNORE))
