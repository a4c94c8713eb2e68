"""Edits of a pipeline's definition. Each returns a new definition, which may be invalid."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from lenscast.core.errors import LenscastError
from lenscast.serve.bundles import open_bundle
from lenscast.serve.definition import Definition, PipelineStep, unused_name
from lenscast.serve.graph import GraphError, validate
from lenscast.serve.schema import LISTS, Schema


def new_step(definition: Definition, what: str | Path) -> PipelineStep:
    """Make a step from an op's name, or from a bundle's folder, whose task is the op."""
    op, model = (what, None) if isinstance(what, str) else ((bundle := open_bundle(what)).manifest.task, bundle.source)
    return PipelineStep(name=unused_name(op, definition.steps), op=op, model=model)


def insert_step(definition: Definition, step: PipelineStep, anchor: str | None) -> Definition:
    """Insert `step` after `anchor`, or first if that is None. A crop is added where a model needs one."""
    sources = [anchor] if anchor else []
    if step.model and anchor and (schema := schemas_of(definition).get(anchor)) and schema.kind in LISTS:
        crop = new_step(definition, "crop")
        return insert_step(insert_step(definition, crop, anchor), step, crop.name)
    steps = [_with_inputs(other, _replace_input(other.after, anchor, [step.name])) for other in definition.steps]
    steps.insert(_names(definition).index(anchor) + 1 if anchor else 0, _with_inputs(step, sources))
    return _with_steps(definition, steps)


def add_branch(definition: Definition, step: PipelineStep, beside: str) -> Definition:
    """Add `step` in parallel with `beside`. Both feed the op that followed `beside`, or else a new join."""
    index = _names(definition).index(beside)
    steps = [
        _with_inputs(other, _replace_input(other.after, beside, [beside, step.name])) for other in definition.steps
    ]
    steps.insert(index + 1, _with_inputs(step, definition.steps[index].after))
    if not any(beside in other.after for other in definition.steps):
        steps.insert(index + 2, _with_inputs(new_step(_with_steps(definition, steps), "join"), [beside, step.name]))
    return _with_steps(definition, steps)


def remove_step(definition: Definition, name: str) -> Definition:
    """Remove a step and connect its inputs to its followers. A join drops a branch that becomes empty."""
    sources, steps = step_named(definition, name).after, []
    for step in definition.steps:
        if step.name != name:
            known = {one for other in step.after if other != name for one in upstream(definition, other)}
            steps.append(
                _with_inputs(step, _replace_input(step.after, name, [one for one in sources if one not in known]))
            )
    return _with_steps(definition, steps)


def rename_step(definition: Definition, name: str, new: str) -> Definition:
    if not new or new in _names(definition):
        raise LenscastError(f"Another op is named '{new}'." if new else "An op needs a name.")
    steps = [_with_inputs(step, _replace_input(step.after, name, [new])) for step in definition.steps]
    return update_step(_with_steps(definition, steps), name, {"name": new})


def set_edge(definition: Definition, source: str, name: str, connected: bool) -> Definition:
    """Add or remove the edge from `source` to `name`."""
    if connected and name in upstream(definition, source):
        raise LenscastError(f"'{source}' comes after '{name}', so it cannot also feed it.")
    others = [one for one in step_named(definition, name).after if one != source]
    return update_step(definition, name, {"after": [*others, source] if connected else others})


def update_step(definition: Definition, name: str, fields: Mapping[str, Any]) -> Definition:
    return _with_steps(
        definition, [step.model_copy(update=fields) if step.name == name else step for step in definition.steps]
    )


def step_named(definition: Definition, name: str) -> PipelineStep:
    return definition.steps[_names(definition).index(name)]


def upstream(definition: Definition, name: str) -> set[str]:
    """Return the names of a step and of all its ancestors."""
    inputs, found, pending = {step.name: step.after for step in definition.steps}, set(), [name]
    while pending:
        if (one := pending.pop()) not in found:
            found.add(one)
            pending += inputs.get(one, [])
    return found


def schemas_of(definition: Definition) -> dict[str, Schema]:
    """Return the output schema of each step that is valid, as are all its ancestors."""
    schemas: dict[str, Schema] = {}
    for name in reversed(_names(definition)):
        if name not in schemas:
            needed = upstream(definition, name)
            with suppress(GraphError):
                nodes = validate(_with_steps(definition, [step for step in definition.steps if step.name in needed]))
                schemas |= {node.step.name: node.schema for node in nodes}
    return schemas


def _names(definition: Definition) -> list[str]:
    return [step.name for step in definition.steps]


def _with_steps(definition: Definition, steps: list[PipelineStep]) -> Definition:
    return definition.model_copy(update={"steps": steps})


def _with_inputs(step: PipelineStep, sources: Sequence[str]) -> PipelineStep:
    return step.model_copy(update={"after": list(dict.fromkeys(sources))})


def _replace_input(sources: Sequence[str], old: str | None, new: Sequence[str]) -> list[str]:
    if old is None:
        return list(sources or new)
    return [one for source in sources for one in (new if source == old else [source])]
