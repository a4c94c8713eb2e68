"""Rendered samples help a model to learn from photographs, but say nothing of how well it reads those."""

import sqlite3
from pathlib import Path

from lenscast.config import read_toml, resolve
from lenscast.core.file_tree import Tree
from lenscast.project import Project
from lenscast.runtime.pattern import Pattern

NAME = "rendered-{:06}.jpg"
"""They are known by their names, which stay with them however they are copied, zipped or imported."""

SETTINGS = "rendered.toml"
"""Beside rendered lines: the pattern and the fonts, as `[datasets]` settings."""

_RENDERED = "path GLOB '*rendered-[0-9][0-9][0-9][0-9][0-9][0-9]*.jpg'"
_IN_USE = "excluded = 0 AND annotation IS NOT NULL"


def only_for_training(db: sqlite3.Connection) -> list[tuple[int, str, str | None, bool]]:
    """The id, class and split of each rendered sample, and whether it may be moved; none without real ones to split."""
    query = f"""SELECT id, coalesce(class, ''), split, split_by IN ('auto', 'carved')
                FROM samples LEFT JOIN members ON sample = id WHERE {_RENDERED} AND {_IN_USE}"""
    rendered = db.execute(query).fetchall()
    second_real = f"SELECT 1 FROM samples WHERE NOT {_RENDERED} AND {_IN_USE} LIMIT 1 OFFSET 1"
    return rendered if rendered and db.execute(second_real).fetchone() else []


def settings_files(tree: Tree) -> list[Path]:
    """Also the one beside a list that is imported by itself."""
    found = {SETTINGS, *(path for path in tree.ending(".toml") if path.endswith(f"/{SETTINGS}"))}
    return [Path(tree.absolute(path)) for path in sorted(found) if (tree.root / path).is_file()]


def keep_settings(project: Project, files: list[Path]) -> None:
    """Give a new project the fonts of its rendered lines, and their pattern unless a label does not match it."""
    for file in files if project.task == "text-recognize" else ():
        given = resolve(read_toml(file)).datasets
        if fonts := [str(font) for font in (*project.config.datasets.fonts, *given.fonts) if Path(font).exists()]:
            project.configure({"datasets.fonts": list(dict.fromkeys(fonts))})
        texts = (record.text for record in project.index.records() if record.text is not None)
        if given.pattern and all(map(Pattern(given.pattern).matches, texts)):
            project.configure({"datasets.pattern": given.pattern})
