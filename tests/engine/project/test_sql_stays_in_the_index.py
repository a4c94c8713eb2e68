"""Only the package `lenscast.project.index` holds SQL or uses a database connection."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
INDEX = ROOT / "engine/lenscast/project/index"
SQL = re.compile(
    r"\b(SELECT|INSERT (OR \w+ )?INTO|DELETE FROM|UPDATE \w+ SET|CREATE (TABLE|INDEX)|PRAGMA|WHERE|(ORDER|GROUP) BY"
    r"|IS (NOT )?NULL)\b|\b(json_each|json_extract|iif|coalesce)\("
)
CONNECTION = {"db", "_db", "executemany", "executescript", "fetchone", "fetchall"}


def sql_in(source):
    for node in ast.walk(ast.parse(source)):
        if (
            (isinstance(node, ast.Constant) and isinstance(node.value, str) and SQL.search(node.value))
            or (isinstance(node, ast.Attribute) and node.attr in CONNECTION)
            or (isinstance(node, ast.ImportFrom) and node.module == "lenscast.project.index.schema")
        ):
            yield node.lineno


@pytest.mark.parametrize(
    "source", ["project.index.db", "f'SELECT id FROM {table}'", "from lenscast.project.index.schema import LABELLED"]
)
def test_sql_is_recognised(source):
    assert list(sql_in(source)) == [1]


def test_no_other_source_file_holds_sql():
    files = [path for part in ("engine", "ui", "studio") for path in (ROOT / part).glob("lenscast*/**/*.py")]
    outside = [path for path in files if not path.is_relative_to(INDEX)]
    assert 0 < len(outside) < len(files)
    assert [f"{path}:{line}" for path in outside for line in sql_in(path.read_text("utf-8"))] == []
