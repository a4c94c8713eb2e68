"""The command that lets a project's own Python run."""

from pathlib import Path
from typing import Annotated

import typer

from lenscast_studio.terminal import JsonFlag, emit


def trust(
    project: Annotated[Path, typer.Argument(help="A project's folder.")],
    revoke: Annotated[bool, typer.Option("--revoke", help="Take the trust back.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Let a project's config.py and aug/aug.py run. They can do anything that you can, so read them first."""
    from lenscast import trust as records
    from lenscast.project import Project

    opened = Project(project)
    (records.distrust if revoke else records.trust)(opened)
    files = [str(path) for path in records.code_files(opened)]
    verdict = f"The code in {opened.folder} {'will not run' if revoke else 'may now run, also after it is edited'}."
    emit({"project": str(opened.folder), "trusted": not revoke, "files": files}, as_json, "\n".join([verdict, *files]))
