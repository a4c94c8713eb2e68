"""`shrink --for raspberry`: the small model's ONNX export beside its teacher's, on pictures that neither has seen.

python tests/benchmarks/shrink.py FOLDER [JOB...] [--bottle FOLDER] [--minutes M] [--yolo FOLDER]
python tests/benchmarks/shrink.py FOLDER --runs TEACHER STUDENT [--test SOURCE] [--yolo FOLDER]

Each job trains a teacher with the defaults and shrinks it. `bottle` needs that category of MVTec AD. With --runs, two
existing runs are compared, on the test split or on another data set. The Ultralytics network of the same
task is timed beside them, if --yolo has it. Make those in an environment of their own, with YOLO_OFFLINE=1, as in
`yolo export model=yolo11n.yaml format=onnx`; `yolo11n-cls` takes `imgsz=224`.
"""

import argparse
import shutil
import statistics
import time
from pathlib import Path

import numpy as np
from commands import DATA, download_weights, lenscast, report

from lenscast import Run, load
from lenscast.core.images import read_image, resize
from lenscast.runtime.backends.onnx import OnnxBackend

JOBS = "flowers", "bccd", "magnetic-tile", "bottle"
ROUNDS = 20
YOLO = {"classify": ("yolo11n-cls", 224), "detect": ("yolo11n", 640), "segment": ("yolo11n-seg", 640)}


def yolo_predictor(folder, name, side):
    """Reads, letterboxes and runs. Its outputs are not decoded, which favours it."""
    backend = OnnxBackend(folder / f"{name}.onnx")

    def predict(path):
        image, inputs = read_image(path), np.full((side, side, 3), 114, np.uint8)
        height, width = (round(length * side / max(image.shape[:2])) for length in image.shape[:2])
        inputs[:height, :width] = resize(image, width, height)
        return backend.run(np.ascontiguousarray(inputs.transpose(2, 0, 1))[None] / np.float32(255))

    return predict


def latencies(predictors, files):
    """The median milliseconds from file to answer, in turns."""
    times = {name: [] for name in predictors}
    for turn in range(1 + ROUNDS):
        for name, predict in predictors.items():
            began = time.perf_counter()
            predict(files[turn % len(files)])
            times[name].append(time.perf_counter() - began)
    return {name: round(1000 * statistics.median(taken[1:]), 1) for name, taken in times.items()}


def compare(name, teacher, student, test, yolo, **figures):
    bundles = {
        role: lenscast("export", run)["bundles"][0] for role, run in (("teacher", teacher), ("student", student))
    }
    scored = {
        role: lenscast("eval", bundle["path"], *([test] if test else ["--split", "test"]))
        for role, bundle in bundles.items()
    }
    predictors = {role: load(bundle["path"]).predict for role, bundle in bundles.items()}
    if yolo and (peer := YOLO.get(Run(teacher).task)):
        predictors["yolo"] = yolo_predictor(yolo, *peer)
    taken = latencies(predictors, [record.path for record in Run(teacher).project.index.records("val")])
    metric = next(iter(scored["teacher"]["metrics"]))
    report(
        f"shrink-{name}",
        speedup=round(taken["teacher"] / taken["student"], 1),
        points_lost=round(100 * (scored["teacher"]["metrics"][metric] - scored["student"]["metrics"][metric]), 1),
        mb=round(bundles["student"]["bytes"] / 1e6, 1),
        status=bundles["student"]["status"],
        samples=scored["student"]["samples"],
        metrics={role: each["metrics"] for role, each in scored.items()},
        latency_ms=taken,
        **figures,
    )


def measure(job, source, folder, minutes, yolo):
    project = folder / job
    shutil.rmtree(project, ignore_errors=True)
    lenscast("import", source, "--project", project)
    if job != "bottle":  # which comes with a test split
        lenscast("split", project, "--val", 0.15, "--test", 0.2, "--seed", 1, "--all")
    teacher = lenscast("train", project)["run"]
    shrunk = lenscast("shrink", teacher, "--for", "raspberry", *(["--minutes", minutes] if minutes else []))
    compare(job, teacher, shrunk["run"], None, yolo, seconds=shrunk["seconds"], chosen=shrunk["message"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", default=JOBS)
    parser.add_argument("--bottle", type=Path, default=DATA / "bottle")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--yolo", type=Path)
    parser.add_argument("--runs", nargs=2, type=Path)
    parser.add_argument("--test", type=Path)
    options = parser.parse_args()
    if options.runs:
        compare(Run(options.runs[0]).project.name, *options.runs, options.test, options.yolo)
    else:
        download_weights("dinov2-small", "mobilenetv3")
        for job in options.jobs:
            source = options.bottle if job == "bottle" else DATA / job
            measure(job, source, options.folder, options.minutes, options.yolo)
