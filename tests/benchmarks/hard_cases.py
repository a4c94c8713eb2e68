"""The defaults on what pretrained features miss, and on a table. Figures are those of a test split or a second draw.

python tests/benchmarks/hard_cases.py [--preset NAME] [--only speck shade digits tiles housing]
"""

import argparse
import gzip
import shutil
import tempfile
from pathlib import Path

import numpy as np
from commands import DATA, FLOWERS, lenscast, report, train
from PIL import Image, ImageDraw


def backgrounds(part):
    """Crops of photographs, which the classes have nothing to do with."""
    for path in sorted(FLOWERS.glob("*/*.jpg"))[part == "test" :: 3][:400]:
        yield Image.open(path).convert("RGB").resize((256, 256))


def speck(part, rng):
    """A dark scratch of 0.1% of the picture, on an unevenly lit, grainy surface."""
    for number in range(400):
        light = Image.fromarray(rng.uniform(110, 190, (4, 4)).astype(np.uint8)).resize((256, 256), Image.BICUBIC)
        picture = Image.fromarray((np.asarray(light) + rng.normal(0, 10, (256, 256))).clip(0, 255).astype(np.uint8))
        if number % 2:
            start, angle = rng.uniform(30, 226, 2), rng.uniform(0, np.pi)
            end = start + 22 * np.array([np.cos(angle), np.sin(angle)])
            ImageDraw.Draw(picture).line([*start, *end], int(rng.uniform(70, 100)), 3)
        yield ("good", "scratched")[number % 2], picture


def shade(part, rng):
    """A painted disc in one of three reds, 12 levels apart, in front of a photograph."""
    for number, picture in enumerate(backgrounds(part)):
        colour = np.array([190, 40 + 12 * (number % 3), 50]) + rng.normal(0, 2, 3)
        centre, radius = rng.uniform(90, 166, 2), rng.uniform(45, 70)
        ImageDraw.Draw(picture).ellipse([*centre - radius, *centre + radius], tuple(colour.astype(int)))
        yield f"red {number % 3}", picture


def digits(part, rng):
    """MNIST at its own 28 pixels: 1,250 to learn from."""
    images, labels = (gzip.decompress(path.read_bytes()) for path in sorted((DATA / "mnist").glob("*.gz")))
    pixels = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 28, 28)
    for at in range(part == "test", len(pixels), 8):
        yield str(labels[8 + at]), Image.fromarray(pixels[at])


def drawn(case, folder, options):
    for seed, part in enumerate(("data", "test")):
        for number, (label, picture) in enumerate(case(part, np.random.default_rng(seed))):
            (folder / part / label).mkdir(parents=True, exist_ok=True)
            picture.save(folder / part / label / f"{number}.png", compress_level=1)
    result = train(folder / "data", folder / "project", *options)
    return result, lenscast("eval", result["run"], folder / "test")["metrics"]


def tiles(folder, options):
    """Real defects, by kind. The first exposure of each tile's series is kept for the test."""
    for path in (DATA / "magnetic-tile").glob("**/*.jpg"):
        target = folder / ("test" if path.name.startswith("exp1") else "data") / path.parents[1].name
        target.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)
    result = train(folder / "data", folder / "project", *options)
    return result, lenscast("eval", result["run"], folder / "test")["metrics"]


def housing(folder, options):
    """Target: a validation RMSE under 51,000."""
    table = DATA / "housing" / "housing.csv"
    return train(table, folder, *options, importing=("--target", "median_house_value")), None


def main():
    cases = {case.__name__: lambda *given, case=case: drawn(case, *given) for case in (speck, shade, digits)}
    cases |= {"tiles": tiles, "housing": housing}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--preset", default="balanced")
    parser.add_argument("--only", nargs="+", choices=cases, default=list(cases))
    given = parser.parse_args()
    for name in given.only:
        with tempfile.TemporaryDirectory() as scratch:
            result, test = cases[name](Path(scratch, name), ("--preset", given.preset))
        report(name, seconds=result["wall_seconds"], val=result["metrics"], test=test)


if __name__ == "__main__":
    main()
