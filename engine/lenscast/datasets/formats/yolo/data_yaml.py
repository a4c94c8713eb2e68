"""Ultralytics' `data.yaml`: the classes, the keypoints, and which images are in which split."""

import itertools
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from lenscast.core.errors import LenscastError
from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import common_prefix_length, folder_of, name_of, stem_of, suffix_of
from lenscast.core.images import SUFFIXES
from lenscast.datasets.formats.yolo.lines import KeypointShape
from lenscast.datasets.parsing.documents import MALFORMED, LabelFileError, parse_class_name, read_yaml
from lenscast.datasets.parsing.folder_names import exact_split, parallel_key, split_of
from lenscast.datasets.parsing.keypoints import parse_sigmas, parse_skeleton
from lenscast.datasets.parsing.list_files import listed_images
from lenscast.datasets.parsing.reading import ReadNotes
from lenscast.datasets.parsing.resolve_paths import image_resolver, normalise_path
from lenscast.labels.class_names import UNLABELLED
from lenscast.labels.records import SPLITS

OWN_TASK = "lenscast_task"

_KEY = re.compile(r"""(?m)(^|[{,]\s*)["']?(names|train|nc)["']?\s*:""")
_EMPTY_VALUES = ("", "~", "null", "none", "true", "false")  # the settings of a run have `val: true`
_EXACT = 10**6  # the score of an exact match, which beats any match by a path's end


@dataclass(slots=True, eq=False)
class DataYaml:
    file: str = ""
    names: dict[int, str] = field(default_factory=dict)
    entries: list[tuple[str, str]] = field(default_factory=list)  # a split, and its folder, list or image as written
    pose: KeypointShape = ()
    point_names: dict[int, list[str]] = field(default_factory=dict)  # by class
    mirror: list[int] = field(default_factory=list)
    skeleton: list[list[int]] = field(default_factory=list)
    sigmas: list[float] = field(default_factory=list)
    task: str = ""
    own_task: str = ""  # of the project that Lenscast wrote it from, where `task` does not tell
    home: str = ""
    splits: dict[str, str] = field(default_factory=dict)  # of each image that it names
    lists: list[str] = field(default_factory=list)  # the text files that its entries lead to
    missing: list[tuple[str, str]] = field(default_factory=list)  # the entries that lead to no image

    @property
    def folder(self) -> str:
        return folder_of(self.file)


def data_yamls(tree: FileTree) -> list[DataYaml]:
    """Parse the YAML files that describe data, and not a model or a run. In each folder, `data.yaml` comes first."""
    files = [path for path in tree.with_suffixes(".yaml", ".yml") if _KEY.search(tree.head(path))]
    found: list[DataYaml] = []
    failures = []
    for file in sorted(files, key=lambda path: (path.count("/"), *_precedence(path))):
        try:
            found += filter(None, [_read(tree, file)])
        except LabelFileError as error:
            if "data" in name_of(file).lower():
                raise
            failures.append(error)
    if failures and not found:
        raise failures[0]
    return found


def data_yaml_above(tree: FileTree) -> list[DataYaml]:
    """Find the `data.yaml` above a source that is part of a data set. Only its classes are used."""
    files = [path for path in tree.files_in("..") if path.lower().endswith("data.yaml")]
    return list(filter(None, [_read(tree, min(files, key=_precedence))])) if files else []


class DataYamls:
    """Combines the YAML files of a source, which may hold several data sets."""

    def __init__(self, tree: FileTree, found: list[DataYaml], images: Collection[str]) -> None:
        self.tree = tree
        alternatives = defaultdict(list)
        for settings in found:
            _resolve(tree, settings, images)
            if settings.names or settings.splits:
                alternatives[settings.folder].append(settings)
        self.used = [settings for each in alternatives.values() for settings in _choose(tree, each)]
        self._scopes: dict[DataYaml, str] = {}  # the folder in which each decides what is used
        self._by_image: dict[str, DataYaml] = {}
        for settings in self.used:
            above = (scope for other, scope in self._scopes.items() if other.folder != settings.folder)
            if settings.splits and not f"{settings.folder}/".startswith(tuple(above)):
                self._scopes[settings] = _scope(settings)
                self._by_image = dict.fromkeys(settings.splits, settings) | self._by_image
        self.splits = {image: settings.splits[image] for image, settings in self._by_image.items()}
        self._left_out: dict[str, str | None] = {}

    def naming(self, image: str) -> DataYaml | None:
        return self._by_image.get(image)

    def for_label_file(self, file: str, naming: DataYaml | None) -> DataYaml:
        """Return the YAML whose classes a label file uses: the nearest above it, or else the one that lists its
        image.
        """
        above = [each for each in self.used if each.names and each.folder and file.startswith(f"{each.folder}/")]
        if above and not (naming and naming.folder == above[-1].folder):
            return above[-1]
        general = [each for each in self.used if each.names and each.folder in ("", "..")]
        return naming or next(iter(general), self.used[0] if len(self.used) == 1 else DataYaml())

    def excluded_by(self, image: str) -> str | None:
        """Return the YAML file that governs an image's folder and omits the image, if there is one."""
        if image in self._by_image:
            return None
        if (folder := folder_of(image)) not in self._left_out:
            deciding = [each for each, scope in self._scopes.items() if image.startswith(scope) and each.folder != ".."]
            given = {split for each in deciding for split in each.splits.values()}
            lost = {split for each in deciding for split, _ in each.missing}
            # A folder called `test` is never trained on, and one called `train` stands in for a path that is wrong.
            stands_in = split_of(folder) in ({"val", "test"} | lost) - given
            kept = not deciding or stands_in or not UNLABELLED.isdisjoint(folder.lower().split("/"))
            self._left_out[folder] = None if kept else deciding[0].file
        return self._left_out[folder]

    def label_files(self) -> dict[str, str]:
        """Return the label file of each listed image, found where Ultralytics looks for it."""
        listings: dict[str, dict[str, str]] = {}
        pairs = {}
        for image in self._by_image:
            if (folder := folder_of(image)) not in listings:
                files = (file for each in _label_folders(folder)[::-1] for file in self.tree.files_in(each))
                listings[folder] = {stem_of(file): file for file in files if suffix_of(file) == ".txt"}
            if file := listings[folder].get(stem_of(image)):
                pairs[image] = file
        return pairs

    def report(self, notes: ReadNotes) -> None:
        for settings in self.used:
            self.tree.mark_used(settings.file, *settings.lists)
            if settings.folder != ".." and (settings in self._scopes or not settings.splits):
                notes.warnings += [
                    f"{settings.file} names {entry} for {split}, where there are no images."
                    for split, entry in settings.missing
                ]
        for file in self.tree.with_suffixes(".yaml", ".yml") if self.used else ():
            if all(file != settings.file for settings in self.used):
                notes.skip(self.tree.peek(file), f"the data is read as {self.used[0].file} describes it")


def _choose(tree: FileTree, alternatives: list[DataYaml]) -> list[DataYaml]:
    """Choose among one folder's files. Several are used only if they agree, or describe different images."""
    ranks = {each: (not each.names, not each.splits, _precedence(each.file)) for each in alternatives}
    chosen = [each for each in alternatives if ranks[each] == min(ranks.values())]
    for one, other in itertools.combinations(chosen, 2):
        shared = one.splits.keys() & other.splits.keys()
        renamed = one.names != other.names and (shared or not one.splits)
        if renamed or any(one.splits[image] != other.splits[image] for image in shared):
            raise LenscastError(
                f"{tree.absolute(one.file)} and {name_of(other.file)} describe the same images differently. "
                "Import the one that you mean, in place of its folder."
            )
    return chosen


def _scope(settings: DataYaml) -> str:
    """Return the folder that holds both the file and its images, with a trailing slash."""
    folders = {settings.folder, *filter(_is_inside_source, map(folder_of, settings.splits))}
    return f"{posixpath.commonpath(list(folders))}/".lstrip("/")


def _resolve(tree: FileTree, settings: DataYaml, images: Collection[str]) -> None:
    """Resolve the file's entries to images, among `images` or outside the source."""
    held = _images_by_folder(tree, images)
    exact = {entry: _match_exactly(tree, settings, entry, held) for _, entry in settings.entries}
    # An absolute path may be that of the original, of which the source is a copy.
    trusted = not images or any(exact.values())
    matches: dict[str, tuple[int, str]] = {}
    outside: dict[str, list[str]] = {}
    for entry, place in exact.items():
        relative = not _is_absolute(posixpath.join(settings.home, entry))
        if place is not None:
            matches[entry] = _EXACT, place
        elif (
            (trusted or relative)
            and settings.folder != ".."
            and (found := _images_outside_source(tree, settings, entry))
        ):
            outside[entry] = found
        elif match := _match_by_suffix(tree, settings, entry, held):
            matches[entry] = match
    best: dict[str, int] = defaultdict(int)
    for shared, place in matches.values():
        best[place] = max(best[place], shared)
    named = []
    for split, entry in settings.entries:
        found = outside.get(entry, [])
        if (match := matches.get(entry)) and match[0] == best[match[1]]:
            found = held[match[1]]
            if suffix_of(file := found[0]) == ".txt" and (found := listed_images(tree, file)):
                settings.lists.append(file)
        if found:
            named.append((len(found), SPLITS.index(split), found))
        else:
            settings.missing.append((split, entry))
    for _, number, found in sorted(named):  # `images/val` is held out of `images`
        for image in found:
            settings.splits.setdefault(image, SPLITS[number])


def _label_folders(folder: str) -> list[str]:
    """Return the folders that may hold the labels: the path with its last `images` as `labels`, and the folder
    itself.
    """
    before, found, after = f"/{folder}/".rpartition("/images/")
    return [f"{before}/labels/{after}"[1:-1], folder] if found else [folder]


def _precedence(path: str) -> tuple[bool, bool]:
    name = name_of(path).lower()
    return name not in ("data.yaml", "data.yml"), "data" not in name


def _read(tree: FileTree, file: str) -> DataYaml | None:
    content = read_yaml(tree.absolute(file))
    if not isinstance(content, dict) or not content.keys().isdisjoint(("backbone", "head")):
        return None
    try:
        names = content.get("names") or []
        numbered = names.items() if isinstance(names, dict) else enumerate(names if isinstance(names, list) else [])
        settings = DataYaml(file, dict(sorted((int(index), parse_class_name(name)) for index, name in numbered)))
        for key, value in content.items():
            if (split := exact_split(key)) and not isinstance(value, dict):
                entries = (
                    entry.strip().replace("\\", "/") for entry in (value if isinstance(value, list) else [value])
                )
                settings.entries += [(split, entry) for entry in entries if entry.lower() not in _EMPTY_VALUES]
        if not settings.names and not settings.entries:
            return None
        if pose := tuple(map(int, content.get("kpt_shape") or ())):
            count, size = settings.pose = pose
            if not 0 < count <= 10_000 or size not in (2, 3):
                raise ValueError("not a pose")
            given = content.get("kpt_names") or {}
            numbers = {name: index for index, name in settings.names.items()}
            for key, points in given.items() if isinstance(given, dict) else [("0", given)]:
                if len(points) == count:
                    index = int(key) if key.isdecimal() else numbers[parse_class_name(key)]
                    settings.point_names[index] = list(map(parse_class_name, points))
            if sorted(mirror := list(map(int, content.get("flip_idx") or ()))) == list(range(count)):
                settings.mirror = mirror
            with suppress(*MALFORMED):  # Ultralytics needs neither, so their form varies
                settings.sigmas = parse_sigmas(content)
            with suppress(*MALFORMED):
                settings.skeleton = parse_skeleton(content.get("skeleton"))
        settings.own_task = content.get(OWN_TASK, "").strip()
        settings.task, home = content.get("task", "").strip(), content.get("path", "").strip().replace("\\", "/")
        settings.home = "" if home.lower() in _EMPTY_VALUES else home
    except MALFORMED:
        raise LabelFileError(
            tree.absolute(file), "its names, splits or kpt_shape are not as YOLO writes them"
        ) from None
    return settings


def _images_by_folder(tree: FileTree, images: Iterable[str]) -> dict[str, list[str]]:
    """Index the images in and below each folder by the folder's normalised absolute path."""
    folders = defaultdict(list)
    for image in images:
        folders[folder_of(image)].append(image)
    held: dict[str, list[str]] = defaultdict(list)
    for folder, inside in folders.items():
        parts = folder.split("/") if folder else []
        for depth in range(parts.count("..") + (".." in parts), len(parts) + 1):
            held[_path_key(tree, "/".join(parts[:depth]))] += inside
    return held


def _path_key(tree: FileTree, path: str) -> str:
    return normalise_path(tree.absolute(path).replace(os.sep, "/"))


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or path[1:2] == ":"


def _candidates(tree: FileTree, settings: DataYaml, entry: str) -> Iterator[str]:
    """An entry starts from `path`, or else from the file's folder. If nothing is there, a leading `../` is dropped."""
    for home in dict.fromkeys((settings.home, "")):
        for written in dict.fromkeys((entry, entry.removeprefix("../"))):
            path = posixpath.join(settings.folder, home, written) if not _is_absolute(written) else written
            if not path.startswith("//"):  # a label file must not make Windows contact a server
                yield "" if (path := tree.relative(tree.absolute(path))) == "." else path


def _match_exactly(tree: FileTree, settings: DataYaml, entry: str, held: dict[str, list[str]]) -> str | None:
    for path in _candidates(tree, settings, entry):
        place = _path_key(tree, path)
        if place not in held and _is_inside_source(path) and _is_entry(path) and Path(tree.absolute(path)).is_file():
            held[place] = [path]
        if place in held:
            return place
    return None


def _is_entry(file: str) -> bool:
    return suffix_of(file) == ".txt" or suffix_of(file) in SUFFIXES


def _is_inside_source(path: str) -> bool:
    return not f"{path}/".startswith("../") and not _is_absolute(path)


def _images_outside_source(tree: FileTree, settings: DataYaml, entry: str) -> list[str]:
    """List an entry's images outside the source.

    The folder must have labels, so that a wrong path never scans a disk.
    """
    for path in _candidates(tree, settings, entry):
        place = Path(tree.absolute(path))
        if _is_inside_source(path) or not os.access(place, os.R_OK):
            continue
        if place.is_file() and _is_entry(path):
            return listed_images(tree, path) if suffix_of(path) == ".txt" else [path]
        match = _label_folders(path)[0]
        labels = Path(tree.absolute(match if match != path else f"{path}/labels"))
        if labels.is_dir() or any(place.glob("*.txt")):
            return [f"{path}/{image}" for image in FileTree(place, None, tree.progress).images]
    return []


def _match_by_suffix(
    tree: FileTree, settings: DataYaml, entry: str, held: dict[str, list[str]]
) -> tuple[int, str] | None:
    """Match another computer's path by its end. Return the number of matching parts and the only best match."""
    written = normalise_path(posixpath.normpath(posixpath.join(settings.home, entry))).split("/")[::-1]
    if suffix_of(entry) in SUFFIXES:
        if not (file := image_resolver(tree).find([entry], settings.file)[0]):
            return None
        held[_path_key(tree, file)] = [file]
        return 1, _path_key(tree, file)
    if suffix_of(entry) == ".txt":
        held |= {
            _path_key(tree, path): [path]
            for path in tree.with_suffixes(".txt")
            if normalise_path(name_of(path)) == written[0]
        }
    start = _path_key(tree, settings.folder)
    ranks = {}
    for place in held:
        shared = common_prefix_length(written, place.split("/")[::-1])
        # `images` alone says nothing, unless that is all of the way from the file to the folder.
        if shared and (parallel_key("/".join(written[:shared])) or shared >= place.count("/") - start.count("/")):
            ranks[place] = shared, place.startswith(f"{start}/")
    best = max(ranks.values(), default=(0, False))
    places = [place for place, rank in ranks.items() if rank == best]
    return (best[0], places[0]) if len(places) == 1 else None
