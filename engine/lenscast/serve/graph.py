"""Validates a pipeline's graph from its file and its bundles' manifests, without loading a model or user code."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from pydantic import ValidationError

from lenscast.core.errors import LenscastError, explain, suggestion
from lenscast.serve.context import StepError
from lenscast.serve.definition import Definition, PipelineStep, describe_error
from lenscast.serve.ops import OPS
from lenscast.serve.ops.base import PipelineOp
from lenscast.serve.schema import KIND_DESCRIPTIONS, Schema, join_schemas


class GraphError(StepError):
    """A pipeline that cannot run."""


class PipelineNode(NamedTuple):
    step: PipelineStep
    op: PipelineOp
    input_schema: Schema
    schema: Schema


def validate(definition: Definition) -> list[PipelineNode]:
    """Return the nodes in topological order, or raise the first error. The last node gives the answer."""
    nodes, errors = _analyse(definition)
    if errors:
        raise errors[0]
    return nodes


def validation_errors(definition: Definition) -> list[GraphError]:
    """Return every error in the graph, except those that only follow from another."""
    return _analyse(definition)[1]


def step_error(step: PipelineStep, message: object) -> GraphError:
    return GraphError(f"The op '{step.name}': {message}", step.name)


def _analyse(definition: Definition) -> tuple[list[PipelineNode], list[GraphError]]:
    steps = {step.name: step for step in definition.steps}
    if errors := list(_name_errors(definition)):
        return [], errors
    try:
        order = list(TopologicalSorter({name: step.after for name, step in steps.items()}).static_order())
    except CycleError as error:
        cycle = error.args[1]
        return [], [GraphError(f"The ops form a cycle: {' -> '.join(cycle)}.", cycle[0])]
    nodes: dict[str, PipelineNode] = {}
    for step in map(steps.__getitem__, order):
        try:
            op = _make_op(step)
            if all(name in nodes for name in step.after):
                nodes[step.name] = _make_node(step, op, [nodes[name] for name in step.after])
        except (LenscastError, OSError) as error:
            errors.append(step_error(step, explain(error) or error))
    *unused, last = (name for name in steps if not any(name in step.after for step in steps.values()))
    advice = f"Its output goes nowhere: the answer is that of '{last}'. End both branches in one op, such as join."
    return list(nodes.values()), errors + [step_error(steps[name], advice) for name in unused]


def _name_errors(definition: Definition) -> Iterator[GraphError]:
    names = [step.name for step in definition.steps]
    if not names:
        yield GraphError("The pipeline has no ops.")
    if not re.fullmatch(r"[^/\x00-\x1f]+", definition.name):
        yield GraphError("The pipeline needs a name that is not empty and has no slash, since it is part of a URL.")
    for number, step in enumerate(definition.steps):
        if not re.fullmatch(r"[\w-]+", step.name):
            yield step_error(step, "A name may have only letters, digits, '-' and '_'.")
        if step.name in names[:number]:
            yield step_error(step, "Another op has the same name.")
        for name in step.after:
            if name not in names:
                yield step_error(step, f"It comes after '{name}', but no op has that name.{suggestion(name, names)}")


def _make_op(step: PipelineStep) -> PipelineOp:
    kind = OPS.get(step.op)
    if not kind:
        hint = suggestion(step.op, OPS) or f" Choose from: {', '.join(OPS)}."
        raise LenscastError(f"There is no op named '{step.op}'.{hint}")
    known = [field.alias or name for name, field in kind.model_fields.items()]
    for key in step.settings:
        if key not in known:
            raise LenscastError(
                f"{step.op} has no setting '{key}'.{suggestion(key, [*known, *PipelineStep.model_fields])}"
            )
    if kind.uses_model == ("never" if step.model else "always"):
        raise LenscastError(f"{step.op} {'takes no' if step.model else 'needs a'} model.")
    for path in step.files().values():
        if not path.exists():
            raise LenscastError(f"{path} does not exist.")
    try:
        return kind.model_validate(step.settings)
    except ValidationError as error:
        raise LenscastError(describe_error(error)) from None


def _make_node(step: PipelineStep, op: PipelineOp, parents: list[PipelineNode]) -> PipelineNode:
    input_kinds = op.accepted_kinds(step)
    input_schema = (
        join_schemas([node.schema for node in parents])
        if parents
        else Schema("row" if input_kinds == ("row",) else "image")
    )
    if input_schema.kind not in input_kinds:
        source = " and ".join(f"'{name}'" for name in step.after) or "the request"
        wanted = " or ".join(KIND_DESCRIPTIONS.get(kind, kind) for kind in input_kinds)
        hint = " Put a crop op between them." if input_schema.list_name and "crops" in input_kinds else ""
        hint = " Put it before the barcode op." if hint and input_schema.kind == "codes" else hint
        given = KIND_DESCRIPTIONS.get(input_schema.kind, input_schema.kind)
        raise LenscastError(f"It takes {wanted}, but gets {given} from {source}.{hint}")
    return PipelineNode(step, op, input_schema, op.infer_schema(step, input_schema))
