"""From a model's raw outputs to answers and scores: one decoder a task."""

from lenscast.runtime.decoders.base import Decoder
from lenscast.runtime.signature import Signature
from lenscast.tasks import TASKS


def decoder_for(signature: Signature) -> Decoder:
    return TASKS[signature.task].decoder(signature)
