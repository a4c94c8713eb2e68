"""The files that mark samples as rendered, and the settings that come with them."""

from pathlib import Path

from lenscast.config import read_toml, resolve
from lenscast.core.file_tree import FileTree
from lenscast.project import Project
from lenscast.runtime.pattern import Pattern

RENDERED_NAME = "rendered-{:06}.jpg"
"""Rendered samples are recognised by their names, which survive copying, zipping and importing."""

SETTINGS_FILE = "rendered.toml"
"""This file lies beside rendered lines, and holds their pattern and fonts as `[datasets]` settings."""


def settings_files(tree: FileTree) -> list[Path]:
    """The settings files in a source, including the one beside a list that is imported by itself."""
    found = {SETTINGS_FILE, *(path for path in tree.with_suffixes(".toml") if path.endswith(f"/{SETTINGS_FILE}"))}
    return [Path(tree.absolute(path)) for path in sorted(found) if (tree.root / path).is_file()]


def adopt_settings(project: Project, files: list[Path]) -> None:
    """Give a new project the fonts of its rendered lines, and their pattern unless a label does not match it."""
    for file in files if project.spec.reads("datasets.pattern") else ():
        given = resolve(read_toml(file)).datasets
        if fonts := [str(font) for font in (*project.config.datasets.fonts, *given.fonts) if Path(font).exists()]:
            project.configure({"datasets.fonts": list(dict.fromkeys(fonts))})
        texts = (record.text for record in project.index.records() if record.text is not None)
        if given.pattern and all(map(Pattern(given.pattern).matches, texts)):
            project.configure({"datasets.pattern": given.pattern})
