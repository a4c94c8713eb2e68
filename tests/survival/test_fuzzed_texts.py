"""Damaged chains, patterns, settings, pipelines and requests, and Lenscast's own files, are taken or refused."""

import base64
import json
import random
import struct

import numpy as np
import pytest
from starlette.datastructures import Headers

import lenscast
from lenscast import Pipeline, Project, Run, Sample
from lenscast.aug import Chain
from lenscast.cast.result import exports_of
from lenscast.config import parse_assignments, resolve
from lenscast.datasets import edits
from lenscast.datasets.importing.importer import import_summary
from lenscast.project import settings_in
from lenscast.runs import compare
from lenscast.runs.lifecycle import create_run, create_run_like, delete_run
from lenscast.runs.queue import RunQueue
from lenscast.runs.report import write_report
from lenscast.runtime.pattern import Pattern
from lenscast.serve.limits import Limits
from lenscast.serve.web import kserve
from lenscast.serve.web.exchange import Exchange
from lenscast.serve.web.predict import predict
from support import tiny_bundles
from support.drawn_projects import scene
from support.fuzzing import fuzz, into, rounds
from support.written_runs import write_run

SCENE = tiny_bundles.scene([("red", (16, 16, 64, 64))])


def text_of(contents):
    (data,) = contents.values()
    return data.decode(errors="replace")


@rounds
@pytest.mark.parametrize(
    "chain",
    [
        "Flip@0.5 => (Motion || !Gaussian)@0.9 # soft\n=> Rotate(degrees=5)",
        "Resize(width=32, height=48) => Rotate(degrees=10)@1",
    ],
)
def test_chains(chain, rounds):
    def read(contents):
        parsed = Chain(text_of(contents))
        assert Chain(str(parsed)) == parsed
        parsed(Sample(scene(0)), rng=np.random.default_rng(0))

    fuzz(read, {"chain": chain}, 2 * rounds)


@rounds
def test_patterns(rounds):
    def read(contents):
        pattern = Pattern(text_of(contents), "AB1")
        assert pattern.matches(pattern.sample(random.Random(0)))

    fuzz(read, {"pattern": r"^(?:[A-Z]{2}|\d+)-(x|y?){1,3}\.[^0-9]*$"}, 2 * rounds)


@rounds
@pytest.mark.parametrize("assignment", ["core.lr=0.01", "datasets.region=[0, 0, 0.5, 1]", 'aug.Rotate={degrees = "5"}'])
def test_assignments(assignment, rounds):
    fuzz(lambda contents: resolve(parse_assignments([text_of(contents)])), {assignment: assignment}, 2 * rounds)


SETTINGS = """
core.seed = 1
core.output_dir = "runs"
datasets = { group = "(.)-", intensity = [0, 1023], val_fraction = 0.25 }
aug.Rotate.degrees = 5
feature.own = { list = [1, 2] }
"""


@rounds
def test_settings_files(shapes_project, tmp_path, rounds):
    def read(contents):
        given = settings_in(into(tmp_path, contents) / "settings.toml")
        resolve(given)
        run = create_run(shapes_project, given, parent=tmp_path / "runs")
        assert run.config and not delete_run(run)

    fuzz(read, {"settings.toml": SETTINGS}, rounds)


@rounds
def test_project_files(shapes_project, rounds):
    def read(contents):
        project = Project(into(shapes_project.folder, contents))
        import_summary(project)
        project.configure({"core.seed": 2})
        edits.split_again(project, split_seed=3)

    top = 'format_version = 1\ntask = "classify"\nclasses = ["bar", "dash", "disc"]\nwarnings = ["x"]\n'
    fuzz(read, {"project.toml": f'{top}details = {{ target = "x" }}\n[config]{SETTINGS}'}, rounds)


@rounds
@pytest.mark.parametrize("name", ["run.json", "events.jsonl", "evaluation.json", "../queue.json", "../elsewhere.json"])
def test_run_files(shapes_project, fitted_run, name, rounds):
    other, run = write_run(shapes_project), write_run(shapes_project, [1])
    valid = {part: (fitted_run.folder / part).read_bytes() for part in ("run.json", "events.jsonl", "evaluation.json")}
    valid["run.json"] = fitted_run.record.model_copy(update={"data_digest": "the same"}).model_dump_json().encode()
    valid["../queue.json"] = json.dumps({"format_version": 1, "runs": [other.name]}).encode()
    valid["../elsewhere.json"] = json.dumps({"format_version": 1, "folders": ["more"]}).encode()
    into(run.folder, valid)

    def read(contents):
        into(run.folder, contents)
        runs = [*RunQueue(shapes_project).runs(), *Run.all(shapes_project)]
        compare.summaries(shapes_project), compare.differences(runs), compare.verdict_on_best(runs)
        if "/" not in name:
            write_report(Run.find(shapes_project, "2"))
        if name == "run.json" and run.config.core.output_dir == "runs":
            delete_run(create_run_like(run))

    fuzz(read, {name: valid[name]}, rounds // 2)


@rounds
def test_bundles(shapes_project, rounds):
    folder = tiny_bundles.detector(shapes_project.folder / "exports" / "bundle")

    def read(contents):
        into(folder, contents)
        exports_of(shapes_project)
        assert [found["label"] for found in lenscast.load(folder).predict(SCENE)["objects"]] == ["red"]

    fuzz(read, {"bundle.json": (folder / "bundle.json").read_bytes()}, 2 * rounds)


PIPELINE = """
name = "parts"
[[ops]]
name = "find"
op = "detect"
model = "finder"
threshold = 0.5
[[ops]]
op = "filter"
keep = ["width >= 20"]
[[ops]]
op = "crop"
after = ["filter"]
[[ops]]
op = "classify"
model = "sorter"
"""


@pytest.fixture
def answer(tmp_path):
    tiny_bundles.detector(tmp_path / "finder"), tiny_bundles.classifier(tmp_path / "sorter")
    return lambda text: Pipeline(into(tmp_path, {"line.toml": text}) / "line.toml").predict(SCENE)


@rounds
def test_pipelines(answer, rounds):
    fuzz(lambda contents: answer(*contents.values()), {"pipeline": PIPELINE}, rounds)


@rounds
@pytest.mark.parametrize("condition", ["find.score >= 0.5", 'label not in "green", blue', "label matches (r.+){1,2}"])
def test_conditions(answer, condition, rounds):
    def read(contents):
        answer(PIPELINE.replace('"width >= 20"', json.dumps(text_of(contents), ensure_ascii=False)).encode())

    fuzz(read, {condition: condition}, rounds // 2)


PNG = tiny_bundles.encoded(SCENE[:4, :4])
TEXT = base64.b64encode(PNG).decode()
PART = b'--cut\r\nContent-Disposition: form-data; name="%s"\r\n\r\n%s\r\n'


def inference(**tensor):
    outputs = [{"name": "answer", "parameters": {"binary_data": True}}]
    given = {"name": "image", "shape": [1], "datatype": "BYTES"} | tensor
    return json.dumps({"id": "a", "parameters": {"threshold": 0.5}, "inputs": [given], "outputs": outputs})


HEAD = inference(parameters={"binary_data_size": 4 + len(PNG)})
REQUESTS = {
    "file": (predict, {"body": PNG}),
    "json": (predict, {"body": json.dumps({"image": TEXT, "threshold": 0.5, "log_id": 7})}),
    "row": (predict, {"body": json.dumps({"row": {"a": 1, "b": 2.5}})}),
    "form": (
        predict,
        {
            "body": PART % (b"threshold", b"0.5") + PART % (b"image", PNG) + b"--cut--\r\n",
            "content-type": "multipart/form-data; boundary=cut",
        },
    ),
    "strings": (kserve.infer, {"body": inference(data=[TEXT])}),
    "rows": (kserve.infer, {"body": inference(name="row", data=['{"a": 1, "b": 2}'])}),
    "pixels": (kserve.infer, {"body": inference(datatype="UINT8", shape=[1, 2, 3], data=[[1, 2, 3], [4, 5, 6]])}),
    "binary": (
        kserve.infer,
        {"body": HEAD.encode() + struct.pack("<I", len(PNG)) + PNG, "inference-header-content-length": str(len(HEAD))},
    ),
}


@rounds
@pytest.mark.parametrize("kind", REQUESTS)
def test_requests(tmp_path, kind, rounds):
    route, valid = REQUESTS[kind]
    bundle = (tiny_bundles.regressor if kind.startswith("row") else tiny_bundles.classifier)(tmp_path)
    operation = "regress" if kind.startswith("row") else "classify"
    pipeline = Pipeline(
        into(tmp_path, {"line.toml": f"[[ops]]\nop = '{operation}'\nmodel = '{bundle}'".encode()}) / "line.toml"
    )

    def read(contents):
        headers = Headers(raw=[(name.encode(), value) for name, value in contents.items() if name != "body"])
        assert route(Exchange(pipeline, Limits(), headers), contents["body"]).status_code == 200

    fuzz(read, valid, 4 * rounds)
