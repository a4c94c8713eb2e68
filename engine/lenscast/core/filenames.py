"""Splits, sorts and sanitises file names.

Paths here are strings with forward slashes, which is much faster than `Path`.
"""

import itertools
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "eval", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
}
_WORDS = re.compile(r"t10k|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SYSTEM_FILES = frozenset({"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"})

_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\u200b\ufeff]")  # terminal colours and controls
_UNSAFE = re.compile(r'[\x00-\x1f<>:"/\\|?*%]|^[. ~]|[. ]$|^(?=(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)).', re.I)

UNLABELLED = frozenset({"unlabelled", "unlabeled"})
IMAGE_FOLDERS = UNLABELLED | {"images", "image", "imgs", "img", "jpegimages", "pictures", "photos", "data"}
LABEL_WORDS = frozenset(
    {"mask", "masks", "label", "labels", "annotation", "annotations", "ann", "anns", "annot", "gt", "gts", "truth"}
    | {"groundtruth", "seg", "segs", "segmentation", "segmentations", "trimaps", "xml", "xmls", "json", "jsons"}
)
BACKGROUND = "background"


def is_system_file(name: str) -> bool:
    """Whether a file was left by an operating system, an editor or an archiver."""
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM_FILES


def name_words(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(name)]


def exact_split(name: str) -> str | None:
    return _SPLITS.get(name.lower())


@lru_cache(4096)
def split_of(path: str) -> str | None:
    """Return the split that a path names, as in `valid/a.txt` or `instances_val2017.json`. The last part wins."""
    for part in reversed(path.split("/")):
        found = {_SPLITS.get(word.removesuffix("set")) for word in name_words(part)} - {None}
        if found:
            return found.pop() if len(found) == 1 else None
    return None


def is_label_folder(name: str) -> bool:
    return not LABEL_WORDS.isdisjoint(name_words(name))


def parallel_key(folder: str) -> tuple[str, ...]:
    """Return what parallel folders have in common: `train/images` and `labels/train` both give ('train',)."""
    parts = (part.lower() for part in folder.split("/") if part and not is_label_folder(part))
    return tuple(part for part in parts if part not in IMAGE_FOLDERS)


def common_prefix_length(one: Sequence[str], other: Sequence[str]) -> int:
    """Count the leading parts that two paths share."""
    return sum(1 for _ in itertools.takewhile(bool, map(str.__eq__, one, other)))


def is_background(name: str) -> bool:
    return name.strip("_ ").lower() in (BACKGROUND, "bg", *UNLABELLED)


def safe_name(name: str) -> str:
    """Return a name that is valid and not hidden on every file system. Unsafe characters are percent-encoded."""
    return _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name)


@lru_cache(4096)
def normalise_class_name(name: str) -> str:
    """Remove invisible characters from a class name, and normalise its spaces and Unicode form."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", name)).split())


def natural(name: str) -> tuple[list[str | int], str]:
    """Return a sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]{1,30})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def suffix_of(path: str) -> str:
    """Return the suffix in lower case, with its dot."""
    _, dot, suffix = name_of(path).rpartition(".")
    return f".{suffix.lower()}" if dot else ""


def stem_of(path: str) -> str:
    name = name_of(path)
    return name.rpartition(".")[0] or name
