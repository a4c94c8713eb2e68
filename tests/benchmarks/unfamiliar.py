"""How often the ONNX export calls a picture unfamiliar: its own test pictures, spoilt ones, and other data sets.

python tests/benchmarks/unfamiliar.py FOLDER [--minutes M] [JOB...]

`flowers` is trained with the defaults. The detector and the segmenter get M minutes each.
"""

import argparse
import shutil
import statistics
import time
from pathlib import Path

import cv2
import numpy as np
import onnx
from commands import DATA, lenscast, report

from lenscast import Project, load
from lenscast.core.images import read_image
from lenscast.runtime.backends.onnx import cpu_session

JOBS = "flowers", "bccd", "magnetic-tile"
OTHER_SETS = {"flowers": "flowers/*/*.jpg", "bccd": "bccd/JPEGImages/*.jpg", "raccoon": "raccoon/images/*.jpg"}
SPOILT, OTHERS = 20, 200  # pictures of each kind


def spoilt(pictures):
    """Dark is a tenth of the light, and blurred is a Gaussian of 3% of the picture's side."""
    rng, shape = np.random.default_rng(0), pictures[0].shape
    blank = [rng.normal(level, noise, shape) for level in np.linspace(0, 255, SPOILT // 2) for noise in (0, 3)]
    return {
        "blank": [each.clip(0, 255).astype(np.uint8) for each in blank],
        "dark": [each // 10 for each in pictures],
        "blurred": [cv2.GaussianBlur(each, (0, 0), 0.03 * max(each.shape)) for each in pictures],
    }


def latency_ratio(file, inputs, rounds=30):
    """The graph's time over that of the same graph without its `unfamiliarity`, taken in turns."""
    whole = onnx.load(file)
    bare = onnx.utils.Extractor(onnx.shape_inference.infer_shapes(whole)).extract_model(["input"], ["output"])
    sessions, ratios = [cpu_session(each.SerializeToString()) for each in (whole, bare)], []
    for _ in range(rounds):
        times = []
        for session in sessions:
            began = time.process_time()
            session.run(None, {"input": inputs})
            times.append(time.process_time() - began)
        ratios.append(times[0] / times[1])
    return round(statistics.median(ratios), 3)


def measure(job, folder, minutes):
    project = folder / job
    shutil.rmtree(project, ignore_errors=True)
    lenscast("import", DATA / job, "--project", project)
    lenscast("split", project, "--val", 0.15, "--test", 0.2, "--seed", 1, "--all")
    trained = lenscast("train", project, *([] if job == "flowers" else ["--minutes", minutes]))
    (bundle,) = lenscast("export", trained["run"])["bundles"]
    model, own = load(bundle["path"]), [record.path for record in Project(project).index.records("test")]
    groups = {"own": own, **spoilt([read_image(path) for path in own[:: max(1, len(own) // SPOILT)][:SPOILT]])}
    for name, pattern in OTHER_SETS.items():
        if name != job:
            files = sorted(DATA.glob(pattern))
            groups[name] = files[:: max(1, len(files) // OTHERS)][: OTHERS if job == "flowers" else SPOILT]
    flagged = {name: sum(model.predict(each)["unfamiliar"] for each in group) for name, group in groups.items()}
    report(
        job,
        flagged={name: round(flagged[name] / len(group), 4) for name, group in groups.items()},
        pictures={name: len(group) for name, group in groups.items()},
        latency_ratio=latency_ratio(Path(bundle["path"], "model.onnx"), model.prepare(own[:1])[:1]),
        status=bundle["status"],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--minutes", type=float, default=1)
    arguments = parser.parse_intermixed_args()
    for job in arguments.jobs:
        measure(job, arguments.folder.resolve(), arguments.minutes)
