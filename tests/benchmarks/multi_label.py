"""Several labels on a picture, with the defaults, scored from the ONNX export on the data set's own test split.

python tests/benchmarks/multi_label.py FOLDER

The source has some pictures in two splits. Health's remedy first puts each of them in one.
"""

import argparse
import time
from pathlib import Path

from commands import DATA, download_weights, lenscast, report

from lenscast.datasets import health


def prepare(project):
    imported = lenscast("import", DATA / "protective-equipment", "--project", project)
    health.fix(project, "leaks")
    assert imported["task"] == "multi-label" and "leaks" not in health.examine(project).findings
    return imported["samples"]


def score(run, project):
    (bundle,) = lenscast("export", run, "--to", "onnx")["bundles"]
    tested = lenscast("eval", bundle["path"], project, "--split", "test")
    precisions = {each["name"]: round(each["metrics"]["ap"], 3) for each in tested["classes"]}
    return {"status": bundle["status"], "tested": tested["samples"], "metrics": tested["metrics"], "ap": precisions}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    project = parser.parse_args().folder / "protective-equipment"
    download_weights("dinov2-small")
    samples, began = prepare(project), time.perf_counter()
    trained = lenscast("train", project)
    seconds = round(time.perf_counter() - began, 1)
    report("protective-equipment", samples=samples, wall_seconds=seconds, **score(trained["run"], project))


if __name__ == "__main__":
    main()
