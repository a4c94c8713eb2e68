from lenscast_ui.status import step_statuses
from support.drawn_projects import classified, make_project
from support.written_runs import write_run


def test_a_score_from_training_data_is_marked_and_gets_no_tick(tmp_path):
    project = make_project(tmp_path, classified(cat=3, dog=3))
    run = write_run(project, range(4))
    run.model_path.touch()
    run.update(val_trained_on=False)
    assert step_statuses(project.folder)["evaluate"] == ("Accuracy 96.0%", True)
    run.update(val_trained_on=True)
    assert step_statuses(project.folder)["evaluate"] == ("Train accuracy 96.0%", False)
