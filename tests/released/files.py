"""A release's zip: making it, and the answers that its files give."""

import json
import shutil
import sqlite3
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image

import lenscast
from lenscast import project as project_format
from lenscast.datasets import edits, queries
from lenscast.models import state_file as checkpoint_format
from lenscast.project.trust import trust
from lenscast.runs import run as run_format
from lenscast.runtime import bundle as bundle_format
from lenscast.serve import definition as pipeline_format
from lenscast.serve.export import export_pipeline
from released import networks
from support import tiny_bundles
from support.drawing import draw_shapes

HERE = Path(__file__).resolve().parent
ZIPS = sorted(HERE.glob("*.zip"), key=lambda path: [int(part) for part in path.stem.split(".")])
FORMATS = {
    "project": project_format.FORMAT_VERSION,
    "run": run_format.FORMAT_VERSION,
    "checkpoint": checkpoint_format.FORMAT_VERSION,
    "bundle": bundle_format.FORMAT_VERSION,
    "pipeline": pipeline_format.FORMAT_VERSION,
}
FINISHED, STOPPED = "project/runs/001-balanced", "project/runs/002-balanced"
BUNDLE = "project/exports/001-balanced-onnx"
PICTURE = "pictures/disc/0-000.png"
ASKED = {  # each model, and the file that it answers for
    FINISHED: PICTURE,
    BUNDLE: PICTURE,
    "project/pipelines/one.toml": PICTURE,
    "pipeline": "scene.png",
    "bundles/detector": "scene.png",
    "bundles/segmenter": "scene.png",
    "bundles/line_finder": "scene.png",
    "bundles/line_reader": "line.png",
    "bundles/regressor": "rows.csv",
}

_CONFIG = """from torch import nn
from lenscast.config import new

config = new()
config.backbones.net = nn.Sequential(
    nn.Conv2d(3, 4, 5, 2), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(36, 12), nn.ReLU()
)
"""
_SETTINGS = {
    "core.image_size": 16,
    "core.epoch_num": 12,
    "core.train_batch_size": 8,
    "core.lr": 0.02,
    "core.precision": "fp32",
    "core.device": "cpu",
    "core.disable_git": True,
    "core.log_every": 6,
    "aug.chain": "Flip@0.5 => ColorJitter",
}
_OWN_OP = """class Brightness:
    def __init__(self, least):
        self.least = least

    def answer(self, picture, found):
        return {"bright": picture.mean() > self.least}
"""
_EVERY_OP = """name = "everything"
ops = [
    { name = "find", op = "detect", model = "bundles/detector", threshold = 0.4 },
    { op = "filter", keep = ["width >= 32", "label in red, blue"], most = 5 },
    { op = "crop", margin = 0.1 },
    { name = "grade", op = "classify", model = "mean.onnx", names = ["ripe", "unripe", "mouldy"], input = { width = 8, height = 8 } },
    { name = "own", op = "python", code = "own.py", class = "Brightness", gives = ["bright"], arguments = { least = 9 } },
    { name = "judge", op = "rule", each = ["grade.label != mouldy"], at_least = 1 },
    { op = "text-detect", model = "bundles/line_finder", after = [] },
    { name = "cut", op = "crop" },
    { op = "text-recognize", model = "bundles/line_reader" },
    { op = "reading-order" },
    { op = "segment", model = "bundles/segmenter", after = [] },
    { op = "join", after = ["judge", "reading-order", "segment"] },
]
"""  # noqa: E501 - an inline table cannot be broken
_ELSEWHERE = "/elsewhere"  # stands for the folder in which the files were made


def unpacked(path, folder):
    """With its own code trusted."""
    shutil.unpack_archive(path, folder)
    trust(lenscast.Project(folder / "project"))
    return folder


def recorded(folder):
    return json.loads((folder / "recorded.json").read_bytes())


def samples_in(project):
    """Every sample, as the browser lists them."""
    ids = [*queries.select(project), *queries.select(project, queries.Query(state="excluded"))]
    return [
        [Path(each.path).relative_to(project.folder.parent).as_posix(), each.label, each.split, bool(each.excluded)]
        for each in project.index.get(ids)
    ]


def answers_of(folder, model):
    """Without paths and wordings. A mask is given by the pixels of each class."""
    loaded = lenscast.Pipeline(folder / model, trust=True) if model == "pipeline" else folder / model
    answers = lenscast.predict(loaded, folder / ASKED[model], masks=folder.parent / "masks")
    for answer in answers:
        del answer["file"]
        for wording in "reasons", "reason", "cause", "verdict":
            answer.pop(wording, None)
        if "mask" in answer:
            with Image.open(answer["mask"]) as mask:
                answer["mask"] = np.bincount(np.ravel(mask)).tolist()
    return answers


def make(path, scratch):
    folder = scratch / "release"
    project = _project(folder)
    _pipelines(folder)
    facts = {
        "formats": FORMATS,
        "classes": project.classes,
        "samples": samples_in(project),
        "metrics": lenscast.evaluate(folder / FINISHED).metrics,
        "answers": {model: answers_of(folder, model) for model in ASKED},
        "outputs": networks.make_runs(folder / "networks", scratch),
    }
    (folder / "recorded.json").write_text(json.dumps(facts))
    project.index.close()
    _pack(folder, path)


def _project(folder):
    pictures = draw_shapes(folder / "pictures", {"bar": 11, "dash": 10, "disc": 10}, size=(20, 20))
    project = lenscast.import_data(pictures, folder / "project")
    (project.folder / "config.py").write_text(_CONFIG)
    trust(project)
    project.configure(_SETTINGS)
    edits.rename_class(project, "dash", "tiré")
    edits.exclude(project, queries.select(project)[:1])
    lenscast.train(project)

    def stop_soon(event):
        if event.kind == "validated":
            lenscast.Run.find(project).request_stop()

    lenscast.train(project, listener=stop_soon)
    (bundle,) = lenscast.export(folder / FINISHED, "onnx")
    assert (bundle.status, Path(bundle.path)) == ("verified", folder / BUNDLE)
    assert lenscast.Run(folder / STOPPED).resumable
    return project


def _pipelines(folder):
    for name in ("detector", "segmenter", "line_finder", "line_reader", "regressor"):
        getattr(tiny_bundles, name)(folder / "bundles" / name)
    scene = tiny_bundles.page(["RGB", "BR"])
    scene[96:144, 16:80], scene[96:160, 160:208] = (255, 0, 0), (0, 0, 255)
    Image.fromarray(scene).save(folder / "scene.png")
    Image.fromarray(scene[16:32, 16:72]).save(folder / "line.png")
    (folder / "rows.csv").write_text("a,b\n1,2\n5,1\n")
    (folder / "project" / "pipelines").mkdir(exist_ok=True)
    step = pipeline_format.PipelineStep(name="shape", op="classify", model=folder / BUNDLE)
    pipeline_format.Definition(name="one", steps=[step]).save(folder / "project" / "pipelines" / "one.toml")

    net = tiny_bundles.Net("n", 3, 8, 8)
    net.Flatten(net.GlobalAveragePool("x"))
    parts = net.save(folder / "mean.onnx"), folder / "own.py", folder / "everything.toml"
    parts[1].write_text(_OWN_OP)
    parts[2].write_text(_EVERY_OP)
    export_pipeline(pipeline_format.Definition.load(parts[2]), folder / "pipeline")
    for part in parts:
        part.unlink()


def _pack(folder, path):
    """As if the files had been made on another computer, which they must not tell of."""
    for needless in folder / "project" / "cache", folder / FINISHED / "checkpoints":
        shutil.rmtree(needless, ignore_errors=True)
    with closing(sqlite3.connect(folder / "project" / "index.sqlite", isolation_level=None)) as db:
        moved = "UPDATE sources SET root = replace(root, :old, :new), origin = replace(origin, :old, :new)"
        db.execute(moved, {"old": str(folder), "new": _ELSEWHERE})
        db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
    contents = {}
    for file in sorted(folder.rglob("*")):
        if file.is_file() and not file.name.endswith(("-wal", "-shm", ".pyc")):
            data = file.read_bytes()
            if file.suffix in (".json", ".jsonl", ".txt", ".html"):
                data = data.replace(bytes(folder), _ELSEWHERE.encode())
            for place in (folder.parent, HERE.parents[1], Path(sys.base_prefix)):
                assert bytes(place) not in data, f"{file} names {place}"
            contents[file.relative_to(folder).as_posix()] = data
    with zipfile.ZipFile(path, "w") as packed:
        for name, data in contents.items():
            packed.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_LZMA)
