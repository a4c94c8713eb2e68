"""Joins COCO files that describe the same images: one for each class, or keypoints beside instances."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from lenscast.datasets.formats.coco.files import KINDS, CocoFile, ImageAnnotations
from lenscast.datasets.parsing.merging import FileEntries
from lenscast.labels.records import Shape


def _separate(
    parts: list[FileEntries[ImageAnnotations]], adds: Callable[[str, CocoFile], bool]
) -> tuple[list[FileEntries[ImageAnnotations]], dict[str, list[ImageAnnotations]]]:
    """Take out the labels that only add to an image of another file, and return them by image."""
    kept, additions = [], defaultdict(list)
    for each in parts:
        rows = []
        for name, image, labels in zip(each.names, each.images, each.labels, strict=True):
            if image and adds(image, labels[0]):
                additions[image].append(labels)
            else:
                rows.append((name, image, labels))
        names, paths, own = zip(*rows, strict=True) if rows else ((), (), ())
        kept.append(replace(each, names=names, images=paths, labels=own))
    return kept, additions


def separate_extra_classes(
    parts: list[FileEntries[ImageAnnotations]],
) -> tuple[list[FileEntries[ImageAnnotations]], dict[str, list[ImageAnnotations]]]:
    """Where each class was labelled in a file of its own, an image gets the objects of all the files."""
    labelled: dict[str, list[CocoFile]] = defaultdict(list)

    def adds(image: str, document: CocoFile) -> bool:
        others = labelled[image]
        if not all(other.kind == document.kind and other.used.isdisjoint(document.used) for other in others):
            return False
        others.append(document)
        return len(others) > 1 and all(other.used for other in others)

    return _separate(parts, adds)


def separate_keypoints(
    parts: list[FileEntries[ImageAnnotations]],
) -> tuple[list[FileEntries[ImageAnnotations]], dict[str, list[ImageAnnotations]]]:
    """COCO keeps keypoints in a second file, which repeats some objects of the instances file."""
    if all(each.rank != KINDS.index("keypoints") for each in parts):
        return parts, {}
    labelled = {image for each in parts if each.rank == KINDS.index("instances") for image in each.images}
    return _separate(parts, lambda image, document: document.kind == "keypoints" and image in labelled)


def join_keypoints(objects: list[tuple[str, Shape]], poses: Iterable[tuple[str, Shape]]) -> int:
    """Give each pose to the object of its class with the same box, or else the same id. Return how many have none."""
    by_box, by_id = defaultdict(list), dict(objects)
    for _, shape in objects:
        by_box[shape.label, *map(round, shape.box)].append(shape)
    lost = 0
    for key, pose in poses:
        if not pose.points:
            continue
        owners = by_box[pose.label, *map(round, pose.box)]
        # Two files may number their annotations independently, so an id counts only where the boxes agree.
        if (match := by_id.get(key)) and match.label == pose.label and _contains_centre(match.box, pose.box):
            owners = [*owners, match]
        if owner := next((shape for shape in owners if not shape.points), None):
            owner.points = pose.points
        elif not owners and any(seen for *_, seen in pose.points):
            lost += 1
    return lost


def _contains_centre(box: list[float], other: list[float]) -> bool:
    return box[0] <= (other[0] + other[2]) / 2 <= box[2] and box[1] <= (other[1] + other[3]) / 2 <= box[3]
