"""Peak memory of the `fast` preset on 1,000 and on 10,000 pictures of noise. Target: nearly flat.

python tests/benchmarks/head_memory.py [--set KEY=VALUE]...
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from commands import download_weights, lenscast, report, sets
from PIL import Image

COUNTS = 1000, 10_000


def peak_mb(folder, count):
    rng = np.random.default_rng(0)
    for name in "ab":
        (folder / "data" / name).mkdir(parents=True)
        for number in range(count // 2):
            Image.fromarray(rng.integers(0, 256, (32, 32, 3), np.uint8)).save(folder / "data" / name / f"{number}.png")
    lenscast("import", folder / "data", "--project", folder / "project")
    options = ["--preset=fast", *sets({"backbones.name": "resnet18", "core.image_size": 32}), *sys.argv[1:]]
    command = [sys.executable, "-m", "lenscast_studio", "train", folder / "project", *options]
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0
    return peak >> 20


if __name__ == "__main__":
    download_weights("resnet18")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LENSCAST_HOME"] = f"{scratch}/home"
        report("head_memory", pictures=COUNTS, peak_mb=[peak_mb(Path(scratch, str(count)), count) for count in COUNTS])
