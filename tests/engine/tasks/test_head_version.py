"""A task whose head has changed still opens the runs that were trained with the older one."""

from dataclasses import replace

import pytest
from torch import nn

import lenscast
from lenscast import LenscastError
from lenscast.labels.task_spec import TASKS
from lenscast.models.load import load_network
from lenscast.models.network import Head
from lenscast.tasks.regress import Regress, ValueHead


class DeeperHead(Head):
    def __init__(self, width):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(width, 4), nn.Tanh(), nn.Linear(4, 1))

    def forward(self, features, inputs):
        return self.layers(features.summary)


class TwoVersions(Regress):
    def head(self, features, signature):
        return {1: ValueHead, 2: DeeperHead}[signature.head_version](features.summary.shape[1])


def test_each_run_keeps_the_head_that_it_was_trained_with(tmp_path, monkeypatch):
    (tmp_path / "rows.csv").write_text("a,twice\n" + "".join(f"{a / 3},{2 * a / 3}\n" for a in range(60)))
    project = lenscast.import_data(tmp_path / "rows.csv", tmp_path / "project", target="twice")
    old = lenscast.train(project, settings={"core.epoch_num": 1})
    answer = lenscast.load(old).predict({"a": 4})

    with monkeypatch.context() as patch:
        upgraded = replace(TASKS["regress"], task_class=f"{__name__}:TwoVersions", head_version=2)
        patch.setitem(TASKS._entries, "regress", upgraded)
        new = lenscast.train(project, settings={"core.epoch_num": 1})
        assert [run.record.signature.head_version for run in (old, new)] == [1, 2]
        assert [type(load_network(run)[0].head) for run in (old, new)] == [ValueHead, DeeperHead]
        assert lenscast.load(old).predict({"a": 4}) == answer

    with pytest.raises(LenscastError, match="newer release"):
        lenscast.load(new)
