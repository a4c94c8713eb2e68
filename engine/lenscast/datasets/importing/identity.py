"""Recognises an image that was re-encoded, resized or rotated, and transforms its labels with it."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from lenscast.core import images, storage
from lenscast.core.fingerprints import orientation_distances, same_tint
from lenscast.labels import masks, rle
from lenscast.labels.records import Mask, Record, Shape
from lenscast.project.index.parked import Appearance

Size = tuple[int, int]  # width and height

DIGEST_BYTES = 16
_SIDE = 8
_RETOUCHED = 0.15  # the greatest distance between the fingerprints of an image and of its retouched copy


def file_digest(path: str) -> bytes | None:
    """The start of a file's SHA-256, or None if it cannot be read."""
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()[:DIGEST_BYTES]
    except OSError:
        return None


def thumbnail(image: NDArray[np.uint8]) -> bytes:
    """An RGB image as 8 × 8 grey values. They hold its brightness, which its fingerprint ignores."""
    return cv2.cvtColor(cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2GRAY).tobytes()


@dataclass(frozen=True, slots=True)
class ImageTransform:
    """A rotation or flip, given as an EXIF orientation, followed by a resize."""

    before: Size
    after: Size
    orientation: int = 1

    def __bool__(self) -> bool:
        return self.before != self.after or self.orientation > 1

    def annotation(self, annotation: str | None, project: Path) -> str | None:
        record = Record.labelled(None, annotation)
        record.shapes = record.shapes and [self.shape(shape) for shape in record.shapes]
        record.mask = record.mask and self._mask(record.mask, project)
        return record.annotation()

    def points(self, flat: list[float]) -> list[float]:
        """Transform a list of x1, y1, x2, y2, ..."""
        points = np.reshape(flat, (-1, 2)) / self.before
        points = points[:, ::-1] if self.orientation > 4 else points
        flipped = [self.orientation in (2, 3, 6, 7), self.orientation in (3, 4, 7, 8)]
        return (np.where(flipped, 1 - points, points) * self.after).round(3).ravel().tolist()

    def _pixels(self, values: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return masks.resize_mask(images.apply_orientation(values, self.orientation), *self.after)

    def shape(self, shape: Shape) -> Shape:
        box = np.sort(np.reshape(self.points(shape.box), (2, 2)), axis=0).ravel().tolist()
        shape = replace(shape, box=box, polygons=shape.polygons and [self.points(line) for line in shape.polygons])
        shape.points = shape.points and [[*(self.points(at) if seen else at), seen] for *at, seen in shape.points]
        if shape.rle and sum(shape.rle) == self.before[0] * self.before[1]:
            shape.rle = rle.encode(self._pixels(rle.decode(shape.rle, *self.before).view(np.uint8)) > 0)
        return shape

    def _mask(self, mask: Mask, project: Path) -> Mask:
        """A painted mask is only rotated, since every mask is resized as it is read."""
        scale = self.after[0] * self.after[1] / (self.before[0] * self.before[1])
        mask = replace(mask, areas=mask.areas and {name: max(1, round(n * scale)) for name, n in mask.areas.items()})
        if mask.painted and self.orientation > 1 and (project / mask.path).is_file():
            values = masks.stored_values(str(project / mask.path), mask.reading == "colours")
            mask.path = save_painted(project, images.apply_orientation(values, self.orientation))
        return mask


def save_painted(project: Path, mask: NDArray[np.uint8]) -> str:
    """Returns its path in the project. It is named by its content and never overwritten, so undo finds the old one."""
    data = cv2.imencode(".png", mask[..., ::-1] if mask.ndim == 3 else mask)[1].tobytes()
    path = f"masks/{hashlib.sha256(data).hexdigest()[:32]}.png"
    (project / "masks").mkdir(exist_ok=True)
    storage.write_bytes(project / path, data)
    return path


def compare(old: Appearance, new: Appearance) -> tuple[float, ImageTransform]:
    """The least distance between two images, and the transform that gives it. Up to 1, they are the same image."""
    before, after = (old.width, old.height), (new.width, new.height)
    # Resampling and JPEG's blocks change a small picture more than a large one. Resizing or turning also shifts
    # what is decoded by a fraction of a pixel, which shows at the edges in it.
    coarse = (2 if before in (after, after[::-1]) else 4) / min(*before, *after)
    shifted = np.array([before != after, *[True] * 7])
    tolerances = np.minimum(0.03 + 0.05 * shifted + 4 * coarse, 0.5)
    distances = orientation_distances(old.fingerprint, new.fingerprint) / tolerances
    if old.thumbnail and new.thumbnail:
        greys = np.frombuffer(new.thumbnail, np.uint8).reshape(_SIDE, _SIDE)
        edges = cv2.morphologyEx(greys, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).ravel()
        errors = np.abs(oriented_thumbnails(old) - greys.ravel()) / (4 + 150 * coarse + 0.12 * np.outer(shifted, edges))
        blank = max(old.thumbnail) - min(old.thumbnail) <= 1  # its pattern is only noise
        distances = np.maximum(distances * (not blank), errors.max(axis=1))
    same_shape = abs(before[0] * after[1] - before[1] * after[0]) <= max(*before, *after)
    best = int(distances.argmin())
    if distances[0] <= min(1, distances[best] + 0.1) and (same_shape or best < 4):  # a symmetric picture
        best = 0
    distance = float(distances[best]) if same_tint(old.fingerprint, new.fingerprint) else np.inf
    return distance, ImageTransform(before, after, best + 1)


def oriented_thumbnails(image: Appearance) -> NDArray[np.float32]:
    """The thumbnail in each EXIF orientation, with the shape (8, 64)."""
    greys = np.frombuffer(image.thumbnail or bytes(_SIDE**2), np.uint8).reshape(_SIDE, _SIDE)
    return np.array([images.apply_orientation(greys, orientation).ravel() for orientation in range(1, 9)], np.float32)


def boxes_outdated(earlier: str | None, now: str | None, old: Appearance, new: Appearance) -> bool:
    """Whether a source still gives the boxes of an image that was cropped or replaced. Retouching leaves them valid."""
    resize = ImageTransform((old.width, old.height), (new.width, new.height))
    if orientation_distances(old.fingerprint, new.fingerprint)[0] <= _RETOUCHED:
        return bool(resize) and boxes_unchanged(earlier, now, resize)
    return any(boxes_unchanged(then, now, resize) for then in (earlier, resize.annotation(earlier, Path())))


def boxes_unchanged(earlier: str | None, now: str | None, transform: ImageTransform) -> bool:
    """Whether a source gives the same boxes as before the transform, either in pixels or as fractions of the size."""
    old, new = (Record.labelled(None, annotation).shapes for annotation in (earlier, now))
    if not old or new is None:
        return False
    boxes, found = (np.reshape([shape.box for shape in shapes], (-1, 4)) for shapes in (old, new))
    clipped = boxes.clip(0, transform.after * 2)
    candidates = [boxes, clipped[(clipped[:, 2:] > clipped[:, :2]).all(axis=1)]]
    if transform.orientation > 1:
        candidates.append(boxes / (transform.before * 2) * (transform.after * 2))
    return any(candidate.shape == found.shape and np.allclose(candidate, found, atol=0.02) for candidate in candidates)
