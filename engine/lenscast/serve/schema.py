"""The schema of an op's output, inferred at load so that ops which do not fit together are refused."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from lenscast.core.errors import LenscastError
from lenscast.runtime.decoders.answers import MAP_KEYS
from lenscast.runtime.decoders.verdict import VERDICT_KEYS

Keys = dict[str, frozenset[str]]
"""The keys of an answer, plain and as OP.KEY, each with the class names that it can hold."""

MODEL_LISTS = "objects", "lines", "regions"
LISTS = *MODEL_LISTS, "codes"
ANY_KEY = "*"  # the items of a Python op may have any keys
_OF_ALL_CROPS = *MAP_KEYS, "areas", *VERDICT_KEYS, "unfamiliar"  # the whole image has these too
KIND_DESCRIPTIONS = {"image": "a whole image", "row": "a row of a table"}


def keys_of(*names: str, classes: Iterable[str] = ()) -> Keys:
    return dict.fromkeys(names, frozenset(classes))


@dataclass(frozen=True)
class OpOutputs:
    """The keys that an op adds for each image or crop."""

    keys: Keys = field(default_factory=dict)
    list_name: str = ""  # which of LISTS it finds, if any
    item_keys: Keys = field(default_factory=dict)
    classes: Sequence[str] = ()  # of its mask, in order


@dataclass(frozen=True)
class Schema:
    """The kind of data that an op passes on, and the keys that it has."""

    kind: str  # image, row, crops, or one of LISTS
    list_name: str = ""  # which of LISTS the next op works on
    root: Keys = field(default_factory=dict)
    lists: dict[str, Keys] = field(default_factory=dict)

    @property
    def keys(self) -> Keys:
        return self.lists[self.list_name] if self.list_name else self.root

    def uncropped(self) -> "Schema":
        return replace(self, kind=self.list_name or self.kind)

    def with_outputs(self, op: str, outputs: OpOutputs) -> "Schema":
        root, lists, added = dict(self.root), dict(self.lists), _qualified(op, outputs.keys)
        inherited: Keys = {}
        if self.kind == "crops":
            root |= _qualified(op, {key: outputs.keys[key] for key in _OF_ALL_CROPS if key in outputs.keys})
            lists[self.list_name] = self.keys | added
            inherited = {key: classes for key, classes in lists[self.list_name].items() if "." in key}
        else:
            root |= added
        if not outputs.list_name:
            return replace(self, root=root, lists=lists)
        lists[outputs.list_name] = inherited | _qualified(op, outputs.item_keys) | keys_of("width", "height", "area")
        return Schema(outputs.list_name, outputs.list_name, root, lists)


def join_schemas(schemas: Sequence[Schema]) -> Schema:
    """Join branches. Crops stay crops only if all branches have them, and different lists leave none current."""
    kinds, items = {schema.kind for schema in schemas}, {schema.list_name for schema in schemas} - {""}
    if "row" in kinds and len(kinds) > 1:
        raise LenscastError("It cannot join a row of a table with an image.")
    current = items.pop() if len(items) == 1 else ""
    kind = kinds.pop() if len(kinds) == 1 and (current or not items) else current or "image"
    names = [name for name in LISTS if any(name in schema.lists for schema in schemas)]
    lists = {name: _union([schema.lists.get(name, {}) for schema in schemas]) for name in names}
    return Schema(kind, current, _union([schema.root for schema in schemas]), lists)


def _qualified(op: str, keys: Keys) -> Keys:
    return keys | {f"{op}.{key}": classes for key, classes in keys.items()}


def _union(parts: Sequence[Keys]) -> Keys:
    return {key: frozenset().union(*(each.get(key, ()) for each in parts)) for part in parts for key in part}
