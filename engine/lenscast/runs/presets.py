"""What a preset chooses where the config is silent."""

import tomllib
from importlib.resources import files

from pydantic import BaseModel, ConfigDict

from lenscast.labels.task_spec import TASKS, first_task_with

_FEW = 500  # samples; so few can be looked at more closely in the same time


class Preset(BaseModel):
    model_config = ConfigDict(extra="forbid")

    backbone: str = ""
    sizes: dict[str, int] = {}  # input sides, by the start of the backbone's name
    sizes_for_few: dict[str, int] = {}
    gflop_per_sample: float = 0  # the arithmetic that fine-tuning may cost,
    min_tflop: float = 0  # or this much in all if that is more
    good_enough: float = 1  # a head whose held-out score reaches this is not fine-tuned
    epochs: int  # from scratch; and the most that fine-tuning takes
    min_steps: int = 100  # from scratch
    tflop: float = 0  # all the arithmetic of a run whose head is trained in steps
    optimizer: str = "adamw"
    frozen_first: bool = True  # such a head starts on frozen features
    trainable: float = 1  # the share of a pretrained backbone that is fine-tuned with it,
    haste: float = 1  # and at how many times the backbone's usual rate

    @property
    def in_steps(self) -> bool:
        """Whether the head is trained in steps within `tflop`, and not fitted at once."""
        return self.tflop > 0

    def size(self, backbone: str, samples: int) -> int:
        sizes = (samples <= _FEW and self.sizes_for_few) or self.sizes
        return sizes.get(backbone.partition("-")[0], sizes["other"])


def load_preset(name: str, task: str, on_gpu: bool) -> Preset:
    text = files("lenscast_resources").joinpath("presets", f"{name}.toml").read_text(encoding="utf-8")
    values = tomllib.loads(text)[first_task_with(TASKS[task].label)]
    for_gpu = values.pop("gpu", {})
    return Preset(**{**values, **(for_gpu if on_gpu else {})})
