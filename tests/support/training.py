"""What tests of training share."""

import subprocess
import sys

import torch
from torch import nn

import lenscast
from lenscast.models.state_file import load_state
from lenscast.runs.events import EventReader

TINY_NET = """
from torch import nn
from lenscast.config import new

config = new()
config.backbones.net = nn.Sequential(nn.Conv2d(3, 8, 5, 2), nn.ReLU(), nn.Flatten(), nn.Linear(288, 16), nn.ReLU())
config.core.image_size = 16
config.core.precision = "fp32"
"""
"""The start of a config.py whose network has no batch norm and no dropout."""


def tiny_net(norm=False):
    torch.manual_seed(0)
    middle = [nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(0.1)] if norm else [nn.ReLU()]
    return nn.Sequential(nn.Conv2d(3, 8, 5, 2), *middle, nn.Flatten(), nn.Linear(288, 16), nn.ReLU())


def train_tiny(project, settings=None, norm=False, **options):
    base = {"backbones.net": tiny_net(norm), "core.image_size": 16, "core.epoch_num": 2, "core.precision": "fp32"}
    return lenscast.train(project, settings={**base, "core.train_batch_size": 8, **(settings or {})}, **options)


def events(run, kind):
    return [event for event in EventReader(run.events_path).read() if event.kind == kind]


def notices(run):
    return " ".join(event.message for event in events(run, "notice"))


def checkpoints(run):
    return sorted(run.checkpoints.glob("*.safetensors"), key=lambda path: int(path.stem.rpartition("_")[2]))


def last_state(run):
    return load_state(checkpoints(run)[-1])


def weights(run):
    """As the last step left them, in one vector."""
    return torch.cat([value.flatten().float() for value in last_state(run)["network"].values()])


def identical(first, second):
    if isinstance(first, torch.Tensor):
        return torch.equal(first, second)
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(identical(first[key], second[key]) for key in first)
    if isinstance(first, list):
        return len(first) == len(second) and all(map(identical, first, second))
    return first == second


def command(*arguments, **options):
    """The real command line, in a process of its own."""
    line = [sys.executable, "-m", "lenscast_studio", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=600, check=False, **options)


class Watcher(lenscast.Hook):
    """Calls a function after each step."""

    def __init__(self, function):
        self.function = function

    def after_step(self, loop):
        self.function(loop)
