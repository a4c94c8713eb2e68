"""Changes to a pipeline's definition. Each gives a new one, which need not be sound."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lenscast.core.errors import LenscastError
from lenscast.serve.bundles import bundle_at
from lenscast.serve.definition import Definition, Step, unused_name
from lenscast.serve.flow import LISTS, Flow
from lenscast.serve.graph import GraphError, check


def new_step(definition: Definition, what: str | Path) -> Step:
    """For an op's name, or for a bundle's folder, whose task decides the op."""
    op, model = (what, None) if isinstance(what, str) else ((bundle := bundle_at(what)).manifest.task, bundle.source)
    return Step(name=unused_name(op, definition.steps), op=op, model=model)


def appended(definition: Definition, step: Step, anchor: str | None) -> Definition:
    """`step` between `anchor` and what followed it; None is the request. A model gets the crops that it needs."""
    sources = [anchor] if anchor else []
    if step.model and anchor and (flow := flows_of(definition).get(anchor)) and flow.kind in LISTS:
        crop = new_step(definition, "crop")
        return appended(appended(definition, crop, anchor), step, crop.name)
    steps = [_following(other, _swapped(other.after, anchor, [step.name])) for other in definition.steps]
    steps.insert(_names(definition).index(anchor) + 1 if anchor else 0, _following(step, sources))
    return _with(definition, steps)


def branched(definition: Definition, step: Step, beside: str) -> Definition:
    """`step` takes what `beside` takes, and the two meet in what followed that, or else in a new join."""
    place = _names(definition).index(beside)
    steps = [_following(other, _swapped(other.after, beside, [beside, step.name])) for other in definition.steps]
    steps.insert(place + 1, _following(step, definition.steps[place].after))
    if not any(beside in other.after for other in definition.steps):
        steps.insert(place + 2, _following(new_step(_with(definition, steps), "join"), [beside, step.name]))
    return _with(definition, steps)


def removed(definition: Definition, name: str) -> Definition:
    """What followed the op takes what it took; a join only loses a branch that is left empty."""
    sources, steps = step_named(definition, name).after, []
    for step in definition.steps:
        if step.name != name:
            known = {one for other in step.after if other != name for one in upstream(definition, other)}
            steps.append(_following(step, _swapped(step.after, name, [one for one in sources if one not in known])))
    return _with(definition, steps)


def renamed(definition: Definition, name: str, new: str) -> Definition:
    if not new or new in _names(definition):
        raise LenscastError(f"Another op is named '{new}'." if new else "An op needs a name.")
    steps = [_following(step, _swapped(step.after, name, [new])) for step in definition.steps]
    return changed(_with(definition, steps), name, {"name": new})


def linked(definition: Definition, source: str, name: str, on: bool) -> Definition:
    """With or without the line from `source` to `name`."""
    if on and name in upstream(definition, source):
        raise LenscastError(f"'{source}' comes after '{name}', so it cannot also feed it.")
    others = [one for one in step_named(definition, name).after if one != source]
    return changed(definition, name, {"after": [*others, source] if on else others})


def changed(definition: Definition, name: str, fields: Mapping[str, Any]) -> Definition:
    return _with(
        definition, [step.model_copy(update=fields) if step.name == name else step for step in definition.steps]
    )


def step_named(definition: Definition, name: str) -> Step:
    return definition.steps[_names(definition).index(name)]


def upstream(definition: Definition, name: str) -> set[str]:
    """An op, and all that its input has come through."""
    inputs, found, waiting = {step.name: step.after for step in definition.steps}, set(), [name]
    while waiting:
        if (one := waiting.pop()) not in found:
            found.add(one)
            waiting += inputs.get(one, [])
    return found


def flows_of(definition: Definition) -> dict[str, Flow]:
    """What each op gives, as far as the pipeline is sound."""
    flows: dict[str, Flow] = {}
    for name in reversed(_names(definition)):
        if name not in flows:
            needed = upstream(definition, name)
            with suppress(GraphError):
                nodes = check(_with(definition, [step for step in definition.steps if step.name in needed]))
                flows |= {node.step.name: node.flow for node in nodes}
    return flows


def _names(definition: Definition) -> list[str]:
    return [step.name for step in definition.steps]


def _with(definition: Definition, steps: list[Step]) -> Definition:
    return definition.model_copy(update={"steps": steps})


def _following(step: Step, sources: Sequence[str]) -> Step:
    return step.model_copy(update={"after": list(dict.fromkeys(sources))})


def _swapped(sources: Sequence[str], old: str | None, new: Sequence[str]) -> list[str]:
    if old is None:
        return list(sources or new)
    return [one for source in sources for one in (new if source == old else [source])]
