"""Where a graph's ops stand and its lines run, from left to right. It takes unsound graphs too."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

REQUEST = ""  # the name of the place where every pipeline starts


class Place(NamedTuple):
    column: int
    row: float  # 0 is the middle


class Arrangement(NamedTuple):
    places: dict[str, Place]
    lines: dict[tuple[str, str], list[Place]]  # from and to, and every place on the way


def arrange(inputs: Mapping[str, Sequence[str]]) -> Arrangement:
    """A line that skips a column has a row of its own there, so that it runs behind no op."""
    sources = {name: [one for one in after if one in inputs] or [REQUEST] for name, after in inputs.items()}
    columns = _columns(sources)
    places = {REQUEST: Place(0, 0)}
    links = [(source, name) for name in sources for source in sources[name]]
    lines = {link: [places[REQUEST]] if link[0] == REQUEST else [] for link in links}
    for column in range(1, max(columns.values()) + 1):
        arriving = [link for link in lines if columns[link[0]] < column <= columns[link[1]]]
        slots: dict[str | tuple[str, str], list[tuple[str, str]]] = {}
        for link in arriving:
            slots.setdefault(link[1] if columns[link[1]] == column else link, []).append(link)
        slots |= {name: [] for name in sources if columns[name] == column and name not in slots}
        order = sorted(slots, key=lambda slot: fmean([lines[link][-1].row for link in slots[slot]] or [0]))
        for number, slot in enumerate(order):
            place = Place(column, number - (len(order) - 1) / 2)
            for link in [*slots[slot], *(link for link in lines if link[0] == slot)]:
                lines[link].append(place)
            if isinstance(slot, str):
                places[slot] = place
    closing = {link: [places[link[0]], places[link[1]]] for link in lines if columns[link[0]] >= columns[link[1]]}
    return Arrangement(places, lines | closing)


def _columns(sources: Mapping[str, Sequence[str]]) -> dict[str, int]:
    columns = {REQUEST: 0}

    def column_of(name: str) -> int:
        if name not in columns:
            columns[name] = 0  # what a cycle finds when it comes round
            columns[name] = 1 + max(map(column_of, sources[name]))
        return columns[name]

    for name in sources:
        column_of(name)
    return columns
