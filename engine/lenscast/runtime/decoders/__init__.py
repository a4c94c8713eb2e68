"""From a model's raw outputs to answers and scores: one decoder a task."""

from lenscast.registry import Registry
from lenscast.runtime.decoders.base import Decoder
from lenscast.runtime.signature import Signature

DECODERS: Registry[type[Decoder]] = Registry(
    "trainable task",
    {
        "classify": "lenscast.runtime.decoders.classify:ClassDecoder",
        "detect": "lenscast.runtime.decoders.detect:BoxDecoder",
        "segment": "lenscast.runtime.decoders.segment:MaskDecoder",
        "text-detect": "lenscast.runtime.decoders.text_detect:LineDecoder",
        "text-recognize": "lenscast.runtime.decoders.text_recognize:TextDecoder",
        "regress": "lenscast.runtime.decoders.regress:ValueDecoder",
    },
)


def decoder_for(signature: Signature) -> Decoder:
    return DECODERS[signature.task](signature)
