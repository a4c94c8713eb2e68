import pytest

from lenscast.core.errors import LenscastError
from lenscast.serve import editing
from lenscast.serve.chain import chain
from lenscast.serve.graph import validation_errors
from support import tiny_bundles as tiny


@pytest.fixture
def graded(tmp_path):
    return chain([tiny.detector(tmp_path / "find"), tiny.classifier(tmp_path / "name")])


def lines(definition):
    return {step.name: step.after for step in definition.steps}


def test_a_model_after_a_detector_gets_its_crops_as_on_the_command_line(graded, tmp_path):
    found = chain([tmp_path / "find"])
    assert editing.insert_step(found, editing.new_step(found, tmp_path / "name"), "detect") == graded


def test_an_op_goes_into_a_line_and_out_again(graded):
    longer = editing.insert_step(graded, editing.new_step(graded, "filter"), "detect")
    assert lines(longer) == {"detect": [], "filter": ["detect"], "crop": ["filter"], "classify": ["crop"]}
    assert editing.remove_step(longer, "filter") == graded


def test_a_branch_ends_in_one_join_and_leaves_no_line_behind(graded, tmp_path):
    two = editing.add_branch(graded, editing.new_step(graded, tmp_path / "name"), "classify")
    three = editing.add_branch(two, editing.new_step(two, tmp_path / "name"), "classify-2")
    assert lines(three)["join"] == ["classify", "classify-2", "classify-3"] and not validation_errors(three)
    assert editing.remove_step(three, "classify-3") == two


def test_a_new_name_reaches_the_ops_that_follow(graded):
    assert lines(editing.rename_step(graded, "crop", "cut")) == {"detect": [], "cut": ["detect"], "classify": ["cut"]}
    for name in ("detect", ""):
        with pytest.raises(LenscastError, match="name"):
            editing.rename_step(graded, "crop", name)


def test_no_line_closes_a_cycle(graded):
    with pytest.raises(LenscastError, match="comes after"):
        editing.set_edge(graded, "classify", "detect", connected=True)
