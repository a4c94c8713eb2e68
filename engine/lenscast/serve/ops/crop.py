"""The op that cuts out what a model found, so that the next model runs on each crop."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from lenscast.runtime.line_crops import crop_box, quadrilateral, rectify
from lenscast.serve.apply_model import Runner
from lenscast.serve.context import RequestContext
from lenscast.serve.definition import PipelineStep
from lenscast.serve.ops.base import ROI_KINDS, PipelineOp
from lenscast.serve.schema import Schema
from lenscast.serve.state import RequestState, Roi, RoiInput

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
            return RoiInput(*crop_box(image, roi.get("box"), self.margin))
        part, matrix = rectify(image, quadrilateral(roi.outline()), self.margin)
        height, width = part.shape[:2]
        added = 2 * self.margin * min(height, width) / (1 + 2 * self.margin)
        if self.turn_tall and height - added >= _TALL_RATIO * (width - added):
            return RoiInput(np.rot90(part), matrix @ np.array([[0, -1, width], [1, 0, 0], [0, 0, 1]]))
        return RoiInput(part, matrix)
