"""Pictures for anomaly detection: a folder of good ones, perhaps beside folders of bad ones, or MVTec's tree."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from lenscast.core.errors import LenscastError
from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import folder_of, natural_key, suffix_of
from lenscast.core.images import SUFFIXES, ImageError
from lenscast.core.video import is_video
from lenscast.core.wording import listed
from lenscast.datasets.formats.folders import FolderLabels, folder_labels
from lenscast.datasets.formats.masks import find_masks
from lenscast.datasets.parsing.folder_names import exact_split, is_label_folder, is_unsorted, name_words
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions
from lenscast.labels.class_names import ANOMALY, GOOD, good_classes, says_bad, says_good
from lenscast.labels.masks import BRIGHT, codes, stored_values
from lenscast.labels.records import Mask, Record

_ABOVE_MASKS = 0.7  # MVTec's tree has masks, but none to train on
_BELOW_CLASS_FOLDERS, _BELOW_IMAGES = 0.2, 0.06  # these are taken when the task is asked for


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    if not tree.images:
        return
    folders = set(map(folder_of, tree.images))
    trained = _classes_by_category(folders, "train")
    if trained and _classes_by_category(folders, "test") and all(map(says_good, set().union(*trained.values()))):
        yield FormatCandidate("good-bad", "anomaly", partial(_read, tree, choices), _ABOVE_MASKS)
    else:
        has_classes = any(label for label, _ in folder_labels(tree.images).values())
        weight = _BELOW_CLASS_FOLDERS if has_classes else _BELOW_IMAGES
        yield FormatCandidate("good-bad", "anomaly", partial(_read, tree, choices), weight, fallback=True)


def _classes_by_category(folders: set[str], split: str) -> dict[str, set[str]]:
    """Return the classes of the folders `CATEGORY/SPLIT/CLASS`."""
    found: dict[str, set[str]] = {}
    for folder in folders:
        *category, above, name = ["", *folder.split("/")]
        if exact_split(above) == split and not any(map(is_label_folder, category)):
            found.setdefault("/".join(category[1:]), set()).add(name)
    return found


def _read(tree: FileTree, choices: ReadOptions, notes: ReadNotes) -> Iterator[Record]:
    folders = set(map(folder_of, tree.images))
    if len(categories := sorted(_classes_by_category(folders, "train"), key=natural_key)) > 1:
        raise LenscastError(
            f"{tree.root} holds {len(categories)} categories, such as {listed(categories[:3])}. A model learns one "
            f"kind of part, so import one of them into each project, such as {tree.root / categories[0]}."
        )
    paired = tree.once(find_masks)
    masks, pairs = (paired.wanted, paired.pairs) if paired else ({}, {})
    of_masks = {folder for folder in folders if any(map(is_label_folder, folder.split("/")))}
    pictures = [path for path in tree.images if path not in masks and folder_of(path) not in of_masks]
    pictures = pictures or [path for path in tree.images if path not in masks]
    found = _with_classes(tree, folder_labels(pictures), bool(choices.format), notes)
    good = good_classes(notes.classes)
    for path in pictures:
        label, split = found[folder_of(path)]
        mask = _mask(tree.absolute(pairs[path]), ANOMALY if label in good else label, notes) if path in pairs else None
        if label is None:
            notes.tally("Images outside the folders of good and bad ones, imported without a label", path)
        elif mask and label in good:
            label = ANOMALY
            notes.tally(f"Images whose mask shows a defect, imported as '{ANOMALY}'", path)
        yield Record(tree.absolute(path), label=label, split=split, mask=mask)


def _with_classes(tree: FileTree, found: FolderLabels, stated: bool, notes: ReadNotes) -> FolderLabels:
    """Give each folder its class, and list the classes in `notes` with the good ones first."""
    names = sorted({label for label, _ in found.values() if label}, key=natural_key)
    trained = {label for label, split in found.values() if label and split == "train"}
    sessions = len({re.sub(r"[\W\d_]+", "", name) for name in names}) == 1 and len(names) > 1  # day1, day2
    named = any(says_good(name) or says_bad(name) or name in notes.known_classes for name in names)
    if not named and len(trained) != 1 and (len(names) < 2 or sessions or says_good(tree.root.name)):
        label = _class_of_source(tree, stated, notes)
        notes.classes = [label] if label else []
        return {folder: (label, split) for folder, (_, split) in found.items()}
    notes.prefer_known(names)
    good = list(filter(says_good, names)) or (list(trained) if len(trained) == 1 else [])
    if not (good or named or notes.known_classes or says_bad(tree.root.name)):
        raise LenscastError(
            f"{tree.root} has the folders {listed(names[:6])}, and none is named as good pictures are. Call that one "
            "'good' or 'ok', or import it alone and add the others afterwards."
        )
    notes.classes = list(dict.fromkeys(map(notes.spelled, [*good, *names])))
    loose = next(iter(good_classes(notes.classes)), GOOD)  # a train folder needs no folder of good pictures in it
    return {
        folder: (notes.spelled(label) if label else loose if split == "train" else None, split)
        for folder, (label, split) in found.items()
    }


def _class_of_source(tree: FileTree, stated: bool, notes: ReadNotes) -> str | None:
    """A plain folder holds good pictures, unless its name, or a folder of good ones beside it, says otherwise.

    If that folder is not imported with it, only the user can tell, as they have if they `stated` the format.
    """
    name, parent = tree.root.name, tree.root.parent
    if says_good(name) or name in notes.known_classes:
        notes.prefer_known([name])
        return notes.spelled(name)
    if is_unsorted(name) or exact_split(name) == "test":
        return None
    beside = [other for other in tree.others if other.parent == parent]
    beside += parent.iterdir() if exact_split(parent.name) else ()
    if says_bad(name) or any(says_good(other.name) for other in beside):
        return notes.spelled(name)
    if not (stated or tree.only or exact_split(name)) and (good := _good_folder_in(parent)):
        notes.warnings.append(
            f"Images in {name} were imported without a label, since the folder {good} beside it suggests that they "
            "are not good. Label them, or give --format good-bad if all of them are good."
        )
        return None
    return next(iter(sorted(filter(says_good, notes.known_classes))), GOOD)


def _good_folder_in(parent: Path) -> str | None:
    with suppress(OSError):
        for folder in sorted(path for path in parent.iterdir() if _is_named_good(path.name) and path.is_dir()):
            if any(
                suffix_of(file.name) in SUFFIXES or is_video(file) for file in (*folder.iterdir(), *folder.glob("*/*"))
            ):
                return folder.name
    return None


def _is_named_good(name: str) -> bool:
    """A longer name that only ends in such a word is that of something else on the disk."""
    return says_good(name) and len(name_words(name)) <= 2


def _mask(path: str, label: str | None, notes: ReadNotes) -> Mask | None:
    """Every value but zero marks the defect. A mask that is empty or damaged is left out."""
    try:
        counts = np.bincount(codes(stored_values(path), "indices").ravel())
    except ImageError as error:
        notes.skip(path, error.reason)
        return None
    if label is None or len(counts) == 1:
        return None
    if BRIGHT < len(counts) <= 256:
        return Mask(path, "binary", label, areas={label: int(counts[BRIGHT:].sum())})
    legend: dict[str, str | None] = {str(value): label for value in np.flatnonzero(counts) if value}
    return Mask(path, "indices", legend=legend, areas={label: int(counts[1:].sum())})
