"""Lays out a graph's nodes and edges from left to right. The graph may be invalid, even cyclic."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

REQUEST = ""  # the name of the place where every pipeline starts


class GridPosition(NamedTuple):
    column: int
    row: float  # 0 is the middle


class GraphLayout(NamedTuple):
    positions: dict[str, GridPosition]
    edges: dict[tuple[str, str], list[GridPosition]]  # each edge's positions, from its source to its target


def arrange(inputs: Mapping[str, Sequence[str]]) -> GraphLayout:
    """An edge that skips a column gets its own row there, so that it never runs behind a node."""
    sources = {name: [one for one in after if one in inputs] or [REQUEST] for name, after in inputs.items()}
    columns = _columns(sources)
    positions = {REQUEST: GridPosition(0, 0)}
    links = [(source, name) for name in sources for source in sources[name]]
    edges = {link: [positions[REQUEST]] if link[0] == REQUEST else [] for link in links}
    for column in range(1, max(columns.values()) + 1):
        arriving = [link for link in edges if columns[link[0]] < column <= columns[link[1]]]
        slots: dict[str | tuple[str, str], list[tuple[str, str]]] = {}
        for link in arriving:
            slots.setdefault(link[1] if columns[link[1]] == column else link, []).append(link)
        slots |= {name: [] for name in sources if columns[name] == column and name not in slots}
        order = sorted(slots, key=lambda slot: fmean([edges[link][-1].row for link in slots[slot]] or [0]))
        for number, slot in enumerate(order):
            position = GridPosition(column, number - (len(order) - 1) / 2)
            for link in [*slots[slot], *(link for link in edges if link[0] == slot)]:
                edges[link].append(position)
            if isinstance(slot, str):
                positions[slot] = position
    closing = {link: [positions[link[0]], positions[link[1]]] for link in edges if columns[link[0]] >= columns[link[1]]}
    return GraphLayout(positions, edges | closing)


def _columns(sources: Mapping[str, Sequence[str]]) -> dict[str, int]:
    columns = {REQUEST: 0}

    def column_of(name: str) -> int:
        if name not in columns:
            columns[name] = 0  # ends the recursion in a cycle
            columns[name] = 1 + max(map(column_of, sources[name]))
        return columns[name]

    for name in sources:
        column_of(name)
    return columns
