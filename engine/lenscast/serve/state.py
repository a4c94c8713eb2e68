"""The data that passes from op to op. It is never mutated, since branches share it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lenscast.runtime.decoders.answers import MAP_KEYS, UNFAMILIAR
from lenscast.runtime.decoders.verdict import VERDICT_KEYS, Verdict, worst

AnswerDict = dict[str, Any]
"""An answer as JSON. A pipeline merges the keys of several kinds of answer, and those of Python ops."""


class RoiInput(NamedTuple):
    """The input that a model gets for a region of interest."""

    content: Any  # RGB pixels, high bit-depth pixels that each model scales for itself, or a table row
    matrix: NDArray[np.float64] | None = None  # from a crop's pixels to the original image's


class Roi(NamedTuple):
    """A region of interest (ROI): the whole image, or an object, line or region that was found in it."""

    identity: tuple[str, int]  # the op that found it, and its number there
    answers: dict[str, AnswerDict]  # by op, in the order in which they ran
    view: RoiInput | None = None
    parent: "Roi | None" = None  # the ROI in whose crop it was found

    def with_answer(self, op: str, answer: AnswerDict) -> "Roi":
        return Roi(self.identity, {**self.answers, op: answer}, self.view, self.parent)

    def source(self, key: str, op: str = "") -> AnswerDict:
        """Return the answer of `op`, or else the latest answer that has the key, or else an empty one."""
        if op:
            return self.answers.get(op) or (self.parent.source(key, op) if self.parent else {})
        if key in (*VERDICT_KEYS, "reasons", "unfamiliar"):  # these combine the answers of several ops
            return self.answer()
        keys = {"label", "labels"} if key == "label" else {key}  # a multi-label model has the second alone
        return next((answer for answer in reversed(self.answers.values()) if not keys.isdisjoint(answer)), {})

    def get(self, key: str, op: str = "") -> Any:
        return self.source(key, op).get(key)

    def unfamiliar_reasons(self) -> list[str]:
        """Name each op that found this ROI, or any crop of it, unfamiliar."""
        ops = [op for op, answer in self.answers.items() if answer.get("unfamiliar")]
        return [f"{op}: its input is unfamiliar" for op in ops]

    def outline(self) -> NDArray[np.float64]:
        if (polygon := self.get("polygon")) is not None:
            return np.array(polygon, np.float64).reshape(-1, 2)
        return corners_of(self.get("box"))

    def answer(self) -> AnswerDict:
        """Merge the ops' answers. A later key wins, and the replaced value, unless a mask, is kept under `earlier`.

        The worst verdict counts, except that the first rule (which gives `reasons`) overrides earlier models.
        What any op found unfamiliar is unfamiliar, and never passes.
        """
        result: AnswerDict = {}
        source_ops: dict[str, str] = {}
        verdicts: list[Verdict] = []
        for op, answer in self.answers.items():
            if "passes" in answer:
                is_first_rule = "reasons" in answer and "reasons" not in result
                verdicts = [*([] if is_first_rule else verdicts), Verdict.from_dict(answer)]
            for key, value in answer.items():
                if key in VERDICT_KEYS and "passes" in answer:
                    continue
                if key == "reasons":
                    value = [*result.get(key, ()), *value]
                elif key == "unfamiliar":
                    value = value or result.get(key, False)
                elif key in source_ops and key not in MAP_KEYS and result[key] is not None:
                    result.setdefault("earlier", {}).setdefault(source_ops[key], {})[key] = result[key]
                result[key], source_ops[key] = value, op
        if verdicts:
            verdict = worst(verdicts)
            result |= (
                UNFAMILIAR if result.get("unfamiliar") and verdict.cause != UNFAMILIAR.cause else verdict
            ).to_dict()
        if self.parent:
            result["within"] = self.parent.answer()
        return result


class RequestState(NamedTuple):
    """All that is known about one request after an op."""

    root: Roi
    lists: dict[str, list[Roi]]

    @staticmethod
    def of(content: Any) -> "RequestState":
        return RequestState(Roi(("", 0), {}, RoiInput(content)), {})

    @property
    def image(self) -> NDArray[Any]:
        return content_of(self.root)

    def with_list(self, name: str, items: list[Roi]) -> "RequestState":
        return RequestState(self.root, {**self.lists, name: items})

    def answer(self) -> AnswerDict:
        return {name: [item.answer() for item in items] for name, items in self.lists.items()} | self.root.answer()


def content_of(item: Roi) -> Any:
    assert item.view, "the graph lets only images and crops reach a model"
    return item.view.content


def text_score(answer: AnswerDict) -> float | None:
    """Return how sure an op is of the text that it gave. A code's content has no score, since it has a checksum."""
    score = answer.get("text_score", answer.get("score"))
    return score if isinstance(score, int | float) else None


def corners_of(box: Sequence[float]) -> NDArray[np.float64]:
    left, top, right, bottom = box
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], np.float64)


def merge_branches(branches: Sequence[RequestState]) -> RequestState:
    """Join branches: keep every ROI that any branch kept, with the answers of all branches."""
    if len(branches) == 1:
        return branches[0]
    answers = {op: answer for branch in branches for op, answer in branch.root.answers.items()}
    lists: dict[str, dict[tuple[str, int], Roi]] = {}
    for branch in branches:
        for name, items in branch.lists.items():
            known = lists.setdefault(name, {})
            for item in items:
                first = known.get(item.identity, item)
                known[item.identity] = first._replace(answers=first.answers | item.answers)
    return RequestState(
        branches[0].root._replace(answers=answers), {name: list(lists[name].values()) for name in lists}
    )
