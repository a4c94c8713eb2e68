"""The op that cuts out what a model found, so that the next model runs on each crop."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from lenscast.serve.apply_model import Runner
from lenscast.serve.context import RequestContext
from lenscast.serve.definition import PipelineStep
from lenscast.serve.ops.base import ROI_KINDS, PipelineOp
from lenscast.serve.schema import Schema
from lenscast.serve.state import RequestState, Roi, RoiInput, clockwise, corners_of

_TALL_RATIO = 1.5  # height over width


class CropOp(PipelineOp):
    """Cuts out each object or region, or each line, rectified."""

    input_kinds = ROI_KINDS

    margin: float = Field(0, ge=0, le=2, description="Added on every side, as a share of the shorter side.")
    turn_tall: bool = Field(False, description="Turn a line that is much taller than wide, to read it downwards.")

    def infer_schema(self, step: PipelineStep, schema: Schema) -> Schema:
        return replace(schema, kind="crops")

    def build(self, step: PipelineStep, schema: Schema) -> Runner:
        def run(state: RequestState, context: RequestContext) -> RequestState:
            crops = []
            for roi in state.lists[schema.list_name]:
                context.check_deadline()
                crops.append(roi._replace(view=self.view(state.image, roi)))
            return state.with_list(schema.list_name, crops)

        return run

    def view(self, image: NDArray[Any], roi: Roi) -> RoiInput:
        if roi.get("polygon") is None:
            return self._crop_box(image, *roi.get("box"))
        outline = roi.outline().astype(np.float32)
        quad = outline if len(outline) == 4 else clockwise(cv2.boxPoints(cv2.minAreaRect(outline)))
        if cv2.contourArea(quad) < 1:  # no transform maps a sliver to a rectangle
            return self._crop_box(image, *outline.min(0).tolist(), *outline.max(0).tolist())
        return self._rectify(image, quad)

    def _crop_box(self, image: NDArray[Any], left: float, top: float, right: float, bottom: float) -> RoiInput:
        margin = self.margin * min(right - left, bottom - top)
        x = min(max(round(left - margin), 0), image.shape[1] - 1)
        y = min(max(round(top - margin), 0), image.shape[0] - 1)
        part = image[y : max(round(bottom + margin), y + 1), x : max(round(right + margin), x + 1)]
        return RoiInput(part, np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], np.float64))

    def _rectify(self, image: NDArray[Any], quad: NDArray[Any]) -> RoiInput:
        """The corners run clockwise from the text's top left."""
        top, right, bottom, left = np.hypot(*(quad - quad[[1, 2, 3, 0]]).T).tolist()
        width, height = max(int(top), int(bottom), 1), max(int(left), int(right), 1)
        margin = round(self.margin * min(width, height))
        upright = corners_of((margin, margin, margin + width, margin + height)).astype(np.float32)
        matrix = np.asarray(cv2.getPerspectiveTransform(upright, quad), np.float64)
        size = width + 2 * margin, height + 2 * margin
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        part = cv2.warpPerspective(image, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        if self.turn_tall and height >= _TALL_RATIO * width:
            return RoiInput(np.rot90(part), matrix @ np.array([[0, -1, size[0]], [1, 0, 0], [0, 0, 1]]))
        return RoiInput(part, matrix)
