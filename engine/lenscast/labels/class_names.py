"""Normalises class names, and knows those that mean the background."""

import re
import unicodedata
from functools import lru_cache

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\u200b\ufeff]")  # terminal colours and controls
UNLABELLED = frozenset({"unlabelled", "unlabeled"})
BACKGROUND = "background"


def is_background(name: str) -> bool:
    return name.strip("_ ").lower() in (BACKGROUND, "bg", *UNLABELLED)


@lru_cache(4096)
def normalise_class_name(name: str) -> str:
    """Remove invisible characters from a class name, and normalise its spaces and Unicode form."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", name)).split())
