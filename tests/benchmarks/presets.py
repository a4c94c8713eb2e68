"""The presets, time budgets and training throughput, beside the yardstick.

    python tests/benchmarks/presets.py OUT [--only fast balanced accurate throughput 1 2.5 ...]

A number after --only is a time budget in minutes. The runs stay in OUT, a new folder, for accuracy.py to score.
Targets: fast in 1/18 of the yardstick's time, balanced in 1/5, accurate in no more than it; a budget kept within 10%.
"""

import argparse
from pathlib import Path

from commands import FLOWERS, download_weights, report, sets, train, yardstick

PRESETS = "fast", "balanced", "accurate"
AS_THE_YARDSTICK = {
    "backbones.name": "resnet18",
    "backbones.pretrained": "false",  # so that no head is fitted first; a step costs the same
    "core.image_size": 224,
    "core.epoch_num": 1,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path, default=FLOWERS)
    parser.add_argument("--only", nargs="+", default=["fast", "throughput", "balanced", "1", "accurate"])
    given = parser.parse_args()

    given.out.mkdir(parents=True)
    download_weights("resnet18", "dinov2-small", "dinov2-base")
    baseline = yardstick("train", given.data)
    report("yardstick", **baseline)
    for name in given.only:
        if name == "throughput":
            rate = train(given.data, given.out / name, *sets(AS_THE_YARDSTICK))["images_per_s"]
            report(name, images_per_s=rate, ratio=round(rate / baseline["images_per_s"], 2))
        else:
            result = train(given.data, given.out / name, "--preset" if name in PRESETS else "--minutes", name)
            faster = round(baseline["seconds"] / result["wall_seconds"], 1)
            report(name, seconds=result["wall_seconds"], times_faster=faster, val=result["metrics"], run=result["run"])


if __name__ == "__main__":
    main()
