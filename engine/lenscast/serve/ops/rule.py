from collections.abc import Iterator

from pydantic import Field

from lenscast.core.errors import LenscastError
from lenscast.serve.apply_model import Runner
from lenscast.serve.call import Call
from lenscast.serve.conditions import Condition
from lenscast.serve.definition import Step
from lenscast.serve.findings import Findings, Item
from lenscast.serve.flow import Flow, Gives, keys_of
from lenscast.serve.ops.base import ANY_KIND, Op


class Rule(Op):
    """Passes or fails the picture, and says why."""

    takes = ANY_KIND

    require: list[str] = Field([], description="Conditions on the whole picture's answer, such as label == good.")
    each: list[str] = Field([], description="Conditions that each thing found must meet.")
    count: list[str] = Field([], description="Only things that meet these conditions are counted.")
    at_least: int | None = Field(None, ge=0, description="The fewest that may be counted.")
    at_most: int | None = Field(None, ge=0, description="The most that may be counted.")

    def fit(self, step: Step, flow: Flow) -> Flow:
        counts = self.at_least is not None or self.at_most is not None
        if not counts and (self.count or not (self.require or self.each)):
            raise LenscastError(
                f"It could never fail. Give it {'' if self.count else 'a condition, '}at_least or at_most."
            )
        if self.at_most is not None and (self.at_least or 0) > self.at_most:
            raise LenscastError("It could never pass: at_least is above at_most.")
        if (counts or self.each) and not flow.items:
            raise LenscastError("It has nothing to count or to check. Use `require` for a whole picture.")
        self.start(step, flow)
        return flow.uncropped().after(step.name, Gives(keys_of("passes", "reasons")))

    def start(self, step: Step, flow: Flow) -> Runner:
        required = [Condition(text, flow.whole) for text in self.require]
        each, counted = ([Condition(text, flow.keys) for text in texts] for texts in (self.each, self.count))

        def reasons(findings: Findings) -> Iterator[str]:
            yield from _broken(required, findings.whole)
            items = findings.lists.get(flow.items, [])
            for number, item in enumerate(items):
                yield from (f"{flow.items}[{number}]: {reason}" for reason in _broken(each, item))
            found = sum(all(condition.holds(item) for condition in counted) for item in items)
            what = f"{flow.items} where {' and '.join(self.count)}" if counted else flow.items
            if self.at_least is not None and found < self.at_least:
                yield f"{what}: {found}, but should be at least {self.at_least}"
            if self.at_most is not None and found > self.at_most:
                yield f"{what}: {found}, but should be at most {self.at_most}"

        def run(findings: Findings, call: Call) -> Findings:
            why = list(reasons(findings))
            return findings._replace(whole=findings.whole.told(step.name, {"passes": not why, "reasons": why}))

        return run


def _broken(conditions: list[Condition], item: Item) -> Iterator[str]:
    for condition in conditions:
        if not condition.holds(item):
            value = condition.value_of(item)
            shown = "missing" if value is None else f"{value:.6g}" if isinstance(value, float) else repr(value)
            yield f"{condition.subject} is {shown}, against {condition.text}"
