"""Duplicate search on ten times the data: its time, and how many planted copies it finds. Target: 12 times.

python tests/benchmarks/duplicates.py [--sizes 10000 100000] [--repeats 3]

One picture in fifty is a smaller, darker, recompressed copy of another. The time is that of the search: reading the
fingerprints from the index, searching, and storing the families.
"""

import argparse
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from commands import report

from lenscast import Project
from lenscast.core.fingerprints import fingerprint
from lenscast.datasets.duplicates import find_duplicates

EVERY = 50


def fingerprints(count):
    chance, picture = np.random.default_rng(0), None
    for number in range(count):
        if number % EVERY == 1:
            copy = (cv2.resize(picture, (48, 48), interpolation=cv2.INTER_AREA) * 0.85).astype(np.uint8)
            yield fingerprint(
                cv2.imdecode(cv2.imencode(".jpg", copy, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], 1), (200, 200)
            )
        else:
            picture = cv2.resize(chance.integers(0, 255, (7, 7, 3), np.uint8), (64, 64), interpolation=cv2.INTER_CUBIC)
            yield fingerprint(picture, (256, 256))


def build(folder, prints):
    project, chance = Project.create(folder, "classify"), np.random.default_rng(1)
    with project.index.transaction() as db:
        rows = ((f"{number}.jpg", chance.bytes(16), look) for number, look in enumerate(prints))
        db.executemany("INSERT INTO samples (source, path, digest, fingerprint) VALUES (1, ?, ?, ?)", rows)
    return project


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sizes", type=int, nargs=2, default=[10_000, 100_000])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    prints, seconds = list(fingerprints(max(options.sizes))), {}
    with tempfile.TemporaryDirectory() as scratch:
        for size in options.sizes:
            project, times = build(Path(scratch) / str(size), prints[:size]), []
            for _ in range(options.repeats):
                start = time.perf_counter()
                find_duplicates(project)
                times.append(time.perf_counter() - start)
            seconds[size] = float(np.median(times))
            family = dict(project.index.db.execute("SELECT sample - 1, family FROM copies"))
            found = sum(family.get(first, -1) == family.get(first + 1) for first in range(0, size, EVERY))
            wrong = sum(number % EVERY > 1 for number in family)
            report(f"{size} images", seconds=round(seconds[size], 2), found=found * EVERY / size, wrongly_tied=wrong)
            project.index.close()
    report("duplicates", time_ratio=round(seconds[max(seconds)] / seconds[min(seconds)], 1))


if __name__ == "__main__":
    main()
