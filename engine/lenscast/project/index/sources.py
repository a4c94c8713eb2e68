"""The folders, archives and files that were imported, and the paths of their samples."""

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from lenscast.core.errors import Skipped
from lenscast.core.file_tree import FileTree
from lenscast.project.index.database import Repository
from lenscast.project.index.schema import SOURCE_LABELS, UNLABELLED

IN_PROJECT = "<project>/"
NO_SOURCE = 0  # of a parked sample whose source was removed


class SourceRow(NamedTuple):
    id: int
    origin: Path  # the folder, archive or file that the user gave
    root: str  # as it is stored; `Sources.roots` gives the absolute folder
    format: str
    choices: dict[str, Any]  # the import options that the user chose
    classes: list[str]
    warnings: list[str]
    partial: bool  # reading it has started and not finished


class PathResolver:
    """Converts between stored paths and absolute ones.

    A stored path is relative to its source's root. A file that was unpacked from a source outside the project is
    relative to the project instead, so that either can be moved alone.
    """

    def __init__(self, project: Path, roots: dict[int, str]) -> None:
        self._project, self._media = str(project), f"{project / 'media'}{os.sep}"
        self._trees = {source: FileTree(Path(root)) for source, root in roots.items()}

    def absolute(self, source: int, path: str) -> str:
        if path.startswith(IN_PROJECT):
            return _absolute(self._project, path.removeprefix(IN_PROJECT))
        return self._trees[source].peek(path)

    def stored(self, source: int, path: str) -> str:
        tree = self._trees[source]
        if path.startswith(self._media) and not tree.prefix.startswith(self._media):
            return IN_PROJECT + Path(path).relative_to(self._project).as_posix()
        return tree.relative(path)


class Sources(Repository):
    def all(self) -> list[SourceRow]:
        """In the order in which they were first imported."""
        query = "SELECT id, origin, root, format, choices, classes, warnings, partial FROM sources ORDER BY id"
        load = json.loads
        return [
            SourceRow(source, Path(origin), root, format, load(choices), load(classes), load(warnings), bool(partial))
            for source, origin, root, format, choices, classes, warnings, partial in self._rows(query)
        ]

    def get(self, source: int) -> SourceRow:
        return next(row for row in self.all() if row.id == source)

    def roots(self) -> dict[int, str]:
        """The absolute folder of each source."""
        roots = {}
        for source, root, beside in self._rows("SELECT id, root, beside FROM sources"):
            candidates = [_absolute(str(self._database.path.parent), path) for path in (root, beside) if path]
            roots[source] = next(filter(os.path.isdir, candidates), candidates[0])
        return roots

    def resolver(self) -> PathResolver:
        return PathResolver(self._database.path.parent, self.roots())

    def begin_import(self, origin: Path, root: Path, format: str, choices: dict[str, Any]) -> int:
        """Add or update a source, mark it as partly read, and return its id."""
        query = """INSERT INTO sources (root, beside, origin, format, choices, partial) VALUES (?1, ?2, ?3, ?4, ?5, 1)
                   ON CONFLICT (origin) DO UPDATE
                   SET root = ?1, beside = ?2, format = ?4, choices = ?5, partial = 1, checked = 0 RETURNING id"""
        return self._column(query, *self._stored_root(root), str(origin), format, json.dumps(choices))[0]

    def finish_import(self, source: int, classes: list[str], warnings: list[str], skipped: list[Skipped]) -> None:
        self._db.execute("DELETE FROM skipped WHERE source = ?", (source,))
        self.add_skipped((source, file) for file in skipped)
        query = "UPDATE sources SET classes = ?, warnings = ?, partial = 0, checked = 0 WHERE id = ?"
        self._db.execute(query, (json.dumps(classes), json.dumps(warnings), source))

    def set_choices(self, source: int, choices: dict[str, Any], format: str | None = None) -> None:
        query = "UPDATE sources SET choices = ?, format = coalesce(?, format) WHERE id = ?"
        self._db.execute(query, (json.dumps(choices), format, source))

    def remove(self, source: int) -> None:
        """Remove a source that has no samples left."""
        self._db.execute("UPDATE parked SET source = ? WHERE source = ?", (NO_SOURCE, source))
        self._db.execute("DELETE FROM skipped WHERE source = ?", (source,))
        self._db.execute("DELETE FROM sources WHERE id = ?", (source,))

    def gives_labels(self, source: int) -> bool:
        labels = f"coalesce(json_extract({SOURCE_LABELS}, '$[0]'), json_extract({SOURCE_LABELS}, '$[1]'))"
        return self._exists(f"SELECT 1 FROM samples WHERE source = ? AND {labels} NOT NULL", source)

    def any_unlabelled(self, source: int) -> bool:
        return self._exists(f"SELECT 1 FROM samples WHERE excluded = 0 AND {UNLABELLED} AND +source = ?", source)

    def skipped(self, source: int) -> list[Skipped]:
        return [Skipped(*row) for row in self._rows("SELECT path, reason FROM skipped WHERE source = ?", source)]

    def warnings_by_check(self) -> dict[str, list[str]] | None:
        """What each check of the project last warned of. None for a project that release 0.1.0 imported."""
        return json.loads(self._value("SELECT value FROM facts WHERE name = 'warnings'") or "null")

    def set_warnings_by_check(self, warnings: dict[str, list[str]]) -> None:
        self._db.execute("INSERT OR REPLACE INTO facts VALUES ('warnings', ?)", (json.dumps(warnings),))

    def add_skipped(self, files: Iterable[tuple[int, Skipped]]) -> None:
        rows = [(file.path, source, file.reason) for source, file in files]
        self._db.executemany("INSERT OR REPLACE INTO skipped VALUES (?, ?, ?)", rows)

    def skipped_count(self) -> int:
        return self._value("SELECT count(*) FROM skipped")

    def all_checked(self) -> bool:
        """False while an import has yet to verify its images and assign their splits."""
        return not self._exists("SELECT 1 FROM sources WHERE NOT checked")

    def set_checked(self, checked: bool) -> None:
        """A source that is only partly read stays unchecked."""
        self._db.execute("UPDATE sources SET checked = ? AND NOT partial", (checked,))

    def move(self, source: int, root: Path) -> None:
        """Record a new root. The origin moves with it, unless another source has that origin."""
        old = self.get(source)
        if old.origin.is_relative_to(old.root):
            origin = root / old.origin.relative_to(old.root)
            self._db.execute("UPDATE OR IGNORE sources SET origin = ? WHERE id = ?", (str(origin), source))
        self._db.execute("UPDATE sources SET root = ?, beside = ? WHERE id = ?", (*self._stored_root(root), source))

    def first_and_last_paths(self, source: int, count: int) -> list[str]:
        """`count` stored paths from each end of the source, without those inside the project."""
        query = "SELECT path FROM samples WHERE source = ? AND path NOT GLOB '<*' ORDER BY path {} LIMIT ?"
        return [path for order in ("ASC", "DESC") for path in self._column(query.format(order), source, count)]

    def _stored_root(self, root: Path) -> tuple[str, str | None]:
        """The columns `root` and `beside`."""
        project = self._database.path.parent
        if root.is_relative_to(project / "media"):
            return root.relative_to(project).as_posix(), None
        if root.drive != project.drive:
            return str(root), None
        return str(root), Path(os.path.relpath(root, project)).as_posix()


def _absolute(root: str, path: str) -> str:
    return os.path.normpath(os.path.join(root, path))  # noqa: PTH118 - a million Path objects would take seconds
