"""A dict whose keys are attributes, as DeepVAC's configs have."""

import copy
from collections.abc import Mapping
from typing import Any


class AttrDict(dict[str, Any]):
    """A key that is not set reads as None."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # copy, pickle and pydantic ask for their protocols this way
            raise AttributeError(name)
        return self.get(name)

    __setattr__ = dict.__setitem__

    def clone(self) -> "AttrDict":
        """A deep copy, in which a value that cannot be copied becomes an empty `AttrDict`."""
        return copy.deepcopy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> "AttrDict":
        twin = memo[id(self)] = AttrDict()
        twin.update((key, copy_of(value, memo)) for key, value in self.items())
        return twin


def has_names(value: Any) -> bool:
    """Whether it is a group of settings, not a value such as {0: 1.0}."""
    return isinstance(value, Mapping) and all(isinstance(key, str) for key in value)


def with_attributes(value: Any) -> Any:
    return AttrDict({key: with_attributes(item) for key, item in value.items()}) if has_names(value) else value


def copy_of(value: Any, memo: dict[int, Any] | None = None) -> Any:
    try:
        return copy.deepcopy(value, memo)
    except Exception:  # an object may refuse in any way it likes
        return AttrDict()


def interpret(name: str) -> AttrDict:
    """The `x` for which `x.a.b` exists, given 'x.a.b'."""
    nested = AttrDict()
    for key in reversed(name.split(".")[1:]):
        nested = AttrDict({key: nested})
    return nested
