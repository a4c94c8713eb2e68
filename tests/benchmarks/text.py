"""What rendering a line and decoding text cost, on one core.

python tests/benchmarks/text.py [--lines 6000]

The baseline for a line is the plain way: Pillow draws the same text on a flat colour, turns it and blurs it.
"""

import argparse
import time

import cv2
import numpy as np
from commands import report
from PIL import Image, ImageDraw, ImageFilter, ImageFont

from lenscast.datasets.synthetic.fonts import find_fonts
from lenscast.datasets.synthetic.renderer import Renderer, RenderOptions, TrainingLineRenderer
from lenscast.runtime.decoders.alphabet import Alphabet
from lenscast.runtime.signature import ImageInput, Signature, decoder_for

CODE = r"[A-Z]{2}-\d{6}"


def timed(name, work, items):
    began = time.perf_counter()
    results = [work(item) for item in items]
    report(name, ms=round((time.perf_counter() - began) / len(results) * 1000, 2))
    return results


def plainly(text, font):
    picture = Image.new("RGB", (round(font.getlength(text)) + 12, 48), (200, 190, 170))
    ImageDraw.Draw(picture).text((6, 2), text, (20, 20, 60), font)
    return np.asarray(picture.rotate(2, Image.Resampling.BILINEAR).filter(ImageFilter.GaussianBlur(1)))


def decoder(task, width, height, **rest):
    image = ImageInput(width=width, height=height, mean=(0, 0, 0), std=(1, 1, 1))
    return decoder_for(Signature(task=task, input=image, **rest))


def kernels(scene):
    inked = np.zeros((240, 320), np.uint8)
    for (quad,) in scene.polygons:
        (x, y), sides, angle = cv2.minAreaRect(quad / 2)
        shrunk = cv2.boxPoints(((x, y), tuple(np.subtract(sides, min(sides) / 2)), angle))
        cv2.fillConvexPoly(inked, np.rint(shrunk).astype(np.int32), 1)
    return np.array([[inked * 12.0 - 6] * 2], np.float32)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--lines", type=int, default=6000)
    count = parser.parse_args().lines
    cv2.setNumThreads(1)
    report("fonts", count=len(find_fonts()))
    timed("find the fonts again", find_fonts, [()])
    maker, font = TrainingLineRenderer([], CODE, [], 48), ImageFont.truetype("DejaVuSans.ttf", 38)
    for number, name in enumerate(("a line of 9 characters, while glyphs are cached", "a line, afterwards")):
        generators = [np.random.default_rng([number, line]) for line in range(count)]
        texts = timed(name, lambda rng: maker(rng, 9).text, generators)
    timed("baseline: a plain line by Pillow, in one font", lambda text: plainly(text, font), texts[: count // 6])
    scenes = timed("a scene of 640x480", Renderer(RenderOptions("scenes", (640, 480))), range(count // 60))

    finder = decoder("text-detect", 640, 480, thresholds={"score": 0.5})
    timed(
        "decode a scene's lines", lambda row: finder.answers({"output": row}, [(640, 480)]), list(map(kernels, scenes))
    )
    alphabet = Alphabet(maker.characters)
    reader = decoder("text-recognize", 256, 48, details={"alphabet": alphabet.characters, "pattern": CODE})
    for name, text in (("decode a line that matches the pattern", "AB-123456"), ("one that must be forced", "AB-12")):
        logits = np.zeros((1, 1 + len(alphabet), 64), np.float32)
        logits[0, 0], logits[0, alphabet.encode(text), range(0, 4 * len(text), 4)] = 8, 16
        timed(name, lambda row: reader.answers({"output": row}, [(256, 48)]), [logits] * (count // 20))


if __name__ == "__main__":
    main()
