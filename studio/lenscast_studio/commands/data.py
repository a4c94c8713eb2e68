"""The commands that import, split, write and render data sets."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lenscast.core.errors import LenscastError
from lenscast_studio.terminal import JsonFlag, emit, format_table, progress_bar

if TYPE_CHECKING:
    from lenscast.datasets.importing.importer import ImportSummary

_MAX_LISTED = 10  # classes or skipped files, before "and N more"


def import_(
    sources: Annotated[list[Path], typer.Argument(metavar="SOURCE...", help="Folders, archives, videos or files.")],
    project: Annotated[Path, typer.Option(metavar="DIR", help="A new project, or one to bring up to date.")],
    task: Annotated[str | None, typer.Option(help="Override the task that the content suggests.")] = None,
    format: Annotated[str | None, typer.Option(help="Override the format that the content suggests.")] = None,
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of a table to predict.")] = None,
    masks: Annotated[str | None, typer.Option(help="Read masks as indices, binary, colours or instances.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Import data sets into a project. The files are referenced and never changed."""
    from lenscast.datasets.importing.importer import import_data, import_summary

    with progress_bar() as progress:
        made = import_data(sources, project, task=task, format=format, target=target, masks=masks, progress=progress)
    result = import_summary(made)
    emit(result, as_json, lambda: _import_report(result))


def undo_import(project: Annotated[Path, typer.Argument(metavar="PROJECT")], as_json: JsonFlag = False) -> None:
    """Undo the last import. Your edits stay, and no source file is touched."""
    from lenscast.datasets.importing import removal

    with progress_bar() as progress:
        result = removal.undo_import(project, progress=progress)
    emit(result, as_json, f"Undid the import of {', '.join(result.sources)}. {result.summary()}")


def remove_source(
    project: Annotated[Path, typer.Argument(metavar="PROJECT")],
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="Its path, or its name.")],
    as_json: JsonFlag = False,
) -> None:
    """Take a source's samples and labels out of a project. Its files are not touched."""
    from lenscast.datasets.importing import removal

    with progress_bar() as progress:
        result = removal.remove_source(project, source, progress=progress)
    emit(result, as_json, f"Removed {result.sources[0]}. {result.summary()}")


def change_task(
    project: Annotated[Path, typer.Argument(metavar="PROJECT")],
    task: Annotated[str, typer.Argument(metavar="TASK")],
    as_json: JsonFlag = False,
) -> None:
    """Give a project another task, if its labels allow it. Earlier runs stay usable."""
    from lenscast.datasets.importing import task_change
    from lenscast.datasets.importing.importer import import_summary

    with progress_bar() as progress:
        result = import_summary(task_change.change_task(project, task, progress=progress))
    emit(result, as_json, lambda: _import_report(result))


def write(
    project: Annotated[Path, typer.Argument(metavar="PROJECT")],
    format: Annotated[str, typer.Option(help="folders, list, voc, coco, yolo, tfrecord or table.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    as_json: JsonFlag = False,
) -> None:
    """Write a project's samples, with its edits and splits, as a data set for other tools."""
    from lenscast.datasets import writing
    from lenscast.project import Project

    with progress_bar() as progress:
        result = writing.write(Project(project), out, format, progress)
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


def _import_report(result: "ImportSummary") -> str:
    more = f" and {len(result.classes) - _MAX_LISTED:,} more" if len(result.classes) > _MAX_LISTED else ""
    facts = {
        "Project": result.project,
        "Task": f"{result.task}, from {result.format}",
        "Samples": f"{result.samples:,}" + (f", with {result.objects:,} objects" if result.objects else ""),
        "Splits": ", ".join(f"{split} {count:,}" for split, count in result.splits.items()),
        "Classes": ", ".join(result.classes[:_MAX_LISTED]) + more,
    }
    lines = [format_table([row for row in facts.items() if row[1]])]
    lines += [f"Skipped {item.path}: {item.reason}." for item in result.skipped[:_MAX_LISTED]]
    if len(result.skipped) > _MAX_LISTED:
        lines.append(f"{len(result.skipped) - _MAX_LISTED:,} more were skipped; --json lists them all.")
    return "\n".join(lines + [f"Warning: {warning}" for warning in result.warnings])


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


class RenderKind(StrEnum):
    lines = "lines"
    scenes = "scenes"


def render(
    kind: Annotated[
        RenderKind, typer.Argument(metavar="lines|scenes", help="Lines to read, or scenes to find text in.")
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder.")],
    count: Annotated[int, typer.Option(metavar="N", help="How many images.")] = 1000,
    pattern: Annotated[str | None, typer.Option(metavar="P", help="A regular expression for the texts.")] = None,
    words: Annotated[Path | None, typer.Option(metavar="FILE", help="The texts, one on each line.")] = None,
    fonts: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="A font file or folder. Else, this computer's fonts.")
    ] = None,
    backgrounds: Annotated[Path | None, typer.Option(metavar="DIR", help="Photographs without text.")] = None,
    seed: Annotated[int, typer.Option(metavar="S", help="Another seed gives other images.")] = 0,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="Scenes: 640x480. Lines: the greatest width, or 0; 0x48.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Render labelled text from fonts, as a data set to import."""
    from lenscast.datasets.synthetic import sets
    from lenscast.datasets.synthetic.renderer import DEFAULT_SIZES, RenderOptions

    sides = DEFAULT_SIZES[kind] if size is None else _parse_size(size)
    recipe = RenderOptions(kind.value, sides, pattern, words, fonts=fonts or (), backgrounds=backgrounds, seed=seed)
    with progress_bar() as progress:
        result = sets.render(recipe, out, count, progress)
    done = f"Rendered {result.samples:,} images to {result.folder}. They import as {result.task}."
    emit(result, as_json, "\n".join([done, *(f"Warning: {warning}" for warning in result.warnings)]))


def _parse_size(size: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"\s*(\d{1,6})\s*[xX×]\s*(\d{1,6})\s*", size)):
        raise LenscastError(f"'{size}' is not a size. Give the width and the height, as in 640x480.")
    return int(found[1]), int(found[2])
