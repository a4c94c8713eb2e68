"""`fast` takes many training pictures through an INT8 backbone, and validates the model that it keeps."""

import pytest
import torch

import lenscast
from lenscast.models.state_file import load_state
from lenscast.runs.presets import load_preset
from lenscast.training import setup
from support.drawing import draw_shapes
from support.training import events, identical

FROZEN = {"backbones.name": "dinov2-small", "backbones.pretrained": False, "core.epoch_num": 0}
SMALL = {"core.image_size": 28, "core.precision": "fp32", "core.device": "cpu"}


@pytest.mark.skipif(torch.backends.quantized.engine != "x86", reason="other processors stay in 32 bits")
def test_only_training_pictures_are_quantised_and_no_other_run_gets_their_features(tmp_path, monkeypatch):
    project = lenscast.import_data(draw_shapes(tmp_path / "data", 5), tmp_path / "project")
    with monkeypatch.context() as patch:
        patch.setattr(setup, "load_preset", lambda *given: load_preset(*given).model_copy(update={"int8_from": 1}))
        rough = lenscast.train(project, "fast", settings=FROZEN | SMALL)
    exact = lenscast.train(project, "fast", settings=FROZEN | SMALL)

    cached = sorted(path.stem.endswith("-int8") for path in (project.cache / "features").iterdir())
    assert cached == [False, False, True]  # one batch of validation, and one of training in each precision
    ours, theirs = load_state(rough.model_path), load_state(exact.model_path)
    assert all(identical(ours[name], theirs[name]) for name in ours if name.startswith("backbone."))
    assert not torch.equal(ours["head.mean"], theirs["head.mean"])
    kept = [event for event in events(rough, "validated") if event.best][-1]
    assert lenscast.evaluate(rough, split="val").metrics == kept.metrics
