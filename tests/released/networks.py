"""A run of each task's own network, which shows whether old weights still fit today's layers and mean the same.

Trained weights would take megabytes. These repeat a short pattern, so that they take next to nothing in a zip.
"""

import shutil

import numpy as np
import torch

import lenscast
from lenscast.models.state_file import load_state, save_state
from support import drawing

_SETTINGS = drawing.QUICK | {"core.epoch_num": 1, "core.device": "cpu", "core.disable_git": True}
_PERIOD = 53


def _draw_table(folder):
    folder.mkdir()
    rows = (f"{number % 7},{'abc'[number % 3]},{3.5 * number}\n" for number in range(60))
    (folder / "rows.csv").write_text("size,town,price\n" + "".join(rows))
    return folder / "rows.csv"


_DATA = {
    "classify": drawing.draw_shapes,
    "detect": drawing.draw_boxes,
    "segment": drawing.draw_masks,
    "text-detect": drawing.draw_scenes,
    "text-recognize": drawing.draw_lines,
    "regress": _draw_table,
}


def make_runs(folder, scratch):
    """Gives the outputs of each."""
    for task, draw in _DATA.items():
        target = "price" if task == "regress" else None
        project = lenscast.import_data(draw(scratch / f"{task}-data"), scratch / task, task=task, target=target)
        own = {"regress": {"backbones.name": None}, "text-recognize": {"datasets.rendered": 0}}.get(task, {})
        run = lenscast.train(project, settings=_SETTINGS | own)
        (folder / task).mkdir(parents=True)
        for file in run.folder / "run.json", *run.folder.glob("familiarity.*"):
            shutil.copy(file, folder / task)
        weights = {name: _patterned(name, tensor) for name, tensor in load_state(run.model_path).items()}
        save_state(folder / task / run.model_path.name, weights)
    return {task: outputs_of(folder / task) for task in _DATA}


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
