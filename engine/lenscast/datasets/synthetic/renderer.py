"""The options for rendering text, and the renderers for data sets and for training batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from random import Random
from typing import Literal

import numpy as np

from lenscast.core.errors import LenscastError
from lenscast.core.file_tree import FileTree
from lenscast.core.images import SUFFIXES, resize
from lenscast.datasets.parsing.documents import numbered_lines
from lenscast.datasets.synthetic.backgrounds import Backgrounds
from lenscast.datasets.synthetic.lines import render_line
from lenscast.datasets.synthetic.scenes import render_scene
from lenscast.datasets.synthetic.texts import LabelLikeSampler, ListSampler, PatternSampler, TextSampler, Typesetter
from lenscast.labels.sample import Sample
from lenscast.labels.task_spec import LabelKind, first_task_with
from lenscast.runtime.decoders.alphabet import normalize_text
from lenscast.runtime.pattern import Pattern

PathName = str | PathLike[str]
Kind = Literal["lines", "scenes"]

_DEFAULT_PATTERN = r"[A-Z][a-z]{2,8}|[a-z]{3,9}|[A-Z]{3,9}|[0-9]{3,8}|[A-Z]{1,3}-?[0-9]{3,6}"
DEFAULT_SIZES = {"lines": (0, 48), "scenes": (640, 480)}
SIZE_LIMITS = {"lines": (16, 256), "scenes": (64, 4096)}  # the least and the most, in pixels
TASKS = {"lines": first_task_with(LabelKind.TEXT), "scenes": first_task_with(LabelKind.TEXT_LINES)}  # on import

_MAX_TEXT_LENGTH = 200  # characters


@dataclass(frozen=True)
class RenderOptions:
    kind: Kind
    size: tuple[int, int]  # a line is squeezed to this width at most; 0 leaves it as wide as it comes
    pattern: str | None = None
    words: PathName | Sequence[str] | None = None  # a file with one on each line, or the words themselves
    imitate: bool = False  # make texts like the words, and not only these
    fonts: Sequence[PathName] = ()
    backgrounds: PathName | None = None
    seed: int = 0


class Renderer:
    """A sample depends only on the options, the fonts found and its number. Threads may share a renderer."""

    def __init__(self, options: RenderOptions) -> None:
        _check_size(options)
        self.recipe = options
        self._writer = Typesetter(_text_sampler(options), options.fonts)
        self._writer.check()
        self._backgrounds = Backgrounds(_photographs(options.backgrounds), max(*options.size, 640))

    @property
    def warnings(self) -> list[str]:
        missing, unreadable = self._writer.missing, sorted(self._backgrounds.unreadable)
        fonts = [f"No font has the characters {missing[:20]}, so texts with them are left out."] if missing else []
        return fonts + [f"{path} cannot be read, so it is not used as a background." for path in unreadable]

    def __call__(self, number: int) -> Sample:
        rng, (width, height) = Random(f"{self.recipe.seed}:{number}"), self.recipe.size
        if self.recipe.kind == "scenes":
            background = self._backgrounds.scene(rng, width, height)
            return render_scene(background, lambda: self._writer.write(rng), rng)
        text, line = self._writer.write(rng)
        image = render_line(line, height, self._backgrounds, rng)
        return Sample(resize(image, min(image.shape[1], width), height) if width else image, text=text)


def _check_size(options: RenderOptions) -> None:
    (width, height), (least, most) = options.size, SIZE_LIMITS[options.kind]
    if not least <= height <= most or (options.kind == "scenes" and not least <= width <= most):
        sides = "The height" if options.kind == "lines" else "Each side"
        raise LenscastError(f"{sides} of rendered {options.kind} must be from {least} to {most:,} pixels.")
    if options.kind == "lines" and width and width < height:
        raise LenscastError(f"A line cannot be {width} pixels wide and {height} high. The width comes first.")


def _text_sampler(options: RenderOptions) -> TextSampler:
    if options.words is None:
        return PatternSampler(Pattern(_DEFAULT_PATTERN if options.pattern is None else options.pattern))
    if options.pattern is not None:
        raise LenscastError("Give either a pattern or words, not both.")
    words = (
        _read_words(Path(options.words).expanduser()) if isinstance(options.words, str | PathLike) else options.words
    )
    return LabelLikeSampler(words) if options.imitate else ListSampler(words)


def _read_words(file: Path) -> list[str]:
    lines = numbered_lines(str(file))
    if not lines:
        raise LenscastError(f"{file} has no words. Write one word or line of text on each line.")
    for number, line in lines:
        if "\t" in line or len(line) > _MAX_TEXT_LENGTH:
            fault = "has several columns" if "\t" in line else f"is longer than {_MAX_TEXT_LENGTH} characters"
            raise LenscastError(f"{file}, line {number} {fault}. Write one word or line of text on each line.")
    return [line for _, line in lines]


def _photographs(folder: PathName | None) -> list[Path]:
    if folder is None:
        return []
    path = Path(folder).expanduser().resolve()
    if not path.is_dir():
        raise LenscastError(f"There is no folder of backgrounds at {path}.")
    if not (names := sorted(FileTree(path).with_suffixes(*SUFFIXES))):
        raise LenscastError(f"There are no images in {path} to use as backgrounds.")
    return [path / name for name in names]


class TrainingLineRenderer:
    """Renders lines to mix into training batches. A line depends only on its generator, and threads may share this."""

    def __init__(
        self, texts: Sequence[str], pattern: str | None, fonts: Sequence[str], height: int, imitate: bool = True
    ) -> None:
        """Without a pattern, the texts are like the given ones, or the very same unless it is to `imitate` them."""
        known = "".join(set().union(*map(normalize_text, texts)))
        source = (
            PatternSampler(Pattern(pattern, known))
            if pattern
            else (LabelLikeSampler if imitate else ListSampler)(texts)
        )
        self.characters = source.characters  # with a pattern, these may include some that no label has
        self._writer, self._backgrounds, self._height = Typesetter(source, fonts), Backgrounds(), height

    @property
    def usable(self) -> bool:
        return self._writer.usable

    def __call__(self, generator: np.random.Generator, length: int) -> Sample:
        rng = Random(generator.bit_generator.random_raw())  # many times faster than numpy for one number at a time
        text, line = self._writer.write(rng, max(length, 1))
        return Sample(render_line(line, self._height, self._backgrounds, rng), text=text)
