"""Runs a model or a user's op on the picture or on each crop, and maps what it says back to the picture's pixels."""

from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.labels.sample import IGNORE
from lenscast.serve.call import Call
from lenscast.serve.findings import Answer, Findings, Item, corners_of
from lenscast.serve.flow import Flow, Gives

Answers = Callable[[Sequence[Any], Call], list[Answer]]
"""A model: an answer for each picture or row."""

Look = Callable[[Sequence[Item], Findings, Call], list[Answer]]
"""An answer for each item's view, in that view's pixels."""

Runner = Callable[[Findings, Call], Findings]

_CHUNK = 32  # crops whose inputs are held at once


def looking(op: str, look: Look, flow: Flow, gives: Gives) -> Runner:
    def at_picture(findings: Findings, call: Call) -> Findings:
        (answer,) = look([findings.whole], findings, call)
        if gives.items:
            found = [Item((op, number), {op: each}) for number, each in enumerate(answer.pop(gives.items))]
            findings = findings.with_list(gives.items, found)
        return Findings(_told(findings.whole, op, answer), findings.lists)

    def at_crops(findings: Findings, call: Call) -> Findings:
        crops, whole, size = findings.lists[flow.items], findings.whole, findings.picture.shape[1::-1]
        mask = np.zeros(size[::-1], np.uint8) if "mask" in gives.keys else None
        told: list[Item] = []
        found: list[Item] = []
        for start in range(0, len(crops), _CHUNK):
            call.check_time()
            chunk = crops[start : start + _CHUNK]
            for crop, answer in zip(chunk, look(chunk, findings, call), strict=True):
                assert crop.view and crop.view.matrix is not None
                inside = answer.pop(gives.items, ())
                if mask is not None:
                    _paste(answer.pop("mask"), crop.view.matrix, mask)
                told.append(_told(crop, op, _moved(answer, crop.view.matrix, size)))
                for each in inside:
                    found.append(Item((op, len(found)), {op: _moved(each, crop.view.matrix, size)}, None, told[-1]))
        lists = {**findings.lists, flow.items: told} | ({gives.items: found} if gives.items else {})
        overall: Answer = {"passes": all(crop.get("passes", op) for crop in told)} if "passes" in gives.keys else {}
        if mask is not None:
            overall |= {"mask": mask} | ({"areas": _areas(mask, gives)} if gives.classes else {})
        return Findings(whole.told(op, overall), lists)

    return at_crops if flow.kind == "crops" else at_picture


def _told(item: Item, op: str, answer: Answer) -> Item:
    if item.view and "picture" in answer:
        item = item._replace(view=item.view._replace(content=answer.pop("picture")))
    return item.told(op, answer)


def _moved(answer: Answer, matrix: NDArray[np.float64], size: Sequence[int]) -> Answer:
    def mapped(points: Any) -> NDArray[np.float64]:
        pairs = np.array(points, np.float64).reshape(-1, 2)
        projected = pairs @ matrix[:, :2].T + matrix[:, 2]
        return (projected[:, :2] / projected[:, 2:]).clip(0, size).round(2)

    def in_its_form(points: Any) -> Any:
        return mapped(points).reshape(np.shape(points)).tolist()

    moved: Answer = {key: in_its_form(answer[key]) for key in ("polygon", "points") if key in answer}
    if "polygons" in answer:
        moved["polygons"] = list(map(in_its_form, answer["polygons"]))
    if "box" in answer:
        corners = mapped(corners_of(answer["box"]))
        moved["box"] = [*corners.min(0).tolist(), *corners.max(0).tolist()]
    return answer | moved


def _areas(mask: NDArray[Any], gives: Gives) -> dict[str, int]:
    return dict(zip(gives.classes, np.bincount(mask.ravel(), minlength=len(gives.classes)).tolist(), strict=False))


def _paste(part: NDArray[Any], matrix: NDArray[np.float64], mask: NDArray[Any]) -> None:
    """Class 0 is left out, so that a crop does not wipe out what its neighbour holds."""
    corners = cv2.perspectiveTransform(corners_of((0, 0, *part.shape[::-1]))[None], matrix)[0]
    left, top = np.floor(corners.min(0)).clip(0).astype(int)
    right, bottom = np.ceil(corners.max(0)).clip(0).astype(int)
    target = mask[top:bottom, left:right]
    if target.size:
        to_target = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]]) @ matrix
        warped = cv2.warpPerspective(part, to_target, target.shape[::-1], flags=cv2.INTER_NEAREST)
        np.copyto(target, warped, where=(warped > 0) & (warped != IGNORE))
