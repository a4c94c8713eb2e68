"""The op that passes or fails an image by conditions on its answer."""

from collections.abc import Iterator

from pydantic import Field

from lenscast.core.errors import LenscastError
from lenscast.runtime.decoders.answers import UNFAMILIAR
from lenscast.runtime.decoders.verdict import VERDICT_KEYS, Verdict, worst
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
        return schema.uncropped().with_outputs(step.name, OpOutputs(keys_of(*VERDICT_KEYS, "reasons")))

    def build(self, step: PipelineStep, schema: Schema) -> Runner:
        required = [Condition(text, schema.root) for text in self.require]
        each, counted = ([Condition(text, schema.keys) for text in texts] for texts in (self.each, self.count))

        def objections(state: RequestState) -> Iterator[Verdict]:
            yield from (UNFAMILIAR._replace(reason=reason) for reason in state.root.unfamiliar_reasons())
            yield from _violations(required, state.root)
            items = state.lists.get(schema.list_name, [])
            for number, item in enumerate(items):
                yield from _violations(each, item, f"{schema.list_name}[{number}]: ")
            found = sum(all(condition.holds(item) for condition in counted) for item in items)
            what = f"{schema.list_name} where {' and '.join(self.count)}" if counted else schema.list_name
            if self.at_least is not None and found < self.at_least:
                yield Verdict("fail", f"{what}: {found}, but should be at least {self.at_least}", f"too few {what}")
            if self.at_most is not None and found > self.at_most:
                yield Verdict("fail", f"{what}: {found}, but should be at most {self.at_most}", f"too many {what}")

        def run(state: RequestState, context: RequestContext) -> RequestState:
            reviews = [
                Verdict.from_dict(said)
                for said in state.root.answers.values()
                if "passes" in said and said.get("verdict") == "review"
            ]
            found = list(objections(state)) or reviews[:1]  # only a person clears a review
            reasons = [verdict.reason or "" for verdict in found]
            answer = worst(found)._replace(reason="; ".join(reasons)).to_dict() | {"reasons": reasons}
            return state._replace(root=state.root.with_answer(step.name, answer))

        return run


def _violations(conditions: list[Condition], item: Roi, place: str = "") -> Iterator[Verdict]:
    """A condition that an earlier verdict should pass hands on that verdict, which may be a review."""
    for condition in conditions:
        if not condition.holds(item):
            value, (op, _, key) = condition.value_of(item), condition.subject.rpartition(".")
            shown = "missing" if value is None else f"{value:.6g}" if isinstance(value, float) else repr(value)
            verdict = Verdict("fail", f"{condition.subject} is {shown}, against {condition.text}", condition.text)
            if key in ("passes", "verdict") and "reason" in (source := item.source(key, op)):
                verdict = Verdict.from_dict(source)
            yield verdict._replace(reason=f"{place}{verdict.reason}")
