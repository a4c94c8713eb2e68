"""Checks a pipeline's graph from its file and its bundles' manifests. It loads no model and runs nobody's code."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from pydantic import ValidationError

from lenscast.core.errors import LenscastError, explain, suggestion
from lenscast.serve.call import StepError
from lenscast.serve.definition import Definition, Step, complaint
from lenscast.serve.flow import WORDS, Flow, joined
from lenscast.serve.ops import OPS
from lenscast.serve.ops.base import Op


class GraphError(StepError):
    """A pipeline that cannot run."""


class Node(NamedTuple):
    step: Step
    op: Op
    inflow: Flow
    flow: Flow


def check(definition: Definition) -> list[Node]:
    """The ops in an order in which they can run. The last gives the pipeline's answer."""
    nodes, found = _examined(definition)
    if found:
        raise found[0]
    return nodes


def faults(definition: Definition) -> list[GraphError]:
    """All that `check` would refuse, but for what follows from another fault."""
    return _examined(definition)[1]


def fault_in(step: Step, message: object) -> GraphError:
    return GraphError(f"The op '{step.name}': {message}", step.name)


def _examined(definition: Definition) -> tuple[list[Node], list[GraphError]]:
    steps = {step.name: step for step in definition.steps}
    if found := list(_name_faults(definition)):
        return [], found
    try:
        order = list(TopologicalSorter({name: step.after for name, step in steps.items()}).static_order())
    except CycleError as error:
        circle = error.args[1]
        return [], [GraphError(f"The ops form a cycle: {' -> '.join(circle)}.", circle[0])]
    nodes: dict[str, Node] = {}
    for step in map(steps.__getitem__, order):
        try:
            op = _op_of(step)
            if all(name in nodes for name in step.after):
                nodes[step.name] = _fitted(step, op, [nodes[name] for name in step.after])
        except (LenscastError, OSError) as error:
            found.append(fault_in(step, explain(error) or error))
    *unused, last = (name for name in steps if not any(name in step.after for step in steps.values()))
    advice = f"Its output goes nowhere: the answer is that of '{last}'. End both branches in one op, such as join."
    return list(nodes.values()), found + [fault_in(steps[name], advice) for name in unused]


def _name_faults(definition: Definition) -> Iterator[GraphError]:
    names = [step.name for step in definition.steps]
    if not names:
        yield GraphError("The pipeline has no ops.")
    if not re.fullmatch(r"[^/\x00-\x1f]+", definition.name):
        yield GraphError("The pipeline needs a name that is not empty and has no slash, since it is part of a URL.")
    for number, step in enumerate(definition.steps):
        if not re.fullmatch(r"[\w-]+", step.name):
            yield fault_in(step, "A name may have only letters, digits, '-' and '_'.")
        if step.name in names[:number]:
            yield fault_in(step, "Another op has the same name.")
        for name in step.after:
            if name not in names:
                yield fault_in(step, f"It comes after '{name}', but no op has that name.{suggestion(name, names)}")


def _op_of(step: Step) -> Op:
    kind = OPS.get(step.op)
    if not kind:
        hint = suggestion(step.op, OPS) or f" Choose from: {', '.join(OPS)}."
        raise LenscastError(f"There is no op named '{step.op}'.{hint}")
    known = [field.alias or name for name, field in kind.model_fields.items()]
    for key in step.settings:
        if key not in known:
            raise LenscastError(f"{step.op} has no setting '{key}'.{suggestion(key, [*known, *Step.model_fields])}")
    if kind.uses_model == ("never" if step.model else "always"):
        raise LenscastError(f"{step.op} {'takes no' if step.model else 'needs a'} model.")
    for path in step.files().values():
        if not path.exists():
            raise LenscastError(f"{path} does not exist.")
    try:
        return kind.model_validate(step.settings)
    except ValidationError as error:
        raise LenscastError(complaint(error)) from None


def _fitted(step: Step, op: Op, before: list[Node]) -> Node:
    takes = op.accepts(step)
    inflow = joined([node.flow for node in before]) if before else Flow("row" if takes == ("row",) else "picture")
    if inflow.kind not in takes:
        source = " and ".join(f"'{name}'" for name in step.after) or "the request"
        wanted = " or ".join(WORDS.get(kind, kind) for kind in takes)
        hint = " Put a crop op between them." if inflow.items and "crops" in takes else ""
        raise LenscastError(f"It takes {wanted}, but gets {WORDS.get(inflow.kind, inflow.kind)} from {source}.{hint}")
    return Node(step, op, inflow, op.fit(step, inflow))
