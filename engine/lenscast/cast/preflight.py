"""Tries a target on an untrained network, so that hours of training do not end in a model that cannot be exported."""

import numpy as np
import torch
from torch import Tensor, nn

from lenscast.cast.job import ConversionError, Job, convert
from lenscast.cast.subprocess_call import Caller
from lenscast.cast.target import Target
from lenscast.cast.tolerances import fp32_tolerance
from lenscast.cast.tracing import Tracer
from lenscast.cast.verification import outputs_of
from lenscast.config.schema import Cast
from lenscast.core.progress import silent
from lenscast.core.storage import Scratch
from lenscast.runtime.signature import Signature


def trial_fault(target: Target, network: nn.Module, signature: Signature, batch: Tensor, settings: Cast) -> str | None:
    """Converts, and runs another batch size than the converter saw; gives what went wrong, if anything did.

    A target that is not switched on is tried in this process, which spares the run the seconds that a child takes.
    """
    limit = settings.time_limit if getattr(settings, target.name) else None
    caller = Caller(settings.time_limit, silent, target.place if limit else "here")
    with Scratch() as scratch:
        tracer = Tracer(network, batch[:2], settings, scratch, torch.device("cpu"))
        tracer.refuse([target])
        try:
            job, path = Job(tracer.write(target.source, limit, silent), signature, settings), scratch / target.file
            caller.call("Converting", convert, target.converter, job, path)
            if not (runtime := target.runtime()):
                return None
            outputs = caller.call("Running", outputs_of, path, runtime, batch.numpy())
        except ConversionError as error:
            return str(error)
    expected = tracer.network(batch).numpy()
    if outputs.shape != expected.shape or not np.abs(outputs - expected).max() <= fp32_tolerance(expected):
        return "It converts, but then gives other outputs."
    return None
