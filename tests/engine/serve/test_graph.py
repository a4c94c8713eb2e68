"""The pipeline's file, and what is refused at load."""

import os
import shutil

import pytest

from lenscast import LenscastError, Pipeline
from lenscast.runtime.bundle import Bundle, write_manifest
from lenscast.serve.bundles import open_bundle
from lenscast.serve.chain import chain
from lenscast.serve.definition import Definition, PipelineStep
from lenscast.serve.export import export_pipeline
from lenscast.serve.graph import GraphError, validate, validation_errors
from support.tiny_bundles import classifier, scene

FIND = {"name": "find", "op": "detect", "model": "detector"}
GRADE = {"name": "grade", "op": "classify", "model": "grader"}


@pytest.mark.parametrize(
    ("ops", "step", "words"),
    [
        ([], "", "has no ops"),
        (["croop"], "croop", "Did you mean 'crop'"),
        ([FIND, FIND | {"after": []}], "find", "same name"),
        ([FIND | {"name": "a.b"}], "a.b", "only letters"),
        ([FIND, {"op": "crop", "after": "fnd"}], "crop", "Did you mean 'find'"),
        ([FIND | {"after": "grade"}, "crop", GRADE], "find", "cycle: find -> crop -> grade -> find"),
        ([FIND | {"after": "find"}], "find", "cycle"),
        ([FIND, GRADE], "grade", "gets objects from 'find'. Put a crop op between them"),
        (["crop"], "crop", "gets a whole image from the request"),
        ([GRADE, "reading-order"], "reading-order", "gets a whole image from 'grade'"),
        ([GRADE, {"op": "regress", "model": "regressor"}], "regress", "takes a row of a table"),
        (
            [
                GRADE,
                {"op": "regress", "model": "regressor", "after": []},
                {"op": "join", "after": ["grade", "regress"]},
            ],
            "join",
            "cannot join a row",
        ),
        ([FIND, GRADE | {"after": []}], "find", "goes nowhere"),
        (["detect"], "detect", "needs a model"),
        ([FIND, {"op": "crop", "model": "detector"}], "crop", "takes no model"),
        ([FIND | {"model": "gone"}], "find", "does not exist"),
        ([FIND | {"model": "grader"}], "find", "is a classify model"),
        ([FIND | {"treshold": 0.5}], "find", "Did you mean 'threshold'"),
        ([FIND | {"threshold": 50}], "find", "less than or equal to 1"),
        ([FIND | {"names": ["a"]}], "find", "only for an ONNX file"),
        ([FIND, {"op": "filter", "keep": ["scor > 0.5"]}], "filter", "Did you mean 'score'"),
        ([FIND, {"op": "filter", "keep": ["text == a"]}], "filter", "no op before this one gives 'text'"),
        ([FIND, {"op": "filter", "keep": ["label in red, gren"]}], "filter", "Did you mean 'green'"),
        ([FIND, "crop", GRADE, {"op": "filter", "keep": ["label == red"]}], "filter", "no class 'red'"),
        ([FIND, {"op": "filter", "keep": ["score > 0,5"]}], "filter", "should be a number"),
        ([FIND, {"op": "filter", "keep": ["label matches ("]}], "filter", "regular expression"),
        ([FIND, {"op": "filter", "keep": ["score"]}], "filter", "should be a key"),
        ([FIND, {"op": "rule", "require": ["passes == true"]}], "rule", "no op before this one gives 'passes'"),
        ([GRADE, {"op": "rule", "require": ["confident == true"]}], "rule", "no op before this one gives 'confident'"),
        ([FIND, "rule"], "rule", "never fail"),
        ([FIND, {"op": "rule", "at_least": 2, "at_most": 1}], "rule", "never pass"),
        ([GRADE, {"op": "rule", "at_most": 1}], "rule", "nothing to count"),
    ],
)
def test_an_unsound_graph_is_refused_at_load(written, ops, step, words):
    with pytest.raises(GraphError, match=words) as refusal:
        Pipeline(written(*ops))
    assert refusal.value.step == step


def test_every_fault_is_listed_but_not_what_follows_from_one(written):
    path = written(FIND | {"threshold": 2}, "crop", GRADE | {"margin": 1})
    assert [fault.step for fault in validation_errors(Definition.load(path))] == ["find", "grade"]


def test_ops_may_be_listed_in_any_order(written):
    path = written(GRADE | {"after": "crop"}, {"op": "crop", "after": "find"}, FIND | {"after": []})
    assert [node.step.name for node in validate(Definition.load(path))] == ["find", "crop", "grade"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("format_version = 2", "newer Lenscast"),
        ("format_version = '1'", "without quotes"),
        ("[[op]]\nop = 'crop'", "Did you mean 'ops'"),
        ("[ops]\nop = 'crop'", "double brackets"),
        ("[[ops]]\nname = 'a'", "op 1: 'op' is missing"),
        ("[[ops]]\nop = 'crop'\nafter = 3", "op 1: 'after'"),
        ("[[ops", "not valid TOML"),
    ],
)
def test_a_file_that_is_no_pipeline(tmp_path, text, words):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(LenscastError, match=words):
        Definition.load(tmp_path / "a.toml")


def test_a_file_from_windows(tmp_path):
    classifier(tmp_path / "modèles" / "a [1]")
    path = tmp_path / "Parts.TOML"
    path.write_text("[[ops]]\nop = 'classify'\nmodel = 'modèles\\a [1]'\n", "utf-8-sig", newline="\r\n")
    assert Pipeline(path).predict(scene([("green", (0, 0, 99, 99))]))["label"] == "green"


def test_saving_keeps_comments_and_relative_paths(tmp_path):
    path = tmp_path / "a.toml"
    path.write_text(
        "# Line 4\n[[ops]]\nop = 'detect'\nmodel = 'm/find'  # of May\nthreshold = 0.4\n[[ops]]\nop = 'join'\n"
    )
    definition = Definition.load(path)
    definition.steps[0].settings = {}
    definition.steps[1] = PipelineStep(name="keep", op="filter", after=["detect"], settings={"keep": ['text == "a"']})
    definition.save(path)
    assert Definition.load(path) == definition
    assert "# Line 4" in path.read_text()
    assert "'m/find'  # of May" in path.read_text()


def test_a_chain_implies_its_crops(bundles):
    def ops(names, given=()):
        return [node.step.op for node in validate(chain([bundles / name for name in names], given))]

    reading = ["text-detect", "crop", "text-recognize", "reading-order"]
    assert ops(["line_finder", "line_reader"]) == reading
    assert ops(["line_finder", "line_reader"], ["text-detect", "text-recognize"]) == reading
    assert ops(["line_finder", "line_reader"], reading) == reading
    assert ops(["detector", "grader", "classifier"]) == ["detect", "crop", "classify", "classify"]
    with pytest.raises(LenscastError, match="one op for each model"):
        ops(["line_finder", "line_reader"], ["text-detect"])
    with pytest.raises(GraphError, match="is a text-detect model"):
        ops(["line_finder", "line_reader"], ["text-recognize", "text-detect"])


def test_an_exported_folder_stands_alone(written, tmp_path):
    own = classifier(tmp_path / "own")
    (tmp_path / "one.py").write_text("class One:\n    def answer(self, picture, found):\n        return {'one': 1}\n")
    colour = {"op": "classify", "model": str(own)}
    path = written(FIND, "crop", colour, colour, {"op": "python", "code": "one.py", "class": "One"})
    picture = scene([("blue", (32, 32, 96, 64))])
    expected = Pipeline(path, trust=True).predict(picture)

    export_pipeline(Definition.load(path), tmp_path / "out")
    with pytest.raises(LenscastError, match="not empty"):
        export_pipeline(Definition.load(path), tmp_path / "out")
    with pytest.raises(LenscastError, match="inside"):
        export_pipeline(Definition.load(path), own / "out")
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    shutil.rmtree(own)
    assert Pipeline(moved, trust=True).predict(picture) == expected
    assert all(file.is_relative_to(moved) for step in Definition.load(moved).steps for file in step.files().values())
    assert sorted(each.name for each in (moved / "models").iterdir()) == ["classify", "find"]


@pytest.mark.parametrize(
    ("change", "words"),
    [({"target": "tnn"}, "cannot run"), ({"verification": {"status": "failed", "message": ""}}, "failed its check")],
)
def test_a_bundle_that_cannot_be_used_is_not_exported(tmp_path, change, words):
    folder = classifier(tmp_path / "bundle")
    write_manifest(folder, Bundle(folder).manifest.model_copy(update=change))
    with pytest.raises(GraphError, match=words):
        export_pipeline(chain([folder]), tmp_path / "out")


def test_a_zip_is_unpacked_again_only_once_it_has_changed(bundles, tmp_path):
    path = shutil.make_archive(tmp_path / "model", "zip", bundles / "grader")
    assert open_bundle(path).folder == open_bundle(path).folder
    shutil.make_archive(tmp_path / "model", "zip", bundles / "detector")
    os.utime(path, (1, 1))
    assert open_bundle(path).manifest.task == "detect"
