"""Lists that only say which images are in a split, such as `ImageSets/Main/val.txt`."""

import re

from lenscast.core.file_tree import Tree
from lenscast.core.filenames import exact_split, folder_of, name_of
from lenscast.datasets.parsing.documents import numbered_lines
from lenscast.datasets.parsing.resolve_paths import Finder, finder

_FILE = re.compile(r"([a-z]+?)[-_ ]?(?:list|set|files|images|ids)?\d*\.txt", re.IGNORECASE)


def listed_splits(tree: Tree, prefer: str = "Main", among: Finder | None = None) -> dict[str, str]:
    """The split of each listed image. Where lists disagree, those in the folder named `prefer` win."""
    lists = []
    for path in tree.ending(".txt"):
        if (found := _FILE.fullmatch(name_of(path))) and (exact_split(found[1]) or found[1].lower() == "trainval"):
            split = exact_split(found[1])
            lists.append((name_of(folder_of(path)) != prefer, split is None, split != "train", path, split or "train"))
    splits: dict[str, str] = {}
    for *_, path, split in sorted(lists):
        for image in images_in(tree, path, among):
            splits.setdefault(image, split)
    return splits


def images_in(tree: Tree, file: str, among: Finder | None = None) -> list[str]:
    names = [line.strip('"') for _, line in numbered_lines(tree.absolute(file))]
    return list(filter(None, (among or finder(tree)).find(names, file)))
