"""TorchScript by compiling, which keeps the branches and loops that depend on the input; a trace keeps one path."""

import copy

import torch
from torch import Tensor, nn


def scripted(network: nn.Module, example: Tensor) -> "torch.jit.ScriptModule":
    """The whole network if it compiles. Otherwise the largest parts that do, joined by a trace."""
    if (whole := _compiled(network)) is not None:
        return whole
    network = copy.deepcopy(network)
    _script_parts(network, _candidates(network, example))
    return torch.jit.trace(network, example, check_trace=False)


def _candidates(network: nn.Module, example: Tensor) -> set[nn.Module]:
    """The parts that are called, with no named tuple going in or out, since a trace would lose its type.
    PyTorch's own layers have no branches to keep."""
    found = set()

    def note(part: nn.Module, arguments: tuple[object, ...], result: object) -> None:
        named = any(hasattr(value, "_fields") for value in (*arguments, result))
        if not named and not type(part).__module__.startswith("torch.nn."):
            found.add(part)

    hooks = [part.register_forward_hook(note) for part in network.modules()]
    network(example)
    for hook in hooks:
        hook.remove()
    return found


def _script_parts(module: nn.Module, candidates: set[nn.Module]) -> None:
    for name, part in list(module.named_children()):
        if part in candidates and (compiled := _compiled(part)) is not None:
            setattr(module, name, compiled)
        else:
            _script_parts(part, candidates)


def _compiled(module: nn.Module) -> "torch.jit.ScriptModule | None":
    try:
        return torch.jit.script(module)
    except Exception:  # the compiler has no one error for Python that it does not know
        return None
