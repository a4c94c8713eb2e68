"""Reads weights files, never unpickling code, and fits them to a network."""

import pickle
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from lenscast.backbones.base import Backbone
from lenscast.config.schema import Core
from lenscast.core.errors import LenscastError


def read_weights(path: Path) -> dict[str, Tensor]:
    if not path.is_file():
        raise LenscastError(f"There is no weights file at {path}.")
    try:
        stored: Any = (
            torch.load(path, map_location="cpu", weights_only=True)
            if path.suffix.lower() in (".pt", ".pth", ".bin", ".ckpt")
            else safetensors.torch.load_file(path)
        )
        stored = stored.get("state_dict", stored)
        return {name.removeprefix("module."): value for name, value in stored.items() if isinstance(value, Tensor)}
    except (safetensors.SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, AttributeError, LookupError):
        raise LenscastError(
            f"{path} is damaged, or holds more than weights. Give a safetensors file, or a saved state_dict()."
        ) from None


def load_published(backbone: Backbone, name: str, path: Path) -> None:
    weights = read_weights(path)
    try:
        backbone.load_published(weights)
    except (KeyError, RuntimeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).splitlines()[-1].strip().rstrip(".")
        raise LenscastError(f"{path} does not hold the weights of {name}: {cause}.") from None


def load_matching(net: nn.Module, weights: dict[str, Tensor], core: Core, path: Path) -> int:
    """Load `core.model_path` by name, or by order, as the other `core` settings say. Gives how many were taken."""
    weights = {name: value for name, value in weights.items() if name not in core.model_path_omit_keys}
    wanted = {name: value for name, value in net.state_dict().items() if not _omitted(name, core)}
    if core.model_reinterpret_cast:
        pairs = list(zip(wanted, weights, strict=False))
    else:
        pairs = [(name, name) for name in wanted if name in weights]
        if missing := [name for name in wanted if name not in weights and name not in core.model_path_omit_keys]:
            raise LenscastError(
                f"{path} lacks {len(missing)} of the network's weights, such as '{missing[0]}'. List them in "
                "core.net_omit_keys, or set core.model_reinterpret_cast to match weights by their order."
            )
    matched = {}
    for own_name, stored_name in pairs:
        if wanted[own_name].shape == weights[stored_name].shape:
            matched[own_name] = weights[stored_name]
        elif core.cast_state_dict_strict:
            raise LenscastError(
                f"'{stored_name}' in {path} has the shape {tuple(weights[stored_name].shape)}, but the network's "
                f"'{own_name}' has {tuple(wanted[own_name].shape)}. Set core.cast_state_dict_strict=false to pass "
                "over such weights."
            )
    if not matched:
        raise LenscastError(f"None of the weights in {path} fits the network.")
    net.load_state_dict(matched, strict=False)
    return len(matched)


def _omitted(name: str, core: Core) -> bool:
    return any(part in core.net_omit_keys for part in ([name] if core.net_omit_keys_strict else name.split(".")))
