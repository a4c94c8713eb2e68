"""Scores a model's outputs against labels."""

from lenscast.labels.task_spec import TASKS
from lenscast.runtime.decoders.base import Decoder
from lenscast.runtime.signature import Signature

Evaluator = Decoder


def evaluator_class(task: str) -> type[Evaluator]:
    return TASKS[task].decoder


def evaluator_for(signature: Signature) -> Evaluator:
    signature.check_head_version()
    return evaluator_class(signature.task)(signature)
