"""The files of a source, listed once for all formats."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from lenscast.datasets import limits
from lenscast.datasets.formats.names import is_clutter, suffix_of
from lenscast.datasets.records import Skipped
from lenscast.errors import LenscastError
from lenscast.images import SUFFIXES
from lenscast.progress import Progress, silent

_PROJECT_FILES = {"project.toml", "index.sqlite"}
_PROJECT_PARTS = _PROJECT_FILES | {"index.sqlite-wal", "index.sqlite-shm", "cache", "media", "runs", "exports"}


class Tree:
    """A folder, or the one file `only` in it. Paths are relative to `root`, with forward slashes."""

    def __init__(self, root: Path, only: str | None = None, progress: Progress = silent) -> None:
        self.root, self.only, self.progress = root, only, progress
        self.prefix = os.path.join(root, "")  # noqa: PTH118 - a million Path objects would take seconds
        self.unreadable: list[Skipped] = []

    @cached_property
    def paths(self) -> list[str]:
        return [self.only] if self.only else sorted(self.walk())

    @cached_property
    def by_suffix(self) -> dict[str, list[str]]:
        groups = defaultdict(list)
        for path in self.paths:
            groups[suffix_of(path)].append(path)
        return dict(groups)

    @cached_property
    def images(self) -> list[str]:
        return self.ending(*SUFFIXES)

    def ending(self, *suffixes: str) -> list[str]:
        return sorted(path for suffix in suffixes for path in self.by_suffix.get(suffix, ()))

    def absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.prefix, path))  # noqa: PTH118

    def relative(self, path: str) -> str:
        if path.startswith(self.prefix):
            return path[len(self.prefix) :].replace(os.sep, "/")
        try:
            return Path(os.path.relpath(path, self.root)).as_posix()
        except ValueError:  # on another drive
            return Path(path).as_posix()

    def walk(self) -> Iterator[str]:
        """Every file but clutter and Lenscast's own. Links are followed, though never in a circle."""
        count = 0
        waiting: list[tuple[str, tuple[str, ...]]] = [("", (os.path.realpath(self.root),))]
        while waiting:
            folder, above = waiting.pop()
            if len(above) > limits.NESTING:
                raise LenscastError(f"{self.root} has folders nested more than {limits.NESTING} deep.")
            self.progress("Listing files", count, 0)
            for entry in self._entries(folder):
                if entry.is_dir():
                    real = os.path.realpath(entry)
                    if not any(Path(place).is_relative_to(real) for place in above):
                        waiting.append((f"{folder}{entry.name}/", (*above, real)))
                elif entry.is_file() or (entry.is_symlink() and not Path(entry).exists()):
                    count += 1
                    yield folder + entry.name
            if count > limits.FILES:
                raise LenscastError(f"{self.root} holds more than {limits.FILES:,} files. Import a part of it.")

    def _entries(self, folder: str) -> Iterator[os.DirEntry[str]]:
        try:
            with os.scandir(self.prefix + folder) as listing:
                entries = {entry.name: entry for entry in listing if not is_clutter(entry.name)}
        except PermissionError:
            if not folder:
                raise
            self.unreadable.append(Skipped(self.absolute(folder), "Lenscast may not read this folder"))
            return
        if entries.keys() >= _PROJECT_FILES:
            entries = {} if folder else {name: entries[name] for name in entries.keys() - _PROJECT_PARTS}
        for name, entry in entries.items():
            if name.isascii() or (shown := name.encode(errors="replace").decode()) == name:
                yield entry
            else:
                self.unreadable.append(Skipped(self.absolute(folder + shown), "its name is not UTF-8; rename it"))
