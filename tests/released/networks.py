"""A run of each task's own network, which shows whether old weights still fit today's layers and mean the same.

Trained weights would take megabytes. These repeat a short pattern, so that they take next to nothing in a zip.
"""

import shutil

import numpy as np
import torch

import lenscast
from lenscast.datasets.synthetic.trial_sets import trial_project
from lenscast.labels.task_spec import TASKS
from lenscast.models.state_file import load_state, save_state
from support import drawing

_SETTINGS = drawing.QUICK | {"core.epoch_num": 1, "core.device": "cpu", "core.disable_git": True}
_SETTINGS |= {"datasets.rendered": 0, "datasets.read_text": False}
_PERIOD = 53


def make_runs(folder, scratch):
    """Gives the outputs of each."""
    for task in TASKS:
        spec, project = TASKS[task], trial_project(task, scratch / task)
        run = lenscast.train(project, settings={key: value for key, value in _SETTINGS.items() if spec.reads(key)})
        (folder / task).mkdir(parents=True)
        for file in run.folder / "run.json", *run.folder.glob("familiarity.*"):
            shutil.copy(file, folder / task)
        weights = {name: _patterned(name, tensor) for name, tensor in load_state(run.model_path).items()}
        save_state(folder / task / run.model_path.name, weights)
    return {task: outputs_of(folder / task) for task in TASKS}


def outputs_of(run):
    """Some of them, evenly spread, for a fixed input."""
    model = lenscast.load(run)
    shape = 1, *model.signature.input.shape
    outputs = model.run(np.sin(np.arange(np.prod(shape))).astype(np.float32).reshape(shape))["output"].ravel()
    return outputs[np.linspace(0, len(outputs) - 1, min(len(outputs), 24)).astype(int)].tolist()


def _patterned(name, tensor):
    """Scaled so that a signal neither dies nor explodes on its way."""
    if not tensor.is_floating_point() or tensor.numel() < 2:
        return tensor
    pattern = torch.randn(_PERIOD, generator=torch.Generator().manual_seed(len(name)))
    values = (pattern - pattern.mean())[torch.arange(tensor.numel()) % _PERIOD].reshape(tensor.shape)
    if tensor.dim() > 1:
        return values / tensor[0].numel() ** 0.5
    return values / 10 + (not name.endswith(("bias", "mean")))
