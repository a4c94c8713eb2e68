"""Changes to a chain's tree, as the editor makes them. Each gives a new tree."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from lenscast.aug.language.syntax import Group, Node, Path, walk

Steps = tuple[Node, ...]


def node_at(steps: Steps, path: Path) -> Node | None:
    return dict(walk(steps)).get(path)


def outermost(paths: Collection[Path]) -> list[Path]:
    """In order, and without those that lie inside another of them."""
    return sorted(path for path in paths if not any(path[:depth] in paths for depth in range(1, len(path))))


def changed(steps: Steps, paths: Collection[Path], change: Callable[[Node], Sequence[Node]]) -> Steps:
    """Each of these nodes replaced by any number of others."""
    return _rebuilt(steps, (), dict.fromkeys(outermost(paths), change), None, ())


def placed(steps: Steps, nodes: Sequence[Node], gap: Path, taken: Collection[Path] = ()) -> Steps:
    """`nodes` put in the gap before `gap`, which may be one past a last step, and the steps at `taken` removed."""
    if any(gap[:depth] in taken for depth in range(1, len(gap))):
        return steps  # a group cannot go into itself
    return _rebuilt(steps, (), dict.fromkeys(taken, lambda _: ()), gap, nodes)


def grouped(steps: Steps, nodes: Sequence[Node], host: Path, kind: str, taken: Collection[Path] = ()) -> Steps:
    """`nodes` put in one new group with the step at `host`, and the steps at `taken` removed."""
    if any(host[: len(path)] == path or path[: len(host)] == host for path in taken):
        return steps
    changes: dict[Path, Callable[[Node], Sequence[Node]]] = dict.fromkeys(taken, lambda _: ())
    changes[host] = lambda node: [Group(kind, (node, *nodes))]
    return _rebuilt(steps, (), changes, None, ())


def unwrapped(node: Node) -> Sequence[Node]:
    """A group's steps, each as likely to run as the group allowed."""
    if not isinstance(node, Group):
        return [node]
    return [replace(step, p=round(step.p * node.p, 6), off=step.off or node.off) for step in node.steps]


def paths_of(steps: Steps, nodes: Sequence[Node]) -> list[Path]:
    """Where these very nodes, or the groups rebuilt from them, have got to."""
    return [path for path, node in walk(steps) if any(node is wanted for wanted in nodes)]


def _rebuilt(
    steps: Steps,
    above: Path,
    changes: dict[Path, Callable[[Node], Sequence[Node]]],
    gap: Path | None,
    new: Sequence[Node],
) -> Steps:
    result: list[Node] = []
    for position, node in enumerate(steps):
        path = (*above, position)
        result += new if path == gap else ()
        if path in changes:
            result += changes[path](node)
        elif isinstance(node, Group):
            inner = _rebuilt(node.steps, path, changes, gap, new)
            if len(inner) == len(node.steps) and all(a is b for a, b in zip(inner, node.steps, strict=True)):
                result.append(node)
            elif len(inner) < min(2, len(node.steps)):  # what is left is no group
                result += unwrapped(replace(node, steps=inner))
            else:
                result.append(replace(node, steps=inner))
        else:
            result.append(node)
    return (*result, *(new if gap == (*above, len(steps)) else ()))
