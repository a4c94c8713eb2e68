"""A line's text from CTC logits."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from lenscast.labels.records import Record
from lenscast.runtime.alphabet import Alphabet, normal
from lenscast.runtime.decoders.base import Outputs
from lenscast.runtime.decoders.classify import wilson
from lenscast.runtime.decoders.pixels import PixelDecoder, Seen, size_of
from lenscast.runtime.decoders.text_search import Automaton, likeliest, probability, steps_of
from lenscast.runtime.metrics.evaluation import Evaluation, Outcome
from lenscast.runtime.pattern import Pattern
from lenscast.runtime.prepared import Size
from lenscast.runtime.signature import Signature


class TextDecoder(PixelDecoder):
    metric = "word_accuracy"
    ranked_by: ClassVar[Mapping[str, float]] = {"word_accuracy": 1, "cer": -1}

    def __init__(self, signature: Signature) -> None:
        super().__init__(signature)
        self.alphabet = Alphabet.from_details(signature.details)
        source = signature.details.get("pattern")
        self._pattern = Pattern(source, "".join(self.alphabet.characters)) if source else None
        self.automaton = Automaton(self._pattern, self.alphabet) if self._pattern else None

    def is_labelled(self, record: Record) -> bool:
        return record.text is not None

    def answers(self, outputs: Outputs, sizes: Sequence[Size], threshold: float | None = None) -> list[dict[str, Any]]:
        readings = map(self._read, self.by_picture(outputs, sizes))
        answers: list[dict[str, Any]] = [{"text": text, "score": score} for text, score in readings]
        if threshold is not None:
            for answer in answers:
                answer["confident"] = answer["score"] >= threshold
        return answers

    def agree(self, first: Outputs, second: Outputs) -> NDArray[np.bool_]:
        both = ([self._read(self.alone(row))[0] for row in rows] for rows in (first, second))
        return np.array([one == other for one, other in zip(*both, strict=True)], bool)

    def evaluate(self, records: Sequence[Record], outputs: Iterable[Outputs]) -> Evaluation:
        outcomes, right, edits, characters = [], 0, 0, 0
        for record, seen in zip(records, self.by_picture(outputs, map(size_of, records)), strict=True):
            truth, (text, score) = normal(record.text or ""), self._read(seen)
            distance = edit_distance(self._compared(truth), self._compared(text))
            right, edits, characters = right + (distance == 0), edits + distance, characters + len(truth)
            loss = distance and distance / max(len(truth), 1) + score  # a sure mistake is the worst kind
            answer = text if distance else truth  # equal exactly when it counts as right
            outcomes.append(Outcome(file=record.path, id=record.id, truth=truth, answer=answer, score=score, loss=loss))
        return Evaluation(
            samples=len(records),
            metrics={"word_accuracy": right / len(records), "cer": edits / max(characters, 1)},
            intervals={"word_accuracy": wilson(right, len(records))},
            outcomes=outcomes,
        )

    def _compared(self, text: str) -> str:
        shown = self.alphabet.shown(text)  # two texts of mixed directions can look the same
        return shown if self.signature.details.get("match_case") else shown.casefold()

    def _read(self, seen: Seen) -> tuple[str, float]:
        """The text, and the probability that the network gives it, which is low if the pattern forced it."""
        steps = steps_of(seen.rows, seen.windows)
        numbers = likeliest(steps)
        text = self.alphabet.decode(numbers)
        if self._pattern and self.automaton and not self._pattern.matches(text):
            numbers = self.automaton.likeliest(steps) or []
            text = self.alphabet.decode(numbers)
            if not self._pattern.matches(text):
                return "", 0.0
        return text, probability(steps, numbers)


def edit_distance(first: str, second: str) -> int:
    """Levenshtein's: the fewest characters to insert, delete or replace."""
    if first == second:
        return 0
    row = list(range(len(second) + 1))
    for done, one in enumerate(first, 1):
        above, row = row, [done]
        for place, other in enumerate(second):
            row.append(min(above[place] + (one != other), above[place + 1] + 1, row[place] + 1))
    return row[-1]
