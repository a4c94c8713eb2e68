import pytest

import lenscast
from lenscast_ui.setting_names import with_setting_titles
from lenscast_ui.status import step_statuses
from support.drawing import draw_shapes
from support.drawn_projects import classified, make_project
from support.written_runs import write_run


def write_model(project, wrong):
    """Half of its 100 validation samples are of each class."""
    run = write_run(project, wrong)
    evaluation = run.evaluation()
    for outcome in evaluation.outcomes[::2]:
        outcome.truth, outcome.answer = "b", "ab"[outcome.answer == "a"]
    run.evaluation_path.write_text(evaluation.model_dump_json())
    run.model_path.touch()
    run.update(val_trained_on=False)
    return run


def test_a_score_from_training_data_is_marked_and_gets_no_tick(tmp_path):
    project = make_project(tmp_path, classified(cat=3, dog=3))
    run = write_model(project, range(4))
    assert step_statuses(project.folder)["evaluate"] == ("Accuracy 96.0%", True)
    run.update(val_trained_on=True)
    assert step_statuses(project.folder)["evaluate"] == ("Train accuracy 96.0%", False)


def test_a_model_no_better_than_the_commonest_class_gets_no_tick(tmp_path):
    project = make_project(tmp_path, classified(cat=3, dog=3))
    write_model(project, range(4))
    write_model(project, range(50))
    steps = step_statuses(project.folder)
    assert (steps["train"], steps["evaluate"]) == (("2 runs", False), ("Accuracy 50.0%", False))


def test_pictures_without_labels_get_no_tick(tmp_path):
    project = lenscast.import_data(draw_shapes(tmp_path / "data", 3) / "disc", tmp_path / "project", task="detect")
    assert step_statuses(project.folder)["data"] == ("3 images, no labels", False)


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Take a lower learning rate (core.lr).", "Take a lower learning rate."),
        (
            "Raise core.image_size, or set core.qat=true.",
            "Raise “Image size”, or set “Quantisation-aware training” on.",
        ),
        ("Cannot read a/core.lr, core.lr.png or core.py.", "Cannot read a/core.lr, core.lr.png or core.py."),
    ],
)
def test_messages_name_settings_in_words(message, shown):
    assert with_setting_titles(message) == shown
