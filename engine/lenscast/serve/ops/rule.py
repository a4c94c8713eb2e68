"""The op that passes or fails an image by conditions on its answer."""

from collections.abc import Iterator

from pydantic import Field

from lenscast.core.errors import LenscastError
from lenscast.serve.apply_model import Runner
from lenscast.serve.conditions import Condition
from lenscast.serve.context import RequestContext
from lenscast.serve.definition import PipelineStep
from lenscast.serve.ops.base import ANY_KIND, PipelineOp
from lenscast.serve.schema import OpOutputs, Schema, keys_of
from lenscast.serve.state import RequestState, Roi


class RuleOp(PipelineOp):
    """Passes or fails the image, and says why."""

    input_kinds = ANY_KIND

    require: list[str] = Field([], description="Conditions on the whole image's answer, such as label == good.")
    each: list[str] = Field([], description="Conditions that each thing found must meet.")
    count: list[str] = Field([], description="Only things that meet these conditions are counted.")
    at_least: int | None = Field(None, ge=0, description="The fewest that may be counted.")
    at_most: int | None = Field(None, ge=0, description="The most that may be counted.")

    def infer_schema(self, step: PipelineStep, schema: Schema) -> Schema:
        counts = self.at_least is not None or self.at_most is not None
        if not counts and (self.count or not (self.require or self.each)):
            raise LenscastError(
                f"It could never fail. Give it {'' if self.count else 'a condition, '}at_least or at_most."
            )
        if self.at_most is not None and (self.at_least or 0) > self.at_most:
            raise LenscastError("It could never pass: at_least is above at_most.")
        if (counts or self.each) and not schema.list_name:
            raise LenscastError("It has nothing to count or to check. Use `require` for a whole image.")
        self.build(step, schema)
        return schema.uncropped().with_outputs(step.name, OpOutputs(keys_of("passes", "reasons")))

    def build(self, step: PipelineStep, schema: Schema) -> Runner:
        required = [Condition(text, schema.root) for text in self.require]
        each, counted = ([Condition(text, schema.keys) for text in texts] for texts in (self.each, self.count))

        def reasons(state: RequestState) -> Iterator[str]:
            yield from _violations(required, state.root)
            items = state.lists.get(schema.list_name, [])
            for number, item in enumerate(items):
                yield from (f"{schema.list_name}[{number}]: {reason}" for reason in _violations(each, item))
            found = sum(all(condition.holds(item) for condition in counted) for item in items)
            what = f"{schema.list_name} where {' and '.join(self.count)}" if counted else schema.list_name
            if self.at_least is not None and found < self.at_least:
                yield f"{what}: {found}, but should be at least {self.at_least}"
            if self.at_most is not None and found > self.at_most:
                yield f"{what}: {found}, but should be at most {self.at_most}"

        def run(state: RequestState, context: RequestContext) -> RequestState:
            failures = list(reasons(state))
            return state._replace(root=state.root.with_answer(step.name, {"passes": not failures, "reasons": failures}))

        return run


def _violations(conditions: list[Condition], item: Roi) -> Iterator[str]:
    for condition in conditions:
        if not condition.holds(item):
            value = condition.value_of(item)
            shown = "missing" if value is None else f"{value:.6g}" if isinstance(value, float) else repr(value)
            yield f"{condition.subject} is {shown}, against {condition.text}"
