"""A trace records one path through a network. This finds the networks that have several, and compiles those."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from lenscast.core.errors import ConversionError

_READS_VALUES = {
    *("__bool__", "__int__", "__float__", "__index__", "__contains__", "__array__"),
    *("item", "tolist", "numpy", "is_nonzero", "equal", "allclose"),
}
_READS_SHAPE = {"__len__", "numel", "nelement", "size", "shape"}
_SHAPE_FROM_VALUES = {"nonzero", "argwhere", "masked_select", "unique", "unique_consecutive"}


def branches_on_input(network: nn.Module, example: Tensor) -> bool:
    """Whether its Python code reads a value that is computed from the input, which a trace would make a constant.

    The tracer's own warnings cannot tell: it also gives them for sizes, which nearly every network reads.
    """
    tracker = _InputTracker(example := example.clone())

    def after_module(module: nn.Module, arguments: Any, result: Any) -> None:
        tracker.propagate(arguments, result)  # a compiled module's operations are not seen one by one

    with nn.modules.module.register_module_forward_hook(after_module), tracker:
        network(example)
    return tracker.was_read


class _InputTracker(TorchFunctionMode):
    def __init__(self, inputs: Tensor) -> None:
        super().__init__()
        self.was_read = False
        self._derived = WeakIdKeyDictionary({inputs: False})  # true if even its shape depends on the input's values

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if sources := self._sources((args, kwargs)):
            name = getattr(func, "__name__", "")
            if name == "__get__":  # a property
                name = getattr(func.__self__, "__name__", "")  # type: ignore[attr-defined]
            self.was_read |= name in _READS_VALUES or (name in _READS_SHAPE and any(sources))
            masked = name == "__getitem__" and any(
                index.dtype == torch.bool and index in self._derived for index in _tensors(args[1:])
            )
            written = args[0] if name == "__setitem__" else result
            self.propagate((args, kwargs), written, masked or name in _SHAPE_FROM_VALUES)
        return result

    def propagate(self, arguments: Any, result: Any, dynamic_shape: bool = False) -> None:
        if sources := self._sources(arguments):
            self._derived.update({each: dynamic_shape or any(sources) for each in _tensors(result)})

    def _sources(self, arguments: Any) -> list[bool]:
        return [self._derived[each] for each in _tensors(arguments) if each in self._derived]


def _tensors(nested: Any) -> Iterator[Tensor]:
    return filter(torch.is_tensor, tree_leaves(nested))


def trace(network: nn.Module, example: Tensor) -> "torch.jit.ScriptModule":
    return torch.jit.trace(network, example, check_trace=False, strict=False)  # strict refuses a dict of outputs


def script(network: nn.Module, example: Tensor) -> "torch.jit.ScriptModule":
    """Compiles the whole network if it can, and otherwise the largest parts that it can, joined by a trace."""
    if (compiled := _try_script(network)) is not None:
        return compiled
    network = copy.deepcopy(network)
    _script_parts(network, _scriptable_parts(network, example))
    if branches_on_input(network, example):
        raise ConversionError(
            "It branches on the values of its input, in code that torch.jit.script cannot compile, and a trace would "
            "keep only one branch. Use torch.where there, or move the branch into a module that compiles."
        )
    return trace(network, example)


def _scriptable_parts(network: nn.Module, example: Tensor) -> set[nn.Module]:
    """The modules that are called without a named tuple going in or out, since a trace would lose its type.

    PyTorch's own layers have no branches to keep.
    """
    parts = set()

    def record(part: nn.Module, arguments: tuple[object, ...], result: object) -> None:
        named = any(hasattr(value, "_fields") for value in (*arguments, result))
        if not named and not type(part).__module__.startswith("torch.nn."):
            parts.add(part)

    with nn.modules.module.register_module_forward_hook(record):
        network(example)
    return parts


def _script_parts(module: nn.Module, parts: set[nn.Module]) -> None:
    for name, child in list(module.named_children()):
        if child in parts and (compiled := _try_script(child)) is not None:
            setattr(module, name, compiled)
        else:
            _script_parts(child, parts)


def _try_script(module: nn.Module) -> "torch.jit.ScriptModule | None":
    try:
        return torch.jit.script(module)
    except Exception:  # the compiler has no single error for Python that it does not support
        return None
