"""Ops that filter, sort or join results."""

import numpy as np
from pydantic import Field

from lenscast.serve.apply_model import Runner
from lenscast.serve.conditions import Condition
from lenscast.serve.context import RequestContext
from lenscast.serve.definition import PipelineStep
from lenscast.serve.ops.base import ANY_KIND, ROI_KINDS, PipelineOp
from lenscast.serve.schema import OpOutputs, Schema, keys_of
from lenscast.serve.state import AnswerDict, RequestState, Roi, text_score


class FilterOp(PipelineOp):
    """Keeps the objects, lines, regions or crops that meet every condition."""

    input_kinds = ROI_KINDS

    keep: list[str] = Field([], description="Conditions, such as score >= 0.5, or label in dent, scratch.")
    most: int | None = Field(None, ge=1, description="Keep only this many, those with the highest scores.")

    def infer_schema(self, step: PipelineStep, schema: Schema) -> Schema:
        self.build(step, schema)
        return schema

    def build(self, step: PipelineStep, schema: Schema) -> Runner:
        conditions = [Condition(text, schema.keys, schema.root) for text in self.keep]

        def run(state: RequestState, context: RequestContext) -> RequestState:
            items = state.lists[schema.list_name]
            kept = [item for item in items if all(each.holds(item, state.root) for each in conditions)]
            if self.most:
                best = sorted(range(len(kept)), key=lambda number: -(kept[number].get("score") or 0))[: self.most]
                kept = [kept[number] for number in sorted(best)]
            return state.with_list(schema.list_name, kept)

        return run


class ReadingOrderOp(PipelineOp):
    """Sorts lines or objects as they are read, row by row, and joins their texts."""

    input_kinds = ROI_KINDS

    right_to_left: bool = Field(False, description="Begin each row on the right.")

    def infer_schema(self, step: PipelineStep, schema: Schema) -> Schema:
        added = keys_of("text", "text_score") if "text" in schema.keys else {}
        return schema.uncropped().with_outputs(step.name, OpOutputs(added))

    def build(self, step: PipelineStep, schema: Schema) -> Runner:
        def run(state: RequestState, context: RequestContext) -> RequestState:
            rows = self._rows(state.lists[schema.list_name])
            state = state.with_list(schema.list_name, [item for row in rows for item in row])
            if "text" not in schema.keys:
                return state
            texts = (" ".join(str(text) for item in row if (text := item.get("text"))) for row in rows)
            answer: AnswerDict = {"text": "\n".join(filter(None, texts))}
            scores = [text_score(item.source("text")) for row in rows for item in row]
            if known := [score for score in scores if score is not None]:
                answer["text_score"] = min(known)
            return state._replace(root=state.root.with_answer(step.name, answer))

        return run

    def _rows(self, items: list[Roi]) -> list[list[Roi]]:
        """Group the items into rows. The page's skew is estimated from the upper edges of its lines."""
        outlines = [item.outline() @ (1, 1j) for item in items]
        edges = [outline[1] - outline[0] for outline in outlines if len(outline) == 4]
        slant = np.angle(sum(edge for edge in edges if edge.real > abs(edge.imag)))
        spans = []
        for number, outline in enumerate(outlines):
            level = outline * np.exp(-1j * slant)
            top, bottom, x = float(level.imag.min()), float(level.imag.max()), float(level.real.mean())
            spans.append(((top + bottom) / 2, bottom - top, -x if self.right_to_left else x, number))
        rows: list[list[tuple[float, float, float, int]]] = []
        for span in sorted(spans):
            if rows and span[0] - rows[-1][-1][0] < min(span[1], rows[-1][-1][1]) / 2:
                rows[-1].append(span)
            else:
                rows.append([span])
        return [[items[span[3]] for span in sorted(row, key=lambda span: span[2])] for row in rows]


class JoinOp(PipelineOp):
    """Gathers its branches into one answer, and drops their crops."""

    input_kinds = ANY_KIND

    def infer_schema(self, step: PipelineStep, schema: Schema) -> Schema:
        return schema.uncropped()

    def build(self, step: PipelineStep, schema: Schema) -> Runner:
        return lambda state, context: state  # every op gets its branches merged
