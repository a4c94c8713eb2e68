"""The kinds of job. This module loads no torch: a kind names its two halves, and each is imported on first use."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from lenscast.registry import Registry

if TYPE_CHECKING:
    from lenscast.config import Config
    from lenscast.runtime.decoders.base import Decoder
    from lenscast.tasks.base import Task


@dataclass(frozen=True)
class Kind:
    title: str
    learning: str  # 'module:class' of its `Task`
    answering: str  # and of its `Decoder`, whose module must not load torch if a device is to do without it
    like: str | None = None  # the kind whose formats, presets, default chain and settings it shares

    def task(self, config: "Config", classes: list[str]) -> "Task":
        return resolve_name(self.learning)(config, classes)

    @property
    def decoder(self) -> type["Decoder"]:
        return resolve_name(self.answering)


_T, _D = "lenscast.tasks", "lenscast.runtime.decoders"
TASKS: Registry[Kind] = Registry(
    "task",
    {
        "classify": Kind("Classification", f"{_T}.classify:Classify", f"{_D}.classify:ClassDecoder"),
        "detect": Kind("Object detection", f"{_T}.detect:Detect", f"{_D}.detect:BoxDecoder"),
        "segment": Kind("Segmentation", f"{_T}.segment:Segment", f"{_D}.segment:MaskDecoder"),
        "text-detect": Kind("Text detection", f"{_T}.text_detect:TextDetect", f"{_D}.text_detect:LineDecoder"),
        "text-recognize": Kind(
            "Text recognition", f"{_T}.text_recognize:TextRecognize", f"{_D}.text_recognize:TextDecoder"
        ),
        "regress": Kind("Regression", f"{_T}.regress:Regress", f"{_D}.regress:ValueDecoder"),
    },
)


def elder(task: str) -> str:
    """The name under which a task's presets, default chain and settings are listed."""
    return (task in TASKS and TASKS[task].like) or task
