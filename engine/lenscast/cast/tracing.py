"""Hands a live network to a child process, which writes the forms of it that converters ask for."""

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

from lenscast.cast.intermediates import Forms
from lenscast.cast.job import ConversionError
from lenscast.cast.subprocess_call import Caller, dismiss, faults_contained
from lenscast.cast.target import Target
from lenscast.config.schema import Cast
from lenscast.config.script import MODULE
from lenscast.core.errors import LenscastError
from lenscast.core.progress import Progress
from lenscast.models.network import Network

_sent: dict[str, type] = {}  # the classes that a shared child may have imported


class Tracer:
    """Each form is made when first asked for, and once."""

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
        self.settings, self._forms = settings, Forms(self.network, example.to(device).contiguous(), settings, folder)
        self._faults: dict[str, ConversionError | None] = {}

    def write(self, form: str, limit: float | None, progress: Progress) -> Path:
        """In this process if there is no time limit, or if the network cannot be copied to another."""
        if form not in self._faults:
            doing, self._faults[form] = "Tracing the network", None
            try:
                sent = limit and self._parcel
                if not (limit and sent and Caller(limit, progress, "shared").call(doing, _write, *sent, form)):
                    Caller(0, progress, "here").call(doing, self._forms.write, form)
            except ConversionError as error:
                self._faults[form] = error
        if fault := self._faults[form]:
            raise fault
        return self._forms.folder / form

    def refuse(self, targets: list[Target]) -> None:
        """Raises if the settings ask of these targets what the network cannot give."""
        if not self.settings.dynamic_size or all(target.source != "chosen-onnx" for target in targets):
            return
        if self._forms.example.dim() != 4:
            raise LenscastError("cast.dynamic_size is for images, and this model takes the rows of a table.")
        try:
            with faults_contained(), torch.no_grad():
                self.network(self._forms.larger())
        except ConversionError as error:
            raise LenscastError(
                "cast.dynamic_size needs a network that takes pictures of any size, and this one takes only its own, "
                "as transformers do. Turn it off, or train a convolutional backbone."
            ) from error

    @cached_property
    def _parcel(self) -> tuple[Path, list[str], dict[str, Any]] | None:
        """The pickled network, where its modules are found, and the source of a notebook's cells, for scripting."""
        kinds = {repr(type(part)): type(part) for part in self.network.modules()}
        if any(_sent.get(name, kind) is not kind for name, kind in kinds.items()):  # it was edited and loaded again
            dismiss()
        _sent.update(kinds)
        if script := sys.modules.get(MODULE):
            cloudpickle.register_pickle_by_value(script)
        path = self._forms.folder / "network"
        try:
            with faults_contained(), path.open("wb") as file:
                _Pickler(file).dump(self._forms)
        except ConversionError:
            return None
        cells = {name: entry for name, entry in list(linecache.cache.items()) if entry[1:2] == (None,)}
        return path, [str(Path(folder).absolute()) for folder in sys.path], cells


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: object) -> Any:
        """Keeps the name of a function's file, which cloudpickle drops, and where scripting looks for its source."""
        return (marshal.loads, (marshal.dumps(obj),)) if isinstance(obj, CodeType) else super().reducer_override(obj)


def _write(parcel: Path, folders: list[str], cells: dict[str, Any], form: str, progress: Progress) -> bool:
    """Whether the network arrived."""
    sys.path[:] = folders
    linecache.cache.update(cells)
    try:
        with faults_contained(), parcel.open("rb") as file:
            forms = pickle.load(file)
    except ConversionError:
        return False
    forms.write(form, progress)
    return True
