"""The command that proposes labels."""

from pathlib import Path
from typing import Annotated

import typer

from lenscast.core.wording import counted
from lenscast_studio.terminal import JsonFlag, emit, progress_bar


def suggest(
    project: Annotated[Path, typer.Argument(metavar="PROJECT", help="A project's folder.")],
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="A run or a bundle. By default, the newest run.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Fit a quick model, even if there is a run.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Propose labels for the unlabelled images. They count only once they are accepted, on the Data page."""
    from lenscast.datasets.queries import count
    from lenscast.labelling import suggest as engine
    from lenscast.project import Project

    opened = Project(project)
    with progress_bar() as progress:
        suggestions = engine.suggest(opened, model, quick=quick, progress=progress)
    states = count(opened).states
    lines = [f"Proposed labels for {counted(len(suggestions), 'image')} of {states['unlabelled']:,} unlabelled."]
    if states["mislabelled"]:
        lines.append(f"Probably mislabelled: {counted(states['mislabelled'], 'image')}.")
    if states["missed"]:
        lines.append(f"Objects were probably missed in {counted(states['missed'], 'image')}.")
    if suggestions or len(lines) > 1:
        lines.append(f"Review them with: lenscast open {opened.folder}")
    shown = {"suggestions": suggestions, "mislabelled": states["mislabelled"], "missed": states["missed"]}
    emit(shown, as_json, lambda: "\n".join(lines))
