"""TorchScript by compiling, which keeps the branches and loops that depend on the input; a trace keeps one path."""

import copy

import torch
from torch import Tensor, nn


def scripted(network: nn.Module, example: Tensor) -> torch.jit.ScriptModule:
    """The whole network if it compiles. Otherwise the largest parts that do, joined by a trace."""
    if (whole := _compiled(network)) is not None:
        return whole
    network = copy.deepcopy(network)
    called: set[nn.Module] = set()
    hooks = [part.register_forward_pre_hook(lambda module, _: called.add(module)) for part in network.modules()]
    network(example)
    for hook in hooks:
        hook.remove()
    _script_parts(network, called)
    return torch.jit.trace(network, example, check_trace=False)


def _script_parts(module: nn.Module, called: set[nn.Module]) -> None:
    for name, part in list(module.named_children()):
        # PyTorch's own layers have no branches to keep. A part that is not called is used through other methods.
        if (
            part in called
            and not type(part).__module__.startswith("torch.nn.")
            and (compiled := _compiled(part)) is not None
        ):
            setattr(module, name, compiled)
        else:
            _script_parts(part, called)


def _compiled(module: nn.Module) -> torch.jit.ScriptModule | None:
    try:
        return torch.jit.script(module)
    except Exception:  # the compiler has no one error for Python that it does not know
        return None
