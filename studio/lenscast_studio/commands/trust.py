"""The command that lets a project's or a pipeline's own Python run."""

from pathlib import Path
from typing import Annotated

import typer

from lenscast_studio.terminal import JsonFlag, emit


def trust(
    project: Annotated[Path, typer.Argument(help="A project's folder, or a pipeline's file or folder.")],
    revoke: Annotated[bool, typer.Option("--revoke", help="Take the trust back.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Let a project's config.py and aug/aug.py, or a pipeline's ops, run. They can do all that you can: read them."""
    from lenscast.project import Project
    from lenscast.project import trust as records
    from lenscast.serve.definition import Definition

    if not Project.exists(project) and Definition.exists(project):
        _trust_ops(project, Definition.load(project).code_files(), revoke, as_json)
        return
    opened = Project(project)
    (records.distrust if revoke else records.trust)(opened)
    files = [str(path) for path in records.code_files(opened)]
    verdict = f"The code in {opened.folder} {'will not run' if revoke else 'may now run, also after it is edited'}."
    emit({"project": str(opened.folder), "trusted": not revoke, "files": files}, as_json, "\n".join([verdict, *files]))


def _trust_ops(pipeline: Path, code: list[Path], revoke: bool, as_json: bool) -> None:
    from lenscast.project.trust import stop_vouching_for, vouch_for

    for path in code:
        (stop_vouching_for if revoke else vouch_for)(path)
    files = list(map(str, code))
    verdict = "These will not run:" if revoke else "These may now run, until they are edited:"
    shown = "\n".join([verdict, *files]) if files else "The pipeline has no code of its own."
    emit({"pipeline": str(pipeline.resolve()), "trusted": not revoke, "files": files}, as_json, shown)
