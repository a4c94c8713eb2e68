"""Finding and reading text in one service, beside two services with a client between them. Target: a ratio of 1.3.

python tests/benchmarks/serve_chain.py FINDER READER [--pairs NAME...] [--clients N] [--seconds S]

FINDER and READER are projects, whose newest runs are exported. Each pair of models meets each kind of picture, and the
last line has the geometric means of all those ratios.

The client between the services decodes the image, and rectifies each line with the pipeline's own crop. The plain one
posts each as a PNG to /predict. The tuned one posts them all in one KServe request, without compression.
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import psutil
import tritonclient.http as triton
from commands import FLOWERS, report
from PIL import Image, ImageDraw, ImageFont
from tasks import SERIAL

sys.path.append(str(Path(__file__).resolve().parents[1]))

from lenscast import Project, Run, export, render_scenes
from lenscast.core.images import read_image
from lenscast.runtime.pattern import Pattern
from lenscast.serve import Client
from lenscast.serve.chain import chain
from lenscast.serve.definition import Definition
from lenscast.serve.ops.crop import CropOp
from lenscast.serve.state import Roi
from support import ppocr
from support.servers import running

PAIRS = "fp32", "int8", "pp-ocr"
COUNT = 8  # pictures of each kind


def pictures(folder):
    """By kind, the bytes of JPEG files."""
    for kind, size in {"scenes": (640, 480), "camera": (4032, 3024)}.items():
        render_scenes(folder / kind, COUNT, pattern=SERIAL, backgrounds=FLOWERS, seed=2, size=size)
    (folder / "sheets").mkdir()
    luck, pattern, font = random.Random(0), Pattern(SERIAL), ImageFont.load_default(44)
    for number in range(COUNT):
        sheet = Image.new("RGB", (1280, 960), "ivory")
        for row, column in np.ndindex(10, 3):
            ImageDraw.Draw(sheet).text((50 + 410 * column, 40 + 90 * row), pattern.sample(luck), "navy", font)
        sheet.rotate(luck.uniform(-2, 2), Image.Resampling.BICUBIC, fillcolor="ivory").save(
            folder / "sheets" / f"{number}.jpg"
        )
    kinds = "scenes", "sheets", "camera"
    return {kind: [path.read_bytes() for path in sorted((folder / kind).rglob("*.jpg"))] for kind in kinds}


def pipeline_of(pair, projects, folder):
    """None if an export is not verified."""
    if pair == "pp-ocr":
        ppocr.install()
        whole = Definition.load(ppocr.pipeline_file(folder))
        return Definition(steps=whole.steps[:3])
    runs = [Run.find(Project(project)).folder for project in projects]
    places = folder / pair / "finder", folder / pair / "reader"
    bundles = [export(run, "onnx", pair, place)[0] for run, place in zip(runs, places, strict=True)]
    if all(bundle.status == "verified" for bundle in bundles):
        return chain([bundle.path for bundle in bundles], ["text-detect", "crop", "text-recognize"])
    report(pair, not_measured=[bundle.message for bundle in bundles])
    return None


def served(steps, path):
    Definition(steps=[steps[0].model_copy(update={"after": []}), *steps[1:]]).save(path)
    return running(path)


def ways_to_read(both, finder, reader, crop):
    @cache
    def connected(kind, address, thread):
        return kind(address)

    def ask(server, image):
        return connected(Client, server.url, threading.current_thread()).predict(image)

    def crops_of(image):
        lines = ask(finder, image)["lines"]
        picture = read_image(image) if lines else None
        return [crop.view(picture, Roi(("", 0), {"": line})).content for line in lines]

    def one_service(image):
        return [line["text"] for line in ask(both, image)["lines"]]

    def plain_client(image):
        return [ask(reader, each)["text"] for each in crops_of(image)]

    def tuned_client(image):
        if not (files := [cv2.imencode(".ppm", each[..., ::-1])[1].tobytes() for each in crops_of(image)]):
            return []
        tensor = triton.InferInput("image", [len(files)], "BYTES").set_data_from_numpy(np.array(files, object))
        client = connected(triton.InferenceServerClient, reader.address, threading.current_thread())
        return [json.loads(each)["text"] for each in client.infer("pipeline", [tensor]).as_numpy("answer")]

    return one_service, plain_client, tuned_client


def cpu_seconds():
    me = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in (me, *me.children()))


def compare(ways, images, clients, least_seconds):
    """The ways take turns, so that all meet the same machine."""
    seconds, cpu, texts, count = Counter(), Counter(), {}, 0
    with ThreadPoolExecutor(clients) as pool:
        for way in ways:
            list(pool.map(way, images[:clients]))
        while seconds.total() < least_seconds:
            turn = images * (max(round(count / seconds[ways[0]] / len(images)), 1) if count else 1)  # about a second
            count += len(turn)
            for way in ways:
                began, used = time.perf_counter(), cpu_seconds()
                texts[way] = [sorted(each) for each in pool.map(way, turn)]
                seconds[way] += time.perf_counter() - began
                cpu[way] += cpu_seconds() - used
    one, plain, tuned = ways
    return {
        "lines_an_image": round(statistics.mean(map(len, texts[one])), 1),
        "same_texts": texts[one] == texts[plain] == texts[tuned],
        "images_per_s": round(count / seconds[one], 2),
        "ratio": round(seconds[plain] / seconds[one], 2),
        "ratio_to_tuned": round(seconds[tuned] / seconds[one], 2),
        "cpu_ms_an_image": round(1000 * cpu[one] / count),
        "cpu_ratio": round(cpu[plain] / cpu[one], 2),
        "cpu_ratio_to_tuned": round(cpu[tuned] / cpu[one], 2),
    }


def main(scratch):
    parser = argparse.ArgumentParser()
    parser.add_argument("finder")
    parser.add_argument("reader")
    parser.add_argument("--pairs", nargs="+", choices=PAIRS, default=PAIRS)
    parser.add_argument("--clients", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=10, help="at least, for each pair and kind of picture")
    given, results = parser.parse_args(), []
    kinds = pictures(scratch)
    for pair in given.pairs:
        if not (pipeline := pipeline_of(pair, (given.finder, given.reader), scratch)):
            continue
        find, crop, read = pipeline.steps[:3]
        with (
            served([find, crop, read], scratch / "both.toml") as both,
            served([find], scratch / "finder.toml") as finder,
            served([read], scratch / "reader.toml") as reader,
        ):
            ways = ways_to_read(both, finder, reader, CropOp(**crop.settings))
            for kind, images in kinds.items():
                results.append(compare(ways, images, given.clients, given.seconds))
                report(f"{pair} on {kind}", **results[-1])
    keys = [key for key in results[0] if "ratio" in key]
    report("serve_chain", **{key: round(statistics.geometric_mean(each[key] for each in results), 2) for key in keys})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
