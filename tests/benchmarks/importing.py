"""Import speed. Targets: 2,000 images/s until all can be browsed; ten times the data in at most twelve times the time.

python tests/benchmarks/importing.py [--sizes 1250 12500] [--formats folders coco] [--data FOLDER]

The pictures are blends of two flowers, so that all differ. `browsable` ends when every sample and label is in the
index. `checked` also decodes each file and assigns the splits. The files are in the page cache.
"""

import argparse
import json
import os
import random
import statistics
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import cv2
from commands import FLOWERS, report

from lenscast import import_data

FORMATS = ("folders", "list", "coco", "yolo", "voc")
WIDTH, HEIGHT = 400, 300  # about the flowers' mean
BOXES = [(20 * n, 10 * n, 20 * n + 100, 10 * n + 80) for n in range(5)]
REPEATS = 3


def draw(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{number}.jpg" for number in range(count)]
    if missing := [path for path in paths if not path.exists()]:
        flowers = [cv2.resize(cv2.imread(str(path)), (WIDTH, HEIGHT)) for path in sorted(FLOWERS.glob("*/*.jpg"))]
        for path in missing:
            one, other = random.Random(path.name).sample(flowers, 2)
            cv2.imwrite(str(path), cv2.addWeighted(one, 0.5, other[::-1], 0.5, 0))
    return paths


def lay_out(root, format, pictures):
    if root.exists():
        return root
    for number, picture in enumerate(pictures):
        link = root / (f"class{number % 5}" if format == "folders" else "images") / picture.name
        link.parent.mkdir(parents=True, exist_ok=True)
        os.link(picture, link)
    for name, text in label_files(format, pictures):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(text)
    return root


def label_files(format, pictures):
    if format == "list":
        yield "all.txt", "".join(f"images/{path.name} {number % 5}\n" for number, path in enumerate(pictures))
    elif format == "coco":
        images = [{"id": path.stem, "file_name": path.name, "width": WIDTH, "height": HEIGHT} for path in pictures]
        objects = [
            {"image_id": path.stem, "category_id": n, "bbox": [a, b, c - a, d - b]}
            for path in pictures
            for n, (a, b, c, d) in enumerate(BOXES)
        ]
        categories = [{"id": n, "name": f"class{n}"} for n in range(5)]
        yield "all.json", json.dumps({"images": images, "annotations": objects, "categories": categories})
    elif format == "yolo":
        lines = "".join(f"{n} {0.2 + n / 10} 0.5 0.25 0.25\n" for n in range(5))
        yield from ((f"labels/{path.stem}.txt", lines) for path in pictures)
    elif format == "voc":
        box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
        objects = "".join(f"<object><name>class{n}</name>{box.format(*each)}</object>" for n, each in enumerate(BOXES))
        yield from ((f"labels/{path.stem}.xml", f"<annotation>{objects}</annotation>") for path in pictures)


class Browsable(Exception):
    """Stops an import once every sample is in the index."""


def seconds(source, count, deep):
    """Until the first samples can be seen, and until all can be browsed or, if `deep`, are checked."""
    marks = {}

    def progress(step, done, total):
        marks.setdefault(step, time.perf_counter())
        if step == "Checking images":
            assert total == count
            if not deep:
                raise Browsable

    with tempfile.TemporaryDirectory() as folder, suppress(Browsable):
        began = time.perf_counter()
        import_data(source, folder, progress=progress)
        marks["done"] = time.perf_counter()
    return marks["Reading labels"] - began, marks["done" if deep else "Checking images"] - began


def measure(name, sources, deep, repeats):
    runs = [[seconds(path, count, deep) for _ in range(repeats)] for count, path in sources.items()]
    firsts, times = ([statistics.median(run[part] for run in each) for each in runs] for part in (0, 1))
    rates = {count: round(count / taken) for count, taken in zip(sources, times, strict=True)}
    ratio = round(times[-1] / times[0], 1)
    report(name, images_per_s=rates, first_samples_s=round(firsts[-1], 2), time_ratio=ratio)
    return min(rates.values()), ratio


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--sizes", type=int, nargs="+", default=[1250, 12500])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--data", type=Path, help="keeps the drawn data sets for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = options.data or Path(scratch)
        pictures = draw(data / "pictures", max(options.sizes))
        browsable, checked = [measure("flowers, browsable", {1250: FLOWERS}, False, REPEATS)], []
        for format in options.formats:
            sources = {count: lay_out(data / f"{format}-{count}", format, pictures[:count]) for count in options.sizes}
            browsable.append(measure(f"{format}, browsable", sources, False, REPEATS))
            if format == "folders":
                checked.append(measure(f"{format}, checked", sources, True, 1))
    slowest, greatest = min(rate for rate, _ in browsable), max(ratio for _, ratio in browsable + checked)
    report("import", slowest_images_per_s=slowest, greatest_time_ratio=greatest)


if __name__ == "__main__":
    main()
