"""An answer in a few words, and in full."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from lenscast.core.wording import counted
from lenscast.runtime.metrics.review import number_text
from lenscast.serve.flow import LISTS


def gist(answer: Mapping[str, Any]) -> str:
    if "passes" in answer:
        found = {key: value for key, value in answer.items() if key in (*LISTS, "label", "score")}
        why = "; ".join(map(str, answer.get("reasons", ()))) or gist(found)
        return "Passes" if answer["passes"] else f"Fails: {why}".removesuffix(": ")
    if "text" in answer:
        return " ".join(str(answer["text"]).splitlines()) or "No text"
    parts = [_found(name, answer[name]) for name in LISTS if name in answer]
    score = f"{answer['score']:.0%}" if isinstance(answer.get("score"), float) else ""  # a user's op may give anything
    if verdict := f"{answer.get('label', '')} {score}".strip():
        parts.append(verdict)
    if isinstance(answer.get("value"), int | float):
        parts.append(number_text(answer["value"]))
    return "; ".join(parts) or ", ".join(answer)


def in_full(answer: Mapping[str, Any]) -> str:
    def shortened(array: np.ndarray) -> str:
        return f"({' × '.join(map(str, array.shape))} values)"

    text = json.dumps(answer, indent=2, ensure_ascii=False, default=shortened)
    return re.sub(r"\[\n([-+\d.e,\s]*)\]", lambda numbers: f"[{' '.join(numbers[1].split())}]", text)  # a box a line


def _found(name: str, items: list[dict[str, Any]]) -> str:
    labels = Counter(str(item["label"]) for item in items if "label" in item)
    words = [str(item["text"]) for item in items if item.get("text")]
    words = words or [f"{number} {label}" for label, number in labels.most_common()]
    return ": ".join(filter(None, [counted(len(items), name.removesuffix("s")), ", ".join(words)]))
