"""TorchScript, frozen; at INT8, with PyTorch's quantised kernels."""

import io
from pathlib import Path
from typing import Any

import torch

from lenscast.cast.int8.calibration import Calibration
from lenscast.cast.target import ConversionJob
from lenscast.core.errors import ConversionError


def convert(job: ConversionJob, path: Path) -> None:
    with job.source.open("rb") as file:
        module = torch.jit.load(file, map_location="cpu").eval()
    with torch.no_grad():
        module = _quantised(module, job.calibration) if job.calibration else torch.jit.freeze(module)
    if job.calibration and "quantized::" not in str(module.inlined_graph):
        raise ConversionError("None of its layers could be turned into INT8.")
    buffer = io.BytesIO()  # so that a full disk is Python's plain error
    torch.jit.save(module, buffer)
    path.write_bytes(buffer.getbuffer())


def _quantised(module: torch.jit.ScriptModule, calibration: Calibration) -> torch.jit.ScriptModule:
    """Convolutions get calibrated ranges. Where linear layers do most of the work, as in a transformer, those find
    their ranges as they run, since PyTorch would quantise what passes between them too."""
    from torch.ao import quantization

    names = [name for name, part in module.named_modules() if hasattr(part, "weight") and _has_kernel(part)]
    chosen = {_module_of(layer.title, names) for layer in calibration.layers} - {""}
    conv_work = 2 * sum(layer.work for layer in calibration.layers if layer.kind == "Conv")
    if conv_work < sum(layer.work for layer in calibration.layers):
        return quantization.quantize_dynamic_jit(
            module, dict.fromkeys(chosen, quantization.per_channel_dynamic_qconfig)
        )
    # Activations get seven bits here, since eight overflow on x86 processors without VNNI.
    observers = (
        quantization.MinMaxObserver.with_args(reduce_range=True),
        quantization.default_per_channel_weight_observer,
    )
    # Whole blocks, so that their additions are quantised too; but of a head, only the layers.
    scopes = {name if name.startswith("head.") else name.partition(".")[0] for name in chosen}
    configs: dict[str, Any] = dict.fromkeys(scopes, quantization.QConfig(*observers))
    configs |= {name: None for name in names if name not in chosen}
    batches = torch.from_numpy(calibration.rows).split(8)
    return quantization.quantize_jit(
        module, configs, lambda observed, rows: [observed(each) for each in rows], [batches]
    )


def _has_kernel(part: torch.jit.ScriptModule) -> bool:
    return torch.is_tensor(part.weight) and part.weight.dim() > 1


def _module_of(title: str, names: list[str]) -> str:
    """A layer's title lacks the modules on its path whose `forward` was not called."""

    def fits(name: str) -> bool:
        parts = iter(name.split("."))
        return all(part in parts for part in title.split(".")) and name.split(".")[-1] == title.split(".")[-1]

    return min(filter(fits, names), key=len, default="")
