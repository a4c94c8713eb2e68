"""The commands that bring data into a project and write it out again."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lenscast_studio.terminal import JsonFlag, emit, progress_bar, table

if TYPE_CHECKING:
    from lenscast.datasets.importing.importer import ImportSummary

_SHOWN = 10  # classes or skipped files, before "and N more"


def import_(
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="Folders, archives or single files.")],
    project: Annotated[Path, typer.Option(metavar="DIR", help="A new project, or one to bring up to date.")],
    task: Annotated[str | None, typer.Option(help="Override the task that the content suggests.")] = None,
    format: Annotated[str | None, typer.Option(help="Override the format that the content suggests.")] = None,
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of a table to predict.")] = None,
    masks: Annotated[str | None, typer.Option(help="Read masks as indices, binary or colours.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Import data sets into a project. The files are referenced and never changed."""
    from lenscast.datasets.importing.importer import import_data, summary

    with progress_bar() as progress:
        made = import_data(sources, project, task=task, format=format, target=target, masks=masks, progress=progress)
    result = summary(made)
    emit(result, as_json, lambda: _describe(result))


def write(
    project: Annotated[Path, typer.Argument(metavar="PROJECT")],
    format: Annotated[str, typer.Option(help="folders, list, voc, coco, yolo, tfrecord or table.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    as_json: JsonFlag = False,
) -> None:
    """Write a project's samples, with its edits and splits, as a data set for other tools."""
    from lenscast.datasets import writers
    from lenscast.project import Project

    with progress_bar() as progress:
        result = writers.write(Project(project), out, format, progress)
    lines = [f"Wrote {result.samples:,} samples to {result.folder}.", *(f"Warning: {text}" for text in result.warnings)]
    emit(result, as_json, "\n".join(lines))


def relocate(
    project: Annotated[Path, typer.Argument(metavar="PROJECT")],
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where the files are now.")],
    as_json: JsonFlag = False,
) -> None:
    """Tell a project where its images have moved to."""
    from lenscast.datasets.importing import relocation
    from lenscast.project import Project

    opened = Project(project)
    relocation.relocate(opened, folder)
    missing = list(map(str, relocation.missing_sources(opened)))
    text = f"Still missing: {', '.join(missing)}." if missing else f"{opened.name} has found all of its files."
    emit({"project": str(opened.folder), "missing": missing}, as_json, text)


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
