"""Lazy input pipelines, with tf.data's names and meanings. `Stream` loads torch; `PlainStream` does not."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lenscast.datasets.stream.plain import AUTOTUNE, PlainStream

if TYPE_CHECKING:
    from lenscast.datasets.stream.dataset import Stream

__all__ = ["AUTOTUNE", "PlainStream", "Stream"]


def __getattr__(name: str) -> Any:
    if name != "Stream":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.dataset").Stream
