"""What to render, as plain settings, and the renderer that follows them."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from random import Random
from typing import Literal

from lenscast.core.errors import LenscastError
from lenscast.core.file_tree import Tree
from lenscast.core.images import SUFFIXES, resize
from lenscast.datasets.parsing.documents import numbered_lines
from lenscast.datasets.synthetic.backgrounds import Backgrounds
from lenscast.datasets.synthetic.lines import line_picture
from lenscast.datasets.synthetic.scenes import scene_picture
from lenscast.datasets.synthetic.texts import Imitating, Matching, Quoting
from lenscast.datasets.synthetic.writing import Texts, Writer
from lenscast.labels.sample import Sample
from lenscast.runtime.pattern import Pattern

PathName = str | PathLike[str]
Kind = Literal["lines", "scenes"]

_USUAL_PATTERN = r"[A-Z][a-z]{2,8}|[a-z]{3,9}|[A-Z]{3,9}|[0-9]{3,8}|[A-Z]{1,3}-?[0-9]{3,6}"
USUAL_SIZES = {"lines": (0, 48), "scenes": (640, 480)}
SIDES = {"lines": (16, 256), "scenes": (64, 4096)}  # the least and the most, in pixels
TASKS = {"lines": "text-recognize", "scenes": "text-detect"}

_LONGEST = 200  # characters


@dataclass(frozen=True)
class Recipe:
    kind: Kind
    size: tuple[int, int]  # a line is squeezed to this width at most; 0 leaves it as wide as it comes
    pattern: str | None = None
    words: PathName | Sequence[str] | None = None  # a file with one on each line, or the words themselves
    imitate: bool = False  # make texts like the words, and not only these
    fonts: Sequence[PathName] = ()
    backgrounds: PathName | None = None
    seed: int = 0


class Renderer:
    """A sample depends only on the recipe, the fonts found and its number. Threads may share a renderer."""

    def __init__(self, recipe: Recipe) -> None:
        _check_size(recipe)
        self.recipe = recipe
        self._writer = Writer(_texts(recipe), recipe.fonts)
        self._writer.check()
        self._backgrounds = Backgrounds(_photographs(recipe.backgrounds), max(*recipe.size, 640))

    @property
    def warnings(self) -> list[str]:
        missing, unreadable = self._writer.missing, sorted(self._backgrounds.unreadable)
        fonts = [f"No font has the characters {missing[:20]}, so texts with them are left out."] if missing else []
        return fonts + [f"{path} cannot be read, so it is not used as a background." for path in unreadable]

    def __call__(self, number: int) -> Sample:
        random, (width, height) = Random(f"{self.recipe.seed}:{number}"), self.recipe.size
        if self.recipe.kind == "scenes":
            ground = self._backgrounds.scene(random, width, height)
            return scene_picture(ground, lambda: self._writer.write(random), random)
        text, letters = self._writer.write(random)
        image = line_picture(letters, height, self._backgrounds, random)
        return Sample(resize(image, min(image.shape[1], width), height) if width else image, text=text)


def _check_size(recipe: Recipe) -> None:
    (width, height), (least, most) = recipe.size, SIDES[recipe.kind]
    if not least <= height <= most or (recipe.kind == "scenes" and not least <= width <= most):
        sides = "The height" if recipe.kind == "lines" else "Each side"
        raise LenscastError(f"{sides} of rendered {recipe.kind} must be from {least} to {most:,} pixels.")
    if recipe.kind == "lines" and width and width < height:
        raise LenscastError(f"A line cannot be {width} pixels wide and {height} high. The width comes first.")


def _texts(recipe: Recipe) -> Texts:
    if recipe.words is None:
        return Matching(Pattern(_USUAL_PATTERN if recipe.pattern is None else recipe.pattern))
    if recipe.pattern is not None:
        raise LenscastError("Give either a pattern or words, not both.")
    words = _read_words(Path(recipe.words).expanduser()) if isinstance(recipe.words, str | PathLike) else recipe.words
    return Imitating(words) if recipe.imitate else Quoting(words)


def _read_words(file: Path) -> list[str]:
    lines = numbered_lines(str(file))
    if not lines:
        raise LenscastError(f"{file} has no words. Write one word or line of text on each line.")
    for number, line in lines:
        if "\t" in line or len(line) > _LONGEST:
            fault = "has several columns" if "\t" in line else f"is longer than {_LONGEST} characters"
            raise LenscastError(f"{file}, line {number} {fault}. Write one word or line of text on each line.")
    return [line for _, line in lines]


def _photographs(folder: PathName | None) -> list[Path]:
    if folder is None:
        return []
    path = Path(folder).expanduser().resolve()
    if not path.is_dir():
        raise LenscastError(f"There is no folder of backgrounds at {path}.")
    if not (names := sorted(Tree(path).ending(*SUFFIXES))):
        raise LenscastError(f"There are no images in {path} to use as backgrounds.")
    return [path / name for name in names]
