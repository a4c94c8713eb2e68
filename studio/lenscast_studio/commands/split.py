"""The command that deals a project's samples into splits anew."""

from pathlib import Path
from typing import Annotated

import typer

from lenscast_studio.terminal import JsonFlag, emit


def split(
    project: Annotated[Path, typer.Argument(metavar="PROJECT")],
    val: Annotated[float | None, typer.Option(metavar="SHARE", help="To validate on, as in 0.2.")] = None,
    test: Annotated[float | None, typer.Option(metavar="SHARE", help="To keep aside for 'eval --split test'.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N")] = None,
    group: Annotated[
        str | None,
        typer.Option(metavar="PATTERN", help="Keep paths that match alike together; or a column."),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Also move what the source or you placed.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Split a project's samples again. The Data page can undo it."""
    from lenscast.datasets.edits import split_again
    from lenscast.project import Project

    opened = Project(project)
    given = {"val_fraction": val, "test_fraction": test, "split_seed": seed, "group": group}
    split_again(opened, everything, **{key: value for key, value in given.items() if value is not None})
    counts = opened.index.split_counts()
    emit({"splits": counts}, as_json, ", ".join(f"{name} {count:,}" for name, count in counts.items()))
