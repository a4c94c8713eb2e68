"""Decodes CTC logits into the text of a line."""

from collections.abc import Sequence
from dataclasses import dataclass

from .alphabet import Alphabet
from .answers import TextAnswer
from .base import ImageDecoder, ImageOutputs
from .ctc import Automaton, greedy_decode, log_probabilities, text_probability
from .outputs import Outputs
from .regex_tree import RegexTree
from .tiles import Size


@dataclass(kw_only=True)
class TextDecoder(ImageDecoder):
    alphabet: Sequence[str]
    right_to_left: bool = False
    pattern: str | None = None

    def __post_init__(self) -> None:
        self.codec = Alphabet(self.alphabet, self.right_to_left)
        self._regex = RegexTree(self.pattern) if self.pattern else None
        self.automaton = Automaton(self._regex, self.codec) if self._regex else None

    def decode(self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None) -> list[TextAnswer]:
        return [
            TextAnswer(text=text, score=score, confident=None if threshold is None else score >= threshold)
            for text, score in map(self.read, self.by_image([outputs], sizes))
        ]

    def read(self, image: ImageOutputs) -> tuple[str, float]:
        """Gives the text and its probability under the network, which is low if the pattern forced the text."""
        steps = log_probabilities(image.main, image.windows)
        indices = greedy_decode(steps)
        text = self.codec.decode(indices)
        if self._regex and self.automaton and not self._regex.matches(text):
            indices = self.automaton.best_path(steps) or []
            text = self.codec.decode(indices)
            if not self._regex.matches(text):
                return "", 0.0
        return text, text_probability(steps, indices)
