"""What the benchmarks share: the real command line and the yardstick, each in a process of its own."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

os.environ["PYSIDE6_OPTION_LAZY"] = "0"  # as `app.launch` sets it

DATA = Path(os.environ.get("LENSCAST_DATA") or "$LENSCAST_DATA").resolve()  # if it is unset, errors name the variable
FLOWERS = DATA / "flowers"


def lenscast(*arguments):
    return json.loads(_output("-m", "lenscast_studio", *arguments, "--json"))


def train(source, project, *options, importing=()):
    """Trains a new project, so that no cache is warm. `wall_seconds` counts the whole training process."""
    lenscast("import", source, "--project", project, *importing)
    began = time.perf_counter()
    result = lenscast("train", project, *options)
    return result | {"wall_seconds": round(time.perf_counter() - began, 1)}


def download_weights(*backbones):
    """So that no download is timed."""
    from lenscast.backbones.catalog import CATALOG
    from lenscast.backbones.download import download

    for name in backbones:
        download(CATALOG[name].source, lambda *_: None)


def yardstick(*arguments):
    return json.loads(_output(Path(__file__).with_name("yardstick.py"), *arguments))


def sets(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def report(name, **figures):
    print(json.dumps({"name": name, **figures}), flush=True)


def _output(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout
