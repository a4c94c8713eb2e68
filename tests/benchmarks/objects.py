"""Instances, rotated boxes and keypoints: trained with the defaults, and scored from the ONNX export on a test split.

python tests/benchmarks/objects.py FOLDER [--minutes M] [--preset NAME] [--set KEY=VALUE] [JOB...]

LENSCAST_DATA holds `pennfudan`, `aerial` and `glue-tubes` as they are published. FOLDER keeps the projects.
"""

import argparse
import json
import os
import shutil
from pathlib import Path

from commands import DATA, lenscast, report

JOBS = {  # its task, and the shares of a new split where the data has none
    "pennfudan": ("instance-segment", (0.1, 0.25)),
    "aerial": ("rotated-detect", None),
    "glue-tubes": ("detect", None),
}


def glue_tubes_as_coco(folder):
    """Its own files give every point a visibility of 1, by which they mean visible."""
    for split in "train", "test":
        shutil.copytree(DATA / "glue-tubes" / split / "images", folder / split, dirs_exist_ok=True)
        images, objects = [], []
        for number, path in enumerate(sorted((folder / split).glob("*.jpg"))):
            labels = json.loads((DATA / "glue-tubes" / split / "annotations" / f"{path.stem}.json").read_text())
            images.append({"id": number, "file_name": path.name})
            for (left, top, right, bottom), points in zip(labels["bboxes"], labels["keypoints"], strict=True):
                item = {"id": len(objects) + 1, "image_id": number, "category_id": 1}
                item["bbox"] = [left, top, right - left, bottom - top]
                objects.append(item | {"keypoints": [value for x, y, _ in points for value in (x, y, 2)]})
        category = {"id": 1, "name": "tube", "keypoints": ["head", "tail"], "skeleton": [[1, 2]]}
        content = {"images": images, "annotations": objects, "categories": [category]}
        (folder / split / "_annotations.coco.json").write_text(json.dumps(content))
    return folder


def measure(job, folder, options):
    task, shares = JOBS[job]
    source = glue_tubes_as_coco(folder / "glue-tubes-coco") if job == "glue-tubes" else DATA / job
    project = folder / job
    shutil.rmtree(project, ignore_errors=True)
    lenscast("import", source, "--project", project, "--task", task)
    if shares:
        lenscast("split", project, "--val", shares[0], "--test", shares[1], "--seed", 1, "--all")
    before = os.times()
    trained = lenscast("train", project, *options)
    times = {"seconds": trained["seconds"], "cpu_seconds": round(sum(os.times()[2:4]) - sum(before[2:4]))}
    (bundle,) = lenscast("export", trained["run"])["bundles"]
    scored = lenscast("eval", bundle["path"], "--split", "test")
    figures = {key: scored[key] for key in ("samples", "metrics")}
    report(
        job, **times, latency_ms=bundle["latency_ms"], status=bundle["status"], validation=trained["metrics"], **figures
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--minutes", type=float, help="by default, the preset sets the length")
    parser.add_argument("--preset")
    parser.add_argument("--set", action="append", default=[])
    arguments = parser.parse_intermixed_args()
    chosen = [f"--{name}={value}" for name in ("minutes", "preset") if (value := getattr(arguments, name))]
    for job in arguments.jobs:
        measure(job, arguments.folder.resolve(), chosen + [f"--set={setting}" for setting in arguments.set])
