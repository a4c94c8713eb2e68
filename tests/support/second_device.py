"""A simulated GPU. It computes on the CPU, but like CUDA it refuses tensors of mixed devices, and NumPy.

It changes the whole process, so `python -m support.second_device FOLDER TASK...` runs the self-test's job on it.
"""

import sys
import traceback
from pathlib import Path

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

NAME = "simulated"
aten = torch.ops.aten
_CROSSING = {aten.copy_, aten._to_copy, aten._foreach_copy_}
_INDEXING = {aten.index, aten.index_put_, aten.index_put, aten._index_put_impl_}  # their indices may be on the CPU


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    operations = 0

    @staticmethod
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=f"{NAME}:0", **layout)
        tensor.host = values
        return tensor

    def __repr__(self):
        return f"OnDevice({self.host})"

    def tolist(self):
        return self.host.tolist()

    def __deepcopy__(self, memo):
        copy = self.detach().clone().requires_grad_(self.requires_grad)
        copy.__dict__.update({name: value for name, value in self.__dict__.items() if name != "host"})
        return copy

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        cls.operations += 1
        _refuse_mixed_devices(op, args, kwargs)
        stays = kwargs.get("device") is None or kwargs["device"].type == NAME
        plain_args, plain = tree_map_only(OnDevice, lambda each: each.host, (args, kwargs))
        result = op(*plain_args, **(plain | ({"device": "cpu"} if "device" in plain else {})))
        if op.overloadpacket is aten.copy_:
            return args[0]
        if not stays or result is None:
            return result
        return return_and_correct_aliasing(op, args, kwargs, tree_map_only(torch.Tensor, OnDevice, result))


def _refuse_mixed_devices(op, args, kwargs):
    if op.overloadpacket in _CROSSING:
        return
    if op.overloadpacket in _INDEXING and isinstance(args[0], OnDevice):
        args = args[0], args[2:]
    if any(torch.is_tensor(each) and each.is_cpu and each.dim() for each in tree_leaves((args, kwargs))):
        raise RuntimeError(f"Expected all tensors of {op} to be on the same device")


def install():
    _setup_privateuseone_for_python_backend(NAME)
    getattr(torch, NAME).get_amp_supported_dtype = lambda: [torch.bfloat16, torch.float16]
    torch.inference_mode = torch.no_grad  # in that mode, a subclass cannot give views of its parameters
    library = torch.library.Library("aten", "IMPL")
    for name in ("empty.memory_format", "empty_strided", "arange", "arange.start", "arange.start_step", "eye", "eye.m"):
        packet, _, overload = name.partition(".")
        op = getattr(getattr(aten, packet), overload or "default")

        def make(*args, op=op, **kwargs):
            return OnDevice(op(*args, **kwargs | {"device": "cpu", "pin_memory": False}))

        library.impl(name, make, "PrivateUse1")
    library.impl("_copy_from", lambda source, into, non_blocking=False: _copy(source, into), "PrivateUse1")
    return library


def _copy(source, into):
    getattr(into, "host", into).copy_(getattr(source, "host", source))
    return into


def main(folder, *tasks):
    library, failed = install(), []
    from lenscast.models import device
    from lenscast.self_test import do_the_job

    device._present_devices = lambda: [f"{NAME}:0", "cpu"]
    for task in tasks:
        (Path(folder) / task).mkdir()
        before = OnDevice.operations
        try:
            do_the_job(task, "auto", Path(folder) / task)
            assert OnDevice.operations > before + 100, "the device was not used"
        except Exception:
            traceback.print_exc()
            failed.append(task)
    del library
    return f"Failed: {failed}" if failed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
