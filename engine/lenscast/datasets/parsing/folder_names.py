"""Infers from the names in a path which split it belongs to, and whether it holds images or labels."""

import re
from functools import lru_cache

from lenscast.labels.class_names import UNLABELLED

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "eval", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "t10k"), "test"),
}
_WORDS = re.compile(r"t10k|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_UNSORTED = re.compile(r"(?i)(unlabell?ed|unsorted|to.?label|inbox|incoming)([-_ \d].*)?")
IMAGE_FOLDERS = UNLABELLED | {"images", "image", "imgs", "img", "jpegimages", "pictures", "photos", "data"}
LABEL_WORDS = frozenset(
    {"mask", "masks", "label", "labels", "annotation", "annotations", "ann", "anns", "annot", "gt", "gts", "truth"}
    | {"groundtruth", "seg", "segs", "segmentation", "segmentations", "trimaps", "xml", "xmls", "json", "jsons"}
)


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


def is_unsorted(name: str) -> bool:
    return bool(_UNSORTED.fullmatch(name))


def is_label_folder(name: str) -> bool:
    return not LABEL_WORDS.isdisjoint(name_words(name))


def parallel_key(folder: str) -> tuple[str, ...]:
    """Return what parallel folders have in common: `train/images` and `labels/train` both give ('train',)."""
    parts = (part.lower() for part in folder.split("/") if part and not is_label_folder(part))
    return tuple(part for part in parts if part not in IMAGE_FOLDERS)
