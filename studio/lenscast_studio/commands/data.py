"""The commands that bring data into a project and write it out again."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lenscast_studio.terminal import JsonFlag, emit, progress_bar, table

if TYPE_CHECKING:
    from lenscast.datasets.importer import ImportSummary

_SHOWN = 10  # classes or skipped files, before "and N more"


def import_(
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="Folders, zips or single files.")],
    project: Annotated[Path, typer.Option(metavar="DIR", help="A new project, or one to bring up to date.")],
    task: Annotated[str | None, typer.Option(help="Override the task that the content suggests.")] = None,
    format: Annotated[str | None, typer.Option(help="Override the format that the content suggests.")] = None,
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of a table to predict.")] = None,
    masks: Annotated[str | None, typer.Option(help="Read masks as indices, binary or colours.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Import data sets into a project. The files are referenced and never changed."""
    from lenscast.datasets.importer import import_data, summary

    with progress_bar() as progress:
        made = import_data(sources, project, task=task, format=format, target=target, masks=masks, progress=progress)
    result = summary(made)
    emit(result, as_json, lambda: _describe(result))


def _describe(result: "ImportSummary") -> str:
    more = f" and {len(result.classes) - _SHOWN:,} more" if len(result.classes) > _SHOWN else ""
    facts = {
        "Project": result.project,
        "Task": f"{result.task}, from {result.format}",
        "Samples": f"{result.samples:,}" + (f", with {result.objects:,} objects" if result.objects else ""),
        "Splits": ", ".join(f"{split} {count:,}" for split, count in result.splits.items()),
        "Classes": ", ".join(result.classes[:_SHOWN]) + more,
    }
    lines = [table([row for row in facts.items() if row[1]])]
    lines += [f"Skipped {item.path}: {item.reason}." for item in result.skipped[:_SHOWN]]
    if len(result.skipped) > _SHOWN:
        lines.append(f"{len(result.skipped) - _SHOWN:,} more were skipped; --json lists them all.")
    return "\n".join(lines + [f"Warning: {warning}" for warning in result.warnings])
