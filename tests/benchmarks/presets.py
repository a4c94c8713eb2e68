"""The presets, time budgets and training throughput, beside the yardstick. Download the weights first.

    python tests/benchmarks/presets.py --test FOLDER [--only fast balanced accurate throughput 1 2.5 ...]

FOLDER holds class folders of pictures that no run sees. A number after --only is a time budget in minutes.
Targets: fast 93.5% in 1/15 of the yardstick's time, balanced 96% in 1/5, accurate 97.5% in no more than it;
a budget kept within 10%; 2.5 times the yardstick's images a second.
"""

import argparse
import tempfile
from pathlib import Path

from commands import FLOWERS, lenscast, report, sets, train, yardstick

PRESETS = "fast", "balanced", "accurate"
AS_THE_YARDSTICK = {"backbones.name": "resnet18", "core.image_size": 224, "backbones.trainable": 1, "core.epoch_num": 1}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, default=FLOWERS)
    parser.add_argument("--test", type=Path, required=True)
    parser.add_argument("--only", nargs="+", default=[*PRESETS, "throughput", "0.5", "2"])
    given = parser.parse_args()

    baseline = yardstick("train", given.data)
    report("yardstick", **baseline)
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.only:
            project = Path(scratch, name)
            if name == "throughput":
                rate = train(given.data, project, *sets(AS_THE_YARDSTICK))["images_per_s"]
                report(name, images_per_s=rate, ratio=round(rate / baseline["images_per_s"], 2))
                continue
            result = train(given.data, project, "--preset" if name in PRESETS else "--minutes", name)
            report(
                name,
                seconds=result["wall_seconds"],
                times_faster=round(baseline["seconds"] / result["wall_seconds"], 1),
                val_accuracy=result["metrics"]["accuracy"],
                test_accuracy=lenscast("eval", result["run"], given.test)["metrics"]["accuracy"],
            )


if __name__ == "__main__":
    main()
