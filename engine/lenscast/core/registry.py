"""A registry of named extensions, such as formats, ops, tasks and targets."""

from collections.abc import Iterator
from pkgutil import resolve_name
from typing import Generic, TypeVar

from lenscast.core.errors import LenscastError, suggestion

T = TypeVar("T")


class Registry(Generic[T]):
    """Maps a name to an object, or to a 'module:attribute' string that is imported on first use."""

    def __init__(self, kind: str, entries: dict[str, T | str] | None = None) -> None:
        self.kind = kind
        self._entries = dict(entries or {})

    def add(self, name: str, entry: T | str) -> None:
        self._entries[name] = entry

    def check(self, name: str) -> None:
        """Refuse an unknown name without importing anything."""
        if name not in self._entries:
            hint = suggestion(name, self._entries) or f" Choose from: {', '.join(self._entries)}."
            raise LenscastError(f"There is no {self.kind} named '{name}'.{hint}")

    def __getitem__(self, name: str) -> T:
        self.check(name)
        entry = self._entries[name]
        return resolve_name(entry) if isinstance(entry, str) else entry

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)
