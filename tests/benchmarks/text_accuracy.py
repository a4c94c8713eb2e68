"""The text tasks, scored from the ONNX export on data that the run never saw, beside the published model's own score.

python tests/benchmarks/text_accuracy.py FOLDER [--preset P | --minutes M] [--plates DIR] [--unseen-fonts DIR] [JOB...]

FOLDER keeps the data and the projects. The weights are the copy in the `rapidocr` wheel. The published models run in
ONNX Runtime with their maker's settings. `--plates` is `seg_and_ocr` of openalpr/benchmarks. Serial codes are scored in
the fonts of `--unseen-fonts`, none of which may be installed.
"""

import argparse
import random
import shutil
import sys
import time
from pathlib import Path

import cv2
import numpy as np
from commands import DATA, report

sys.path.append(str(Path(__file__).resolve().parents[1]))

import lenscast
from lenscast.backbones.ppocr_files import characters_of
from lenscast.runtime.metrics.evaluation import Mark
from lenscast.runtime.metrics.text_detection import match_lines
from lenscast.serve.external_onnx.network import OnnxModel
from support import ppocr
from support.prints import STYLES, draw_prints

SERIAL = "[A-HJ-NP-Z]{2}[0-9]{4}-[A-HJ-NP-Z0-9]{3}"
DETECTOR = """
[[ops]]
op = "text-detect"
model = '{}'
threshold = 0.45
input = {{ fit = "scale", channels = "bgr", mean = [0.485, 0.456, 0.406], std = [0.229, 0.224, 0.225] }}
output = {{ pixel_threshold = 0.2, unclip = 1.4 }}
"""


def plates(folder, options):
    rows = [line.split(",") for line in (options.plates / "groundtruth.csv").read_text().split()]
    random.Random(0).shuffle(rows)
    for name, part in ("train", rows[:100]), ("test", rows[100:]):
        (folder / name).mkdir(parents=True)
        for file, *_ in part:
            shutil.copy(options.plates / "usimages" / file, folder / name)
        (folder / name / "labels.txt").write_text("".join(f"{file}\t{text}\n" for file, _, text in part))
    return folder / "train", {"test": folder / "test"}


def serial_codes(folder, options):
    lenscast.render_lines(folder / "train", options.codes, pattern=SERIAL, backgrounds=DATA / "flowers")
    unseen = {"backgrounds": DATA / "raccoon" / "images", "fonts": [options.unseen_fonts], "seed": 1}
    lenscast.render_lines(folder / "test", options.codes // 3, pattern=SERIAL, **unseen)
    return folder / "train", {"test": folder / "test"}


def prints(folder, options):
    """Ordinary print is scored too, to see whether the model forgets it."""
    tests = {style: draw_prints(folder / style, 100, seed, [style]) for seed, style in enumerate(STYLES, 1)}
    lenscast.render_lines(folder / "ordinary", 100, pattern=r"\d{5}", fonts=[options.unseen_fonts], seed=1)
    return draw_prints(folder / "train", 150), tests | {"ordinary": folder / "ordinary"}


def new_characters(folder, options):
    """The published model has no Cyrillic."""
    pattern = "[БГДЖЗИЛПФЦЧШЭЮЯ0-9]{5}"
    for name, count, seed in ("train", 150, 0), ("test", 100, 1):
        lenscast.render_lines(folder / name, count, pattern=pattern, seed=seed)
    return folder / "train", {"test": folder / "test"}


JOBS = {  # each gives the data to train on, and those to score on; None is the project's test split
    "words": lambda folder, options: (DATA / "words", {"test": None}),
    "scene-text": lambda folder, options: (DATA / "scene-text", {"test": None}),
    "plates": plates,
    "serial-codes": serial_codes,
    "prints": prints,
    "new-characters": new_characters,
}


def published_reading(outcomes, alphabet):
    """Word accuracy with all of its characters, and with those of the project."""
    model, symbols = OnnxModel(ppocr.RECOGNIZER_FILE), ["", *characters_of(ppocr.RECOGNIZER_FILE)]
    limits = {"whole": np.ones(len(symbols)), "limited": np.isin(symbols, ["", *alphabet])}
    right = dict.fromkeys(limits, 0)
    for outcome in outcomes:
        pixels = cv2.imread(outcome.file)
        width = int(np.ceil(48 * pixels.shape[1] / pixels.shape[0]))
        row = np.zeros((1, 3, 48, max(width, 320)), np.float32)
        row[0, ..., :width] = cv2.resize(pixels, (width, 48)).transpose(2, 0, 1) / 127.5 - 1
        (steps,) = model(row).values()
        for name, allowed in limits.items():
            path = (steps[0] * allowed).argmax(1)
            text = "".join(symbols[at] for at in path[np.diff(path, prepend=0) != 0])
            right[name] += " ".join(text.split()).casefold() == outcome.truth.casefold()
    return {name: round(count / len(outcomes), 4) for name, count in right.items()}


def published_detection(outcomes, folder):
    (folder / "published.toml").write_text(DETECTOR.format(ppocr.DETECTOR_FILE))
    pipeline, right, total = lenscast.Pipeline(folder / "published.toml"), 0, 0
    for outcome in outcomes:
        outlines = [np.array(line["polygon"], float) for line in pipeline.predict(outcome.file)["lines"]]
        found = [Mark(label="text", box=[*each.min(0), *each.max(0)], polygons=[each.ravel()]) for each in outlines]
        labelled = [mark.model_copy() for mark in outcome.labelled]
        match_lines(labelled, found)
        right += sum(mark.verdict == "right" for mark in found)
        total += sum(mark.verdict != "ignored" for mark in labelled + found)
    return {"hmean": round(2 * right / total, 4)}


def measure(job, options):
    folder = options.folder.resolve() / job
    shutil.rmtree(folder, ignore_errors=True)
    source, tests = JOBS[job](folder, options)
    project, began = lenscast.import_data(source, folder / "project"), time.process_time()
    alone = {"datasets.read_text": False} if project.spec.reads("datasets.read_text") else {}
    run = lenscast.train(project, preset=options.preset, minutes=options.minutes, settings=alone)
    cost = {"cpu_seconds": round(time.process_time() - began), "steps": run.record.plan.fine_tuning.steps}
    report(job, **cost, validation=run.metrics)
    score(job, run, tests, options)


def score(job, run, tests, options):
    (bundle,) = lenscast.export(run)
    report(f"{job} export", status=bundle.status, latency_ms=bundle.latency_ms)
    for name, data in tests.items():
        scored = lenscast.evaluate(bundle.path, data) if data else lenscast.evaluate(bundle.path, split="test")
        figures = {"samples": scored.samples, "metrics": scored.metrics, "intervals": scored.intervals}
        if not options.ours_only:
            alphabet, outcomes = run.record.signature.details.alphabet, scored.outcomes
            theirs = (
                published_reading(outcomes, alphabet) if alphabet else published_detection(outcomes, options.folder)
            )
            figures["published"] = theirs
        report(f"{job} {name}", **figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", default=list(JOBS))
    parser.add_argument("--preset")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--plates", type=Path, default=DATA / "plates" / "seg_and_ocr")
    parser.add_argument("--unseen-fonts", type=Path)
    parser.add_argument("--codes", type=int, default=3000, help="to train on; a third as many are scored")
    parser.add_argument("--ours-only", action="store_true", help="do not score the published models")
    arguments = parser.parse_intermixed_args()
    with ppocr.as_published(arguments.folder.resolve() / "home"):
        for job in arguments.jobs:
            measure(job, arguments)
