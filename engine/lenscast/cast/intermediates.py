"""A live network as the files that converters start from. This alone needs the network's code."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.export.passes import move_to_device_pass

from lenscast.cast.graph import INPUT, OUTPUT, folded, run_once
from lenscast.cast.job import ConversionError
from lenscast.cast.scripting import scripted
from lenscast.cast.tolerances import fp32_tolerance
from lenscast.config.schema import Cast
from lenscast.core.progress import Progress

_OPSET = 17  # which every converter reads
_OTHER_SIZE = 32  # pixels more; a multiple of any usual stride


@dataclass
class Forms:
    network: nn.Module
    example: Tensor  # two real inputs
    settings: Cast
    folder: Path

    @torch.no_grad()
    def write(self, form: str, progress: Progress) -> None:
        (self.folder / form).write_bytes(_FORMS[form](self))

    def larger(self) -> Tensor:
        return nn.functional.interpolate(self.example, [side + _OTHER_SIZE for side in self.example.shape[2:]])

    def plain_graph(self) -> bytes:
        graph = onnx.load_from_string(self._graph(_OPSET, None, False))
        return folded(graph, (1, *self.example.shape[1:])).SerializeToString()

    def chosen_graph(self) -> bytes:
        graph = self._graph(self.settings.opset, self.settings.batch_size, self.settings.dynamic_size)
        if self.settings.dynamic_size:
            inputs = _rows(self.larger(), self.settings.batch_size or 1)
            (outputs,) = run_once(onnx.load_from_string(graph), {INPUT: inputs.cpu().numpy()})
            expected = self.network(inputs).cpu().numpy()
            if outputs.shape != expected.shape or not abs(outputs - expected).max() <= fp32_tolerance(expected):
                raise ConversionError("At another size it gives other outputs. Turn cast.dynamic_size off.")
        return graph

    def program(self) -> bytes:
        return _saved_program(torch.export.export(self.network, (self.example[:1],)))

    def batched_program(self) -> bytes:
        free = ({0: torch.export.Dim.DYNAMIC},)
        return _saved_program(torch.export.export(self.network, (self.example,), dynamic_shapes=free))

    def torchscript(self) -> bytes:
        if self.settings.torchscript_mode == "script":
            return _saved(scripted(self.network, self.example))
        return _saved(torch.jit.trace(self.network, self.example, check_trace=False))

    def _graph(self, opset: int, rows: int | None, any_size: bool) -> bytes:
        kept = self.folder / f"graph-{opset}-{rows}-{any_size}"  # two forms may start from the same one
        if not kept.exists():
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
            kept.write_bytes(written.getbuffer())
        return kept.read_bytes()


_FORMS: dict[str, Callable[[Forms], bytes]] = {
    "onnx": Forms.plain_graph,  # for one sample, with every shape fixed and every constant folded
    "chosen-onnx": Forms.chosen_graph,  # with the opset, batch and size that the settings name
    "torchscript": Forms.torchscript,  # traced or scripted, as the settings say
    "program": Forms.program,  # by torch.export, for one sample
    "batched-program": Forms.batched_program,  # the same, for any number
}


def _rows(example: Tensor, count: int) -> Tensor:
    return example[torch.arange(count) % len(example)]


def _saved_program(program: torch.export.ExportedProgram) -> bytes:
    """For the CPU, and without the user's samples and the paths of this computer, which torch would store."""
    program = move_to_device_pass(program, "cpu")
    program.example_inputs = None
    for graph in program.graph_module.modules():
        for node in graph.graph.nodes if isinstance(graph, torch.fx.GraphModule) else ():
            node.meta.pop("stack_trace", None)
    written = io.BytesIO()
    torch.export.save(program, written)
    return written.getvalue()


def _saved(module: "torch.jit.ScriptModule") -> bytes:
    written = io.BytesIO()
    torch.jit.save(module, written)
    return written.getvalue()
