"""Converts between the logical and the visual order of text whose scripts run both ways.

This is the Unicode bidirectional algorithm (UAX #9) for one line, without explicit embeddings or bracket pairs.
"""

import re
import unicodedata
from collections.abc import Sequence

_BIDI_CLASSES = {
    "L": "L",
    "R": "R",
    "AL": "A",
    "EN": "1",
    "AN": "2",
    "ES": "+",
    "CS": ",",
    "ET": "$",
}  # the rest is neutral
_MIRRORED = str.maketrans("()[]{}<>«»‹›", ")(][}{><»«›‹")


def _bidi_class(character: str) -> str:
    return _BIDI_CLASSES.get(unicodedata.bidirectional(character), " ")


def runs_leftwards(character: str) -> bool:
    return _bidi_class(character) in "RA"


def starts_on_the_right(text: str, right_to_left: bool) -> bool:
    """A line with letters of both directions follows `right_to_left`; any other follows its own letters."""
    kinds = set(map(_bidi_class, text))
    return bool(kinds & {"R", "A"}) and (right_to_left or "L" not in kinds)


def visual(text: str, right_to_left: bool) -> str:
    """Converts logical (typed) order to visual order, from left to right."""
    if not any(map(runs_leftwards, text)):
        return text
    clusters = _clusters(text)
    return _reorder(clusters, levels_of(clusters, starts_on_the_right(text, right_to_left)))


def logical(shown: str, right_to_left: bool) -> str:
    """Inverts `visual`. Of two texts that look the same, it takes 'Word 12' before '12 Word'."""
    if not any(map(runs_leftwards, shown)):
        return shown
    clusters, from_right = _clusters(shown), starts_on_the_right(shown, right_to_left)
    # A number behaves by the letters typed before it, and these may stand on either side of it.
    first = _reorder(clusters, levels_of(clusters, from_right))
    second = _reorder(clusters, levels_of(clusters[::-1], from_right)[::-1])
    return first if visual(first, right_to_left) == shown else second


def levels_of(clusters: Sequence[str], from_right: bool) -> list[int]:
    """Gives the embedding level of each cluster; odd levels run from right to left."""
    edge = "R" if from_right else "L"
    kinds = edge + "".join(_bidi_class(cluster[0]) for cluster in clusters) + edge
    kinds = re.sub("A[^LRA]*", lambda run: run[0].replace("1", "2"), kinds).replace("A", "R")  # rules W2, W3
    kinds = re.sub("(?<=2),(?=2)", "2", re.sub("(?<=1)[+,](?=1)", "1", kinds))  # W4
    kinds = re.sub(r"\$*1[1$]*", lambda run: "1" * len(run[0]), kinds)  # W5
    kinds = re.sub("L[^R]*", lambda run: run[0].replace("1", "L"), re.sub("[+,$]", " ", kinds))  # W6, W7
    kinds = re.sub("(?<=L) +(?=L)", lambda run: "L" * len(run[0]), kinds)  # N1
    kinds = re.sub("(?<=[R12]) +(?=[R12])", lambda run: "R" * len(run[0]), kinds).replace(" ", edge)  # N1, N2
    return [1 if kind == "R" else 0 if kind == edge else 2 for kind in kinds[1:-1]]


def order_of(levels: Sequence[int]) -> list[int]:
    """Gives the logical indices in visual order."""
    order = list(range(len(levels)))
    for min_level in (2, 1):
        for run in re.finditer("1+", "".join("01"[level >= min_level] for level in levels)):
            order[run.start() : run.end()] = order[run.start() : run.end()][::-1]
    return order


def _reorder(clusters: list[str], levels: list[int]) -> str:
    return "".join(clusters[n].translate(_MIRRORED) if levels[n] == 1 else clusters[n] for n in order_of(levels))


def _clusters(text: str) -> list[str]:
    """Groups each character with its combining marks."""
    clusters: list[str] = []
    for character in text:
        if clusters and unicodedata.bidirectional(character) in ("NSM", "BN"):
            clusters[-1] += character
        else:
            clusters.append(character)
    return clusters
