"""Tries a target on an untrained network, so that hours of training do not end in a model that cannot be exported."""

import torch
from torch import Tensor, nn

from lenscast.cast.isolation import ConversionError, IsolatedCaller
from lenscast.cast.target import ConversionJob, Target, convert
from lenscast.cast.tolerances import match_at_fp32
from lenscast.cast.tracing import Tracer
from lenscast.cast.verification import run_model_file
from lenscast.config.schema import Cast
from lenscast.core.progress import silent
from lenscast.core.storage import Scratch
from lenscast.models.network import run_network
from lenscast.runtime.signature import Signature


def trial_fault(target: Target, network: nn.Module, signature: Signature, batch: Tensor, settings: Cast) -> str | None:
    """Tries a target on an untrained network, at a batch size that the converter did not see. Returns any error.

    A target that is not switched on is tried in this process, which spares the run the seconds that a child takes.
    """
    limit = settings.time_limit if getattr(settings, target.name) else None
    caller = IsolatedCaller(settings.time_limit, silent, target.place if limit else "here")
    with Scratch() as scratch:
        tracer = Tracer(network, batch[:2], settings, scratch, torch.device("cpu"))
        tracer.check_settings([target])
        try:
            job, path = (
                ConversionJob(tracer.write(target.source, limit, silent), signature, settings),
                scratch / target.file,
            )
            caller.call("Converting", convert, target.converter, job, path)
            if not (runtime := target.runtime()):
                return None
            outputs = caller.call("Running", run_model_file, path, runtime, batch.numpy())
        except ConversionError as error:
            return str(error)
    if not match_at_fp32(outputs, run_network(tracer.network, batch)):
        return "It converts, but then gives other outputs."
    return None
