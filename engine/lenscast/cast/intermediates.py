"""Writes a network in the intermediate formats that converters read. Only this step needs the network's code."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.export.passes import move_to_device_pass

from lenscast.cast.graph import fold_constants, names_of_outputs, run_once
from lenscast.cast.scripting import branches_on_input, script, trace
from lenscast.cast.tolerances import match_at_fp32
from lenscast.config.schema import Cast
from lenscast.core.errors import ConversionError
from lenscast.core.progress import Progress
from lenscast.models.network import named_outputs, run_network
from lenscast.runtime.backends.base import INPUT

_OPSET = 17  # which every converter reads
_EXTRA_PIXELS = 32  # pixels more; a multiple of any usual stride


@dataclass
class Intermediates:
    network: nn.Module
    example: Tensor  # two real inputs
    settings: Cast
    folder: Path

    @torch.no_grad()
    def write(self, kind: str, progress: Progress) -> None:
        (self.folder / kind).write_bytes(_WRITERS[kind](self))

    def enlarged_example(self) -> Tensor:
        return nn.functional.interpolate(self.example, [side + _EXTRA_PIXELS for side in self.example.shape[2:]])

    def static_onnx(self) -> bytes:
        graph = onnx.load_from_string(self._export_onnx(_OPSET, None, False))
        return fold_constants(graph, (1, *self.example.shape[1:])).SerializeToString()

    def configured_onnx(self) -> bytes:
        graph = self._export_onnx(self.settings.opset, self.settings.batch_size, self.settings.dynamic_size)
        if self.settings.dynamic_size:
            inputs = _batch_of(self.enlarged_example(), self.settings.batch_size or 1)
            model = onnx.load_from_string(graph)
            outputs = zip(names_of_outputs(model.graph), run_once(model, {INPUT: inputs.cpu().numpy()}), strict=True)
            if not match_at_fp32(dict(outputs), run_network(self.network, inputs)):
                raise ConversionError("At another size it gives other outputs. Turn cast.dynamic_size off.")
        return graph

    def program(self) -> bytes:
        return _serialize_program(torch.export.export(self.network, (self.example[:1],)))

    def batched_program(self) -> bytes:
        dynamic_axes = ({0: torch.export.Dim.DYNAMIC},)
        return _serialize_program(torch.export.export(self.network, (self.example,), dynamic_shapes=dynamic_axes))

    def torchscript(self) -> bytes:
        if self.settings.torchscript_mode == "script" or self._branches:
            return _serialize_script(script(self.network, self.example))
        return _serialize_script(trace(self.network, self.example))

    @cached_property
    def _branches(self) -> bool:
        return branches_on_input(self.network, self.example)

    def _export_onnx(self, opset: int, batch_size: int | None, dynamic_size: bool) -> bytes:
        cached = self.folder / f"graph-{opset}-{batch_size}-{dynamic_size}"  # two formats may start from the same one
        if not cached.exists():
            outputs = named_outputs(self.network(self.example))
            dynamic_axes: dict[str, dict[int, str]] = {
                name: {} if batch_size else {0: "batch"} for name in (INPUT, *outputs)
            }
            if dynamic_size:
                dynamic_axes[INPUT] |= {2: "height", 3: "width"}
                for name, values in outputs.items():
                    dynamic_axes[name] |= {axis: f"{name}_{axis}" for axis in range(2, values.dim())}
            buffer = io.BytesIO()
            torch._C._jit_set_onnx_log_enabled(False)  # or a failure prints the whole graph
            torch.onnx.export(
                script(self.network, self.example) if self._branches else self.network,
                (_batch_of(self.example, batch_size or 2),),
                buffer,  # type: ignore[arg-type]
                input_names=[INPUT],
                output_names=list(outputs),
                dynamic_axes=dynamic_axes,
                opset_version=opset,
                dynamo=False,  # that exporter takes ten times as long, and does not keep to the opset
            )
            cached.write_bytes(buffer.getbuffer())
        return cached.read_bytes()


_WRITERS: dict[str, Callable[[Intermediates], bytes]] = {
    "onnx": Intermediates.static_onnx,  # for one sample, with every shape fixed and every constant folded
    "chosen-onnx": Intermediates.configured_onnx,  # with the opset, batch and size that the settings name
    "torchscript": Intermediates.torchscript,  # traced or scripted, as the settings or the network's branches require
    "program": Intermediates.program,  # by torch.export, for one sample
    "batched-program": Intermediates.batched_program,  # the same, for any number
}


def _batch_of(example: Tensor, count: int) -> Tensor:
    return example[torch.arange(count) % len(example)]


def _serialize_program(program: torch.export.ExportedProgram) -> bytes:
    """For the CPU, and without the user's samples and the paths of this computer, which torch would store."""
    program = move_to_device_pass(program, "cpu")
    program.example_inputs = None
    for graph in program.graph_module.modules():
        for node in graph.graph.nodes if isinstance(graph, torch.fx.GraphModule) else ():
            node.meta.pop("stack_trace", None)
    buffer = io.BytesIO()
    torch.export.save(program, buffer)
    return buffer.getvalue()


def _serialize_script(module: "torch.jit.ScriptModule") -> bytes:
    buffer = io.BytesIO()
    torch.jit.save(module, buffer)
    return buffer.getvalue()
