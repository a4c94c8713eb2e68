"""The kinds of job that can be trained. Each also has a decoder, which needs no torch, in `runtime.decoders`."""

from lenscast.registry import Registry
from lenscast.tasks.base import Task

TASKS: Registry[type[Task]] = Registry(
    "trainable task",
    {
        "classify": "lenscast.tasks.classify:Classify",
        "detect": "lenscast.tasks.detect:Detect",
        "segment": "lenscast.tasks.segment:Segment",
        "text-detect": "lenscast.tasks.text_detect:TextDetect",
        "text-recognize": "lenscast.tasks.text_recognize:TextRecognize",
        "regress": "lenscast.tasks.regress:Regress",
    },
)
