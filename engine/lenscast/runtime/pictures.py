"""Writes a model's answers to a folder: a CSV file, and each picture with its answer on it."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from lenscast.datasets.tables import write_csv
from lenscast.images import read_image
from lenscast.runtime.signature import ImageInput, Signature

_LEAST_WIDTH = 240
_FONTS = "DejaVuSans.ttf", "segoeui.ttf", "Arial Unicode.ttf"  # of Linux, Windows and macOS; Pillow's own lacks accents


def write_answers(answers: Sequence[dict[str, Any]], signature: Signature, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    columns = [key for answer in answers[:1] for key, value in answer.items() if not isinstance(value, dict | list)]
    write_csv(folder / "predictions.csv", columns, ([answer[key] for key in columns] for answer in answers))
    if not isinstance(signature.input, ImageInput):
        return
    for number, answer in enumerate(answers, 1):
        picture = Image.fromarray(read_image(answer["file"], signature.input.intensity))
        name = f"{number:0{len(str(len(answers)))}}-{Path(answer['file']).stem[:100]}.predicted.jpg"  # never a source's
        _captioned(picture, f"{answer['label']}  {answer['score']:.0%}").save(folder / name, quality=90)


def _captioned(picture: Image.Image, caption: str) -> Image.Image:
    width = max(picture.width, _LEAST_WIDTH)
    band = width // 12
    sheet = Image.new("RGB", (width, picture.height + band), "#14181f")
    sheet.paste(picture, ((width - picture.width) // 2, 0))
    font = _font(0.6 * band)
    ImageDraw.Draw(sheet).text(
        (band / 3, picture.height + band / 2), " ".join(caption.splitlines()), "white", font, "lm"
    )
    return sheet


@lru_cache(16)
def _font(size: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in _FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, size)
    return ImageFont.load_default(size)
