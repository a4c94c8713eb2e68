"""What goes from op to op. Nothing in it is ever changed, since branches share it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Answer = dict[str, Any]


class View(NamedTuple):
    """What a model looks at."""

    content: Any  # RGB pixels, or any that are deeper than 8 bits, which each model scales for itself; or a row
    matrix: NDArray[np.float64] | None = None  # from a crop's pixels to the original picture's


class Item(NamedTuple):
    """The whole picture, or a thing that was found in it."""

    identity: tuple[str, int]  # the op that found it, and its number there
    said: dict[str, Answer]  # by op, in the order in which they ran
    view: View | None = None
    within: "Item | None" = None  # the one in whose crop it was found

    def told(self, op: str, answer: Answer) -> "Item":
        return Item(self.identity, {**self.said, op: answer}, self.view, self.within)

    def source(self, key: str, op: str = "") -> Answer:
        """That op's answer, or else the last that has the key; empty if there is none."""
        if op:
            return self.said.get(op) or (self.within.source(key, op) if self.within else {})
        if key in ("passes", "reasons"):  # they add up
            return self.answer()
        return next((answer for answer in reversed(self.said.values()) if key in answer), {})

    def get(self, key: str, op: str = "") -> Any:
        return self.source(key, op).get(key)

    def outline(self) -> NDArray[np.float64]:
        if (polygon := self.get("polygon")) is not None:
            return np.array(polygon, np.float64).reshape(-1, 2)
        return corners_of(self.get("box"))

    def answer(self) -> Answer:
        """A later op's key wins, and the value that it replaces, unless a mask, stays under `earlier`.

        Verdicts add up, except that the first rule, which is what gives `reasons`, overrules the models before it.
        """
        whole: Answer = {}
        speakers: dict[str, str] = {}
        for op, answer in self.said.items():
            for key, value in answer.items():
                if key == "passes" and ("reasons" in whole or "reasons" not in answer):
                    value = value and whole.get(key, True)
                elif key == "reasons":
                    value = [*whole.get(key, ()), *value]
                elif key in speakers and key != "mask" and whole[key] is not None:
                    whole.setdefault("earlier", {}).setdefault(speakers[key], {})[key] = whole[key]
                whole[key], speakers[key] = value, op
        if self.within:
            whole["within"] = self.within.answer()
        return whole


class Findings(NamedTuple):
    whole: Item
    lists: dict[str, list[Item]]

    @staticmethod
    def of(content: Any) -> "Findings":
        return Findings(Item(("", 0), {}, View(content)), {})

    @property
    def picture(self) -> NDArray[Any]:
        return content_of(self.whole)

    def with_list(self, name: str, items: list[Item]) -> "Findings":
        return Findings(self.whole, {**self.lists, name: items})

    def answer(self) -> Answer:
        return {name: [item.answer() for item in items] for name, items in self.lists.items()} | self.whole.answer()


def content_of(item: Item) -> Any:
    assert item.view, "the graph lets only pictures and crops reach a model"
    return item.view.content


def corners_of(box: Sequence[float]) -> NDArray[np.float64]:
    left, top, right, bottom = box
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], np.float64)


def merged(branches: Sequence[Findings]) -> Findings:
    """Whatever any branch has kept, with what every branch has said about it."""
    if len(branches) == 1:
        return branches[0]
    said = {op: answer for branch in branches for op, answer in branch.whole.said.items()}
    lists: dict[str, dict[tuple[str, int], Item]] = {}
    for branch in branches:
        for name, items in branch.lists.items():
            known = lists.setdefault(name, {})
            for item in items:
                first = known.get(item.identity, item)
                known[item.identity] = first._replace(said=first.said | item.said)
    return Findings(branches[0].whole._replace(said=said), {name: list(lists[name].values()) for name in lists})
