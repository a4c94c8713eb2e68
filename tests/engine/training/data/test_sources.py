"""Validation sees exactly the inputs that a prediction does."""

import numpy as np
import pytest
import torch

from lenscast.labels.task_spec import TASKS
from lenscast.runtime.signature import ImageInput, Signature
from lenscast.training.data.sources import ImageData
from support.drawn_projects import boxed, make_project, scene

SIZES = [(80, 60), (500, 70), (72, 260)]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    records = boxed(len(SIZES))
    pictures = {record.path: scene(number, *SIZES[number]) for number, record in enumerate(records)}
    return make_project(tmp_path_factory.mktemp("sizes"), records, "detect", pictures=pictures)


@pytest.mark.parametrize(
    "options",
    [{}, {"padding": {"aspect": 2}}, {"tiles": {"side": 64, "overlap": 0.2}}, {"fit": "line"}],
    ids=["stretched", "padded", "tiled", "text line"],
)
def test_validation_inputs_equal_those_of_predict_bit_for_bit(project, options):
    spec = ImageInput(width=96, height=32, mean=(0.4, 0.5, 0.6), std=(0.2, 0.25, 0.3), **options)
    records, task = list(project.index.records()), TASKS["detect"].task(project.config, project.classes)
    for record in records:
        record.split = "val"
    data = ImageData(project, project.config, task, Signature(task="detect", input=spec), records, torch.device("cpu"))
    expected = np.concatenate([spec.prepare(record.path).inputs for record in records])
    for _ in ("decoded", "cached"):
        np.testing.assert_array_equal(torch.cat(list(data.inputs([[0, 1], [2]]))).numpy(), expected)
