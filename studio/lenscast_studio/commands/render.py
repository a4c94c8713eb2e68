"""The command that renders labelled text."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from lenscast.core.errors import LenscastError
from lenscast_studio.terminal import JsonFlag, emit, progress_bar


class Kind(StrEnum):
    lines = "lines"
    scenes = "scenes"


def render(
    kind: Annotated[Kind, typer.Argument(metavar="lines|scenes", help="Lines to read, or scenes to find text in.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder.")],
    count: Annotated[int, typer.Option(metavar="N", help="How many pictures.")] = 1000,
    pattern: Annotated[str | None, typer.Option(metavar="P", help="A regular expression for the texts.")] = None,
    words: Annotated[Path | None, typer.Option(metavar="FILE", help="The texts, one on each line.")] = None,
    fonts: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="A font file or folder. Else, this computer's fonts.")
    ] = None,
    backgrounds: Annotated[Path | None, typer.Option(metavar="DIR", help="Photographs without text.")] = None,
    seed: Annotated[int, typer.Option(metavar="S", help="Another seed gives other pictures.")] = 0,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="Scenes: 640x480. Lines: the greatest width, or 0; 0x48.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Render labelled text from fonts, as a data set to import."""
    from lenscast.datasets.synthetic import sets
    from lenscast.datasets.synthetic.recipe import USUAL_SIZES, Recipe

    sides = USUAL_SIZES[kind] if size is None else _sides(size)
    recipe = Recipe(kind.value, sides, pattern, words, fonts=fonts or (), backgrounds=backgrounds, seed=seed)
    with progress_bar() as progress:
        result = sets.render(recipe, out, count, progress)
    done = f"Rendered {result.samples:,} pictures to {result.folder}. They import as {result.task}."
    emit(result, as_json, "\n".join([done, *(f"Warning: {warning}" for warning in result.warnings)]))


def _sides(size: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"\s*(\d{1,6})\s*[xX×]\s*(\d{1,6})\s*", size)):
        raise LenscastError(f"'{size}' is not a size. Give the width and the height, as in 640x480.")
    return int(found[1]), int(found[2])
