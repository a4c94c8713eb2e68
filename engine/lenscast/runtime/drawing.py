"""Draws an answer, or an evaluation's marks, on an image."""

import colorsys
import textwrap
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFont

from lenscast.runtime.decoders.answers import instances_in
from lenscast.runtime.decoders.multi_label import label_of
from lenscast.runtime.decoders.verdict import Verdict
from lenscast.runtime.metrics.evaluation import Mark, Outcome
from lenscast.runtime.metrics.marks import VERDICT_COLOURS, above_threshold, instance_mark

Colour = tuple[int, ...]
Skeleton = Sequence[Sequence[int]]  # pairs of keypoints that are drawn joined

_DARK = 20, 24, 31
_VERDICT_BACKGROUNDS = {"pass": (22, 101, 52), "review": (146, 84, 0), "fail": (153, 27, 27)}
_MIN_WIDTH, _MIN_SIDE = 240, 480  # a smaller image is enlarged, so that text on it can be read
_MASK_OPACITY = 0.35
_HEAT_COLOURS = (255, 230, 70, 0), (255, 214, 40, 85), (255, 128, 20, 110), (245, 20, 45, 125)
_LUMA = 0.299, 0.587, 0.114
_MAX_LABELLED = 60  # marks; more labels would hide the image
_MAX_LINES = 3  # of a caption
_FONTS = "DejaVuSans.ttf", "segoeui.ttf", "Arial Unicode.ttf"  # of Linux, Windows and macOS; Pillow's own lacks accents


def draw_answer(
    image: NDArray[np.uint8], answer: dict[str, Any], classes: Sequence[str] = (), skeleton: Skeleton = ()
) -> Image.Image:
    """Draws the answer's mask or heat map and its instances, above a caption with its verdict, or its label and text.

    A mask or a heat map is an array, or the path of one. `classes` gives the colours their order.
    """
    names = list(answer.get("areas", classes))
    if "mask" in answer:
        image = _overlay_mask(image, answer, names)
    canvas = Image.fromarray(image)
    if "heat" in answer:
        scores = read_map(answer["heat"])
        heat = Image.fromarray(heat_colours(scores.astype(np.float32) / 255, _threshold_of(scores, answer)))
        canvas.paste(heat, mask=heat)
    if instances := instances_in(answer):
        zoom = max(1, _MIN_SIDE // max(canvas.size))
        canvas = canvas.resize((zoom * canvas.width, zoom * canvas.height)) if zoom > 1 else canvas
        colours = [_colour(instance.label or "", names) for instance in instances]
        marks = list(map(instance_mark, instances))
        for row, item in enumerate(answer.get("objects", ())):  # they are listed first
            if item.get("polygons"):
                _tint(canvas, item["polygons"], colours[row], zoom)
        _draw_marks(canvas, marks, colours, zoom, len(instances) <= _MAX_LABELLED, skeleton)
    caption, background = _caption(answer)
    return _add_caption(canvas, caption, background) if caption else canvas


def _caption(answer: dict[str, Any]) -> tuple[str, Colour]:
    """A verdict stands without the class and its score, which would read as in 'Pass bad 51%'."""
    if answer.get("passes") is not None:
        verdict = Verdict.from_dict(answer)
        read = f"  {answer['text']}" if answer.get("text") else ""
        return verdict.text + read, _VERDICT_BACKGROUNDS[verdict.result]
    words = [str(word) for word in (label_of(answer), answer.get("text")) if word is not None]
    if words and answer.get("score") is not None:
        words.append(f"{answer['score']:.0%}")
    if answer.get("unfamiliar"):
        return "  ".join(["Unfamiliar", *words]), _VERDICT_BACKGROUNDS["review"]
    return "  ".join(words), _DARK


def draw_outcome(
    canvas: Image.Image, zoom: float, outcome: Outcome, threshold: float | None, skeleton: Skeleton = ()
) -> None:
    """Draws predictions and missed labels in the colours of their verdicts. `zoom` scales the marks."""
    marks = [mark for mark in outcome.labelled if mark.verdict != "right"] + above_threshold(outcome.found, threshold)
    marks.sort(key=lambda mark: mark.verdict != "right")  # errors lie on top
    colours = [ImageColor.getrgb(VERDICT_COLOURS[mark.verdict]) for mark in marks]
    _draw_marks(canvas, marks, colours, zoom, False, skeleton)


def read_map(pixels: NDArray[np.uint8] | str) -> NDArray[np.uint8]:
    """Gives an answer's mask or heat map, which is an array or the path of one."""
    if isinstance(pixels, np.ndarray):
        return pixels
    with Image.open(pixels) as file:
        return np.asarray(file)


def heat_colours(heat: NDArray[Any], threshold: float = 0.5) -> NDArray[np.uint8]:
    """Turns (H, W) scores from 0 to 1 into RGBA: clear well under the threshold, yellow near it, and red above it."""
    stops = np.array([0.75 * threshold, threshold - 1e-6, threshold, (1 + threshold) / 2 + 1e-6])
    levels = np.arange(256) / 255
    table = np.stack([np.interp(levels, stops, channel) for channel in zip(*_HEAT_COLOURS, strict=True)], -1)
    return table.astype(np.uint8)[(255 * heat.clip(0, 1)).round().astype(np.uint8)]


def _threshold_of(heat: NDArray[np.uint8], answer: dict[str, Any]) -> float:
    """An answer does not state its threshold, but its regions are the pixels that reach it."""
    at_least = np.bincount(heat.ravel(), minlength=256)[::-1].cumsum()[::-1]  # pixels, for each level
    if area := sum(region.get("area") or 0 for region in answer.get("regions", ())):
        return max(int((at_least >= area).sum()) - 1, 1) / 255
    return max(0.5, (int(heat.max()) + 1) / 255)


def _colour(name: str, classes: Sequence[str]) -> Colour:
    number = classes.index(name) if name in classes else zlib.crc32(name.encode())
    red, green, blue = colorsys.hsv_to_rgb((0.42 + number * 0.618034) % 1, 0.75, 1)  # golden steps spread hues
    return round(255 * red), round(255 * green), round(255 * blue)


def _overlay_mask(image: NDArray[np.uint8], answer: dict[str, Any], names: list[str]) -> NDArray[np.uint8]:
    mask, tinted = read_map(answer["mask"]), image.copy()
    # The background has no regions. Their labels may be those of a pipeline's later step.
    results = (each for region in answer.get("regions", ()) for each in (region, *region.get("earlier", {}).values()))
    for name in {each.get("label") for each in results}.intersection(names):
        inside = mask == names.index(name)
        tinted[inside] = (1 - _MASK_OPACITY) * image[inside] + _MASK_OPACITY * np.array(_colour(name, names))
    return tinted


def _tint(canvas: Image.Image, polygons: list[list[float]], colour: Colour, zoom: float) -> None:
    """Fills outlines and their holes by the even-odd rule."""
    lines = [(zoom * np.reshape(line, (-1, 2))).astype(np.int32) for line in polygons]
    left, top, width, height = cv2.boundingRect(np.concatenate(lines))
    opacity = cv2.fillPoly(np.zeros((height, width), np.uint8), lines, (255 * _MASK_OPACITY,), offset=(-left, -top))
    canvas.paste(colour, (left, top), Image.fromarray(opacity))


def _draw_marks(
    canvas: Image.Image,
    marks: Sequence[Mark],
    colours: Sequence[Colour],
    zoom: float,
    with_labels: bool,
    skeleton: Skeleton,
) -> None:
    draw, side = ImageDraw.Draw(canvas), max(canvas.size)
    width, font = max(2, round(side / 400)), _font(max(11, side / 36))
    for mark, colour in zip(marks, colours, strict=True):
        left, top, right, bottom = mark.box
        for outline in mark.polygons or [[left, top, right, top, right, bottom, left, bottom]]:
            draw.line([zoom * value for value in (*outline, *outline[:4])], colour, width, "curve")
        points = {n: (zoom * x, zoom * y) for n, (x, y, *seen) in enumerate(mark.points) if seen != [0]}
        for bone in skeleton:
            if all(end in points for end in bone):
                draw.line([points[end] for end in bone], colour, width)
        for number, place in points.items():
            hidden = mark.points[number][2:] == [1]
            draw.circle(place, 2 * width, None if hidden else colour, colour if hidden else _DARK, width // 2)
    for mark, colour in reversed(list(zip(marks, colours, strict=True))) if with_labels else ():
        words = " ".join([*mark.label.splitlines(), *([] if mark.score is None else [f"{mark.score:.0%}"])])
        _, _, length, height = draw.textbbox((0, 0), words, font)
        corners = np.concatenate(mark.polygons or [mark.box[:2]]).reshape(-1, 2)
        left = corners[(corners @ (0.25, 1)).argmin(), 0]  # the box's own corner may be far from a slanted object
        x = max(0, min(zoom * left - width // 2, canvas.width - length - 2 * width))
        y = max(0, zoom * mark.box[1] - height - 2 * width)
        draw.rectangle((x, y, x + length + 2 * width, y + height + width), colour)
        draw.text((x + width, y), words, _DARK if np.dot(colour, _LUMA) > 125 else "white", font)


def _add_caption(canvas: Image.Image, caption: str, background: Colour) -> Image.Image:
    """A long caption, such as a verdict's reason, is made smaller and then takes more lines."""
    width, caption = max(canvas.width, _MIN_WIDTH), " ".join(caption.splitlines())
    band = max(20, min(width, 2 * canvas.height) // 12)
    fits = (width - band) / max(_font(0.6 * band).getlength(caption), 1)
    size = max(11, 0.6 * band * min(max(fits, 0.6), 1))
    font = _font(size)
    per_line = max(1, int(len(caption) * (width - band) / max(font.getlength(caption), 1)))
    lines = (
        textwrap.wrap(caption, per_line, max_lines=_MAX_LINES, placeholder="…")
        if caption[per_line + 1 :]
        else [caption]
    )
    framed = Image.new("RGB", (width, canvas.height + band + round(1.3 * size * (len(lines) - 1))), background)
    framed.paste(canvas, ((width - canvas.width) // 2, 0))
    for number, line in enumerate(lines):
        ImageDraw.Draw(framed).text(
            (band / 3, canvas.height + band / 2 + 1.3 * size * number), line, "white", font, "lm"
        )
    return framed


@lru_cache(16)
def _font(size: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in _FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)
