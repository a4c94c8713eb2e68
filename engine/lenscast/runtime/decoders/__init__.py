"""Turns a model's raw outputs into answers. This package is part of Lenscast, under the MIT licence.

Every bundle holds a copy of it, so it imports only NumPy, OpenCV, the standard library and itself, and it runs on
Python 3.10.
"""

from importlib import import_module
from typing import Any


def decoder_for(signature: Any) -> Any:
    evaluator = import_module("lenscast.runtime.metrics.evaluator").evaluator_for(signature)
    evaluate, answers = evaluator.evaluate, evaluator.decoder.answers
    evaluator.evaluate = lambda records, rows: evaluate(records, [{"output": rows}])
    evaluator.answers = lambda rows, *rest: answers({"output": rows}, *rest)
    return evaluator
