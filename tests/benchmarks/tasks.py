"""Boxes, masks and text: trained with the defaults, and scored from the ONNX export on data that the run never saw.

python tests/benchmarks/tasks.py FOLDER [--minutes M] [--preset NAME] [--unseen-fonts DIR] [JOB...]

FOLDER keeps the rendered data and the projects. The rendered jobs are scored on the fonts in DIR, none of which may be
installed, and over other photographs than they were trained on.
Boxes and masks are reported with the breakdown of `errors.py`.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
from commands import DATA, lenscast, report
from errors import breakdown

from lenscast import evaluate

SERIAL = "[A-HJ-NP-Z]{2}[0-9]{4}-[A-HJ-NP-Z0-9]{3}"
RENDERED = {  # how, and how many to train and to score on
    "scenes": (["scenes"], 600, 150),
    "serial-codes": (["lines", "--pattern", SERIAL], 3000, 1000),
}
JOBS = {  # its data, and the shares and the seed of a new split where that has no test part
    "bccd": ("bccd", None),
    "magnetic-tile": ("magnetic-tile", (0.25, 0.25, 1)),
    "scenes": ("scenes", None),
    "serial-codes": ("serial-codes", None),
    "raccoon": ("raccoon", (0.1, 0.2, 1)),
    "aquarium": ("aquarium", (0.12, 0.24, 1)),
    "magnetic-tile-2": ("magnetic-tile", (0.25, 0.25, 2)),
    "magnetic-tile-3": ("magnetic-tile", (0.25, 0.25, 3)),
    "cable-damage": ("cable-damage-2", None),
    "deeppcb": ("PCBData", None),
}
PCB_DEFECTS = "open", "short", "mousebite", "spur", "copper", "pin-hole"


def rendered(name, folder, fonts):
    """The data sets to train and to score on."""
    how, *counts = RENDERED[name]
    options = (
        ["--backgrounds", DATA / "flowers"],
        ["--backgrounds", DATA / "raccoon" / "images", "--fonts", fonts, "--seed", 1],
    )
    places = folder / f"{name}-train", folder / f"{name}-test"
    for place, count, own in zip(places, counts, options, strict=True):
        if not place.exists():
            lenscast("render", how[0], place, *how[1:], "--count", count, *own)
    return places


def deeppcb_as_coco(source, folder):
    """Its own format is a line of `x1 y1 x2 y2 class` for each defect. Every tenth board of `trainval` validates."""
    trainval, test = ((source / f"{name}.txt").read_text().splitlines() for name in ("trainval", "test"))
    splits = {"train": [line for at, line in enumerate(trainval) if at % 10], "val": trainval[::10], "test": test}
    for split, lines in splits.items():
        (folder / split).mkdir(parents=True, exist_ok=True)
        images, boxes = [], []
        for number, (picture, labels) in enumerate(map(str.split, lines)):
            copy = Path(shutil.copy(source / picture.replace(".jpg", "_test.jpg"), folder / split))
            images.append({"id": number, "file_name": copy.name, "width": 640, "height": 640})
            for x1, y1, x2, y2, kind in np.loadtxt(source / labels, int, ndmin=2).tolist():
                box = [x1, y1, x2 - x1, y2 - y1]
                boxes.append({"id": len(boxes), "image_id": number, "category_id": kind, "bbox": box})
        classes = [{"id": number, "name": name} for number, name in enumerate(PCB_DEFECTS, 1)]
        content = {"images": images, "annotations": boxes, "categories": classes}
        (folder / split / "_annotations.coco.json").write_text(json.dumps(content))
    return folder


def measure(job, folder, minutes, preset, fonts):
    name, shares = JOBS[job]
    source, unseen = rendered(name, folder, fonts) if name in RENDERED else (DATA / name, None)
    if job == "deeppcb":
        source = deeppcb_as_coco(source, folder / "deeppcb-coco")
    project = folder / job
    shutil.rmtree(project, ignore_errors=True)
    lenscast("import", source, "--project", project)
    if shares:
        lenscast("split", project, "--val", shares[0], "--test", shares[1], "--seed", shares[2], "--all")
    trained = lenscast("train", project, "--preset", preset, *(["--minutes", minutes] if minutes else []))
    (bundle,) = lenscast("export", trained["run"])["bundles"]
    scored = lenscast("eval", bundle["path"], *([unseen] if unseen else ["--split", "test"]))
    figures = {key: scored[key] for key in ("samples", "metrics", "intervals")}
    if {"map50", "miou"} & set(scored["metrics"]):
        figures |= breakdown(evaluate(bundle["path"], split="test"))
    speed = {"seconds": trained["seconds"], "latency_ms": bundle["latency_ms"]}
    report(job, **speed, status=bundle["status"], validation=trained["metrics"], **figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--preset", default="balanced")
    parser.add_argument("--minutes", type=float, help="by default, the preset sets the length")
    parser.add_argument("--unseen-fonts", type=Path)
    arguments = parser.parse_intermixed_args()
    for job in arguments.jobs:
        measure(job, arguments.folder.resolve(), arguments.minutes, arguments.preset, arguments.unseen_fonts)
