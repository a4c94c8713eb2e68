"""Hands a live network to a child process, which writes it in the intermediate formats that converters ask for."""

import copy
import linecache
import marshal
import pickle
import sys
from functools import cached_property
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle
import torch
from torch import Tensor, nn

from lenscast.cast.intermediates import Intermediates
from lenscast.cast.isolation import IsolatedCaller, as_conversion_error, stop_idle_children
from lenscast.cast.target import Target
from lenscast.config.schema import Cast
from lenscast.config.script import MODULE
from lenscast.core.errors import ConversionError, LenscastError
from lenscast.core.progress import Progress
from lenscast.models.network import Network

_sent_classes: dict[str, type] = {}  # the classes that a shared child may have imported


class Tracer:
    """Each intermediate file is written once, when it is first asked for."""

    def __init__(self, network: nn.Module, example: Tensor, settings: Cast, folder: Path, device: torch.device) -> None:
        """`example` is two real inputs."""
        self.network = copy.deepcopy(network).to(device).eval()
        if isinstance(self.network, Network):
            self.network.backbone.fold()
        for module in self.network.modules():
            if isinstance(module, nn.BatchNorm2d) and not module.affine:  # the exporter may not know how wide it is
                ones = torch.ones(module.num_features, device=device)
                module.weight, module.bias = nn.Parameter(ones, False), nn.Parameter(0 * ones, False)
        for parameter in self.network.parameters():
            parameter.requires_grad_(False).data = parameter.data.contiguous()
        self.settings, self._intermediates = (
            settings,
            Intermediates(self.network, example.to(device).contiguous(), settings, folder),
        )
        self._errors: dict[str, ConversionError | None] = {}

    def write(self, kind: str, limit: float | None, progress: Progress) -> Path:
        """Works in this process if there is no time limit, or if the network cannot be copied to another."""
        if kind not in self._errors:
            message, self._errors[kind] = "Tracing the network", None
            try:
                pickled = limit and self._pickled
                if not (
                    limit
                    and pickled
                    and IsolatedCaller(limit, progress, "shared").call(message, _write, *pickled, kind)
                ):
                    IsolatedCaller(0, progress, "here").call(message, self._intermediates.write, kind)
            except ConversionError as error:
                self._errors[kind] = error
        if failure := self._errors[kind]:
            raise failure
        return self._intermediates.folder / kind

    def check_settings(self, targets: list[Target]) -> None:
        """Refuses `cast.dynamic_size` for a network that takes only one size."""
        if not self.settings.dynamic_size or all(target.source != "chosen-onnx" for target in targets):
            return
        if self._intermediates.example.dim() != 4:
            raise LenscastError("cast.dynamic_size is for images, and this model takes the rows of a table.")
        try:
            with as_conversion_error(), torch.no_grad():
                self.network(self._intermediates.enlarged_example())
        except ConversionError as error:
            raise LenscastError(
                "cast.dynamic_size needs a network that takes pictures of any size, and this one takes only its own, "
                "as transformers do. Turn it off, or train a convolutional backbone."
            ) from error

    @cached_property
    def _pickled(self) -> tuple[Path, list[str], dict[str, Any]] | None:
        """The pickled network, where its modules are found, and the source of a notebook's cells, for scripting."""
        classes = {repr(type(part)): type(part) for part in self.network.modules()}
        if any(
            _sent_classes.get(name, cls) is not cls for name, cls in classes.items()
        ):  # it was edited and loaded again
            stop_idle_children()
        _sent_classes.update(classes)
        if script := sys.modules.get(MODULE):
            cloudpickle.register_pickle_by_value(script)
        path = self._intermediates.folder / "network"
        try:
            with as_conversion_error(), path.open("wb") as file:
                _Pickler(file).dump(self._intermediates)
        except ConversionError:
            return None
        cells = {name: entry for name, entry in list(linecache.cache.items()) if entry[1:2] == (None,)}
        return path, [str(Path(folder).absolute()) for folder in sys.path], cells


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: object) -> Any:
        """Keeps the name of a function's file, which cloudpickle drops, and where scripting looks for its source."""
        return (marshal.loads, (marshal.dumps(obj),)) if isinstance(obj, CodeType) else super().reducer_override(obj)


def _write(pickled: Path, folders: list[str], cells: dict[str, Any], kind: str, progress: Progress) -> bool:
    """Runs in the child. Returns False if the network cannot be unpickled there."""
    sys.path[:] = folders
    linecache.cache.update(cells)
    try:
        with as_conversion_error(), pickled.open("rb") as file:
            intermediates = pickle.load(file)
    except ConversionError:
        return False
    intermediates.write(kind, progress)
    return True
