"""Code asks a task for its kinds of input, label and answer, so that a new task which reuses them needs no edits."""

import ast
from pathlib import Path

from lenscast.labels.task_spec import TASKS

ROOT = Path(__file__).parents[1]
MAY_NAME_TASKS = tuple(  # in the last, "segment" is a parameter of DeepVAC's ops
    ROOT / "engine" / "lenscast" / path
    for path in ("tasks", "labels/task_spec.py", "datasets/formats", "datasets/parsing", "aug/deepvac_names.py")
)


def task_names_in(source):
    """Yield the line of each task's name that is compared, matched, looked up or listed."""
    for parent in ast.walk(ast.parse(source)):
        if isinstance(parent, ast.Compare | ast.MatchValue | ast.Dict | ast.Subscript | ast.Tuple | ast.List | ast.Set):
            yield from (
                node.lineno
                for node in ast.iter_child_nodes(parent)
                if isinstance(node, ast.Constant) and node.value in TASKS
            )


def test_the_search_finds_comparisons_and_tables():
    source = 'a == "detect"\nb in ("classify", 1)\n{"segment": 1}\nTASKS["regress"]\n"A detect op."'
    assert sorted(task_names_in(source)) == [1, 2, 3, 4]


def test_only_tasks_and_format_readers_name_a_task():
    found = [
        f"{path.relative_to(ROOT)}:{line}"
        for package in ("engine", "ui", "studio")
        for path in (ROOT / package).rglob("*.py")
        if not any(map(path.is_relative_to, MAY_NAME_TASKS))
        for line in task_names_in(path.read_text(encoding="utf-8"))
    ]
    assert not found, "\n".join(found)
