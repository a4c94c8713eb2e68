"""A GPU's memory, reached without torch. It has not been run by us."""

import weakref
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

import numpy as np

from lenscast.core.nvidia import nvidia_driver
from lenscast.runtime.backends.base import Array


class CudaDevice:
    """The first GPU. Its memory is freed with this object."""

    def __init__(self) -> None:
        driver, device, self._context = nvidia_driver(), c_int(), c_void_p()
        assert driver
        self._driver = driver
        self._call("cuDeviceGet", byref(device), 0)
        self._call("cuDevicePrimaryCtxRetain", byref(self._context), device)
        self.use()

    def use(self) -> None:
        """From the calling thread."""
        self._call("cuCtxSetCurrent", self._context)

    def allocate(self, size: int) -> int:
        address = c_uint64()
        self._call("cuMemAlloc_v2", byref(address), c_size_t(size))
        weakref.finalize(self, self._driver.cuMemFree_v2, address)
        return address.value

    def upload(self, values: Array, address: int) -> None:
        self._call("cuMemcpyHtoD_v2", c_uint64(address), c_void_p(values.ctypes.data), c_size_t(values.nbytes))

    def download(self, address: int, shape: tuple[int, ...]) -> Array:
        values = np.empty(shape, np.float32)
        self._call("cuMemcpyDtoH_v2", c_void_p(values.ctypes.data), c_uint64(address), c_size_t(values.nbytes))
        return values

    def _call(self, name: str, *arguments: object) -> None:
        if code := getattr(self._driver, name)(*arguments):
            raise RuntimeError(f"CUDA's {name} ended with the code {code}.")
