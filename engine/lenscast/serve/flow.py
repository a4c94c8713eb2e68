"""What is known at load about an op's output, so that one which does not fit the next input is refused."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from lenscast.core.errors import LenscastError

Keys = dict[str, frozenset[str]]
"""The keys of an answer, plain and as OP.KEY, each with the classes that it can name, if it names any."""

LISTS = "objects", "lines", "regions"
ANY_KEY = "*"  # what a user's op finds may have any keys
WORDS = {"picture": "a whole picture", "row": "a row of a table"}


def keys_of(*names: str, classes: Iterable[str] = ()) -> Keys:
    return dict.fromkeys(names, frozenset(classes))


@dataclass(frozen=True)
class Gives:
    """What an op says about each picture that it looks at."""

    keys: Keys = field(default_factory=dict)
    items: str = ""  # which of LISTS it finds, if any
    item_keys: Keys = field(default_factory=dict)
    classes: Sequence[str] = ()  # of its mask, in order


@dataclass(frozen=True)
class Flow:
    kind: str  # picture, row, crops, or one of LISTS
    items: str = ""  # which of LISTS the next op works on
    whole: Keys = field(default_factory=dict)
    lists: dict[str, Keys] = field(default_factory=dict)

    @property
    def keys(self) -> Keys:
        return self.lists[self.items] if self.items else self.whole

    def uncropped(self) -> "Flow":
        return replace(self, kind=self.items or self.kind)

    def after(self, op: str, gives: Gives) -> "Flow":
        whole, lists, said = dict(self.whole), dict(self.lists), _under(op, gives.keys)
        inherited: Keys = {}
        if self.kind == "crops":
            whole |= _under(op, {key: gives.keys[key] for key in ("mask", "areas", "passes") if key in gives.keys})
            lists[self.items] = self.keys | said
            inherited = {key: classes for key, classes in lists[self.items].items() if "." in key}
        else:
            whole |= said
        if not gives.items:
            return replace(self, whole=whole, lists=lists)
        lists[gives.items] = inherited | _under(op, gives.item_keys) | keys_of("width", "height", "area")
        return Flow(gives.items, gives.items, whole, lists)


def joined(flows: Sequence[Flow]) -> Flow:
    """Crops stay crops only if every branch has them. Where branches find different things, neither list leads."""
    kinds, items = {flow.kind for flow in flows}, {flow.items for flow in flows} - {""}
    if "row" in kinds and len(kinds) > 1:
        raise LenscastError("It cannot join a row of a table with a picture.")
    leading = items.pop() if len(items) == 1 else ""
    kind = kinds.pop() if len(kinds) == 1 and (leading or not items) else leading or "picture"
    names = [name for name in LISTS if any(name in flow.lists for flow in flows)]
    lists = {name: _union([flow.lists.get(name, {}) for flow in flows]) for name in names}
    return Flow(kind, leading, _union([flow.whole for flow in flows]), lists)


def _under(op: str, keys: Keys) -> Keys:
    return keys | {f"{op}.{key}": classes for key, classes in keys.items()}


def _union(parts: Sequence[Keys]) -> Keys:
    return {key: frozenset().union(*(each.get(key, ()) for each in parts)) for part in parts for key in part}
