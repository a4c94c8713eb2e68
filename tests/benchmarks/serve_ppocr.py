"""The PP-OCR pair in a pipeline, beside RapidOCR with the same settings. Target: a ratio of 1.2, with the same texts.

`ratio` takes the images one at a time on both sides. `folder_ratio` is for `lenscast predict`, which overlaps them.

python tests/benchmarks/serve_ppocr.py [--images FOLDER] [--most N]
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from commands import DATA, report

sys.path.append(str(Path(__file__).resolve().parents[1]))

import lenscast
from support import ppocr


def main(scratch):
    parser = argparse.ArgumentParser()
    parser.add_argument("--images", type=Path, default=DATA / "scene-text" / "ch4_test_images")
    parser.add_argument("--most", type=int, default=25)
    given = parser.parse_args()
    files = sorted(given.images.rglob("*.jpg"))[: given.most]
    ppocr.install()
    pipeline, theirs = lenscast.Pipeline(ppocr.pipeline_file(scratch)), ppocr.peer()

    def ours(file):
        return [line["text"] for line in pipeline.predict(file)["lines"]]

    seconds, texts = {theirs: 0, ours: 0}, {theirs: [], ours: []}
    for read in seconds:
        read(files[0])
    for file in files:  # in turns, so that both meet the same machine
        for read in seconds:
            began = time.perf_counter()
            texts[read].append(Counter(read(file)))
            seconds[read] += time.perf_counter() - began
    began = time.perf_counter()
    lenscast.predict(pipeline, files)
    folder_seconds = time.perf_counter() - began
    pairs = list(zip(texts[theirs], texts[ours], strict=True))
    report(
        "serve_ppocr",
        images=len(files),
        images_with_the_same_texts=sum(one == other for one, other in pairs),
        rapidocr_lines=sum(one.total() for one, _ in pairs),
        same_lines=sum((one & other).total() for one, other in pairs),
        differences=[(list(one - other), list(other - one)) for one, other in pairs if one != other],
        rapidocr_images_per_s=round(len(files) / seconds[theirs], 2),
        images_per_s=round(len(files) / seconds[ours], 2),
        ratio=round(seconds[theirs] / seconds[ours], 2),
        folder_ratio=round(seconds[theirs] / folder_seconds, 2),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
