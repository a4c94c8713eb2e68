"""Scores the runs that presets.py left on flowers that they never saw. It times nothing, so the machine may be busy.

python tests/benchmarks/accuracy.py OUT FLOWER_PHOTOS

FLOWER_PHOTOS is TensorFlow's whole collection of 3,670, of which those that were trained and validated on are left out.
Targets: fast 93.5%, balanced 96%, accurate 97.5%.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from commands import FLOWERS, lenscast, report


def main(out, photos, unseen):
    seen = {path.name for path in FLOWERS.glob("*/*.jpg")}
    shutil.copytree(photos, unseen, ignore=lambda _, names: seen.intersection(names))
    for run in sorted(out.glob("*/runs/0*"), key=lambda run: run.stat().st_mtime):
        if (name := run.parents[1].name) != "throughput":
            scored = lenscast("eval", run, unseen)
            accuracy, interval = scored["metrics"]["accuracy"], scored["intervals"]["accuracy"]
            report(name, samples=scored["samples"], accuracy=accuracy, interval=interval)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(*map(Path, sys.argv[1:]), Path(scratch, "unseen"))
