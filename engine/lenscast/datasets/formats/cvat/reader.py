"""CVAT's XML: an `image` element with the shapes and tags of each image, or a `track` for each object of a video."""

import html
import itertools
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from xml.etree.ElementTree import Element

from lenscast.core.file_tree import FileTree
from lenscast.core.filenames import folder_of, name_of, natural_key, stem_of, suffix_of
from lenscast.core.video import is_video
from lenscast.datasets.formats.cvat.shapes import SHAPE_TAGS, is_set, parse_region
from lenscast.datasets.parsing.coordinates import Size
from lenscast.datasets.parsing.documents import MALFORMED, LabelFileError, parse_class_name, parse_coordinates, read_xml
from lenscast.datasets.parsing.folder_names import split_of
from lenscast.datasets.parsing.frames import numbered_frames
from lenscast.datasets.parsing.keypoints import KeypointSchema
from lenscast.datasets.parsing.merging import FileEntries, resolve_entries
from lenscast.datasets.parsing.reading import FormatCandidate, ReadNotes, ReadOptions
from lenscast.datasets.parsing.regions import Annotation, Export, Parts, export_candidates, used_labels

OWN_META = "lenscast"  # the element of `meta` with what CVAT has no place for

_SIGNATURE = re.compile(r"<annotations(\s[^>]*)?>\s*(<!--.*?-->\s*)*<(version|meta|image|track)\b", re.DOTALL)
_FRAME = re.compile(r"frame_(\d{6,9})(\.\w+)?", re.IGNORECASE)
_SVG_ELEMENT = re.compile(r"<(line|circle)\s([^<>]*)")
_SVG_ATTRIBUTE = re.compile(r"data-([\w-]+)=\"([^\"]*)\"")
_EXPORT_AS_IMAGES = "Export it as 'CVAT for images'"


@dataclass(slots=True)
class _Entry:
    name: str
    subset: str
    annotation: Annotation | None


def detect(tree: FileTree, choices: ReadOptions) -> Iterator[FormatCandidate]:
    files = tree.matching(lambda path: suffix_of(path) == ".xml" and _SIGNATURE.search(tree.head(path)))
    export, videos, labels = Export([]), {}, list[Element]()
    for file in files:
        tree.progress(f"Reading {name_of(file)}", 0, 0)
        root = read_xml(tree.peek(file))
        labels += (own := root.findall("meta/*/labels/label"))
        export.task = export.task or root.findtext(f"meta/{OWN_META}/task")
        _add_skeletons(root, own, export.keypoints)
        parts = _parts(tree, file, [*_images(tree, root), *_tracked_frames(tree, file, root)])
        if video := _video_of(tree, file, root, parts):
            videos[file] = video
        export.parts += parts
    if not any(part.names for part in export.parts):
        return
    export.unpack = partial(_with_frames, tree, export.parts, videos) if videos else None
    _add_labels(labels, export)
    yield from export_candidates("cvat", tree, export)


def _add_labels(labels: list[Element], export: Export) -> None:
    """A label of no stated type is a class of objects or a tag, according to its use."""
    objects, tags = used_labels(export.annotations())
    others = {region.shape.label for each in export.annotations() for region in each.regions}
    for label in labels:
        with suppress(ValueError):
            name, kind = parse_class_name(label.findtext("name")), label.findtext("type") or "any"
            unused = name not in others and name not in tags and not label.findtext("parent")
            if name in objects or (unused and kind not in ("tag", "points", "polyline", "cuboid", "skeleton")):
                export.classes.append(name)
            if name in tags or (unused and kind in ("tag", "any")):
                export.tags.append(name)


def _add_skeletons(root: Element, labels: list[Element], keypoints: KeypointSchema) -> None:
    """A skeleton's points are the labels that name it as their parent. Its bones are the lines of a drawing."""
    children = defaultdict(list)
    for label in labels:
        with suppress(ValueError):
            children[label.findtext("parent")].append(parse_class_name(label.findtext("name")))
    for label in labels:
        if label.findtext("name") and (names := list(dict.fromkeys(children[label.findtext("name")]))):
            keypoints.add(names)
            with suppress(*MALFORMED):
                keypoints.add(names, list(_bones(label.findtext("svg") or "", names)))
            with suppress(*MALFORMED):
                mirror, sigmas = (
                    (root.findtext(f"meta/{OWN_META}/{key}") or "").split() for key in ("mirror", "sigmas")
                )
                keypoints.add(names, (), list(map(int, mirror)), parse_coordinates(sigmas))


def _bones(svg: str, names: list[str]) -> Iterator[list[int]]:
    found = [(tag, dict(_SVG_ATTRIBUTE.findall(rest))) for tag, rest in _SVG_ELEMENT.findall(svg)]
    nodes = {
        given["node-id"]: names.index(parse_class_name(html.unescape(given["label-name"])))
        if "label-name" in given
        else int(given["element-id"]) - 1
        for tag, given in found
        if tag == "circle"
    }
    yield from ([nodes[given["node-from"]], nodes[given["node-to"]]] for tag, given in found if tag == "line")


def _size(width: str | None, height: str | None) -> Size | None:
    with suppress(*MALFORMED):
        sides = parse_coordinates([width, height])
        return (sides[0], sides[1]) if min(sides) > 0 else None
    return None


def _add_region(annotation: Annotation, element: Element, owner: Element, nodes: Iterable[Element] = ()) -> None:
    try:
        annotation.regions += filter(None, [parse_region(element, owner, annotation.size, nodes)])
    except MALFORMED:
        annotation.problem = f"a {element.tag} has no label, or is not as CVAT writes it"


def _images(tree: FileTree, root: Element) -> Iterator[_Entry]:
    """Few of a video's frames may have been labelled, so one without shapes is not taken to be empty."""
    subset, elements = (
        root.findtext("meta/task/subset") or root.findtext("meta/job/subset") or "",
        root.findall("image"),
    )
    skipped = {name.text for name in root.findall(f"meta/{OWN_META}/unlabelled")}
    for done, image in enumerate(elements):
        tree.progress("Reading annotations", done, len(elements))
        name, annotation = image.get("name", ""), Annotation(_size(image.get("width"), image.get("height")))
        for element in image:
            if element.tag == "tag":
                try:
                    annotation.tags.append(parse_class_name(element.get("label")))
                except ValueError:
                    annotation.problem = "a tag has no label"
            elif element.tag in SHAPE_TAGS and not is_set(element, "outside"):
                _add_region(annotation, element, element)
        of_video = (frame := _FRAME.fullmatch(name)) and not frame[2]
        labelled = name not in skipped and (len(image) or not of_video)
        yield _Entry(name, image.get("subset", subset), annotation if labelled else None)


def _tracked_frames(tree: FileTree, file: str, root: Element) -> Iterator[_Entry]:
    """CVAT writes each track's shape for every frame, and a last one that is `outside`."""
    if not (tracks := root.findall("track")):
        return
    if len({track.get("task_id") for track in tracks}) > 1 or len(root.findall("meta/project/tasks/task")) > 1:
        reason = f"it numbers the frames of several videos together. {_EXPORT_AS_IMAGES}, or each task by itself"
        raise LabelFileError(tree.peek(file), reason)
    size = _size(root.findtext("meta//original_size/width"), root.findtext("meta//original_size/height"))
    frames: defaultdict[int, Annotation] = defaultdict(partial(Annotation, size))
    gaps = []
    for done, track in enumerate(tracks):
        tree.progress("Reading annotations", done, len(tracks))
        try:
            shapes = sorted(((int(each.attrib["frame"]), each) for each in track if each.tag in SHAPE_TAGS), key=_first)
            nodes = _nodes_by_frame(track)
        except MALFORMED:
            raise LabelFileError(tree.peek(file), f"a shape of track {track.get('id')} has no frame number") from None
        shown = [(frame, each) for frame, each in shapes if not _is_outside(each)]
        for frame, element in shown:
            _add_region(frames[frame], element, track, nodes.get(frame, ()))
        gaps += [(start, end) for (start, each), (end, _) in itertools.pairwise(shapes) if not _is_outside(each)]
    numbers = sorted(frames)
    for start, end in gaps:  # a file from another tool may hold only the keyframes
        for frame in numbers[bisect_right(numbers, start) : bisect_left(numbers, end)]:
            frames[frame].problem = "a track passes through this frame, and has no shape for it"
    names, subset = _frame_names(tree, file, root), tracks[0].get("subset") or root.findtext("meta/task/subset") or ""
    for frame in sorted({*frames, *names}):
        yield _Entry(names.get(frame, f"frame_{frame:06}"), subset, frames.get(frame))


def _first(pair: tuple[int, Element]) -> int:
    return pair[0]


def _is_outside(element: Element) -> bool:
    return is_set(element, "outside") or (bool(nodes := element.findall("points")) and all(map(_is_outside, nodes)))


def _nodes_by_frame(track: Element) -> dict[int, list[Element]]:
    """Earlier versions of CVAT give each point of a skeleton a track of its own, inside the skeleton's."""
    nodes = defaultdict(list)
    for own in track.findall("track"):
        for node in own.findall("points"):
            node.set("label", own.get("label", ""))
            nodes[int(node.attrib["frame"])].append(node)
    return nodes


def _frame_names(tree: FileTree, file: str, root: Element) -> dict[int, str]:
    """Return the names of the frames that came with the file. A task of images has numbered them in their order."""
    images = [path for path in tree.whole.images if path.startswith(f"{folder_of(file)}/".lstrip("/"))]
    numbered = {int(found[1]): stem_of(path) for path in images if (found := _FRAME.fullmatch(name_of(path)))}
    if numbered or not images or root.findtext("meta/*/mode") != "annotation":
        return numbered
    whole = root.findtext("meta/*/size") == str(len(images)) and root.findtext("meta/*/start_frame") in ("0", None)
    if not whole or images != sorted(images, key=natural_key):
        raise LabelFileError(tree.peek(file), f"it numbers its images, and does not name them. {_EXPORT_AS_IMAGES}")
    return {number: path.removeprefix(f"{folder_of(file)}/") for number, path in enumerate(images)}


def _parts(tree: FileTree, file: str, entries: list[_Entry]) -> Parts:
    """A project's images lie in a folder for each subset, and subsets may reuse names."""
    folders = set(map(name_of, map(folder_of, tree.whole.images))) if entries else set()
    several = len({entry.subset for entry in entries}) > 1
    names = [
        f"{each.subset}/{each.name}" if each.subset and (several or each.subset in folders) else each.name
        for each in entries
    ]
    found = resolve_entries(tree, file, names, [entry.annotation for entry in entries])
    rows = defaultdict(list)
    for entry, image in zip(entries, found.images, strict=True):
        rows[split_of(entry.subset) or found.split].append((entry.name, image, entry.annotation))
    return [
        FileEntries(file, [row[0] for row in own], [row[1] for row in own], [row[2] for row in own], split=split)
        for split, own in rows.items()
    ]


def _video_of(tree: FileTree, file: str, root: Element, parts: Parts) -> str | None:
    """Find the video beside a file that came without its frames."""
    if len(parts) != 1 or any(parts[0].images) or not all(map(_FRAME.fullmatch, parts[0].names)):
        return None
    beside = list(filter(is_video, tree.files_in(folder_of(file))))
    names = {(root.findtext(key) or "").lower() for key in ("meta//source", "meta/task/name")}
    named = [
        path for path in (*beside, *tree.videos) if not names.isdisjoint((name_of(path).lower(), stem_of(path).lower()))
    ]
    only = beside if len(beside) == 1 else tree.videos if len(tree.videos) == 1 else []
    return next(iter(named or ([] if root.findtext("meta//source") else only)), None)


def _with_frames(tree: FileTree, parts: Parts, videos: dict[str, str], notes: ReadNotes) -> Parts:
    """Unpack the labelled frames of each video into the project."""
    unpacked = []
    for part in parts:
        if part.file not in videos:
            unpacked.append(part)
            continue
        labelled = {
            int(name[6:].partition(".")[0]): each for name, each in zip(part.names, part.labels, strict=True) if each
        }
        paths = numbered_frames(tree.absolute(videos[part.file]), labelled, notes, tree.progress)
        images = [tree.relative(paths[number]) if number in paths else None for number in labelled]
        names = [f"frame {number}" for number in labelled]
        unpacked.append(replace(part, names=names, images=images, labels=list(labelled.values())))
    return unpacked
