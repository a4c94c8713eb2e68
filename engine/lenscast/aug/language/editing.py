"""The editor's operations on a chain's syntax tree. Each returns a new tree."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from lenscast.aug.language.syntax import Group, Node, Path, walk

Steps = tuple[Node, ...]


def node_at(steps: Steps, path: Path) -> Node | None:
    return dict(walk(steps)).get(path)


def outermost(paths: Collection[Path]) -> list[Path]:
    """Return the paths in order, without those that are nested inside another of them."""
    return sorted(path for path in paths if not any(path[:depth] in paths for depth in range(1, len(path))))


def replace_nodes(steps: Steps, paths: Collection[Path], change: Callable[[Node], Sequence[Node]]) -> Steps:
    """Replace the node at each path by the nodes that `change` returns for it."""
    return _rebuild(steps, (), dict.fromkeys(outermost(paths), change), None, ())


def insert_nodes(steps: Steps, nodes: Sequence[Node], before: Path, removed: Collection[Path] = ()) -> Steps:
    """Insert `nodes` at the path `before`, which may be one past the end, and delete the steps at `removed`."""
    if any(before[:depth] in removed for depth in range(1, len(before))):
        return steps  # a group cannot go into itself
    return _rebuild(steps, (), dict.fromkeys(removed, lambda _: ()), before, nodes)


def group_nodes(steps: Steps, nodes: Sequence[Node], target: Path, kind: str, removed: Collection[Path] = ()) -> Steps:
    """Put `nodes` in a new group with the step at `target`, and delete the steps at `removed`."""
    if any(target[: len(path)] == path or path[: len(target)] == target for path in removed):
        return steps
    changes: dict[Path, Callable[[Node], Sequence[Node]]] = dict.fromkeys(removed, lambda _: ())
    changes[target] = lambda node: [Group(kind, (node, *nodes))]
    return _rebuild(steps, (), changes, None, ())


def ungroup_node(node: Node) -> Sequence[Node]:
    """Return a group's steps, with their probabilities multiplied by the group's."""
    if not isinstance(node, Group):
        return [node]
    return [replace(step, p=round(step.p * node.p, 6), off=step.off or node.off) for step in node.steps]


def paths_of(steps: Steps, nodes: Sequence[Node]) -> list[Path]:
    """Return the paths of these nodes, compared by identity."""
    return [path for path, node in walk(steps) if any(node is wanted for wanted in nodes)]


def _rebuild(
    steps: Steps,
    parent: Path,
    changes: dict[Path, Callable[[Node], Sequence[Node]]],
    before: Path | None,
    new: Sequence[Node],
) -> Steps:
    result: list[Node] = []
    for position, node in enumerate(steps):
        path = (*parent, position)
        result += new if path == before else ()
        if path in changes:
            result += changes[path](node)
        elif isinstance(node, Group):
            inner = _rebuild(node.steps, path, changes, before, new)
            if len(inner) == len(node.steps) and all(a is b for a, b in zip(inner, node.steps, strict=True)):
                result.append(node)
            elif len(inner) < min(2, len(node.steps)):  # too few steps remain for a group
                result += ungroup_node(replace(node, steps=inner))
            else:
                result.append(replace(node, steps=inner))
        else:
            result.append(node)
    return (*result, *(new if before == (*parent, len(steps)) else ()))
