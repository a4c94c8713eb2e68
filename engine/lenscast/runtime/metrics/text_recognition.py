"""Scores a text recogniser: word accuracy and character error rate."""

from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from lenscast.labels.records import Record
from lenscast.runtime.decoders.alphabet import normalize_text
from lenscast.runtime.decoders.outputs import Outputs
from lenscast.runtime.decoders.text_recognize import TextDecoder
from lenscast.runtime.metrics.evaluation import Evaluation, Outcome
from lenscast.runtime.metrics.evaluator import Evaluator, image_size
from lenscast.runtime.metrics.rates import Rate


class TextEvaluator(Evaluator):
    decoder: TextDecoder
    metric = "word_accuracy"
    fitness_weights: ClassVar[Mapping[str, float]] = {"word_accuracy": 1, "cer": -1}

    def is_labelled(self, record: Record) -> bool:
        return record.text is not None

    def agree(self, first: Outputs, second: Outputs) -> NDArray[np.bool_]:
        both = ([self.decoder.read(image)[0] for image in self.decoder.by_row(rows)] for rows in (first, second))
        return np.array([one == other for one, other in zip(*both, strict=True)], bool)

    def evaluate(self, records: Sequence[Record], batches: Iterable[Outputs]) -> Evaluation:
        outcomes, right, edits, characters = [], 0, 0, 0
        for record, image in zip(records, self.decoder.by_image(batches, map(image_size, records)), strict=True):
            truth, (text, score) = normalize_text(record.text or ""), self.decoder.read(image)
            distance = edit_distance(self._comparable(truth), self._comparable(text))
            right, edits, characters = right + (distance == 0), edits + distance, characters + len(truth)
            loss = distance and distance / max(len(truth), 1) + score  # a confident mistake is the worst kind
            answer = text if distance else truth  # equal exactly when it counts as right
            outcomes.append(Outcome(file=record.path, id=record.id, truth=truth, answer=answer, score=score, loss=loss))
        return Evaluation(
            samples=len(records),
            metrics={"word_accuracy": right / len(records), "cer": edits / max(characters, 1)},
            intervals={"word_accuracy": Rate(right, len(records)).interval},
            outcomes=outcomes,
        )

    def _comparable(self, text: str) -> str:
        shown = self.decoder.codec.shown(text)  # two texts of mixed directions can look the same
        return shown if self.signature.details.match_case else shown.casefold()


def edit_distance(first: str, second: str) -> int:
    """Gives the Levenshtein distance: the fewest characters to insert, delete or replace."""
    if first == second:
        return 0
    row = list(range(len(second) + 1))
    for done, one in enumerate(first, 1):
        above, row = row, [done]
        for place, other in enumerate(second):
            row.append(min(above[place] + (one != other), above[place + 1] + 1, row[place] + 1))
    return row[-1]
