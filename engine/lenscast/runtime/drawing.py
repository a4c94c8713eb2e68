"""An answer, or an evaluation's marks, drawn on the picture."""

import colorsys
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFont

from lenscast.runtime.metrics.evaluation import Mark, Outcome
from lenscast.runtime.metrics.marks import marks_of
from lenscast.runtime.metrics.verdicts import VERDICT_COLOURS, counted

Colour = tuple[int, ...]

_BAND, _PASSES, _FAILS = (20, 24, 31), (22, 101, 52), (153, 27, 27)
_LEAST_WIDTH, _LEAST_SIDE = 240, 480  # a smaller picture is enlarged, so that words on it can be read
_TINT = 0.35
_LUMA = 0.299, 0.587, 0.114
_MOST_NAMED = 60  # marks; more words would hide the picture
_FONTS = "DejaVuSans.ttf", "segoeui.ttf", "Arial Unicode.ttf"  # of Linux, Windows and macOS; Pillow's own lacks accents


def draw_answer(image: NDArray[np.uint8], answer: dict[str, Any], classes: Sequence[str] = ()) -> Image.Image:
    """Whichever of `mask`, `regions`, `objects` and `lines` it has, over a band for a label, a text and a verdict.

    The mask is an array, or the path of one. `classes` gives the colours their order.
    """
    names = list(answer.get("areas", classes))
    if "mask" in answer:
        image = _tinted(image, answer, names)
    picture, marks = Image.fromarray(image), marks_of(answer)
    if marks:
        zoom = max(1, _LEAST_SIDE // max(picture.size))
        picture = picture.resize((zoom * picture.width, zoom * picture.height)) if zoom > 1 else picture
        kinds = [item.get("label", "") for key in ("regions", "objects", "lines") for item in answer.get(key, ())]
        _draw(picture, marks, [_colour(kind, names) for kind in kinds], zoom, named=len(marks) <= _MOST_NAMED)
    words = [str(answer[key]) for key in ("label", "text") if answer.get(key) is not None]
    if words and answer.get("score") is not None:
        words.append(f"{answer['score']:.0%}")
    passes = answer.get("passes")
    if passes is not None:
        words = ["Pass" if passes else "Reject", *words, *answer.get("reasons", ())]
    ground = _BAND if passes is None else _PASSES if passes else _FAILS
    return _captioned(picture, "  ".join(words), ground) if words else picture


def draw_outcome(picture: Image.Image, zoom: float, outcome: Outcome, threshold: float | None) -> None:
    """What was found and what was not, by verdict, on a picture that is `zoom` times the size of the marks' own."""
    marks = [mark for mark in outcome.labelled if mark.verdict != "right"] + counted(outcome.found, threshold)
    marks.sort(key=lambda mark: mark.verdict != "right")  # errors lie on top
    _draw(picture, marks, [ImageColor.getrgb(VERDICT_COLOURS[mark.verdict]) for mark in marks], zoom, named=False)


def _colour(name: str, classes: Sequence[str]) -> Colour:
    number = classes.index(name) if name in classes else zlib.crc32(name.encode())
    red, green, blue = colorsys.hsv_to_rgb((0.42 + number * 0.618034) % 1, 0.75, 1)  # golden steps spread hues
    return round(255 * red), round(255 * green), round(255 * blue)


def _tinted(image: NDArray[np.uint8], answer: dict[str, Any], names: list[str]) -> NDArray[np.uint8]:
    mask = answer["mask"]
    if not isinstance(mask, np.ndarray):
        with Image.open(mask) as file:
            mask = np.asarray(file)
    tinted = image.copy()
    # The background has no regions. Their labels may be those of a pipeline's later step.
    said = (each for region in answer.get("regions", ()) for each in (region, *region.get("earlier", {}).values()))
    for name in {each.get("label") for each in said}.intersection(names):
        inside = mask == names.index(name)
        tinted[inside] = (1 - _TINT) * image[inside] + _TINT * np.array(_colour(name, names))
    return tinted


def _draw(picture: Image.Image, marks: Sequence[Mark], colours: Sequence[Colour], zoom: float, named: bool) -> None:
    pen, side = ImageDraw.Draw(picture), max(picture.size)
    width, font = max(2, round(side / 400)), _font(max(11, side / 60))
    for mark, colour in zip(marks, colours, strict=True):
        left, top, right, bottom = mark.box
        for outline in mark.polygons or [[left, top, right, top, right, bottom, left, bottom]]:
            pen.line([zoom * value for value in (*outline, *outline[:4])], colour, width, "curve")
        for x, y in mark.points:
            pen.circle((zoom * x, zoom * y), 1.5 * width, colour, _BAND)
    for mark, colour in reversed(list(zip(marks, colours, strict=True))) if named else ():
        words = " ".join([*mark.label.splitlines(), *([] if mark.score is None else [f"{mark.score:.0%}"])])
        _, _, length, height = pen.textbbox((0, 0), words, font)
        x = max(0, min(zoom * mark.box[0] - width // 2, picture.width - length - 2 * width))
        y = max(0, zoom * mark.box[1] - height - 2 * width)
        pen.rectangle((x, y, x + length + 2 * width, y + height + width), colour)
        pen.text((x + width, y), words, _BAND if np.dot(colour, _LUMA) > 125 else "white", font)


def _captioned(picture: Image.Image, caption: str, ground: Colour) -> Image.Image:
    width, caption = max(picture.width, _LEAST_WIDTH), " ".join(caption.splitlines())
    band = max(20, min(width, 2 * picture.height) // 12)
    sheet = Image.new("RGB", (width, picture.height + band), ground)
    sheet.paste(picture, ((width - picture.width) // 2, 0))
    fits = min(1, (width - band) / max(_font(0.6 * band).getlength(caption), 1))
    font = _font(max(8, 0.6 * band * fits))
    ImageDraw.Draw(sheet).text((band / 3, picture.height + band / 2), caption, "white", font, "lm")
    return sheet


@lru_cache(16)
def _font(size: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in _FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)
