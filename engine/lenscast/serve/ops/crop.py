from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from lenscast.serve.apply_model import Runner
from lenscast.serve.call import Call
from lenscast.serve.definition import Step
from lenscast.serve.findings import Findings, Item, View, corners_of
from lenscast.serve.flow import Flow
from lenscast.serve.ops.base import FOUND, Op
from lenscast.serve.quads import clockwise

_TALL = 1.5  # height over width


class Crop(Op):
    """Cuts out each object or region, or each line, rectified."""

    takes = FOUND

    margin: float = Field(0, ge=0, le=2, description="Added on every side, as a share of the shorter side.")
    turn_tall: bool = Field(False, description="Turn a line that is much taller than wide, to read it downwards.")

    def fit(self, step: Step, flow: Flow) -> Flow:
        return replace(flow, kind="crops")

    def start(self, step: Step, flow: Flow) -> Runner:
        def run(findings: Findings, call: Call) -> Findings:
            crops = []
            for item in findings.lists[flow.items]:
                call.check_time()
                crops.append(item._replace(view=self.view(findings.picture, item)))
            return findings.with_list(flow.items, crops)

        return run

    def view(self, picture: NDArray[Any], item: Item) -> View:
        if item.get("polygon") is None:
            return self._cut(picture, *item.get("box"))
        outline = item.outline().astype(np.float32)
        quad = outline if len(outline) == 4 else clockwise(cv2.boxPoints(cv2.minAreaRect(outline)))
        if cv2.contourArea(quad) < 1:  # no transform maps a sliver to a rectangle
            return self._cut(picture, *outline.min(0).tolist(), *outline.max(0).tolist())
        return self._rectified(picture, quad)

    def _cut(self, picture: NDArray[Any], left: float, top: float, right: float, bottom: float) -> View:
        margin = self.margin * min(right - left, bottom - top)
        x = min(max(round(left - margin), 0), picture.shape[1] - 1)
        y = min(max(round(top - margin), 0), picture.shape[0] - 1)
        part = picture[y : max(round(bottom + margin), y + 1), x : max(round(right + margin), x + 1)]
        return View(part, np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64))

    def _rectified(self, picture: NDArray[Any], quad: NDArray[Any]) -> View:
        """The corners run clockwise from the text's top left."""
        top, right, bottom, left = np.hypot(*(quad - quad[[1, 2, 3, 0]]).T).tolist()
        width, height = max(int(top), int(bottom), 1), max(int(left), int(right), 1)
        margin = round(self.margin * min(width, height))
        upright = corners_of((margin, margin, margin + width, margin + height)).astype(np.float32)
        matrix = np.asarray(cv2.getPerspectiveTransform(upright, quad), np.float64)
        size = width + 2 * margin, height + 2 * margin
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        part = cv2.warpPerspective(picture, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        if self.turn_tall and height >= _TALL * width:
            return View(np.rot90(part), matrix @ np.array([[0, -1, size[0]], [1, 0, 0], [0, 0, 1]]))
        return View(part, matrix)
