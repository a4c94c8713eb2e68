"""The op that passes or fails an image by conditions on its answer."""

from collections.abc import Iterator

from pydantic import Field

from lenscast.core.errors import LenscastError
from lenscast.runtime.decoders.answers import UNFAMILIAR
from lenscast.runtime.decoders.verdict import VERDICT_KEYS, Verdict, worst
from lenscast.serve.apply_model import Runner
from lenscast.serve.conditions import Condition, Operand
from lenscast.serve.context import RequestContext
from lenscast.serve.definition import PipelineStep
from lenscast.serve.ops.base import ANY_KIND, PipelineOp
from lenscast.serve.schema import OpOutputs, Schema, keys_of
from lenscast.serve.state import RequestState, Roi, text_score


class RuleOp(PipelineOp):
    """Passes or fails the image, and says why."""

    input_kinds = ANY_KIND

    require: list[str] = Field([], description="Conditions on the whole image, such as text same as code.")
    each: list[str] = Field([], description="Conditions that each thing found must meet.")
    count: list[str] = Field([], description="Only things that meet these conditions are counted.")
    at_least: int | None = Field(None, ge=0, description="The fewest that may be counted.")
    at_most: int | None = Field(None, ge=0, description="The most that may be counted.")
    min_text_score: float = Field(0.5, ge=0, le=1, description="A text with a lower score is unreadable, and fails.")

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
        required = [Condition(text, schema.root, schema.root) for text in self.require]
        each, counted = (
            [Condition(text, schema.keys, schema.root) for text in texts] for texts in (self.each, self.count)
        )
        reads_each = any(
            schema.list_name == "codes" or (operand.is_text and not condition.names_no_text)
            for condition in each
            for operand in condition.operands
        )

        def objections(state: RequestState) -> Iterator[Verdict]:
            image, items = state.root, state.lists.get(schema.list_name, [])
            yield from (UNFAMILIAR._replace(reason=reason) for reason in image.unfamiliar_reasons())
            yield from dict.fromkeys(filter(None, (self._violation(condition, image, image) for condition in required)))
            for number, item in enumerate(items):
                for verdict in dict.fromkeys(filter(None, (self._violation(one, item, image) for one in each))):
                    yield verdict._replace(reason=f"{schema.list_name}[{number}]: {verdict.reason}")
            if reads_each and not items and self.at_least is None:
                yield Verdict("fail", f"no {schema.list_name} were found to check", f"no {schema.list_name}")
            what = f"{schema.list_name} where {' and '.join(self.count)}" if counted else schema.list_name
            # An unreadable text counts against the image either way.
            found = sum(not any(self._violation(condition, item, image) for condition in counted) for item in items)
            if self.at_least is not None and found < self.at_least:
                yield Verdict("fail", f"{what}: {found}, but should be at least {self.at_least}", f"too few {what}")
            found = sum(all(self._may_hold(condition, item, image) for condition in counted) for item in items)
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

    def _violation(self, condition: Condition, item: Roi, image: Roi) -> Verdict | None:
        """A condition that an earlier verdict should pass hands on that verdict, which may be a review."""
        if unread := self._unread(condition, item, image):
            return unread
        if condition.holds(item, image):
            return None
        subject = condition.subject
        if subject.key in ("passes", "verdict") and "reason" in (source := subject.source(item, image)):
            return Verdict.from_dict(source)
        values = " and ".join(f"{each.name} is {_shown(each.value(item, image))}" for each in condition.operands)
        return Verdict("fail", f"{values}, against {condition.text}", condition.text)

    def _may_hold(self, condition: Condition, item: Roi, image: Roi) -> bool:
        return condition.holds(item, image) or self._unread(condition, item, image) is not None

    def _unread(self, condition: Condition, item: Roi, image: Roi) -> Verdict | None:
        texts = [operand for operand in condition.operands if operand.is_text and not condition.names_no_text]
        return next(filter(None, (self._unread_text(operand, item, image) for operand in texts)), None)

    def _unread_text(self, operand: Operand, item: Roi, image: Roi) -> Verdict | None:
        """A recogniser with a pattern gives a matching text for anything, so only its score tells what is legible."""
        value = operand.value(item, image)
        if value is None or not str(value).strip():
            several = ", or several that differ" if operand.key == "code" else ""
            return Verdict("fail", f"no {operand.name} was read{several}", f"no {operand.name}")
        source = operand.source(item, image)
        score = text_score(source) if operand.key == "text" else None
        if score is not None and (not score >= self.min_text_score or source.get("confident") is False):
            reason = f"{operand.name} is unreadable: {value!r} has a score of only {score:.2f}"
            return Verdict("fail", reason, f"unreadable {operand.name}")
        return None


def _shown(value: object) -> str:
    return "missing" if value is None else f"{value:.6g}" if isinstance(value, float) else repr(value)
