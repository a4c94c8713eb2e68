"""Writes a live network into the files that converters start from. This alone needs torch and the network's code."""

import copy
import io
from collections.abc import Callable
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from lenscast.cast.child import faults_contained
from lenscast.cast.graph import INPUT, OUTPUT, folded, run_once
from lenscast.cast.job import ConversionError
from lenscast.cast.scripting import scripted
from lenscast.cast.target import Target
from lenscast.cast.tolerances import fp32_tolerance
from lenscast.config.schema import Cast
from lenscast.errors import LenscastError
from lenscast.tasks.network import Network

_OPSET = 17  # which every converter reads
_OTHER_SIZE = 32  # pixels more; a multiple of any usual stride


class Tracer:
    """Each form is made when first asked for, and once."""

    def __init__(self, network: nn.Module, example: Tensor, settings: Cast, folder: Path, device: torch.device) -> None:
        """`example` is two real inputs."""
        self.network = copy.deepcopy(network).to(device).eval().requires_grad_(False)
        if isinstance(self.network, Network):
            self.network.backbone.fold()
        for module in self.network.modules():
            if isinstance(module, nn.BatchNorm2d) and not module.affine:  # the exporter may not know how wide it is
                ones = torch.ones(module.num_features, device=device)
                module.weight, module.bias = nn.Parameter(ones, False), nn.Parameter(0 * ones, False)
        for parameter in self.network.parameters():
            parameter.data = parameter.data.contiguous()
        self.example, self.settings, self.folder = example.to(device).contiguous(), settings, folder
        self._graphs: dict[tuple[int, int | None, bool], bytes] = {}

    def write(self, form: str) -> Path:
        path = self.folder / form
        if not path.exists():
            with faults_contained(), torch.no_grad():
                path.write_bytes(FORMS[form](self))
        return path

    def refuse(self, targets: list[Target]) -> None:
        """Raises if the settings ask of these targets what the network cannot give."""
        if not self.settings.dynamic_size or all(target.source != "chosen-onnx" for target in targets):
            return
        if self.example.dim() != 4:
            raise LenscastError("cast.dynamic_size is for images, and this model takes the rows of a table.")
        try:
            with faults_contained(), torch.no_grad():
                self.network(self._larger())
        except ConversionError as error:
            raise LenscastError(
                "cast.dynamic_size needs a network that takes pictures of any size, and this one takes only its own, "
                "as transformers do. Turn it off, or train a convolutional backbone."
            ) from error

    def plain_graph(self) -> bytes:
        graph = onnx.load_from_string(self._graph(_OPSET, None, False))
        return folded(graph, (1, *self.example.shape[1:])).SerializeToString()

    def chosen_graph(self) -> bytes:
        graph = self._graph(self.settings.opset, self.settings.batch_size, self.settings.dynamic_size)
        if self.settings.dynamic_size:
            inputs = _rows(self._larger(), self.settings.batch_size or 1)
            (outputs,) = run_once(onnx.load_from_string(graph), {INPUT: inputs.cpu().numpy()})
            expected = self.network(inputs).cpu().numpy()
            if outputs.shape != expected.shape or not abs(outputs - expected).max() <= fp32_tolerance(expected):
                raise ConversionError("At another size it gives other outputs. Turn cast.dynamic_size off.")
        return graph

    def traced(self) -> bytes:
        return _saved(torch.jit.trace(self.network, self.example[:1], check_trace=False))

    def torchscript(self) -> bytes:
        if self.settings.torchscript_mode == "script":
            return _saved(scripted(self.network, self.example))
        return _saved(torch.jit.trace(self.network, self.example, check_trace=False))

    def _graph(self, opset: int, rows: int | None, any_size: bool) -> bytes:
        if (opset, rows, any_size) not in self._graphs:
            free: dict[str, dict[int, str]] = {name: {} if rows else {0: "batch"} for name in (INPUT, OUTPUT)}
            if any_size:
                free[INPUT] |= {2: "height", 3: "width"}
                free[OUTPUT] |= {axis: f"output_{axis}" for axis in range(2, self.network(self.example).dim())}
            written = io.BytesIO()
            torch._C._jit_set_onnx_log_enabled(False)  # or a failure prints the whole graph
            torch.onnx.export(
                self.network,
                (_rows(self.example, rows or 2),),
                written,  # type: ignore[arg-type]
                input_names=[INPUT],
                output_names=[OUTPUT],
                dynamic_axes=free,
                opset_version=opset,
                dynamo=False,  # that exporter takes ten times as long, and does not keep to the opset
            )
            self._graphs[opset, rows, any_size] = written.getvalue()
        return self._graphs[opset, rows, any_size]

    def _larger(self) -> Tensor:
        return nn.functional.interpolate(self.example, [side + _OTHER_SIZE for side in self.example.shape[2:]])


FORMS: dict[str, Callable[[Tracer], bytes]] = {
    "onnx": Tracer.plain_graph,  # for one sample, with every shape fixed and every constant folded
    "chosen-onnx": Tracer.chosen_graph,  # with the opset, batch and size that the settings name
    "torchscript": Tracer.torchscript,  # traced or scripted, as the settings say
    "traced": Tracer.traced,  # for one sample
}


def _rows(example: Tensor, count: int) -> Tensor:
    return example[torch.arange(count) % len(example)]


def _saved(module: torch.jit.ScriptModule) -> bytes:
    written = io.BytesIO()
    torch.jit.save(module, written)
    return written.getvalue()
