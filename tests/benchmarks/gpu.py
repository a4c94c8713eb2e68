"""Training throughput on an NVIDIA GPU beside the yardstick, and how busy the card is. It has not been run by us.

    python tests/benchmarks/gpu.py OUT [--epochs 60]

Both train ResNet-18 at 224 px in batches of 32. nvidia-smi is asked for the card's utilisation ten times a second, and
the samples from the run's first logged step to its last count. Targets: 3 times the yardstick, and 95% busy.
"""

import argparse
import statistics
import subprocess
import threading
import time
from pathlib import Path

import torch
from commands import FLOWERS, download_weights, report, yardstick
from presets import AS_THE_YARDSTICK

import lenscast


def watch_utilisation(samples):
    """Appends (time, percent) until the returned process is ended."""
    card = f"--id=GPU-{torch.cuda.get_device_properties(0).uuid}"
    query = ["nvidia-smi", card, "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits", "--loop-ms=100"]
    process = subprocess.Popen(query, stdout=subprocess.PIPE, text=True)

    def read():
        for line in process.stdout:
            samples.append((time.perf_counter(), float(line)))

    threading.Thread(target=read, daemon=True).start()
    return process


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, default=FLOWERS)
    parser.add_argument("--epochs", type=int, default=60)
    given = parser.parse_args()
    if not torch.cuda.is_available():
        print("This computer has no NVIDIA GPU, so nothing is measured.")
        return

    download_weights("resnet18")
    baseline = yardstick("train", given.data)
    project, samples, steps = lenscast.import_data(given.data, given.out), [], []
    settings = AS_THE_YARDSTICK | {"core.epoch_num": given.epochs, "core.train_batch_size": 32, "core.device": "cuda"}
    watcher = watch_utilisation(samples)
    try:
        run = lenscast.train(
            project,
            settings=settings,
            listener=lambda event: event.kind == "stepped" and steps.append(time.perf_counter()),
        )
    finally:
        watcher.terminate()
    rate = run.record.images_per_s
    report(
        "gpu",
        card=torch.cuda.get_device_name(0),
        images_per_s=round(rate),
        yardstick_images_per_s=baseline["images_per_s"],
        ratio=round(rate / baseline["images_per_s"], 2),
        busy=round(statistics.fmean(percent for at, percent in samples if steps[0] <= at <= steps[-1]) / 100, 3),
    )


if __name__ == "__main__":
    main()
