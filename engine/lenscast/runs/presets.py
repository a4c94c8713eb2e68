"""A preset gives the backbone, the input size and the compute budget of a run whose config does not."""

import math
import tomllib
from collections.abc import Iterable
from importlib.resources import files

from pydantic import BaseModel, ConfigDict

from lenscast.labels.task_spec import TASKS, InputKind

_FEW_SAMPLES = 500  # so few can have a larger input in the same time


class Preset(BaseModel):
    model_config = ConfigDict(extra="forbid")

    backbone: str = ""
    sizes: dict[str, int] = {}  # input sides, by the start of the backbone's name
    sizes_for_few: dict[str, int] = {}
    optimizer: str = "adamw"
    batch_size: int = 0  # if not the task's own
    epochs: int = 0  # the length of training from scratch, and the limit for fine-tuning
    min_steps: int = 100  # a small data set gets more epochs, to reach this many steps

    # The linear-probe recipe reads these.
    gflop_per_sample: float = 0  # the compute budget of fine-tuning
    min_tflop: float = 0  # the least that this budget is in total
    target_score: float = 1  # a probe whose held-out score reaches this is not fine-tuned
    int8_from: float = math.inf  # so many training pictures get their features from a quantised backbone

    # The cached-maps and end-to-end recipes read these, and the memory recipe the first.
    tflop: float = 0  # the compute budget of a run
    maps_share: float = 0.55  # of the head stage's budget, for computing the frozen backbone's maps
    trainable: float = 1  # the fraction of a pretrained backbone that is fine-tuned
    lr_multiplier: float = 1  # of the backbone's default learning rate

    def size(self, backbone: str, samples: int) -> int:
        sizes = (samples <= _FEW_SAMPLES and self.sizes_for_few) or self.sizes
        return sizes.get(backbone.partition("-")[0], sizes["other"])


def load_preset(name: str, task: str, on_gpu: bool, backbone: str = "") -> Preset:
    """A task's table may hold one for a `published` model of that very task, which is then its default backbone.

    The values of that table apply only if it names the run's `backbone`.
    """
    tables = tomllib.loads(files("lenscast_resources").joinpath("presets", f"{name}.toml").read_text(encoding="utf-8"))
    values = tables[task if task in tables else _closest_task(task, tables)]
    if (published := values.pop("published", None)) and task in tables:
        values |= published if backbone == published["backbone"] else {"backbone": published["backbone"]}
    for_gpu = values.pop("gpu", {})
    return Preset(**{**values, **(for_gpu if on_gpu else {})})


def _closest_task(task: str, candidates: Iterable[str]) -> str:
    """Returns the first candidate with the same recipe, then input, then label. Tables never get presets for images."""
    spec = TASKS[task]

    def similarity(name: str) -> tuple[bool, ...]:
        other = TASKS[name]
        usable = (other.input == InputKind.TABLE) == (spec.input == InputKind.TABLE)
        return usable, other.recipe == spec.recipe, other.input == spec.input, other.label == spec.label

    return max(candidates, key=similarity)
