"""The files of a source, listed once for all formats."""

import copy
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from lenscast.core import archives, limits, video
from lenscast.core.errors import LenscastError, Skipped
from lenscast.core.filenames import folder_of, is_system_file, name_of, suffix_of
from lenscast.core.images import SUFFIXES
from lenscast.core.progress import Progress, silent

_PROJECT_FILES = {"project.toml", "index.sqlite"}
_PROJECT_PARTS = _PROJECT_FILES | {
    "index.sqlite-wal",
    "index.sqlite-shm",
    "cache",
    "captured",
    "media",
    "runs",
    "exports",
}
_HEAD_BYTES = 4096  # bytes
_NUMBERED = re.compile(r"\d")

T = TypeVar("T")
_DOCUMENTATION = re.compile(
    r"(readme|licen[cs]e|copying|citation|changelog|authors|notice)([-_.][\w.-]*)?\.(txt|rst|cff|html?|pdf)"
    r"|readme|licen[cs]e|copying|changelog|authors|notice|(notes|sources|credits|attributions?)\.txt|.*\.(md|cache)",
    re.IGNORECASE,
)
_DRAWN_PREDICTION = re.compile(r"(\d+-.*)\.predicted\.jpg")
_UNSUPPORTED = {
    "an archive, which is not opened as part of a folder. Give the archive itself, or unpack it": archives.SUFFIXES,
    "an archive other than zip, tar or 7z. Unpack it": (".rar", ".zst", ".001", ".iso", ".dmg"),
    "a pickle, which could run code and is never loaded": (".pkl", ".pickle", ".pt", ".pth"),
    "Parquet, HDF5, LMDB or MATLAB data, which Lenscast does not read": (".parquet", ".h5", ".hdf5", ".mdb", ".mat"),
    "a video. Import it by itself to get its frames, or run a model on it with 'lenscast watch'": tuple(video.SUFFIXES),
    "in an image format that Lenscast does not read. Convert it to JPEG or PNG": (
        *(".jxl", ".jp2", ".dcm", ".exr", ".hdr", ".psd", ".svg", ".tga", ".mpo", ".fits", ".nii", ".nii.gz"),
        *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".raw"),
    ),
}


def evenly_spaced(items: Sequence[T], count: int = 12) -> Sequence[T]:
    """Return at most `count` of the items, evenly spaced."""
    return items[:: len(items) // count + 1]


class FileTree:
    """A folder, or the one file `only` in it. Paths are relative to `root`, with forward slashes."""

    def __init__(
        self, root: Path, only: str | None = None, progress: Progress = silent, others: Sequence[Path] = ()
    ) -> None:
        self.root, self.only, self.progress = root, only, progress
        self.others = others  # the folders of the project's other sources, where images may be too
        self._heads: dict[str, str] = {}
        self._results: dict[Callable[..., Any], Any] = {}
        self.prefix = os.path.join(root, "")  # noqa: PTH118 - a million Path objects would take seconds
        self.unreadable: list[Skipped] = []
        self.used: set[str] = set()  # the files that the import took data from; it reports all others as skipped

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
        return self.with_suffixes(*SUFFIXES)

    @cached_property
    def videos(self) -> list[str]:
        return self.with_suffixes(*video.SUFFIXES)

    def with_videos(self) -> "FileTree":
        """Return a view of this tree in which the videos count as images."""
        view = copy.copy(self)
        view.images, view._results = [*self.images, *self.videos], {}
        return view

    def with_suffixes(self, *suffixes: str) -> list[str]:
        return sorted(path for suffix in suffixes for path in self.by_suffix.get(suffix, ()))

    @cached_property
    def whole(self) -> "FileTree":
        """Return the tree of the whole folder, for a single file that describes the data around it."""
        return FileTree(self.root, None, self.progress, self.others) if self.only else self

    @cached_property
    def documents(self) -> list[list[str]]:
        """Return the files that are not images, grouped by folder and suffix."""
        groups = defaultdict(list)
        for suffix in self.by_suffix.keys() - SUFFIXES:
            for path in self.by_suffix[suffix]:
                groups[folder_of(path), suffix].append(path)
        return [groups[key] for key in sorted(groups)]

    def files_in(self, folder: str) -> list[str]:
        """List the files directly in a folder, which may lie outside the source."""
        try:
            with os.scandir(self.absolute(folder)) as listing:
                names = sorted(entry.name for entry in listing if not is_system_file(entry.name) and entry.is_file())
        except (OSError, ValueError):
            return []
        return [posixpath.join(folder, name) for name in names]

    def head(self, path: str) -> str:
        """Return the start of a file for format detection.

        Another encoding is tolerated here, and refused when read.
        """
        if path not in self._heads:
            try:
                with open(self.peek(path), "rb") as file:  # noqa: PTH123
                    start = file.read(_HEAD_BYTES)
            except OSError:
                start = b""
            if len(self._heads) > 5000:
                self._heads.clear()
            self._heads[path] = start.decode("utf-8-sig", "ignore").replace("\0", "").replace("\r", "\n")
        return self._heads[path]

    def matching(self, test: Callable[[str], object]) -> list[str]:
        """Return the non-image files that pass `test`.

        In a large folder whose sample fails, numbered files are not tested.
        """
        found = []
        for group in self.documents:
            skip_numbered = len(group) > 50 and not any(map(test, evenly_spaced(group)))
            found += [path for path in group if not (skip_numbered and _NUMBERED.search(name_of(path))) and test(path)]
        return found

    def once(self, function: Callable[["FileTree"], T]) -> T:
        """Return `function(tree)`, cached, for work that several formats share."""
        if function not in self._results:
            self._results[function] = function(self)
        return self._results[function]

    def absolute(self, path: str) -> str:
        """Return a file's absolute path, and mark it as used. Use `peek` for a file that may yet be rejected."""
        self.used.add(path)
        return self.peek(path)

    def mark_used(self, *paths: str) -> None:
        """Mark files that were parsed while the format was detected, when being opened does not count as use."""
        self.used.update(paths)

    def peek(self, path: str) -> str:
        """Return a file's absolute path without marking it as used."""
        inside = path[:1].isalnum() and path[1:2] != ":"  # spares the join, which is slow, for nearly all
        return os.path.normpath(self.prefix + path if inside else os.path.join(self.prefix, path))  # noqa: PTH118

    def relative(self, path: str) -> str:
        if path.startswith(self.prefix):
            return path[len(self.prefix) :].replace(os.sep, "/")
        try:
            return Path(os.path.relpath(path, self.root)).as_posix()
        except ValueError:  # on another drive
            return Path(path).as_posix()

    def walk(self) -> Iterator[str]:
        """Yield every file except system files and a project's own. Symbolic links are followed, but not in a cycle."""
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
                else:
                    self.unreadable.append(Skipped(entry.path, "it is not a plain file"))
            if count > limits.FILES:
                raise LenscastError(f"{self.root} holds more than {limits.FILES:,} files. Import a part of it.")

    def _entries(self, folder: str) -> Iterator[os.DirEntry[str]]:
        try:
            with os.scandir(self.prefix + folder) as listing:
                entries = {entry.name: entry for entry in listing if not is_system_file(entry.name)}
        except PermissionError:
            if not folder:
                raise
            self.unreadable.append(Skipped(self.absolute(folder), "Lenscast may not read this folder"))
            return
        if entries.keys() >= _PROJECT_FILES:
            own = _PROJECT_PARTS | ({"masks"} if _holds_painted_masks(self.root) else set())
            entries = {} if folder else {name: entries[name] for name in entries.keys() - own}
        for stem in [found[1] for name in entries if (found := _DRAWN_PREDICTION.fullmatch(name))]:
            for suffix in ".predicted.jpg", ".mask.png", ".heat.png":  # what `predict --out` wrote is no data
                entries.pop(stem + suffix, None)
        for name, entry in entries.items():
            if name.isascii() or (shown := name.encode(errors="replace").decode()) == name:
                yield entry
            else:
                self.unreadable.append(Skipped(self.absolute(folder + shown), "its name is not UTF-8; rename it"))


def _holds_painted_masks(project: Path) -> bool:
    """Whether `masks` belongs to the project. If the project is in its data's folder, it may belong to the data."""
    return all(re.fullmatch(r"[0-9a-f]{32}", path.stem) for path in project.glob("masks/*"))


def is_documentation(path: str) -> bool:
    """Whether a file is a read-me, a licence or a tool's cache, which accompany data but hold none."""
    return bool(_DOCUMENTATION.fullmatch(name_of(path)))


def unsupported_kind(path: str) -> str | None:
    """Describe a file that no format reads, in words that follow 'it is'. Return None for any other file."""
    name = path.lower()
    return next((what for what, suffixes in _UNSUPPORTED.items() if name.endswith(suffixes)), None)
