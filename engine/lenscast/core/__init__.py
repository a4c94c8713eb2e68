"""Infrastructure for every other package: errors, storage, processes, image decoding, archives and tables."""

import sys

if sys.platform == "win32":
    import ctypes

    # Paths of more than 260 characters otherwise take an administrator's change to the registry. This sets the
    # IsLongPathAwareProcess bit of the process's environment block, as Go's runtime does.
    _environment_block = ctypes.WinDLL("ntdll").RtlGetCurrentPeb
    _environment_block.restype = ctypes.POINTER(ctypes.c_uint8)
    _environment_block()[3] |= 0x80
