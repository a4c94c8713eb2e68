"""Rendered lines for a reader to train on, beside its real ones."""

from collections.abc import Sequence
from random import Random

import numpy as np

from lenscast.datasets.synthetic.backgrounds import Backgrounds
from lenscast.datasets.synthetic.lines import render_line
from lenscast.datasets.synthetic.texts import LabelLikeSampler, PatternSampler, Typesetter
from lenscast.labels.sample import Sample
from lenscast.runtime.alphabet import normal
from lenscast.runtime.pattern import Pattern


class LineMaker:
    """Renders lines to mix into training batches. A line depends only on its generator, and threads may share this."""

    def __init__(self, texts: Sequence[str], pattern: str | None, fonts: Sequence[str], height: int) -> None:
        known = "".join(set().union(*map(normal, texts)))
        source = PatternSampler(Pattern(pattern, known)) if pattern else LabelLikeSampler(texts)
        self.characters = source.characters  # with a pattern, these may include some that no label has
        self._writer, self._backgrounds, self._height = Typesetter(source, fonts), Backgrounds(), height

    @property
    def usable(self) -> bool:
        return self._writer.usable

    def __call__(self, generator: np.random.Generator, length: int) -> Sample:
        rng = Random(generator.bit_generator.random_raw())  # many times faster than numpy for one number at a time
        text, line = self._writer.write(rng, max(length, 1))
        return Sample(render_line(line, self._height, self._backgrounds, rng), text=text)
