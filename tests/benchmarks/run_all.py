"""Runs the benchmarks, and prints every target with its figure. Nothing else should run on the machine meanwhile.

    xvfb-run -a python tests/benchmarks/run_all.py FOLDER [NAME...] [--skip NAME...]
    python tests/benchmarks/run_all.py FOLDER --table

LENSCAST_DATA names the folder of public data sets, which docs/figures.md describes.
A benchmark writes its figures to FOLDER/NAME.txt as they come, and its messages to FOLDER/NAME.log. One that fails does
not stop the others. The table is made from all that FOLDER holds, so the benchmarks may be run a few at a time.
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from commands import DATA
from targets import table

from lenscast.core.processes import kill_tree


class Benchmark(NamedTuple):
    command: str  # {out} is a folder of its own, {work} holds those of all, and the rest are this script's options
    minutes: float  # roughly, on two fast cores


BENCHMARKS = {
    "chain": Benchmark("chain.py", 0.3),
    "loader": Benchmark("loader.py", 0.6),
    "preview": Benchmark("preview.py", 0.4),
    "stream": Benchmark("stream.py", 0.5),
    "import": Benchmark("importing.py", 2),
    "duplicates": Benchmark("duplicates.py", 1),
    "curves": Benchmark("curves.py", 0.2),
    "browser": Benchmark("browser.py", 1),
    "window": Benchmark("window.py", 1.5),
    "outline": Benchmark("outline.py", 5),
    "housing": Benchmark("hard_cases.py --only housing", 0.4),
    "loop": Benchmark("loop.py overhead", 1),
    "memory": Benchmark("loop.py memory", 1.5),
    "head-memory": Benchmark("head_memory.py", 2),
    "serve-overhead": Benchmark("serve_overhead.py", 0.3),
    "serve-ppocr": Benchmark("serve_ppocr.py", 1.5),
    "serve-soak": Benchmark("serve_soak.py", 2),
    "watch": Benchmark("watching.py", 8),
    "shrink": Benchmark("shrink.py {out}", 60),
    "export-resnet": Benchmark("export_speed.py latency {out}", 2),
    "export-click": Benchmark("export_speed.py click {out}", 1),
    "presets": Benchmark("presets.py {out}", 14),
    "gpu": Benchmark("gpu.py {out}", 2),
    "accuracy": Benchmark("accuracy.py {work}/presets {flower_photos}", 6),
    "export-dinov2": Benchmark("export_speed.py latency {out} --backbone dinov2-small", 4),
    "hard-cases": Benchmark("hard_cases.py --only speck shade digits tiles", 5),
    "labelling": Benchmark("labelling.py {out}", 12),
    "text": Benchmark("text.py", 0.5),
    "unfamiliar": Benchmark("unfamiliar.py {out}", 8),
    "multi-label": Benchmark("multi_label.py {out}", 4),
    "anomaly": Benchmark("anomaly.py {out}", 25),
    "objects": Benchmark("objects.py {out}", 30),
    "text-accuracy": Benchmark("text_accuracy.py {out} --unseen-fonts {unseen_fonts}", 30),
    "tasks": Benchmark("tasks.py {out} --unseen-fonts {unseen_fonts}", 100),
    "serve-chain": Benchmark("serve_chain.py {work}/tasks/scenes {work}/tasks/serial-codes", 14),
}
PATIENCE = 8  # times its usual length, after which a benchmark is taken to hang


def run(name, folder, options):
    """Gives what became of it."""
    benchmark, work = BENCHMARKS[name], folder / "work"
    try:
        script, *rest = (word.format(out=work / name, work=work, **options) for word in benchmark.command.split())
    except KeyError as error:
        return f"not run: it needs --{error.args[0].replace('_', '-')}"
    shutil.rmtree(work / name, ignore_errors=True)
    command, began = [sys.executable, Path(__file__).parent / script, *rest], time.perf_counter()
    with (folder / f"{name}.txt").open("wb") as figures, (folder / f"{name}.log").open("wb") as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=figures, stderr=log)
    try:
        process.wait(60 * benchmark.minutes * PATIENCE)
    except subprocess.TimeoutExpired:
        kill_tree(process.pid)
    outcome = f"FAILED (see {log.name})" if process.wait() else "done"
    return f"{outcome} in {time.perf_counter() - began:.0f} s"


def saved(folder):
    """For each benchmark, its reports by name. Of two with one name, the later counts."""
    results = {}
    for path in folder.glob("*.txt"):
        reports = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line.startswith("{")]
        results[path.stem] = {report["name"]: report for report in reports}
    return results


def main():
    lengths = "Minutes: " + ", ".join(f"{name} {each.minutes:g}" for name, each in BENCHMARKS.items())
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], epilog=lengths)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="all, unless some are named")
    parser.add_argument("--skip", nargs="+", default=[], metavar="NAME")
    parser.add_argument("--table", action="store_true", help="run nothing")
    parser.add_argument("--flower-photos", metavar="DIR", help="all of TensorFlow's flower_photos, for `accuracy`")
    parser.add_argument("--unseen-fonts", metavar="DIR", help="five families that are not installed, for `tasks`")
    given = parser.parse_intermixed_args()
    if unknown := {*given.names, *given.skip} - set(BENCHMARKS):
        parser.error(f"there is no benchmark named {', '.join(sorted(unknown))}; choose from {', '.join(BENCHMARKS)}")
    if not (given.table or DATA.is_dir()):
        parser.error("set LENSCAST_DATA to the folder of public data sets; docs/figures.md lists them")
    folder, options = given.folder.resolve(), {key: value for key, value in vars(given).items() if value}
    for name in [] if given.table else given.names or BENCHMARKS:
        if name not in given.skip:
            (folder / "work").mkdir(parents=True, exist_ok=True)
            print(f"{name}, about {BENCHMARKS[name].minutes:g} min: ", end="", file=sys.stderr, flush=True)
            print(run(name, folder, options), file=sys.stderr)
    print(table(saved(folder)))


if __name__ == "__main__":
    main()
