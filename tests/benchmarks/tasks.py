"""Boxes, masks and text: trained with the defaults, and scored from the ONNX export on data that the run never saw.

python tests/benchmarks/tasks.py FOLDER [--minutes 15] [--unseen-fonts DIR] [JOB...]

FOLDER keeps the rendered data and the projects. The rendered jobs are scored on the fonts in DIR, none of which may be
installed, and over other photographs than they were trained on.
"""

import argparse
import shutil
from pathlib import Path

from commands import DATA, lenscast, report, sets

SERIAL = "[A-HJ-NP-Z]{2}[0-9]{4}-[A-HJ-NP-Z0-9]{3}"
RENDERED = {  # how, and how many to train and to score on
    "scenes": (["scenes"], 600, 150),
    "serial-codes": (["lines", "--pattern", SERIAL], 3000, 1000),
}
JOBS = {  # its data, and the shares of a new split where that has no test part
    "bccd": ("bccd", None),
    "magnetic-tile": ("magnetic-tile", (0.25, 0.25)),
    "scenes": ("scenes", None),
    "serial-codes": ("serial-codes", None),
    "raccoon": ("raccoon", (0.1, 0.2)),
    "aquarium": ("aquarium", (0.12, 0.24)),
    "scene-text": ("scene-text", None),
    "scene-text-pretrained": ("scene-text", None),
    "words": ("words", None),
    "words-unrendered": ("words", None),
}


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


def measure(job, folder, minutes, fonts):
    name, shares = JOBS[job]
    source, unseen = rendered(name, folder, fonts) if name in RENDERED else (DATA / name, None)
    project = folder / job
    shutil.rmtree(project, ignore_errors=True)
    lenscast("import", source, "--project", project)
    if shares:
        lenscast("split", project, "--val", shares[0], "--test", shares[1], "--seed", 1, "--all")
    settings = {"datasets.rendered": 0} if job == "words-unrendered" else {}
    if job == "scene-text-pretrained":
        settings["core.model_path"] = max((folder / "scenes" / "runs").glob("0*"))
    trained = lenscast("train", project, *(["--minutes", minutes] if minutes else []), *sets(settings))
    (bundle,) = lenscast("export", trained["run"])["bundles"]
    scored = lenscast("eval", bundle["path"], *([unseen] if unseen else ["--split", "test"]))
    figures = {key: scored[key] for key in ("samples", "metrics", "intervals")}
    speed = {"seconds": trained["seconds"], "latency_ms": bundle["latency_ms"]}
    report(job, **speed, status=bundle["status"], validation=trained["metrics"], **figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--minutes", type=float, default=15, help="0 leaves the length to the default preset")
    parser.add_argument("--unseen-fonts", type=Path)
    arguments = parser.parse_intermixed_args()
    for job in arguments.jobs:
        measure(job, arguments.folder.resolve(), arguments.minutes, arguments.unseen_fonts)
