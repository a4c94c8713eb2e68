"""From a model's raw outputs to answers and scores: one decoder a task."""

from lenscast.labels.task_spec import TASKS
from lenscast.runtime.decoders.base import Decoder
from lenscast.runtime.signature import Signature


def decoder_for(signature: Signature) -> Decoder:
    return TASKS[signature.task].decoder(signature)
