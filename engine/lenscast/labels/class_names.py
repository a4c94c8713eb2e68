"""Normalises class names, and knows those that mean the background, a good part or a bad one."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\u200b\ufeff]")  # terminal colours and controls
UNLABELLED = frozenset({"unlabelled", "unlabeled"})
BACKGROUND = "background"
GOOD = "good"
ANOMALY = "anomaly"  # the class of what an anomaly model finds
JOINER = "+"  # where an image can have only one class, 'dent+scratch' is the class of those that have both
BINARY_LOSS_ADVICE = (
    "For several labels on an image, import the data again with --task multi-label, which reads the class "
    f"'a{JOINER}b' as both a and b."
)
_GOOD = re.compile(r"(good|ok|okay|pass|passed|normal|free|clean|intact|no ?defects?|non ?defective)( \w+)?")
_NEGATION = re.compile(r"\b(not|no|non)\b")
_BAD = re.compile(r"\b(bad|ng|nok|nio|ko|not (ok|good)|no good|(defect|anomal|abnormal|fail|fault|reject|broken)\w*)\b")


def is_background(name: str) -> bool:
    return name.strip("_ ").lower() in (BACKGROUND, "bg", *UNLABELLED)


@lru_cache(4096)
def says_good(name: str) -> bool:
    """Tell whether a class's name says that nothing is wrong, as 'ok', 'good_parts' and 'MT_Free' do."""
    words = _words(name)
    return bool(_GOOD.fullmatch(words) or (_GOOD.fullmatch(words.rpartition(" ")[2]) and not _NEGATION.search(words)))


def says_bad(name: str) -> bool:
    return bool(_BAD.search(_words(name))) and not says_good(name)


def good_classes(classes: Sequence[str]) -> list[str]:
    """Return the classes that an anomaly model learns from: those that are named as good, or else the first."""
    return list(filter(says_good, classes)) or [name for name in classes[:1] if not says_bad(name)]


def split_joined(name: str) -> list[str]:
    """Return the classes that a name such as 'dent+scratch' joins. 'A+' and 'C++' join none, and stay whole."""
    parts = [part.strip() for part in name.split(JOINER)]
    return list(dict.fromkeys(parts)) if all(parts) else [name]


def _words(name: str) -> str:
    return " ".join(re.findall(r"[a-z]+", name.lower()))


@lru_cache(4096)
def normalise_class_name(name: str) -> str:
    """Remove invisible characters from a class name, and normalise its spaces and Unicode form."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", name)).split())
