"""Loads a run's best model, and runs it in PyTorch."""

from pathlib import Path

import torch
from torch import nn

from lenscast.backbones.shortcuts import keep_blocks
from lenscast.config import Config
from lenscast.core.errors import LenscastError
from lenscast.labels.task_spec import TASKS
from lenscast.models.device import configure_device, device_name, pick_device, without_tf32
from lenscast.models.familiarity import Familiarity
from lenscast.models.network import Network, profile_backbone, run_network
from lenscast.models.state_file import load_state
from lenscast.project import Project
from lenscast.runs.folders import output_dirs
from lenscast.runs.run import Run
from lenscast.runs.run_config import full_config
from lenscast.runtime.backends.base import Array
from lenscast.runtime.decoders.outputs import Outputs
from lenscast.runtime.model import Model
from lenscast.runtime.signature import ImageInput, Signature


def build_network(run: Run, config: Config) -> tuple[Network, Signature]:
    """The run's network, before any weights are loaded into it."""
    record = run.record
    if not (record.plan and record.signature):
        raise LenscastError(f"{run.name} has not started training yet.")
    task = TASKS[run.task].task(config, run.classes)
    backbone = keep_blocks(task.backbone(record.plan, record.signature), record.plan.blocks)
    features, _ = profile_backbone(backbone, record.signature.input.shape)
    return Network(backbone, task.build_head(features, record.signature)), record.signature


def load_network(run: Run) -> tuple[Network, Signature]:
    if not run.has_model:
        raise LenscastError(f"{run.name} has no model yet. Train it, or resume it with --resume.")
    network, signature = build_network(run, full_config(run, needs=("backbones.net",)))
    state = load_state(run.model_path)
    try:
        network.load_state_dict(state)
    except RuntimeError as error:
        raise LenscastError(
            f"The weights of {run.name} do not fit its network, which has changed since it was trained. Put back the "
            "code and the settings that it was trained with, or train again."
        ) from error
    if signature.familiar and isinstance(signature.input, ImageInput):
        network.familiarity = Familiarity.from_state(signature.input, load_state(familiarity_path(run)))
    return network.eval().requires_grad_(False), signature


def familiarity_path(run: Run) -> Path:
    return run.folder / "familiarity.safetensors"


class TorchBackend:
    def __init__(self, network: nn.Module, device: torch.device) -> None:
        configure_device(device)
        self.network = network.place(device) if isinstance(network, Network) else network.to(device)
        self.device = device
        self.provider = f"PyTorch on {device_name(device)}"

    def run(self, batch: Array) -> Outputs:
        with without_tf32():
            return run_network(self.network, torch.from_numpy(batch).to(self.device))


def load_run(run: Run, device: str = "auto") -> Model:
    network, signature = load_network(run)
    return Model(signature, TorchBackend(network, pick_device(device)), run.folder)


def resolve_model_path(name: str, project: Project) -> Path:
    """Resolves a run's name or a path: among the runs, then in the project, then from the working directory."""
    places = [place / name for place in (*sorted(output_dirs(project)), project.folder)] + [Path(name).expanduser()]
    found = next((place for place in places if place.exists()), places[-1])
    # A file in Hugging Face's cache is a link, whose target has neither its suffix nor its neighbours.
    return found.parent.resolve() / found.name if found.is_file() else found.resolve()
