"""Rendered lines for a reader to train on, beside its real ones."""

from collections.abc import Sequence
from random import Random

import numpy as np

from lenscast.datasets.synthetic.backgrounds import Backgrounds
from lenscast.datasets.synthetic.lines import line_picture
from lenscast.datasets.synthetic.texts import Imitating, Matching
from lenscast.datasets.synthetic.writing import Writer
from lenscast.labels.sample import Sample
from lenscast.runtime.alphabet import normal
from lenscast.runtime.pattern import Pattern


class LineMaker:
    """A line depends on nothing but the generator that it is given. Threads may share a maker."""

    def __init__(self, texts: Sequence[str], pattern: str | None, fonts: Sequence[str], height: int) -> None:
        known = "".join(set().union(*map(normal, texts)))
        source = Matching(Pattern(pattern, known)) if pattern else Imitating(texts)
        self.characters = source.characters  # with a pattern, these may include some that no label has
        self._writer, self._backgrounds, self._height = Writer(source, fonts), Backgrounds(), height

    @property
    def usable(self) -> bool:
        return self._writer.usable

    def __call__(self, rng: np.random.Generator, length: int) -> Sample:
        random = Random(rng.bit_generator.random_raw())  # many times faster than numpy for one number at a time
        text, letters = self._writer.write(random, max(length, 1))
        return Sample(line_picture(letters, self._height, self._backgrounds, random), text=text)
