"""An object's outline from clicks or a box, by SAM 2.1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from lenscast.backbones import sam
from lenscast.backbones.download import download
from lenscast.core.errors import LenscastError
from lenscast.core.image_pages import require_single_page
from lenscast.core.images import ImageSource, read_image, resize
from lenscast.core.progress import Progress, silent
from lenscast.labels.outlines import Click, Outline, Prompt, Region, patch_from, region_around, without_specks
from lenscast.models.device import autocast, pick_device, pick_precision

SOURCE = "facebook/sam2.1-hiera-tiny"
_MAX_POINTS = 256
_MAX_CACHED = 12  # answers of the decoder for one region, of 1 MB each
_MAX_REPLAYED = 8  # clicks; more that come at once are not ambiguous, and are decoded together
_SMALL = 1 / 16  # of the image's longer side, which is four cells of the embedding
_MAX_GROWTH = 10  # times the area of its part, up to which a mask counts as the whole object
_CONTEXT = 3  # around a small object, in times its size


def outline(
    image: ImageSource,
    *,
    points: ArrayLike | None = None,
    box: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
) -> NDArray[np.bool_]:
    """Give the mask of one object, as large as the upright image.

    `points` are (x, y) on the object, `exclude` are (x, y) that are not on it, and `box` is left, top, right and bottom
    around it. An object that is small for its image is outlined in a crop around it.
    """
    require_single_page(image)
    pixels = read_image(image)
    height, width = pixels.shape[:2]
    prompt, outliner = _checked_prompt(points, box, exclude, width, height), _shared_outliner()
    spots, whole, found = prompt.points(), (0, 0, width, height), None
    if not prompt.box:
        found = outliner.outline(outliner.embed(pixels, whole), prompt).patch
        spots += [found.box[:2], found.box[2:]] if found.inside.size else []
    is_small = np.ptp(spots, axis=0).max() < _SMALL * max(width, height)
    region = region_around(spots, _CONTEXT, width, height) if is_small else whole
    if found is None or region != whole:
        found = outliner.outline(outliner.embed(pixels, region), prompt).patch
    mask = np.zeros((height, width), bool)
    found.of(mask)[:] = found.inside
    return mask


@dataclass(eq=False)
class EmbeddedRegion:
    region: Region
    embedding: sam.Embedding
    decoded: dict[Prompt, tuple[Tensor, Tensor]] = field(default_factory=dict)  # the latest logits and scores


class Outliner:
    """Embedding a region takes seconds on a CPU. Each outline in it then takes a fraction of one."""

    def __init__(self, progress: Progress = silent) -> None:
        self.device = pick_device()
        self._network = sam.Sam.load(download(SOURCE, progress)).to(self.device)

    @torch.inference_mode()
    def embed(self, image: NDArray[np.uint8], region: Region, progress: Progress = silent) -> EmbeddedRegion:
        """`progress` is called often, so it can pause or cancel the work promptly."""
        left, top, right, bottom = region
        if right > image.shape[1] or bottom > image.shape[0]:
            raise LenscastError("The image's file has changed its size. Import it again.")
        pixels = torch.tensor(np.ascontiguousarray(resize(image[top:bottom, left:right], sam.SIDE, sam.SIDE)))
        with autocast(self.device, pick_precision(self.device)):
            report = partial(progress, "Preparing this image")
            return EmbeddedRegion(region, self._network.embed(pixels.to(self.device), report))

    @torch.inference_mode()
    def outline(self, embedded: EmbeddedRegion, prompt: Prompt) -> Outline:
        logits, size = self._choose(embedded, prompt)
        cleaned = without_specks(logits.cpu().numpy(), _cells(prompt, embedded.region))
        return Outline(patch_from(cleaned, embedded.region), size)

    def _choose(self, embedded: EmbeddedRegion, prompt: Prompt) -> tuple[Tensor, int | None]:
        """The logits of the best mask; and for a first click or box, which is ambiguous, its rank by size."""
        logits, scores = self._decode(embedded, prompt)
        merits = _merits(logits, scores, _cells(prompt, embedded.region))
        if prompt.steps > 1:
            return logits[merits.argmax()], None
        by_size = (1 + (logits[1:] > 0).sum((1, 2)).argsort()).tolist()
        size = int(merits[by_size].argmax()) if prompt.size is None else prompt.size
        return logits[by_size[size]], size

    def _decode(self, embedded: EmbeddedRegion, prompt: Prompt) -> tuple[Tensor, Tensor]:
        """Each click refines the answer to the prompt before it, as in SAM's training."""
        key = prompt if prompt.steps > 1 else replace(prompt, size=None)
        if key not in embedded.decoded:
            before, previous = replace(prompt, clicks=prompt.clicks[:-1]), None
            if 1 < prompt.steps <= _MAX_REPLAYED or (prompt.steps > 1 and before in embedded.decoded):
                previous = self._choose(embedded, before)[0]
            points = torch.tensor(_fractions(prompt.points(), embedded.region), device=self.device)
            kinds = [sam.TOP_LEFT, sam.BOTTOM_RIGHT] if prompt.box else []
            kinds += [sam.OBJECT if click.on_object else sam.BACKGROUND for click in prompt.clicks]
            answer = self._network(embedded.embedding, points, torch.tensor(kinds, device=self.device), previous)
            embedded.decoded = dict([*embedded.decoded.items(), (key, answer)][-_MAX_CACHED:])
        return embedded.decoded[key]


_shared_outliner = cache(Outliner)


def _merits(logits: Tensor, scores: Tensor, clicks: list[tuple[int, int, bool]]) -> Tensor:
    """Rate each mask. By its predicted IoU alone, a shirt would beat the person who wears it."""
    tight, areas, loose = ((logits > level).sum((1, 2)).clamp(min=1) for level in (1, 0, -1))
    confidences = scores * tight / loose  # lower where the edge is blurred
    # A whole object is favoured over its part, but not the surface over the speck that is on it.
    growth = (areas / areas[1 + confidences[1:].argmax()]).log()
    merits = confidences + 0.1 * growth * (growth < math.log(_MAX_GROWTH))
    for x, y, on_object in clicks:
        merits -= ((logits[:, y, x] > 0) != on_object).float()
    return merits


def _cells(prompt: Prompt, region: Region) -> list[tuple[int, int, bool]]:
    """The clicks, as columns and rows of the logits."""
    cells = (_fractions([click[:2] for click in prompt.clicks], region) * sam.MASK_SIDE).clip(0, sam.MASK_SIDE - 1)
    return [(int(x), int(y), click.on_object) for (x, y), click in zip(cells, prompt.clicks, strict=True)]


def _fractions(points: Sequence[tuple[float, float]], region: Region) -> NDArray[np.float32]:
    start, end = np.reshape(region, (2, 2))
    return ((np.reshape(points, (-1, 2)) - start) / (end - start)).astype(np.float32)


def _checked_prompt(
    points: ArrayLike | None, box: ArrayLike | None, exclude: ArrayLike | None, width: int, height: int
) -> Prompt:
    clicks = []
    for name, given in (("points", points), ("exclude", exclude)):
        for x, y in _rows(given, 2, f"`{name}` should be pairs of numbers, such as [(120, 45)]."):
            if not (0 <= x <= width and 0 <= y <= height):
                raise LenscastError(f"The point ({x:g}, {y:g}) is outside the image of {width} × {height} pixels.")
            clicks.append(Click(x, y, name == "points"))
    if len(clicks) > _MAX_POINTS:
        raise LenscastError(f"An outline takes at most {_MAX_POINTS} points, and a few are usually enough.")
    boxes = _rows(box, 4, problem := "`box` should be four numbers: left, top, right and bottom.")
    if len(boxes) > 1:
        raise LenscastError(problem)
    if not boxes:
        if not any(click.on_object for click in clicks):
            raise LenscastError("Say which object to outline: give `points` on it, or a `box` around it.")
        return Prompt(clicks=tuple(clicks))
    left, top, right, bottom = np.clip(boxes[0], 0, (width, height) * 2).tolist()
    if left >= right or top >= bottom:
        raise LenscastError(f"The box {boxes[0]} has no area in the image of {width} × {height} pixels. {problem}")
    return Prompt((left, top, right, bottom), tuple(clicks))


def _rows(given: ArrayLike | None, length: int, problem: str) -> list[list[float]]:
    try:
        numbers = np.atleast_2d(np.asarray([] if given is None else given, float))
    except (TypeError, ValueError):
        raise LenscastError(problem) from None
    if numbers.size and (numbers.shape[1:] != (length,) or not np.isfinite(numbers).all()):
        raise LenscastError(problem)
    return numbers.tolist() if numbers.size else []
