"""The quick model for rotated boxes, instances and keypoints, from a few labelled pictures to accepted labels."""

import numpy as np
import pytest

import lenscast
from lenscast.datasets import proposals
from lenscast.datasets.journal import editing
from lenscast.labels.rotated import is_rectangle
from support.drawn_objects import draw_bars

TINY = {"backbones.name": "test_resnet", "backbones.pretrained": False, "core.image_size": 128}


@pytest.mark.full
@pytest.mark.parametrize("task", ["rotated-detect", "instance-segment", "detect"])
def test_its_proposals_become_labels_of_the_projects_kind(tmp_path, task):
    project = lenscast.import_data(draw_bars(tmp_path / "data", 36, points=task == "detect"), tmp_path / "p", task=task)
    project.configure(TINY)
    hidden = list(project.index.records())[::6]
    ids = [record.id for record in hidden]
    with editing(project, "Forget") as change:
        change.annotate(ids, lambda record: record.annotate(None))
        change.update_splits(ids)
    lenscast.suggest(project)
    proposals.accept(project, ids)
    right = total = 0
    for truth, record in zip(hidden, project.index.get(ids), strict=True):
        total += len(truth.shapes) + len(record.shapes)
        for shape in record.shapes:
            right += 2 * (proposals.shape_ious(shape, truth.shapes, record, project.spec.label).max() >= 0.5)
            if task == "detect":
                assert np.shape(shape.points) == (2, 3)
            else:
                assert is_rectangle(shape) if task == "rotated-detect" else shape.polygons or shape.rle
    assert right / total > 0.6
